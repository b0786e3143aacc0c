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


def steered_maxima(
    images: Tensor, across: Tensor, down: Tensor, steer: Tensor, grid: int
) -> NDArray | None:
    is_basis = fits(across, 7, 9) and fits(down, 7, 9) and fits(steer, None, 7)
    if not (is_basis and are_images(images, grid)):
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
    maps, grid = out.shape[1:3]
    stride = (width + 15) // 16 * 16 + 16  # whole vectors, with room for the repeated edges
    for band in range(start, stop):
        n, row = divmod(band, grid)
        top, bottom = row * height // grid, -(-(row + 1) * height // grid)
        padded = np.zeros((bottom - top + 8, stride), f32)
        for y in range(len(padded)):
            source, target = grey[n, 0, min(max(top + y - 4, 0), height - 1)], padded[y]
            for x in range(at(width)):
                target[x + at(4)] = source[x] * f32(1 / 255)
            target[:4], target[width + 4 : width + 8] = target[4], target[width + 3]

        columns, bases = np.empty((7, stride), f32), np.empty((7, stride), f32)
        peaks = np.full((maps, stride), -1e30, f32)
        for y in range(bottom - top):
            for b in range(7):
                for x in range(0, stride, 16):
                    sums = zeros(16)
                    for tap in range(9):
                        sums = sums + load(padded, (y + tap) * stride + x, 16) * down[b, tap]
                    store(columns, b * stride + x, sums)
            for b in range(7):
                for x in range(0, width, 16):
                    sums = zeros(16)
                    for tap in range(9):
                        sums = sums + load(columns, b * stride + x + tap, 16) * across[b, tap]
                    store(bases, b * stride + x, sums)
            for x in range(0, width, 16):
                for m in range(maps):
                    sums = zeros(16)
                    for b in range(7):
                        sums = sums + load(bases, b * stride + x, 16) * steer[m, b]
                    store(peaks, m * stride + x, max(load(peaks, m * stride + x, 16), sums))

        for m in range(maps):
            for column in range(grid):
                left, right = column * width // grid, -(-(column + 1) * width // grid)
                out[n, m, row, column] = peaks[m, left:right].max()
