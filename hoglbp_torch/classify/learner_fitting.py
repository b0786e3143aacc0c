"""Check that a classifier's job can be done, and fit its learner with the classes balanced."""

from copy import deepcopy
from dataclasses import replace

import psutil
import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.network import Network, build_network
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import silent
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.learners.calibration import calibrate, rarities
from hoglbp_torch.learners.learner import FitOptions, Sizes
from hoglbp_torch.learners.projections import LDA, Standardise
from hoglbp_torch.learners.validation import class_weights, ordered_folds

# From this deviation of the classes' log sizes, weights alone are not enough for the rare ones.
# Two classes reach it at 3 to 1.
_VERY_UNEVEN = 0.55
_FOLDS = 3


def check_job(
    config: ClassifierConfig, features: Joined, size: tuple[int, int], samples: int, classes: int
) -> None:
    """Refuse a job that is past a limit, before any image is read."""
    bytes_each = size[0] * size[1] * (3 if features.sees_colour else 1)
    if config.feature != "auto":
        with torch.no_grad():
            no_images = torch.zeros(0, 3, *size, dtype=torch.uint8)
            inputs = deepcopy(features).cpu()(no_images).shape[1]
        with torch.device("meta"):
            network = build_network(config, features, size, Sizes(inputs, classes, classes))
        for step in network.steps:
            if isinstance(step, LDA):
                step.check_count(samples)
        network.learner.check_count(samples)
        if not network.takes_batches:
            bytes_each += 8 * inputs  # the float32 vector, and the learner's copy of it

    memory = psutil.virtual_memory().total
    if samples * bytes_each > memory:
        raise InputError(
            f"{samples:,} images of {size[0]} x {size[1]} need about "
            f"{samples * bytes_each / 1e9:.0f} GB, and this computer has {memory / 1e9:.0f}: "
            "lower --size, or use --config auto"
        )


def fit_learner(
    network: Network, vectors: Tensor, labels: Tensor, balance: bool, options: FitOptions
) -> object:
    """Fit all that follows the features, and return what the learner's `fit` does."""
    is_very_uneven = rarities(labels.bincount()).std(correction=0) >= _VERY_UNEVEN
    if balance and is_very_uneven and not network.learner.is_calibrated:
        network.shifts = _shifts(network, vectors, labels, options)
    return _fit(network, vectors, labels, balance, options)


def _fit(
    network: Network, vectors: Tensor, labels: Tensor, balance: bool, options: FitOptions
) -> object:
    for step in network.steps:
        assert isinstance(step, LDA | Standardise)
        vectors = step.fit(vectors, labels)(vectors)
    if options.test:
        test_vectors, test_labels = options.test
        options = replace(options, test=(network.steps(test_vectors), test_labels))
    if balance:
        options = replace(options, weights=class_weights(labels))
    return network.learner.fit_with(vectors, labels, options)


def _shifts(
    network: Network, vectors: Tensor, labels: Tensor, options: FitOptions
) -> Tensor | None:
    """A learner scores a rare class's new samples too low. Cross-validation shows by how much."""
    counts = labels.bincount()
    can_be_tested = counts[labels] > 1
    if labels[can_be_tested].unique().numel() < 2:
        return None

    folds = ordered_folds(labels, _FOLDS)
    quiet = replace(options, progress=silent, test=None)
    log_odds = vectors.new_zeros(len(labels), len(counts))
    for fold in folds[can_be_tested].unique():
        held = can_be_tested & (folds == fold)
        twin = Network(network.size, Joined(), deepcopy(network.steps), deepcopy(network.learner))
        _fit(twin, vectors[~held], labels[~held], True, quiet)
        with torch.no_grad():
            logits = twin.scores(vectors[held]).logit(eps=1e-7)
        # A single output is the second class's, so the first gets 0.
        log_odds[held] = functional.pad(logits, (len(counts) - logits.shape[1], 0))
    calibration = calibrate(log_odds[can_be_tested], labels[can_be_tested], counts, usual_gain=1)
    return calibration.shifts / calibration.gain
