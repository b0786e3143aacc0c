"""Have a classifier name each box that a detector or a locator finds."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.classify.exemplars import Exemplars
from hoglbp_torch.classify.region_descriptor import COARSE_SIZE
from hoglbp_torch.classify.training_photos import Photo
from hoglbp_torch.classify.verdict import UNKNOWN, Verdict
from hoglbp_torch.classify.verification import Verifier
from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log, silent
from hoglbp_torch.core.text import count_notes
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.items import Item
from hoglbp_torch.data.names import Label, positive_of
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.resize import resize
from hoglbp_torch.runs.box_crops import cut
from hoglbp_torch.task.model import BoxModel, Model
from hoglbp_torch.task.result import Objects

_MARGIN = 0.25  # of a photo's shorter side, which is added all round so that a close-up is found
_SAME_IOU = 0.85  # a photo that overlaps its object's box by this much is a crop already
_NEAR_IOU = 0.7  # that is near enough for kinds, which would lose by learning from fewer photos


class Namer:
    """Gives each box a class of a classifier's, or "unknown", with the classifier's score.

    By default a name must be confirmed by that class's training photos. The classifier's word is
    enough if there is a `threshold`, if its classes are a yes and a no, or if they are kinds.
    """

    def __init__(self, finder: BoxModel, classifier: Model, threshold: float | None) -> None:
        if not isinstance(classifier, Classifier):
            raise InputError(f"--classify takes a classifier, and not a {classifier.config.kind}")
        self.classes = list(dict.fromkeys([*classifier.classes, UNKNOWN]))
        self.pixel_range = classifier.pixel_range
        self.classifier, self.threshold = classifier, threshold
        self.verifier: Verifier | None = None

        found = _objects_in(classifier, finder)
        crops = [each.photo for each in found]
        if found and not _are_crops(found, classifier):
            _warn_of_empty_photos(found, classifier)
            self.classifier = classifier.refitted(crops)
        if threshold is not None or _is_yes_or_no(classifier):
            return

        exemplars = _exemplars_of(crops, self.classifier) if crops else classifier.network.exemplars
        if exemplars and not classifier.has_kinds:
            self.verifier = Verifier(exemplars)
        elif classifier.positive is None:
            self.threshold = self.classifier.suggested_threshold
        log.info(self._rule(has_photos=bool(crops)))

    def _rule(self, has_photos: bool) -> str:
        if not self.verifier:
            return (
                "Each box gets its likeliest class. If the classes are people, a stranger may be "
                f"named, unless training had a folder of other people called {UNKNOWN}."
            )
        if not has_photos:
            return (
                "The classifier is without its run folder, so it names only boxes that look like "
                "whole training images. Unless those were crops, give the run folder."
            )
        return (
            f"A box is {UNKNOWN} unless it closely matches the training photos of one class. "
            "To name every box, give --classify-threshold 0."
        )

    def __call__(self, item: Item, result: Objects) -> Objects:
        image = item.whole_at(self.pixel_range)
        cuts = [cut(image, corners) for corners in result["boxes"].numpy()]
        crops = [resize(each, self.classifier.size) for each in cuts]
        verdicts = self.classifier.answer_scaled(crops, self.threshold) if crops else []
        labels = [self.classes.index(name) for name in map(self._name, cuts, verdicts)]
        scores = [verdict.ranking[0][1] for verdict in verdicts]
        named = result.but(
            labels=torch.tensor(labels, dtype=torch.long), label_scores=torch.tensor(scores)
        )
        named.classes = self.classes
        return named

    def _name(self, crop: Tensor, verdict: Verdict) -> Label:
        if self.verifier:
            best = verdict.ranking[0][0]
            return best if self.verifier.confirms(crop, self.classes.index(best)) else UNKNOWN
        return verdict["label"] if verdict["label"] in self.classes else UNKNOWN  # not "borderline"


def _is_yes_or_no(classifier: Classifier) -> bool:
    """Whether its classes are like `mask` and `no-mask`, which leave no room for a stranger."""
    names = [str(name) for name in classifier.classes]
    return len(names) == 2 and positive_of(names, usual="") is not None


class _Found(NamedTuple):
    photo: Photo  # cut to its object, if it has one and is no crop already
    overlap: float | None  # the IoU of the object's box and the whole photo


def _objects_in(classifier: Classifier, finder: BoxModel) -> list[_Found]:
    found = []
    for picture, label in classifier.photos():
        image = as_image(picture, classifier.pixel_range).cpu()
        crop, overlap = _main_object(image, finder) or (image, None)
        is_crop = overlap is not None and overlap >= _SAME_IOU
        found.append(_Found(Photo(image if is_crop else crop, label), overlap))
    return found


def _main_object(image: Tensor, finder: BoxModel) -> tuple[Tensor, float] | None:
    """The crop of a photo's subject, which is large and near the middle, and its overlap."""
    height, width = image.shape[1:]
    margin = round(_MARGIN * min(height, width))
    padded = functional.pad(image, (margin,) * 4, mode="replicate")
    try:
        boxes = finder.answer_scaled([padded])[0]["boxes"].numpy()
    except InputError:  # a crop may be too small to search
        return None
    if not len(boxes):
        return None

    offsets = (box.centres(boxes) - margin) / [width, height] - 0.5
    nearness = (1 - np.hypot(*offsets.T)).clip(min=0)
    main = (box.areas(boxes) * nearness**2).argmax()
    overlap = box.iou(boxes[main, None] - margin, box.central(height, width, 1)).item()
    return cut(padded, boxes[main]).clone(), overlap


def _are_crops(found: list[_Found], classifier: Classifier) -> bool:
    """Whether it has learnt from images like the boxes. A finder often misses a tight crop."""
    overlaps = [1 if each.overlap is None else each.overlap for each in found]
    return bool(np.median(overlaps) >= (_NEAR_IOU if classifier.has_kinds else _SAME_IOU))


def _warn_of_empty_photos(found: list[_Found], classifier: Classifier) -> None:
    empty = [str(classifier.classes[each.photo.label]) for each in found if each.overlap is None]
    if empty:
        remark = "Training photos in which nothing is found, so that they are used whole"
        log.warning(*count_notes({remark: empty}))


def _exemplars_of(photos: list[Photo], classifier: Classifier) -> Exemplars:
    pictures, labels = zip(*photos, strict=True)
    crops = Crops(pictures, COARSE_SIZE, Joined(), classifier.backend, silent)
    numbers = torch.tensor(labels, device=classifier.device)
    return Exemplars.chosen_from(crops, numbers, None, False, classifier.backend)
