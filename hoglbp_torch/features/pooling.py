"""Pool maps over a grid of regions, as torch's adaptive pooling does, in ways that run anywhere.

Regions overlap by a pixel where the grid does not divide a side.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, runs_on_cpu, without_autocast
from hoglbp_torch.core.settings import checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import check_images, grey_levels, levels, safe_sqrt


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


def _spans(side: int, grid: int) -> tuple[NDArray, NDArray]:
    """The first pixel of each region along one axis, and the one after its last, as columns."""
    regions = np.arange(grid)[:, None]
    return regions * side // grid, ((regions + 1) * side + grid - 1) // grid


@constant
def _members(side: int, grid: int) -> NDArray:
    """Each region's pixels. A short region repeats its last."""
    starts, stops = _spans(side, grid)
    return np.minimum(starts + np.arange((stops - starts).max()), stops - 1)


@constant
def _shares(side: int, grid: int) -> NDArray:
    """grid x side: each pixel's weight in the mean of each region."""
    starts, stops = _spans(side, grid)
    is_inside = (starts <= np.arange(side)) & (np.arange(side) < stops)
    return (is_inside / (stops - starts)).astype(np.float32)


def region_maxima(maps: Tensor, grid: int) -> Tensor:
    """N x C x H x W to N x C x grid x grid."""
    if runs_on_cpu(maps):
        return functional.adaptive_max_pool2d(maps, grid)
    bands = maps[:, :, _members(maps, maps.shape[2], grid)].amax(dim=3)
    return bands[:, :, :, _members(maps, maps.shape[3], grid)].amax(dim=4)


def region_means(maps: Tensor, grid: int) -> Tensor:
    """N x C x H x W to N x C x grid x grid."""
    if runs_on_cpu(maps):
        return functional.adaptive_avg_pool2d(maps, grid)
    corner = maps[:, :, :1, :1]  # is taken out, so that a flat image stays exactly flat
    with without_autocast(maps.device):
        rows, columns = (_shares(maps, side, grid) for side in maps.shape[2:])
        return rows @ (maps - corner) @ columns.T + corner
