"""Several features side by side."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import runs_on_cpu
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.lbp import LBP
from hoglbp_torch.features.pixels import as_grey, as_uint8, check_images
from hoglbp_torch.kernels.dispatch import is_differentiated, with_kernel


@with_kernel("pixel_kernels", batched=False)
def side_by_side(vectors: list[Tensor]) -> Tensor:
    return torch.cat(vectors, dim=1)


class Joined(Feature, nn.ModuleDict):
    """Named layers whose vectors are concatenated in order. A layer may be any `nn.Module`."""

    @property
    def smallest(self) -> int:  # type: ignore[override]
        """The least height and width of an image."""
        return max((layer.smallest for layer in self._features()), default=1)

    @property
    def sees_colour(self) -> bool:  # type: ignore[override]
        """False if every layer says that the grey image is all it looks at."""
        return any(not isinstance(layer, Feature) or layer.sees_colour for layer in self.values())

    @property
    def learns(self) -> bool:  # type: ignore[override]
        """True if any layer must be fitted before it is used."""
        return any(layer.learns for layer in self._features())

    @property
    def backend(self) -> Backend:  # type: ignore[override]
        """It is "torch" if any layer has its kernels turned off."""
        return "torch" if "torch" in [layer.backend for layer in self._features()] else "auto"

    def fit(self, images: Tensor, seed: int = 0) -> Self:
        """Fit each layer that learns."""
        for layer in self._features():
            layer.fit(images, seed=seed)
        return self

    def settings(self) -> dict[str, Any]:
        return {"modules": dict(self.items())}

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)  # each layer checks the size
        layers, backend = self.values(), self.backend
        have_kernels = all(isinstance(layer, Feature) and layer.has_kernel for layer in layers)
        if have_kernels and backend == "auto" and not is_differentiated(images):
            images = self._converted(images)
        vectors = [layer(images).flatten(1) for layer in layers]
        return vectors[0] if len(vectors) == 1 else side_by_side(vectors, backend=backend)

    def _converted(self, images: Tensor) -> Tensor:
        """Do once what each layer would do first. A CPU's kernels make grey rows as they go."""
        if runs_on_cpu(images):
            return as_uint8(images)
        return as_grey(images) if images.is_cuda and not self.sees_colour else images

    def _features(self) -> list[Feature]:
        return [layer for layer in self.values() if isinstance(layer, Feature)]


class HOGLBP(Joined):
    """HOG, then LBP: 11,064 values for a 160 x 96 image at the defaults.

    For other settings, pass the layers: `HOGLBP(HOG(cell=4), LBP(block=8))`. `backend` is for
    those that you leave out.
    """

    has_kernel = True

    def __init__(
        self, hog: HOG | None = None, lbp: LBP | None = None, backend: Backend = "auto"
    ) -> None:
        super().__init__({"hog": hog or HOG(backend=backend), "lbp": lbp or LBP(backend=backend)})

    def settings(self) -> dict[str, Any]:
        return dict(self.items())
