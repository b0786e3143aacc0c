"""SIFT descriptors from a grid of cell histograms."""

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as at
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import inline, kernel
from hoglbp_torch.kernels.simd import load, store, total
from hoglbp_torch.kernels.threads import spread


def sift_descriptors(cells: Tensor, apart: int, step: int, root: bool) -> NDArray | None:
    rows, columns = ((side - 3 * apart - 1) // step + 1 for side in cells.shape[1:3])
    if not fits(cells, None, None, None, 8) or min(rows, columns) < 1:
        return None
    out = new_output(len(cells), rows, columns, 128)
    arguments = cells.detach().contiguous().numpy(), apart, step, root, out
    spread(_descriptor_kernel, len(out) * rows, out.size // 2, *arguments)
    return out


@kernel()
def _descriptor_kernel(
    cells: NDArray, apart: int, step: int, root: bool, out: NDArray, start: int, stop: int
) -> None:
    rows, columns = out.shape[1:3]
    height, width = cells.shape[1:3]
    down, wide = np.empty((width, 8), f32), np.empty((4, width, 8), f32)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        for y in range(4):  # widen the four rows of cells that this row of descriptors uses
            centre, down[:], wide[y] = row * step + y * apart, 0, 0
            for source in range(max(centre - apart + 1, 0), min(centre + apart, height)):
                _add(down, 0, cells[n, source], 0, width, 1 - abs(source - centre) / apart)
            for offset in range(1 - apart, apart):
                first, count = max(-offset, 0), width - abs(offset)
                _add(wide[y], first, down, first + offset, count, 1 - abs(offset) / apart)

        for column in range(columns):
            target = (band * columns + column) * 128
            for cell in range(16):
                source = cell // 4 * width + column * step + cell % 4 * apart
                store(out, target + 8 * cell, load(wide, 8 * source, 8))
            values = load(out, target, 128)
            values = min(values * _inverse(np.sqrt(total(values * values))), 0.2)
            size = total(values) if root else np.sqrt(total(values * values))
            store(out, target, values * _inverse(size))
        values_of_row = out[n, row].reshape(-1)
        for i in range(at(len(values_of_row) * root)):
            values_of_row[i] = np.sqrt(values_of_row[i])


@inline
def _add(
    target: NDArray, first: int, source: NDArray, start: int, count: int, weight: float
) -> None:
    for k in range(count):
        sums = load(target, 8 * (first + k), 8) + load(source, 8 * (start + k), 8) * weight
        store(target, 8 * (first + k), sums)


@inline
def _inverse(size: f32) -> f32:
    return f32(1) / size if size > 0 else f32(0)
