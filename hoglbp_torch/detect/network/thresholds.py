"""Find the threshold at which each class's boxes give the right counts in the training scenes."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.detect.detector_config import ScoringSettings
from hoglbp_torch.detect.matching import match_in_scenes, propose_in_scenes
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.task.ranking import FALSE_ALARM

_THRESHOLDS = np.arange(0.1, 0.75, 0.01)
_USUAL = 0.42  # suits new photos, where the training scenes leave the choice open
_REACHES = (0.4, 0.3, 0.2, 0.15, 0.1, 0.05)  # how far a logit may move in each round
_LOOSE_MATCH = ScoringSettings(iou=0.3)  # only counts matter here, so a box need not be exact
_MOST_PIXELS = 100_000_000


def choose_thresholds(
    method: Method, scenes: Sequence[Scene], scales: Scales, job: TrainingJob
) -> NDArray:
    """Each class's best threshold, as a logit."""
    scenes = _sample(scenes, scales.zoom, job.config.seed)
    proposed = [each.of_image(0, _THRESHOLDS[0]) for each in propose_in_scenes(method, scenes, job)]

    # A threshold also changes which class wins an object, so several classes move in small steps.
    logits = np.full(len(job.classes), _logit(_USUAL))
    reaches = _REACHES if len(logits) > 1 else (math.inf,)
    for reach in reaches:
        best = _best_thresholds(proposed, scenes, logits, job)
        logits += (_logit(best) - logits).clip(-reach, reach)
    return logits


def _best_thresholds(
    proposed: Sequence[Proposals], scenes: Sequence[Scene], logits: NDArray, job: TrainingJob
) -> NDArray:
    """Each class's best threshold, while the classes compete with their logits less `logits`."""

    def shifted(found: Proposals) -> Proposals:
        lowered = found.scores.logit(eps=1e-7) - torch.from_numpy(logits)[found.labels]
        return found._replace(scores=lowered.sigmoid().float())

    found = match_in_scenes(map(shifted, proposed), scenes, job, _LOOSE_MATCH, math.inf)
    true_labels = np.concatenate([scene.labels for scene in scenes])
    best = []
    for label, logit in enumerate(logits):
        is_own = found.labels == label
        is_above = _logit(found.scores[is_own, None]) + logit >= _logit(_THRESHOLDS)
        objects = np.count_nonzero(true_labels == label)
        misses = objects - is_above[found.matches[is_own] >= 0].sum(axis=0)
        alarms = is_above[found.matches[is_own] == FALSE_ALARM].sum(axis=0)

        mistakes = misses + alarms + 2 * np.abs(misses - alarms)  # a wrong count weighs double
        pull_to_usual = (10 + objects / 4) * np.abs(_THRESHOLDS - _USUAL)
        best.append(_THRESHOLDS[(mistakes + pull_to_usual).argmin()])
    return np.array(best)


def _sample(scenes: Sequence[Scene], zoom: float, seed: int) -> list[Scene]:
    """Whole scenes in random order, as many as can be searched in a short time."""
    whole = [scene for scene in scenes if not scene.is_crop]
    whole = [whole[index] for index in np.random.default_rng(seed).permutation(len(whole))]
    pixels = np.cumsum([scene.size[0] * scene.size[1] * max(zoom, 1) ** 2 for scene in whole])
    return whole[: np.searchsorted(pixels, _MOST_PIXELS) + 1]


def _logit(scores: NDArray | float) -> NDArray:
    scores = np.clip(scores, 1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores))
