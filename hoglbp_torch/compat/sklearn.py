"""Layers and classifiers as scikit-learn's estimators.

`X` holds images: an N x H x W or N x H x W x 3 array, or a list of arrays, PIL images or paths.
Pixels are uint8 or floats in [0, 1], or else uint16, for which `fit` chooses a range.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from hoglbp_torch.classify.adapters import as_features
from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.crops import stack
from hoglbp_torch.core.devices import check_device
from hoglbp_torch.core.errors import InputError, needs_extra
from hoglbp_torch.core.progress import silent
from hoglbp_torch.data.groups import Groups
from hoglbp_torch.data.inputs import Picture, Pictures, as_image, each_picture
from hoglbp_torch.data.scaling import Scaler, training_range
from hoglbp_torch.data.streams import batched
from hoglbp_torch.features.joined import HOGLBP, Joined
from hoglbp_torch.features.resize import resize

with needs_extra("sklearn"):
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        TransformerMixin,
    )
    from sklearn.utils.validation import check_is_fitted

_PIXELS_AT_A_TIME = 2_000_000


class FeatureTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns images into the rows of a float32 matrix.

    `get_feature_names_out` names the columns `featuretransformer0`, `featuretransformer1` and so
    on, and `set_output` can ask for a data frame.

    Args:
        layer: any feature module; by default `HOGLBP()`. One that learns is fitted, as a copy.
        size: a height and width to resize to. Without it, all images must be of one size.
        device: "cpu", "cuda" or "cuda:N".
    """

    def __init__(
        self, layer: nn.Module | None = None, size: Sequence[int] | None = None, device: str = "cpu"
    ) -> None:
        self.layer, self.size, self.device = layer, size, device

    def fit(self, X: Pictures, y: object = None) -> Self:
        images = _pictures(X)
        layers = as_features(HOGLBP() if self.layer is None else deepcopy(self.layer))
        self.layer_ = Joined(layers).to(check_device(self.device)).eval()
        height, width = self.size or as_image(images[0]).shape[1:]
        self.size_ = int(height), int(width)
        self.pixel_range_ = training_range(images, progress=silent)
        scaler = Scaler(self.pixel_range_)
        if self.layer_.learns:
            self.layer_.fit(self._batch(images, scaler))
        self._n_features_out = self._vectors(images[:1], scaler).shape[1]  # for the mixin's names
        return self

    def transform(self, X: Pictures) -> NDArray:
        check_is_fitted(self)
        step = _PIXELS_AT_A_TIME // (self.size_[0] * self.size_[1]) + 1
        scaler = Scaler(self.pixel_range_)
        return np.concatenate([self._vectors(some, scaler) for some in batched(_pictures(X), step)])

    @torch.no_grad()
    def _vectors(self, pictures: Sequence[Picture], scaler: Scaler) -> NDArray:
        return self.layer_(self._batch(pictures, scaler).to(self.device)).cpu().numpy()

    def _batch(self, pictures: Sequence[Picture], scaler: Scaler) -> Tensor:
        images = [scaler.read(picture).cpu() for picture in pictures]
        for image in images:
            if self.size is None and image.shape[1:] != self.size_:
                raise InputError(
                    f"images of {tuple(image.shape[1:])} and of {self.size_} would give vectors "
                    "that do not compare: give size=(height, width)"
                )
        channels = 3 if self.layer_.sees_colour else 1
        return stack([resize(image, self.size_) for image in images], channels)


class ImageClassifier(ClassifierMixin, BaseEstimator):
    """A `Classifier` as an estimator. It always picks a class, never borderline or unknown.

    Args:
        config: a config's name or file. Without one, `fit` chooses as `Classifier` does.
        feature: a feature's name, or any module.
        learner: a learner's name, or anything else that `Classifier` takes.
        size: the height and width that images are resized to.
        hidden: the perceptron's hidden units.
        settings: any settings to change, as in `{"hog.cell": 4}`.
        seed: for the starting weights and the shuffling.
        device: "cpu", "cuda" or "cuda:N".

    Attributes:
        classes_: the labels, in the order of the columns of `predict_proba`.
        model_: the fitted `Classifier`. Its classes are the numbers of those columns.
    """

    def __init__(
        self,
        config: ClassifierConfig | str | Path | None = None,
        feature: str | nn.Module | None = None,
        learner: object = None,
        size: Sequence[int] | None = None,
        hidden: int | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.config, self.feature, self.learner, self.size = config, feature, learner, size
        self.hidden, self.settings, self.seed, self.device = hidden, settings, seed, device

    def fit(self, X: Pictures, y: ArrayLike, groups: Groups | None = None) -> Self:
        """Learn afresh. `groups` is as for `Classifier.fit`."""
        given = {"size": self.size, "perceptron.hidden": self.hidden, "seed": self.seed}
        changes = {key: value for key, value in given.items() if value is not None}
        settings = {**(self.settings or {}), **changes}
        model = Classifier(
            self.config, feature=self.feature, learner=self.learner, settings=settings
        )
        classes, numbers = np.unique(y, return_inverse=True)
        model.to(check_device(self.device))
        self.model_ = model.fit(_pictures(X), numbers.ravel(), groups=groups)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Pictures) -> NDArray:
        """The learner's scores, scaled to add up to 1 for each image."""
        check_is_fitted(self)
        scores = torch.stack([each["outputs"] for each in self.model_(_pictures(X))]).double()
        if scores.shape[1] == 1:
            scores = torch.cat([1 - scores, scores], dim=1)
        scores = scores.clamp(min=1e-30)
        return (scores / scores.sum(dim=1, keepdim=True)).numpy()

    def predict(self, X: Pictures) -> NDArray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _pictures(X: Pictures) -> list[Picture]:
    """The first axis of an array always counts the images."""
    if isinstance(X, np.ndarray) and X.ndim == 2:
        raise InputError(
            f"X is {X.shape}, but images must be N x H x W or N x H x W x 3: reshape it"
        )
    pictures = list(X if isinstance(X, np.ndarray) else each_picture(X))
    if not pictures:
        raise InputError("X holds no images")
    return pictures
