"""OpenCV's way from many hits to a few boxes. Boxes are x, y, width and height."""

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.cluster_kernels import clusters

_NEARNESS = 0.2  # of a box's size


def grouped(boxes: NDArray, weights: NDArray, threshold: int) -> tuple[NDArray, NDArray]:
    """The mean box and best weight of each cluster of more than `threshold` like boxes.

    One that lies inside another goes too, if it is the weaker or has under three boxes.
    """
    if threshold <= 0 or not len(boxes):
        return boxes, weights
    owners = clusters(boxes, _NEARNESS)
    counts, best = np.bincount(owners), np.full(owners.max() + 1, -np.inf)
    sums = np.zeros((len(counts), 4))
    np.add.at(sums, owners, boxes)
    np.maximum.at(best, owners, weights)
    is_large = counts > threshold
    counts, best = counts[is_large], best[is_large]
    means = np.rint(sums[is_large] * (1 / counts[:, None])).astype(np.int32)

    near, far, slack = means[:, :2], means[:, :2] + means[:, 2:], np.rint(means[:, 2:] * _NEARNESS)
    is_inside = ((near[:, None] >= near - slack) & (far[:, None] <= far + slack)).all(axis=2)
    np.fill_diagonal(is_inside, False)
    is_weaker = (counts > np.maximum(counts, 3)[:, None]) | (counts[:, None] < 3)
    kept = ~(is_inside & is_weaker).any(axis=1)
    return means[kept], best[kept]


def clipped(boxes: NDArray, weights: NDArray, height: int, width: int) -> tuple[NDArray, NDArray]:
    near = np.maximum(boxes[:, :2], 0)
    sides = np.minimum(boxes[:, :2] + boxes[:, 2:], [width, height]) - near
    kept = sides.min(axis=1) > 0
    return np.concatenate([near, sides], axis=1, dtype=np.int32)[kept], weights[kept]
