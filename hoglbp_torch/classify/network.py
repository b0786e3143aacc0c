"""A classifier's tensor part, and how a config or a caller's own modules make one."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.foreign import EstimatorLearner
from hoglbp_torch.classify.parts import call_with, part_class
from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.perceptron import Perceptron
from hoglbp_torch.learners.projections import LDA, Standardise


class Network(nn.Module):
    """N x C x H x W images to scores from 0 to 1: N x classes, or N x 1 for the second of two."""

    shifts: Tensor | None

    def __init__(
        self, size: tuple[int, int], features: Joined, steps: nn.Sequential, learner: nn.Module
    ) -> None:
        super().__init__()
        self.size, self.features, self.steps = size, features, steps
        self.learner: Any = learner
        self.register_buffer("shifts", None)  # of each class's log odds, if they are very uneven

    def forward(self, images: Tensor) -> Tensor:
        return self.scores(self._vectors(images))

    def margins(self, images: Tensor) -> Tensor:
        """The learner's outputs before they are squashed, which still move when it is very sure."""
        vectors = self._vectors(images)
        if isinstance(self.learner, Perceptron):
            return self.learner[:-1](self.steps(vectors))
        if isinstance(self.learner, EstimatorLearner):
            return self.own_scores(vectors).logit(eps=1e-7)
        return self.learner(self.steps(vectors)).reshape(len(images), -1)

    def _vectors(self, images: Tensor) -> Tensor:
        check_images(images)
        images = resize(images, self.size)
        return self.features(images.expand(-1, 3, -1, -1) if self.features.sees_colour else images)

    def scores(self, vectors: Tensor) -> Tensor:
        scores = self.own_scores(vectors)
        if self.shifts is None:
            return scores
        shifts = self.shifts if scores.shape[1] > 1 else self.shifts[1:] - self.shifts[:1]
        return (scores.logit(eps=1e-7) + shifts).sigmoid()

    def own_scores(self, vectors: Tensor) -> Tensor:
        """The learner's, before any shift."""
        with without_autocast(vectors.device):
            vectors = self.steps(vectors)
            if hasattr(self.learner, "scores"):
                return self.learner.scores(vectors)
            outputs = self.learner(vectors).float()
        if outputs.ndim != 2 or outputs.shape[1] < 2:
            raise InputError(
                f"{type(self.learner).__name__} must give N x classes values, or have a method "
                "`scores` that gives values from 0 to 1"
            )
        are_shares = (outputs.amin(dim=1) >= 0) & ((outputs.sum(dim=1) - 1).abs() < 1e-4)
        return torch.where(are_shares[:, None], outputs, outputs.softmax(dim=1))


def build_features(config: ClassifierConfig, backend: Backend, own: Any = None) -> Joined:
    """Unfitted layers: those that the config names, or else the caller's `own`."""
    if config.feature == "auto" and own is None:
        layers = {"auto": nn.Identity()}  # until training has chosen
    elif own is None:
        layers = {
            name: call_with(part_class(name), **config.table(name), backend=backend)
            for name in config.features
        }
    else:
        layers = {name: deepcopy(layer) for name, layer in own.items()}
    features = Joined(layers).eval()
    if config.size != "auto" and min(config.size) < features.smallest:
        raise InputError(
            f"size {config.size[0]} x {config.size[1]} is too small: "
            f"one block needs {features.smallest} x {features.smallest} pixels"
        )
    return features


def build_network(
    config: ClassifierConfig, features: Joined, facts: dict[str, Any], own: Any = None
) -> Network:
    """An unfitted network, with the learner that the config names or else the caller's `own`.

    `facts` has the `classes`, the `size` of an image, and the learner's `inputs` and `outputs`.
    """
    inputs, classes, steps = facts["inputs"], len(facts["classes"]), nn.Sequential()
    if config.lda:
        steps.append(lda := LDA(inputs, classes, config.shrinkage))
        inputs = lda.outputs
    if config.standardise:
        steps.append(Standardise(inputs))

    sizes = {"inputs": inputs, "classes": classes, "outputs": facts["outputs"], "seed": config.seed}
    if own is None:
        learner = call_with(part_class(config.learner), **sizes, **config.table(config.learner))
    elif isinstance(own, type) or not hasattr(own, "fit"):  # something that makes a learner
        learner = call_with(own, **sizes)
    else:
        learner = deepcopy(own)
    if not hasattr(learner, "fit"):
        raise InputError(f"a learner needs a method fit(vectors, labels), and {learner} has none")
    if not isinstance(learner, nn.Module):
        learner = EstimatorLearner(learner)

    # Many outputs start on a plateau, which short vectors never leave.
    if isinstance(learner, Perceptron) and learner[2].out_features > 1:
        steps.append(Standardise(inputs, length=6))
    return Network(tuple(facts["size"]), features, steps, learner)
