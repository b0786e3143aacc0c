"""Kernels on an image's bytes: rounding, colour tables, halving, resizing and cutting windows."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import Kernel, at, f32, i32, inline, kernel, u16
from hoglbp_torch.kernels.simd import load, store
from hoglbp_torch.kernels.threads import fill, spread

_PIXEL = 4  # lanes in a vector that holds a pixel's channels


def are_images(images: Tensor, smallest: int = 1) -> bool:
    return images.ndim == 4 and images.shape[1] in (1, 3) and min(images.shape[2:]) >= smallest


def planar_bytes(images: Tensor) -> NDArray:
    """Contiguous uint8, which is how every kernel takes its images."""
    if images.dtype == torch.uint8 and images.is_contiguous():
        return images.numpy()
    floating = images.dtype != torch.uint8
    if floating:
        images = images.detach().float()
    interleaved = images.shape[1] == 3 and images.stride(1) == 1
    source = (images.permute(0, 2, 3, 1) if interleaved else images).contiguous()
    out = new_output(*images.shape, dtype=np.uint8)
    work = _byte_kernel(floating, interleaved)
    return fill(out, work, out.shape[2], out.size // 8, source.view(-1).numpy())


def side_by_side(vectors: list[Tensor]) -> NDArray | None:
    if not all(fits(part, len(vectors[0]), None) for part in vectors):
        return None
    out = new_output(len(vectors[0]), sum(part.shape[1] for part in vectors))
    torch.cat(vectors, dim=1, out=torch.from_numpy(out))
    return out


def look_up(images: Tensor, curves: Tensor, table: Tensor, step: int) -> NDArray | None:
    is_rgb = are_images(images, step) and images.shape[1] == 3 and step > 0
    is_table = fits(table, 64**3, dtype=torch.uint8)
    if not (is_rgb and is_table and fits(curves, len(images), 3, 256, dtype=torch.uint8)):
        return None
    out = new_output(len(images), images.shape[2] // step, images.shape[3] // step, dtype=np.uint8)
    shades = curves.contiguous().numpy() >> 2  # from 256 levels to the table's 64
    arguments = planar_bytes(images), shades, table.contiguous().numpy(), step
    return fill(out, _lookup_kernel, out.shape[1], 2 * out.size, *arguments)


@cache
def _byte_kernel(floating: bool, interleaved: bool) -> Kernel:
    step = 3 if interleaved else 1

    @kernel(floating, interleaved, maths="strict")
    def to_bytes(source: NDArray, out: NDArray, start: int, stop: int) -> None:
        channels, height, width = out.shape[1:]
        target = out.reshape(-1)
        plane = height * width
        for n in range(start // height, (stop + height - 1) // height):
            first = max(start - n * height, 0) * width
            last = min(stop - n * height, height) * width
            for channel in range(channels):
                to = at((n * channels + channel) * plane)
                origin = at(n * channels * plane + channel) if interleaved else to
                for i in range(at(first), at(last)):
                    value = source[origin + i * at(step)]
                    if floating:
                        level = value * f32(255) + f32(0.5)
                        level = level if level > 0 else f32(0)  # NaN too
                        target[to + i] = i32(level if level < 255 else f32(255))
                    else:
                        target[to + i] = value

    return to_bytes


@kernel()
def _lookup_kernel(
    images: NDArray, curves: NDArray, table: NDArray, step: int, out: NDArray, start: int, stop: int
) -> None:
    rows, columns = out.shape[1:]
    near, far = step // 4, step - 1 - step // 4
    means = np.empty((3, columns * step), np.uint8)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        for channel in range(3):  # every pixel, since a whole row vectorises and a stride does not
            upper = images[n, channel, row * step + near]
            lower = images[n, channel, row * step + far]
            for x in range(at((columns - 1) * step + 1)):
                left, right = x + at(near), x + at(far)
                four = upper[left] + upper[right] + lower[left] + lower[right]
                means[channel, x] = four >> at(2)
        reds, greens, blues = curves[n, 0], curves[n, 1], curves[n, 2]
        for column in range(at(columns)):
            i = column * at(step)
            red, green, blue = reds[means[0, i]], greens[means[1, i]], blues[means[2, i]]
            out[n, row, column] = table[(red << at(12)) | (green << at(6)) | blue]


def halved(images: Tensor) -> NDArray | None:
    if not fits(images, None, None, None, None, dtype=torch.uint8):
        return None
    count, channels, height, width = images.shape
    out = new_output(count, channels, (height + 1) // 2, (width + 1) // 2, dtype=np.uint8)
    return fill(out, _halving_kernel, channels * out.shape[2], out.size // 8, planar_bytes(images))


def sampled(images: Tensor, down: Tensor, across: Tensor) -> NDArray | None:
    """The result's channels lie side by side in memory, as those of an OpenCV image do."""
    if not are_images(images) or images.dtype != torch.uint8:
        return None
    pixels = np.ascontiguousarray(images.numpy().transpose(0, 2, 3, 1))
    out = new_output(len(pixels), down.shape[1], across.shape[1], pixels.shape[3], dtype=np.uint8)
    fill(out, sampling_kernel, out.shape[1], out.size // 3, pixels, down.numpy(), across.numpy())
    return out.transpose(0, 3, 1, 2)


@kernel()
def sampling_kernel(
    images: NDArray, down: NDArray, across: NDArray, out: NDArray, start: int, stop: int
) -> None:
    """Two rows are mixed, and then each pixel's channels as one vector. All sums are exact."""
    height, width, channels = images.shape[1:]
    rows, columns = out.shape[1:3]
    source, target = images.reshape(-1), out.reshape(-1)
    lefts = np.empty(columns, np.uint32)
    shares = np.empty((columns, _PIXEL), f32)
    for x in range(columns):
        lefts[x] = min(max(across[0, x], 0), width - 1) * channels
        shares[x] = across[1, x] / 256
    between = np.zeros(width * channels + 2 * _PIXEL, f32)  # two rows mixed, in 256ths
    mixed = np.empty(columns * channels + _PIXEL, f32)
    for band in range(start, stop):
        n, y = divmod(band, rows)
        top = min(max(down[0, y], 0), height - 1)
        upper = at((n * height + top) * width * channels)
        lower = at((n * height + min(top + 1, height - 1)) * width * channels)
        upper_share, lower_share = u16(256 - down[1, y]), u16(down[1, y])
        for i in range(at(width * channels)):
            between[i] = u16(source[upper + i] * upper_share + source[lower + i] * lower_share)
        for x in range(at(columns)):  # a vector's spare lanes are overwritten by the next
            left = load(between, lefts[x], _PIXEL)
            right = load(between, lefts[x] + at(channels), _PIXEL)
            share = load(shares, x * at(_PIXEL), _PIXEL)
            store(mixed, x * at(channels), left + (right - left) * share)
        to = at(band * columns * channels)
        for i in range(at(columns * channels)):
            target[to + i] = i32(mixed[i] * f32(1 / 256) + f32(0.5))


def packed_levels(image: Tensor) -> NDArray:
    """C x L: a uint8 image and its halvings, end to end."""
    levels = [planar_bytes(image[None])]
    while max(levels[-1].shape[2:]) > 1:
        height, width = levels[-1].shape[2:]
        levels.append(np.empty((1, len(image), (height + 1) // 2, (width + 1) // 2), np.uint8))
        _halving_kernel(levels[-2], levels[-1], 0, len(image) * levels[-1].shape[2])
    return np.hstack([level.reshape(len(image), -1) for level in levels])


def paint(
    pixels: NDArray, levels: NDArray, maps: NDArray, places: NDArray, height: int, width: int
) -> NDArray:
    """`Mipmap.mosaic`. Each window has the offset, height and width of its level."""
    if not np.isfinite(maps).all():
        raise ValueError("a window's map is not finite")
    windows = tuple(map(np.ascontiguousarray, (levels, maps, places)))
    out = np.zeros((len(pixels), height, width), np.uint8)
    if len(maps):
        spread(_warp_kernel, height, out.size // 8, np.ascontiguousarray(pixels), windows, out)
    return out


@kernel()
def _halving_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    height, width = images.shape[2:]
    rows, columns = out.shape[2:]
    source, target = images.reshape(-1), out.reshape(-1)
    for line in range(start, stop):
        plane, y = divmod(line, rows)
        row = at(line * columns)
        upper = at((plane * height + 2 * y) * width)
        lower = at((plane * height + min(2 * y + 1, height - 1)) * width)
        for x in range(at(width // 2)):
            above, below = upper + x + x, lower + x + x
            four = source[above] + source[above + at(1)] + source[below] + source[below + at(1)]
            target[row + x] = (four + at(2)) >> at(2)
        if width % 2:
            two = source[upper + at(width - 1)] + source[lower + at(width - 1)]
            target[row + at(columns - 1)] = (two + at(1)) >> at(1)


@inline
def _between(position: float, size: int) -> tuple[int, int, f32]:
    """The pixels on either side of a position, and the second's share. The edges repeat."""
    position = min(max(position - 0.5, 0.0), size - 1.0)
    first = int(position)
    return first, min(first + 1, size - 1), f32(position - first)


@inline
def _mix(a: f32, b: f32, share: f32) -> f32:
    return f32(a) + (f32(b) - f32(a)) * share


@kernel()
def _warp_kernel(pixels: NDArray, windows: tuple, out: NDArray, start: int, stop: int) -> None:
    """Paint rows `start` to `stop` of the canvas."""
    levels, maps, places = windows
    source, canvas = pixels.reshape(-1), out.reshape(-1)
    # For each pixel of a row: its top-left source, the steps to the others, and their shares.
    lefts = np.empty(out.shape[2], np.uint32)
    rights, belows = np.empty_like(lefts), np.empty_like(lefts)
    shares, downs = np.empty(len(lefts), f32), np.empty(len(lefts), f32)
    line = np.zeros(levels[:, 2].max() + 1, f32)
    for window in range(len(maps)):
        offset, height, width = levels[window]
        top, left, rows, columns = places[window]
        first, last = max(start - top, 0), min(stop - top, rows)
        if first >= last:
            continue
        (xx, xy, x0), (yx, yy, y0) = maps[window, 0], maps[window, 1]
        upright = xy == 0 and yx == 0
        is_shift = upright and xx == yy == 1 and x0 % 1 == y0 % 1 == 0
        is_copy = is_shift and 0 <= x0 <= width - columns and 0 <= y0 <= height - rows
        if upright:
            for x in range(columns):
                lefts[x], _, shares[x] = _between(xx * (x + 0.5) + x0, width)
        low, high = min(lefts[0], lefts[columns - 1]), max(lefts[0], lefts[columns - 1])

        for y in range(first, last):
            if not upright:  # find each pixel's four sources once, for all channels
                for x in range(at(columns)):
                    west, east, shares[x] = _between(xx * (x + 0.5) + xy * (y + 0.5) + x0, width)
                    north, south, downs[x] = _between(yx * (x + 0.5) + yy * (y + 0.5) + y0, height)
                    lefts[x] = north * width + west
                    rights[x] = east - west
                    belows[x] = (south - north) * width

            for channel in range(len(pixels)):
                plane = channel * pixels.shape[1] + offset
                target = at((channel * out.shape[1] + top + y) * out.shape[2] + left)
                if not upright:
                    for x in range(at(columns)):
                        upper = at(plane) + lefts[x]
                        lower = upper + belows[x]
                        a = _mix(source[upper], source[lower], downs[x])
                        b = _mix(source[upper + rights[x]], source[lower + rights[x]], downs[x])
                        canvas[target + x] = i32(_mix(a, b, shares[x]) + f32(0.5))
                elif is_copy:
                    origin = at(plane + (y + int(y0)) * width + int(x0))
                    for x in range(at(columns)):
                        canvas[target + x] = source[origin + x]
                else:  # mix two rows once, then pick from the mixture
                    north, south, down = _between(yy * (y + 0.5) + y0, height)
                    upper, lower = at(plane + north * width), at(plane + south * width)
                    for i in range(at(low), at(min(high + 2, width))):
                        line[i] = _mix(source[upper + i], source[lower + i], down) + f32(0.5)
                    for i in range(at(columns)):
                        mixed = _mix(line[lefts[i]], line[lefts[i] + at(1)], shares[i])
                        canvas[target + i] = i32(mixed)
