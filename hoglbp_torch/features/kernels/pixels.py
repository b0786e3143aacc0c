"""Kernels that take each pixel by itself: rounding to bytes, and colour tables."""

from functools import cache

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint64 as at
from numpy.typing import NDArray

from hoglbp_torch.jit import Kernel, kernel


@cache
def byte_kernel(floating: bool, interleaved: bool) -> Kernel:
    step = 3 if interleaved else 1

    @kernel(floating, interleaved, maths="strict")
    def planar_bytes(source: NDArray, out: NDArray, start: int, stop: int) -> None:
        channels, height, width = out.shape[1:]
        target, plane = out.reshape(-1), height * width
        for n in range(start // height, (stop + height - 1) // height):
            first, last = max(start - n * height, 0) * width, min(stop - n * height, height) * width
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

    return planar_bytes


@kernel()
def lookup_kernel(
    images: NDArray, table: NDArray, step: int, out: NDArray, start: int, stop: int
) -> None:
    rows, columns = out.shape[1:]
    near, far = step // 4, step - 1 - step // 4
    shades = np.empty((3, columns * step), np.uint8)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        for channel in range(3):  # every pixel, since a whole row vectorises and a stride does not
            upper, lower = (
                images[n, channel, row * step + near],
                images[n, channel, row * step + far],
            )
            for x in range(at((columns - 1) * step + 1)):
                a, b = x + at(near), x + at(far)
                shades[channel, x] = (upper[a] + upper[b] + lower[a] + lower[b]) >> at(4)
        for column in range(at(columns)):
            i = column * at(step)
            out[n, row, column] = table[
                shades[0, i] << at(12) | shades[1, i] << at(6) | shades[2, i]
            ]
