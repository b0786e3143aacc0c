"""A detector's settings."""

from functools import cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from hoglbp_torch.core.settings import (
    Auto,
    Config,
    Count,
    Positive,
    PositiveShare,
    Settings,
    Share,
    flattened,
    up_to,
)

Pixels = Annotated[int, up_to(100_000)]
Width = Annotated[int, Meta(ge=8, le=256, multiple_of=8)]

USUAL_TILT = 10.0  # degrees
SEARCH = ("smallest", "largest", "step", "scale_step")  # may change after a detector is trained

# For each method, how the names of the other one's settings start, and the remedy for changing one.
_WINDOW_CHANGES = tuple(
    f"augment.{name}"
    for name in ("rotation_power", "turn", "stretch", "paste", "perspective", "recolour")
)
_UNUSED = {"network": ("template.", "step"), "template": ("network.", "caution", *_WINDOW_CHANGES)}
_REMEDIES = {
    "network": 'templates, whose settings need method = "template": give --config template',
    "template": 'the network, whose settings need method = "network": give --config detector',
}


class NetworkSettings(Settings, frozen=True):
    """The network that is slid over the features.

    Args:
        effort: multiplies the length of training. Longer training is more accurate.
        steps: the length of training at an effort of 1. "auto" grows with the number of boxes, and
            is up to four times as long if the objects prove hard to learn.
        size: the size in pixels at which the network sees the smallest objects.
        span: the largest size that it knows, over that one. Each object is judged once for every
            doubling in this range. "auto" reaches about 72 pixels.
        widths: the units in its layers at strides of 4, 8 and 16 pixels.
        depth: its layers at the stride of 16.
        features: "pixels" leaves the fixed features out, to show what they are worth.
        colour: false looks at the grey image alone, which is faster.
        learning_rate: the peak learning rate.
        floor: a place that scores less gives no box, even at a threshold of 0. Higher is faster.
    """

    effort: Annotated[float, Meta(gt=0, le=1000)] = 1.0
    steps: Count | Auto = "auto"
    size: Annotated[int, Meta(ge=12, le=96)] | Auto = "auto"
    span: Annotated[float, Meta(ge=2.2, le=9)] | Auto = "auto"
    widths: tuple[Width, Width, Width] = (24, 48, 64)
    depth: Annotated[int, up_to(8)] = 3
    features: Literal["hog", "pixels"] = "hog"
    colour: bool = True
    learning_rate: Positive = 0.03
    floor: Annotated[float, Meta(gt=0, lt=1)] = 0.03


class TemplateSettings(Settings, frozen=True):
    """The linear templates.

    Args:
        size: the object's height and width in the window.
        cell: the side of a HOG cell in pixels. "auto" takes 4 to 8.
        margin: cells of context around the object.
        poses: templates for each shape of box.
        colour: take gradients from the strongest channel, rather than from grey.
        C: the SVM's cost of a mistake.
        floor: the least margin of a box.
        views: varied copies of each box, and as many mirrored.
        rounds: the rounds of mining for hard negatives.
        random_negatives: windows of background to start from.
        most_positives: a cap on the views that are kept, which bounds memory.
        most_negatives: a cap on the windows of background that are kept.
        validation_share: the share of the scenes on which the scores are calibrated.
        refit: learn from that share too, after calibrating.
    """

    size: tuple[Pixels, Pixels] | Auto = "auto"
    cell: Annotated[int, up_to(32)] | Auto = "auto"
    margin: Annotated[int, Meta(ge=0, le=8)] = 1
    poses: Annotated[int, up_to(16)] = 1
    colour: bool = True
    C: Positive = 0.004
    floor: float = -1.0
    views: Annotated[int, up_to(1000)] = 32
    rounds: Annotated[int, Meta(ge=0, le=20)] = 2
    random_negatives: Count = 1000
    most_positives: Count = 20_000
    most_negatives: Count = 20_000
    validation_share: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    refit: bool = True


class AugmentSettings(Settings, frozen=True):
    """Random changes to the training images.

    Args:
        mirror: "auto" mirrors unless the objects have a handedness, as text and arrows do.
        rotation: the largest tilt, in degrees either way. "auto" is 10, or 0 if a tilt tells two
            classes apart.
        rotation_power: for the network, a tilt's share of `rotation` is raised to this power.
            Above 1, most windows stay nearly upright and a few lean far.
        turn: for the network, quarter turns. "auto" makes them if the objects lie any way up.
        shrink: the share of images that are blurred, as distant objects are.
        noise: the share that get grain.
        posterise: the share that are reduced to a few flat tones.
        stretch: for the network, how far the proportions vary.
        paste: for the network, how often objects from other scenes are pasted in.
        perspective: for the network, the share that are made to look seen from above.
        recolour: for the network, the share whose colour channels are mixed up.
    """

    mirror: bool | Auto = "auto"
    rotation: Annotated[float, Meta(ge=0, le=180)] | Auto = "auto"
    rotation_power: Annotated[float, Meta(ge=1, le=10)] = 1.0
    turn: bool | Auto = "auto"
    shrink: Share = 0.2
    noise: Share = 0.3
    posterise: Share = 0.0
    stretch: Share = 0.12
    paste: Share = 0.3
    perspective: Share = 0.0
    recolour: Share = 0.0

    @property
    def tilt(self) -> float:
        """`rotation` as a number."""
        return USUAL_TILT if self.rotation == "auto" else self.rotation


class ScoringSettings(Settings, frozen=True):
    """The rule by which a found box is right.

    Args:
        iou: its least intersection over union with the true box.
        aspect: first give every box this width for its height.
    """

    iou: PositiveShare = 0.5
    aspect: Positive | None = None


class DetectorConfig(Config, frozen=True, tag="detector"):
    """A detector's settings.

    Args:
        method: "network" or "template". Each refuses the settings that are for the other.
        classes: the classes of box to learn. By default, all.
        unnamed: what to call the objects, if the annotations name no class.
        smallest: the least height of an object, in pixels.
        largest: the greatest height of an object. By default it is the image's.
        step: for templates, cells from one window to the next.
        scale_step: a pyramid level's size over the last one's. "auto" is 0.5, or for templates
            0.87.
        overlap: suppress a box at this IoU with a better one of its class.
        cover: also suppress it when they share this much of the smaller.
        centres: also suppress it when its centre lies in the better one.
        threshold: the least score to report. Training sets each class's scores so that 0.5
            gives the right counts.
        caution: for the network, a size penalty. A large image has many more places for a small
            false alarm. So in a pyramid level of over half a megapixel, a score's odds are divided
            by the level's area in half megapixels, raised to this power.
        use_scenes: false trains on crops and empty scenes alone.
        complete_boxes: false if scenes show objects without boxes. The network then finds those
            first, and learns from them too. Templates take no background from such scenes.
        crop_fill: the object's share of each side of a crop.
    """

    method: Literal["network", "template"] = "network"
    classes: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    unnamed: str = "object"
    smallest: Pixels | Auto = "auto"
    largest: Pixels | None = None
    step: Annotated[int, up_to(16)] = 1
    scale_step: Annotated[float, Meta(ge=0.25, le=0.99)] | Auto = "auto"
    overlap: Share = 0.45
    cover: Share = 0.85
    centres: bool = False
    threshold: Share = 0.5
    caution: Share = 0.0
    use_scenes: bool = True
    complete_boxes: bool = True
    crop_fill: PositiveShare = 1.0
    network: NetworkSettings = NetworkSettings()
    template: TemplateSettings = TemplateSettings()
    augment: AugmentSettings = AugmentSettings()
    scoring: ScoringSettings = ScoringSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.largest and self.smallest != "auto" and self.largest < self.smallest:
            raise ValueError(f"largest ({self.largest}) is below smallest ({self.smallest})")
        values = super().settings()
        for key, default in _unused_defaults(self.method).items():
            if values[key] != default:
                advice = "raise smallest to search faster" if key == "step" else "leave it out"
                raise ValueError(f"{key} is for {_REMEDIES[self.method]}, or {advice}")

    def settings(self) -> dict[str, Any]:
        """Every setting that has a value, and that applies to this config's method."""
        unused = _unused_defaults(self.method)
        return {key: value for key, value in super().settings().items() if key not in unused}

    @property
    def level_ratio(self) -> float:
        """`scale_step` as a number."""
        usual = 0.5 if self.method == "network" else 0.87
        return usual if self.scale_step == "auto" else self.scale_step


@cache
def _unused_defaults(method: str) -> dict[str, Any]:
    """The default of each setting that this method does not use."""
    fields = msgspec.structs.fields(DetectorConfig)
    defaults = flattened({field.name: msgspec.to_builtins(field.default) for field in fields})
    return {key: value for key, value in defaults.items() if key.startswith(_UNUSED[method])}
