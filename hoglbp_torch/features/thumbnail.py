"""The image itself, very small."""

from typing import Annotated

from torch import Tensor

from hoglbp_torch.core.settings import checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import check_images, grey_levels, levels, safe_sqrt
from hoglbp_torch.features.pooling import region_means


class Thumbnail(Feature):
    """Images to N x side² float32 means of a grid of regions, or three times as many in colour.

    Args:
        side: regions along each side.
        colour: keep red, green and blue, or else take the grey image.
        normalise: give each image's values a mean of 0 and a length of 1, which cancels brightness
            and contrast. A flat image gives zeros. Otherwise they run from 0 to 1.
    """

    @checked
    def __init__(
        self, side: Annotated[int, up_to(256)] = 16, colour: bool = False, normalise: bool = True
    ) -> None:
        super().__init__()
        self.side, self.colour, self.normalise = side, colour, normalise
        self.sees_colour = colour

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        pixels = levels(images).expand(-1, 3, -1, -1) if self.colour else grey_levels(images)
        means = region_means(pixels, self.side).flatten(1)
        if not self.normalise:
            return means / 255
        means = means - means.mean(dim=1, keepdim=True)
        return means / safe_sqrt(means.square().sum(dim=1, keepdim=True)).clamp(min=1)

    def extra_repr(self) -> str:
        return f"side={self.side}, colour={self.colour}, normalise={self.normalise}"
