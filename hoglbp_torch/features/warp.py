"""Cut windows from an image at any scale, angle or mirroring.

A *map* is a 2 x 3 matrix that takes a point (x, y, 1) of a window to the image. In both, the
top-left pixel covers 0 to 1. Past the image's edge, the edge repeats.
"""

from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, upload
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.kernels.dispatch import kernel_for, with_kernel

LEVEL_BIAS = 0.15  # a window takes the smaller halving from this far before it, in octaves


def level_table(height: int, width: int) -> NDArray:
    """A row of offset, height and width for an image and each halving, down to one pixel."""
    offset = 0
    levels = [(offset, height, width)]
    while max(height, width) > 1:
        offset += height * width
        height, width = (height + 1) // 2, (width + 1) // 2
        levels.append((offset, height, width))
    return np.array(levels)


@with_kernel("pixel_kernels")
def halved(images: Tensor) -> Tensor:
    """N x C x H x W uint8 at half the size, rounded up. A pixel is the mean of up to four."""
    even = images.float()
    if images.shape[-2] % 2 or images.shape[-1] % 2:
        even = functional.pad(even, (0, 1, 0, 1), "replicate")
    return (functional.avg_pool2d(even, 2) + 0.5).to(torch.uint8).contiguous()


def _positions(scale: float, shift: float, count: int, side: int) -> NDArray:
    """Where the samples along one axis lie, counted from the first pixel's centre."""
    return (scale * (np.arange(count) + 0.5) + shift - 0.5).clip(0, side - 1)


@constant
def _pixels_before(*axis: Any) -> NDArray:
    return np.floor(_positions(*axis)).astype(np.int32)


@constant
def _pixels_after(*axis: Any) -> NDArray:
    return np.ceil(_positions(*axis)).astype(np.int32)


@constant
def _shares_after(*axis: Any) -> NDArray:
    return (_positions(*axis)[:, None] % 1).astype(np.float32)


def _upright_window(pixels: Tensor, mapping: NDArray, size: tuple[int, int]) -> Tensor:
    """A window that is not turned can be sampled along one axis at a time."""
    (x_scale, _, x_shift), (_, y_scale, y_shift) = mapping.tolist()
    height, width = size
    is_shift = x_scale == y_scale == 1 and x_shift % 1 == y_shift % 1 == 0
    top, left = int(y_shift), int(x_shift)
    if is_shift and 0 <= top <= pixels.shape[-2] - height and 0 <= left <= pixels.shape[-1] - width:
        return pixels[..., top : top + height, left : left + width]
    rows = _sampled_rows(pixels, y_scale, y_shift, height)
    columns = _sampled_rows(rows.mT, x_scale, x_shift, width)  # only rows are quick to pick
    return (columns + 0.5).to(torch.uint8).mT.contiguous()


def _sampled_rows(pixels: Tensor, scale: float, shift: float, count: int) -> Tensor:
    axis = scale, shift, count, pixels.shape[-2]
    first = pixels.index_select(-2, _pixels_before(pixels, *axis))
    second = pixels.index_select(-2, _pixels_after(pixels, *axis))
    if not pixels.is_floating_point():
        first, second = first.float(), second.float()
    return _mixed(first, second, _shares_after(pixels, *axis))


def _any_windows(pixels: Tensor, maps: NDArray, size: tuple[int, int]) -> Tensor:
    """C x K x height x width: K windows, at any angle."""
    height, width = pixels.shape[-2:]
    terms = upload(torch.from_numpy(maps.astype(np.float32)), pixels.device)
    across, down, shift = terms.permute(2, 1, 0)[..., None, None]
    ys, xs = (torch.arange(side, device=pixels.device) + 0.5 for side in size)
    x, y = (across * xs + down * ys[:, None] + shift - 0.5).clamp(min=0)
    x, y = x.clamp(max=width - 1), y.clamp(max=height - 1)
    above, below = y.floor().long(), y.ceil().long()
    left, right = (
        _mixed(pixels[..., above, column].float(), pixels[..., below, column].float(), y.frac())
        for column in (x.floor().long(), x.ceil().long())
    )
    return (_mixed(left, right, x.frac()) + 0.5).to(torch.uint8)


def _mixed(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    return torch.addcmul(first, second - first, share)


@with_kernel(None, batched=False)  # on a CPU, `Mipmap` has a kernel for its packed halvings
def painted(sources: list[Tensor], maps: list[float], places: list[int], size: list[int]) -> Tensor:
    """A black canvas with a window of each source. Each has a map of 6 values and a place of 4."""
    windows = []
    for index, pixels in enumerate(sources):
        mapping = np.reshape(maps[6 * index : 6 * index + 6], (2, 3))
        top, left, height, width = places[4 * index : 4 * index + 4]
        if mapping[0, 1] != 0 or mapping[1, 0] != 0:  # the window is turned
            window = _any_windows(pixels, mapping[None], (height, width))[..., 0, :, :]
        else:
            window = _upright_window(pixels, mapping, (height, width))
        margins = left, size[1] - left - width, top, size[0] - top - height
        windows.append(functional.pad(window, margins))
    return reduce(torch.add, windows)


def box_maps(boxes: NDArray, size: tuple[int, int]) -> NDArray:
    """The maps under which a window of `size` pixels covers each [x1, y1, x2, y2] box."""
    maps = np.zeros((len(boxes), 2, 3))
    maps[:, [0, 1], [0, 1]] = (boxes[:, 2:] - boxes[:, :2]) / size[::-1]
    maps[:, :, 2] = boxes[:, :2]
    return maps


class Mipmap:
    """A uint8 C x H x W image, or a batch of them, and its repeated halvings.

    A window is sampled from the halving nearest its own scale, so it neither aliases badly nor
    costs more than its own pixels.
    """

    def __init__(self, image: Tensor, backend: Backend = "auto") -> None:
        self.leading, self.backend = image.shape[:-2], backend
        self.table = level_table(*image.shape[-2:])
        self._paint = kernel_for("pixel_kernels:paint", image, backend)
        pack = kernel_for("pixel_kernels:packed_levels", image, backend)
        if pack:
            self._packed = pack(image.flatten(0, -3))
        else:
            self._levels = [image]

    def mosaic(self, maps: NDArray, places: NDArray, size: tuple[int, int]) -> Tensor:
        """A black canvas with a window at each place. A place is a top, left, height and width."""
        levels, maps = self._at_their_levels(maps)
        if self._paint:
            canvas = self._paint(self._packed, self.table[levels], maps, places, *size)
            return torch.from_numpy(canvas).view(*self.leading, *size)

        sources = [self._level(level) for level in levels]
        layout = maps.ravel().tolist(), places.ravel().tolist(), [*map(int, size)]
        return painted(sources, *layout, backend=self.backend)

    def windows(self, maps: NDArray, size: tuple[int, int]) -> Tensor:
        """K x C x height x width: a window of one image for each map."""
        count = len(maps)
        height, width = size
        if self._paint:  # paint them one below another
            places = np.tile([0, 0, height, width], (count, 1))
            places[:, 0] = np.arange(count) * height
            column = self.mosaic(maps, places, (count * height, width))
            return column.view(len(column), count, height, width).transpose(0, 1)

        levels, maps = self._at_their_levels(maps)
        distinct = np.unique(levels) if count else [0]
        groups = [_any_windows(self._level(each), maps[levels == each], size) for each in distinct]
        order = torch.from_numpy(levels.argsort(kind="stable").argsort())
        return torch.cat(groups, dim=1)[:, upload(order, groups[0].device)].transpose(0, 1)

    def _at_their_levels(self, maps: NDArray) -> tuple[NDArray, NDArray]:
        """The number of the halving that suits each window, and the window's map into that."""
        area = np.abs(maps[:, 0, 0] * maps[:, 1, 1] - maps[:, 0, 1] * maps[:, 1, 0])
        levels = (np.log2(area) / 2 + LEVEL_BIAS).clip(0, len(self.table) - 1).astype(int)
        return levels, maps / 2.0 ** levels[:, None, None]

    def _level(self, number: int) -> Tensor:
        while len(self._levels) <= number:
            self._levels.append(halved(self._levels[-1], backend=self.backend))
        return self._levels[number]


def turned(
    maps: NDArray,
    size: tuple[int, int],
    mirrored: NDArray,
    degrees: NDArray | float = 0.0,
    shear: NDArray | float = 0.0,
) -> NDArray:
    """Mirror, rotate and shear windows of `size` pixels about their centres."""
    angle = np.radians(degrees) + np.zeros(len(maps))
    slanted = angle + np.radians(shear)
    flip = np.where(mirrored, -1, 1)
    turns = [[np.cos(angle) * flip, -np.sin(slanted)], [np.sin(angle) * flip, np.cos(slanted)]]
    linear = maps[:, :, :2] @ np.array(turns).transpose(2, 0, 1)
    middle = np.divide(size[::-1], 2)
    return np.dstack([linear, maps[:, :, 2] + (maps[:, :, :2] - linear) @ middle])
