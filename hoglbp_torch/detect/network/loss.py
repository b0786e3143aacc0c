"""What the network should give for a batch of windows, and how far it is from that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.devices import upload
from hoglbp_torch.detect.network.grid_perceptron import STRIDE
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.windows import Window

_LEARNT_IF_SHOWN = 0.45  # an object that is cut off is learnt if this share of it shows,
_IGNORED_IF_SHOWN = 0.2  # and is background if less than this does

# How far regions reach either way from a box's centre, in shares of its sides.
_POSITIVE_REACH = 0.3  # these places are to find the box
_IGNORED_REACH = 0.4  # these places of an ignored box teach nothing
_CERTAIN_REACH = 0.7  # these places show no other object, even if some objects have no box

_UNCERTAIN_WEIGHT = 0.15  # of the background in scenes that may show objects without boxes


class Targets(NamedTuple):
    """P places are positive: each is to find one object."""

    places: Tensor  # P x 4: the window, row, column and class
    boxes: Tensor  # P x 4
    strengths: Tensor  # P, from `Scales.strengths`
    shares: Tensor  # P, less where an object has many places
    weights: Tensor  # N x rows x columns: how much each place's scores count


def targets_of(
    windows: Sequence[Window], scales: Scales, complete_boxes: bool, device: torch.device
) -> Targets:
    side = windows[0].pixels.shape[1]
    centres = (np.arange(side // STRIDE) + 0.5) * STRIDE
    weights = np.ones((len(windows), len(centres), len(centres)), np.float32)
    positives = []  # a row for each positive place, with the first four fields of `Targets`

    def distances(boxes: NDArray, reaches: NDArray) -> NDArray:
        """Rows x columns x K: how far each place is from each box's centre, in its reaches."""
        along_axes = np.abs(centres[:, None, None] - box.centres(boxes)) / reaches
        across, down = along_axes.transpose(2, 0, 1)
        return np.maximum(down[:, None], across)

    for index, window in enumerate(windows):
        boxes = box.clipped(window.boxes, side, side)
        strengths = scales.strengths(window.boxes)
        shown = box.areas(boxes) / box.areas(window.boxes)
        is_learnt = (strengths > 0) & (shown >= _LEARNT_IF_SHOWN)
        is_ignored = (strengths > 0) & (shown > _IGNORED_IF_SHOWN) & ~is_learnt
        ignored = np.vstack([window.ignored, boxes[is_ignored]])
        if not complete_boxes and window.view.source.scene.objects:
            apart = distances(window.boxes, _CERTAIN_REACH * box.sizes(window.boxes))
            weights[index] = np.where((apart < 1).any(axis=2), 1, _UNCERTAIN_WEIGHT)
        if len(ignored):
            apart = distances(ignored, _IGNORED_REACH * box.sizes(ignored) + STRIDE / 2)
            weights[index][(apart < 1).any(axis=2)] = 0
        if not is_learnt.any():
            continue

        boxes, labels, strengths = boxes[is_learnt], window.labels[is_learnt], strengths[is_learnt]
        # Even the thinnest box must reach some place.
        apart = distances(boxes, np.maximum(_POSITIVE_REACH * box.sizes(boxes), 0.75 * STRIDE))
        rows, columns = np.nonzero(apart.min(axis=2) <= 1)
        owners = apart[rows, columns].argmin(axis=1)
        weights[index, rows, columns] = 1
        shares = np.bincount(owners)[owners] ** -0.5
        places = np.full_like(rows, index), rows, columns, labels[owners]
        positives.append(np.column_stack([*places, boxes[owners], strengths[owners], shares]))

    # Everything goes to the device in one transfer.
    joined = np.concatenate([weights, *positives], axis=None, dtype=np.float32)
    flat_weights, table = upload(torch.from_numpy(joined), device).tensor_split([weights.size])
    table = table.view(len(table) // 10, 10)
    where, corners, strength, share = table[:, :4], table[:, 4:8], table[:, 8], table[:, 9]
    return Targets(where.long(), corners, strength, share, flat_weights.view(weights.shape))


class Losses(NamedTuple):
    score: Tensor
    box: Tensor
    false_alarms: Tensor  # N: the highest score in each window that has no object, and else 0


def losses(outputs: Tensor, targets: Targets, scales: Scales) -> Losses:
    """Generalised IoU for the boxes, and the quality focal loss of Li et al. (2020) for the scores.

    A positive place's score is to be the IoU of its box, so that suppression keeps the best box.
    """
    # Slow to import. Its `generalized_box_iou_loss` indexes by a mask, which would stall a GPU.
    from torchvision.ops import box_iou, generalized_box_iou

    window, row, column, label = targets.places.T
    boxes = scales.boxes(outputs[window, row, column], row, column)[:, None]
    true_boxes = targets.boxes[:, None]  # each pair is a batch of its own
    shares = targets.shares * targets.strengths
    box_errors = 1 - generalized_box_iou(boxes, true_boxes).flatten()
    box_loss = (box_errors * shares).sum() / shares.sum().clamp(min=1)

    logits = outputs[..., :-4]
    iou = box_iou(boxes.detach(), true_boxes).flatten()
    wanted = torch.zeros_like(logits)
    wanted[window, row, column, label] = iou * targets.strengths
    excess = logits.sigmoid() - wanted
    weights = targets.weights[..., None]
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    score_loss = (entropy * excess * excess * weights).sum() / max(len(boxes), len(outputs))

    # In a window with objects, a false alarm is too often a true object that has no box.
    has_objects = (wanted > 0).flatten(1).any(dim=1)
    false_alarms = (excess.detach() * weights).amax(dim=(1, 2, 3)).masked_fill(has_objects, 0)
    return Losses(score_loss, box_loss, false_alarms)
