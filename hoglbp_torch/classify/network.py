"""A classifier's tensor part: how a config makes one, and how its learner is fitted."""

import math
from copy import deepcopy
from dataclasses import replace

import psutil
import torch
from torch import Tensor, nn

from hoglbp_torch.classify.adapters import make_feature, make_learner
from hoglbp_torch.classify.catalogue import listed_class
from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.exemplars import Exemplars
from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.learner import FitOptions, Learner, Sizes
from hoglbp_torch.learners.perceptron import Perceptron
from hoglbp_torch.learners.projections import LDA, Standardise
from hoglbp_torch.learners.validation import calibrate, class_weights, make_folds, rarities

Size = tuple[int, int]  # a height and a width

# From this deviation of the classes' log sizes, weights alone are not enough for the rare ones.
# Two classes reach it at 3 to 1.
_VERY_UNEVEN = 0.55
_SECONDS_A_MEGAPIXEL = 0.1  # for each stage of the features, by its definition


class Network(nn.Module):
    """N x C x H x W images to scores from 0 to 1: N x classes, or N x 1 for the second of two.

    Attributes:
        steps: what is done to the features' vectors before the learner gets them.
        shifts: what is added to each class's log odds, if the classes were very uneven.
        exemplars: what it keeps of its training images. Models before format 5 have none.
        has_probabilities: true if the scores were calibrated, and false if they only rank.
    """

    shifts: Tensor | None
    exemplars: Exemplars | None
    has_probabilities = False

    def __init__(
        self, size: Size, features: Joined, steps: nn.Sequential, learner: Learner
    ) -> None:
        super().__init__()
        self.size, self.features, self.steps, self.learner = size, features, steps, learner
        self.register_buffer("shifts", None)
        self.register_module("exemplars", None)

    def forward(self, images: Tensor) -> Tensor:
        return self.scores(self._vectors(images))

    def raw_scores(self, images: Tensor) -> Tensor:
        """The scores before they are squashed, which still move when the learner is very sure."""
        vectors = self.steps(self._vectors(images))
        return self.learner.raw_scores(vectors).reshape(len(images), -1)

    def scores(self, vectors: Tensor) -> Tensor:
        """The scores for vectors from `features`."""
        with without_autocast(vectors.device):
            scores = self.learner.scores(self.steps(vectors))
        if self.shifts is None:
            return scores
        shifts = self.shifts if scores.shape[1] > 1 else self.shifts[1:] - self.shifts[:1]
        return (scores.logit(eps=1e-7) + shifts).sigmoid()

    def novelty(self, crops: Tensor, scores: Tensor) -> Tensor:
        """For crops with these scores, N values: above 0 for those unlike the training images."""
        assert self.exemplars
        probabilities = for_each_class(scores) if self.has_probabilities else None
        return self.exemplars(crops, probabilities)

    def _vectors(self, images: Tensor) -> Tensor:
        check_images(images)
        return self.describe(resize(images, self.size))

    def describe(self, crops: Tensor) -> Tensor:
        """The features' vectors for images of its own size."""
        return self.features(crops.expand(-1, 3, -1, -1) if self.features.sees_colour else crops)

    @property
    def takes_batches(self) -> bool:
        """Whether it can learn from vectors that are made on demand."""
        return self.learner.takes_batches and len(self.steps) == 0

    def fit(self, vectors: Tensor, labels: Tensor, balance: bool, options: FitOptions) -> object:
        """Fit all that follows the features, and return what the learner's `fit` does."""
        is_very_uneven = rarities(labels.bincount()).std(correction=0) >= _VERY_UNEVEN
        if balance and is_very_uneven and not self.learner.is_calibrated:
            self.shifts = self._find_shifts(vectors, labels, options)
        outcome = self._fit(vectors, labels, balance, options)
        # With one image of each class, nothing could be held out to calibrate on.
        self.has_probabilities = self.learner.suggested_threshold is not None
        return outcome

    def _fit(self, vectors: Tensor, labels: Tensor, balance: bool, options: FitOptions) -> object:
        for step in self.steps:
            assert isinstance(step, LDA | Standardise)
            vectors = step.fit(vectors, labels)(vectors)
        if options.test:
            test_vectors, test_labels = options.test
            options = replace(options, test=(self.steps(test_vectors), test_labels))
        weights = class_weights(labels) if balance else None
        return self.learner.fit_with(vectors, labels, replace(options, weights=weights))

    def _find_shifts(self, vectors: Tensor, labels: Tensor, options: FitOptions) -> Tensor | None:
        """A learner scores a rare class's new samples too low. Cross-validation shows how far."""
        counts = labels.bincount()
        folds, tested = make_folds(labels, 3, options.groups)
        if labels[tested].unique().numel() < 2:
            return None

        log_odds = vectors.new_zeros(len(labels), len(counts))
        for rows in folds:
            held = tested & torch.zeros_like(tested).index_fill(0, rows, True)
            if not held.any():
                continue
            groups = None if options.groups is None else options.groups[~held]
            quiet = replace(options, groups=groups, progress=silent, test=None)
            twin = Network(self.size, Joined(), deepcopy(self.steps), deepcopy(self.learner))
            twin._fit(vectors[~held], labels[~held], True, quiet)
            with torch.no_grad():
                logits = twin.scores(vectors[held]).logit(eps=1e-7)
            # A single output is the second class's, so the first gets 0.
            log_odds[held] = nn.functional.pad(logits, (len(counts) - logits.shape[1], 0))
        calibration = calibrate(log_odds[tested], labels[tested], counts, usual_gain=1)
        return calibration.shifts / calibration.gain


def for_each_class(scores: Tensor) -> Tensor:
    """N x classes scores. A single output is the score of the second class of two."""
    return torch.cat([1 - scores, scores], dim=1) if scores.shape[1] == 1 else scores


def build_features(
    config: ClassifierConfig, backend: Backend, own: dict[str, Feature] | None = None
) -> Joined:
    """Unfitted features: those that the config names, or else copies of the caller's `own`."""
    if own:
        layers = deepcopy(own)
    elif config.feature == "auto":
        layers = {"auto": Feature()}  # it holds the place until training has chosen
    else:
        layers = {name: make_feature(name, config.table(name), backend) for name in config.features}

    features = Joined(layers).eval()
    if config.size != "auto" and min(config.size) < features.smallest:
        raise InputError(
            f"size {config.size[0]} x {config.size[1]} is too small: "
            f"one block needs {features.smallest} x {features.smallest} pixels"
        )
    return features


def build_network(
    config: ClassifierConfig, features: Joined, size: Size, sizes: Sizes, own: object = None
) -> Network:
    """An unfitted network, with the learner that the config names or else the caller's `own`."""
    steps = nn.Sequential()
    if config.lda:
        lda = LDA(sizes.inputs, sizes.classes, config.shrinkage)
        steps.append(lda)
        sizes = sizes._replace(inputs=lda.outputs)
    if config.standardise:
        steps.append(Standardise(sizes.inputs))

    given = listed_class(config.learner) if own is None else own
    settings = config.table(config.learner) if own is None else {}
    learner = make_learner(given, sizes, config.seed, settings)

    # With many outputs, a perceptron starts on a plateau that short vectors never get it off.
    if isinstance(learner, Perceptron) and learner[2].out_features > 1:
        steps.append(Standardise(sizes.inputs, length=6))
    return Network(size, features, steps, learner)


def check_job(
    config: ClassifierConfig, features: Joined, size: Size, samples: int, classes: int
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


def seconds_to_describe(features: Feature, size: tuple[int, int]) -> float:
    """About how long a CPU thread takes over an image of this size, without kernels."""
    stages = sum(isinstance(module, Feature) for module in features.modules())
    return stages * math.prod(size) / 1e6 * _SECONDS_A_MEGAPIXEL
