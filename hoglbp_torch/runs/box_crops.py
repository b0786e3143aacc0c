"""What can be done with each box of a result: save its crop, or have a classifier name it."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.verdict import UNKNOWN, Verdict
from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.data.images import read_image, to_pil
from hoglbp_torch.data.inputs import common_folder, folders_of
from hoglbp_torch.data.items import Item
from hoglbp_torch.data.marks import Kind, Mark, digest, own_file, write_png
from hoglbp_torch.data.paths import clipped_name, folded
from hoglbp_torch.features.resize import resize
from hoglbp_torch.task.model import BoxModel, Model
from hoglbp_torch.task.result import Objects

# A framing is the part of an image that is cut out, in units of a box. This is the box itself.
_WHOLE = np.array([0.0, 0, 1, 1])
_FRAMINGS_STUDIED = 24
_SHIFTS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, -1, -1]]) * 0.05  # across, down and closer
_STRICTEST_REFRAMED = 0.95

# What some file system forbids in a name, and the start of a name that is reserved or hidden.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^[.\s]|[.\s]$'
    r"|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)|__macosx|@eadir)",
    re.IGNORECASE,
)
_LONGEST_NAME = 200  # in bytes, which leaves room for numbers within the usual limit of 255


def cut(image: Tensor, corners: NDArray) -> Tensor:
    """The whole pixels nearest a box, and at least one."""
    height, width = image.shape[1:]
    x1, y1, x2, y2 = box.clipped(corners.round(), height, width).astype(int).tolist()
    x1, y1 = min(x1, width - 1), min(y1, height - 1)
    return image[:, y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]


class CropFolder:
    """Saves each box under its class, and there in its photo's subfolder. It replaces no file."""

    def __init__(self, folder: Path, inputs: Sequence[str | Path], classes: Sequence[str]) -> None:
        if folder.is_file():
            raise InputError(f"--crop {folder} is a file: name a folder")
        self.folder = folder
        self.base = common_folder(inputs)
        self.class_folders = _folder_names(classes)
        real_inputs = [Path(each).resolve() for each in folders_of(inputs)]
        self._around_inputs = {above for each in real_inputs for above in (each, *each.parents)}

    def save(self, item: Item, result: Objects) -> None:
        source = Path(os.path.relpath(str(result.source), self.base))
        stem = clipped_name(source.stem, _LONGEST_NAME)
        if result.frame is not None:
            stem += f"-frame{result.frame}"
        boxes = result["boxes"].numpy()
        numbers = result["ids"].tolist() if "ids" in result else range(1, len(boxes) + 1)
        image = item.whole()
        for number, corners, name in zip(numbers, boxes, result.names, strict=True):
            class_folder = self.class_folders[str(name)]
            folder = self.folder / class_folder / source.parent
            crop = cut(image, corners).cpu().expand(3, -1, -1)
            if path := _free_path(folder, f"{stem}-{number}", crop):
                mark = Mark(Kind.CROP, digest(self._place(path)), digest(class_folder))
                with own_file(path) as file:
                    write_png(to_pil(crop), file, mark)

    def _place(self, path: Path) -> str:
        """A crop's path from the nearest folder that also holds an input."""
        path = path.resolve()
        shared = (above for above in path.parents if above in self._around_inputs)
        return path.relative_to(next(shared, path.anchor)).as_posix()


def _folder_names(classes: Sequence[str]) -> dict[str, str]:
    """A folder's name for each class. It is safe on any system, and no other class shares it."""
    safe = {name: _UNSAFE.sub("_", clipped_name(name, _LONGEST_NAME)) or "_" for name in classes}
    uses = Counter(map(folded, safe.values()))
    return {
        name: folder if uses[folded(folder)] == 1 else f"{folder}-{digest(name)[:6]}"
        for name, folder in safe.items()
    }


def _free_path(folder: Path, stem: str, crop: Tensor) -> Path | None:
    """The first of stem.png, stem-2.png, ... that is free. None if the crop is already there."""
    for attempt in count(1):
        path = folder / (f"{stem}.png" if attempt == 1 else f"{stem}-{attempt}.png")
        if not os.path.lexists(path):
            break
        with suppress(InputError):
            if read_image(path).equal(crop):
                return None
    return path


class Namer:
    """Gives each box the class that a classifier sees in it, or "unknown"."""

    def __init__(self, finder: BoxModel, classifier: Model, threshold: float | None) -> None:
        if not isinstance(classifier, Classifier):
            raise InputError(f"--classify takes a classifier, and not a {classifier.config.kind}")
        self.classifier = classifier
        self.classes = list(dict.fromkeys([*classifier.classes, UNKNOWN]))
        suggested = classifier.suggested_threshold if classifier.positive is None else None
        if suggested and len(classifier.classes) == 2 and UNKNOWN not in classifier.classes:
            log.warning(
                "With two classes, a stranger looks like one of them. "
                f"Train with a third folder, such as {UNKNOWN}/ with some strangers."
            )

        framing = _usual_framing(finder, classifier)
        if framing is None:
            self.framings = _WHOLE[None]
        else:
            # A box only roughly tells how a photo would be framed. The classifier is tried on
            # seven crops of different margins, and its highest score is used.
            self.framings = np.vstack([framing, framing + _SHIFTS, framing - _SHIFTS])
            if suggested:
                suggested = min(suggested, _STRICTEST_REFRAMED)
        self.threshold = suggested if threshold is None else threshold

    def __call__(self, item: Item, result: Objects) -> Objects:
        image = item.whole_at(self.classifier.pixel_range)
        verdicts = [self._classify(image, corners) for corners in result["boxes"].numpy()]
        names = [each["label"] if each["label"] in self.classes else UNKNOWN for each in verdicts]
        labels = torch.tensor([self.classes.index(name) for name in names], dtype=torch.long)
        scores = torch.tensor([_confidence(verdict) for verdict in verdicts])
        named = result.but(labels=labels, label_scores=scores)
        named.classes = self.classes
        return named

    def _classify(self, image: Tensor, corners: NDArray) -> Verdict:
        origin, size = np.tile(corners[:2], 2), np.tile(corners[2:] - corners[:2], 2)
        views = origin + size * self.framings
        crops = [resize(cut(image, view), self.classifier.size) for view in views]
        return max(self.classifier.answer_scaled(crops, self.threshold), key=_confidence)


def _confidence(verdict: Verdict) -> float:
    """The score of the class that it names."""
    return 1 - verdict["score"] if verdict["label"] == verdict.negative else verdict["score"]


def _usual_framing(finder: BoxModel, classifier: Classifier) -> NDArray | None:
    """Where a training image's corners lie, in units of the box that the finder puts in it.

    A classifier that learnt from portraits must be shown as much round a face. None means that it
    learnt from the boxes themselves, as `--crop` saves them.
    """
    samples = classifier.data.train if classifier.data else []
    studied = samples[:: len(samples) // _FRAMINGS_STUDIED + 1]
    framings = []
    for sample in studied:
        try:
            image = read_image(sample, finder.pixel_range)
            boxes = finder.answer_scaled([image])[0]["boxes"].numpy()
        except InputError:
            continue
        if len(boxes):
            largest = boxes[box.areas(boxes).argmax()]
            origin, size = np.tile(largest[:2], 2), np.tile(largest[2:] - largest[:2], 2)
            height, width = image.shape[1:]
            framings.append(([0, 0, width, height] - origin) / size)
    if len(framings) <= len(studied) / 2:
        return None
    usual = np.median(framings, axis=0)
    return None if np.abs(usual - _WHOLE).max() < 0.12 else usual
