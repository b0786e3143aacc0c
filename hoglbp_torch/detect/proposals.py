"""Found boxes, from a method's maps to a result, and their non-maximum suppression.

A batch's boxes are tensors of a fixed shape, so that no step waits for a GPU to count them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.names import Label
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.shared_boxes import SAME_OBJECT, RivalGroups
from hoglbp_torch.kernels.dispatch import with_kernel

_SECOND_GUESS = 0.45  # scales the loser's score, which puts it below the usual threshold
_ROUNDS = 12
KEPT, UNDECIDED = 1.0, 0.5


class Picks(NamedTuple):
    """K entries of each of N maps of rows x columns x channels."""

    places: Tensor  # N x K, counted row by row
    channels: Tensor  # N x K
    is_real: Tensor  # N x K: false for the entries that only fill the shape
    is_complete: Tensor  # N: false if a map may have more entries than were picked


def pick(maps: Tensor, capacity: int | None) -> Picks:
    """The entries above 0: each map's `capacity` highest or, with None, all of a single map's."""
    flat = maps.flatten(1)
    if capacity is None:
        filler = flat.new_zeros(1, 1, dtype=torch.long)  # some runtimes fail on empty tensors
        indices = torch.cat([(flat[0] > 0).nonzero().T, filler], dim=1)
        is_real = torch.arange(indices.shape[1], device=flat.device)[None] < indices.shape[1] - 1
    else:
        values, indices = flat.topk(min(capacity, flat.shape[1]), dim=1)
        is_real = values > 0
    channels = maps.shape[3]
    return Picks(indices // channels, indices % channels, is_real, ~is_real[:, -1])


class Proposals(NamedTuple):
    """K scored boxes for each of N images."""

    boxes: Tensor  # N x K x 4
    scores: Tensor  # N x K: 0 where there is no box
    labels: Tensor  # N x K: the classes' numbers
    is_complete: Tensor  # N: false if an image's boxes exceeded the capacity, or are undecided

    @classmethod
    def joined(cls, parts: Sequence["Proposals"], count: int, device: torch.device) -> "Proposals":
        """All the boxes that several searches found in the same `count` images."""
        if not parts:
            zeros = torch.zeros(count, 1, dtype=torch.float32, device=device)
            return cls(zeros[..., None].repeat(1, 1, 4), zeros, zeros.long(), zeros[:, 0] == 0)
        if len(parts) == 1:
            return parts[0]
        boxes, scores, labels, are_complete = zip(*parts, strict=True)
        is_complete = torch.stack(are_complete).all(dim=0)
        return cls(torch.cat(boxes, 1), torch.cat(scores, 1), torch.cat(labels, 1), is_complete)

    def clipped(self, height: int, width: int, largest: float | None = None) -> "Proposals":
        """Clip the boxes to the image. Drop any that lie outside it, or are above `largest`."""
        xs = self.boxes[..., ::2].clamp(0, width)
        ys = self.boxes[..., 1::2].clamp(0, height)
        boxes = torch.stack([xs, ys], dim=3).flatten(2)
        sides = boxes[..., 2:] - boxes[..., :2]
        is_kept = sides.amin(dim=2) > 0
        if largest:
            is_kept = is_kept & (sides[..., 1] <= largest)
        return self._replace(boxes=boxes, scores=self.scores * is_kept)

    def ranked(self, capacity: int | None = None) -> "Proposals":
        """Put the best boxes first, and keep no more than `capacity`."""
        if torch.compiler.is_exporting():  # ONNX has only TopK, which is stable
            scores, order = self.scores.topk(self.scores.shape[1], dim=1)
        else:
            scores, order = self.scores.sort(dim=1, descending=True, stable=True)
        is_complete = self.is_complete
        if capacity and capacity < order.shape[1]:
            is_complete = is_complete & (scores[:, capacity] == 0)
            scores, order = scores[:, :capacity], order[:, :capacity]
        boxes = self.boxes.gather(1, order[..., None].expand(-1, -1, 4))
        return Proposals(boxes, scores, self.labels.gather(1, order), is_complete)

    def suppressed(
        self, config: DetectorConfig, rivals: RivalGroups, backend: Backend
    ) -> "Proposals":
        """Of ranked boxes, keep one for each object and class. Those that are kept stay ranked."""
        rules = config.overlap, config.cover, config.centres
        is_real = self.scores > 0
        fates = greedy_suppression(self.boxes, self.labels, is_real, *rules, backend=backend)
        scores = self.scores * (fates == KEPT)
        is_complete = self.is_complete & ~(fates == UNDECIDED).any(dim=1)
        kept = self._replace(scores=scores, is_complete=is_complete)
        if len(set(rivals)) == len(rivals):  # no class has a rival
            return kept
        return kept.with_second_guesses(config, rivals, backend).ranked()

    def with_second_guesses(
        self, config: DetectorConfig, rivals: RivalGroups, backend: Backend
    ) -> "Proposals":
        """Where rival classes' ranked boxes compete for one object, lower the losers' scores."""
        groups = _group_table(self.labels, rivals)[self.labels]
        rules = max(SAME_OBJECT, config.overlap), 1.0, False
        fates = greedy_suppression(self.boxes, groups, self.scores > 0, *rules, backend=backend)
        scores = torch.where(fates == KEPT, self.scores, self.scores * _SECOND_GUESS)
        is_complete = self.is_complete & ~(fates == UNDECIDED).any(dim=1)
        return self._replace(scores=scores, is_complete=is_complete)

    def suppressed_on_host(self, config: DetectorConfig, rivals: RivalGroups) -> "Proposals":
        """Rank and suppress a single image's boxes by the CPU's kernel, which takes any number."""
        return self.on_host().of_image(0).ranked().suppressed(config, rivals, "auto")

    def on_host(self) -> "Proposals":
        """Bring the tensors to the CPU, in one transfer."""
        return self if self.scores.is_cpu else Proposals.from_table(self.as_table().cpu())

    def as_table(self) -> Tensor:
        """All four fields as one N x K x 7 tensor."""
        columns = self.scores, self.labels.float(), self.is_complete[:, None].expand_as(self.scores)
        return torch.cat([self.boxes, torch.stack(columns, dim=2)], dim=2)

    @classmethod
    def from_table(cls, table: Tensor) -> "Proposals":
        scores, labels, is_complete = table[..., 4:].unbind(2)
        return cls(table[..., :4], scores, labels.long(), is_complete[:, 0] > 0)

    def of_image(self, index: int, threshold: float = 0) -> "Proposals":
        """One image's real boxes that score at least `threshold`, as a batch of one."""
        scores = self.scores[index]
        [rows] = (scores >= threshold if threshold > 0 else scores > 0).nonzero(as_tuple=True)
        boxes, scores, labels = (each[index].index_select(0, rows)[None] for each in self[:3])
        return Proposals(boxes, scores, labels, self.is_complete[index, None])

    def as_results(self, threshold: float, classes: Sequence[Label]) -> list[Detections]:
        """Each image's result. All their boxes are picked at once, and then shared out."""
        scores = self.scores.numpy()
        is_kept = (scores >= threshold) & (scores > 0)
        images, rows = is_kept.nonzero()
        counts = is_kept.sum(axis=1).tolist()
        fields = [torch.from_numpy(each.numpy()[images, rows]).split(counts) for each in self[:3]]
        results = []
        for own_boxes, own_scores, own_labels in zip(*fields, strict=True):
            result = Detections(boxes=own_boxes, scores=own_scores, labels=own_labels)
            result.classes = classes
            results.append(result)
        return results


@constant
def _group_table(rivals: RivalGroups) -> NDArray:
    return np.array(rivals, np.int64)


@with_kernel("suppression_kernels", batched=False)
def greedy_suppression(
    boxes: Tensor, groups: Tensor, is_real: Tensor, overlap: float, cover: float, centres: bool
) -> Tensor:
    """Non-maximum suppression of N x K x 4 ranked boxes. Gives each box KEPT, UNDECIDED or 0.

    A box is dropped if it clashes with a better box of its group that is kept. Two boxes clash if
    their IoU is above `overlap`, or if they share more than `cover` of the smaller. With `centres`,
    they also clash if the worse one's centre lies in the better one.

    All boxes are judged at once, in rounds (Zheng et al. 2020). Each round decides one more link in
    a chain of clashing boxes, so the end of a very long chain stays undecided.
    """
    x1, y1, x2, y2 = boxes[:, :, None].unbind(3)  # N x K x 1
    u1, v1, u2, v2 = boxes[:, None].unbind(3)  # N x 1 x K
    area = (x2 - x1) * (y2 - y1)
    shared = (x2.minimum(u2) - x1.maximum(u1)).relu() * (y2.minimum(v2) - y1.maximum(v1)).relu()
    clashes = shared > overlap * (area + area.mT - shared)
    if cover < 1:
        clashes = clashes | (shared > cover * area.minimum(area.mT))
    if centres:
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        clashes = clashes | ((x - u1).minimum(u2 - x).minimum((y - v1).minimum(v2 - y)) > 0)
    better_rivals = (clashes & (groups[:, :, None] == groups[:, None])).float().tril(-1)

    previous = kept = start = is_real[:, :, None].float()
    for _ in range(_ROUNDS):
        previous = kept
        kept = torch.baddbmm(start, better_rivals, kept, alpha=-1).relu()
    return ((previous + kept) / 2)[:, :, 0]
