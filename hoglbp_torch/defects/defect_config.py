"""A defect finder's settings."""

from typing import Annotated, Literal

from msgspec import Meta

from hoglbp_torch.core.settings import Auto, Config, up_to

WorkingSide = Annotated[int, Meta(ge=32, le=4096, multiple_of=32)]


class DefectConfig(Config, frozen=True, tag="defect-finder"):
    """A defect finder's settings.

    Args:
        size: the height and width at which images are examined, in multiples of 32. "auto" keeps
            their usual shape, with at most about 256 x 256 pixels. More find smaller defects.
        placement: "fixed" for parts that are held in place, and "free" for surfaces and loose
            parts. "auto" tells from the training images.
        false_alarms: the share of good parts that may score above 0.5.
        exposure: parts are also learnt up to this many times as bright, and as dark.
        components: for "free" parts, the number of Gaussians at each scale.
    """

    size: tuple[WorkingSide, WorkingSide] | Auto = "auto"
    placement: Literal["auto", "fixed", "free"] = "auto"
    false_alarms: Annotated[float, Meta(gt=0, le=0.1)] = 0.02
    exposure: Annotated[float, Meta(ge=1, le=4)] = 1.3
    components: Annotated[int, up_to(256)] = 32
