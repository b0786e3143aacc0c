"""Configs: every setting with its default, read from TOML and checked."""

import difflib
import math
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from hoglbp_torch.errors import InputError, require_choice
from hoglbp_torch.files import read_text

# Inside the package once it is installed, and beside it in a checkout.
_PACKAGE = Path(__file__).parent
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

Count = Annotated[int, Meta(ge=1, le=10**9)]
Side = Annotated[int, Meta(ge=1, le=4096)]
Pixels = Annotated[int, Meta(ge=0, le=100_000)]  # 0 leaves the choice to the model
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]

FEATURES = ("hog", "lbp", "hoglbp", "fhog", "pooled-lbp", "steerable", "bow")
LEARNERS = ("perceptron", "svm", "rbf-svm", "pairwise-svm")
SEARCH = ("smallest", "largest", "step", "scale_step")  # may change after a detector is trained


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of settings."""


class HOGSettings(Settings, frozen=True):
    cell: Annotated[int, Meta(ge=1, le=128)] = 8
    block: Annotated[int, Meta(ge=1, le=16)] = 2
    bins: Annotated[int, Meta(ge=1, le=180)] = 9
    voting: Literal["split", "whole"] = "split"


class LBPSettings(Settings, frozen=True):
    block: Side = 16
    normalise: bool = True
    root: bool = False


class FHOGSettings(Settings, frozen=True):
    cell: Annotated[int, Meta(ge=1, le=128)] = 8


class PooledLBPSettings(Settings, frozen=True):
    scales: Annotated[int, Meta(ge=1, le=8)] = 3
    rows: Side = 3
    columns: Side = 1


class SteerableSettings(Settings, frozen=True):
    orientations: Annotated[int, Meta(ge=1, le=72)] = 8
    grid: Side = 4


class BagSettings(Settings, frozen=True):
    words: Annotated[int, Meta(ge=1, le=20_000)] = 1000
    cell: Annotated[int, Meta(ge=1, le=64)] = 6
    step: Annotated[int, Meta(ge=1, le=256)] = 3
    root: bool = True


class SVMSettings(Settings, frozen=True):
    C: Positive = 1.0


class RBFSettings(Settings, frozen=True):
    C: Positive = 1.0
    gamma: Annotated[float, Meta(ge=0)] = 0.0


class PairwiseSettings(Settings, frozen=True):
    passes: Count = 5
    learning_rate: Positive = 0.005
    decay: Share = 0.01
    length: Positive = 15.0


class PerceptronSettings(Settings, frozen=True):
    hidden: Annotated[int, Meta(ge=1, le=100_000)] = 400
    learning_rate: Positive = 0.1
    tolerance: Annotated[float, Meta(ge=0)] = 1e-4
    max_epochs: Count = 1000
    accept: Share = 0.6
    reject: Share = 0.4

    def __post_init__(self) -> None:
        if self.reject > self.accept:
            raise ValueError(f"reject ({self.reject}) must not be above accept ({self.accept})")


class CommonSettings(Settings, frozen=True, tag_field="kind"):
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0
    test_share: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    split: Literal["random", "ordered"] = "random"
    folds: Annotated[int, Meta(ge=0, le=1000)] = 0  # cross-validation, of which this run is `fold`
    fold: Annotated[int, Meta(ge=0, le=1000)] = 0

    def __post_init__(self) -> None:
        if self.folds == 1 or self.fold > self.folds:
            raise ValueError("folds must be 2 or more, and fold no more than that")

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class ClassifierConfig(CommonSettings, frozen=True, tag="classifier"):
    feature: str = "hoglbp"
    learner: str = "perceptron"
    size: tuple[Side, Side] = (160, 96)
    positive: str = ""
    pos_neg_names: tuple[str, str] = ("positive", "negative")
    lda: bool = False
    shrinkage: Share = 0.0
    standardise: bool = False
    hog: HOGSettings = HOGSettings()
    lbp: LBPSettings = LBPSettings()
    fhog: FHOGSettings = FHOGSettings()
    pooled_lbp: PooledLBPSettings = field(default=PooledLBPSettings(), name="pooled-lbp")
    steerable: SteerableSettings = SteerableSettings()
    bow: BagSettings = BagSettings()
    perceptron: PerceptronSettings = PerceptronSettings()
    svm: SVMSettings = SVMSettings()
    rbf_svm: RBFSettings = field(default=RBFSettings(), name="rbf-svm")
    pairwise_svm: PairwiseSettings = field(default=PairwiseSettings(), name="pairwise-svm")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.feature.split("+"):
            require_choice("feature", name, FEATURES)
        require_choice("learner", self.learner, LEARNERS)

    @property
    def parts(self) -> list[str]:
        """The layers that `feature` names, in order."""
        return list(dict.fromkeys(self.feature.replace("hoglbp", "hog+lbp").split("+")))

    def table(self, name: str) -> dict[str, Any]:
        """The settings of one layer or learner."""
        return msgspec.structs.asdict(getattr(self, name.replace("-", "_")))


class TemplateSettings(Settings, frozen=True):
    size: tuple[Pixels, Pixels] = (0, 0)
    cell: Annotated[int, Meta(ge=0, le=32)] = 0
    margin: Annotated[int, Meta(ge=0, le=8)] = 1
    poses: Annotated[int, Meta(ge=1, le=16)] = 1
    colour: bool = True
    C: Positive = 0.01
    floor: float = -1.0
    views: Annotated[int, Meta(ge=1, le=1000)] = 8
    rounds: Annotated[int, Meta(ge=0, le=20)] = 2
    random_negatives: Count = 10_000
    most_positives: Count = 20_000
    most_negatives: Count = 20_000


class VerifierSettings(Settings, frozen=True):
    hidden: Annotated[int, Meta(ge=0, le=4096)] = 64
    local: Annotated[int, Meta(ge=1, le=512)] = 48
    least_boxes: Count = 1
    zoom: Annotated[float, Meta(ge=0.25, le=4)] = 1.0
    cell: Annotated[int, Meta(ge=0, le=32)] = 0
    margin: Annotated[int, Meta(ge=0, le=8)] = 1
    colour: bool = False
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    template_weight: Annotated[float, Meta(ge=0)] = 1.0
    proposals: Count = 100
    views: Annotated[int, Meta(ge=1, le=1000)] = 64
    rounds: Annotated[int, Meta(ge=1, le=20)] = 2
    epochs: Count = 3
    most_samples: Annotated[int, Meta(ge=1000)] = 150_000


class AugmentSettings(Settings, frozen=True):
    mirror: bool = True
    rotation: Annotated[float, Meta(ge=0, le=180)] = 5.0
    shrink: Share = 0.0
    noise: Share = 0.0
    posterise: Share = 0.0


class ScoringSettings(Settings, frozen=True):
    iou: Annotated[float, Meta(gt=0, le=1)] = 0.5
    aspect: Annotated[float, Meta(ge=0)] = 0.0


class DetectorConfig(CommonSettings, frozen=True, tag="detector"):
    label: str = ""
    smallest: Pixels = 0
    largest: Pixels = 0
    step: Annotated[int, Meta(ge=1, le=16)] = 1
    scale_step: Annotated[float, Meta(ge=0.5, le=0.99)] = 0.87
    overlap: Share = 0.3
    cover: Share = 0.65
    centres: bool = False
    threshold: Share = 0.0
    validation_share: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    refit: bool = True
    use_scenes: bool = True
    complete_boxes: bool = True
    crop_fill: Annotated[float, Meta(gt=0, le=1)] = 1.0
    template: TemplateSettings = TemplateSettings()
    verifier: VerifierSettings = VerifierSettings()
    augment: AugmentSettings = AugmentSettings()
    scoring: ScoringSettings = ScoringSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.largest < self.smallest:
            raise ValueError(f"largest ({self.largest}) is below smallest ({self.smallest})")


class ColourSettings(Settings, frozen=True):
    channels: Literal["Lab", "ab"] = "Lab"
    components: Annotated[int, Meta(ge=1, le=32)] = 5
    backgrounds: Annotated[int, Meta(ge=1, le=16)] = 3
    lookalikes: bool = True
    limits: Annotated[tuple[float, ...], Meta(min_length=1)] = (0.0, 4.0)
    dimming: Annotated[float, Meta(gt=0, le=1)] = 0.5


class ShapeSettings(Settings, frozen=True):
    learn: bool = True
    C: Positive = 1.0
    weights: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)
    ratio: Share = 0.0
    reach: Annotated[float, Meta(ge=0)] = 0.5


class LocatorConfig(CommonSettings, frozen=True, tag="locator"):
    blocks: Annotated[int, Meta(ge=32, le=10_000)] = 400
    threshold: Share = 0.0
    colour: ColourSettings = ColourSettings()
    shape: ShapeSettings = ShapeSettings()


Config = ClassifierConfig | DetectorConfig | LocatorConfig
KINDS: dict[str, type[Config]] = {
    "classifier": ClassifierConfig,
    "detector": DetectorConfig,
    "locator": LocatorConfig,
}


def read_config(source: str | Path = "human", overrides: Mapping[str, Any] | None = None) -> Any:
    """Read a config by name or from a file. `overrides` has keys such as "perceptron.hidden"."""
    names = sorted(path.stem for path in FOLDER.glob("*.toml"))
    path = FOLDER / f"{source}.toml" if source in names else Path(source)
    if not path.is_file():
        raise InputError(f"no config {source}: give a TOML file, or one of {', '.join(names)}")
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if not table:
        raise InputError(f"{path} holds no settings: copy one of {', '.join(names)} to start from")
    config = parse_config(table, str(path))
    return override(config, overrides) if overrides else config


def override(config: Config, overrides: Mapping[str, Any]) -> Any:
    """A copy of `config` with some settings replaced."""
    table = msgspec.to_builtins(config)
    for key, value in overrides.items():
        section, _, name = key.rpartition(".")
        if section and not isinstance(table.get(section), dict):
            raise InputError(f"a {config.kind} has no setting {key}")
        (table[section] if section else table)[name] = value
    return parse_config(table, "options")


def parse_config(table: dict[str, Any], origin: str) -> Config:
    """Check a table of settings. Errors start with `origin`, and name the key."""
    kind = table.setdefault("kind", "classifier")
    require_choice(f"{origin}: kind", kind, tuple(KINDS))
    given, known = _flatten(table), _flatten(msgspec.to_builtins(KINDS[kind]()))
    for key, value in given.items():
        if key not in known:
            alike = [name for name in known if name.endswith(f".{key}")]
            alike = alike or difflib.get_close_matches(key, known, n=1)
            hint = f"; did you mean {alike[0]}?" if alike else ""
            raise InputError(f"{origin}: a {kind} has no setting {key}{hint}")
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{origin}: {key} = {value}: expected a finite number")
    try:
        return msgspec.convert(table, KINDS[kind])
    except msgspec.ValidationError as error:
        reason, _, place = str(error).replace("`", "").partition(" - at $.")
        key = re.sub(r"\[\d+\]", "", place)
        culprit = f"{key} = {given[key]!r}: " if key in given else ""
        raise InputError(f"{origin}: {culprit}{reason[0].lower()}{reason[1:]}") from None


def flat_settings(config: Config) -> dict[str, Any]:
    return _flatten(msgspec.to_builtins(config))


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_table = isinstance(value, dict)
        flat |= _flatten(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return flat
