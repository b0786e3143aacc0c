"""Histograms of gradient orientation in a grid of cells: the step that all HOGs and SIFT share.

Each pixel casts its gradient's magnitude as a vote. One rule says which bins get it, another says
which cells, and `scatter_votes` adds them up.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Shares(NamedTuple):
    """For each pixel, the number of a bin or cell, and how much goes to that."""

    to: Tensor
    amount: Tensor


def split_votes(gradients: Tensor, bins: int, degrees: int) -> list[Shares]:
    """Share each magnitude between the two nearest of `bins` bins, which cover `degrees`."""
    gx, gy, magnitude = gradients.unbind(1)
    flat = (gx == 0) & (gy == 0)  # no vote, but the arctangent's slope there must stay finite
    position = torch.atan2(gy, gx.masked_fill(flat, 1)) * (bins / math.radians(degrees))
    lower = position.detach().floor()
    beyond = position - lower
    return [
        Shares(lower.long() % bins, magnitude * (1 - beyond)),
        Shares((lower.long() + 1) % bins, magnitude * beyond),
    ]


def whole_votes(gradients: Tensor, bins: int, degrees: int) -> list[Shares]:
    """Give each magnitude to the nearest bin."""
    # In float64, so that a gradient on the edge of two bins takes the upper one.
    gx, gy, _ = gradients.detach().double().unbind(1)
    position = torch.atan2(gy, gx) * (bins / math.radians(degrees))
    nearest = (position + (0.5 + 1e-10)).floor().long()
    return [Shares(nearest % bins, gradients[:, 2])]


def own_cell(pixels: Tensor, cell: int) -> list[Shares]:
    """Along one axis, a pixel votes in the cell that holds it."""
    return [Shares(pixels // cell, torch.ones_like(pixels))]


def two_nearest_cells(pixels: Tensor, cell: int) -> list[Shares]:
    """Along one axis, a pixel's vote is shared by its distance from two cells' centres."""
    halves = 2 * pixels + 1 - cell  # half pixels from the first centre
    before, beyond = halves // (2 * cell), (halves % (2 * cell)).float() / (2 * cell)
    return [Shares(before, 1 - beyond), Shares(before + 1, beyond)]


def scatter_votes(
    votes: list[Shares], cell: int, bins: int, cells_of: Callable[[Tensor, int], list[Shares]]
) -> Tensor:
    """Add up N x H x W votes, into N x (H // cell) x (W // cell) x bins."""
    first = votes[0].amount
    count, height, width = first.shape
    ys = torch.arange(height, device=first.device)[:, None]
    xs = torch.arange(width, device=first.device)

    # Spare cells, one before and two after, take the votes that fall off the grid.
    rows, columns = height // cell + 3, width // cell + 3
    sums = first.new_zeros(count, rows * columns * bins)
    for vote in votes:
        for row in cells_of(ys, cell):
            for column in cells_of(xs, cell):
                slots = ((row.to + 1) * columns + column.to + 1) * bins + vote.to
                amounts = vote.amount * (row.amount * column.amount)
                sums = sums.scatter_add(1, slots.flatten(1), amounts.flatten(1))
    return sums.view(count, rows, columns, bins)[:, 1:-2, 1:-2].contiguous()
