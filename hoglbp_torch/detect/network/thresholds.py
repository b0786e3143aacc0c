"""Choose each class's threshold, once the network is trained."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.detect.detector_config import ScoringSettings
from hoglbp_torch.detect.matching import match_in_scenes, propose_in_scenes
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.task.ranking import FALSE_ALARM

_THRESHOLDS = np.arange(0.1, 0.75, 0.01)
_USUAL = 0.42  # suits new photos, where the training scenes leave the choice open
_REACHES = (0.4, 0.3, 0.2, 0.15, 0.1, 0.05)  # how far a threshold's logit may move in each round
_LOOSE_MATCH = ScoringSettings(iou=0.3)  # only counts matter here, so a box need not be exact
_MOST_PIXELS = 100_000_000  # in the scenes on which thresholds are chosen
_CAPACITY = 2048  # boxes in each scene of a batch on a GPU, before suppression


def choose_thresholds(method: Method, scales: Scales, job: TrainingJob) -> NDArray:
    """For each class, the logit at which its boxes give the right counts in the training scenes."""
    whole = [scene for scene in job.scenes if not scene.is_crop]
    np.random.default_rng(job.config.seed).shuffle(whole)
    pixels = np.cumsum([math.prod(scene.size) * max(scales.zoom, 1) ** 2 for scene in whole])
    scenes = whole[: np.searchsorted(pixels, _MOST_PIXELS) + 1]
    capacity = None if job.device.type == "cpu" else _CAPACITY
    proposed = list(propose_in_scenes(method, scenes, job, _THRESHOLDS[0], capacity))
    _, labels, matches = match_in_scenes(proposed, scenes, job, _LOOSE_MATCH, math.inf)
    true_labels = np.concatenate([scene.labels for scene in scenes])

    # A threshold also changes which class wins an object, so several classes move in small steps.
    logits = np.full(len(job.classes), _logit(_USUAL))
    reaches = _REACHES if len(logits) > 1 else (math.inf,)
    for reach in reaches:
        scores = np.concatenate([_competing_scores(found, logits, job) for found in proposed])
        best = _best_thresholds(scores, labels, matches, true_labels, logits)
        logits += (_logit(best) - logits).clip(-reach, reach)
    return logits


def _competing_scores(found: Proposals, logits: NDArray, job: TrainingJob) -> NDArray:
    """The scores of a scene's boxes when the classes compete, with their logits less `logits`."""
    lowered = found.scores.logit(eps=1e-7) - torch.from_numpy(logits)[found.labels]
    scores = lowered.sigmoid().float()
    if len(logits) == 1:
        return scores[0].numpy()
    scores, [order] = scores.sort(dim=1, descending=True, stable=True)
    ranked = found._replace(boxes=found.boxes.index_select(1, order), scores=scores)
    [scores] = ranked.with_second_guesses(job.config, job.rivals, "auto").scores
    return scores[order.argsort()].numpy()


def _best_thresholds(
    scores: NDArray, labels: NDArray, matches: NDArray, true_labels: NDArray, logits: NDArray
) -> NDArray:
    """Each class's best threshold, from the boxes' `_competing_scores` under these `logits`."""
    best = []
    for label, logit in enumerate(logits):
        is_own = labels == label
        is_above = _logit(scores[is_own, None]) + logit >= _logit(_THRESHOLDS)
        objects = np.count_nonzero(true_labels == label)
        misses = objects - is_above[matches[is_own] >= 0].sum(axis=0)
        alarms = is_above[matches[is_own] == FALSE_ALARM].sum(axis=0)

        mistakes = misses + alarms + 2 * np.abs(misses - alarms)  # a wrong count weighs double
        pull_to_usual = (10 + objects / 4) * np.abs(_THRESHOLDS - _USUAL)
        best.append(_THRESHOLDS[(mistakes + pull_to_usual).argmin()])
    return np.array(best)


def _logit(scores: NDArray | float) -> NDArray:
    scores = np.clip(scores, 1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores))
