"""Boxes as K x 4 arrays of [x1, y1, x2, y2], with the far edge excluded.

These are in NumPy rather than from torchvision, whose import would add over a second to a command.
"""

from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from hoglbp_torch.core.errors import InputError

Array = TypeVar("Array", NDArray, torch.Tensor)  # boxes of this type may have more leading axes


def as_boxes(boxes: ArrayLike | torch.Tensor) -> NDArray:
    try:
        if isinstance(boxes, torch.Tensor):
            boxes = boxes.detach().cpu().numpy()
        array = np.array(boxes, float, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"boxes must be K x 4 numbers, not {boxes!r}") from None
    if array.size and (array.shape[-1] != 4 or not np.isfinite(array).all()):
        raise InputError(f"boxes must be K x 4 finite numbers, not {array.tolist()}")
    return array.reshape(-1, 4)


def centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Array) -> Array:
    """Each box's width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def around(centres: NDArray, sizes: NDArray) -> NDArray:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def central(height: int, width: int, share: float) -> NDArray:
    """The one box in the middle of an image that has this share of each side."""
    size = np.array([[width, height]], float)
    return around(size / 2, size * share)


def with_aspect(boxes: NDArray, aspect: float | None) -> NDArray:
    """Keep heights and centres, and make each width `aspect` of its height, if one is given."""
    if not aspect:
        return boxes
    return around(centres(boxes), sizes(boxes)[:, 1:] * [aspect, 1])


def clipped(boxes: NDArray, height: int, width: int) -> NDArray:
    return boxes.clip(0, [width, height, width, height])


def faults(boxes: NDArray, height: int, width: int, labels: NDArray) -> NDArray:
    """For each box, why it cannot be an object in an image of this size, or else ""."""
    reasons = np.full(len(boxes), "repeated", object)
    _, firsts = np.unique(np.column_stack([boxes, labels]), axis=0, return_index=True)
    reasons[firsts] = ""
    reasons[(sizes(clipped(boxes, height, width)) <= 0).any(axis=1)] = "outside the image"
    reasons[(sizes(boxes) == 0).any(axis=1)] = "empty"
    reasons[(sizes(boxes) < 0).any(axis=1)] = "inverted"
    return reasons


def regions(boxes: NDArray) -> NDArray:
    """The boxes with their corners put in order, and without the empty ones."""
    ordered = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return ordered[(sizes(ordered) > 0).all(axis=1)]


def iou(boxes: NDArray, others: NDArray) -> NDArray:
    """Intersection over union of each pair: K x L."""
    shared = _shared_areas(boxes, others)
    return shared / (areas(boxes)[:, None] + areas(others) - shared).clip(min=1e-12)


def share_inside(boxes: NDArray, others: NDArray) -> NDArray:
    """How much of each box lies in each of the others: K x L."""
    return _shared_areas(boxes, others) / areas(boxes)[:, None].clip(min=1e-12)


def _shared_areas(boxes: NDArray, others: NDArray) -> NDArray:
    near = np.maximum(boxes[:, None, :2], others[:, :2])
    far = np.minimum(boxes[:, None, 2:], others[:, 2:])
    sides = np.maximum(far - near, 0)
    return sides[..., 0] * sides[..., 1]


def corrected(boxes: NDArray, corrections: NDArray) -> NDArray:
    """Move and stretch boxes. A correction is a shift in box sizes, and a stretch's logarithm."""
    shift, stretch = corrections[:, :2], np.exp(corrections[:, 2:])
    return around(centres(boxes) + shift * sizes(boxes), sizes(boxes) * stretch)
