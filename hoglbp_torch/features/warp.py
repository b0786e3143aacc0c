"""Cut windows from an image at any scale, angle or mirroring.

A *map* is a 2 x 3 matrix that takes a point (x, y, 1) of a window to the image. In both, the
top-left pixel covers 0 to 1. Past the image's edge, the edge repeats.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, upload
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.kernels.dispatch import kernel_for, with_kernel


def _level_table(height: int, width: int) -> NDArray:
    """The offset, height and width of an image and each of its halvings, down to one pixel."""
    levels, offset = [(0, height, width)], 0
    while max(height, width) > 1:
        offset, height, width = offset + height * width, (height + 1) // 2, (width + 1) // 2
        levels.append((offset, height, width))
    return np.array(levels)


@with_kernel("warp_kernels")
def halved(images: Tensor) -> Tensor:
    """N x C x H x W uint8 at half the size, rounded up. A pixel is the mean of up to four."""
    even = images.float()
    if images.shape[2] % 2 or images.shape[3] % 2:
        even = functional.pad(even, (0, 1, 0, 1), "replicate")
    return (functional.avg_pool2d(even, 2) + 0.5).to(torch.uint8).contiguous()


@constant
def _taps(scale: float, shift: float, count: int, side: int) -> NDArray:
    """Along one axis, 3 x count: the pixels before and after a sample, and the latter's share."""
    positions = (scale * (np.arange(count) + 0.5) + shift - 0.5).clip(0, side - 1)
    return np.array([np.floor(positions), np.ceil(positions), positions % 1], np.float32)


def _upright_window(pixels: Tensor, mapping: NDArray, size: tuple[int, int]) -> Tensor:
    """Its rows are sampled first, and then its columns."""
    for axis, (scale, shift) in (-2, mapping[1, 1:].tolist()), (-1, mapping[0, ::2].tolist()):
        count, side = size[axis], pixels.shape[axis]
        if scale == 1 and shift % 1 == 0 and 0 <= shift <= side - count:
            pixels = pixels.narrow(axis, int(shift), count)
            continue
        before, after, share = _taps(pixels, scale, shift, count, side).unbind()
        ends = (pixels.index_select(axis, each.long()).float() for each in (before, after))
        pixels = _mixed(*ends, share=share[:, None] if axis == -2 else share)
    return (pixels + 0.5).to(torch.uint8) if pixels.is_floating_point() else pixels


def _any_windows(pixels: Tensor, maps: NDArray, size: tuple[int, int]) -> Tensor:
    """C x K x height x width, at any angle."""
    device, (height, width) = pixels.device, pixels.shape[-2:]
    terms = upload(torch.from_numpy(maps.astype(np.float32)), device)
    across, down, shift = terms.permute(2, 1, 0)[..., None, None]
    ys, xs = (torch.arange(side, device=device) + 0.5 for side in size)
    x, y = (across * xs + down * ys[:, None] + shift - 0.5).clamp(min=0)
    x, y = x.clamp(max=width - 1), y.clamp(max=height - 1)
    rows = y.floor().long(), y.ceil().long()
    sides = [
        _mixed(*(pixels[..., row, column.long()].float() for row in rows), share=y.frac())
        for column in (x.floor(), x.ceil())
    ]
    return (_mixed(*sides, share=x.frac()) + 0.5).to(torch.uint8)


def _mixed(*ends: Tensor, share: Tensor) -> Tensor:
    return torch.addcmul(ends[0], ends[1] - ends[0], share)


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
        self.leading, self.table = image.shape[:-2], _level_table(*image.shape[-2:])
        self.size_in_bytes = self.leading.numel() * int(self.table[-1, 0] + 1)
        self._paint = kernel_for("warp_kernels:paint", image, backend)
        if self._paint and (pack := kernel_for("warp_kernels:packed_levels", image, backend)):
            self._packed = pack(image.flatten(0, -3))
        else:
            self._levels = [image]

    def mosaic(self, maps: NDArray, places: NDArray, size: tuple[int, int]) -> Tensor:
        """A black canvas with a window at each place: a top, left, height and width."""
        levels, maps = self._at_their_levels(maps)
        if self._paint:
            canvas = self._paint(self._packed, self.table[levels], maps, places, *size)
            return torch.from_numpy(canvas).view(*self.leading, *size)

        canvas = None
        for level, mapping, (top, left, *own) in zip(levels, maps, places.tolist(), strict=True):
            if mapping[0, 1] or mapping[1, 0]:
                window = _any_windows(self._level(level), mapping[None], own)[..., 0, :, :]
            else:
                window = _upright_window(self._level(level), mapping, own)
            margins = left, size[1] - left - own[1], top, size[0] - top - own[0]
            window = functional.pad(window, margins)
            canvas = window if canvas is None else canvas + window
        return canvas

    def windows(self, maps: NDArray, size: tuple[int, int]) -> Tensor:
        """K x C x height x width, of one image."""
        count, (height, width) = len(maps), size
        if self._paint:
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
        area = np.abs(maps[:, 0, 0] * maps[:, 1, 1] - maps[:, 0, 1] * maps[:, 1, 0])
        levels = (np.log2(area) / 2 + 0.15).clip(0, len(self.table) - 1).astype(int)
        return levels, maps / 2.0 ** levels[:, None, None]

    def _level(self, number: int) -> Tensor:
        while len(self._levels) <= number:
            last = self._levels[-1]
            half = halved.definition(last if last.ndim == 4 else last[None])
            self._levels.append(half if last.ndim == 4 else half[0])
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
    slanted, flip = angle + np.radians(shear), 1 - 2 * mirrored
    turns = np.array(
        [[np.cos(angle) * flip, -np.sin(slanted)], [np.sin(angle) * flip, np.cos(slanted)]]
    )
    linear, middle = maps[:, :, :2] @ turns.transpose(2, 0, 1), np.divide(size[::-1], 2)
    return np.dstack([linear, maps[:, :, 2] + (maps[:, :, :2] - linear) @ middle])
