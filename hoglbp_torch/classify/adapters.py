"""The edge of a classifier, where whatever a caller gives becomes a `Feature` or a `Learner`.

This is the only code that looks at what an outside object has. All the rest trusts those bases.
"""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.classify.catalogue import FEATURES, listed_class, listed_name
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend, settings_of
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.learners.learner import Learner, Sizes

_MOST_REPEATS = 20  # of a rare class's samples


def make_feature(name: str, settings: Mapping[str, Any], backend: Backend) -> Feature:
    """A new feature, by its name in the catalogue."""
    kind: type[nn.Module] = listed_class(name)
    if not issubclass(kind, Feature):
        return ModuleFeature(kind(**settings), is_listed=True)
    if kind.has_kernel:
        return kind(**settings, backend=backend)
    return kind(**settings)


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
    """A new learner from a class, or a copy of one that is already made."""
    if isinstance(given, type) and issubclass(given, Learner):
        return given.build(sizes, seed, **settings)
    if isinstance(given, type) or inspect.isfunction(given):
        learner = _construct(given, sizes, settings)
    else:
        learner = deepcopy(given)

    if isinstance(learner, Learner):
        return learner
    if not hasattr(learner, "fit"):
        raise InputError(f"a learner needs a method fit(vectors, labels), and {learner} has none")
    return ModuleLearner(learner) if isinstance(learner, nn.Module) else EstimatorLearner(learner)


def _construct(kind: Any, sizes: Sizes, settings: Mapping[str, Any]) -> object:
    """A plain class takes both `inputs` and `classes`, or else no size at all."""
    signature = inspect.signature(kind)
    arguments = dict(settings)
    if "inputs" in signature.parameters:
        arguments |= {"inputs": sizes.inputs, "classes": sizes.classes}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"{kind.__name__} cannot be made ({error}): let it take inputs and classes, "
            "or subclass hoglbp_torch.Learner and override build"
        ) from None
    return kind(**arguments)


class _Wrapper(nn.Module):
    """Holds a plain module, whose weights keep their own names in a model file."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module: Any = module
        self.register_state_dict_post_hook(_hide_wrapper)
        self.register_load_state_dict_pre_hook(_show_wrapper)


def _hide_wrapper(_: nn.Module, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
    _rename(state, f"{prefix}module.", prefix)


def _show_wrapper(_: nn.Module, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
    _rename(state, prefix, f"{prefix}module.")


def _rename(state: dict[str, Tensor], old: str, new: str) -> None:
    moved = {key: state.pop(key) for key in list(state) if key.startswith(old)}
    state.update({new + key.removeprefix(old): value for key, value in moved.items()})


class ModuleFeature(_Wrapper, Feature):
    """A plain module as a feature. It gets what torch's own expect: RGB floats from 0 to 1.

    Listing a class in the catalogue declares it a feature, so that one is treated as ours are.
    """

    def __init__(self, module: nn.Module, is_listed: bool) -> None:
        super().__init__(module)
        self.is_listed = is_listed
        self.learns = hasattr(module, "fit")
        if is_listed:
            self.smallest = getattr(module, "smallest", 1)
            self.sees_colour = getattr(module, "sees_colour", True)

    def forward(self, images: Tensor) -> Tensor:
        return self.module(self._as_wanted(images)).float()

    def fit(self, images: Tensor, seed: int = 0) -> Self:
        if self.learns:
            self.module.fit(self._as_wanted(images))
        return self

    def settings(self) -> dict[str, Any]:
        return kept_settings(self.module)

    def _as_wanted(self, images: Tensor) -> Tensor:
        if images.dtype == torch.uint8 and not self.is_listed:
            return images / 255
        return images


class ModuleLearner(_Wrapper, Learner):
    """A plain module with `fit(vectors, labels)`. It gives logits, unless it has `scores`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.has_scores = hasattr(module, "scores")

    def fit(self, vectors: Tensor, labels: Tensor, weights: Tensor | None, **settings: Any) -> None:
        self.module.fit(*_balanced(vectors, labels, weights), **settings)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.module(vectors).float()

    def scores(self, vectors: Tensor) -> Tensor:
        return self.module.scores(vectors) if self.has_scores else super().scores(vectors)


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
    """An outside learner is given no weights, so the samples that weigh more are repeated."""
    if weights is None:
        return vectors, labels
    repeats = (weights / weights.min()).round().long().clamp(max=_MOST_REPEATS)
    return vectors.repeat_interleave(repeats, dim=0), labels.repeat_interleave(repeats)


def kept_settings(part: object) -> dict[str, Any]:
    """Those of its constructor's arguments that an object keeps under their own names."""
    names = settings_of(type(part))
    return {name: value for name, value in vars(part).items() if name in names}
