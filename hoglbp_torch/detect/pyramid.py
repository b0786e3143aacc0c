"""An image pyramid, laid out on a few sheets so that one pass of a method covers many levels.

A large level is cut into overlapping tiles, which bounds memory whatever the image's size. Small
levels share a sheet, since a pass over a tiny one costs nearly as much as over a large one. Each
method packs those in its own way, which must stay: a tile's neighbours affect scores at its edge.

Lengths are in a sheet's units: pixels for the network, and HOG cells for the templates.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.warp import Mipmap


class Span(NamedTuple):
    """A tile's extent along one axis of its level."""

    start: float
    length: int
    own: range  # the positions from `start` that give boxes; the others are only context

    def clipped(self, level_length: int) -> "Span":
        """Drop the context that lies outside the level."""
        start = int(self.start)
        lost = max(-start, 0)
        length = min(start + self.length, level_length) - max(start, 0)
        return Span(start + lost, length, range(self.own.start - lost, self.own.stop - lost))


def cut_spans(
    positions: int, longest: int, before: int, after: int, origin: float = 0, multiple: int = 1
) -> list[Span]:
    """Share some positions evenly among spans, each of which owns about `longest` at most.

    Args:
        before, after: the context that a span has on either side of its own positions.
        origin: where the first position lies in the level.
        multiple: each span but the last owns a multiple of so many positions.
    """
    count = math.ceil(positions / longest)
    edges = [round_up(positions * index // count, multiple) for index in range(count + 1)]
    spans = []
    for first, last in pairwise(min(edge, positions) for edge in edges):
        own = range(before, before + last - first)
        spans.append(Span(origin - before + first, own.stop + after, own))
    return spans


class Tile(NamedTuple):
    """A part of a level, and where that lies on its sheet."""

    scale: float  # image pixels to a unit
    rows: Span
    columns: Span
    top: int = 0
    left: int = 0

    @property
    def bottom(self) -> int:
        return self.top + self.rows.length

    @property
    def right(self) -> int:
        return self.left + self.columns.length

    def places(self, stride: int) -> tuple[slice, slice]:
        """The rows and columns that it owns, in a map with a place every `stride` units."""
        rows = self.top + self.rows.own.start, self.top + self.rows.own.stop
        columns = self.left + self.columns.own.start, self.left + self.columns.own.stop
        top, bottom, left, right = (math.ceil(edge / stride) for edge in (*rows, *columns))
        return slice(top, bottom), slice(left, right)


class Sheet(NamedTuple):
    tiles: tuple[Tile, ...]
    height: int
    width: int
    unit: int = 1  # in the painted sheet's pixels

    def paint(self, mipmap: Mipmap) -> Tensor:
        """The tiles of an image or a batch, with black between them."""
        maps, places = [], []
        for scale, rows, columns, top, left in self.tiles:
            pixel = scale / self.unit
            maps.append([[pixel, 0, scale * columns.start], [0, pixel, scale * rows.start]])
            places.append([top, left, rows.length, columns.length])
        size = self.height * self.unit, self.width * self.unit
        return mipmap.mosaic(np.array(maps), np.array(places) * self.unit, size)


def in_colours(images: Tensor, colour: bool, backend: Backend) -> Tensor:
    """N x C x H x W images as a method sees them, which is in grey unless it uses `colour`."""
    return images if colour or images.shape[1] == 1 else as_grey(images, backend=backend)


def round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple
