"""Video that a caller has as images in memory, such as the frames of another library's camera."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.settings import check_setting
from hoglbp_torch.data.deep_images import DeepImage
from hoglbp_torch.data.images import scaled
from hoglbp_torch.data.inputs import (
    Picture,
    as_stored,
    each_picture,
    expanded,
    is_one_picture,
    is_path,
)
from hoglbp_torch.data.pixel_range import Scale, covering, measure
from hoglbp_torch.data.video import Frame

TimedPicture = tuple[Picture, float]  # with its time in seconds
Inputs = Picture | Iterable[Picture | TimedPicture]


class Footage(NamedTuple):
    """The frames of one video. They are taken one at a time, on the caller's own thread."""

    pictures: Iterable[Picture | TimedPicture]
    is_streamed: bool  # and not all there already

    def frames(self, scale: Scale) -> Iterator[Frame]:
        """Without a `scale`, deep frames share the range of the first."""
        last_time = None
        for number, given in enumerate(self.pictures):
            with naming(f"frame {number}"):
                picture, time = _with_time(given)
                if number and (time is None) != (last_time is None):
                    raise InputError("give a time with every frame, or with none")
                if time is not None and last_time is not None and time < last_time:
                    raise InputError(f"its time of {time} s is before the last: give rising times")
                stored, last_time = as_stored(picture, scale), time
            # A caller may fill the same array again, while this frame still waits for its result.
            if isinstance(stored, DeepImage):
                scale = scale or covering([measure(stored.levels)])
                deep = stored._replace(levels=stored.levels.copy())
                yield Frame(scaled(deep, scale), number, time, 0, deep, self.is_streamed)
            else:
                image = stored.to("cpu", copy=True)
                yield Frame(image, number, time, is_streamed=self.is_streamed)


def as_inputs(given: Any, is_video: bool) -> Iterator[Picture | Footage]:
    """As `expanded`, but images with times are one video, and so are any others if `is_video`."""
    if is_one_picture(given):
        yield from expanded(given, prefers_videos=is_video)
        return
    rest = each_picture(given)
    for first in rest:
        pictures = chain([first], rest)
        if isinstance(first, tuple) or (is_video and not is_path(first)):
            yield Footage(pictures, is_streamed=not isinstance(given, Sequence))
        else:
            yield from expanded(pictures, prefers_videos=is_video)
        return


def _with_time(given: Any) -> tuple[Picture, float | None]:
    if not isinstance(given, tuple):
        return given, None
    if len(given) != 2 or not is_one_picture(given[0]):
        raise InputError("give a frame as an image, or as (image, seconds)")
    return given[0], check_setting("its time", given[1], float)
