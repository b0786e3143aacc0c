"""The fixed descriptor by which an image is compared with a classifier's training images.

A classifier's own features are fitted to its training images. With few of those, their distances
say nothing about new images, and they change with each new class.
"""

import torch
from torch import Tensor

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.colour import ColourHistogram
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.fhog import CHANNELS, FHOG
from hoglbp_torch.features.lbp import LBP
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.resize import resize

COARSE_SIZE = (32, 32)  # all images shrink to this first, so that a small one matches a large one
SIDE, BORDER = 64, 4  # they are then enlarged to a square of this side, inside a border
_GRID = 4  # regions along each side
REGIONS = _GRID**2
SHAPE_LENGTH = 4 * CHANNELS  # a region has 2 x 2 cells of FHOG
_TEXTURE_LENGTH, _COLOUR_LENGTH = 59, 6**3
_REGION_LENGTH = SHAPE_LENGTH + _TEXTURE_LENGTH
LENGTH = REGIONS * _REGION_LENGTH + _COLOUR_LENGTH
_BLACK = 8  # grey levels
_SHAPE_WEIGHT, _TEXTURE_WEIGHT, _COLOUR_WEIGHT = 0.25, 0.64, 0.24  # in a squared distance


class RegionDescriptor(Feature):
    """Images to N x D: FHOG and LBP for each of 4 x 4 regions, and then a histogram of colours."""

    def __init__(self, sees_colour: bool, backend: Backend) -> None:
        super().__init__()
        self.sees_colour, self.backend = sees_colour, backend
        self.shape = FHOG(SIDE // _GRID // 2, backend)
        self.texture = LBP(SIDE // _GRID, root=True, backend=backend)
        self.colours = ColourHistogram(backend=backend)

    def forward(self, images: Tensor) -> Tensor:
        if not self.sees_colour:
            images = as_grey(images, backend=self.backend)
        coarse = resize(images, COARSE_SIZE)
        squares = self.bordered(coarse)[:, :, BORDER:-BORDER, BORDER:-BORDER]
        regions = self.regions(squares.contiguous()).flatten(1)
        colours = self.colours(_evenly_exposed(coarse))
        return torch.cat([regions, colours * _COLOUR_WEIGHT**0.5], dim=1)

    def bordered(self, images: Tensor) -> Tensor:
        """The grey squares that are compared, with their borders."""
        grey = as_grey(resize(images, COARSE_SIZE), backend=self.backend)
        return resize(grey, (SIDE + 2 * BORDER,) * 2)

    def regions(self, grey: Tensor) -> Tensor:
        """N x 16 x 183, for N x 1 x `SIDE` x `SIDE` squares."""
        cells = self.shape.cells(grey)[..., :CHANNELS].reshape(-1, _GRID, 2, _GRID, 2 * CHANNELS)
        shapes = cells.transpose(2, 3).reshape(-1, REGIONS, SHAPE_LENGTH)
        textures = self.texture(grey).reshape(-1, REGIONS, _TEXTURE_LENGTH)
        parts = [shapes * (_SHAPE_WEIGHT / REGIONS) ** 0.5]
        parts.append(textures * (_TEXTURE_WEIGHT / REGIONS) ** 0.5)
        return torch.cat(parts, dim=2)


def _evenly_exposed(images: Tensor) -> Tensor:
    """Each image with its mean near mid-grey. The noise of a black one is not blown up."""
    pixels = images.float()
    gains = 128 / (pixels.mean(dim=(1, 2, 3), keepdim=True) + _BLACK)
    return (pixels * gains).clamp(max=255).to(torch.uint8)


def regions_of(vectors: Tensor) -> Tensor:
    """The part of `RegionDescriptor`'s vectors that `regions` gave."""
    return vectors[:, : REGIONS * _REGION_LENGTH].unflatten(1, (REGIONS, _REGION_LENGTH))


def squared_distances(vectors: Tensor, others: Tensor) -> Tensor:
    """... x N x D and ... x M x D to ... x N x M."""
    lengths = vectors.square().sum(dim=-1)[..., None] + others.square().sum(dim=-1)[..., None, :]
    return (lengths - 2 * vectors @ others.mT).clamp(min=0)
