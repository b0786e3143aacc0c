"""Histograms of gradient orientation in a grid of cells: the step that all HOGs and SIFT share.

Each pixel casts its gradient's magnitude as a vote. One rule says which bins get it, another says
which cells, and `scatter_votes` adds them up.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from hoglbp_torch.features.gradients import Gradients

_TIE = 6e-7  # more than the arctangent's rounding error, in bins
_TINY = 2e-8  # keeps 0 / 0 away, and is lost in any other sum


class Shares(NamedTuple):
    """For each pixel, the index of a bin or cell, and how much of its vote goes there."""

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
    return [
        Shares(lower.long() % bins, magnitude * (1 - beyond)),
        Shares((lower.long() + 1) % bins, magnitude * beyond),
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
    return [Shares((nearest % bins).long(), magnitude)]


VOTING_RULES = {"split": split_votes, "whole": whole_votes}


def own_cell(pixels: Tensor, cell: int) -> list[Shares]:
    """Along one axis, a pixel votes in the cell that holds it."""
    return [Shares(pixels // cell, torch.ones_like(pixels).float())]


def two_nearest_cells(pixels: Tensor, cell: int) -> list[Shares]:
    """Along one axis, a pixel's vote is shared by its distance from two cells' centres."""
    halves = 2 * pixels + (1 + cell)  # half pixels from the centre of a cell before the first
    after = halves // (2 * cell)
    beyond = (halves % (2 * cell)) / (2 * cell)
    return [Shares(after - 1, 1 - beyond), Shares(after, beyond)]


def scatter_votes(
    votes: list[Shares], cell: int, bins: int, cells_of: Callable[[Tensor, int], list[Shares]]
) -> Tensor:
    """Add up N x H x W votes, into N x (H // cell) x (W // cell) x bins."""
    like = votes[0].amount
    count, height, width = like.shape
    row_shares = cells_of(torch.arange(height, device=like.device)[:, None], cell)
    column_shares = cells_of(torch.arange(width, device=like.device), cell)

    # Spare cells, one before and two after, take the votes that fall off the grid.
    rows, columns = height // cell + 3, width // cell + 3
    sums = like.new_zeros(count, rows * columns * bins)
    for row, column in product(row_shares, column_shares):
        starts = ((row.to + 1) * columns + 1 + column.to) * bins
        for vote in votes:
            amounts = vote.amount
            if len(row_shares) > 1:
                amounts = amounts * (row.amount * column.amount)
            sums = sums.scatter_add(1, (starts + vote.to).flatten(1), amounts.flatten(1))
    return sums.view(count, rows, columns, bins)[:, 1:-2, 1:-2].contiguous()
