"""Shift each class's scores, so that a threshold of 0.5 gives the right counts."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.candidates import Candidates
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.network.scanner import Scanner
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.task.ranking import FALSE_ALARM, match

_THRESHOLDS = np.arange(0.1, 0.75, 0.01)
_USUAL = 0.42  # suits new photos, where the training scenes leave the choice open
_REACHES = (0.4, 0.3, 0.2, 0.15, 0.1, 0.05)  # how far a logit may move in each round
_MOST_PIXELS = 100_000_000


@torch.no_grad()
def calibrate(
    scanner: Scanner, scenes: Sequence[Scene], config: DetectorConfig, progress: Progress
) -> None:
    classes, bias = len(scanner.perceptron.bias) - 4, scanner.perceptron.bias
    chosen = _sample(scenes, scanner.scales.zoom, config.seed)
    images = read_ahead(lambda scene: scene.read(), chosen)
    proposed = []
    for image in counted(images, len(chosen), "Calibrating", progress):
        found = Candidates.of(scanner.propose(upload(image[None], bias.device), config))
        proposed.append(found.take(found.scores >= _THRESHOLDS[0]))

    # A shift also changes which class wins an object, so several classes move in small steps.
    cuts = np.full(classes, _logit(_USUAL))
    for reach in _REACHES if classes > 1 else [np.inf]:
        best = _best_thresholds(*_mistakes(proposed, chosen, cuts, config))
        cuts += (_logit(best) - cuts).clip(-reach, reach)
    bias[:classes] -= torch.from_numpy(cuts.astype(np.float32)).to(bias.device)


def _mistakes(
    proposed: Sequence[Candidates], scenes: Sequence[Scene], cuts: NDArray, config: DetectorConfig
) -> tuple[NDArray, NDArray, NDArray]:
    """Each class's misses and false alarms at each threshold, and its number of objects.

    The classes compete for an object with their logits lowered by `cuts`.
    """
    hits, alarms = np.zeros((2, len(cuts), len(_THRESHOLDS)))
    objects = np.zeros(len(cuts))
    for scene, found in zip(scenes, proposed, strict=True):
        shifted = 1 / (1 + np.exp(cuts[found.labels] - _logit(found.scores)))
        found = found._replace(scores=shifted).suppressed(config)
        for label in np.union1d(found.labels, scene.labels):
            own, truth = found.take(found.labels == label), scene.boxes[scene.labels == label]
            # Only counts matter here, so a box need not be exact.
            matched = match(own.boxes, truth, scene.ignored, iou=0.3)
            above = _logit(own.scores[:, None]) + cuts[label] >= _logit(_THRESHOLDS)
            objects[label] += len(truth)
            hits[label] += above[matched >= 0].sum(axis=0)
            if config.complete_boxes or not len(scene.boxes):
                alarms[label] += above[matched == FALSE_ALARM].sum(axis=0)
    return objects[:, None] - hits, alarms, objects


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


def _logit(scores: NDArray | float) -> NDArray:
    scores = np.clip(scores, 1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores))
