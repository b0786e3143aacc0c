"""Match scored boxes to true ones, and measure the ranking that results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box

FALSE_ALARM, IGNORED = -1, -2
_NONE = np.empty((0, 4))


def match(
    found: NDArray,
    truth: NDArray,
    crowds: NDArray,
    iou: float,
    aspect: float | None = None,
    difficult: NDArray = _NONE,
) -> NDArray:
    """For each found box, best first: the index of its true box, FALSE_ALARM or IGNORED.

    As in Pascal VOC, a box is judged by the true or difficult box that it overlaps most. With an
    `aspect`, as in Dollár et al. (2012), all boxes get that shape, each takes the best free true
    box, and difficult ones are crowds. A wrong box that lies mostly in a crowd is ignored.
    """
    if aspect:
        crowds, difficult = np.vstack([crowds, difficult]), _NONE
    found, truth = box.with_aspect(found, aspect), box.with_aspect(truth, aspect)
    overlaps, excuses = box.iou(found, truth), box.iou(found, difficult).max(axis=1, initial=0)
    is_difficult = (excuses >= iou) & (excuses > overlaps.max(axis=1, initial=0))
    matches = _assign(overlaps * ~is_difficult[:, None], iou, only_free=bool(aspect))
    in_crowd = (box.share_inside(found, crowds) >= 0.5) | (box.iou(found, crowds) >= iou)
    excused = is_difficult | in_crowd.any(axis=1)
    return np.where((matches == FALSE_ALARM) & excused, IGNORED, matches)


def match_as_coco(
    found: NDArray, truth: NDArray, crowds: NDArray, difficult: NDArray, ious: NDArray
) -> list[NDArray]:
    """As `match` at each IoU, but a box takes the best free true box, or else a difficult one."""
    overlaps, excuses = box.iou(found, truth), box.iou(found, difficult)
    inside = box.share_inside(found, crowds).max(axis=1, initial=0)
    results = []
    for iou in ious:
        matches = _assign(overlaps, iou, only_free=True)
        is_wrong = matches == FALSE_ALARM
        excused = (inside >= iou) | (_assign(excuses * is_wrong[:, None], iou, only_free=True) >= 0)
        results.append(np.where(is_wrong & excused, IGNORED, matches))
    return results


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
