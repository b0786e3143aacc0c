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

_BINS = 8
_LENGTH = 4 * 4 * _BINS
_CLIP = 0.2


def sift_descriptors(cells: Tensor, apart: int, step: int, root: bool) -> NDArray | None:
    rows, columns = ((side - 3 * apart - 1) // step + 1 for side in cells.shape[1:3])
    if not fits(cells, None, None, None, _BINS) or min(rows, columns) < 1:
        return None
    out = new_output(len(cells), rows, columns, _LENGTH)
    arguments = cells.detach().contiguous().numpy(), apart, step, root, out
    spread(_descriptor_kernel, len(out) * rows, out.size // 2, *arguments)
    return out


@kernel()
def _descriptor_kernel(
    cells: NDArray, apart: int, step: int, root: bool, out: NDArray, start: int, stop: int
) -> None:
    rows, columns = out.shape[1:3]
    height, width = cells.shape[1:3]
    taller = np.empty((width, _BINS), f32)
    widened = np.empty((4, width, _BINS), f32)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        widened[:] = 0
        for y in range(4):  # widen the four rows of cells that this row of descriptors uses
            centre = row * step + y * apart
            taller[:] = 0
            for source in range(max(centre - apart + 1, 0), min(centre + apart, height)):
                _add(taller, 0, cells[n, source], 0, width, 1 - abs(source - centre) / apart)
            for offset in range(1 - apart, apart):
                first, count = max(-offset, 0), width - abs(offset)
                _add(widened[y], first, taller, first + offset, count, 1 - abs(offset) / apart)

        for column in range(columns):
            target = (band * columns + column) * _LENGTH
            for cell in range(4 * 4):
                source = cell // 4 * width + column * step + cell % 4 * apart
                store(out, target + _BINS * cell, load(widened, _BINS * source, _BINS))
            values = load(out, target, _LENGTH)
            values = min(values * _inverse(np.sqrt(total(values * values))), _CLIP)
            norm = total(values) if root else np.sqrt(total(values * values))
            store(out, target, values * _inverse(norm))
        if root:
            results = out[n, row].reshape(-1)
            for i in range(at(len(results))):
                results[i] = np.sqrt(results[i])


@inline
def _add(target: NDArray, to: int, source: NDArray, origin: int, count: int, weight: float) -> None:
    """Add `count` weighted histograms, from the one at `origin` to the one at `to`."""
    for k in range(count):
        weighted = load(source, _BINS * (origin + k), _BINS) * weight
        store(target, _BINS * (to + k), load(target, _BINS * (to + k), _BINS) + weighted)


@inline
def _inverse(norm: f32) -> f32:
    return f32(1) / norm if norm > 0 else f32(0)
