"""Boxes as K x 4 arrays of [x1, y1, x2, y2], with the far edge excluded."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from hoglbp_torch.errors import InputError


def as_boxes(boxes: ArrayLike | torch.Tensor) -> NDArray:
    array = torch.as_tensor(boxes, dtype=torch.float64).cpu().numpy()
    if array.size and (array.shape[-1] != 4 or not np.isfinite(array).all()):
        raise InputError(f"boxes must be K x 4 finite numbers, not {array.tolist()}")
    return array.reshape(-1, 4)


def centres(boxes: NDArray) -> NDArray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def sizes(boxes: NDArray) -> NDArray:
    """Widths and heights."""
    return boxes[:, 2:] - boxes[:, :2]


def around(centres: NDArray, sizes: NDArray) -> NDArray:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def central(height: int, width: int, share: float) -> NDArray:
    """The one box in the middle of an image that has this share of each side."""
    size = np.array([[width, height]], float)
    return around(size / 2, size * share)


def with_aspect(boxes: NDArray, aspect: float) -> NDArray:
    """Keep heights and centres, and make each width `aspect` of its height; 0 changes nothing."""
    return around(centres(boxes), sizes(boxes)[:, 1:] * [aspect, 1]) if aspect else boxes


def clipped(boxes: NDArray, height: int, width: int) -> NDArray:
    return boxes.clip(0, [width, height, width, height])


def faults(boxes: NDArray, height: int, width: int) -> NDArray:
    """For each box, why it cannot be an object in an image of this size, or else ""."""
    reasons = np.full(len(boxes), "repeated", object)
    reasons[np.unique(boxes, axis=0, return_index=True)[1]] = ""
    reasons[(sizes(clipped(boxes, height, width)) <= 0).any(axis=1)] = "outside the image"
    reasons[(sizes(boxes) == 0).any(axis=1)] = "empty"
    reasons[(sizes(boxes) < 0).any(axis=1)] = "inverted"
    return reasons


def regions(boxes: NDArray) -> NDArray:
    """The areas that boxes cover, whichever way round their corners are."""
    ordered = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return ordered[(sizes(ordered) > 0).all(axis=1)]


def iou(boxes: NDArray, others: NDArray) -> NDArray:
    """Intersection over union of each pair: K x L."""
    if not len(boxes) or not len(others):
        return np.zeros((len(boxes), len(others)))
    from torchvision.ops import box_iou

    return box_iou(torch.from_numpy(boxes), torch.from_numpy(others)).numpy()


def share_inside(boxes: NDArray, others: NDArray) -> NDArray:
    """How much of each box lies in each of the others: K x L."""
    ratio, area = iou(boxes, others), sizes(boxes).prod(axis=1, keepdims=True)
    return ratio / (1 + ratio) * (1 + sizes(others).prod(axis=1) / area)


def corrections(boxes: NDArray, targets: NDArray) -> NDArray:
    """What takes each box to its target: a shift in box sizes, and the logarithm of a stretch."""
    shift = (centres(targets) - centres(boxes)) / sizes(boxes)
    return np.hstack([shift, np.log(sizes(targets) / sizes(boxes))])


def corrected(boxes: NDArray, corrections: NDArray) -> NDArray:
    shift, stretch = corrections[:, :2], np.exp(corrections[:, 2:])
    return around(centres(boxes) + shift * sizes(boxes), sizes(boxes) * stretch)
