"""Non-maximum suppression, with two rules beyond the IoU that torchvision's has."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.jit import inline, kernel


def survivors(
    boxes: Tensor, groups: Tensor, is_real: Tensor, overlap: float, cover: float, centres: bool
) -> NDArray:
    stays = np.zeros(is_real.shape, np.float32)
    for own, corners, group, real in zip(
        stays, boxes.numpy(), groups.numpy(), is_real.numpy(), strict=True
    ):
        rows = np.flatnonzero(real)
        if len(rows):
            corners = corners[rows].astype(float)
            # Groups are moved apart, so that a box meets only its own.
            corners[:, ::2] += group[rows, None] * (np.ptp(corners) + 1)
            own[rows[suppress(corners, -rows, overlap, cover, centres)]] = 1
    return stays


def suppress(
    boxes: NDArray, scores: NDArray, overlap: float, cover: float = 1.0, centres: bool = False
) -> NDArray:
    """The indices of the boxes to keep, best first, by the rules of `survivors`."""
    order = np.argsort(-scores, kind="stable")
    side = 1 + math.isqrt(len(boxes) // 64)
    corners = boxes.reshape(-1, 2)
    low = np.tile(corners.min(axis=0, initial=0), 2)
    high = np.tile(corners.max(axis=0, initial=1), 2)
    squares = ((boxes[order] - low) * (side / (high - low))).astype(int).clip(0, side - 1)
    return order[_survivors(boxes[order], squares, side, float(overlap), float(cover), centres)]


@inline
def _gives_way(
    boxes: NDArray, i: int, better: int, overlap: float, cover: float, centres: bool
) -> bool:
    x1, y1, x2, y2 = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
    u1, v1, u2, v2 = boxes[better, 0], boxes[better, 1], boxes[better, 2], boxes[better, 3]
    shared = max(min(x2, u2) - max(x1, u1), 0) * max(min(y2, v2) - max(y1, v1), 0)
    area, other = (x2 - x1) * (y2 - y1), (u2 - u1) * (v2 - v1)
    return (
        (shared > overlap * (area + other - shared))
        | (shared > cover * min(area, other) * (1 + 1e-9))
        | (centres & (u1 < (x1 + x2) / 2 < u2) & (v1 < (y1 + y2) / 2 < v2))
    )


@kernel()
def _survivors(
    boxes: NDArray, squares: NDArray, side: int, overlap: float, cover: float, centres: bool
) -> NDArray:
    """Each box is compared only with the kept ones that touch the same `squares` of a grid."""
    kept = np.zeros(len(boxes), np.bool_)
    residents = [[0][:0] for _ in range(side * side)]
    for index in range(len(boxes)):
        left, top, right, bottom = squares[index]
        stays = True
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                for better in residents[y * side + x]:
                    if not stays or _gives_way(boxes, index, better, overlap, cover, centres):
                        stays = False
                        break
        if stays:
            kept[index] = True
            for y in range(top, bottom + 1):
                for x in range(left, right + 1):
                    residents[y * side + x].append(index)
    return kept
