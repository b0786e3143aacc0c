"""Several features, each at its own size of image and with its own weight."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from hoglbp_torch.classify.adapters import make_feature
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.resize import resize
from hoglbp_torch.kernels.dispatch import is_differentiated


class Ingredient(msgspec.Struct):
    """One feature that `auto` tried."""

    sees: str  # what it measures, in a few words
    feature: str  # its name in the catalogue
    settings: dict[str, Any]
    size: tuple[int, int]
    weight: float  # its share of the blend; 0 if it was left out
    accuracy: float | None = None  # its own balanced accuracy on held-out training images
    spread: float = 1.0  # the usual distance of its vectors from their mean

    def make(self, backend: Backend) -> Feature:
        return make_feature(self.feature, self.settings, backend)

    @property
    def scale(self) -> float:
        """The factor that gives its vectors their share of the blend's variance."""
        return self.weight**0.5 / self.spread


class Blend(Feature):
    """Images to N x D: the vectors of the ingredients that have a weight, side by side."""

    def __init__(
        self, ingredients: Sequence[Ingredient], layers: Sequence[Feature], backend: Backend
    ) -> None:
        """There is one layer for each ingredient with a weight."""
        super().__init__()
        self.ingredients = list(ingredients)
        self.chosen = [each for each in ingredients if each.weight]
        self.layers = nn.ModuleList(layers)
        self.backend = backend
        self.sees_colour = any(layer.sees_colour for layer in layers)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        parts = zip(self.layers, self.inputs(images), self.chosen, strict=True)
        scaled = [layer(inputs).flatten(1) * each.scale for layer, inputs, each in parts]
        return torch.cat(scaled, dim=1)

    def inputs(self, images: Tensor) -> Iterator[Tensor]:
        """The images as each layer takes them. Each size is made once, in colour and in grey."""
        resized: dict[tuple[int, int], Tensor] = {}
        greys: dict[tuple[int, int], Tensor] = {}
        for layer, ingredient in zip(self.layers, self.chosen, strict=True):
            size = ingredient.size
            if size not in resized:
                resized[size] = resize(images, size).contiguous()
            if layer.sees_colour or images.shape[1] == 1 or is_differentiated(images):
                yield resized[size]
                continue
            if size not in greys:
                greys[size] = as_grey(resized[size], backend=self.backend)
            yield greys[size]
