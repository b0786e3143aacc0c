"""Captions and contact sheets, drawn with Pillow."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from hoglbp_torch.convert import from_pil, to_pil
from hoglbp_torch.report.tables import printable

INK, RIGHT, WRONG, ACCENT = "#1f2933", "#1a7f4b", "#c8322b", "#2563c9"
MARK = "#2ee66b"  # stands out on most photos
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


def draw_box(
    picture: Image.Image, corners: Sequence[float], text: str, colour: str = MARK, letters: int = 55
) -> None:
    """Outline a box in place, with its text on a tab. A picture is `letters` letters long."""
    pen, size = ImageDraw.Draw(picture), max(11, round(max(picture.size) / letters))
    x1, y1, x2, y2 = corners
    pen.rectangle((x1, y1, max(x2 - 1, x1), max(y2 - 1, y1)), outline=colour, width=size // 5)
    if text:
        width, height = font(size).getlength(text) + size / 2, size * 1.3
        left, top = max(min(x1, picture.width - width), 0), max(y1 - height, 0)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        pen.text((left + width / 2, top + height / 2), text, "black", font(size), anchor="mm")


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
