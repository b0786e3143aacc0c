"""Thin out overlapping boxes: by suppression, with rules that torchvision lacks, or by clusters."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.jit import inline, kernel

_BOXES_A_SQUARE = 64  # on average, in the grid by which boxes find their neighbours


def greedy_suppression(
    boxes: Tensor, groups: Tensor, is_real: Tensor, overlap: float, cover: float, centres: bool
) -> NDArray:
    kept = np.zeros(is_real.shape, np.float32)
    for image in range(len(kept)):
        rows = np.flatnonzero(is_real.numpy()[image])
        if len(rows):
            corners = boxes.numpy()[image, rows].astype(float)
            # Groups are moved apart, so that a box meets only those of its own.
            corners[:, ::2] += groups.numpy()[image, rows, None] * (np.ptp(corners) + 1)
            kept[image, rows[suppress(corners, -rows, overlap, cover, centres)]] = 1
    return kept


def suppress(
    boxes: NDArray, scores: NDArray, overlap: float, cover: float = 1.0, centres: bool = False
) -> NDArray:
    """The indices of the boxes to keep, best first.

    A box is dropped if its IoU with a better one that is kept is above `overlap`, or if they share
    more than `cover` of the smaller. With `centres`, it is also dropped if its centre lies in that.
    """
    order = np.argsort(-scores, kind="stable")
    side = 1 + math.isqrt(len(boxes) // _BOXES_A_SQUARE)
    corners = boxes.reshape(-1, 2)
    low = np.tile(corners.min(axis=0, initial=0), 2)
    high = np.tile(corners.max(axis=0, initial=1), 2)
    squares = ((boxes[order] - low) * (side / (high - low))).astype(int).clip(0, side - 1)
    return order[_is_kept(boxes[order], squares, side, float(overlap), float(cover), centres)]


@inline
def _clashes(
    boxes: NDArray, worse: int, better: int, overlap: float, cover: float, centres: bool
) -> bool:
    x1, y1, x2, y2 = boxes[worse, 0], boxes[worse, 1], boxes[worse, 2], boxes[worse, 3]
    u1, v1, u2, v2 = boxes[better, 0], boxes[better, 1], boxes[better, 2], boxes[better, 3]
    shared = max(min(x2, u2) - max(x1, u1), 0) * max(min(y2, v2) - max(y1, v1), 0)
    area, other = (x2 - x1) * (y2 - y1), (u2 - u1) * (v2 - v1)
    return (
        (shared > overlap * (area + other - shared))
        | (shared > cover * min(area, other) * (1 + 1e-9))  # so that a cover of 1 never applies
        | (centres & (u1 < (x1 + x2) / 2 < u2) & (v1 < (y1 + y2) / 2 < v2))
    )


@kernel()
def _is_kept(
    boxes: NDArray, squares: NDArray, side: int, overlap: float, cover: float, centres: bool
) -> NDArray:
    """Each ranked box is compared only with the kept ones that touch its `squares` of a grid."""
    is_kept = np.zeros(len(boxes), np.bool_)
    kept_in_square = [[0][:0] for _ in range(side * side)]  # empty lists, which Numba can type
    for index in range(len(boxes)):
        left, top, right, bottom = squares[index]
        stays = True
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                for better in kept_in_square[y * side + x]:
                    if not stays or _clashes(boxes, index, better, overlap, cover, centres):
                        stays = False
                        break
        if stays:
            is_kept[index] = True
            for y in range(top, bottom + 1):
                for x in range(left, right + 1):
                    kept_in_square[y * side + x].append(index)
    return is_kept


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
