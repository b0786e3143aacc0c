"""Match scored boxes to true ones, and measure the ranking that results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box

FALSE_ALARM, IGNORED = -1, -2
_NO_BOXES = np.empty((0, 4))
_IN_CROWD = 0.5  # the share of a box that must lie in a crowd to be ignored


def match(
    found: NDArray,
    truth: NDArray,
    crowds: NDArray,
    iou: float,
    aspect: float | None = None,
    difficult: NDArray = _NO_BOXES,
) -> NDArray:
    """For each found box, best first: the index of its true box, FALSE_ALARM or IGNORED.

    As in Pascal VOC, a box is judged by the true or difficult box that it overlaps most. With an
    `aspect`, as in Dollár et al. (2012), all boxes get that shape, each takes the best free true
    box, and difficult ones are crowds. A wrong box that lies mostly in a crowd is ignored.
    """
    if aspect:
        crowds = np.vstack([crowds, difficult])
        difficult = _NO_BOXES
    found, truth = box.with_aspect(found, aspect), box.with_aspect(truth, aspect)
    overlaps = box.iou(found, truth)
    best_difficult = box.iou(found, difficult).max(axis=1, initial=0)
    is_difficult = (best_difficult >= iou) & (best_difficult > overlaps.max(axis=1, initial=0))
    overlaps[is_difficult] = 0
    matches = _assign(overlaps, iou, only_free=bool(aspect))
    in_crowd = (box.share_inside(found, crowds) >= _IN_CROWD) | (box.iou(found, crowds) >= iou)
    is_excused = is_difficult | in_crowd.any(axis=1)
    return np.where((matches == FALSE_ALARM) & is_excused, IGNORED, matches)


def match_as_coco(
    found: NDArray, truth: NDArray, crowds: NDArray, difficult: NDArray, ious: NDArray
) -> list[NDArray]:
    """As `match` at each IoU, but a box takes the best free true box, or else a difficult one."""
    overlaps = box.iou(found, truth)
    difficult_overlaps = box.iou(found, difficult)
    share_in_crowd = box.share_inside(found, crowds).max(axis=1, initial=0)
    results = []
    for iou in ious:
        matches = _assign(overlaps, iou, only_free=True)
        is_wrong = matches == FALSE_ALARM
        still_open = np.where(is_wrong[:, None], difficult_overlaps, 0)
        is_excused = (share_in_crowd >= iou) | (_assign(still_open, iou, only_free=True) >= 0)
        results.append(np.where(is_wrong & is_excused, IGNORED, matches))
    return results


def _assign(overlaps: NDArray, iou: float, only_free: bool) -> NDArray:
    """Give each found box in turn its best true box, which no other can then take."""
    matches = np.full(len(overlaps), FALSE_ALARM)
    is_free = np.ones(overlaps.shape[1], bool)
    for index in np.flatnonzero((overlaps >= iou).any(axis=1)):
        candidates = overlaps[index] * is_free if only_free else overlaps[index]
        best = candidates.argmax()
        if is_free[best] and overlaps[index, best] >= iou:
            matches[index] = best
            is_free[best] = False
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
        all_scores, all_matches = np.concatenate(scores), np.concatenate(matches)
        order = np.argsort(-all_scores, kind="stable")
        order = order[all_matches[order] != IGNORED]
        ranked = all_scores[order]
        ends = np.flatnonzero(np.diff(ranked, append=-np.inf))  # the last box with each score
        found = ends + 1
        hits = (all_matches[order] >= 0).cumsum()[ends]
        return cls(ranked[ends], hits / found, hits / max(objects, 1), (found - hits) / len(scores))

    def _envelope(self) -> NDArray:
        """At each recall, the best precision at that recall or a higher one."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    def average_precision(self) -> float:
        """The area under the precision envelope (VOC 2010)."""
        return min(float(self._envelope() @ np.diff(self.recall, prepend=0)), 1.0)

    def sampled_precision(self) -> float:
        """COCO's average precision: the mean of the envelope at 101 recalls."""
        envelope = np.append(self._envelope(), 0)
        return float(envelope[np.searchsorted(self.recall, np.linspace(0, 1, 101))].mean())

    def miss_rates(self, false_per_image: NDArray) -> NDArray:
        reached = np.searchsorted(self.false_per_image, false_per_image + 1e-12)
        return 1 - np.append(0, self.recall)[reached]

    def log_average_miss_rate(self) -> float:
        """The geometric mean of the miss rate at nine rates from 0.01 to 1 false boxes an image."""
        miss_rates = self.miss_rates(np.logspace(-2, 0, 9))
        return float(np.exp(np.log(miss_rates.clip(1e-10)).mean()))

    def best_threshold(self, floor: float = 0.0) -> float:
        """Halfway from the score with the best F-measure to the next, or else to `floor`."""
        measure = self.precision * self.recall / (self.precision + self.recall + 1e-12)
        best = int(measure.argmax())
        return float(np.append(self.scores, floor)[best : best + 2].mean())
