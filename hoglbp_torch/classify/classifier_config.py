"""A classifier's settings."""

from typing import Any

from hoglbp_torch.classify.catalogue import FEATURES, LEARNERS
from hoglbp_torch.classify.parts import part_class, settings_of
from hoglbp_torch.core.errors import require_choice
from hoglbp_torch.core.settings import Auto, Config, PositiveShare, Side, flattened, nested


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
        for name in self.feature.split("+") if self.feature != "auto" else ():
            require_choice("feature", name, [*FEATURES, "hoglbp"])
        require_choice("learner", self.learner, LEARNERS)

    @property
    def features(self) -> list[str]:
        """The layers that `feature` names, in order."""
        if self.feature == "auto":
            return []
        names = ("hog+lbp" if name == "hoglbp" else name for name in self.feature.split("+"))
        return list(dict.fromkeys("+".join(names).split("+")))

    def table(self, name: str) -> dict[str, Any]:
        """All the settings of one feature or learner."""
        defaults = {key: each.default for key, each in settings_of(part_class(name)).items()}
        return defaults | self.tables.get(name, {})

    @classmethod
    def annotations(cls) -> dict[str, Any]:
        found = super().annotations()
        del found["tables"]
        for name in FEATURES | LEARNERS:
            for key, parameter in settings_of(part_class(name)).items():
                is_typed = parameter.annotation is not parameter.empty
                found[f"{name}.{key}"] = parameter.annotation if is_typed else Any
        return found

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "ClassifierConfig":
        """The tables in use are filled in, so that a saved model outlives a change of default."""
        own = {key: value for key, value in settings.items() if "." not in key}
        given = nested({key: value for key, value in settings.items() if "." in key})
        config = super().from_settings(own)
        config.tables.update(given)
        config.tables.update(
            {name: config.table(name) for name in [*config.features, config.learner]}
        )
        return config

    def settings(self) -> dict[str, Any]:
        own = {key: value for key, value in super().settings().items() if "." not in key}
        return own | {
            key: value for key, value in flattened(self.tables).items() if value is not None
        }
