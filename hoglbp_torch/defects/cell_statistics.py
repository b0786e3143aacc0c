"""Describe each cell of an image by its edges, its colour and its spots, at three scales."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.fhog import fhog_histograms
from hoglbp_torch.features.pixels import levels
from hoglbp_torch.features.resize import resize
from hoglbp_torch.kernels.dispatch import with_kernel

CELL = 8  # pixels along a cell's side, at its own scale
SCALES = 3  # each is half as large as the last
CHANNELS = 21

_GREY = 128  # every image is brought to this mean level
_DARKEST = 8  # an image with a lower mean is not brightened any further
_GLARE = 30  # in grey levels; keeps the contrast of dark cells from growing without bound
_NOISE = 3  # in grey levels; a weaker contrast hardly counts
_COLOUR_STEP = 8  # so many levels of colour count as much as a contrast that is e times as high
_BRIGHTNESS_WEIGHT = 8  # of its logarithm, beside those of the contrasts
_CENTRING = 0.75  # the share of an image's mean vector that is taken from each of its cells


def cell_statistics(images: Tensor, backend: Backend) -> list[Tensor]:
    """N x C x H x W uint8 images to N x 21 x rows x columns maps, from the finest scale on.

    The channels are the logarithms of nine measures of spots and of the gradients in nine
    unsigned directions, and then the brightness and two differences of colour. A last map has one
    cell, which is the whole image.
    """
    height, width = images.shape[2:]
    pyramid = [images]
    for scale in range(1, SCALES):
        pyramid.append(resize(pyramid[-1], (height // 2**scale, width // 2**scale)))
    spots = [spots_and_colours(level, backend=backend) for level in pyramid]
    histograms = [fhog_histograms(level, CELL, backend=backend) for level in pyramid]

    # The cells of all scales are put in one row, since few large operations are quicker than many.
    vectors = _as_vectors(
        torch.cat([each.flatten(2) for each in spots], dim=2),
        torch.cat([each.flatten(1, 2) for each in histograms], dim=1).mT,
    )
    grids = [each.shape[2:] for each in spots]
    rows = vectors.split([math.prod(grid) for grid in grids], dim=2)
    maps = [row.unflatten(2, grid) for row, grid in zip(rows, grids, strict=True)]

    # A surface is best compared with the rest of itself. Its mean then needs a check of its own,
    # or a blank image would pass.
    means = [cells.mean(dim=(2, 3), keepdim=True) for cells in maps]
    centred = [cells.sub(mean, alpha=_CENTRING) for cells, mean in zip(maps, means, strict=True)]
    return [*centred, means[0]]


def _as_vectors(measures: Tensor, histograms: Tensor) -> Tensor:
    """N x 12 x cells spots and colours, and N x 18 x cells gradients, to N x 21 x cells."""
    spots, colours = measures.split([9, 3], dim=1)
    directions = (histograms[:, :9] + histograms[:, 9:]) / CELL**2
    red, green, blue = colours.split(1, dim=1)
    brightness = (red + green + blue) / 3

    # The gain cancels the exposure. A cell's own brightness then cancels most of any uneven light.
    gain = _GREY / brightness.mean(dim=2, keepdim=True).clamp(min=_DARKEST)
    light = (gain * brightness + _GLARE) / (_GREY + _GLARE)
    contrasts = torch.cat([spots, directions], dim=1) * (gain / light)
    tints = torch.cat([red - green, blue - green], dim=1) * (gain / light / _COLOUR_STEP)
    return torch.cat([(contrasts + _NOISE).log(), _BRIGHTNESS_WEIGHT * light.log(), tints], dim=1)


@with_kernel("spot_kernels")
def spots_and_colours(images: Tensor) -> Tensor:
    """N x 12 x rows x columns: each cell's spots in three bands of detail, and its mean colour.

    The bands are the grey image less its 3 x 3 mean, that mean less the 9 x 9 one, and the image
    less the cell's mean. How far each rises comes first, then how far it falls, and its mean size.
    """
    pixels = levels(images)
    colours = functional.avg_pool2d(pixels, CELL).expand(-1, 3, -1, -1)
    flat = functional.interpolate(colours.mean(dim=1, keepdim=True), scale_factor=CELL)
    padded = functional.pad(pixels.mean(dim=1, keepdim=True), [4] * 4, "replicate")
    padded_blur = _mean_of_nine(padded, spacing=1)
    grey, blur_3 = padded[..., 4:-4, 4:-4], padded_blur[..., 3:-3, 3:-3]
    blur_9 = _mean_of_nine(padded_blur, spacing=3)

    bands = torch.cat([grey - blur_3, blur_3 - blur_9, grey - flat], dim=1)
    extremes = functional.max_pool2d(torch.cat([bands, -bands], dim=1), CELL).clamp(min=0)
    return torch.cat([extremes, functional.avg_pool2d(bands.abs(), CELL), colours], dim=1)


def _mean_of_nine(maps: Tensor, spacing: int) -> Tensor:
    """The mean of 3 x 3 values that lie so far apart, wherever all nine are there."""
    before, middle, after = slice(-2 * spacing), slice(spacing, -spacing), slice(2 * spacing, None)
    maps = maps[:, :, before] + maps[:, :, middle] + maps[:, :, after]
    return (maps[..., before] + maps[..., middle] + maps[..., after]) / 9
