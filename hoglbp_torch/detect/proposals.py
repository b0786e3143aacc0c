"""A batch's scored boxes as tensors of a fixed shape, so that no step waits for their number."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.suppression import survivors

_SAME_OBJECT = 0.7  # the IoU at which boxes of two classes are taken for one object
_SECOND_GUESS = 0.45  # scales the loser's score, which puts it below the usual threshold


class Picks(NamedTuple):
    """N x K places in N x rows x columns x kinds maps."""

    places: Tensor  # counted row by row
    kinds: Tensor
    is_real: Tensor  # false for those that only fill the shape
    is_whole: Tensor  # N: false if an image has more than were picked


def pick(excess: Tensor, most: int | None) -> Picks:
    """The places where maps are above 0: the `most` highest, or with None all of one image's."""
    flat, kinds = excess.flatten(1), excess.shape[3]
    if most is None:
        # One more, which is not real, since some runtimes fail on empty tensors.
        indices = torch.cat([(flat[0] > 0).nonzero().T, flat.new_zeros(1, 1, dtype=torch.long)], 1)
        is_real = torch.arange(indices.shape[1], device=flat.device)[None] < indices.shape[1] - 1
    else:
        values, indices = flat.topk(min(most, flat.shape[1]), dim=1)
        is_real = values > 0
    return Picks(indices // kinds, indices % kinds, is_real, ~is_real[:, -1])


class Proposals(NamedTuple):
    boxes: Tensor  # N x K x 4
    scores: Tensor  # from 0 to 1; 0 where there is no box
    labels: Tensor  # the classes' numbers
    is_whole: Tensor  # N: false if an image's result cannot be trusted, for want of room

    @classmethod
    def joined(cls, several: Sequence["Proposals"], images: Tensor) -> "Proposals":
        if not several:
            zeros = images.new_zeros(len(images), 1, dtype=torch.float32)
            return cls(zeros[..., None].repeat(1, 1, 4), zeros, zeros.long(), zeros[:, 0] == 0)
        if len(several) == 1:
            return several[0]
        *parts, wholes = zip(*several, strict=True)
        boxes, scores, labels = (torch.cat(each, dim=1) for each in parts)
        return cls(boxes, scores, labels, torch.stack(wholes).all(dim=0))

    def clipped(self, height: int, width: int, largest: float | None = None) -> "Proposals":
        """Without the boxes that lie outside the image, or are higher than `largest`."""
        xs, ys = self.boxes[..., ::2].clamp(0, width), self.boxes[..., 1::2].clamp(0, height)
        boxes = torch.stack([xs, ys], dim=3).flatten(2)
        sides = boxes[..., 2:] - boxes[..., :2]
        kept = sides.amin(dim=2) > 0
        kept = kept & (sides[..., 1] <= largest) if largest else kept
        return self._replace(boxes=boxes, scores=self.scores * kept)

    def ranked(self, most: int | None = None) -> "Proposals":
        """The best first, and no more than `most`."""
        if torch.compiler.is_exporting():  # ONNX has only TopK, which is stable
            scores, order = self.scores.topk(self.scores.shape[1], dim=1)
        else:
            scores, order = self.scores.sort(dim=1, descending=True, stable=True)
        is_whole = self.is_whole
        if most and most < order.shape[1]:
            scores, order, is_whole = (
                scores[:, :most],
                order[:, :most],
                is_whole & (scores[:, most] == 0),
            )
        boxes = self.boxes.gather(1, order[..., None].expand(-1, -1, 4))
        return Proposals(boxes, scores, self.labels.gather(1, order), is_whole)

    def suppressed(self, config: DetectorConfig, classes: int, backend: Backend) -> "Proposals":
        """Of ranked boxes, one for each object and class. They stay ranked but for the zeros."""
        rules = config.overlap, config.cover, config.centres
        stays = survivors(self.boxes, self.labels, self.scores > 0, *rules, backend=backend)
        scores, unsettled = self.scores * (stays == 1), stays == 0.5
        if classes > 1:
            anyone, overlap = torch.zeros_like(self.labels), max(_SAME_OBJECT, config.overlap)
            wins = survivors(self.boxes, anyone, scores > 0, overlap, 1.0, False, backend=backend)
            scores = torch.where(wins == 1, scores, scores * _SECOND_GUESS)
            unsettled = unsettled | (wins == 0.5)
        result = self._replace(scores=scores, is_whole=self.is_whole & ~unsettled.any(dim=1))
        return result.ranked() if classes > 1 else result

    def on_host(self) -> "Proposals":
        """In one transfer."""
        if self.scores.is_cpu:
            return self
        columns = self.scores, self.labels.float(), self.is_whole[:, None].expand_as(self.scores)
        table = torch.cat([self.boxes, torch.stack(columns, dim=2)], dim=2).cpu()
        return Proposals(table[..., :4], table[..., 4], table[..., 5].long(), table[:, 0, 6] > 0)
