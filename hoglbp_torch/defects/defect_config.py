"""A defect finder's settings."""

from typing import Annotated, Literal

from msgspec import Meta

from hoglbp_torch.core.settings import Auto, Config, up_to

Placement = Literal["fixed", "surface", "loose"]
WorkingSide = Annotated[int, Meta(ge=32, le=4096, multiple_of=32)]


class DefectConfig(Config, frozen=True, tag="defect-finder"):
    """A defect finder's settings.

    Args:
        size: the height and width at which images are examined, in multiples of 32. "auto" keeps
            their usual shape, with at most about 256 x 256 pixels. More find smaller defects.
        placement: "fixed" for parts that are held in place, "surface" for a material that fills
            the image, and "loose" for parts that lie anywhere. "auto" tells from the images.
        false_alarms: the share of good parts that may score above 0.5.
        exposure: parts are also learnt this many times as bright, and as dark.
        components: for surfaces and loose parts, the Gaussians of the mixture at each scale.
    """

    size: tuple[WorkingSide, WorkingSide] | Auto = "auto"
    placement: Literal["auto", "fixed", "surface", "loose"] = "auto"
    false_alarms: Annotated[float, Meta(gt=0, le=0.1)] = 0.02
    exposure: Annotated[float, Meta(ge=1, le=4)] = 1.3
    components: Annotated[int, up_to(256)] = 32
