"""Cut windows from an image at any scale, angle or mirroring.

A *map* is a 2 x 3 matrix that takes a point (x, y, 1) of a window to the image. In both, the
top-left pixel covers 0 to 1. Past the image's edge, the edge repeats.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.kernels.dispatch import with_kernel


@with_kernel("warp", batched=False)
def paint(
    pixels: Tensor, levels: Tensor, maps: Tensor, places: Tensor, height: int, width: int
) -> Tensor:
    """Sample K windows bilinearly onto a black C x height x width canvas.

    Args:
        pixels: C x L uint8, holding several images end to end.
        levels: K x 3, the offset, height and width of each window's image.
        maps: K x 2 x 3 float64.
        places: K x 4, each window's top, left, height and width on the canvas.
    """
    device = pixels.device
    canvas = pixels.new_zeros(len(pixels), height, width)
    for rows, columns in places[:, 2:].unique(dim=0).tolist():
        alike = (places[:, 2] == rows) & (places[:, 3] == columns)
        offset, high, wide = levels[alike].T[..., None, None].to(device)
        top, left = places[alike, :2].T[..., None, None].to(device)
        across, down, shift = maps[alike].permute(2, 1, 0)[..., None, None].to(device)
        ys, xs = torch.arange(rows, device=device)[:, None], torch.arange(columns, device=device)
        x, y = (across * (xs + 0.5) + down * (ys + 0.5) + shift - 0.5).clamp(min=0)
        x, y = x.minimum(wide - 1), y.minimum(high - 1)
        sides = [
            torch.lerp(
                pixels[:, offset + y.floor().long() * wide + column.long()].float(),
                pixels[:, offset + y.ceil().long() * wide + column.long()].float(),
                y.frac().float(),
            )
            for column in (x.floor(), x.ceil())
        ]
        mixed = torch.lerp(sides[0], sides[1], x.frac().float())
        canvas[:, top + ys, left + xs] = (mixed + 0.5).to(torch.uint8)
    return canvas


def _level_table(height: int, width: int) -> NDArray:
    """The offset, height and width of an image and each of its halvings, down to one pixel."""
    levels, offset = [(0, height, width)], 0
    while max(height, width) > 1:
        offset, height, width = offset + height * width, (height + 1) // 2, (width + 1) // 2
        levels.append((offset, height, width))
    return np.array(levels)


@with_kernel("warp")
def halved(images: Tensor) -> Tensor:
    """N x C x H x W uint8 at half the size, rounded up. A pixel is the mean of up to four."""
    even = functional.pad(images.float(), (0, 1, 0, 1), "replicate")
    return (functional.avg_pool2d(even, 2) + 0.5).to(torch.uint8).contiguous()


@with_kernel("warp", batched=False)
def mipmap_pixels(image: Tensor) -> Tensor:
    """C x L uint8: an image and its halvings, end to end."""
    levels = [image]
    while max(levels[-1].shape[1:]) > 1:
        levels.append(halved.definition(levels[-1][None])[0])
    return torch.cat([level.flatten(1) for level in levels], dim=1)


def box_maps(boxes: NDArray, size: tuple[int, int]) -> NDArray:
    """The maps under which a window of `size` pixels covers each [x1, y1, x2, y2] box."""
    maps = np.zeros((len(boxes), 2, 3))
    maps[:, [0, 1], [0, 1]] = (boxes[:, 2:] - boxes[:, :2]) / size[::-1]
    maps[:, :, 2] = boxes[:, :2]
    return maps


class Mipmap:
    """A uint8 C x H x W image and its repeated halvings.

    A window is sampled from the halving nearest its own scale, so it neither aliases badly nor
    costs more than its own pixels.
    """

    def __init__(self, image: Tensor, backend: Backend = "auto") -> None:
        self.backend = backend
        self.levels = _level_table(*image.shape[1:])
        self.pixels = mipmap_pixels(image, backend=backend)

    def mosaic(self, maps: NDArray, places: NDArray, size: tuple[int, int]) -> Tensor:
        """One canvas with a window at each place: a top, left, height and width."""
        area = np.abs(maps[:, 0, 0] * maps[:, 1, 1] - maps[:, 0, 1] * maps[:, 1, 0])
        level = (np.log2(area) / 2 + 0.15).clip(0, len(self.levels) - 1).astype(int)
        tables = self.levels[level], maps / 2.0 ** level[:, None, None], places
        return paint(self.pixels, *map(torch.from_numpy, tables), *size, backend=self.backend)

    def windows(self, maps: NDArray, size: tuple[int, int]) -> Tensor:
        """K x C x height x width."""
        height, width = size
        places = np.tile([0, 0, height, width], (len(maps), 1))
        places[:, 0] = np.arange(len(maps)) * height
        column = self.mosaic(maps, places, (len(maps) * height, width))
        return column.view(len(column), len(maps), height, width).transpose(0, 1)


def turned(
    maps: NDArray,
    size: tuple[int, int],
    mirrored: NDArray,
    degrees: NDArray | float = 0.0,
    shear: NDArray | float = 0.0,
) -> NDArray:
    """Mirror, rotate and shear windows of `size` pixels about their centres."""
    angle = np.radians(degrees) + np.zeros(len(maps))
    slanted, flip = angle + np.radians(shear), 1 - 2 * mirrored
    turns = np.array(
        [[np.cos(angle) * flip, -np.sin(slanted)], [np.sin(angle) * flip, np.cos(slanted)]]
    )
    linear, middle = maps[:, :, :2] @ turns.transpose(2, 0, 1), np.divide(size[::-1], 2)
    return np.dstack([linear, maps[:, :, 2] + (maps[:, :, :2] - linear) @ middle])
