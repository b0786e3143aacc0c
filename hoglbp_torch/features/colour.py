"""Colour spaces and the colour histogram. They take sRGB, and grey as three equal channels."""

from typing import Annotated

import torch
from torch import Tensor

from hoglbp_torch.core.settings import Backend, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import as_uint8, check_images

# Linear sRGB to CIE XYZ, and the D65 white, with the digits that scikit-image uses.
_XYZ = (
    (0.412453, 0.357580, 0.180423),
    (0.212671, 0.715160, 0.072169),
    (0.019334, 0.119193, 0.950227),
)
_WHITE = (0.95047, 1.0, 1.08883)
_SRGB_KNEE = 0.04045  # below these, the two curves are straight lines
_LAB_KNEE = 0.008856
_PIXELS_IN_CACHE = 2**17


def _unit_channels(images: Tensor) -> Tensor:
    """N x 3 x H x W float32 in [0, 1]."""
    check_images(images)
    channels = images / 255 if images.dtype == torch.uint8 else images.float()
    return channels.expand(-1, 3, -1, -1)


class Lab(Feature):
    """Images to N x 3 x H x W float32 CIE L*a*b* under D65: L from 0 to 100, a and b about ±100."""

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        if torch.compiler.is_compiling() or not images.is_cpu or len(images) == 0:
            return _lab(images)
        # A CPU takes a piece at a time, so that the many steps stay in its cache.
        height, width = images.shape[2:]
        count = max(_PIXELS_IN_CACHE // (height * width), 1)
        rows = max(_PIXELS_IN_CACHE // width, 1)
        batches = []
        for batch in images.split(count):
            batches.append(_joined([_lab(band) for band in batch.split(rows, dim=2)], dim=2))
        return _joined(batches, dim=0)


def _joined(pieces: list[Tensor], dim: int) -> Tensor:
    """`torch.cat`, without its copy of a single piece."""
    return torch.cat(pieces, dim) if len(pieces) > 1 else pieces[0]


def _lab(images: Tensor) -> Tensor:
    """Each power is clamped to its own branch, or the unused one would spoil the gradient at 0."""
    rgb = _unit_channels(images)
    curved = _power((rgb.clamp(min=_SRGB_KNEE) + 0.055) / 1.055, 2.4)
    red, green, blue = torch.where(rgb > _SRGB_KNEE, curved, rgb / 12.92).unbind(1)
    rows = zip(_XYZ, _WHITE, strict=True)
    xyz = torch.stack([(r * red + g * green + b * blue) / white for (r, g, b), white in rows])
    roots = _power(xyz.clamp(min=_LAB_KNEE), 1 / 3)
    x, y, z = torch.where(xyz > _LAB_KNEE, roots, 7.787 * xyz + 16 / 116)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], dim=1)


def _power(base: Tensor, exponent: float) -> Tensor:
    return (base.log2() * exponent).exp2()  # several times as fast as `pow` on a CPU


class YCbCr(Feature):
    """Images to N x 3 x H x W float32 BT.601 values: Y from 16 to 235, Cb and Cr from 16 to 240."""

    def forward(self, images: Tensor) -> Tensor:
        red, green, blue = _unit_channels(images).unbind(1)
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        cb, cr = (blue - luma) / 1.772, (red - luma) / 1.402
        return torch.stack([16 + 219 * luma, 128 + 224 * cb, 128 + 224 * cr], dim=1)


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
        counts = colours.new_zeros(images.shape[0], self.bins**3, dtype=torch.float32)
        counts = counts.scatter_add(1, colours, counts.new_ones(1).expand_as(colours))
        return (counts / colours.shape[1]).sqrt()

    def extra_repr(self) -> str:
        return f"bins={self.bins}"
