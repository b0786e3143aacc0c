"""Teach a detector in short lessons, each of which goes on from the last one's weights."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.data.editing.shapes import Shape, overlaps
from hoglbp_torch.detect.detector import Detector
from hoglbp_torch.detect.detector_config import DetectorConfig, NetworkSettings
from hoglbp_torch.detect.going_on import with_shape_of
from hoglbp_torch.detect.network.scales import size_of
from hoglbp_torch.detect.network.schedule import usual_steps
from hoglbp_torch.labelling.teacher import Dispute, Example, Guess, Pupil, Teacher
from hoglbp_torch.task.model import Model

_STEPS = 200  # in a lesson
_LEAST_SIZE = 40  # pixels; photos are shrunk as long as their small objects stay so large
_MOST_PIXELS = 40_000_000  # in a lesson's photos, once they are shrunk
_LEAST_SCORE = 0.15  # of a box that the model considers at all
_FIRM_SCORE = 0.6
_NEAR, _SAME_OBJECT = 0.3, 0.6  # as the IoU of two boxes


class BoxTeacher(Teacher):
    photos_a_lesson = 40

    def lesson(
        self, pupil: Pupil | None, examples: Sequence[Example], news: int, progress: Progress
    ) -> Pupil | None:
        objects = [each for example in examples for each in example.shapes if not each.is_ignored]
        if not objects:
            return None
        small = np.percentile(size_of(box.as_boxes([each.box for each in objects])), 3)
        shrink = 2 ** max(math.floor(math.log2(max(small, 1) / _LEAST_SIZE)), 0)

        images, annotations = [], []
        for example in [*examples[: min(news, 2)], *examples]:  # the newest count twice
            with suppress(InputError):  # a damaged photo is reported when it is opened
                image, zoom = self.photos.read(example.path, shrink)
                images.append(image)
                annotations.append([_as_annotation(each, zoom) for each in example.shapes])
            if sum(each[0].numel() for each in images) > _MOST_PIXELS and any(annotations):
                break

        steps = pupil.steps if pupil else 0
        config = DetectorConfig(seed=steps, network=NetworkSettings(steps=_STEPS))
        start = pupil.model if pupil and _can_go_on(pupil.model, config) else None
        classes = {each.label: each.label for own in annotations for each in own if not each.ignore}
        model = Detector(config, self.backend).to(self.device)
        model.fit_annotated(images, annotations, (), classes, None, start, progress, None)
        return Pupil(model, shrink, steps + _STEPS)

    def needs_practice(self, pupil: Pupil, objects: int) -> bool:
        return pupil.steps < usual_steps(NetworkSettings(), objects)

    def guess(self, pupil: Pupil, path: Path) -> Guess:
        """Its doubt is the share of the boxes that score near the threshold."""
        threshold = pupil.model.default_threshold or 0.5
        found = self._find(pupil, path)
        scores = np.array([each.score for each in found], float)
        doubt = np.exp(-(((scores - threshold) / 0.15) ** 2)).sum() / (len(found) + 2)
        return Guess([each for each in found if (each.score or 0) >= threshold], float(doubt))

    def _find(self, pupil: Pupil, path: Path) -> list[Shape]:
        image, zoom = self.photos.read(path, pupil.shrink)
        [result] = pupil.model.answer_scaled([image], _LEAST_SCORE)
        objects = result.objects
        assert objects is not None
        boxes = (objects["boxes"].double() / zoom).round(decimals=1).tolist()
        rows = zip(objects.names, boxes, objects["scores"].tolist(), strict=True)
        return [Shape(str(name), tuple(each), score=round(score, 3)) for name, each, score in rows]

    def disputes(
        self, pupil: Pupil, examples: Sequence[Example], progress: Progress
    ) -> Iterator[Dispute]:
        """The model has learnt these photos, so it differs only where the others overrule them."""
        for photo, path, shapes in counted(examples, len(examples), "Checking", progress):
            with suppress(InputError):
                found = self._find(pupil, path)
                known = [each for each in shapes if each.label in pupil.model.classes]
                yield from _firm_boxes(photo, found, shapes)
                yield from _unseen_boxes(photo, found, known)


def _firm_boxes(photo: str, found: list[Shape], checked: list[Shape]) -> Iterator[Dispute]:
    """Where the model is sure of an object that has no box, or that has another class."""
    for guess, shared in zip(found, overlaps(found, checked), strict=True):
        score = guess.score or 0
        near = [shape for shape, iou in zip(checked, shared, strict=True) if iou >= _NEAR]
        if score < _FIRM_SCORE or any(
            each.is_ignored or each.label == guess.label for each in near
        ):
            continue
        if not near:
            yield Dispute(photo, f"{guess.label} without a box", score, guess.label, guess.box)
        elif shared.max() >= _SAME_OBJECT:
            shape = checked[shared.argmax()]
            yield Dispute(
                photo, f"{shape.label} that looks like {guess.label}", score, shape.label, shape.box
            )


def _unseen_boxes(photo: str, found: list[Shape], checked: list[Shape]) -> Iterator[Dispute]:
    """Boxes in which the model sees nothing. If it misses many, that says more of the model."""
    best = overlaps(checked, found).max(axis=1, initial=0)
    unseen = [each for each, iou in zip(checked, best, strict=True) if iou < _NEAR]
    if len(unseen) <= max(len(checked) / 4, 1):
        for shape in unseen:
            if not shape.is_ignored:
                yield Dispute(
                    photo, f"{shape.label} that it cannot see", 0.5, shape.label, shape.box
                )


def _as_annotation(shape: Shape, zoom: float) -> Annotation:
    return Annotation(shape.label, [zoom * value for value in shape.box], shape.is_ignored)


def _can_go_on(model: Model, config: DetectorConfig) -> bool:
    """A model that the user gave may be a template or a locator, which can only propose."""
    try:
        with_shape_of(model, config)
    except InputError:
        return False
    return True
