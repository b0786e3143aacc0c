"""The codes of `features/circular_lbp.py`. Rounding breaks ties, so its arithmetic is kept."""

import math
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import new_output
from hoglbp_torch.kernels.jit import Kernel, at, i32, kernel
from hoglbp_torch.kernels.threads import fill

_BAND_PIXELS = 2048  # few enough to stay in the nearest cache


def circle_codes(
    grey: Tensor, offsets: list[float], mapping: str, tie: float, double: bool
) -> NDArray | None:
    if grey.ndim != 3 or grey.dtype not in (torch.uint8, torch.float64):
        return None
    dtype: type = np.float32 if mapping == "variance" else np.int32
    out = new_output(*grey.shape, dtype=np.float64 if double else dtype)
    inputs = grey.contiguous().numpy(), np.array(offsets).reshape(-1, 2), tie
    return fill(out, _circle_kernel(mapping), out.shape[1], out.size * len(offsets) // 4, *inputs)


@cache
def _circle_kernel(mapping: str) -> Kernel:
    """A band of rows is one flat run with black margins, and is done one point at a time."""
    is_variance, is_invariant = mapping == "variance", mapping == "invariant"
    counts_runs, keeps_turn = mapping.endswith("uniform"), mapping == "uniform"

    @kernel(mapping.replace("-", ""), maths="strict")
    def codes(
        images: NDArray, offsets: NDArray, tie: float, out: NDArray, start: int, stop: int
    ) -> None:
        height, width = images.shape[1:]
        points = len(offsets)
        source, results = images.reshape(-1), out.reshape(-1)
        reach = math.ceil(np.abs(offsets).max()) + 1
        pitch = width + 2 * reach
        band = max(_BAND_PIXELS // pitch, reach)
        lines = np.zeros((band + 2 * reach + 1) * pitch)
        fractions = np.empty(points * width)
        for point in range(points):
            for x in range(width):
                place = x + offsets[point, 1]
                fractions[point * width + x] = place - np.floor(place)
        size = band * pitch
        mixed = np.zeros(size)
        sums_size = size if is_variance else 0
        total, squares = np.empty(sums_size), np.empty(sums_size)
        code, runs = np.empty(size, i32), np.empty(size, i32)
        turn, last_bit = np.empty(size, i32), np.empty(size, i32)

        while start < stop:
            n, y = divmod(start, height)
            rows = min(band, height - y, stop - start)
            run, centres = at(rows * pitch), at(reach * pitch + reach)
            for row in range(y - reach, y + rows + reach):
                to = at((row - y + reach) * pitch + reach)
                origin = at((n * height + min(max(row, 0), height - 1)) * width)
                for x in range(at(width)):
                    lines[to + x] = source[origin + x] if 0 <= row < height else 0
            for i in range(run):
                code[i] = runs[i] = turn[i] = 0
                last_bit[i] = 1
            total[:] = squares[:] = 0

            for point in range(points):
                down, across = offsets[point, 0], offsets[point, 1]
                corner = at((reach + math.floor(down)) * pitch + reach + math.floor(across))
                samples, first = lines, corner
                if down % 1 or across % 1:  # the point lies between pixels
                    samples, first = mixed, at(0)
                    for row in range(rows):
                        below = (y + row + down) - np.floor(y + row + down)
                        to, table = at(row * pitch), at(point * width)
                        for x in range(at(width)):
                            right = fractions[table + x]
                            upper = corner + to + x
                            lower = upper + at(pitch)
                            top = (1 - right) * lines[upper] + right * lines[upper + at(1)]
                            bottom = (1 - right) * lines[lower] + right * lines[lower + at(1)]
                            mixed[to + x] = (1 - below) * top + below * bottom
                weight = i32(1 if counts_runs else 1 << point)
                turn_of_point = i32(-point % points)
                for i in range(run):
                    sample = samples[first + i]
                    if is_variance:
                        total[i] += sample
                        squares[i] += sample * sample
                        continue
                    bit = i32(sample - lines[centres + i] >= -tie)
                    code[i] += weight if bit else i32(0)
                    if counts_runs:
                        # `runs` counts in twos. Its lowest bit is the first point's, which starts
                        # a run if the last point's bit turns out to be 0.
                        is_start = bit > last_bit[i]
                        runs[i] += bit if point == 0 else i32(2 * is_start)
                        turn[i] = turn_of_point if is_start else turn[i]
                        last_bit[i] = bit

            if is_invariant:  # take the least of each code's turns
                for step in range(points - 1):
                    for i in range(run):
                        last = turn[i] if step else code[i]
                        turn[i] = i32((last >> 1) | ((last & 1) << (points - 1)))
                        code[i] = min(code[i], turn[i])
            if counts_runs:
                for i in range(run):
                    is_uniform = (runs[i] >> 1) + ((runs[i] & 1) > last_bit[i]) < 2
                    if keeps_turn:
                        number = 1 + (code[i] - 1) * points + turn[i] if code[i] else 0
                        code[i] = number if is_uniform else points * (points - 1) + 2
                    else:
                        code[i] = code[i] if is_uniform else points + 1
            for row in range(rows):
                to, origin = at((start + row) * width), at(row * pitch)
                for x in range(at(width)):
                    k = origin + x
                    if is_variance:
                        results[to + x] = (squares[k] - total[k] * total[k] / points) / points
                    else:
                        results[to + x] = code[k]
            start += rows

    return codes
