"""SIFT descriptors (Lowe 2004) on a regular grid, at one scale and upright."""

import math
from typing import Annotated

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn import functional

from hoglbp_torch.core.settings import Backend, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.gradients import inner_differences
from hoglbp_torch.features.orientation import scatter_votes, split_votes, two_nearest_cells
from hoglbp_torch.features.pixels import as_grey, check_images, grey_levels, levels, safe_sqrt
from hoglbp_torch.kernels.dispatch import is_differentiated, with_kernel

_CELLS = 4  # along each side of a descriptor
_BINS = 8
_CLIP = 0.2
LENGTH = _CELLS * _CELLS * _BINS

Cell = Annotated[int, up_to(64)]
Step = Annotated[int, up_to(256)]


class DenseSIFT(Feature):
    """Images to N x rows x columns x 128 float32 descriptors.

    A descriptor is 4 x 4 cells, row by row, of 8 signed directions. Votes from centred
    differences of the grey image are shared linearly in space and angle. It is divided by its L2
    norm, clipped at 0.2 and divided again; a flat patch gives zeros. There is no Gaussian window.

    Args:
        cell: the side of a cell in pixels, so a patch is four times as wide.
        step: pixels from one descriptor to the next.
        root: divide by the sum and take square roots (Arandjelović and Zisserman 2012).
        backend: "torch" turns the compiled kernels off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(
        self, cell: Cell = 6, step: Step = 3, root: bool = False, backend: Backend = "auto"
    ) -> None:
        super().__init__()
        self.cell, self.step, self.root, self.backend = cell, step, root, backend
        self.smallest = _CELLS * cell

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        # Histograms are taken once, on the finest grid that holds every cell's centre.
        fine = math.gcd(self.cell, self.step)
        apart, step = self.cell // fine, self.step // fine
        if is_differentiated(images):
            grey = grey_levels(images) / 255
        else:
            grey = as_grey(images, backend=self.backend)
        cells = sift_histograms(grey, fine, backend=self.backend)
        return sift_descriptors(cells, apart, step, self.root, backend=self.backend)

    def extra_repr(self) -> str:
        return f"cell={self.cell}, step={self.step}, root={self.root}"


@with_kernel("histogram_kernels")
def sift_histograms(images: Tensor, cell: int) -> Tensor:
    """N x rows x columns x 8: votes shared between two directions, and among four cells."""
    votes = split_votes(inner_differences(levels(images)), _BINS, degrees=360)
    return scatter_votes(votes, cell, _BINS, two_nearest_cells, frame=1)


@with_kernel("descriptor_kernels")
def sift_descriptors(cells: Tensor, apart: int, step: int, root: bool) -> Tensor:
    """On the fine grid, a descriptor's own cells lie `apart`, and the next one is `step` on."""
    cells = _widened(_widened(cells, 1, apart), 2, apart)
    span = (_CELLS - 1) * apart
    rows, columns = cells.shape[1] - span, cells.shape[2] - span
    starts = range(0, _CELLS * apart, apart)
    bands = [cells[:, y : y + rows : step] for y in starts]
    parts = [band[:, :, x : x + columns : step] for band in bands for x in starts]
    vectors = _normalised(torch.cat(parts, dim=3)).clamp(max=_CLIP)
    vectors = safe_sqrt(_normalised(vectors, by_sum=True)) if root else _normalised(vectors)
    return vectors.contiguous()


def _widened(cells: Tensor, axis: int, factor: int) -> Tensor:
    """A triangular window `factor` times as wide is exactly a triangular sum of narrow ones."""
    later_axes = [0, 0] * (3 - axis)
    padded = functional.pad(cells, [*later_axes, factor - 1, factor - 1])
    for offset in range(1 - factor, factor):
        if offset != 0:
            shifted = padded.narrow(axis, factor - 1 + offset, cells.shape[axis])
            cells = cells.add(shifted, alpha=1 - abs(offset) / factor)
    return cells


def _normalised(vectors: Tensor, by_sum: bool = False) -> Tensor:
    norms = vectors.sum(3, keepdim=True) if by_sum else vector_norm(vectors, dim=3, keepdim=True)
    return vectors / norms.masked_fill(norms == 0, 1)  # zeros stay zeros
