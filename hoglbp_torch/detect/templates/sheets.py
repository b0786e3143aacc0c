"""Lay an image pyramid out on a few sheets, so that each layer is called once for many scales.

Large levels are cut into overlapping tiles, which bounds memory whatever the image's size.
Lengths here are in cells.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

GUARD = 1  # cells around a tile that feed its features, but hold no window


class Tile(NamedTuple):
    scale: float  # image pixels to a cell
    y: float  # where its first cell lies in its level
    x: float
    rows: int
    columns: int


class Sheet(NamedTuple):
    rows: int
    columns: int
    tiles: tuple[Tile, ...]
    corners: tuple[tuple[int, int], ...]  # each tile's top and left


def cut_tiles(
    size: tuple[int, int],
    scales: Sequence[float],
    window: tuple[int, int],
    overhang: tuple[float, float],
    longest: int,
) -> list[Tile]:
    """Tiles that hold every window once, including those that `overhang` the image's edge."""
    return [
        Tile(scale, y, x, rows, columns)
        for scale in scales
        for y, rows in _spans(size[0] / scale, window[0], overhang[0], longest)
        for x, columns in _spans(size[1] / scale, window[1], overhang[1], longest)
    ]


def _spans(length: float, window: int, overhang: float, longest: int) -> list[tuple[float, int]]:
    positions = math.ceil(length + 2 * overhang - window) + 1
    if positions < 1:
        return []
    first = (length - window - positions + 1) / 2 - GUARD  # centred, so no side is favoured
    pieces = math.ceil(positions / longest)
    edges = [positions * piece // pieces for piece in range(pieces + 1)]
    return [(first + a, b - a + window - 1 + 2 * GUARD) for a, b in pairwise(edges)]


def pack(tiles: list[Tile], most_cells: int, step: int) -> Iterator[Sheet]:
    """Sheets of about `most_cells`. Each tile's first window falls on a multiple of `step`."""
    batch: list[Tile] = []
    cells = 0
    for index, tile in enumerate(tiles, start=1):
        batch.append(tile)
        cells += tile.rows * tile.columns
        if cells >= most_cells or index == len(tiles):
            batch.sort(key=lambda tile: -tile.rows)
            widest = max(tile.columns for tile in batch)
            layouts = (_shelve(batch, round(widest * wider), step) for wider in (1, 1.35, 1.6, 2))
            yield min(layouts, key=lambda sheet: sheet.rows * sheet.columns)
            batch, cells = [], 0


def _shelve(tiles: list[Tile], width: int, step: int) -> Sheet:
    """Put each tile, tallest first, in the first gap that takes it, or else on a new shelf."""
    start = -GUARD % step
    gaps: list[tuple[int, int, int, int]] = []  # top, left, rows, columns
    corners, bottom, right = [], start, 0
    width += step
    for tile in tiles:
        rows, columns = -(-tile.rows // step) * step, -(-tile.columns // step) * step
        gap = next((gap for gap in gaps if gap[2] >= rows and gap[3] >= columns), None)
        if gap:
            gaps.remove(gap)
        else:
            gap, bottom = (bottom, start, rows, width), bottom + rows
        top, left, high, wide = gap
        gaps += [(top, left + columns, rows, wide - columns), (top + rows, left, high - rows, wide)]
        corners.append((top, left))
        right = max(right, left + columns)
    return Sheet(bottom, right, tuple(tiles), tuple(corners))
