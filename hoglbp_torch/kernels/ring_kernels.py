"""The codes of `features/rings.py`. Rounding breaks ties, so its arithmetic is kept."""

import math
from functools import cache

import numpy as np
import torch
from numpy import int32 as i32
from numpy import uint64 as at
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import new_output
from hoglbp_torch.kernels.jit import Kernel, kernel
from hoglbp_torch.kernels.threads import spread

_BAND_PIXELS = 2048  # few enough to stay in the nearest cache


def ring_codes(
    grey: Tensor, offsets: list[float], mapping: str, tie: float, double: bool
) -> NDArray | None:
    if grey.ndim != 3 or grey.dtype not in (torch.uint8, torch.float64):
        return None
    kind = np.float64 if double else np.float32 if mapping == "variance" else np.int32
    out = new_output(*grey.shape, dtype=kind)
    arguments = grey.contiguous().numpy(), np.array(offsets).reshape(-1, 2), tie, out
    spread(_ring_kernel(mapping), len(out) * out.shape[1], out.size * len(offsets) // 4, *arguments)
    return out


@cache
def _ring_kernel(mapping: str) -> Kernel:
    is_variance, is_invariant = mapping == "variance", mapping == "invariant"
    counts_runs, keeps_turn = mapping.endswith("uniform"), mapping == "uniform"

    @kernel(mapping.replace("-", ""), maths="strict")
    def codes(
        images: NDArray, offsets: NDArray, tie: float, out: NDArray, start: int, stop: int
    ) -> None:
        (_, height, width), points = images.shape, len(offsets)
        source, results = images.reshape(-1), out.reshape(-1)
        reach = math.ceil(np.abs(offsets).max()) + 1
        pitch = width + 2 * reach
        # A band of rows is one flat run, with black margins.
        band = max(_BAND_PIXELS // pitch, reach)
        lines, room = np.zeros((band + 2 * reach + 1) * pitch), band * pitch
        shares, samples = np.empty(points * width), np.zeros(room)
        for point in range(points):
            for x in range(width):
                place = x + offsets[point, 1]
                shares[point * width + x] = place - np.floor(place)
        total, squares = np.empty(room * is_variance), np.empty(room * is_variance)
        code, runs = np.empty(room, i32), np.empty(room, i32)
        turn, before = np.empty(room, i32), np.empty(room, i32)

        while start < stop:
            n, y = divmod(start, height)
            rows = min(band, height - y, stop - start)
            run, middle = at(rows * pitch), at(reach * pitch + reach)
            for row in range(y - reach, y + rows + reach):
                to = at((row - y + reach) * pitch + reach)
                origin = at((n * height + min(max(row, 0), height - 1)) * width)
                for x in range(at(width)):
                    lines[to + x] = source[origin + x] if 0 <= row < height else 0
            for i in range(run):
                code[i], runs[i], turn[i], before[i] = 0, 0, 0, 1
            total[:], squares[:] = 0, 0

            for point in range(points):
                down, across = offsets[point, 0], offsets[point, 1]
                first = at((reach + math.floor(down)) * pitch + reach + math.floor(across))
                own, own_start = lines, first
                if down % 1 or across % 1:
                    own, own_start = samples, at(0)
                    for row in range(rows):
                        below = (y + row + down) - np.floor(y + row + down)
                        to, table = at(row * pitch), at(point * width)
                        upper, lower = first + to, first + to + at(pitch)
                        for x in range(at(width)):
                            right = shares[table + x]
                            top = (1 - right) * lines[upper + x] + right * lines[upper + x + at(1)]
                            bottom = (1 - right) * lines[lower + x] + right * lines[
                                lower + x + at(1)
                            ]
                            samples[to + x] = (1 - below) * top + below * bottom
                weight, back = i32(1 if counts_runs else 1 << point), i32(-point % points)
                for i in range(run):
                    sample = own[own_start + i]
                    if is_variance:
                        total[i] += sample
                        squares[i] += sample * sample
                        continue
                    bit = i32(sample - lines[middle + i] >= -tie)
                    code[i] += weight if bit else i32(0)
                    if counts_runs:
                        # The first point's bit waits in `runs`, until the last one is known.
                        is_start = bit > before[i]
                        runs[i] += bit if point == 0 else i32(2 * is_start)
                        turn[i], before[i] = back if is_start else turn[i], bit

            for step in range(points - 1 if is_invariant else 0):
                for i in range(run):
                    last = turn[i] if step else code[i]
                    turn[i] = i32(last >> 1 | (last & 1) << points - 1)
                    code[i] = min(code[i], turn[i])
            for i in range(run if counts_runs else at(0)):
                is_uniform = (runs[i] >> 1) + (runs[i] & 1 > before[i]) < 2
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
