"""Several descriptors side by side."""

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import runs_on_cpu
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.lbp import LBP
from hoglbp_torch.features.pixels import as_uint8, check_images
from hoglbp_torch.kernels.dispatch import suits_kernel, with_kernel


@with_kernel("pixel_kernels", batched=False)
def side_by_side(vectors: list[Tensor]) -> Tensor:
    return torch.cat(vectors, dim=1)


class Joined(nn.ModuleDict):
    """Named layers whose vectors are concatenated in order."""

    @property
    def smallest(self) -> int:
        """The least height and width of an image."""
        return max(getattr(layer, "smallest", 1) for layer in self.values())

    @property
    def sees_colour(self) -> bool:
        """False if every layer says that the grey image is all it looks at."""
        return any(getattr(layer, "sees_colour", True) for layer in self.values())

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)  # each layer checks the size
        backends = {getattr(layer, "backend", None) for layer in self.values()}
        if backends == {"auto"} and suits_kernel(images) and runs_on_cpu(images):
            images = as_uint8(images)  # once, rather than in each layer
        vectors = [layer(images).flatten(1) for layer in self.values()]
        if len(vectors) == 1:
            return vectors[0]
        return side_by_side(vectors, backend="torch" if "torch" in backends else "auto")


class HOGLBP(Joined):
    """HOG, then LBP: 11,064 values for a 160 x 96 image at the defaults.

    For other settings, pass the layers: `HOGLBP(HOG(cell=4), LBP(block=8))`. `backend` is for
    those that you leave out.
    """

    def __init__(
        self, hog: HOG | None = None, lbp: LBP | None = None, backend: Backend = "auto"
    ) -> None:
        super().__init__({"hog": hog or HOG(backend=backend), "lbp": lbp or LBP(backend=backend)})
