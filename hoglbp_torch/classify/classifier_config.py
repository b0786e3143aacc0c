"""A classifier's settings."""

from inspect import Parameter
from typing import Any, Self

from hoglbp_torch.classify.catalogue import FEATURES, LEARNERS, listed_class
from hoglbp_torch.core.errors import require_choice
from hoglbp_torch.core.settings import (
    Auto,
    Config,
    PositiveShare,
    Side,
    nested,
    settings_of,
)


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
        names = []
        for name in self.feature.split("+"):
            names += ["hog", "lbp"] if name == "hoglbp" else [name]
        return list(dict.fromkeys(names))

    def table(self, name: str) -> dict[str, Any]:
        """All the settings of one feature or learner."""
        defaults = {key: parameter.default for key, parameter in parameters_of(name).items()}
        return defaults | self.tables.get(name, {})

    def constructor_settings(self) -> dict[str, Any]:
        """Those of the learner's settings that its constructor takes."""
        table = self.table(self.learner)
        return {key: table[key] for key in settings_of(listed_class(self.learner))}

    def fit_settings(self) -> dict[str, Any]:
        """Those of the learner's settings that its `fit` takes."""
        table = self.table(self.learner)
        return {key: table[key] for key in _fit_parameters(self.learner)}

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
        plain = {key: value for key, value in settings.items() if "." not in key}
        tables = nested({key: value for key, value in settings.items() if "." in key})
        config = super().from_settings(plain)
        config.tables.update(tables)
        for name in *config.features, config.learner:
            config.tables[name] = config.table(name)
        return config

    def settings(self) -> dict[str, Any]:
        """A table's keys are "hog.cell" and the like, with no "tables." before them."""
        return {key.removeprefix("tables."): value for key, value in super().settings().items()}


def parameters_of(name: str) -> dict[str, Parameter]:
    """The arguments that a config may set for the feature or the learner of this name."""
    parameters = settings_of(listed_class(name))
    return parameters | _fit_parameters(name) if name in LEARNERS else parameters


def _fit_parameters(learner: str) -> dict[str, Parameter]:
    kind: Any = listed_class(learner)  # it need not be a `Learner`, but it has a `fit`
    return settings_of(kind.fit)
