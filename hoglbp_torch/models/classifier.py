"""Which class is this image? Fixed features of a resized crop, then a learner."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hoglbp_torch.config import ClassifierConfig
from hoglbp_torch.convert import Pictures, as_images
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.pairwise import PairwiseSVM
from hoglbp_torch.learners.perceptron import History, Perceptron
from hoglbp_torch.learners.svm import LinearSVM
from hoglbp_torch.models.base import Model, Result
from hoglbp_torch.models.parts import build_features, build_learner, fit_features
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, silent
from hoglbp_torch.streams import batched

BORDERLINE = "borderline"
_MATCHES = 5


def fit_to_size(image: Tensor, size: tuple[int, int], features: Joined) -> Tensor:
    """Resize a crop, unless it is too small to hold a single block of the features."""
    if image.shape[1:] == size and image.is_cpu:
        return image
    check_images(image[None], min(features.smallest, 16))
    return resize(image.cpu(), size)


def stack(crops: Sequence[Tensor]) -> Tensor:
    """One batch, in which grey crops get three equal channels if any crop has colour."""
    shape = max(crop.shape[0] for crop in crops), *crops[0].shape[1:]
    batch = np.empty((len(crops), *shape), np.uint8)  # torch would wake its threads for the copy
    for index, crop in enumerate(crops):
        batch[index] = crop.numpy()
    return torch.from_numpy(batch)


class Classifier(Model):
    """Call it on a list or batch of images to get a `label` and a `score` for each.

    With a positive class the score is that class's; otherwise it is the label's, and `matches`
    lists the best few classes with theirs. `outputs` holds all the learner's scores.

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
        self.inputs = self.features(torch.zeros(0, 1, *config.size, dtype=torch.uint8)).shape[1]
        self.steps, self.learner = build_learner(config, self.inputs, len(classes), bool(positive))

    def facts(self) -> dict[str, Any]:
        return {"classes": self.classes, "positive": self.positive}

    @property
    def has_borderline(self) -> bool:
        return bool(self.positive) and isinstance(self.learner, Perceptron)

    def crops(self, images: Pictures) -> Iterator[Tensor]:
        return (fit_to_size(image, self.config.size, self.features) for image in as_images(images))

    def describe(self, images: Pictures) -> Tensor:
        """Each image's feature vector, on the model's device."""
        batches = batched(self.crops(images), 256)
        vectors = [self.features(stack(some).to(self.device)) for some in batches]
        return torch.cat(vectors) if vectors else torch.empty(0, self.inputs, device=self.device)

    def fit(self, images: Pictures, labels: Sequence[str], progress: Progress = silent) -> Self:
        """Learn from images and the names of their classes."""
        crops = list(self.crops(images))
        if len(crops) != len(labels) or not crops:
            raise InputError(f"there are {len(crops)} images and {len(labels)} labels")
        fit_features(self.features, stack(crops), self.config.seed)
        self.fit_vectors(self.describe(crops), labels, progress)
        return self

    def fit_vectors(
        self, vectors: Tensor, labels: Sequence[str], progress: Progress = silent
    ) -> History | None:
        """Fit all that follows the features. A perceptron gives the history of its epochs."""
        number = {name: index for index, name in enumerate(self.classes)}
        if odd := set(labels) ^ set(number):
            raise InputError(f"labels and classes must hold the same names, but not {odd.pop()!r}")
        numbers, seed = torch.tensor([number[label] for label in labels]), self.config.seed
        progress("Training", 0, 1)
        step: Any
        for step in self.steps:
            vectors = step.fit(vectors, numbers)(vectors)
        if isinstance(self.learner, Perceptron):
            settings = self.config.perceptron
            return self.learner.fit(
                vectors,
                numbers,
                settings.learning_rate,
                settings.tolerance,
                settings.max_epochs,
                seed,
                on_epoch=lambda epoch, error: progress(
                    "Training", epoch, settings.max_epochs, mean_error=error
                ),
            )
        if isinstance(self.learner, PairwiseSVM):
            self.learner.fit(vectors, numbers, seed)
        else:
            self.learner.fit(vectors, numbers)
        return None

    def forward(self, images: Pictures, threshold: float | None = None) -> list[Result]:
        """`threshold` is the least score of the positive class, in place of the usual rule."""
        return self.decide(self.describe(images), threshold)

    def outputs(self, vectors: Tensor) -> Tensor:
        """Scores from 0 to 1: N x 1 for the positive class, or else N x classes."""
        with torch.autocast(vectors.device.type, enabled=False):
            scores = self.learner(self.steps(vectors))
        scores = (2 * scores).sigmoid() if isinstance(self.learner, LinearSVM) else scores
        return scores[:, -1:] if self.positive else scores

    @torch.no_grad()
    def decide(self, vectors: Tensor, threshold: float | None = None) -> list[Result]:
        """Results for vectors from `describe`."""
        if threshold is not None and not self.positive:
            raise InputError("a threshold needs a model with a positive class: leave it out")
        outputs = self.outputs(vectors).cpu()
        ranked = outputs.sort(dim=1, descending=True, stable=True)
        results = []
        for row, scores, best in zip(
            outputs, *(each[:, :_MATCHES].tolist() for each in ranked), strict=True
        ):
            result = {"label": self.classes[best[0]], "score": scores[0], "outputs": row}
            if self.positive:
                result["label"] = self._verdict(scores[0], threshold)
            else:
                pairs = zip(best, scores, strict=True)
                result["matches"] = [{"label": self.classes[k], "score": s} for k, s in pairs]
            results.append(result)
        return results

    def _verdict(self, score: float, threshold: float | None) -> str:
        if threshold is None and self.has_borderline:
            threshold = self.config.perceptron.accept
            if self.config.perceptron.reject < score < threshold:
                return BORDERLINE
        return self.classes[score >= (0.5 if threshold is None else threshold)]
