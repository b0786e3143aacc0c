"""The form in which a model is exported, and the images on which its file is checked."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.data.images import from_pil, read_image
from hoglbp_torch.data.synthetic import draw_background, draw_figure
from hoglbp_torch.task.model import Model

Size = tuple[int, int]  # height and width


class Graph(nn.Module):
    """A model or a layer in the form that is exported: plain tensors go in and come out."""

    input = "image"
    outputs: list[str]
    free_axes: tuple[int, ...] = ()  # the axes of the input that may have any length
    description: str  # of the input, for the user
    examples: list[Tensor]  # the file must agree with the library on these; the first is traced
    metadata: dict[str, object] = {}

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """Whether the file's outputs for an example are near enough to the library's."""
        raise NotImplementedError


def synthetic_image(size: tuple[int, int], seed: int = 0) -> Tensor:
    """A drawn figure on a background, with some grain."""
    height, width = size
    rng = random.Random(seed)
    picture = draw_background(rng, width, height)
    draw_figure(rng, picture, width / 2, height / 8, 0.7 * height)
    grain = np.random.default_rng(seed).integers(-8, 9, (3, height, width))
    return (from_pil(picture) + torch.from_numpy(grain)).clamp(0, 255).to(torch.uint8)


def images_of_run(model: Model) -> list[Tensor]:
    """Up to three of the run's own images, if they are still there."""
    samples = (model.data.test or model.data.train) if model.data else []
    chosen = samples[:: len(samples) // 3 + 1]
    return [read_image(each, model.pixel_range) for each in chosen if each.path.is_file()]


def channels_last(image: Tensor) -> Tensor:
    return image.expand(3, -1, -1).permute(1, 2, 0).contiguous()
