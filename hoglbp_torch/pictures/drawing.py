"""Captions, boxes, legends and contact sheets, drawn with Pillow."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from hoglbp_torch.core.text import printable
from hoglbp_torch.data.images import from_pil, to_pil

Pen = ImageDraw.ImageDraw

INK, RIGHT, WRONG, ACCENT = "#1f2933", "#1a7f4b", "#c8322b", "#2563c9"
# The first stands out on most photos.
_CLASS_COLOURS = (
    "#2ee66b", "#ffd21f", "#3cc8ff", "#ff5fc8", "#ff7a1f", "#b48cff",
    "#ff4d4d", "#b6ff3c", "#19b9a0", "#6b8cff", "#ffc2a8", "#f2f2f2",
)  # fmt: skip
_GAP = 8  # pixels between cards
_IN_BOX, _UNDER_TAG = 1, 2  # what covers a pixel
_MAX_HIDDEN = 0.15  # the share of a tag that may lie over boxes


@cache
def font(size: int = 12) -> ImageFont.FreeTypeFont:
    """Matplotlib's font covers far more alphabets than Pillow's own."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def captioned(picture: Image.Image, lines: Sequence[str], colour: str = INK) -> Image.Image:
    """A picture with text under it, on a card wide enough for both."""
    size = max(12, picture.width // 40)
    spacing = size * 4 // 3
    lines = [shortened(printable(text)) for text in lines]
    width = max(picture.width, *(math.ceil(font(size).getlength(text)) + 4 for text in lines))
    card = Image.new("RGB", (width, picture.height + spacing * len(lines) + size // 2), "white")
    card.paste(picture, ((width - picture.width) // 2, 0))
    for index, text in enumerate(lines):
        position = width / 2, picture.height + size // 4 + index * spacing
        ImageDraw.Draw(card).text(position, text, colour, font(size), anchor="ma")
    return card


def with_banner(picture: Image.Image, *lines: str) -> Image.Image:
    """Write lines of text over the picture's top left corner, in place."""
    size = max(11, max(picture.size) // 40)
    pen = ImageDraw.Draw(picture)
    for index, line in enumerate(lines):
        text, top = shortened(printable(line), 60), 1.5 * size * index
        pen.rectangle((0, top, font(size).getlength(text) + size, top + 1.5 * size), INK)
        pen.text((size / 2, top + 0.75 * size), text, "white", font(size), anchor="lm")
    return picture


def class_colour(number: int) -> str:
    """Bright colours that differ plainly among the first dozen classes, and somewhat after them."""
    if number < len(_CLASS_COLOURS):
        return _CLASS_COLOURS[number]
    return f"hsl({number * 137 % 360}, 90%, {55 + number % 3 * 10}%)"  # 137° is the golden angle


def draw_boxes(
    picture: Image.Image,
    boxes: Sequence[Sequence[float]],
    tags: Sequence[str],
    colours: Sequence[str] | None = None,
    letters: int = 55,
) -> int:
    """Outline and tag boxes in place, and return how many were left without their tag.

    Earlier boxes come on top. A tag is made smaller, or left out, where it would hide another box
    or tag. At full size, `letters` letters would fit along the picture's longer side.
    """
    if not len(boxes):
        return 0
    pen = ImageDraw.Draw(picture)
    font_size = max(11, round(max(picture.size) / letters))
    colours = colours or [class_colour(0)] * len(boxes)
    covered = np.zeros((picture.height, picture.width), np.uint8)
    for (x1, y1, x2, y2), colour in zip(boxes[::-1], colours[::-1], strict=True):
        width = max(1, min(font_size // 5, round(min(x2 - x1, y2 - y1) / 12)))
        pen.rectangle((x1, y1, max(x2 - 1, x1), max(y2 - 1, y1)), outline=colour, width=width)
        covered[max(round(y1), 0) : round(y2), max(round(x1), 0) : round(x2)] = _IN_BOX

    left_out = 0
    for corners, text, colour in zip(boxes, map(printable, tags), colours, strict=True):
        if text and not _draw_tag(pen, covered, corners, text, colour, font_size):
            left_out += 1
    return left_out


def _draw_tag(
    pen: Pen, covered: NDArray, corners: Sequence[float], text: str, colour: str, largest: int
) -> bool:
    """Try above the box, below it, inside it, and then a smaller font. False if nothing fits."""
    x1, y1, x2, y2 = map(round, corners)
    for size in largest, max(9, largest * 2 // 3):
        width, height = round(font(size).getlength(text) + size / 2), round(size * 1.3)
        left = max(min(x1, covered.shape[1] - width), 0)
        fits_inside = width <= x2 - x1 and 4 * height <= y2 - y1
        places = (y1 - height, _MAX_HIDDEN), (y2, _MAX_HIDDEN), (y1, 1 if fits_inside else 0)
        for top, max_hidden in places:
            under = covered[max(top, 0) : top + height, left : left + width]
            if len(under) == height and under.max() < _UNDER_TAG and under.mean() <= max_hidden:
                under[:] = _UNDER_TAG
                pen.rectangle((left, top, left + width - 1, top + height - 1), fill=colour)
                pen.text((left + width / 2, top + height / 2), text, "black", font(size), "mm")
                return True
    return False


def draw_path(picture: Image.Image, points: Sequence[Sequence[float]], tag: str) -> None:
    """Draw a line through some points in place, white on dark, with a short tag at its start."""
    pen = ImageDraw.Draw(picture)
    size = max(11, max(picture.size) // 60)
    for colour, width in (INK, size // 6 + 2), ("white", size // 6):
        pen.line([(x, y) for x, y in points], colour, width, joint="curve")
    x, y = np.clip(points[0], size, np.subtract(picture.size, size)).tolist()
    pen.rectangle((x - size, y - 0.7 * size, x + size, y + 0.7 * size), INK)
    pen.text((x, y), tag, "white", font(size), anchor="mm")


def with_legend(picture: Image.Image, entries: Mapping[str, str]) -> Image.Image:
    """The picture above a strip that has each text beside its colour."""
    size = max(12, round(max(picture.size) / 55))
    margin, spacing = size // 2, 3 * size // 2
    texts = [shortened(printable(text)) for text in entries]
    places = []
    x, y = margin, picture.height + margin
    for text in texts:
        width = round(font(size).getlength(text)) + 5 * size // 2
        if x > margin and x + width > picture.width:
            x, y = margin, y + spacing
        places.append((x, y))
        x += width

    result = Image.new("RGB", (picture.width, y + spacing), "white")
    result.paste(picture)
    pen = ImageDraw.Draw(result)
    for text, colour, (x, y) in zip(texts, entries.values(), places, strict=True):
        pen.rectangle((x, y, x + size, y + size), colour, INK)
        pen.text((x + 1.3 * size, y + size / 2), text, INK, font(size), anchor="lm")
    return result


def draw_cross(picture: Image.Image, x: float, y: float, radius: float) -> None:
    radius = max(radius, 4)
    width = max(2, max(picture.size) // 400)
    pen = ImageDraw.Draw(picture)
    pen.line((x - radius, y, x + radius, y), "white", width)
    pen.line((x, y - radius, x, y + radius), "white", width)


def sheet(cards: Sequence[Image.Image], columns: int = 8) -> Image.Image:
    """Cards in a grid, row by row."""
    columns = min(columns, len(cards))
    width = max(card.width for card in cards) + _GAP
    height = max(card.height for card in cards) + _GAP
    rows = math.ceil(len(cards) / columns)
    result = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    for index, card in enumerate(cards):
        row, column = divmod(index, columns)
        left = column * width + (width + _GAP - card.width) // 2
        result.paste(card, (left, row * height + _GAP))
    return result


def beside(left: Image.Image, right: Image.Image) -> Image.Image:
    size = left.width + right.width + 3 * _GAP, max(left.height + _GAP, right.height)
    result = Image.new("RGB", size, "white")
    result.paste(left, (_GAP, _GAP))
    result.paste(right, (left.width + 3 * _GAP, 0))
    return result


def fitted(picture: Image.Image, side: int = 160) -> Image.Image:
    """A picture scaled so that its longer side is `side`."""
    scale = side / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.BILINEAR)


def thumbnail(file: Image.Image) -> Image.Image:
    """A small copy of a file that is open but not yet read. A JPEG is decoded small."""
    file.draft(None, (320, 320))
    return fitted(to_pil(from_pil(file)))


def shortened(text: str, most: int = 32) -> str:
    """At most `most` letters, with the middle cut out if need be."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
