"""Check that a classifier's job can be done, and fit its learner, with the classes balanced."""

import inspect
from copy import deepcopy
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.network import Network, build_network
from hoglbp_torch.classify.parts import call_with
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import silent
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.learners.calibration import calibrate, rarities
from hoglbp_torch.learners.validation import class_weights, ordered_folds

# From this spread of the classes' log sizes (3 to 1, of two), weights alone miss the rare ones.
_VERY_UNEVEN = 0.55
_FOLDS = 3


def check_job(
    config: ClassifierConfig, features: Joined, size: tuple[int, int], samples: int, classes: int
) -> None:
    """Refuse a job that is past a limit, before any image is read."""
    values = size[0] * size[1] * (3 if features.sees_colour else 1)
    if config.features:
        with torch.no_grad():
            inputs = deepcopy(features).cpu()(torch.zeros(0, 3, *size, dtype=torch.uint8)).shape[1]
        facts = {"classes": range(classes), "size": size, "inputs": inputs, "outputs": classes}
        with torch.device("meta"):
            network = build_network(config, features, facts)
        part: Any
        for part in *network.steps, network.learner:
            if hasattr(part, "check_count"):
                part.check_count(samples)
        values += 0 if streams(network) else 8 * inputs  # as float32, and once more while learning

    memory = psutil.virtual_memory().total
    if samples * values > memory:
        raise InputError(
            f"{samples:,} images of {size[0]} x {size[1]} need about "
            f"{samples * values / 1e9:.0f} GB, and this computer has {memory / 1e9:.0f}: "
            "lower --size, or use --config auto"
        )


def streams(network: Network) -> bool:
    """Whether it can learn from vectors that are made on demand."""
    return getattr(network.learner, "takes_batches", False) and not len(network.steps)


def fit_learner(
    network: Network, vectors: Any, labels: Tensor, balance: bool, offered: dict[str, Any]
) -> Any:
    """Fit all that follows the features, and return what the learner's `fit` does.

    The learner gets those of the `offered` arguments that it has names for.
    """
    counts, is_calibrated = labels.bincount(), hasattr(network.learner, "threshold_")
    shifts = None
    if balance and not is_calibrated and rarities(counts).std(correction=0) >= _VERY_UNEVEN:
        shifts = _shifts(network, vectors, labels, offered)
    outcome = _fit(network, vectors, labels, balance, offered)
    network.shifts = shifts
    return outcome


def _fit(
    network: Network, vectors: Any, labels: Tensor, balance: bool, offered: dict[str, Any]
) -> Any:
    step: Any
    for step in network.steps:
        vectors = step.fit(vectors, labels)(vectors)
    if test := offered.get("test"):
        offered = offered | {"test": (network.steps(test[0]), test[1])}

    weights = class_weights(labels) if balance else None
    if weights is not None and "weights" not in inspect.signature(network.learner.fit).parameters:
        repeats = (weights / weights.min()).round().long().clamp(max=20)
        vectors = vectors.repeat_interleave(repeats, dim=0)
        labels = labels.repeat_interleave(repeats)
    return call_with(network.learner.fit, vectors, labels, **offered | {"weights": weights})


def _shifts(
    network: Network, vectors: Tensor, labels: Tensor, offered: dict[str, Any]
) -> Tensor | None:
    """A learner that fits a rare class's few samples scores new ones low. Measure by how much."""
    counts, folds = labels.bincount(), ordered_folds(labels, _FOLDS)
    tested, quiet = counts[labels] > 1, offered | {"progress": silent, "test": None}
    if labels[tested].unique().numel() < 2:
        return None

    odds = vectors.new_zeros(len(labels), len(counts))
    for fold in folds[tested].unique():
        held = tested & (folds == fold)
        twin = Network(network.size, Joined(), *deepcopy((network.steps, network.learner)))
        _fit(twin, vectors[~held], labels[~held], True, quiet)
        with torch.no_grad():
            logits = twin.own_scores(vectors[held]).logit(eps=1e-7)
        odds[held] = nn.functional.pad(logits, (len(counts) - logits.shape[1], 0))
    calibration = calibrate(odds[tested], labels[tested], counts, usual_gain=1)
    return calibration.shifts / calibration.gain
