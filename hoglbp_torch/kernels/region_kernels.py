"""Measure the connected parts of a mask."""

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.jit import kernel


@kernel()
def measure_parts(
    labels: NDArray, count: int, values: NDArray, corner: tuple, directions: NDArray
) -> tuple:
    """Each part's moments, the sum of its values, and its farthest pixel in each direction.

    `corner` is the labels' left and top in their image. A run of equal labels is measured at once.
    """
    left, top = corner
    moments = np.zeros((count, 6))
    value_sums = np.zeros(count)
    farthest = np.zeros((count, len(directions), 2))
    reaches = np.full((count, len(directions)), -1e9)
    for row in range(labels.shape[0]):
        y = top + row + 0.5
        end = 0
        while end < labels.shape[1]:
            start = end
            label = labels[row, start]
            value_sum = 0.0
            while end < labels.shape[1] and labels[row, end] == label:
                value_sum += values[row, end]
                end += 1
            if label == 0:
                continue

            part = label - 1
            length = float(end - start)
            x = left + (start + end) / 2
            value_sums[part] += value_sum
            means = 1.0, x, y, x * x + (length * length - 1) / 12, x * y, y * y
            for index in range(len(means)):
                moments[part, index] += length * means[index]
            for index in range(len(directions)):
                dx, dy = directions[index, 0], directions[index, 1]
                tip = x + (length - 1) / 2 if dx > 0 else x - (length - 1) / 2
                if tip * dx + y * dy > reaches[part, index]:
                    reaches[part, index] = tip * dx + y * dy
                    farthest[part, index, 0], farthest[part, index, 1] = tip, y
    return moments, value_sums, farthest
