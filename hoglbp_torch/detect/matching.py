"""Match found boxes to true ones: in test images for scoring, and in scenes for calibration."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import counted
from hoglbp_torch.data.dataset import Boxed
from hoglbp_torch.data.streams import batched, read_ahead
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import ScoringSettings
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.task.model import alike_batches
from hoglbp_torch.task.ranking import FALSE_ALARM, IGNORED, Curve, match, match_as_coco

_COCO_IOUS = np.linspace(0.5, 0.95, 10)
_BATCH = 16  # scenes that are searched at a time on a GPU


class Case(NamedTuple):
    """A false alarm, or a true object."""

    score: float  # for an object, the score of the box that matches it, or 0 if none does
    image: int
    box: NDArray
    name: str

    def is_missed(self, threshold: float) -> bool:
        return self.score == 0 or self.score < threshold


@dataclass
class ClassMatches:
    """How one class's boxes fared in the test images."""

    name: str
    objects: list[Case] = field(default_factory=list)
    alarms: list[Case] = field(default_factory=list)
    # These have an item for each image.
    scores: list[NDArray] = field(default_factory=list)
    matches: list[NDArray] = field(default_factory=list)
    coco_matches: list[list[NDArray]] = field(default_factory=list)

    def add(self, boxes: NDArray, scores: NDArray, sample: Boxed, rule: ScoringSettings) -> None:
        """Match the next image's boxes of this class."""
        image = len(self.scores)
        objects = [each for each in sample.annotations if not each.ignore]
        regions = [each for each in sample.annotations if each.ignore]
        regions = [each for each in regions if each.label in (self.name, "")]
        truth = box.as_boxes([each.box for each in objects if each.label == self.name])
        crowds = box.regions(box.as_boxes([each.box for each in regions if each.is_crowd]))
        difficult = box.regions(box.as_boxes([each.box for each in regions if not each.is_crowd]))
        matches = match(boxes, truth, crowds, rule.iou, rule.aspect, difficult)

        object_scores = np.zeros(len(truth), scores.dtype)
        object_scores[matches[matches >= 0]] = scores[matches >= 0]
        for score, corners in zip(object_scores, truth, strict=True):
            self.objects.append(Case(score, image, corners, self.name))
        for index in np.flatnonzero(matches == FALSE_ALARM):
            self.alarms.append(Case(scores[index], image, boxes[index], self.name))
        self.scores.append(scores)
        self.matches.append(matches)
        self.coco_matches.append(match_as_coco(boxes, truth, crowds, difficult, _COCO_IOUS))

    @cached_property
    def curve(self) -> Curve:
        """Ask for this only after the last image has been added."""
        return Curve.of(self.scores, self.matches, len(self.objects))

    def coco_average_precision(self) -> float:
        at_each_iou = zip(*self.coco_matches, strict=True)
        curves = (Curve.of(self.scores, matches, len(self.objects)) for matches in at_each_iou)
        return float(np.mean([curve.sampled_precision() for curve in curves]))

    def misses(self, threshold: float) -> list[Case]:
        return [case for case in self.objects if case.is_missed(threshold)]

    def false_alarms(self, threshold: float) -> list[Case]:
        return [case for case in self.alarms if case.score >= threshold]

    def counts(self, threshold: float) -> dict[str, int]:
        """The true objects, the boxes found, and how many of those are right."""
        right = len(self.objects) - len(self.misses(threshold))
        found = right + len(self.false_alarms(threshold))
        return {"true": len(self.objects), "found": found, "right": right}


def match_results(
    classes: Sequence[str],
    samples: Sequence[Boxed],
    results: Sequence[Detections],
    rule: ScoringSettings,
) -> list[ClassMatches]:
    by_class = [ClassMatches(name) for name in classes]
    for sample, result in zip(samples, results, strict=True):
        boxes = box.as_boxes(result["boxes"])
        scores = result["scores"].cpu().numpy()
        names = np.array([str(name) for name in result.names], object)
        for each in by_class:
            is_own = names == each.name
            each.add(boxes[is_own], scores[is_own], sample, rule)
    return by_class


def propose_in_scenes(
    method: Method,
    scenes: Sequence[Scene],
    job: TrainingJob,
    threshold: float = 0,
    capacity: int | None = None,
) -> Iterator[Proposals]:
    """Each scene's boxes on the host, ranked, and suppressed within each class.

    With a `capacity` of boxes, scenes are searched in batches. One that has more is searched again.
    """

    @torch.no_grad()
    def propose(images: torch.Tensor, capacity: int | None) -> Proposals:
        return method.propose(images, job.config, threshold, capacity).on_host()

    images = read_ahead(lambda scene: scene.read(), scenes)
    images = counted(images, len(scenes), "Calibrating", job.progress)
    for some in batched(images, _BATCH if capacity else 1):
        proposed = {}
        for places, batch in alike_batches(some, job.device):
            found = propose(batch, capacity)
            for row, place in enumerate(places):
                own = found.of_image(row, threshold)
                if capacity and not own.is_complete:
                    own = propose(batch[row, None], None).of_image(0, threshold)
                proposed[place] = own.suppressed_on_host(job.config, rivals=()).of_image(0)
        yield from (proposed[place] for place in range(len(some)))


def match_in_scenes(
    proposed: Iterable[Proposals],
    scenes: Sequence[Scene],
    job: TrainingJob,
    rule: ScoringSettings,
    least_inside: float,
) -> tuple[NDArray, ...]:
    """The scores, labels and matches of all the boxes that `propose_in_scenes` gave, in order.

    If scenes show objects without boxes, an unmatched box may well be right. It is then a false
    alarm only in an empty scene, or if the share `least_inside` of it lies in a true box.
    """
    parts = []
    for found, scene in zip(proposed, scenes, strict=True):
        boxes, labels = found.boxes[0].numpy(), found.labels[0].numpy()
        matches = np.full(len(boxes), FALSE_ALARM)
        for label in np.unique(labels):
            is_own = labels == label
            truth = scene.boxes[scene.labels == label]
            matches[is_own] = match(boxes[is_own], truth, scene.ignored, rule.iou, rule.aspect)
        if scene.objects and not job.config.complete_boxes:
            is_stray = (box.share_inside(boxes, scene.boxes) < least_inside).all(axis=1)
            matches[is_stray & (matches == FALSE_ALARM)] = IGNORED
        parts.append((found.scores[0].numpy(), labels, matches))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
