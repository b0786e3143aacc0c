"""Captions and contact sheets, drawn with Pillow."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from hoglbp_torch.core.text import printable
from hoglbp_torch.data.convert import from_pil, to_pil

INK, RIGHT, WRONG, ACCENT = "#1f2933", "#1a7f4b", "#c8322b", "#2563c9"
MARK = "#2ee66b"  # stands out on most photos
_CLASS_COLOURS = (
    *(MARK, "#ffd21f", "#3cc8ff", "#ff5fc8", "#ff7a1f", "#b48cff"),
    *("#ff4d4d", "#b6ff3c", "#19b9a0", "#6b8cff", "#ffc2a8", "#f2f2f2"),
)
_GAP = 8


@cache
def font(size: int = 12) -> ImageFont.FreeTypeFont:
    """Matplotlib's font covers far more alphabets than Pillow's own."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def captioned(picture: Image.Image, lines: Sequence[str], colour: str = INK) -> Image.Image:
    """A picture with text under it, on a card wide enough for both."""
    size = max(12, picture.width // 40)
    lines, step = [shortened(printable(text)) for text in lines], size * 4 // 3
    width = max(picture.width, *(math.ceil(font(size).getlength(text)) + 4 for text in lines))
    card = Image.new("RGB", (width, picture.height + step * len(lines) + size // 2), "white")
    card.paste(picture, ((width - picture.width) // 2, 0))
    for index, text in enumerate(lines):
        position = width / 2, picture.height + size // 4 + index * step
        ImageDraw.Draw(card).text(position, text, colour, font(size), anchor="ma")
    return card


def with_banner(picture: Image.Image, text: str) -> Image.Image:
    """A line of text over the picture's top left corner, in place."""
    size, text = max(11, max(picture.size) // 40), shortened(printable(text), 60)
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 0, font(size).getlength(text) + size, 1.5 * size), INK)
    pen.text((size / 2, 0.75 * size), text, "white", font(size), anchor="lm")
    return picture


def class_colour(number: int) -> str:
    """Bright colours that differ plainly among the first dozen classes, and somewhat after them."""
    if number < len(_CLASS_COLOURS):
        return _CLASS_COLOURS[number]
    return f"hsl({number * 137 % 360}, 90%, {55 + number % 3 * 10}%)"


def draw_boxes(
    picture: Image.Image,
    boxes: Sequence[Sequence[float]],
    tags: Sequence[str],
    colours: Sequence[str] | None = None,
    letters: int = 55,
) -> int:
    """Outline boxes in place, the best first, and return how many were left without their tag.

    A picture is `letters` letters long. A tag is made smaller, or left out, where it would hide
    another box or tag.
    """
    pen, largest = ImageDraw.Draw(picture), max(11, round(max(picture.size) / letters))
    colours = colours or [MARK] * len(boxes)
    if not len(boxes):
        return 0
    taken = np.zeros((picture.height, picture.width), np.uint8)  # 1 in a box, 2 under a tag
    for (x1, y1, x2, y2), colour in zip(boxes[::-1], colours[::-1], strict=True):
        width = max(1, min(largest // 5, round(min(x2 - x1, y2 - y1) / 12)))
        pen.rectangle((x1, y1, max(x2 - 1, x1), max(y2 - 1, y1)), outline=colour, width=width)
        taken[max(round(y1), 0) : round(y2), max(round(x1), 0) : round(x2)] = 1

    left_out = 0
    for corners, tag, colour in zip(boxes, map(printable, tags), colours, strict=True):
        place = _place_for_tag(taken, corners, tag, largest) if tag else None
        left_out += bool(tag) and not place
        if place:
            left, top, right, bottom, size = place
            taken[top:bottom, left:right] = 2
            pen.rectangle((left, top, right - 1, bottom - 1), fill=colour)
            pen.text(
                ((left + right) / 2, (top + bottom) / 2), tag, "black", font(size), anchor="mm"
            )
    return left_out


def _place_for_tag(
    taken: NDArray, corners: Sequence[float], tag: str, largest: int
) -> tuple[int, int, int, int, int] | None:
    """Above the box, below it, or inside a large one: the tag's corners, and its font size."""
    x1, y1, x2, y2 = map(round, corners)
    for size in largest, max(9, largest * 2 // 3):
        width, height = round(font(size).getlength(tag) + size / 2), round(size * 1.3)
        left = max(min(x1, taken.shape[1] - width), 0)
        is_large = width <= x2 - x1 and 4 * height <= y2 - y1
        for top, cover in (y1 - height, 0.15), (y2, 0.15), (y1, 1.0 if is_large else 0):
            under = taken[max(top, 0) : top + height, left : left + width]
            if len(under) == height and under.max() < 2 and under.mean() <= cover:
                return left, top, left + width, top + height, size
    return None


def with_legend(picture: Image.Image, entries: Mapping[str, str]) -> Image.Image:
    """The picture over a strip that has each text beside its colour."""
    size = max(12, round(max(picture.size) / 55))
    places: list[tuple[int, int]] = []
    x = y = size // 2
    for text in entries:
        width = round(font(size).getlength(shortened(printable(text)))) + 5 * size // 2
        if places and x + width > picture.width:
            x, y = size // 2, y + 3 * size // 2
        places.append((x, picture.height + y))
        x += width

    result = Image.new("RGB", (picture.width, picture.height + y + 3 * size // 2), "white")
    result.paste(picture)
    pen = ImageDraw.Draw(result)
    for (text, colour), (x, y) in zip(entries.items(), places, strict=True):
        pen.rectangle((x, y, x + size, y + size), colour, INK)
        pen.text((x + 1.3 * size, y + size / 2), shortened(printable(text)), INK, font(size), "lm")
    return result


def draw_cross(picture: Image.Image, x: float, y: float, radius: float) -> None:
    width, radius = max(2, max(picture.size) // 400), max(radius, 4)
    for dx, dy in (radius, 0), (0, radius):
        ImageDraw.Draw(picture).line((x - dx, y - dy, x + dx, y + dy), "white", width)


def sheet(cards: Sequence[Image.Image], columns: int = 8) -> Image.Image:
    """Cards in a grid, row by row."""
    columns = min(columns, len(cards))
    width, height = (max(card.size[axis] for card in cards) + _GAP for axis in (0, 1))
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
    """Of an image file that is open but not yet read, so that a JPEG is decoded small."""
    file.draft(None, (320, 320))
    return fitted(to_pil(from_pil(file)))


def shortened(text: str, most: int = 32) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
