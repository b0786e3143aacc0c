"""Read the training images, and set aside the boxes that would do harm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from hoglbp_torch import boxes as box
from hoglbp_torch.config import DetectorConfig
from hoglbp_torch.convert import Picture, as_image
from hoglbp_torch.errors import InputError
from hoglbp_torch.models.detector.scenes import Scene
from hoglbp_torch.models.detector.templates import Templates
from hoglbp_torch.progress import Progress, counted
from hoglbp_torch.streams import read_ahead

# For each reason to leave a box out, the number of the image or crop of each such box.
Skipped = dict[str, list[int]]

_KEPT_BYTES = 500_000_000  # decoded images kept between passes
_LEAST_SIDE = 6


def gather(
    config: DetectorConfig,
    images: Sequence[Picture],
    boxes: Sequence[Any],
    ignored: Sequence[Any] | None,
    crops: Sequence[Picture],
    progress: Progress,
) -> tuple[list[Scene], Skipped]:
    """Read and check every image, before any training. Scenes come first, and then crops."""
    ignored = [()] * len(images) if ignored is None else ignored
    if not len(images) == len(boxes) == len(ignored):
        raise InputError(f"give one list of boxes for each of the {len(images)} images")

    def fetch(index: int) -> Tensor:
        return as_image(images[index] if index < len(images) else crops[index - len(images)])

    scenes: list[Scene] = []
    skipped: Skipped = defaultdict(list)
    kept, total = 0, len(images) + len(crops)
    reading = counted(read_ahead(fetch, range(total), 4), total, "Reading", progress)
    for index, image in enumerate(reading):
        kept += image.numel()
        read = partial(as_image, image) if kept < _KEPT_BYTES else partial(fetch, index)
        height, width = image.shape[1:]
        if index < len(images):
            scene = Scene(
                read, box.as_boxes(boxes[index]), box.regions(box.as_boxes(ignored[index]))
            )
        else:
            scene = Scene(read, box.central(height, width, config.crop_fill), is_crop=True)
        faults = box.faults(scene.boxes, height, width)
        with np.errstate(all="ignore"):
            inside = box.sizes(box.clipped(scene.boxes, height, width)) / box.sizes(scene.boxes)
            faults[(faults == "") & (inside.prod(axis=1) < 0.6)] = "largely outside the image"
            faults[(faults == "") & (box.sizes(scene.boxes).min(axis=1) < _LEAST_SIDE)] = "tiny"
        for fault in faults[faults != ""]:
            skipped[fault].append(index)
        scene = replace(scene, boxes=scene.boxes[faults != "repeated"])
        scene = scene.ignoring(faults[faults != "repeated"] != "")
        scenes.append(replace(scene, boxes=box.with_aspect(scene.boxes, config.scoring.aspect)))
    return scenes, skipped


def set_misfits_aside(
    scenes: list[Scene], templates: Templates, smallest: int, skipped: Skipped
) -> None:
    """Ignore boxes that no template could frame, or that are far smaller than it will look for."""
    for index, scene in enumerate(scenes):
        stretch = box.sizes(scene.boxes) / templates.shapes[templates.nearest_shape(scene.boxes)]
        odd = np.abs(np.log(stretch[:, 0] / stretch[:, 1])) > np.log(2.2)
        heights = np.sqrt(stretch.prod(axis=1)) * templates.shapes[:, 1].max()
        tiny = ~odd & (heights < 0.7 * smallest)
        skipped["oddly shaped"] += [index] * odd.sum()
        skipped["tiny"] += [index] * tiny.sum()
        scenes[index] = scene.ignoring(odd | tiny)


def require_objects(scenes: Sequence[Scene], skipped: Skipped) -> None:
    if not any(len(scene.boxes) for scene in scenes):
        reasons = ", ".join(f"{len(where)} {fault}" for fault, where in skipped.items() if where)
        raise InputError(f"there is no box or crop to learn from{f' ({reasons})' * bool(reasons)}")
