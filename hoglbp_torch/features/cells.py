"""What a detector's network sees of each 4 x 4 pixels: edges, colour, contrast and pattern."""

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.features.fhog import channel_maps, fhog_histograms, mixed
from hoglbp_torch.features.pixels import levels
from hoglbp_torch.kernels.dispatch import with_kernel

CELL = 4  # pixels
CHANNELS = 40
_HALF_CONTRAST = 6  # a difference of so many levels gives half of a channel's largest value
_AROUND = 5  # a cell's brightness is compared with that of so many cells across


@with_kernel("cell_kernels")
def described_cells(images: Tensor, mixing: Tensor) -> Tensor:
    """N x rows x columns x 40: 29 channels of HOG, three of colour, and eight of contrast.

    The HOG is Felzenszwalb's without two texture channels, which nearly repeat the others. The
    colour is `mixing`, a 3 x 3 matrix, applied to the cell's mean red, green and blue less 128.
    """
    histograms = fhog_histograms.definition(images, CELL)
    pixels = levels(images)
    means = functional.avg_pool2d(pixels, CELL)
    if images.shape[1] == 1:
        mixing = mixing.sum(dim=0, keepdim=True)
    colours = mixed(means - 128, mixing.T)

    # Green holds most of the brightness and the least noise, and costs nothing to work out.
    green = slice(None) if images.shape[1] == 1 else slice(1, 2)
    slopes = histograms.sum(dim=3)[:, None] / (2 * CELL**2)  # a centred difference spans two pixels
    contrasts = _contrasts(pixels[:, green], means[:, green], slopes)
    channels = [*channel_maps(histograms)[:-2], colours, *contrasts]
    return torch.cat(channels, dim=1).permute(0, 2, 3, 1).contiguous()


def _contrasts(pixels: Tensor, means: Tensor, slopes: Tensor) -> list[Tensor]:
    """What HOG's normalising throws away, which tells a faint mark from the noise of a flat patch.

    The last channel is a count of local binary patterns: by how much a cell's pixels that are above
    their neighbours outnumber those that are below.
    """
    detail = pixels - _mean_around(pixels, 3)
    differences = [
        slopes,
        means - _mean_around(means, _AROUND),
        functional.max_pool2d(pixels, CELL) - means,
        functional.max_pool2d(-pixels, CELL) + means,
        functional.max_pool2d(detail, CELL),
        functional.max_pool2d(-detail, CELL),
        functional.avg_pool2d(detail.abs(), CELL),
    ]
    joined = torch.cat(differences, dim=1)
    signs = (9 * detail).clamp(-1, 1)  # as `sign`, which would magnify rounding errors
    return [joined / (joined.abs() + _HALF_CONTRAST) / 2, functional.avg_pool2d(signs, CELL) / 2]


def _mean_around(maps: Tensor, side: int) -> Tensor:
    """Past the edge, the edge repeats."""
    return functional.avg_pool2d(functional.pad(maps, [side // 2] * 4, "replicate"), side, 1)
