"""Which class is this image? Fixed features of a resized crop, then a learner."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.config import ClassifierConfig
from hoglbp_torch.convert import Pictures, as_images
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.lbp import LBP
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.perceptron import History, Perceptron
from hoglbp_torch.models.base import Model, Result
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, silent
from hoglbp_torch.streams import batched

BORDERLINE = "borderline"

_LAYERS: dict[str, Callable[..., nn.Module]] = {"hog": HOG, "lbp": LBP}
_MOST_WEIGHTS = 10**9


def build_features(config: ClassifierConfig, backend: Backend = "auto") -> Joined:
    """The layers that `config.feature` names, each with the settings in its own table."""
    settings = {name: getattr(config, name).keywords() for name in config.parts}
    return Joined({name: _LAYERS[name](**settings[name], backend=backend) for name in settings})


def fit_to_size(image: Tensor, size: tuple[int, int], features: Joined) -> Tensor:
    """Resize a crop, unless it is too small to hold a single block of the features."""
    check_images(image[None], features.smallest)
    return resize(image.cpu(), size)


def stack(crops: Sequence[Tensor]) -> Tensor:
    """One batch, in which grey crops get three equal channels if any crop has colour."""
    channels = max(len(crop) for crop in crops)
    return torch.stack([crop.expand(channels, -1, -1) for crop in crops])


class Classifier(Model):
    """Call it on a list or batch of images to get a `label` and a `score` for each.

    Args:
        classes: the classes' names.
        positive: with two classes, the one that the score measures. It must be the second.
    """

    config: ClassifierConfig

    def __init__(
        self,
        config: ClassifierConfig,
        classes: Sequence[str],
        positive: str | None = None,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        if len(classes) < 2 or len(set(classes)) < len(classes):
            raise InputError(f"a classifier needs two or more distinct classes, not {classes}")
        if positive is not None and [positive] != list(classes[1:]):
            raise InputError(f"the positive class, {positive}, must be the second of two classes")
        self.config, self.classes, self.positive = config, list(classes), positive
        self.features = build_features(config, backend)
        inputs = self.features(torch.zeros(0, 1, *config.size, dtype=torch.uint8)).shape[1]
        hidden = config.perceptron.hidden
        if inputs * hidden > _MOST_WEIGHTS:
            raise InputError(
                f"{inputs:,} features and {hidden:,} hidden units are past the limit of "
                f"{_MOST_WEIGHTS:,} weights: lower size or hidden"
            )
        self.learner = Perceptron(inputs, hidden, 1 if positive else len(classes), config.seed)

    def facts(self) -> dict[str, Any]:
        return {"classes": self.classes, "positive": self.positive}

    def describe(self, images: Pictures) -> Tensor:
        """Each image's feature vector, on the model's device."""
        crops = (fit_to_size(image, self.config.size, self.features) for image in as_images(images))
        vectors = [self.features(stack(some).to(self.device)) for some in batched(crops, 256)]
        return torch.cat(vectors) if vectors else self.learner[0].weight.new_empty(0, 0)

    def fit(self, images: Pictures, labels: Sequence[str], progress: Progress = silent) -> Self:
        """Learn from images and the names of their classes."""
        self.fit_vectors(self.describe(images), labels, progress)
        return self

    def fit_vectors(
        self, vectors: Tensor, labels: Sequence[str], progress: Progress = silent
    ) -> History:
        number = {name: index for index, name in enumerate(self.classes)}
        if odd := set(labels) ^ set(number):
            raise InputError(f"labels and classes must hold the same names, but not {odd.pop()!r}")
        settings = self.config.perceptron
        return self.learner.fit(
            vectors,
            torch.tensor([number[label] for label in labels]),
            settings.learning_rate,
            settings.tolerance,
            settings.max_epochs,
            self.config.seed,
            on_epoch=lambda epoch, error: progress(
                "Training", epoch, settings.max_epochs, mean_error=error
            ),
        )

    def forward(self, images: Pictures, threshold: float | None = None) -> list[Result]:
        """`threshold` replaces the borderline band of a model that has a positive class."""
        return self.decide(self.describe(images), threshold)

    @torch.no_grad()
    def decide(self, vectors: Tensor, threshold: float | None = None) -> list[Result]:
        """Results for vectors from `describe`."""
        if threshold is not None and not self.positive:
            raise InputError("a threshold needs a model with a positive class: leave it out")
        outputs = self.learner(vectors).float().cpu() if len(vectors) else torch.empty(0, 1)
        scores, best = (values.tolist() for values in outputs.max(dim=1))
        if self.positive:
            labels = [self._verdict(score, threshold) for score in scores]
        else:
            labels = [self.classes[index] for index in best]
        return [
            {"label": label, "score": score, "outputs": row}
            for label, score, row in zip(labels, scores, outputs, strict=True)
        ]

    def _verdict(self, score: float, threshold: float | None) -> str:
        if threshold is not None:
            return self.classes[score >= threshold]
        if self.config.perceptron.reject < score < self.config.perceptron.accept:
            return BORDERLINE
        return self.classes[score >= self.config.perceptron.accept]
