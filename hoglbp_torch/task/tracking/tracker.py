"""The tracker as users meet it, for the boxes of any detector."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import torch
from msgspec import Meta
from numpy.typing import ArrayLike
from torch import Tensor

from hoglbp_torch.core.boxes import as_boxes
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import NotNegative, Positive, Share, check_setting, checked, up_to
from hoglbp_torch.data.inputs import Picture, as_image
from hoglbp_torch.data.names import Label, plain_labels
from hoglbp_torch.task.result import Objects
from hoglbp_torch.task.tracking.association import Limits, Tracks
from hoglbp_torch.task.tracking.hindsight import Hindsight
from hoglbp_torch.task.tracking.places import Places, Shape

_USUAL_THRESHOLD = 0.5
_MOST_CLASSES = 10_000
_FIELDS = "boxes", "scores", "labels", "image", "time"

Trial = Annotated[float, Meta(ge=0, le=10)]  # seconds; a trial's frames wait in memory


class Tracker:
    """Gives each object an id that it keeps from frame to frame, by its motion and its looks.

    Pass one as `track` to a model, or give it any detector's boxes through `follow` or `update`.

    Args:
        threshold: the least score of a strong box. By default it is the model's, or else 0.5.
        weak: a box with this share of the threshold can continue an object, but not start one.
        min_hits: the strong boxes that an object needs before it gets an id and counts.
        min_duration: the seconds of strong boxes that it also needs, if it stays in one place.
        max_gap: the most seconds for which a hidden object is expected back. One that has moved
            out of the picture is not.
        max_speed: how far a new object may move in one frame, in its own sizes. A size is the side
            of a square of its box's area.
        delay: the most seconds for which a result waits for a hidden object's return, so that it
            can have a box for that object. `update` never waits.
    """

    @checked
    def __init__(
        self,
        threshold: Share | None = None,
        weak: Share = 0.4,
        min_hits: Annotated[int, up_to(100)] = 3,
        min_duration: Trial = 0.3,
        max_gap: NotNegative = 8.0,
        max_speed: Positive = 4.0,
        delay: NotNegative = 1.5,
    ) -> None:
        self._has_own_threshold = threshold is not None
        threshold = _USUAL_THRESHOLD if threshold is None else threshold
        self._limits = Limits(threshold, weak, min_hits, min_duration, max_gap, max_speed, delay)
        self._tracks = Tracks(self._limits)
        self._classes: list[Label] = []

    def update(
        self,
        boxes: ArrayLike,
        scores: ArrayLike | None = None,
        labels: Iterable[Label] | None = None,
        image: Picture | None = None,
        time: float | None = None,
    ) -> Tensor:
        """Take the next frame, and return each box's id at once. It is 0 for a box without one.

        Args:
            boxes: K x 4 corners.
            scores: from 0 to 1. By default all boxes are strong.
            labels: their classes, as names or whole numbers.
            image: the frame. Without it, looks and the picture's edges cannot be used.
            time: in seconds. By default frames are a tenth of a second apart.
        """
        found, pixels = _as_frame(self._classes, boxes, scores, labels, image, time)
        ids = torch.zeros(len(found["boxes"]), dtype=torch.long)
        for row, track in self._tracks.update(found, pixels).items():
            ids[row] = track.id
        return ids

    def follow(
        self,
        frames: Iterable[Mapping[str, Any]],
        lines: Iterable[Shape] = (),
        zones: Iterable[Shape] = (),
    ) -> Iterator[Objects]:
        """Track and count a whole video, as a model's `stream` does.

        The results come a little late, so that an object has its id from its first frame, and has
        boxes while it is hidden. Their `names` are the labels that you gave.

        Args:
            frames: for each frame, a dictionary of the arguments of `update`.
            lines, zones: where to count, as for `stream`.
        """
        classes: list[Label] = []

        def read(frame: Mapping[str, Any]) -> tuple[None, Objects, Tensor | None]:
            if not isinstance(frame, Mapping) or "boxes" not in frame:
                raise InputError(f"give each frame as a dictionary of {', '.join(_FIELDS)}")
            return None, *_as_frame(classes, *map(frame.get, _FIELDS))

        hindsight = Hindsight[None, Objects](self._limits, Places.of(lines, zones))
        for number, (_, result) in enumerate(hindsight.follow(map(read, frames))):
            result.frame = number
            yield result


class Tracking(NamedTuple):
    """How a model's job is to track and count."""

    tracker: Tracker  # only its settings are used, since each video starts afresh
    places: Places

    @classmethod
    def of(
        cls, track: bool | Tracker, lines: Iterable[Shape], zones: Iterable[Shape]
    ) -> Self | Literal[False]:
        """Lines and zones need tracking, and so turn it on."""
        places = Places.of(lines, zones)
        if not (track or places.lines or places.zones):
            return False
        return cls(track if isinstance(track, Tracker) else Tracker(), places)

    def limits(self, threshold: float) -> Limits:
        """The tracker's limits, with a model's threshold unless it has its own."""
        own = self.tracker._limits
        return own if self.tracker._has_own_threshold else own._replace(threshold=threshold)


def _as_frame(
    classes: list[Label], boxes: Any, scores: Any, labels: Any, image: Any, time: Any
) -> tuple[Objects, Tensor | None]:
    """Check a caller's boxes. Their labels become indices into `classes`, which grows to suit."""
    corners = torch.from_numpy(as_boxes(boxes)).float()
    names = ["object"] * len(corners) if labels is None else plain_labels(labels)
    try:
        values = torch.as_tensor(np.ones(len(corners)) if scores is None else scores)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"scores must be numbers, not {scores!r}") from None
    if values.shape != (len(corners),) or len(names) != len(corners):
        raise InputError(f"give one score and one label for each of the {len(corners)} boxes")
    numbers = [name for name in names if isinstance(name, int) and name < _MOST_CLASSES]
    classes += range(len(classes), max(numbers, default=-1) + 1)  # so a number is its own index
    classes += [name for name in dict.fromkeys(names) if name not in classes]

    indices = torch.tensor([classes.index(name) for name in names], dtype=torch.long)
    found = Objects(boxes=corners, scores=values.detach().float().cpu(), labels=indices)
    found.classes, found.time = classes, check_setting("time", time, float | None)
    pixels = None if image is None else as_image(image).cpu()
    if pixels is not None:
        found.size = pixels.shape[1], pixels.shape[2]
    return found, pixels
