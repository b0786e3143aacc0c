"""A colour locator's settings."""

from typing import Annotated, Literal

from msgspec import Meta

from hoglbp_torch.core.settings import (
    Auto,
    Config,
    NotNegative,
    Positive,
    PositiveShare,
    Settings,
    Share,
    up_to,
)


class ColourSettings(Settings, frozen=True):
    """The colour classes.

    Args:
        channels: the channels of Lab that the mixtures use.
        components: the number of Gaussians in each class's mixture.
        backgrounds: the number of classes that k-means splits the background into.
        lookalikes: add one more class, for background that is nearly the object's colour.
        thresholds: the log odds of the object's colour at which regions are outlined.
        dimming: the object is also learnt from this share of its brightness, up to the inverse.
        tint: the object is also learnt with its channels' brightness varied by about this share.
        balance: first take out each photo's own exposure and colour cast. Training turns this off
            for scenes that show nothing near white.
    """

    channels: Literal["Lab", "ab"] = "Lab"
    components: Annotated[int, up_to(32)] = 5
    backgrounds: Annotated[int, up_to(16)] = 3
    lookalikes: bool = True
    thresholds: Annotated[tuple[float, ...], Meta(min_length=1)] = (0.0, 4.0)
    dimming: PositiveShare = 0.5
    tint: Share = 0.05
    balance: bool = True


class ShapeSettings(Settings, frozen=True):
    """The score of a region.

    Args:
        learn: score regions with a trained SVM, rather than with a fixed weighted mean.
        C: the SVM's cost of a mistake.
        weights: the fixed mean's weights for area, extent and nearness to the ratio.
        ratio: the object's short side over its long side. "auto" measures it in the masks.
        reach: two parts may be one object if their gap is within this share of their size.
    """

    learn: bool = True
    C: Positive = 1.0
    weights: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)
    ratio: PositiveShare | Auto = "auto"
    reach: NotNegative = 0.5


class LocatorConfig(Config, frozen=True, tag="locator"):
    """A colour locator's settings.

    Args:
        classes: the classes that are the object, if the masks have several.
        blocks: the number of blocks along a photo's longer side. More blocks find smaller objects,
            more slowly.
        threshold: the least score to report. "auto" chooses it by cross-validation.
    """

    classes: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    blocks: Annotated[int, Meta(ge=32, le=10_000)] = 400
    threshold: Share | Auto = "auto"
    colour: ColourSettings = ColourSettings()
    shape: ShapeSettings = ShapeSettings()
