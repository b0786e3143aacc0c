"""What can be done with each box of a result: save its crop, or have a classifier name it."""

import io
import re
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.progress import log
from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.items import Item
from hoglbp_torch.features.resize import resize
from hoglbp_torch.task.result import Objects

UNKNOWN = "unknown"
_WHOLE = np.array([0.0, 0, 1, 1])
_FRAMINGS_STUDIED = 24
_SHIFTS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, -1, -1]]) * 0.05  # across, down and closer
_STRICTEST_REFRAMED = 0.95


def cut(image: Tensor, corners: NDArray) -> Tensor:
    """The whole pixels nearest a box, and at least one."""
    height, width = image.shape[1:]
    x1, y1, x2, y2 = box.clipped(corners.round(), height, width).astype(int).tolist()
    x1, y1 = min(x1, width - 1), min(y1, height - 1)
    return image[:, y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]


def save_crops(folder: Path, item: Item, result: Objects) -> None:
    """Each in the folder of its class. A file that holds another picture keeps its name."""
    frame = "" if result.frame is None else f"-frame{result.frame}"
    numbers = result["ids"].tolist() if "ids" in result else range(1, len(result.names) + 1)
    image = item.whole()
    for number, corners, name in zip(numbers, result["boxes"].numpy(), result.names, strict=True):
        content = io.BytesIO()
        to_pil(cut(image, corners)).save(content, "PNG", compress_level=1)
        stem = f"{Path(str(result.source)).stem}{frame}-{number}"
        for attempt in count(1):
            path = folder / _folder_name(name) / f"{stem}{f'-{attempt}' * (attempt > 1)}.png"
            if not path.exists():
                with atomic_file(path, durable=False) as file:
                    file.write(content.getvalue())
            if path.is_file() and path.read_bytes() == content.getvalue():
                break


def _folder_name(name: object) -> str:
    """A class's name can hold anything, and must not lead out of the folder."""
    return re.sub(r'^[.\s]|[.\s]$|[\x00-\x1f<>:"/\\|?*]', "_", str(name)[:100]) or "_"


class Namer:
    """Gives each box the class that a classifier sees in it, or "unknown"."""

    def __init__(self, finder: Any, classifier: Any, threshold: float | None) -> None:
        if classifier.config.kind != "classifier":
            raise InputError(f"--classify takes a classifier, and not a {classifier.config.kind}")
        self.classifier = classifier
        self.classes = list(dict.fromkeys([*classifier.classes, UNKNOWN]))
        usual = classifier.suggested_threshold if classifier.positive is None else None
        if usual and len(self.classes) == 3 and UNKNOWN not in classifier.classes:
            log.warning(
                "With two classes, a stranger looks like one of them. "
                f"Train with a third folder, such as {UNKNOWN}/ with some strangers."
            )
        self.framings = _WHOLE[None]
        if (framing := _framing(finder, classifier)) is not None:
            # A box only roughly tells how the photo would be framed: try several, and ask less.
            self.framings = np.vstack([framing, framing + _SHIFTS, framing - _SHIFTS])
            usual = usual and min(usual, _STRICTEST_REFRAMED)
        self.threshold = usual if threshold is None else threshold

    def __call__(self, item: Item, result: Objects) -> Objects:
        image, labels, scores = item.whole(), [], []
        for corners in result["boxes"].numpy():
            label, score = self._name(image, corners)
            labels.append(self.classes.index(label))
            scores.append(score)
        named = result.but(
            labels=torch.tensor(labels, dtype=torch.long), label_scores=torch.tensor(scores)
        )
        named.classes = self.classes
        return named

    def _name(self, image: Tensor, corners: NDArray) -> tuple[Any, float]:
        views = np.tile(corners[:2], 2) + np.tile(corners[2:] - corners[:2], 2) * self.framings
        crops = [resize(cut(image, view), self.classifier.size) for view in views]
        verdict = max(self.classifier(crops, self.threshold), key=_sureness)
        return verdict["label"] if verdict["label"] in self.classes else UNKNOWN, _sureness(verdict)


def _sureness(verdict: Any) -> float:
    return 1 - verdict["score"] if verdict["label"] == verdict.negative else verdict["score"]


def _framing(finder: Any, classifier: Any) -> NDArray | None:
    """Where a training image's corners lie, in units of the box that the finder puts in it.

    A classifier that learnt from portraits must be shown as much round a face. None means that it
    learnt from the boxes themselves, as `--crop` saves them.
    """
    samples = classifier.data.train if classifier.data else []
    framings, chosen = [], samples[:: len(samples) // _FRAMINGS_STUDIED + 1]
    for sample in chosen:
        try:
            image = read_image(sample)
            boxes = finder([image])[0]["boxes"].numpy()
        except InputError:
            continue
        if len(boxes):
            own, (height, width) = boxes[box.areas(boxes).argmax(), None], image.shape[1:]
            framings.append(
                ([0, 0, width, height] - np.tile(own[0, :2], 2)) / np.tile(box.sizes(own)[0], 2)
            )
    if len(framings) <= len(chosen) / 2:
        return None
    usual = np.median(framings, axis=0)
    return None if np.abs(usual - _WHOLE).max() < 0.12 else usual
