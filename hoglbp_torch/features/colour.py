"""Colour spaces as layers. They take sRGB; a grey image counts as three equal channels."""

import torch
from torch import Tensor

from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import check_images

# Linear sRGB to CIE XYZ, and the D65 white, with the digits that scikit-image uses.
_XYZ = (
    (0.412453, 0.357580, 0.180423),
    (0.212671, 0.715160, 0.072169),
    (0.019334, 0.119193, 0.950227),
)
_WHITE = (0.95047, 1.0, 1.08883)
_PIXELS_IN_CACHE = 2**17


def _unit_channels(images: Tensor) -> Tensor:
    check_images(images)
    return (images / 255 if images.dtype == torch.uint8 else images.float()).expand(-1, 3, -1, -1)


class Lab(Feature):
    """Images to N x 3 x H x W float32 CIE L*a*b* under D65: L from 0 to 100, a and b about ±100."""

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        if torch.compiler.is_compiling() or not images.is_cpu or not len(images):
            return _lab(_unit_channels(images))
        # The same, a piece at a time, so that the many steps stay in the processor's cache.
        height, width = images.shape[2:]
        batches = images.split(max(_PIXELS_IN_CACHE // (height * width), 1))
        rows = max(_PIXELS_IN_CACHE // width, 1)
        bands = [[_lab(_unit_channels(band)) for band in some.split(rows, 2)] for some in batches]
        whole = [torch.cat(some, dim=2) if len(some) > 1 else some[0] for some in bands]
        return torch.cat(whole) if len(whole) > 1 else whole[0]


def _lab(rgb: Tensor) -> Tensor:
    """Each power is clamped to its own branch, or the unused one would spoil the gradient at 0."""
    curved = _power((rgb.clamp(min=0.04045) + 0.055) / 1.055, 2.4)
    red, green, blue = torch.where(rgb > 0.04045, curved, rgb / 12.92).unbind(1)
    rows = zip(_XYZ, _WHITE, strict=True)
    xyz = torch.stack([(r * red + g * green + b * blue) / white for (r, g, b), white in rows])
    x, y, z = torch.where(
        xyz > 0.008856, _power(xyz.clamp(min=0.008856), 1 / 3), 7.787 * xyz + 16 / 116
    )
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
