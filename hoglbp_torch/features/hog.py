"""Histograms of oriented gradients, after Dalal and Triggs (2005)."""

from typing import Literal, get_args

from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.errors import require_choice, require_positive
from hoglbp_torch.features.orientation import orientation_histograms
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.primitive import Backend, Primitive, check_backend, new_output
from hoglbp_torch.threads import spread

Voting = Literal["split", "whole"]


def unit_blocks(cells: Tensor, block: int) -> Tensor:
    """Every `block` x `block` group of cells as one vector of length 1, or of zeros."""
    groups = cells.unfold(1, block, 1).unfold(2, block, 1)  # N x rows x columns x bins x y x x
    vectors = groups.permute(0, 1, 2, 4, 5, 3).flatten(3)
    energy = (vectors * vectors).sum(dim=3, keepdim=True)
    return (vectors * energy.masked_fill(energy == 0, 1).rsqrt()).contiguous()


def _on_cpu(cells: Tensor, block: int) -> NDArray:
    from hoglbp_torch.features.kernels.histograms import block_kernel

    count, rows, columns, bins = cells.shape
    out = new_output(count, rows - block + 1, columns - block + 1, block * block * bins)
    kernel = block_kernel(block, bins)
    spread(kernel, count * out.shape[1], out.size // 8, cells.contiguous().numpy(), out)
    return out


normalised_blocks = Primitive(unit_blocks, _on_cpu)


class HOG(nn.Module):
    """Images to N x D float32 vectors; D is 7,524 for a 160 x 96 image at the defaults.

    Gradients are Sobel's, on the grey image, and angles are unsigned. Blocks lie one cell apart
    and are divided by their L2 norm, without the paper's clipping or Gaussian window. Blocks, and
    the cells in a block, go left to right and then top to bottom. A flat image gives zeros.
    The layer is differentiable: gradients pass straight through its roundings.

    Args:
        cell: the side of a cell in pixels. Pixels beyond the last whole cell are left out.
        block: the side of a block in cells.
        bins: how many bins share 180°. The first is centred on 0°.
        voting: "split" shares a pixel's magnitude between the two nearest bins, and "whole"
            gives it all to the nearest.
        backend: "torch" turns the compiled CPU kernels off.
    """

    def __init__(
        self,
        cell: int = 8,
        block: int = 2,
        bins: int = 9,
        voting: Voting = "split",
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        require_positive(cell=cell, block=block, bins=bins)
        require_choice("voting", voting, get_args(Voting))
        self.cell, self.block, self.bins, self.voting = cell, block, bins, voting
        self.backend = check_backend(backend)
        self.smallest = max(cell * block, 3)

    def cells(self, images: Tensor) -> Tensor:
        """The histograms before normalisation: N x rows x columns x bins."""
        check_images(images, self.smallest)
        sobel, signed, split, bilinear = True, False, self.voting == "split", False
        return orientation_histograms(
            images, sobel, self.cell, self.bins, signed, split, bilinear, backend=self.backend
        )

    def forward(self, images: Tensor) -> Tensor:
        return normalised_blocks(self.cells(images), self.block, backend=self.backend).flatten(1)

    def extra_repr(self) -> str:
        return f"cell={self.cell}, block={self.block}, bins={self.bins}, voting={self.voting!r}"
