"""A defect finder's work on pixels: the spots and the colour of each cell, and shifts."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import f32, inline, kernel
from hoglbp_torch.kernels.pixel_kernels import are_images, planar_bytes
from hoglbp_torch.kernels.threads import fill

_CELL = 8
_MARGIN = 4  # pixels around a cell that its 9 x 9 means take in


def spots_and_colours(images: Tensor) -> NDArray | None:
    if not are_images(images, _CELL) or images.shape[2] % _CELL or images.shape[3] % _CELL:
        return None
    count, _, height, width = images.shape
    out = new_output(count, 12, height // _CELL, width // _CELL)
    return fill(out, _spots_kernel, height // _CELL, count * height * width, planar_bytes(images))


def shifted(maps: Tensor, shifts: Tensor) -> NDArray | None:
    is_usual = maps.ndim == 4 and maps.dtype in (torch.uint8, torch.float32)
    if not is_usual or not fits(shifts, len(maps), 2, dtype=torch.int64):
        return None
    source = maps.detach().contiguous().numpy()
    out = new_output(*source.shape, dtype=source.dtype.type)
    return fill(out, _shift_kernel, 1, out.size // 8, source, shifts.contiguous().numpy())


@kernel()
def _shift_kernel(maps: NDArray, shifts: NDArray, out: NDArray, start: int, stop: int) -> None:
    channels, height, width = maps.shape[1:]
    for n in range(start, stop):
        down, across = shifts[n, 0], min(max(shifts[n, 1], -width), width)
        first, last = max(across, 0), min(width + across, width)
        for channel in range(channels):
            for y in range(height):
                source, target = (
                    maps[n, channel, min(max(y - down, 0), height - 1)],
                    out[n, channel, y],
                )
                target[:first], target[last:] = source[0], source[-1]
                inner, moved = source[first - across :], target[first:last]
                for x in range(len(moved)):
                    moved[x] = inner[x]


@kernel()
def _spots_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    """Each row of cells is done by itself, in buffers that stay in the cache."""
    channels, _, width = images.shape[1:]
    shape = _CELL + 2 * _MARGIN, width + 2 * _MARGIN
    grey, blur_3, blur_9 = np.empty(shape, f32), np.empty(shape, f32), np.empty(shape, f32)
    flat = np.empty((_CELL, width), f32)
    columns = np.empty((3, shape[1]), f32)
    for band in range(start, stop):
        n, row = divmod(band, out.shape[2])
        cells = out[n, :, row]
        _read_grey(images[n], row * _CELL - _MARGIN, grey)
        _mean_of_nine(grey, 1, shape[0] - 2, shape[1] - 2, columns[0], blur_3)
        _mean_of_nine(blur_3, 3, _CELL, width, columns[0], blur_9)
        for channel in range(3):
            _cell_means(images[n, min(channel, channels - 1)], row, columns[0], cells[9 + channel])
        for x in range(width // _CELL):
            brightness = (cells[9, x] + cells[10, x] + cells[11, x]) / f32(3)
            flat[:, x * _CELL : (x + 1) * _CELL] = brightness
        _measure_band(grey, 4, blur_3, 3, columns, cells[0:9:3])
        _measure_band(blur_3, 3, blur_9, 0, columns, cells[1:9:3])
        _measure_band(grey, 4, flat, 0, columns, cells[2:9:3])


@inline
def _read_grey(image: NDArray, top: int, grey: NDArray) -> None:
    """The mean of the channels from the row `top` on, with the image's edges repeated."""
    channels, height, width = image.shape
    for row in range(len(grey)):
        y = min(max(top + row, 0), height - 1)
        red, green, blue = image[0, y], image[channels // 2, y], image[channels - 1, y]
        line = grey[row, _MARGIN:]
        for x in range(width):
            line[x] = (f32(red[x]) + f32(green[x]) + f32(blue[x])) * f32(1 / 3)
        grey[row, :_MARGIN], line[width:] = line[0], line[width - 1]


@inline
def _mean_of_nine(
    values: NDArray, spacing: int, height: int, width: int, sums: NDArray, out: NDArray
) -> None:
    middle, right = sums[spacing:], sums[2 * spacing :]
    for y in range(height):
        above, level, below, line = values[y], values[y + spacing], values[y + 2 * spacing], out[y]
        for x in range(width + 2 * spacing):
            sums[x] = above[x] + level[x] + below[x]
        for x in range(width):
            line[x] = (sums[x] + middle[x] + right[x]) * f32(1 / 9)


@inline
def _cell_means(plane: NDArray, row: int, sums: NDArray, means: NDArray) -> None:
    sums[:] = 0
    for y in range(row * _CELL, (row + 1) * _CELL):
        line = plane[y]
        for x in range(len(line)):
            sums[x] += f32(line[x])
    for cell in range(len(means)):
        total = f32(0)
        for x in range(_CELL):
            total += sums[cell * _CELL + x]
        means[cell] = total * f32(1 / _CELL**2)


@inline
def _measure_band(
    sharp: NDArray, sharp_margin: int, blurred: NDArray, margin: int, columns: NDArray, out: NDArray
) -> None:
    """How far `sharp` rises above `blurred` in each cell, how far it falls, and their mean gap."""
    columns[:] = 0
    rises, falls, gaps = columns[0], columns[1], columns[2]
    for y in range(_CELL):
        first, second = sharp[y + sharp_margin, sharp_margin:], blurred[y + margin, margin:]
        for x in range(out.shape[1] * _CELL):
            difference = first[x] - second[x]
            rises[x] = max(rises[x], difference)
            falls[x] = max(falls[x], -difference)
            gaps[x] += abs(difference)
    for cell in range(out.shape[1]):
        rise = fall = gap = f32(0)
        for step in range(_CELL):
            x = cell * _CELL + step
            rise, fall, gap = max(rise, rises[x]), max(fall, falls[x]), gap + gaps[x]
        out[0, cell], out[1, cell], out[2, cell] = rise, fall, gap * f32(1 / _CELL**2)
