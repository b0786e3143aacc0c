"""Let a caller's own modules, and scikit-learn's estimators, serve as features and learners."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.classify.catalogue import FEATURES, LEARNERS
from hoglbp_torch.classify.parts import listed_name, settings_of
from hoglbp_torch.features.joined import Joined


class FloatInput(nn.Module):
    """Gives a module what torch's own expect: floats from 0 to 1."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor:
        return self.module(images / 255 if images.dtype == torch.uint8 else images).float()


class EstimatorLearner(nn.Module):
    """An object with scikit-learn's `fit`, and its `predict_proba` or `decision_function`."""

    def __init__(self, estimator: Any) -> None:
        super().__init__()
        self.estimator = estimator

    def fit(self, vectors: Tensor, labels: Tensor) -> Self:
        self.estimator.fit(vectors.cpu().numpy(), labels.cpu().numpy())
        return self

    def scores(self, vectors: Tensor) -> Tensor:
        array = vectors.detach().cpu().numpy()
        if hasattr(self.estimator, "predict_proba"):
            return torch.as_tensor(self.estimator.predict_proba(array)).to(vectors)
        if hasattr(self.estimator, "decision_function"):
            margins = torch.as_tensor(self.estimator.decision_function(array))
            return margins.view(len(array), -1).sigmoid().to(vectors)
        return torch.as_tensor(self.estimator(vectors)).softmax(dim=1).to(vectors)


def as_layers(module: nn.Module) -> tuple[dict[str, nn.Module], dict[str, Any]]:
    """A feature module's layers by name, and the settings that name them, if any can."""
    parts = list(module.values()) if isinstance(module, Joined) else [module]
    layers: dict[str, nn.Module] = {}
    settings: dict[str, Any] = {}
    for number, part in enumerate(parts):
        name = listed_name(part, FEATURES)
        if name and name not in layers:
            layers[name] = part
            settings |= _settings_in(part, name)
        else:
            takes_bytes = hasattr(part, "smallest") or hasattr(part, "fit")
            layers[f"own-{number}"] = part if takes_bytes else FloatInput(part)
    is_listed = all(name in FEATURES for name in layers)
    return layers, settings | {"feature": "+".join(layers)} if is_listed else {}


def learner_settings(learner: object) -> dict[str, Any]:
    """The settings that name this learner in a config, if any can."""
    name = listed_name(learner, LEARNERS)
    return {"learner": name} | _settings_in(learner, name) if name else {}


def _settings_in(part: object, name: str) -> dict[str, Any]:
    keys = [key for key in settings_of(type(part)) if hasattr(part, key)]  # type: ignore[arg-type]
    return {f"{name}.{key}": getattr(part, key) for key in keys}
