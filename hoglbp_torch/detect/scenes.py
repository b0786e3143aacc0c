"""Training scenes: read and check them, and set aside the boxes that would do harm."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data.fingerprints import fingerprint
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.streams import batched, read_ahead
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.features.resize import resize

# For each reason to leave a box out, the number of the image or crop of each such box.
Skipped = dict[str, list[int]]

_LEAST_SIDE = 4  # of a box's longer side, in pixels
_LEAST_INSIDE = 0.4


@dataclass(frozen=True)
class Scene:
    """An image that is fetched when needed. A crop shows its one object and no background."""

    read: Callable[[], Tensor]
    size: tuple[int, int]
    boxes: NDArray = field(default_factory=lambda: np.empty((0, 4)))
    labels: NDArray = field(default_factory=lambda: np.empty(0, int))
    ignored: NDArray = field(default_factory=lambda: np.empty((0, 4)))
    is_crop: bool = False
    fingerprint: tuple = ()

    def keeping(self, wanted: NDArray) -> "Scene":
        """The other boxes become background."""
        return replace(self, boxes=self.boxes[wanted], labels=self.labels[wanted])

    def ignoring(self, unusable: NDArray) -> "Scene":
        """Some boxes become neither objects nor background."""
        ignored = np.vstack([self.ignored, box.regions(self.boxes[unusable])])
        return replace(self.keeping(~unusable), ignored=ignored)


def gather(
    config: DetectorConfig,
    images: Sequence[Any],
    marks: Sequence[tuple[Any, NDArray, Any]],
    crops: Sequence[Any],
    progress: Progress,
) -> tuple[list[Scene], Skipped]:
    """Read every image, before any training. Scenes come first, and then crops.

    `marks` has each image's boxes, their classes' numbers, and its ignored regions.
    """

    def fetch(index: int) -> Tensor:
        return as_image(images[index] if index < len(images) else crops[index - len(images)]).cpu()

    # Templates go through the scenes again and again, so some stay decoded.
    room = 500_000_000 if config.method == "template" else 0
    scenes: list[Scene] = []
    skipped: Skipped = defaultdict(list)
    total = len(images) + len(crops)
    images_read = read_ahead(lambda index: (x := fetch(index), fingerprint(x)), range(total))
    for index, (image, record) in enumerate(counted(images_read, total, "Reading", progress)):
        room -= image.numel()
        read = partial(as_image, image) if room > 0 else partial(fetch, index)
        size = image.shape[1], image.shape[2]
        if index < len(images):
            boxes, labels, ignored = marks[index]
            scene = Scene(
                read, size, box.as_boxes(boxes), labels, box.regions(box.as_boxes(ignored))
            )
        else:
            scene = Scene(
                read, size, box.central(*size, config.crop_fill), np.zeros(1, int), is_crop=True
            )

        faults = _faults(scene)
        for fault in faults[faults != ""]:
            skipped[fault].append(index)
        scene = scene.keeping(faults != "repeated").ignoring(faults[faults != "repeated"] != "")
        boxes = box.with_aspect(scene.boxes, config.scoring.aspect)
        scenes.append(replace(scene, boxes=boxes, fingerprint=record))
    require_objects(scenes, skipped)
    return scenes, skipped


def _faults(scene: Scene) -> NDArray:
    faults = box.faults(scene.boxes, *scene.size, scene.labels)
    inside = box.areas(box.clipped(scene.boxes, *scene.size))
    cut = inside < _LEAST_INSIDE * box.areas(scene.boxes)
    faults[(faults == "") & cut] = "largely outside the image"
    faults[(faults == "") & (box.sizes(scene.boxes).max(axis=1) < _LEAST_SIDE)] = "tiny"
    return faults


def require_objects(scenes: Sequence[Scene], skipped: Skipped) -> None:
    if not any(len(scene.boxes) for scene in scenes):
        reasons = ", ".join(f"{len(where)} {fault}" for fault, where in skipped.items() if where)
        raise InputError(f"there is no box or crop to learn from{f' ({reasons})' * bool(reasons)}")


def with_background(scenes: list[Scene], seed: int, count: int = 40) -> list[Scene]:
    """If all are crops, add patchworks of their quarters, each turned at random."""
    if not all(scene.is_crop for scene in scenes):
        return scenes
    rng, side = np.random.default_rng(seed), 48

    def patch() -> Tensor:
        image = resize(scenes[int(rng.integers(len(scenes)))].read(), (2 * side, 2 * side))
        top, left = rng.integers(2, size=2) * side
        quarter = image[:, top : top + side, left : left + side].expand(3, -1, -1)
        return quarter.rot90(int(rng.integers(4)), (1, 2))

    rows = (torch.cat([patch() for _ in range(8)], dim=2) for _ in range(8 * count))
    collages = (torch.cat(some, dim=1) for some in batched(rows, 8))
    return scenes + [Scene(partial(as_image, each), (8 * side, 8 * side)) for each in collages]
