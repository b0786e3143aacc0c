"""Histograms of uniform local binary patterns, after Ojala, Pietikäinen and Mäenpää (2002)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend, Side, checked
from hoglbp_torch.features.pixels import check_images, grey_levels
from hoglbp_torch.kernels.dispatch import with_kernel

BINS = 59
FRAME_CODE = 5  # for the outer pixels, which lack neighbours; it is not uniform
_CLOCKWISE = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def lbp_codes(images: Tensor) -> Tensor:
    """N x H x W uint8. A bit is 1 for a brighter neighbour; the top-left one is the highest."""
    grey = grey_levels(images.detach())[:, 0].to(torch.uint8)
    height, width = grey.shape[1] - 2, grey.shape[2] - 2
    centre = grey[:, 1:-1, 1:-1]
    codes = torch.zeros_like(centre)
    for y, x in _CLOCKWISE:
        is_brighter = grey[:, y : y + height, x : x + width] > centre
        codes = is_brighter.to(torch.uint8).add(codes, alpha=2)
    return functional.pad(codes, (1, 1, 1, 1), value=FRAME_CODE)


def uniform_bins() -> NDArray:
    """Codes with at most two circular transitions take the first 58 bins, in ascending order."""
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2
    return np.where(uniform, uniform.cumsum() - 1, BINS - 1)


_bin_of_code = constant(uniform_bins)


@with_kernel("histograms")
def lbp_histograms(images: Tensor, height: int, width: int, unit: int) -> Tensor:
    """Each block's counts, divided by `unit`: N x (H // height) x (W // width) x 59."""
    codes = lbp_codes(images)
    bins = _bin_of_code(images).index_select(0, codes.flatten().int()).view(codes.shape)
    return block_counts(bins, height, width, BINS) / unit


def block_counts(bins: Tensor, height: int, width: int, count: int) -> Tensor:
    """From each pixel's bin, N x (H // height) x (W // width) x `count` histograms."""
    rows, columns = bins.shape[1] // height, bins.shape[2] // width
    whole = bins[:, : rows * height, : columns * width]
    blocks = whole.unflatten(2, (columns, width)).unflatten(1, (rows, height)).transpose(2, 3)
    blocks = blocks.flatten(3)
    counts = blocks.new_zeros(*blocks.shape[:3], count, dtype=torch.int32)
    return counts.scatter_add(3, blocks, counts.new_ones(1).expand_as(blocks)).float()


class LBP(nn.Module):
    """Images to N x D float32 vectors; D is 3,540 for a 160 x 96 image at the defaults.

    Blocks do not overlap, and go left to right and then top to bottom. Each gives 59 values: one
    for each uniform code, and one for all other codes. Counts have no gradient.

    Args:
        block: the side of a block in pixels. Pixels beyond the last whole block are left out.
        normalise: divide each histogram by the block's pixel count, or else give raw counts.
        root: take square roots, which suits linear learners.
        backend: "torch" turns the compiled CPU kernel off.
    """

    sees_colour = False

    @checked
    def __init__(
        self,
        block: Side = 16,
        normalise: bool = True,
        root: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.block, self.normalise, self.root = block, normalise, root
        self.backend, self.smallest = backend, max(block, 3)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        unit = self.block**2 if self.normalise else 1
        blocks = lbp_histograms(images.detach(), self.block, self.block, unit, backend=self.backend)
        return (blocks.sqrt() if self.root else blocks).flatten(1)

    def extra_repr(self) -> str:
        return f"block={self.block}, normalise={self.normalise}, root={self.root}"
