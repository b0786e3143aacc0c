"""SIFT descriptors (Lowe 2004) on a regular grid, at one scale and upright."""

import math

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.errors import require_positive
from hoglbp_torch.features.orientation import orientation_histograms
from hoglbp_torch.features.pixels import as_grey, check_images, grey_levels, safe_sqrt
from hoglbp_torch.primitive import Backend, Primitive, check_backend, new_output
from hoglbp_torch.threads import spread

LENGTH = 4 * 4 * 8


class DenseSIFT(nn.Module):
    """Images to N x rows x columns x 128 float32 descriptors.

    A descriptor is 4 x 4 cells, row by row, of 8 signed directions. Votes from centred
    differences of the grey image are shared linearly in space and angle. It is divided by its L2
    norm, clipped at 0.2 and divided again; a flat patch gives zeros. There is no Gaussian window.

    Args:
        cell: the side of a cell in pixels, so a patch is four times as wide.
        step: pixels from one descriptor to the next.
        root: divide by the sum and take square roots (Arandjelović and Zisserman 2012).
        backend: "torch" turns the compiled CPU kernels off.
    """

    def __init__(
        self, cell: int = 6, step: int = 3, root: bool = False, backend: Backend = "auto"
    ) -> None:
        super().__init__()
        require_positive(cell=cell, step=step)
        self.cell, self.step, self.root, self.backend = cell, step, root, check_backend(backend)
        self.smallest = 4 * cell

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        # Histograms are taken once, on the finest grid that holds every cell's centre.
        fine = math.gcd(self.cell, self.step)
        apart, step = self.cell // fine, self.step // fine
        grey = (
            grey_levels(images) / 255
            if images.requires_grad
            else as_grey(images, backend=self.backend)
        )
        sobel, signed, split, bilinear = False, True, True, True
        cells = orientation_histograms(
            grey, sobel, fine, 8, signed, split, bilinear, backend=self.backend
        )
        return _descriptors(cells, apart, step, self.root, backend=self.backend)

    def extra_repr(self) -> str:
        return f"cell={self.cell}, step={self.step}, root={self.root}"


def sift_descriptors(cells: Tensor, apart: int, step: int, root: bool) -> Tensor:
    """From fine cells, in which a descriptor's own lie `apart` and the next one's `step` on."""
    cells = _widened(_widened(cells, 1, apart), 2, apart)
    patches = cells.unfold(1, 3 * apart + 1, step).unfold(2, 3 * apart + 1, step)
    vectors = patches[..., ::apart, ::apart].permute(0, 1, 2, 4, 5, 3).flatten(3)
    vectors = _unit(_unit(vectors, 2).clamp(max=0.2), 1 if root else 2)
    return (safe_sqrt(vectors) if root else vectors).contiguous()


def _on_cpu(cells: Tensor, apart: int, step: int, root: bool) -> NDArray:
    from hoglbp_torch.features.kernels.sift import descriptor_kernel

    rows, columns = ((side - 3 * apart - 1) // step + 1 for side in cells.shape[1:3])
    out = new_output(len(cells), rows, columns, LENGTH)
    spread(
        descriptor_kernel,
        len(out) * rows,
        out.size // 2,
        cells.contiguous().numpy(),
        apart,
        step,
        root,
        out,
    )
    return out


_descriptors = Primitive(sift_descriptors, _on_cpu)


def _widened(cells: Tensor, axis: int, factor: int) -> Tensor:
    """A triangular window `factor` times as wide is exactly a triangular sum of narrow ones."""
    padded = functional.pad(cells, [0, 0] * (3 - axis) + [factor - 1] * 2)
    for offset in range(1 - factor, factor):
        if offset:
            shifted = padded.narrow(axis, factor - 1 + offset, cells.shape[axis])
            cells = cells.add(shifted, alpha=1 - abs(offset) / factor)
    return cells


def _unit(vectors: Tensor, order: int) -> Tensor:
    """No value is negative, so a plain sum is the L1 norm."""
    size = (
        torch.linalg.vector_norm(vectors, dim=3, keepdim=True)
        if order == 2
        else vectors.sum(3, True)
    )
    return vectors / size.masked_fill(size == 0, 1)
