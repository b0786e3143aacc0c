"""The 31-channel HOG of Felzenszwalb, Girshick, McAllester and Ramanan (2010)."""

import math

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.errors import require_positive
from hoglbp_torch.features.orientation import orientation_histograms
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.primitive import Backend, Primitive, check_backend, new_output
from hoglbp_torch.threads import spread

CHANNELS = 31
PADDED = 32  # a last channel of zeros makes each cell a whole number of vector registers


def fhog_cells(signed: Tensor, clip: float, epsilon: float) -> Tensor:
    """N x rows x columns x 18 histograms to the 31 channels and a zero."""
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = functional.pad(unsigned.square().sum(dim=3)[:, None], (1, 1, 1, 1), "replicate")[:, 0]
    blocks = energy.unfold(1, 2, 1).unfold(2, 2, 1).sum(dim=(3, 4))
    scales = (blocks + epsilon).rsqrt().unfold(1, 2, 1).unfold(2, 2, 1).flatten(3)
    clipped = (torch.cat([signed, unsigned], dim=3)[..., None, :] * scales[..., None]).clamp(
        max=clip
    )
    texture = clipped[..., :18].sum(dim=4) / math.sqrt(18)  # one for each of the four blocks
    return functional.pad(torch.cat([clipped.sum(dim=3) / 2, texture], dim=3), (0, 1))


def _on_cpu(signed: Tensor, clip: float, epsilon: float) -> NDArray:
    from hoglbp_torch.features.kernels.fhog import fhog_kernel

    out = new_output(*signed.shape[:3], PADDED)
    arguments = signed.contiguous().numpy(), clip, epsilon, out
    spread(fhog_kernel, len(out) * out.shape[1], out.size // 4, *arguments)
    return out


normalised_cells = Primitive(fhog_cells, _on_cpu)


class FHOG(nn.Module):
    """Images to N x 31 x (H // cell) x (W // cell) float32 maps.

    Channels 0 to 17 are signed directions 20° apart, anticlockwise from the x axis, and 18 to 26
    are unsigned ones. 27 to 30 measure texture under the blocks to the top-left, top-right,
    bottom-left and bottom-right. Unlike the authors' code it keeps the outer cells, whose blocks
    repeat them past the edge. Gradients flow through the magnitudes, and not the directions.

    Args:
        cell: the side of a cell in pixels.
        backend: "torch" turns the compiled CPU kernels off.
    """

    def __init__(self, cell: int = 8, backend: Backend = "auto") -> None:
        super().__init__()
        require_positive(cell=cell)
        self.cell, self.backend, self.smallest = cell, check_backend(backend), max(cell, 3)

    def cells(self, images: Tensor) -> Tensor:
        """The same maps as N x rows x columns x 32, the form that templates slide over."""
        check_images(images, self.smallest)
        sobel, signed, split, bilinear = False, True, False, True
        histograms = orientation_histograms(
            images, sobel, self.cell, 18, signed, split, bilinear, backend=self.backend
        )
        return normalised_cells(histograms, 0.2, 1e-4, backend=self.backend)

    def forward(self, images: Tensor) -> Tensor:
        return self.cells(images)[..., :CHANNELS].permute(0, 3, 1, 2)

    def extra_repr(self) -> str:
        return f"cell={self.cell}"
