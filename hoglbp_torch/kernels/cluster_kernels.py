"""Join boxes that are nearly the same, and all that are linked through them."""

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.jit import inline, kernel


@inline
def _root(parents: NDArray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@kernel(maths="strict")
def clusters(boxes: NDArray, nearness: float) -> NDArray:
    """For each box of x, y, width and height, the number of the first in its cluster.

    Two are linked if no edge differs by more than `nearness` of their smaller mean side.
    """
    parents, order = np.arange(len(boxes)), np.argsort(boxes[:, 0])
    for place, one in enumerate(order):
        x, y, width, height = boxes[one]
        for other in order[place + 1 :]:
            u, v, wide, high = boxes[other, 0], boxes[other, 1], boxes[other, 2], boxes[other, 3]
            if u - x > nearness * (width + height):
                break
            gap = max(u - x, abs(v - y), abs(u + wide - x - width), abs(v + high - y - height))
            if gap <= nearness * (min(width, wide) + min(height, high)) * 0.5:
                first, second = _root(parents, one), _root(parents, other)
                parents[max(first, second)] = min(first, second)
    for index in range(len(boxes)):
        parents[index] = _root(parents, index)
    return parents
