"""How much of each colour an image has, wherever it lies."""

from typing import Annotated

import torch
from torch import Tensor

from hoglbp_torch.core.settings import Backend, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import as_uint8, check_images


class ColourHistogram(Feature):
    """Images to N x bins³ float32: the square root of each RGB colour's share of the pixels.

    A grey image counts as three equal channels. Counts have no gradient.

    Args:
        bins: equal steps of each of red, green and blue.
        backend: "torch" turns the compiled CPU kernel off.
    """

    has_kernel = True

    @checked
    def __init__(self, bins: Annotated[int, up_to(32)] = 6, backend: Backend = "auto") -> None:
        super().__init__()
        self.bins, self.backend = bins, backend

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        steps = as_uint8(images, self.backend).flatten(2).int() * self.bins // 256
        red, green, blue = steps.expand(-1, 3, -1).unbind(1)
        colours = ((red * self.bins + green) * self.bins + blue).long()
        counts = torch.zeros(
            images.shape[0], self.bins**3, dtype=torch.float32, device=images.device
        )
        counts = counts.scatter_add(1, colours, counts.new_ones(1).expand_as(colours))
        return (counts / colours.shape[1]).sqrt()

    def extra_repr(self) -> str:
        return f"bins={self.bins}"
