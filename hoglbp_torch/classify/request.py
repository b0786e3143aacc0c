"""What a caller asked a classifier to be, and the config and the classes that follow from it."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from hoglbp_torch.classify.adapters import as_features, kept_settings
from hoglbp_torch.classify.catalogue import FEATURES, LEARNERS, listed_name
from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.core.configs import as_config, override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import flattened
from hoglbp_torch.data import names
from hoglbp_torch.data.labels import Label, in_order, plain_labels
from hoglbp_torch.features.feature import Feature

_METHOD_SETTINGS = ("feature", "learner", "lda", "shrinkage", "standardise")


def default_config(classes: Collection[Label], settings: Mapping[str, Any]) -> str:
    """The config to start from when none is named, in `train` and in `Classifier` alike."""
    if not any(_names_a_method(key, value) for key, value in settings.items()):
        return "auto"
    if "learner" not in settings and any(key.startswith("perceptron.") for key in settings):
        return "human"
    # Pos, Neg, positive and negative are four spellings of two classes.
    are_two = len(classes) <= 2 or all(names.polarity_of(str(each)) is not None for each in classes)
    return "human" if are_two else "building"


def _names_a_method(key: str, value: object) -> bool:
    """Whether a setting shows that the caller has a method in mind, and not `auto`'s."""
    if key not in _METHOD_SETTINGS:
        return "." in key and not key.startswith("ridge.")
    return value not in ("auto", ["auto"], "ridge", ["ridge"])


class Request:
    """The arguments of a `Classifier`, with the caller's own objects apart from the settings.

    Attributes:
        changes: the settings that the arguments stand for.
        features, learner: the objects that were given in place of names, if any.
        has_unlisted_features: whether there is a feature that no config can name.
    """

    def __init__(
        self,
        config: ClassifierConfig | str | Path | None,
        classes: Sequence[Label] | None,
        positive: Label | None,
        feature: str | nn.Module | None,
        learner: object,
        settings: Mapping[str, Any],
    ) -> None:
        self.config, self.classes, self.positive = config, classes, positive
        self.changes = flattened(dict(settings))
        self.features: dict[str, Feature] | None = None
        self.learner: object = None
        self.has_unlisted_features = False

        if isinstance(feature, nn.Module):
            self._take_features(as_features(feature))
        elif feature is not None:
            self.changes["feature"] = feature

        if isinstance(learner, str):
            self.changes["learner"] = learner
        elif name := listed_name(learner, LEARNERS):
            self.changes["learner"] = name
        elif learner is not None:
            self._take_learner(learner)

    def _take_features(self, features: dict[str, Feature]) -> None:
        self.features = features
        self.has_unlisted_features = not set(features) <= set(FEATURES)
        if not self.has_unlisted_features:
            self.changes["feature"] = "+".join(features)
            self.changes |= flattened({name: each.settings() for name, each in features.items()})

    def _take_learner(self, learner: object) -> None:
        self.learner = learner
        if name := listed_name(type(learner), LEARNERS):
            self.changes["learner"] = name
            self.changes |= flattened({name: kept_settings(learner)})

    def config_for(self, classes: Collection[Label]) -> ClassifierConfig:
        if self.config:
            source = self.config
        elif self.has_unlisted_features or self.learner is not None:
            source = "human"  # it puts no step between a caller's own feature and learner
        else:
            source = default_config(classes, self.changes)
        config = as_config(ClassifierConfig, source)
        return override(config, self.changes) if self.changes else config

    def classes_for(
        self, labels: Sequence[Label], config: ClassifierConfig
    ) -> tuple[list[Label], Label | None]:
        """The classes in order and, of two, the positive one if that is known. It comes second."""
        present = in_order(plain_labels(labels))
        classes = present if self.classes is None else plain_labels(self.classes)
        if len(classes) < 2 or len(set(classes)) < len(classes):
            raise InputError(f"a classifier needs two or more distinct classes, not {classes}")
        if unmatched := set(present) ^ set(classes):
            raise InputError(
                f"labels and classes must hold the same names, but not {unmatched.pop()!r}"
            )

        positive: Label | None = None
        if self.positive is not None:
            [positive] = plain_labels([self.positive])
        elif self.classes is None:
            positive = _implied_positive(classes, config)
        if positive is not None and (len(classes) != 2 or positive not in classes):
            raise InputError(
                f"the positive class, {positive!r}, must be one of exactly two: {classes}"
            )
        return sorted(classes, key=lambda label: label == positive), positive


def _implied_positive(classes: list[Label], config: ClassifierConfig) -> Label | None:
    """The positive class that the config names, or that the classes' own names imply."""
    by_name = {str(label): label for label in classes}
    if config.positive:
        name = names.find_name(config.positive, list(by_name))
        return config.positive if name is None else by_name[name]
    if classes in ([0, 1], [-1, 1]):
        return classes[1]
    if len(classes) == 2 and isinstance(classes[0], str):
        return names.positive_of(list(by_name), config.pos_neg_names[0])
    return None
