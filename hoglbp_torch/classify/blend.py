"""Several features, each at its own size of image and with its own weight."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from hoglbp_torch.classify.parts import call_with, part_class
from hoglbp_torch.core.settings import Backend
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

    def layer(self, backend: Backend) -> nn.Module:
        return call_with(part_class(self.feature), **self.settings, backend=backend)


class Blend(nn.Module):
    """Images to N x D: the vectors of the ingredients that have a weight, side by side."""

    smallest = 1

    def __init__(
        self, ingredients: Sequence[Ingredient], layers: Sequence[nn.Module], backend: Backend
    ) -> None:
        """There is one layer for each ingredient with a weight."""
        super().__init__()
        self.ingredients = list(ingredients)
        self.layers = nn.ModuleList(layers)
        self.backend = backend
        self.chosen = [each for each in ingredients if each.weight]
        self.sees_colour = any(getattr(layer, "sees_colour", True) for layer in layers)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        parts = zip(self.layers, self.inputs(images), self.chosen, strict=True)
        scaled = [
            layer(pixels).flatten(1) * (own.weight**0.5 / own.spread)
            for layer, pixels, own in parts
        ]
        return torch.cat(scaled, dim=1)

    def inputs(self, images: Tensor) -> Iterator[Tensor]:
        """The images as each layer takes them. Each size is made once."""
        made: dict[tuple, Tensor] = {}
        for layer, ingredient in zip(self.layers, self.chosen, strict=True):
            size, colour = ingredient.size, getattr(layer, "sees_colour", True)
            if (size, True) not in made:
                made[size, True] = resize(images, size).contiguous()
            if (size, colour) not in made:
                pixels = made[size, True]
                is_ready = pixels.shape[1] == 1 or is_differentiated(pixels)
                made[size, colour] = pixels if is_ready else as_grey(pixels, backend=self.backend)
            yield made[size, colour]
