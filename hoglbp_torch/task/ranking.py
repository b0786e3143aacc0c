"""Match scored boxes to true ones, and measure the ranking that results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box

FALSE_ALARM, IGNORED = -1, -2


def match(
    found: NDArray, truth: NDArray, ignored: NDArray, iou: float, aspect: float | None = None
) -> NDArray:
    """For each found box, best first: the index of its true box, FALSE_ALARM or IGNORED.

    As in Pascal VOC, a box is right if the true box that it overlaps most is not yet taken. With
    an `aspect`, as in Dollár et al. (2012), all boxes get that shape and each takes the best
    true box that is still free. A wrong box that lies mostly in an ignored region is not counted.
    """
    found, truth = box.with_aspect(found, aspect), box.with_aspect(truth, aspect)
    matches = _assign(box.iou(found, truth), iou, only_free=bool(aspect))
    excused = (box.share_inside(found, ignored) >= 0.5) | (box.iou(found, ignored) >= iou)
    return np.where((matches == FALSE_ALARM) & excused.any(axis=1), IGNORED, matches)


def match_as_coco(found: NDArray, truth: NDArray, ignored: NDArray, ious: NDArray) -> list[NDArray]:
    """As `match` at each IoU, but a box takes the best free true box, and regions are crowds."""
    overlaps = box.iou(found, truth)
    inside = box.share_inside(found, ignored).max(axis=1, initial=0)
    matches = [_assign(overlaps, iou, only_free=True) for iou in ious]
    pairs = zip(matches, ious, strict=True)
    return [np.where((each == FALSE_ALARM) & (inside >= iou), IGNORED, each) for each, iou in pairs]


def _assign(overlaps: NDArray, iou: float, only_free: bool) -> NDArray:
    matches, free = np.full(len(overlaps), FALSE_ALARM), np.ones(overlaps.shape[1], bool)
    for index in np.flatnonzero((overlaps >= iou).any(axis=1)):
        best = (overlaps[index] * free if only_free else overlaps[index]).argmax()
        if free[best] and overlaps[index, best] >= iou:
            matches[index], free[best] = best, False
    return matches


class Curve(NamedTuple):
    """What is found as the threshold falls through each distinct score."""

    scores: NDArray
    precision: NDArray
    recall: NDArray
    false_per_image: NDArray

    @classmethod
    def of(cls, scores: Sequence[NDArray], matches: Sequence[NDArray], objects: int) -> "Curve":
        """From each image's scores and matches, and the number of true boxes in all."""
        counted = np.concatenate(matches) != IGNORED
        values, right = np.concatenate(scores)[counted], np.concatenate(matches)[counted] >= 0
        order = np.argsort(-values, kind="stable")
        ends = np.flatnonzero(np.diff(values[order], append=-np.inf))
        hits, boxes = right[order].cumsum()[ends], ends + 1
        return cls(
            values[order][ends], hits / boxes, hits / max(objects, 1), (boxes - hits) / len(scores)
        )

    def average_precision(self) -> float:
        """The area under the precision envelope (VOC 2010)."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return min(float(envelope @ np.diff(self.recall, prepend=0)), 1.0)

    def sampled_precision(self) -> float:
        """COCO's average precision: the mean of the envelope at 101 recalls."""
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0)
        return float(envelope[np.searchsorted(self.recall, np.linspace(0, 1, 101))].mean())

    def miss_rates(self, false_per_image: NDArray) -> NDArray:
        reached = np.searchsorted(self.false_per_image, false_per_image + 1e-12)
        return 1 - np.append(0, self.recall)[reached]

    def log_average_miss_rate(self) -> float:
        """The geometric mean of the miss rate at nine rates from 0.01 to 1 false boxes an image."""
        return float(np.exp(np.log(self.miss_rates(np.logspace(-2, 0, 9)).clip(1e-10)).mean()))

    def best_threshold(self, floor: float = 0.0) -> float:
        """Halfway from the score with the best F-measure to the next, or else to `floor`."""
        measure = self.precision * self.recall / (self.precision + self.recall + 1e-12)
        best = int(measure.argmax())
        return float(np.append(self.scores, floor)[best : best + 2].mean())
