"""The 31-channel HOG's normalisation, and templates slid over its maps."""

from functools import cache

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as at
from numpy.typing import NDArray

from hoglbp_torch.jit import Kernel, inline, kernel
from hoglbp_torch.simd import load, store, total, zeros


@inline
def _row_energy(signed: NDArray, n: int, row: int, energy: NDArray) -> None:
    """One row's energies, with the outer cells repeated."""
    rows, columns = signed.shape[1:3]
    first = (n * rows + min(max(row, 0), rows - 1)) * columns
    for column in range(columns):
        cell = (first + column) * 18
        unsigned = load(signed, cell, 8) + load(signed, cell + 9, 8)
        ninth = load(signed, cell + 8, 1) + load(signed, cell + 17, 1)
        energy[at(column + 1)] = total(unsigned * unsigned) + total(ninth * ninth)
    energy[0], energy[columns + 1] = energy[1], energy[columns]


@kernel()
def fhog_kernel(
    signed: NDArray, clip: float, epsilon: float, out: NDArray, start: int, stop: int
) -> None:
    rows, columns = signed.shape[1:3]
    before, energy = np.zeros(columns + 2, f32), np.zeros(columns + 2, f32)
    above, below = np.zeros(columns + 1, f32), np.zeros(columns + 1, f32)
    channels = out.reshape(-1)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        for ahead in range(row + 1 if band > start and row > 0 else row - 1, row + 2):
            before, energy, above, below = energy, before, below, above
            _row_energy(signed, n, ahead, energy)
            for x in range(at(columns + 1)):
                block = before[x] + before[x + at(1)] + energy[x] + energy[x + at(1)]
                below[x] = f32(1) / np.sqrt(block + f32(epsilon))

        for x in range(at(columns)):
            source, target = (at(band * columns) + x) * at(18), (at(band * columns) + x) * at(32)
            directions = load(signed, source, 18)
            unsigned = load(signed, source, 9) + load(signed, source + at(9), 9)
            signed_sum, unsigned_sum = zeros(18), zeros(9)
            scales = above[x], above[x + at(1)], below[x], below[x + at(1)]
            for block in range(4):
                clipped = min(directions * scales[block], clip)
                signed_sum = signed_sum + clipped
                unsigned_sum = unsigned_sum + min(unsigned * scales[block], clip)
                channels[target + at(27 + block)] = total(clipped) * f32(18**-0.5)
            store(channels, target, signed_sum * 0.5)
            store(channels, target + at(18), unsigned_sum * 0.5)
            channels[target + at(31)] = 0


@cache
def template_kernel(width: int, channels: int, step: int) -> Kernel:
    """Scores four neighbouring windows at a time, which share most of their loads."""
    apart = step * channels

    @kernel(width, channels, step)
    def template_scores(
        maps: NDArray, templates: NDArray, out: NDArray, start: int, stop: int
    ) -> None:
        count, height = templates.shape[:2]
        rows, columns = out.shape[1:3]
        gap = apart if columns >= 4 else 0
        for band in range(start, stop):
            n, row = divmod(band, rows)
            for group in range(0, columns, 4 if gap else 1):
                column = min(group, columns - 4) if gap else group
                for t in range(count):
                    a = b = c = d = zeros(channels)
                    for y in range(height):
                        line = (n * maps.shape[1] + row * step + y) * maps.shape[2] + column * step
                        for x in range(width):
                            weights = load(
                                templates, ((t * height + y) * width + x) * channels, channels
                            )
                            cell = (line + x) * channels
                            a = a + weights * load(maps, cell, channels)
                            if gap:
                                b = b + weights * load(maps, cell + apart, channels)
                                c = c + weights * load(maps, cell + 2 * apart, channels)
                                d = d + weights * load(maps, cell + 3 * apart, channels)
                    out[n, row, column, t] = total(a)
                    if gap:
                        out[n, row, column + 1, t] = total(b)
                        out[n, row, column + 2, t] = total(c)
                        out[n, row, column + 3, t] = total(d)

    return template_scores
