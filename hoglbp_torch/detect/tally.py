"""Match a detector's results to the true boxes, class by class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.boxed import Boxed
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import ScoringSettings
from hoglbp_torch.task.ranking import FALSE_ALARM, Curve, match, match_as_coco

_COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)


class Case(NamedTuple):
    """A false alarm, or a true object. An object's score is its box's, or 0 if it has none."""

    score: float
    image: int
    box: NDArray
    name: str


@dataclass
class Tally:
    """All that scoring needs to know of one class."""

    name: str
    objects: list[Case] = field(default_factory=list)
    alarms: list[Case] = field(default_factory=list)
    scores: list[NDArray] = field(default_factory=list)  # these have an item for each image
    matches: list[NDArray] = field(default_factory=list)
    coco_matches: list[list[NDArray]] = field(default_factory=list)

    def add(self, boxes: NDArray, scores: NDArray, sample: Boxed, rule: ScoringSettings) -> None:
        """Take the next image's boxes of this class."""
        image, name = len(self.scores), self.name
        truth = box.as_boxes(
            [b for b, k in zip(sample.boxes, sample.labels, strict=True) if k == name]
        )
        regions = [
            (each.box, each.label, each.is_crowd) for each in sample.annotations if each.ignore
        ]
        crowds, difficult = (
            box.regions(box.as_boxes([b for b, k, c in regions if k in (name, "") and c == wanted]))
            for wanted in (True, False)
        )
        matched = match(boxes, truth, crowds, rule.iou, rule.aspect, difficult)

        found = np.zeros(len(truth), scores.dtype)
        found[matched[matched >= 0]] = scores[matched >= 0]
        wrong = matched == FALSE_ALARM
        self.objects += [Case(s, image, b, name) for s, b in zip(found, truth, strict=True)]
        self.alarms += [
            Case(s, image, b, name) for s, b in zip(scores[wrong], boxes[wrong], strict=True)
        ]
        self.scores.append(scores)
        self.matches.append(matched)
        self.coco_matches.append(match_as_coco(boxes, truth, crowds, difficult, _COCO_OVERLAPS))

    @cached_property
    def curve(self) -> Curve:
        """Once every image has been added."""
        return Curve.of(self.scores, self.matches, len(self.objects))

    def coco_average_precision(self) -> float:
        by_overlap = zip(*self.coco_matches, strict=True)
        curves = (Curve.of(self.scores, matches, len(self.objects)) for matches in by_overlap)
        return float(np.mean([curve.sampled_precision() for curve in curves]))

    def misses(self, threshold: float) -> list[Case]:
        return [case for case in self.objects if not 0 < case.score >= threshold]

    def false_alarms(self, threshold: float) -> list[Case]:
        return [case for case in self.alarms if case.score >= threshold]

    def counts(self, threshold: float) -> dict[str, int]:
        """The true objects, the boxes found, and how many of those are right."""
        right = len(self.objects) - len(self.misses(threshold))
        found = right + len(self.false_alarms(threshold))
        return {"true": len(self.objects), "found": found, "right": right}


def tally(
    classes: Sequence[str],
    samples: Sequence[Boxed],
    results: Sequence[Detections],
    rule: ScoringSettings,
) -> list[Tally]:
    tallies = [Tally(name) for name in classes]
    for sample, result in zip(samples, results, strict=True):
        boxes, scores = box.as_boxes(result["boxes"]), result["scores"].cpu().numpy()
        names = np.array([str(name) for name in result.names], object)
        for each in tallies:
            own = names == each.name
            each.add(boxes[own], scores[own], sample, rule)
    return tallies
