"""Lay out an image pyramid on sheets, each of which takes one pass of the network.

Large levels are cut into tiles, which bounds memory whatever the image's size. Small levels share
a sheet, since a pass over a tiny one costs nearly as much as over a large one.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.detect.network.grid_perceptron import COARSE, STRIDE
from hoglbp_torch.features.warp import Mipmap

_TILE_SIDE = 1280
_MARGIN = 96  # the pixels of its neighbours that a tile's places can see
_SMALL_LEVEL = 400_000  # pixels


class Tile(NamedTuple):
    """A part of a level, in that level's pixels."""

    zoom: float
    y: int
    x: int
    height: int
    width: int
    own: tuple[int, int, int, int]  # the top, left, bottom and right of all but its margins
    top: int = 0  # on its sheet
    left: int = 0


class Sheet(NamedTuple):
    tiles: tuple[Tile, ...]

    @property
    def size(self) -> tuple[int, int]:
        bottom = max(tile.top + tile.height for tile in self.tiles)
        return _whole(bottom), _whole(max(tile.left + tile.width for tile in self.tiles))

    def paint(self, image: Mipmap) -> Tensor:
        """N x C x height x width, and black between the tiles."""
        maps = [[[1 / t.zoom, 0, t.x / t.zoom], [0, 1 / t.zoom, t.y / t.zoom]] for t in self.tiles]
        places = [[t.top, t.left, t.height, t.width] for t in self.tiles]
        return image.mosaic(np.array(maps), np.array(places), self.size)

    def spread(self, rows: Sequence[Sequence[float]], elsewhere: Sequence[float]) -> NDArray:
        """A table with a row for each of the network's places: that of the tile which owns it."""
        owners = np.full([side // STRIDE for side in self.size], -1)
        for index, tile in enumerate(self.tiles):
            top, left, bottom, right = (-(-edge // STRIDE) for edge in tile.own)
            owners[tile.top // STRIDE :, tile.left // STRIDE :][top:bottom, left:right] = index
        return np.array([*rows, elsewhere], np.float32).take(owners.ravel(), axis=0)


def lay_out(size: tuple[int, int], zooms: Sequence[float]) -> Iterator[Sheet]:
    """Sheets for an image of this height and width at each zoom, the largest first."""
    shared: list[Tile] = []
    for zoom in zooms:
        height, width = (max(round(side * zoom), 1) for side in size)
        if height * width > _SMALL_LEVEL:
            for y, high, (upper, lower) in _spans(height):
                for x, wide, (first, last) in _spans(width):
                    yield Sheet((Tile(zoom, y, x, high, wide, (upper, first, lower, last)),))
            continue

        top, left = _next_corner(shared, height, width)
        shared.append(Tile(zoom, 0, 0, height, width, (0, 0, height, width), top, left))
    if shared:
        yield Sheet(tuple(shared))


def _next_corner(placed: list[Tile], height: int, width: int) -> tuple[int, int]:
    """Beside the last level or below it, if the sheet has room there, or else in a new column."""
    if not placed:
        return 0, 0
    bottom, right = Sheet(tuple(placed)).size
    last, gap = placed[-1], STRIDE
    column = max(tile.left for tile in placed if tile.top == 0)
    beside = last.top, last.left + _whole(last.width + gap)
    below = _whole(max(t.top + t.height for t in placed if t.left >= column) + gap), column
    for top, left in beside, below:
        if top + height <= bottom and left + width <= right:
            return top, left
    return 0, _whole(max(tile.left + tile.width for tile in placed) + gap)


def _spans(length: int) -> Iterator[tuple[int, int, tuple[int, int]]]:
    """Along one axis: each tile's start, its length, and the part of that which is its own."""
    count = math.ceil(length / _TILE_SIDE)
    edges = [min(_whole(length * index // count), length) for index in range(count + 1)]
    for first, last in pairwise(edges):
        start, stop = max(first - _MARGIN, 0), min(last + _MARGIN, length)
        yield start, stop - start, (first - start, last - start)


def _whole(pixels: int) -> int:
    """Rounded up to whole places of the deepest layers."""
    return -(-pixels // COARSE) * COARSE
