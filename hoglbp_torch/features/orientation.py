"""Histograms of gradient orientation in a grid of cells: the step that all HOGs and SIFT share.

Each pixel casts its gradient's magnitude as a vote. One rule says which bins get it, another says
which cells, and `scatter_votes` adds them up.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, without_autocast
from hoglbp_torch.features.gradients import Gradients

_TIE = 6e-7  # more than the arctangent's rounding error, in bins
_TINY = 2e-8  # keeps 0 / 0 away, and is lost in any other sum


class Shares(NamedTuple):
    """For each pixel, the int32 index of a bin, and how much of its vote goes there."""

    to: Tensor
    amount: Tensor


def split_votes(gradients: Gradients, bins: int, degrees: int, first: float = 0) -> list[Shares]:
    """Share each magnitude between the two nearest of `bins` bins, which cover `degrees`.

    The first is centred on 0°, or else `first` bins further on.
    """
    gx, gy, magnitude = gradients
    flat = (gx == 0) & (gy == 0)  # no vote, but the arctangent's slope there must stay finite
    position = torch.atan2(gy, gx.masked_fill(flat, 1)) * (bins / math.radians(degrees))
    if first:
        position = position - first
    lower = position.detach().floor()
    beyond = position - lower
    index = lower.int()
    return [
        Shares(index % bins, magnitude * (1 - beyond)),
        Shares((index + 1) % bins, magnitude * beyond),
    ]


def whole_votes(gradients: Gradients, bins: int, degrees: int, first: float = 0) -> list[Shares]:
    """Give each magnitude to the nearest bin. On the edge of two, it takes the upper one."""
    gx, gy, magnitude = gradients
    per_radian = bins / math.radians(degrees)
    # Within half a turn of 0, float32 is fine enough to tell a tie from any other whole gradient.
    position = (gy.detach() / (gx.detach() + _TINY)).atan() * per_radian + _TIE
    if degrees == 360 and bins % 2:  # half a turn is then half a bin more than `bins // 2`
        position = position.add((gx < 0).float(), alpha=0.5)
    nearest = (position + (0.5 - first)).floor()
    if degrees == 360:  # the other half turn
        nearest = nearest.add((gx < 0).float(), alpha=bins // 2)
    return [Shares((nearest % bins).int(), magnitude)]


VOTING_RULES = {"split": split_votes, "whole": whole_votes}


class Tiling(NamedTuple):
    """Along one axis, how pixels vote for cells. A tile is a run that votes for the same ones."""

    margin: int  # the pixels by which the tiles start before the cells
    shares: NDArray  # for each of a tile's cells, how much of each pixel's vote it gets


def own_cell(cell: int) -> Tiling:
    """A pixel votes in the cell that holds it."""
    return Tiling(0, np.ones((1, cell), np.float32))


def two_nearest_cells(cell: int) -> Tiling:
    """A tile lies between two cells' centres, and a vote is shared by its distance from them."""
    margin = (cell + 1) // 2
    beyond = (np.arange(cell) - margin + 0.5) / cell + 0.5
    return Tiling(margin, np.array([1 - beyond, beyond], np.float32))


@constant
def _shares(tiling: Callable[[int], Tiling], cell: int) -> NDArray:
    return tiling(cell).shares


def scatter_votes(
    votes: list[Shares], cell: int, bins: int, tiling: Callable[[int], Tiling], frame: int = 0
) -> Tensor:
    """Add up the votes of N x H x W pixels, into N x (H // cell) x (W // cell) x bins.

    The votes leave out a `frame` of so many outer pixels.

    Scattering is slow in every runtime. So it only sums along each line of pixels, which threads
    can share, and a product then sums the lines.
    """
    like = votes[0].amount
    height, width = like.shape[1:]
    rows, columns = (height + 2 * frame) // cell, (width + 2 * frame) // cell
    shares = _shares(like, tiling, cell).to(like.dtype)
    spare = len(shares) - 1  # so many more tiles than cells, which vote for cells off the grid too
    tiled_height, tiled_width = (rows + spare) * cell, (columns + spare) * cell
    before = tiling(cell).margin + frame
    padding = before, tiled_width - before - width, before, tiled_height - before - height

    tiles = torch.arange(tiled_width, dtype=torch.int32, device=like.device) // cell
    votes = [Shares(*(functional.pad(each, padding) for each in vote)) for vote in votes]
    # As a product, the zeros are written by all threads. onnxruntime would copy stored ones on one.
    lines = votes[0].to[..., :1] * like.new_zeros((columns + 2 * spare) * bins)
    for to, amount in votes:
        for side, share in enumerate(shares):
            own = amount * share.repeat(columns + spare) if spare else amount
            lines.scatter_add_(2, to + (tiles + side) * bins, own)

    with without_autocast(like.device):
        sums = (shares @ lines.unflatten(1, (rows + spare, cell))).flatten(1, 2)
    if spare:  # a cell is the second of the tile above it, and the first of the tile below
        sums = sums[:, 1:-1:2, bins:-bins] + sums[:, 2::2, bins:-bins]
    return sums.unflatten(2, (columns, bins))
