"""How far the network's outputs are from their targets."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.targets import Targets


class Losses(NamedTuple):
    score: Tensor
    box: Tensor
    false_alarms: Tensor  # N: by how much a score in each window is too high, at most


def losses(outputs: Tensor, targets: Targets, class_sets: Tensor, scales: Scales) -> Losses:
    """Generalised IoU for the boxes, and the quality focal loss of Li et al. (2020) for the scores.

    A positive place's score is to be the IoU of its box, so that suppression keeps the best box.
    `class_sets` has a row for each label, with a 1 for each class that it stands for.
    """
    count, side, _, channels = outputs.shape
    logits, box_outputs = outputs.split([channels - 4, 4], dim=3)
    logits = logits.contiguous()  # or a CPU would not vectorise the operators on them
    places = torch.arange(side, device=outputs.device)
    boxes = scales.boxes(box_outputs, *torch.meshgrid(places, places, indexing="ij"))
    iou, generalised_iou = overlaps(boxes, targets.boxes)
    box_weights = targets.box_weights / targets.box_weights.sum().clamp(min=1)
    box_loss = ((1 - generalised_iou) * box_weights).sum()

    qualities = iou.detach() * targets.strengths
    wanted = class_sets[targets.labels] * qualities[..., None]
    excess = logits.sigmoid() - wanted
    weighted_excess = excess * targets.score_weights[..., None]
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    positives = targets.strengths.count_nonzero().clamp(min=count)
    score_loss = (entropy * excess * weighted_excess).sum() / positives
    return Losses(score_loss, box_loss, weighted_excess.detach().amax(dim=(1, 2, 3)))


def overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and the generalised IoU (Rezatofighi et al. 2019) of each box and its partner.

    Torchvision's take twice the operators, and importing it takes over a second.
    """
    near, far = boxes.chunk(2, dim=-1)
    other_near, other_far = others.chunk(2, dim=-1)
    sides, other_sides = far - near, other_far - other_near
    # Along each axis, what is shared and what is spanned add up to the two boxes' lengths.
    shared_sides = far.clamp(max=other_far) - near.clamp(min=other_near)
    hull_sides = sides + other_sides - shared_sides
    widths, heights = torch.stack([sides, other_sides, shared_sides.relu(), hull_sides]).unbind(-1)
    area, other_area, shared, hull = (widths * heights).unbind()
    union = area + other_area - shared
    iou = shared / union
    return iou, iou + union / hull - 1
