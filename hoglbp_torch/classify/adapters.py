"""The edge of a classifier, where whatever a caller gives becomes a `Feature` or a `Learner`.

This is the only code that looks at what an outside object has. All the rest trusts those bases.
"""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from types import FunctionType
from typing import Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.classify.catalogue import FEATURES, listed_class, listed_name
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend, settings_of
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.learners.learner import Learner, Sizes


def make_feature(name: str, settings: Mapping[str, Any], backend: Backend) -> Feature:
    """A new feature, by its name in the catalogue."""
    kind: Any = listed_class(name)
    if _is_subclass(kind, Feature):
        return kind(**settings, backend=backend) if kind.has_kernel else kind(**settings)
    feature = ModuleFeature(kind(**_arguments_of(kind, settings)), is_listed=True)
    feature.fit_settings = {key: settings[key] for key in fit_parameters(kind)}
    return feature


def as_features(module: nn.Module) -> dict[str, Feature]:
    """The layers of a caller's feature, each under its name in the catalogue if it has one."""
    layers = list(module.values()) if isinstance(module, Joined) else [module]
    features: dict[str, Feature] = {}
    for number, layer in enumerate(layers):
        name = listed_name(type(layer), FEATURES)
        if not isinstance(layer, Feature):
            layer = ModuleFeature(layer, is_listed=name is not None)
        if name is None or name in features:
            name = f"own-{number}"
        features[name] = layer
    return features


def make_learner(given: Any, sizes: Sizes, seed: int, settings: Mapping[str, Any]) -> Learner:
    """A new learner from a class or a function, or a copy of one that is already made."""
    if _is_subclass(given, Learner):
        return given.build(sizes, seed, **_arguments_of(given, settings))
    is_maker = isinstance(given, type | FunctionType | partial)
    learner = _construct(given, sizes, seed, settings) if is_maker else deepcopy(given)

    if isinstance(learner, Learner):
        return learner
    if not hasattr(learner, "fit"):
        raise InputError(f"a learner needs a method fit(vectors, labels), and {learner} has none")
    return ModuleLearner(learner) if isinstance(learner, nn.Module) else EstimatorLearner(learner)


def _construct(kind: Any, sizes: Sizes, seed: int, settings: Mapping[str, Any]) -> object:
    """A plain class takes those of `inputs`, `classes`, `outputs` and `seed` that it needs."""
    signature = inspect.signature(kind)
    known = sizes._asdict() | {"seed": seed}
    arguments = {key: value for key, value in known.items() if key in signature.parameters}
    arguments |= _arguments_of(kind, settings)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        remedy = "give that a default, or subclass hoglbp_torch.Learner and override build"
        name = kind.func.__name__ if isinstance(kind, partial) else kind.__name__
        raise InputError(f"{name} cannot be made ({error}): {remedy}") from None
    return kind(**arguments)


def parameters_of(name: str) -> dict[str, inspect.Parameter]:
    """The arguments that a config may set for the feature or the learner of this name."""
    return settings_of(listed_class(name)) | fit_parameters(listed_class(name))


def fit_parameters(kind: Any) -> dict[str, inspect.Parameter]:
    """The arguments of a listed class's `fit` that a config may set. A `Feature` has none."""
    if _is_subclass(kind, Feature) or not hasattr(kind, "fit"):
        return {}
    parameters = settings_of(kind.fit)
    parameters.pop("groups", None)  # these are the samples'; only a constructor's is a setting
    return parameters


def _arguments_of(kind: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a table's settings that are for the constructor. The others are for `fit`."""
    names = settings_of(kind)
    return {name: value for name, value in settings.items() if name in names}


def kept_settings(part: object) -> dict[str, Any]:
    """Those of its constructor's arguments that an object keeps under their own names."""
    return _arguments_of(type(part), vars(part))


def _is_subclass(kind: object, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


class _Wrapper(nn.Module):
    """Holds a plain module, whose weights keep their own names in a model file."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module: Any = module

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.module.state_dict(*args, **kwargs)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Torch loads `module` next, and looks for its weights under that name."""
        own = {key: state.pop(key) for key in list(state) if key.startswith(prefix)}
        state.update({f"{prefix}module.{key.removeprefix(prefix)}": own[key] for key in own})


class ModuleFeature(_Wrapper, Feature):
    """A plain module as a feature. It gets what torch's own expect: RGB floats from 0 to 1.

    Listing a class in the catalogue declares it a feature, so that one is treated as ours are.
    """

    def __init__(self, module: nn.Module, is_listed: bool) -> None:
        super().__init__(module)
        self.is_listed = is_listed
        self.learns = hasattr(module, "fit")
        self.fit_settings: dict[str, Any] = {}
        if is_listed:
            self.smallest = getattr(module, "smallest", 1)
            self.sees_colour = getattr(module, "sees_colour", True)

    def forward(self, images: Tensor) -> Tensor:
        return self.module(self._as_wanted(images)).float()

    def fit(self, images: Tensor, seed: int = 0) -> Self:
        if self.learns:
            self.module.fit(self._as_wanted(images), **self.fit_settings)
        return self

    def settings(self) -> dict[str, Any]:
        return kept_settings(self.module)

    def _as_wanted(self, images: Tensor) -> Tensor:
        return images / 255 if images.dtype == torch.uint8 and not self.is_listed else images


class ModuleLearner(_Wrapper, Learner):
    """A plain module with `fit(vectors, labels)`. It gives logits, unless it has `scores`."""

    def fit(self, vectors: Tensor, labels: Tensor, weights: Tensor | None, **settings: Any) -> None:
        self.module.fit(*_balanced(vectors, labels, weights), **settings)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.module(vectors).float()

    def scores(self, vectors: Tensor) -> Tensor:
        has_scores = hasattr(self.module, "scores")
        return self.module.scores(vectors) if has_scores else super().scores(vectors)


class EstimatorLearner(Learner):
    """An object with scikit-learn's `fit`, and its `predict_proba` or `decision_function`."""

    def __init__(self, estimator: Any) -> None:
        super().__init__()
        self.estimator = estimator

    def fit(self, vectors: Tensor, labels: Tensor, weights: Tensor | None, **settings: Any) -> None:
        vectors, labels = _balanced(vectors, labels, weights)
        self.estimator.fit(vectors.cpu().numpy(), labels.cpu().numpy(), **settings)

    def scores(self, vectors: Tensor) -> Tensor:
        array = vectors.detach().cpu().numpy()
        if hasattr(self.estimator, "predict_proba"):
            return torch.as_tensor(self.estimator.predict_proba(array)).to(vectors)
        if hasattr(self.estimator, "decision_function"):
            margins = torch.as_tensor(self.estimator.decision_function(array))
            return margins.view(len(array), -1).sigmoid().to(vectors)
        return torch.as_tensor(self.estimator(vectors)).softmax(dim=1).to(vectors)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.scores(vectors).logit(eps=1e-7)


def _balanced(vectors: Tensor, labels: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """An outside learner is given no weights, so heavier samples are repeated, up to 20 times."""
    if weights is None:
        return vectors, labels
    repeats = (weights / weights.min()).round().long().clamp(max=20)
    return vectors.repeat_interleave(repeats, dim=0), labels.repeat_interleave(repeats)
