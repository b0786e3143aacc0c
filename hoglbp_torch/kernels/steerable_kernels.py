"""Separable steerable filters and their maxima, one band of regions at a time."""

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as at
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.histogram_kernels import as_grey
from hoglbp_torch.kernels.jit import kernel
from hoglbp_torch.kernels.pixel_kernels import are_images, planar_bytes
from hoglbp_torch.kernels.simd import load, store, zeros
from hoglbp_torch.kernels.threads import spread

_BASES = 7  # the separable filters from which every angle is mixed
_TAPS = 9
_REACH = _TAPS // 2
_LANES = 16


def steered_maxima(
    images: Tensor, across: Tensor, down: Tensor, steer: Tensor, grid: int
) -> NDArray | None:
    is_basis = fits(across, _BASES, _TAPS) and fits(down, _BASES, _TAPS)
    if not (is_basis and fits(steer, None, _BASES) and are_images(images, grid)):
        return None
    grey = planar_bytes(images) if images.shape[1] == 1 else as_grey(images)
    out = new_output(len(images), len(steer), grid, grid)
    tables = (each.contiguous().numpy() for each in (across, down, steer))
    spread(_steerable_kernel, len(out) * grid, 2 * images[:, 0].numel(), grey, *tables, out)
    return out


@kernel()
def _steerable_kernel(
    grey: NDArray,
    across: NDArray,
    down: NDArray,
    steer: NDArray,
    out: NDArray,
    start: int,
    stop: int,
) -> None:
    height, width = grey.shape[2:]
    filters, grid = out.shape[1:3]
    pitch = (width + 2 * _LANES - 1) // _LANES * _LANES  # with a spare vector for the edges
    for band in range(start, stop):
        n, row = divmod(band, grid)
        top, bottom = row * height // grid, ((row + 1) * height + grid - 1) // grid
        padded = np.zeros((bottom - top + 2 * _REACH, pitch), f32)
        for y in range(len(padded)):
            source = grey[n, 0, min(max(top + y - _REACH, 0), height - 1)]
            line = padded[y]
            for x in range(at(width)):
                line[x + at(_REACH)] = source[x] * f32(1 / 255)
            line[:_REACH] = line[_REACH]
            line[_REACH + width : 2 * _REACH + width] = line[_REACH + width - 1]

        # Filter each row of pixels down, then across, and then steer.
        columns, bases = np.empty((_BASES, pitch), f32), np.empty((_BASES, pitch), f32)
        peaks = np.full((filters, pitch), -1e30, f32)
        for y in range(bottom - top):
            for basis in range(_BASES):
                for x in range(0, pitch, _LANES):
                    sums = zeros(_LANES)
                    for tap in range(_TAPS):
                        sums = sums + load(padded, (y + tap) * pitch + x, _LANES) * down[basis, tap]
                    store(columns, basis * pitch + x, sums)
            for basis in range(_BASES):
                for place in range(basis * pitch, basis * pitch + width, _LANES):
                    sums = zeros(_LANES)
                    for tap in range(_TAPS):
                        sums = sums + load(columns, place + tap, _LANES) * across[basis, tap]
                    store(bases, place, sums)
            for x in range(0, width, _LANES):
                for k in range(filters):
                    sums = zeros(_LANES)
                    for basis in range(_BASES):
                        sums = sums + load(bases, basis * pitch + x, _LANES) * steer[k, basis]
                    store(peaks, k * pitch + x, max(load(peaks, k * pitch + x, _LANES), sums))

        for k in range(filters):
            for column in range(grid):
                left, right = column * width // grid, ((column + 1) * width + grid - 1) // grid
                out[n, k, row, column] = peaks[k, left:right].max()
