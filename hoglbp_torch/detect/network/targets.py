"""What each place of a training window should give."""

from typing import NamedTuple

import torch
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.network.grid_perceptron import STRIDE
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.scene_table import IGNORED
from hoglbp_torch.detect.network.windows import Windows

_LEARNT_IF_SHOWN = 0.45  # an object that is cut off is learnt if this share of it shows,
_IGNORED_IF_SHOWN = 0.2  # and is background if less than this does

# How far regions reach either way from a box's centre, in shares of its sides.
_POSITIVE_REACH = 0.3  # these places are to find the box
_IGNORED_REACH = 0.4  # these places of an ignored box teach nothing
_CERTAIN_REACH = 0.7  # these places show no other object, even if some objects have no box

_UNCERTAIN_WEIGHT = 0.15  # of the background in scenes that may show objects without boxes


class Targets(NamedTuple):
    """N x rows x columns, for all places. A positive place is to find one object."""

    labels: Tensor  # the object's label in the `SceneTable`
    boxes: Tensor  # its box, along a last axis
    strengths: Tensor  # from `Scales.strengths`, or 0 if the place is not positive
    box_weights: Tensor  # likewise, but less where an object has many places
    score_weights: Tensor  # how much the place's scores count


def targets_of(windows: Windows, scales: Scales, complete_boxes: bool) -> Targets:
    side = windows.pixels.shape[2]
    centres = torch.arange(STRIDE / 2, side, STRIDE, device=windows.boxes.device).float()

    def distances(boxes: Tensor, reaches: Tensor, is_used: Tensor) -> Tensor:
        """2 x N x places x K: how far each column and row is from each centre, in its reaches."""
        apart = (centres[:, None, None] - box.centres(boxes)[:, None]).abs() / reaches[:, None]
        return apart.where(is_used[:, None, :, None], torch.inf).permute(3, 0, 1, 2).contiguous()

    def is_covered(boxes: Tensor, reaches: Tensor, is_used: Tensor) -> Tensor:
        across, down = (distances(boxes, reaches, is_used) < 1).float()
        return down @ across.mT > 0

    whole, labels = windows.boxes, windows.labels
    clipped = whole.clamp(0, side)
    shown = box.areas(clipped) / box.areas(whole)
    strengths = scales.strengths(whole).where(labels >= 0, 0)
    is_learnt = (strengths > 0) & (shown >= _LEARNT_IF_SHOWN)
    is_cut_off = (strengths > 0) & (shown > _IGNORED_IF_SHOWN) & ~is_learnt

    ignored = clipped.where(is_cut_off[..., None], whole)
    reaches = _IGNORED_REACH * box.sizes(ignored) + STRIDE / 2
    weights = (~is_covered(ignored, reaches, is_cut_off | (labels == IGNORED))).float()
    if not complete_boxes:
        is_certain = is_covered(whole, _CERTAIN_REACH * box.sizes(whole), labels >= 0)
        is_certain |= ~windows.has_objects[:, None, None]
        weights = weights.where(is_certain, weights * _UNCERTAIN_WEIGHT)

    # Even the thinnest box must reach some place.
    reaches = (_POSITIVE_REACH * box.sizes(clipped)).clamp(min=0.75 * STRIDE)
    across, down = distances(clipped, reaches, is_learnt)
    nearest, owners = torch.maximum(down[:, :, None], across[:, None]).flatten(1, 2).min(dim=2)
    is_positive = nearest <= 1
    places = torch.zeros_like(strengths).scatter_add_(1, owners, is_positive.float())
    own_strengths = strengths.gather(1, owners).where(is_positive, 0).view_as(weights)
    return Targets(
        labels.gather(1, owners).clamp(min=0).view_as(weights),
        clipped.take_along_dim(owners[..., None], dim=1).view(*weights.shape, 4),
        own_strengths,
        own_strengths * places.clamp(min=1).rsqrt().gather(1, owners).view_as(weights),
        weights.masked_fill(is_positive.view_as(weights), 1),
    )
