"""Measure the connected parts of a mask."""

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.jit import kernel

_ANGLES = np.arange(16) * np.pi / 8
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(9)


@kernel()
def measure(labels: NDArray, count: int, values: NDArray, left: int, top: int) -> tuple:
    """Each part's sums, and the centres of its farthest pixels, one run of pixels at a time."""
    sums = np.zeros((count, 7))
    outlines = np.zeros((count, 16, 2))
    reached = np.full((count, 16), -1e9)
    for row in range(labels.shape[0]):
        end, y = 0, top + row + 0.5
        while end < labels.shape[1]:
            start, k, value = end, labels[row, end] - 1, 0.0
            while end < labels.shape[1] and labels[row, end] == k + 1:
                value, end = value + values[row, end], end + 1
            if k < 0:
                continue
            n, x = 1.0 * (end - start), left + (start + end) / 2
            terms = 1.0, x, y, x * x + (n * n - 1) / 12, x * y, y * y, value / n
            for index in range(7):
                sums[k, index] += n * terms[index]
            for index in range(16):
                dx, dy = DIRECTIONS[index, 0], DIRECTIONS[index, 1]
                tip = x + (n - 1) / 2 if dx > 0 else x - (n - 1) / 2
                if tip * dx + y * dy > reached[k, index]:
                    reached[k, index] = tip * dx + y * dy
                    outlines[k, index, 0], outlines[k, index, 1] = tip, y
    return sums, outlines
