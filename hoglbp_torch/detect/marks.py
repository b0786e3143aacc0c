"""From the boxes and labels that a caller gives to classes and numbered boxes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.boxed import Boxed
from hoglbp_torch.data.labels import in_order, plain_labels
from hoglbp_torch.detect.detector_config import DetectorConfig


class Marked(NamedTuple):
    classes: list[Any]
    images: Sequence[Any]
    marks: list[tuple[NDArray, NDArray, Any]]  # each image's boxes, class numbers, ignored regions
    crops: Sequence[Any]


def choose_classes(present: Sequence[Any], config: DetectorConfig) -> dict[Any, Any]:
    """For each label in the data that is to be learnt, its class. "" is a box without a class."""
    named = in_order(label for label in present if label != "")
    chosen = named
    if config.classes and named:
        chosen = [_find(name, named) for name in config.classes]
    classes = {label: label for label in chosen}
    if "" in present or not classes:
        only = chosen or list(config.classes or [config.unnamed])
        if len(only) > 1:
            raise InputError(
                "some boxes or crops have no class, so they could be of any of "
                f"{', '.join(map(str, only[:30]))}: give --class with the one that they show"
            )
        classes[""] = only[0]
    return classes


def _find(name: str, labels: Sequence[Any]) -> Any:
    spellings = {str(label): label for label in labels}
    if (found := names.find_name(name, list(spellings))) is None:
        known = ", ".join(list(spellings)[:30])
        raise InputError(f"no box is of the class {name}: give --class with some of {known}")
    return spellings[found]


def read_marks(
    config: DetectorConfig,
    images: Sequence[Any],
    boxes: Sequence[Any] | None,
    labels: Sequence[Any] | None,
    ignored: Sequence[Any] | None,
    crops: Sequence[Any],
) -> Marked:
    if boxes is None and all(isinstance(image, Boxed) for image in images):
        crops = [*crops, *(sample for sample in images if sample.is_crop)]
        images = [sample for sample in images if not sample.is_crop]
        boxes, labels = [each.boxes for each in images], [each.labels for each in images]
        ignored = [each.ignored for each in images]
    boxes = [] if boxes is None else boxes
    for name, given in ("boxes", boxes), ("labels", labels), ("ignored regions", ignored):
        if given is not None and len(given) != len(images):
            raise InputError(f"give one list of {name} for each of the {len(images)} images")

    corners = [box.as_boxes(each) for each in boxes]
    if labels is None:
        labels = [[""] * len(each) for each in corners]
    labels = [plain_labels(each) for each in labels]
    for index, (some, named) in enumerate(zip(corners, labels, strict=True)):
        if len(some) != len(named):
            raise InputError(f"image {index} has {len(some)} boxes but {len(named)} labels")

    present = plain_labels({label for each in labels for label in each if label != ""})
    has_unnamed = len(crops) > 0 or any("" in each for each in labels)
    class_of = choose_classes(present + [""] * has_unnamed, config)
    classes = list(dict.fromkeys(class_of.values()))
    numbers = {label: classes.index(name) for label, name in class_of.items()}

    marks = []
    for index, (some, named) in enumerate(zip(corners, labels, strict=True)):
        numbered = np.array([numbers.get(label, -1) for label in named], int)
        regions = () if ignored is None else ignored[index]
        marks.append((some[numbered >= 0], numbered[numbered >= 0], regions))
    return Marked(classes, images, marks, crops)
