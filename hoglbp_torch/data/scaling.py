"""Choose one range for a data set's deep pixels, and read a model's inputs with that range."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, counted, log, silent
from hoglbp_torch.data.deep_images import DeepImage
from hoglbp_torch.data.images import Stored, name_of, read_pages, scaled
from hoglbp_torch.data.inputs import Picture, as_deep, as_stored, is_file
from hoglbp_torch.data.pixel_range import BIT_DEPTH, Extent, PixelRange, Scale, covering, measure
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.data.video import MOST_SURVEYED, Frame

_MOST_PROBED = 32  # pictures, to tell whether a set has more than 8 bits
_MOST_WARNINGS = 5  # in one job
_REMEDY = "check the camera's settings, or train with such images too"


def has_deep_pixels(pictures: Sequence[Picture]) -> bool:
    """Whether any of a few pictures, spread through the set, has more than 8 bits."""
    step = len(pictures) // _MOST_PROBED + 1
    return any(_extent_of(pictures[index]) for index in range(0, len(pictures), step))


def find_range(*sets: Sequence[Picture], progress: Progress = silent) -> PixelRange | None:
    """The range that covers some sets of pictures, or None if they have 8 bits."""
    if not any(map(has_deep_pixels, sets)):
        return None
    total = sum(map(len, sets))
    measured = counted(read_ahead(_extent_of, chain(*sets)), total, "Measuring", progress)
    extents = [extent for extent in measured if extent]
    return covering(extents)._replace(only_deep=len(extents) == total)


def training_range(*sets: Sequence[Picture], progress: Progress) -> PixelRange | None:
    """`find_range`, which also tells the user."""
    pixel_range = find_range(*sets, progress=progress)
    if pixel_range:
        log.info(f"{described(pixel_range)} The model keeps that range.")
    return pixel_range


def described(pixel_range: PixelRange) -> str:
    return f"The pixels have more than 8 bits, and {pixel_range} is taken for black to white."


def _extent_of(picture: Picture) -> Extent | None:
    with suppress(InputError):  # the error comes again when the picture is read for use
        if deep := as_deep(picture):
            return measure(deep.levels)
    return None


class Scaler:
    """Reads the inputs of one job at a model's scale, and warns of those that do not suit it."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self.warnings: list[str] = []  # those that it has given

    def read(self, picture: Picture) -> Tensor:
        stored = as_stored(picture, self.scale)
        if self.scale:
            self._warn(name_of(picture) if is_file(picture) else "An image", self._doubt(stored))
        return scaled(stored, self.scale)

    def frames(self, read: Callable[[Scale], Iterator[Frame]], name: str) -> Iterator[Frame]:
        """The frames of a video or the pages of a stack, all at one scale."""
        may_warn = self.scale is not None
        for frame in read(self.scale):
            if may_warn and (doubt := self._doubt(frame.deep or frame.image)):
                self._warn(f"{name}, frame {frame.number}", doubt)
                may_warn = False
            yield frame

    def _doubt(self, stored: Stored) -> str | None:
        if isinstance(self.scale, PixelRange):
            if isinstance(stored, DeepImage):
                doubt = self.scale.doubt(stored.levels)
                return doubt and f"{doubt}: {_REMEDY}"
            if self.scale.only_deep:
                return (
                    f"it has 8 bits, and the training images had more ({self.scale}): "
                    "give the camera's own pixels"
                )
        elif self.scale == BIT_DEPTH and isinstance(stored, DeepImage):
            return (
                "it has more than 8 bits, and this model is from a release that scaled each such "
                "image by its brightest pixel, as it still does: train it again"
            )
        return None

    def _warn(self, name: object, doubt: str | None) -> None:
        if doubt is None or len(self.warnings) > _MOST_WARNINGS:
            return
        warning = f"{name}: {doubt}."
        if len(self.warnings) == _MOST_WARNINGS:
            warning = "More images are like these, and are not listed."
        self.warnings.append(warning)
        log.warning(warning)


def read_stack(path: str, scale: Scale) -> Iterator[Frame]:
    for number, page in enumerate(read_pages(path)):
        if not isinstance(page, DeepImage):
            yield Frame(page, number, None)
            continue
        scale = scale or _range_of_stack(path, page)
        yield Frame(scaled(page, scale), number, None, deep=page)


def _range_of_stack(path: str, first: DeepImage) -> PixelRange:
    extents = []
    with suppress(InputError):  # the pages before a damaged one are still answered
        for page in read_pages(path, MOST_SURVEYED):
            if isinstance(page, DeepImage):
                extents.append(measure(page.levels))
    return covering(extents or [measure(first.levels)])
