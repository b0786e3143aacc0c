"""Several descriptors side by side."""

from typing import cast

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.lbp import LBP
from hoglbp_torch.features.pixels import as_uint8, check_images
from hoglbp_torch.primitive import Backend, cpu_operator, new_output, suits_kernel


def side_by_side(vectors: list[Tensor]) -> Tensor:
    return torch.cat(vectors, dim=1)


def _on_cpu(vectors: list[Tensor]) -> NDArray:
    out = new_output(len(vectors[0]), sum(part.shape[1] for part in vectors))
    torch.cat(vectors, dim=1, out=torch.from_numpy(out))
    return out


_side_by_side_on_cpu = cpu_operator(side_by_side, _on_cpu)


class Joined(nn.ModuleDict):
    """Named layers whose vectors are concatenated in order."""

    @property
    def smallest(self) -> int:
        """The least height and width of an image."""
        return max(cast(HOG, layer).smallest for layer in self.values())

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        fast = suits_kernel(images) and all(layer.backend == "auto" for layer in self.values())
        if fast:
            images = as_uint8(images)  # once, rather than in each layer
        vectors = [layer(images).flatten(1) for layer in self.values()]
        if len(vectors) == 1:
            return vectors[0]
        return _side_by_side_on_cpu(vectors) if fast else side_by_side(vectors)


class HOGLBP(Joined):
    """HOG, then LBP: 11,064 values for a 160 x 96 image at the defaults.

    For other settings, pass the layers: `HOGLBP(HOG(cell=4), LBP(block=8))`. `backend` is for
    those that you leave out.
    """

    def __init__(
        self, hog: HOG | None = None, lbp: LBP | None = None, backend: Backend = "auto"
    ) -> None:
        super().__init__({"hog": hog or HOG(backend=backend), "lbp": lbp or LBP(backend=backend)})
