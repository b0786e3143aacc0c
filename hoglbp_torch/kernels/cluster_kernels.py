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
    """For each box of x, y, width and height, the index of the first in its cluster.

    Two are linked if no edge differs by more than `nearness` of their smaller mean side.
    """
    parents = np.arange(len(boxes))
    order = np.argsort(boxes[:, 0])
    for place, one in enumerate(order):
        x, y, width, height = boxes[one]
        for other in order[place + 1 :]:
            dx, dy = boxes[other, 0] - x, boxes[other, 1] - y
            if dx > nearness * (width + height):  # the rest lie further right still
                break
            other_width, other_height = boxes[other, 2], boxes[other, 3]
            gap = max(dx, abs(dy), abs(dx + other_width - width), abs(dy + other_height - height))
            if gap <= nearness * (min(width, other_width) + min(height, other_height)) * 0.5:
                first, second = _root(parents, one), _root(parents, other)
                parents[max(first, second)] = min(first, second)
    for index in range(len(boxes)):
        parents[index] = _root(parents, index)
    return parents
