"""The stages of HOG: from images to gradients, from those to histograms, and from those to blocks.

Each has a short form for the default HOG, and a general form for any `Convention`.
"""

from functools import cache
from itertools import product
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.core.devices import constant, without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.gradients import Gradients, mirrored_differences, sobel
from hoglbp_torch.features.hog_convention import EPSILON, Convention, Grouping, Pair
from hoglbp_torch.features.orientation import VOTING_RULES, own_cell, scatter_votes
from hoglbp_torch.features.pixels import check_images, compact_levels, safe_sqrt
from hoglbp_torch.kernels.dispatch import kernel_for, with_kernel

# What an N x C x H x W tensor holds: a first stage's gradients, or else levels on any scale, whose
# `mirrored_differences` are taken either as they are or after their square roots.
Source = Literal["gradients", "levels", "roots"]

OPENCV_LANES = 4  # OpenCV takes a row's pixels so many at a time, and the rest one by one


class CentredDifferences(nn.Module):
    """Images to N x 3 x H x W float32: the `mirrored_differences` of their levels."""

    def __init__(self, convention: Convention, backend: Backend) -> None:
        super().__init__()
        self.colour, self.gamma, self.backend = convention.colour, convention.gamma, backend
        self.like_opencv = convention.preset == "opencv"

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, 3)
        values = compact_levels(images, self.colour, self.backend)
        return torch.stack([*mirrored_differences(values, self.gamma, 0, self.tail(images))], dim=1)

    def tail(self, images: Tensor) -> int:
        """The number of columns at the right in which a tie goes to the last channel."""
        return images.shape[3] % OPENCV_LANES if self.like_opencv else 0

    def extra_repr(self) -> str:
        return f"colour={self.colour}, gamma={self.gamma}, like_opencv={self.like_opencv}"


class OrientationBinning(nn.Module):
    """N x 3 x H x W gradients to N x rows x columns x bins: the sum of the votes in each cell.

    A cell has other votes in each block if there is a window, if votes are shared, or if the
    stride is not a whole number of cells. The rows and columns are then those of the blocks, and
    the last axis holds the histograms of a block's cells one after another.
    """

    def __init__(self, convention: Convention, backend: Backend) -> None:
        super().__init__()
        self.convention, self.backend = convention.of_histograms, backend
        self.is_plain = convention.has_plain_cells

    def forward(self, gradients: Tensor) -> Tensor:
        return histograms_of(gradients, "gradients", self.convention, self.backend)

    def extra_repr(self) -> str:
        names = ["cell", "bins", "voting", "signed", "preset"]
        if not self.convention.blocks_share_cells:
            names += ["block", "stride", "window", "shared"]
        return self.convention.as_arguments(*names)


class BlockNormalisation(nn.Module):
    """The binning's histograms to N x rows x columns x D blocks, each divided by its norm.

    Under OpenCV's preset the blocks are N x columns x rows x D, and cells go column by column.
    """

    def __init__(self, convention: Convention, backend: Backend) -> None:
        super().__init__()
        self.convention, self.backend = convention, backend
        self.grouping, self.is_plain = convention.grouping, convention.is_plain

    def forward(self, histograms: Tensor) -> Tensor:
        convention, shape = self.convention, histograms.shape
        rows, columns = self.grouping.size
        if len(shape) != 4 or shape[1] < rows or shape[2] < columns:
            raise InputError(
                f"cells must be N x rows x columns x bins, with at least {rows} rows and "
                f"{columns} columns, not {tuple(shape)}"
            )
        if self.is_plain:
            return unit_blocks(histograms, rows, backend=self.backend)

        if shape[3] != convention.block_length and not convention.blocks_share_cells:
            raise InputError(
                f"each block of this HOG has {convention.block_length} values of its own, "
                f"not {shape[3]}: pass the output of its binning"
            )
        blocks = normalised_blocks(histograms, self.grouping, self.backend)
        if convention.preset == "opencv":
            by_cell = torch.unflatten(blocks, 3, (*convention.block, -1))
            return by_cell.permute(0, 2, 1, 4, 3, 5).flatten(3)
        return blocks

    def extra_repr(self) -> str:
        if self.is_plain:
            return self.convention.as_arguments("block")
        return self.convention.as_arguments("block", "stride", "norm", "clip", "preset")


@with_kernel("plain_hog_kernels")
def sobel_cells(images: Tensor, kernel: Tensor, cell: int, bins: int, voting: str) -> Tensor:
    """The default's first two stages as one step, so that a kernel need not store gradients."""
    return _plain_cells(sobel.definition(images, kernel), cell, bins, voting)


def _plain_cells(gradients: Tensor, cell: int, bins: int, voting: str) -> Tensor:
    votes = VOTING_RULES[voting](gradients.unbind(1), bins, degrees=180)
    return scatter_votes(votes, cell, bins, own_cell)


def histograms_of(
    values: Tensor,
    source: Source,
    convention: Convention,
    backend: Backend = "auto",
    margin: int = 0,
    tail: int = 0,
    ties: NDArray | None = None,
) -> Tensor:
    """N x rows x columns x D: the histograms of each block's cells.

    Given levels, the kernel need not store gradients. `margin` and `tail` apply to levels alone.
    So do `ties`, which are N x H x W flags for whole votes of floats: the kernel leaves out each
    vote whose bin is a matter of rounding, and sets its flag.
    """
    if source == "gradients" and convention.has_plain_cells:
        return _plain_cells(values, convention.cell[0], convention.bins, convention.voting)
    kernel = kernel_for("hog_stage_kernels:block_histograms", values, backend)
    if kernel and (source != "gradients" or values.dtype == torch.float32):
        binning = binning_for_kernel(convention)
        return torch.from_numpy(kernel(values.numpy(), source, *binning, margin, tail, ties))

    if source == "gradients":
        planes = _vote_planes(values.unbind(1), convention)
    else:
        gradients = mirrored_differences(values, source == "roots", margin, tail)
        planes = _vote_planes(gradients, convention)
    rows, columns = (_cell_weights_like(planes, *axis) for axis in _axes(convention))
    with without_autocast(planes.device):
        sums = planes.unfold(3, columns.shape[1], convention.stride[1]) @ columns.T
        sums = sums.unfold(2, rows.shape[1], convention.stride[0]) @ rows.T
    return sums.permute(0, 2, 3, 5, 4, 1).flatten(3)


def binning_for_kernel(convention: Convention) -> tuple:
    """The rule of the votes, the cells' weights down and across a block, and the blocks' stride."""
    rule = convention.bins, convention.signed, convention.voting, bool(convention.preset)
    down, across = _axes(convention)
    return rule, (_cell_weights(*down), _cell_weights(*across)), convention.stride


def _axes(convention: Convention) -> tuple[tuple, tuple]:
    """The arguments of `_cell_weights`, down a block and across it."""
    cell, block = convention.cell, convention.block
    weighting = convention.window, convention.shared
    return (cell[0], block[0], *weighting), (cell[1], block[1], *weighting)


def _vote_planes(gradients: Gradients, convention: Convention) -> Tensor:
    """N x bins x H x W: what each pixel gives to each bin."""
    gx, gy, magnitude = gradients
    first = 0.0
    if convention.preset:  # in both libraries y points down, and the first bin starts at 0°
        gy, first = -gy, 0.5
    cast_votes = VOTING_RULES[convention.voting]
    degrees = 360 if convention.signed else 180
    planes = magnitude.new_zeros(magnitude.shape[0], convention.bins, *magnitude.shape[1:])
    for vote in cast_votes((gx, gy, magnitude), convention.bins, degrees, first):
        planes = planes.scatter_add(1, vote.to[:, None], vote.amount[:, None])
    return planes


@cache
def _cell_weights(cell: int, cells: int, window: float, shared: bool) -> NDArray:
    """Along one axis of a block, cells x pixels: how much of a pixel's vote each cell gets."""
    pixels = np.arange(cell * cells)
    distances = np.abs((pixels + 0.5) / cell - 0.5 - np.arange(cells)[:, None])
    weights = (1 - distances).clip(0) if shared else distances < 0.5
    if window:
        weights = weights * np.exp(-((pixels - len(pixels) / 2) ** 2) / (2 * window**2))
    return weights.astype(np.float32)


_cell_weights_like = constant(_cell_weights)


def _gathered(cells: Tensor, size: Pair, step: Pair = (1, 1)) -> Tensor:
    """Join each group of N x rows x columns x D cells into one vector, row by row."""
    rows = cells.shape[1] - size[0] + 1
    columns = cells.shape[2] - size[1] + 1
    places = product(range(size[0]), range(size[1]))
    parts = [cells[:, y : y + rows : step[0], x : x + columns : step[1]] for y, x in places]
    return torch.cat(parts, dim=3)


@with_kernel("plain_hog_kernels")
def unit_blocks(cells: Tensor, block: int) -> Tensor:
    """The default's normalisation: each square of cells is divided by its L2 norm."""
    vectors = _gathered(cells, (block, block))
    energy = (vectors * vectors).sum(dim=3, keepdim=True)
    return (vectors * energy.masked_fill(energy == 0, 1).rsqrt()).contiguous()  # zeros stay zeros


def normalised_blocks(histograms: Tensor, grouping: Grouping, backend: Backend = "auto") -> Tensor:
    """Any normalisation. The blocks, and the cells in a block, go row by row."""
    kernel = kernel_for("hog_stage_kernels:normalised_blocks", histograms, backend)
    if kernel and histograms.dtype == torch.float32:
        return torch.from_numpy(kernel(histograms.contiguous().numpy(), *grouping))

    vectors = _gathered(histograms, grouping.size, grouping.step)
    if grouping.norm in ("l1", "l1-sqrt"):
        vectors = vectors / (vectors.sum(dim=3, keepdim=True) + grouping.epsilon)
        return safe_sqrt(vectors) if grouping.norm == "l1-sqrt" else vectors
    vectors = _unit(vectors, grouping.epsilon, grouping.first_extra)
    if grouping.norm == "l2-hys":
        vectors = _unit(vectors.clamp(max=grouping.clip), EPSILON, grouping.second_extra)
    return vectors


def _unit(vectors: Tensor, epsilon: float, extra: float) -> Tensor:
    """v / (sqrt(v² + ε²) + extra). It is in units of ε, since an exporter would take ε² for 0."""
    vectors = vectors / epsilon
    norms = ((vectors * vectors).sum(dim=3, keepdim=True) + 1).sqrt()
    return vectors / (norms + extra / epsilon)
