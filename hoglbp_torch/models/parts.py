"""From the names in a classifier's config to its layers and its learner."""

from collections.abc import Callable

from torch import Tensor, nn

from hoglbp_torch.config import ClassifierConfig
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.fhog import FHOG
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.lbp import LBP
from hoglbp_torch.features.pooled_lbp import PooledLBP
from hoglbp_torch.features.steerable import Steerable
from hoglbp_torch.learners.pairwise import PairwiseSVM
from hoglbp_torch.learners.perceptron import Perceptron
from hoglbp_torch.learners.projections import LDA, Standardise
from hoglbp_torch.learners.rbf import RBFSVM
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.models.words import BagOfWords
from hoglbp_torch.primitive import Backend

Learner = Perceptron | LinearSVM | RBFSVM | PairwiseSVM

_LAYERS: dict[str, Callable[..., nn.Module]] = {
    "hog": HOG,
    "lbp": LBP,
    "fhog": FHOG,
    "pooled-lbp": PooledLBP,
    "steerable": Steerable,
    "bow": BagOfWords,
}
_MOST_WEIGHTS = 10**9


def build_features(config: ClassifierConfig, backend: Backend = "auto") -> Joined:
    """The layers that `config.feature` names, each with the settings in its own table."""
    return Joined(
        {name: _LAYERS[name](**config.table(name), backend=backend) for name in config.parts}
    )


def fit_features(features: Joined, crops: Tensor, seed: int) -> None:
    """Fit those layers that learn from the training images."""
    for layer in features.values():
        if isinstance(layer, BagOfWords):
            layer.fit(crops, seed)


def build_learner(
    config: ClassifierConfig, inputs: int, classes: int, has_positive: bool
) -> tuple[nn.Sequential, Learner]:
    """The steps that prepare a feature vector, and the learner that follows them."""
    steps = nn.Sequential()
    if config.lda:
        steps.append(lda := LDA(inputs, classes, config.shrinkage))
        inputs = lda.outputs
    if config.standardise:
        steps.append(Standardise(inputs))
    outputs, settings = 1 if has_positive else classes, config.table(config.learner)
    if config.learner == "svm":
        return steps, LinearSVM(inputs, outputs, **settings)
    if config.learner == "rbf-svm":
        return steps, RBFSVM(inputs, classes, **settings)
    if config.learner == "pairwise-svm":
        return steps, PairwiseSVM(inputs, classes, **settings)
    if inputs * settings["hidden"] > _MOST_WEIGHTS:
        raise InputError(
            f"{inputs:,} features and {settings['hidden']:,} hidden units are past the limit of "
            f"{_MOST_WEIGHTS:,} weights: lower size or hidden"
        )
    if not has_positive:  # many outputs start on a plateau, which short vectors never leave
        steps.append(Standardise(inputs, length=6))
    return steps, Perceptron(inputs, settings["hidden"], outputs, config.seed)
