"""Bilinear sampling of an image's levels onto a canvas."""

import numpy as np
import torch
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint64 as at
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import inline, kernel
from hoglbp_torch.kernels.pixel_kernels import are_images, planar_bytes
from hoglbp_torch.kernels.threads import spread


def halved(images: Tensor) -> NDArray | None:
    if not fits(images, None, None, None, None, dtype=torch.uint8):
        return None
    count, channels, height, width = images.shape
    out = new_output(count, channels, (height + 1) // 2, (width + 1) // 2, dtype=np.uint8)
    rows = count * channels * out.shape[2]
    spread(_halving_kernel, rows, out.size // 8, planar_bytes(images), out)
    return out


def sampled(images: Tensor, down: Tensor, across: Tensor) -> NDArray | None:
    if not are_images(images) or images.dtype != torch.uint8:
        return None
    out = new_output(*images.shape[:2], down.shape[1], across.shape[1], dtype=np.uint8)
    arguments = planar_bytes(images), down.numpy(), across.numpy(), out
    spread(_sampling_kernel, len(out) * out.shape[2], out.size // 3, *arguments)
    return out


@kernel()
def _sampling_kernel(
    images: NDArray, down: NDArray, across: NDArray, out: NDArray, start: int, stop: int
) -> None:
    """A pixel's channels lie side by side in one number, so that one product serves them all."""
    (_, channels, height, width), (rows, columns) = images.shape, out.shape[2:]
    source, target = images.reshape(-1), out.reshape(-1)
    lefts, shares = np.minimum(across[0].astype(at), at(width - 1)), across[1].astype(at)
    packed, mixed = np.zeros(width + 1, at), np.empty(2 * columns, at)
    held = np.full(2, -1)  # the rows that `mixed` has, an even one and an odd one
    green, blue = at(channels // 3 * height * width), at(channels // 3 * 2 * height * width)
    for band in range(start, stop):
        n, y = divmod(band, rows)
        top = min(max(down[0, y], 0), height - 1)
        for row in top, top + 1:
            if held[row % 2] != n * (height + 1) + row:
                held[row % 2] = n * (height + 1) + row
                origin = at((n * channels * height + min(row, height - 1)) * width)
                for x in range(at(width)):
                    i = origin + x
                    packed[x] = (
                        source[i] | at(source[i + green]) << at(16) | at(source[i + blue]) << at(32)
                    )
                to = at(row % 2 * columns)
                for x in range(at(columns)):
                    left = packed[lefts[x]]
                    mixed[to + x] = (left << at(8)) + (packed[lefts[x] + at(1)] - left) * shares[x]

        upper, lower, share = at(top % 2 * columns), at((1 - top % 2) * columns), i32(down[1, y])
        for channel in range(channels):
            to, shift = at(((n * channels + channel) * rows + y) * columns), at(16 * channel)
            for x in range(at(columns)):
                a, b = (
                    i32(mixed[upper + x] >> shift & at(0xFFFF)),
                    i32(mixed[lower + x] >> shift & at(0xFFFF)),
                )
                target[to + x] = i32(i32(a * 256) + i32(i32(b - a) * share) + 2**15) >> 16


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
    arrays = [*map(np.ascontiguousarray, (pixels, levels, maps, places))]
    out = np.zeros((len(pixels), height, width), np.uint8)
    if len(maps):
        spread(_warp_kernel, height, out.size // 8, *arrays, out)
    return out


@kernel()
def _halving_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    (height, width), (rows, columns) = images.shape[2:], out.shape[2:]
    source, target = images.reshape(-1), out.reshape(-1)
    for line in range(start, stop):
        plane, y = divmod(line, rows)
        upper, row = at((plane * height + 2 * y) * width), at(line * columns)
        lower = at((plane * height + min(2 * y + 1, height - 1)) * width)
        for x in range(at(width // 2)):
            a, b = upper + x + x, lower + x + x
            four = source[a] + source[a + at(1)] + source[b] + source[b + at(1)]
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
def _warp_kernel(
    pixels: NDArray,
    levels: NDArray,
    maps: NDArray,
    places: NDArray,
    out: NDArray,
    start: int,
    stop: int,
) -> None:
    """Paint rows `start` to `stop` of the canvas. The arguments are those of `paint`."""
    source, canvas = pixels.reshape(-1), out.reshape(-1)
    lefts, shares = np.empty(out.shape[2], np.uint32), np.empty(out.shape[2], f32)
    rights, belows, downs = np.empty_like(lefts), np.empty_like(lefts), np.empty_like(shares)
    line = np.zeros(levels[:, 2].max() + 1, f32)
    for job in range(len(maps)):
        offset, height, width = levels[job]
        top, left, rows, columns = places[job]
        first, last = max(start - top, 0), min(stop - top, rows)
        if first >= last:
            continue
        (xx, xy, x0), (yx, yy, y0) = maps[job, 0], maps[job, 1]
        upright = xy == 0 and yx == 0
        is_copy = upright and xx == yy == 1 and x0 % 1 == y0 % 1 == 0
        is_copy = is_copy and 0 <= x0 <= width - columns and 0 <= y0 <= height - rows
        for x in range(columns if upright else 0):
            lefts[x], _, shares[x] = _between(xx * (x + 0.5) + x0, width)
        low, high = min(lefts[0], lefts[columns - 1]), max(lefts[0], lefts[columns - 1])

        for y in range(first, last):
            if not upright:  # find each pixel's four sources once, for all channels
                for x in range(at(columns)):
                    west, east, shares[x] = _between(xx * (x + 0.5) + xy * (y + 0.5) + x0, width)
                    north, south, downs[x] = _between(yx * (x + 0.5) + yy * (y + 0.5) + y0, height)
                    lefts[x], rights[x] = north * width + west, east - west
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
