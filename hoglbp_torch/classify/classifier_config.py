"""A classifier's settings, and how the arguments of a `Classifier` or of `train` choose them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from torch import nn

from hoglbp_torch.classify.adapters import as_features, fit_parameters, kept_settings, parameters_of
from hoglbp_torch.classify.catalogue import FEATURES, LEARNERS, listed_class, listed_name
from hoglbp_torch.core.configs import as_config, override
from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.core.settings import Auto, Config, PositiveShare, Side, flattened, nested
from hoglbp_torch.data import names
from hoglbp_torch.data.names import Label, in_order, plain_labels


class ClassifierConfig(Config, frozen=True, tag="classifier"):
    """A classifier's settings. Each feature and learner also has a table under its own name.

    Args:
        feature: one feature, or several joined by `+`. `hoglbp` is short for `hog+lbp`. "auto"
            chooses and weighs several.
        learner: what learns from the feature vectors.
        size: the height and width that images are resized to. "auto" follows the training images.
        positive: of two classes, the one that a high score means. By default, their names tell.
        pos_neg_names: what to call classes whose folders say only positive and negative.
        lda: project the vectors onto the directions that best part the classes.
        shrinkage: of LDA's covariance.
        standardise: give each value a mean of 0 and a variance of 1.
        balance: make uneven classes count alike in training.
        unknown: call an image "unknown" if it is unlike the training images. Otherwise it is
            named all the same, and its result says that it is unlike them.
    """

    feature: str = "hoglbp"
    learner: str = "perceptron"
    size: tuple[Side, Side] | Auto = (160, 96)
    positive: str | None = None
    pos_neg_names: tuple[str, str] = ("positive", "negative")
    lda: bool = False
    shrinkage: PositiveShare | Auto = "auto"
    standardise: bool = False
    balance: bool = True
    unknown: bool = False
    tables: dict[str, dict[str, Any]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.feature != "auto":
            for name in self.feature.split("+"):
                require_choice("feature", name, [*FEATURES, "hoglbp"])
        require_choice("learner", self.learner, LEARNERS)

    @property
    def features(self) -> list[str]:
        """The layers that `feature` names, in order."""
        if self.feature == "auto":
            return []
        layers = []
        for name in self.feature.split("+"):
            layers += ["hog", "lbp"] if name == "hoglbp" else [name]
        return list(dict.fromkeys(layers))

    def table(self, name: str) -> dict[str, Any]:
        """All the settings of one feature or learner."""
        defaults = {key: parameter.default for key, parameter in parameters_of(name).items()}
        return defaults | self.tables.get(name, {})

    def fit_settings(self) -> dict[str, Any]:
        """Those of the learner's settings that its `fit` takes."""
        table = self.table(self.learner)
        return {key: table[key] for key in fit_parameters(listed_class(self.learner))}

    @classmethod
    def annotations(cls) -> dict[str, Any]:
        found = super().annotations()
        del found["tables"]
        for name in FEATURES | LEARNERS:
            for key, parameter in parameters_of(name).items():
                is_typed = parameter.annotation is not parameter.empty
                found[f"{name}.{key}"] = parameter.annotation if is_typed else Any
        return found

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """The tables in use are filled in, so that a saved model outlives a change of default."""
        config = super().from_settings({key: settings[key] for key in settings if "." not in key})
        config.tables.update(nested({key: settings[key] for key in settings if "." in key}))
        for name in *config.features, config.learner:
            config.tables[name] = config.table(name)
        return config

    def settings(self) -> dict[str, Any]:
        """A table's keys are "hog.cell" and the like, with no "tables." before them."""
        return {key.removeprefix("tables."): value for key, value in super().settings().items()}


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
    if key not in ("feature", "learner", "lda", "shrinkage", "standardise"):
        return "." in key and not key.startswith("ridge.")
    return value not in ("auto", ["auto"], "ridge", ["ridge"])


class Request:
    """The arguments of a `Classifier`, with the caller's own objects apart from the settings.

    Attributes:
        changes: the settings that the arguments stand for.
        features, learner: the objects that were given in place of names, if any.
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
        self.features = as_features(feature) if isinstance(feature, nn.Module) else {}
        if self.features and set(self.features) <= set(FEATURES):
            self.changes["feature"] = "+".join(self.features)
            self.changes |= flattened({key: each.settings() for key, each in self.features.items()})
        elif feature is not None and not self.features:
            self.changes["feature"] = feature

        name = learner if isinstance(learner, str) else listed_name(learner, LEARNERS)
        self.learner = learner if name is None else None
        if name is not None:
            self.changes["learner"] = name
        elif learner is not None and (name := listed_name(type(learner), LEARNERS)):
            self.changes |= flattened({"learner": name, name: kept_settings(learner)})

    def config_for(self, classes: Collection[Label]) -> ClassifierConfig:
        if self.config:
            source = self.config
        elif set(self.features) - set(FEATURES) or self.learner is not None:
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
            name = unmatched.pop()
            raise InputError(f"labels and classes must hold the same names, but not {name!r}")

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
