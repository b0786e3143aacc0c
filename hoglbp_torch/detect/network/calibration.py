"""Shift each class's scores, so that a threshold of 0.5 gives the right counts."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.network.scanner import Scanner
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.detect.settings import DetectorConfig
from hoglbp_torch.task.ranking import FALSE_ALARM, match

_THRESHOLDS = np.arange(0.1, 0.75, 0.01)
_USUAL = 0.42  # suits new photos, where the training scenes leave the choice open
_MOST_PIXELS = 100_000_000


@torch.no_grad()
def calibrate(
    scanner: Scanner, scenes: Sequence[Scene], config: DetectorConfig, progress: Progress
) -> None:
    classes, bias = len(scanner.perceptron.bias) - 4, scanner.perceptron.bias
    chosen = _sample(scenes, scanner.scales.zoom, config.seed)
    hits, alarms = np.zeros((2, classes, len(_THRESHOLDS)))
    objects = np.zeros(classes)
    images = counted(
        read_ahead(lambda scene: scene.read(), chosen), len(chosen), "Calibrating", progress
    )
    for scene, image in zip(chosen, images, strict=True):
        [found] = scanner.propose([image.to(bias.device)], config)
        found = found.take(found.scores >= _THRESHOLDS[0]).suppressed(config)
        for label in np.union1d(found.labels, scene.labels):
            own, truth = found.take(found.labels == label), scene.boxes[scene.labels == label]
            # Only counts matter here, so a box need not be exact.
            matched = match(own.boxes, truth, scene.ignored, iou=0.3)
            above = own.scores[:, None] >= _THRESHOLDS
            objects[label] += len(truth)
            hits[label] += above[matched >= 0].sum(axis=0)
            if config.complete_boxes or not len(scene.boxes):
                alarms[label] += above[matched == FALSE_ALARM].sum(axis=0)

    thresholds = _best_thresholds(objects[:, None] - hits, alarms, objects)
    bias[:classes] -= torch.from_numpy(thresholds).logit().to(bias)


def _best_thresholds(misses: NDArray, alarms: NDArray, objects: NDArray) -> NDArray:
    """The fewest mistakes, with the error in the count weighing double, near the usual value."""
    mistakes = misses + alarms + 2 * np.abs(misses - alarms)
    caution = (10 + objects[:, None] / 4) * np.abs(_THRESHOLDS - _USUAL)
    return _THRESHOLDS[(mistakes + caution).argmin(axis=1)]


def _sample(scenes: Sequence[Scene], zoom: float, seed: int) -> list[Scene]:
    """Scenes at random, as many as are soon searched."""
    whole = [scene for scene in scenes if not scene.is_crop]
    whole = [whole[index] for index in np.random.default_rng(seed).permutation(len(whole))]
    pixels = np.cumsum([scene.size[0] * scene.size[1] * max(zoom, 1) ** 2 for scene in whole])
    return whole[: np.searchsorted(pixels, _MOST_PIXELS) + 1]
