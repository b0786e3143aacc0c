"""Histograms of gradient orientation. A thread owns one cell.

Registers cannot be indexed by a bin's number, so every pixel must be offered to every bin. That is
cheapest as *tallies*: tally k adds up the votes that lie past the first k bins of a half turn. A
bin's sum is then the difference of two tallies.
"""

import math
from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from hoglbp_torch.kernels.cuda.pixel_triton import as_grey, planar_bytes
from hoglbp_torch.kernels.cuda.triton_jit import (
    THREADS,
    as_table,
    kernel,
    own_items,
    programs,
    step,
    store_rows,
    unravelled,
    zeros,
)

LARGEST_CELL = 16  # a thread holds rows of its cell in registers,
_MOST_BINS = 32  # and its tallies too
_SIXTEENTHS = tl.constexpr(1.5 * 2**19)  # adding this leaves float32 no finer steps than 1/16


@cache
def _edges(bins: int, voting: str) -> tuple[float, ...] | None:
    """For whole votes, the cotangent of each bin's upper edge. Those of ties are made exact."""
    if voting == "split":
        return None
    return tuple(round(1 / math.tan(math.pi * (k + 0.5) / bins), 12) for k in range(bins))


@step
def _half_turns(gx: tl.tensor, gy: tl.tensor) -> tl.tensor:
    """The angle of a gradient that does not point down, from 0 to 1. It is good to about 1e-7."""
    across = tl.abs(gx)
    longer = tl.maximum(across, gy)
    t = tl.minimum(across, gy) * tl.rsqrt(longer * longer + 1e-20)  # is quicker than dividing
    s = t * t  # the arctangent's series is 4.4.49 of Abramowitz and Stegun
    series = 0.0429096138 + s * (-0.0161657367 + s * 0.0028662257)
    series = -0.1420889944 + s * (0.1065626393 + s * (-0.0752896400 + s * series))
    series = -0.3333314528 + s * (0.1999355085 + s * series)
    angle = t * (1 + s * series) * 0.3183098861837907  # over pi
    angle = tl.where(gy > across, 0.5 - angle, angle)
    return tl.where(gx < 0, 1 - angle, angle)


@step
def _shares_past(gx: tl.tensor, gy: tl.tensor, BINS: tl.constexpr, EDGES: tl.constexpr) -> tl.tuple:
    """How much of a vote lies past each bin. A gradient that points down is first turned round."""
    gx, gy = tl.where(gy < 0, -gx, gx), tl.abs(gy)
    shares = ()
    if EDGES is None:
        position = _half_turns(gx, gy) * BINS
        for k in tl.static_range(BINS):
            shares += (tl.clamp(position - k, 0.0, 1.0),)
    else:
        for k in tl.static_range(BINS):
            shares += ((gx <= gy * EDGES[k]).to(tl.float32),)
    return shares


@step
def _with_vote(tallies: tl.tuple, amount: tl.tensor, shares: tl.tuple) -> tl.tuple:
    added = (tallies[0] + amount,)
    for k in tl.static_range(len(shares)):
        added += (tallies[k + 1] + amount * shares[k],)
    return added


@step
def _sums(tallies: tl.tuple, before: tl.tuple) -> tl.tuple:
    """A half turn's bins. Its first also gets what lay past the last of the half turn `before`."""
    sums = (tallies[0] - tallies[1] + before[len(before) - 1],)
    for k in tl.static_range(1, len(tallies) - 1):
        sums += (tallies[k] - tallies[k + 1],)
    return sums


def sobel_cells(images: Tensor, kernel: Tensor, cell: int, bins: int, voting: str) -> Tensor | None:
    if cell > LARGEST_CELL or bins > _MOST_BINS or kernel.shape != (2, 1, 3, 3):
        return None
    count, _, height, width = images.shape
    out = images.new_empty(count, height // cell, width // cell, bins, dtype=torch.float32)
    cells = out.shape[:3].numel()
    filters = kernel.to(out).contiguous()
    settings = cell, bins, _edges(bins, voting), triton.next_power_of_2(bins)
    _bin_own_pixels[programs(cells)](as_grey(images), filters, out, cells, height, width, *settings)
    return out


@step
def _row_of_cell(
    pixels: tl.tensor, left: tl.tensor, width: tl.tensor, CELL: tl.constexpr
) -> tl.tuple:
    """A row of a cell's pixels, with one more on each side."""
    row = (tl.load(pixels - 1, left > 0, 0).to(tl.float32),)
    for x in tl.static_range(CELL):
        row += (tl.load(pixels + x).to(tl.float32),)
    return row + (tl.load(pixels + CELL, left + CELL < width, 0).to(tl.float32),)  # noqa: RUF005


@step
def _response(rows: tl.tuple, x: tl.constexpr, weights: tl.tuple, FIRST: tl.constexpr) -> tl.tensor:
    """A 3 x 3 filter's response, in whole sixteenths as the definition has it."""
    total = rows[0][x] * weights[FIRST]
    for k in tl.static_range(1, 9):
        total += rows[k // 3][x + k % 3] * weights[FIRST + k]
    return total + _SIXTEENTHS - _SIXTEENTHS


@kernel
def _bin_own_pixels(
    grey: tl.tensor, filters: tl.tensor, out: tl.tensor, cells: int, height: int, width: int,
    CELL: tl.constexpr, BINS: tl.constexpr, EDGES: tl.constexpr, PADDED_BINS: tl.constexpr,
) -> None:  # fmt: skip
    cell = own_items(cells, THREADS)
    image, row, column = unravelled(cell, height // CELL, width // CELL)
    top, left = row * CELL, column * CELL
    pixels = grey + image * height * width + left
    weights = ()
    for k in tl.static_range(18):
        weights += (tl.load(filters + k),)

    tallies = zeros(BINS + 1)
    above = _row_of_cell(pixels + tl.maximum(top - 1, 0) * width, left, width, CELL)
    middle = _row_of_cell(pixels + top * width, left, width, CELL)
    for down in range(CELL):
        y = top + down
        below = _row_of_cell(pixels + tl.minimum(y + 1, height - 1) * width, left, width, CELL)
        for x in tl.static_range(CELL):
            gx = _response((above, middle, below), x, weights, 0)
            gy = _response((above, middle, below), x, weights, 9)
            magnitude = tl.floor(tl.sqrt((gx * gx + gy * gy) * (1 / 32) + 1 / 64) + 0.5)
            is_inner = (y > 0) & (y < height - 1)
            if x == 0 or x == CELL - 1:
                is_inner &= (left + x > 0) & (left + x < width - 1)
            shares = _shares_past(gx, gy, BINS, EDGES)
            tallies = _with_vote(tallies, tl.where(is_inner, magnitude, 0), shares)
        above, middle = middle, below
    store_rows(out, cell, as_table(_sums(tallies, tallies), PADDED_BINS), BINS)


def fhog_histograms(images: Tensor, cell: int) -> Tensor | None:
    if cell > LARGEST_CELL:
        return None
    return fhog_planes(planar_bytes(images), cell).permute(1, 2, 3, 0).contiguous()


def fhog_planes(images: Tensor, cell: int) -> Tensor:
    """18 x N x rows x columns, for contiguous uint8 images."""
    return _shared_votes(images, cell, 18, "whole")


def sift_histograms(images: Tensor, cell: int) -> Tensor | None:
    if cell > LARGEST_CELL:
        return None
    return _shared_votes(planar_bytes(images), cell, 8, "split").permute(1, 2, 3, 0).contiguous()


def _shared_votes(images: Tensor, cell: int, directions: int, voting: str) -> Tensor:
    """Directions x N x rows x columns: signed votes, each shared among four cells."""
    count, colours, height, width = images.shape
    out = images.new_empty(directions, count, height // cell, width // cell, dtype=torch.float32)
    cells, bins = out.shape[1:].numel(), directions // 2
    settings = colours, cell, bins, _edges(bins, voting)
    _bin_nearby_pixels[programs(cells)](images, out, cells, height, width, *settings)
    return out


@step
def _strongest_difference(
    pixels: tl.tensor, is_inner: tl.tensor, area: tl.tensor, width: tl.tensor, COLOURS: tl.constexpr
) -> tl.tuple:
    """Gx, Gy and their energy in the strongest channel. A tie goes to the first."""
    for colour in tl.static_range(COLOURS):
        at = pixels + colour * area
        dx = tl.load(at + 1, is_inner).to(tl.int32) - tl.load(at - 1, is_inner).to(tl.int32)
        dy = tl.load(at - width, is_inner).to(tl.int32) - tl.load(at + width, is_inner).to(tl.int32)
        dx, dy = dx.to(tl.float32), dy.to(tl.float32)
        if colour == 0:
            gx, gy, energy = dx, dy, dx * dx + dy * dy
        else:
            is_stronger = dx * dx + dy * dy > energy
            gx, gy = tl.where(is_stronger, dx, gx), tl.where(is_stronger, dy, gy)
            energy = tl.maximum(dx * dx + dy * dy, energy)
    return gx, gy, tl.where(is_inner, energy, 0)


@step
def _nearness(place: tl.tensor, SPAN: tl.constexpr, CELL: tl.constexpr) -> tl.tensor:
    """1 in the middle of a span of pixels, falling to 0 at a cell's side from there."""
    return 1 - tl.abs(tl.full((), place, tl.float32) - (SPAN - 1) / 2) * (1 / CELL)


@kernel
def _bin_nearby_pixels(
    images: tl.tensor, out: tl.tensor, cells: int, height: int, width: int,
    COLOURS: tl.constexpr, CELL: tl.constexpr, BINS: tl.constexpr, EDGES: tl.constexpr,
) -> None:  # fmt: skip
    """A cell gets a share of each pixel that is less than a cell's side from its centre."""
    SPAN: tl.constexpr = 2 * CELL - CELL % 2
    cell = own_items(cells, THREADS)
    image, row, column = unravelled(cell, height // CELL, width // CELL)
    top, left = row * CELL - CELL // 2, column * CELL - CELL // 2
    pixels = images + (image * COLOURS * height + top) * width + left

    upward, downward = zeros(BINS + 1), zeros(BINS + 1)
    for y in range(SPAN):
        row_share = _nearness(y, SPAN, CELL)
        is_inner_row = (top + y > 0) & (top + y < height - 1)
        for x in tl.static_range(SPAN):
            is_inner = is_inner_row & (left + x > 0) & (left + x < width - 1)
            gx, gy, energy = _strongest_difference(
                pixels + x, is_inner, height * width, width, COLOURS
            )
            amount = tl.sqrt(energy) * row_share * _nearness(x, SPAN, CELL)
            shares = _shares_past(gx, gy, BINS, EDGES)
            upward = _with_vote(upward, tl.where(gy < 0, 0, amount), shares)
            downward = _with_vote(downward, tl.where(gy < 0, amount, 0), shares)
        pixels += width

    sums = _sums(upward, downward) + _sums(downward, upward)
    for k in tl.static_range(2 * BINS):
        tl.store(out + k * tl.cast(cells, tl.int64) + cell, sums[k])
