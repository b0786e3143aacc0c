"""Histograms of uniform local binary patterns, after Ojala, Pietikäinen and Mäenpää (2002)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.settings import Backend, Side, checked
from hoglbp_torch.features.pixels import check_images, grey_levels
from hoglbp_torch.kernels.dispatch import with_kernel

BINS = 59
FRAME_CODE = 5  # for the outer pixels, which lack neighbours; it is not uniform
_CLOCKWISE = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def lbp_codes(images: Tensor) -> Tensor:
    """N x H x W uint8. A bit is 1 for a brighter neighbour; the top-left one is the highest."""
    grey = grey_levels(images.detach())[:, 0].to(torch.uint8)
    patches = grey.unfold(1, 3, 1).unfold(2, 3, 1)  # N x H-2 x W-2 x 3 x 3
    centre = patches[..., 1, 1]
    codes = torch.zeros_like(centre)
    for y, x in _CLOCKWISE:
        codes = 2 * codes + (patches[..., y, x] > centre)
    return functional.pad(codes, (1, 1, 1, 1), value=FRAME_CODE)


def bin_of_code(device: torch.device | str) -> Tensor:
    """Codes with at most two circular transitions take the first 58 bins, in ascending order."""
    bits = torch.arange(256, device=device)[:, None] >> torch.arange(8, device=device) & 1
    uniform = (bits != bits.roll(1, dims=1)).sum(dim=1) <= 2
    return torch.where(uniform, uniform.cumsum(dim=0) - 1, BINS - 1)


@with_kernel("histograms")
def lbp_histograms(images: Tensor, height: int, width: int, unit: int) -> Tensor:
    """Each block's counts, divided by `unit`: N x (H // height) x (W // width) x 59."""
    bins = bin_of_code(images.device)[lbp_codes(images).int()]
    blocks = bins.unfold(1, height, height).unfold(2, width, width).flatten(3)
    counts = blocks.new_zeros(*blocks.shape[:3], BINS)
    return counts.scatter_add(3, blocks, blocks.new_ones(1).expand_as(blocks)).float() / unit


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
