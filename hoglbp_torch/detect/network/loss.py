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
from hoglbp_torch.detect.network.scanner import Scanner
from hoglbp_torch.detect.network.windows import Window

_MIDDLE = 0.3  # of a box's sides, either way from its centre: places there are to find it
_UNSURE = 0.15  # the weight of background in scenes that may show objects without boxes


class Targets(NamedTuple):
    """P places are positive: each is to find one object."""

    places: Tensor  # P x 4: the window, row, column and class
    boxes: Tensor  # P x 4
    strengths: Tensor  # P, from `Scales.strengths`
    shares: Tensor  # P, less where an object has many places
    weights: Tensor  # N x rows x columns: how much each place's scores count


def targets_of(
    windows: Sequence[Window], scales: Scales, complete: bool, device: torch.device
) -> Targets:
    side = windows[0].pixels.shape[1]
    grid = side // STRIDE
    centres = (np.arange(grid) + 0.5) * STRIDE
    weights = np.ones((len(windows), grid, grid), np.float32)
    found = [np.empty((0, 10))]

    def distances(boxes: NDArray, reaches: NDArray) -> NDArray:
        """Rows x columns x K: how far each place is from each box's centre, in its reaches."""
        across, down = (np.abs(centres[:, None, None] - box.centres(boxes)) / reaches).transpose(
            2, 0, 1
        )
        return np.maximum(down[:, None], across)

    for index, window in enumerate(windows):
        # An object is learnt as far as it shows. Of one that is mostly cut off, nothing is said.
        boxes, strengths = box.clipped(window.boxes, side, side), scales.strengths(window.boxes)
        shown = box.areas(boxes) / box.areas(window.boxes)
        kept = (strengths > 0) & (shown >= 0.45)
        ignored = np.vstack([window.ignored, boxes[(strengths > 0) & (shown > 0.2) & ~kept]])
        if not complete and len(window.view.loaded.scene.boxes):
            near = (distances(window.boxes, 0.7 * box.sizes(window.boxes)) < 1).any(axis=2)
            weights[index] = np.where(near, 1, _UNSURE)
        if len(ignored):
            weights[index][(distances(ignored, 0.4 * box.sizes(ignored) + 4) < 1).any(axis=2)] = 0
        if not kept.any():
            continue

        boxes, labels, strengths = boxes[kept], window.labels[kept], strengths[kept]
        apart = distances(boxes, np.maximum(_MIDDLE * box.sizes(boxes), 0.75 * STRIDE))
        rows, columns = np.nonzero(apart.min(axis=2) <= 1)
        owners = apart[rows, columns].argmin(axis=1)
        weights[index, rows, columns] = 1
        shares = np.bincount(owners)[owners] ** -0.5
        places = np.full_like(rows, index), rows, columns, labels[owners]
        found.append(np.column_stack([*places, boxes[owners], strengths[owners], shares]))

    both = np.concatenate([weights.ravel(), np.vstack(found).ravel()], dtype=np.float32)
    on_device, table = upload(torch.from_numpy(both), device).tensor_split([weights.size])
    on_device, table = on_device.view(weights.shape), table.view(-1, 10)
    return Targets(table[:, :4].long(), table[:, 4:8], table[:, 8], table[:, 9], on_device)


class Losses(NamedTuple):
    score: Tensor
    box: Tensor
    false_alarms: Tensor  # the highest score in each window that has no object, and else 0


def losses(scanner: Scanner, outputs: Tensor, targets: Targets) -> Losses:
    """Generalised IoU for the boxes, and the quality focal loss of Li et al. (2020) for the scores.

    A positive place's score is to be the IoU of its box, so that suppression keeps the best box.
    """
    window, row, column, label = targets.places.T
    boxes = scanner.boxes(outputs[window, row, column], row, column)
    iou, generalised = _overlaps(boxes, targets.boxes)
    shares = targets.shares * targets.strengths
    box_loss = ((1 - generalised) * shares).sum() / shares.sum().clamp(min=1)

    logits = outputs[..., :-4]
    wanted = torch.zeros_like(logits)
    wanted[window, row, column, label] = iou.detach() * targets.strengths
    excess, weights = logits.sigmoid() - wanted, targets.weights[..., None]
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    score_loss = (entropy * excess * excess * weights).sum() / max(len(boxes), len(outputs))

    # Where objects abound, a false alarm is too often a true one that nobody marked.
    is_empty = ~(wanted > 0).flatten(1).any(dim=1)
    false_alarms = (excess.detach() * weights).amax(dim=(1, 2, 3)) * is_empty
    return Losses(score_loss, box_loss, false_alarms)


def _overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair's IoU, and that less the empty share of the box that holds both."""

    def area(near: Tensor, far: Tensor) -> Tensor:
        width, height = (far - near).clamp(min=0).unbind(1)
        return width * height

    (near, far), (other_near, other_far) = boxes.split(2, dim=1), others.split(2, dim=1)
    shared = area(near.maximum(other_near), far.minimum(other_far))
    union = area(near, far) + area(other_near, other_far) - shared
    hull = area(near.minimum(other_near), far.maximum(other_far))
    return shared / union, shared / union - (hull - union) / hull
