"""What a model says about one image."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import Any, Self, TypeVar

from PIL import Image
from torch import Tensor

from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.names import Label
from hoglbp_torch.task.tracking.readout import draw_counts


class Result(dict[str, Any]):
    """A plain dictionary, as torchvision's detectors return, that can also show itself.

    It has a `verdict` on the whole image, or `objects` in it, or both.

    Attributes:
        source: the path of its image or video, if `predict` read it from a file.
        size: from `predict`, the image's height and width.
        frame: in a video or a stack, the frame's number from 0.
        time: in a video, the seconds from its start.
        clock: from a live source, the date and time at which the frame came, in ISO 8601.
        dropped: from a live source, how many frames have been dropped so far.
    """

    source: str | None = None
    size: tuple[int, int] = (0, 0)
    frame: int | None = None
    time: float | None = None
    clock: str | None = None
    dropped: int | None = None

    @property
    def verdict(self) -> tuple[Label, float] | None:
        """The whole image's label and score, if the model gives those."""
        return None

    @property
    def objects(self) -> "Objects | None":
        """The scored boxes, if the model gives boxes."""
        return None

    def above(self, threshold: float) -> Self:
        """The result at a higher threshold. Only a model with a `default_threshold` has that."""
        raise NotImplementedError

    def compact(self) -> Self:
        """The result without any bulk that scoring does not need, so that many can be kept."""
        return self

    def as_json(self) -> dict[str, Any]:
        """As `hoglbp predict --json` prints it."""
        raise NotImplementedError

    def as_text(self) -> str:
        """As `hoglbp predict` prints it."""
        raise NotImplementedError

    def as_table(self) -> tuple[str, list[list[str]]]:
        """A headline, and rows of details under their header."""
        raise NotImplementedError

    def draw(self, image: Tensor) -> Image.Image:
        """A copy of its uint8 C x H x W image, with the result drawn on."""
        return self.draw_on(to_pil(image))

    def draw_on(self, picture: Image.Image) -> Image.Image:
        """Draw on the picture itself, whose size does not change."""
        raise NotImplementedError

    @property
    def origin(self) -> dict[str, Any]:
        """`image` and, in a video, `frame` and `time`. A live source adds `clock` and `dropped`."""
        moment = {} if self.frame is None else {"frame": self.frame, "time": self.time}
        live = {} if self.clock is None else {"clock": self.clock, "dropped": self.dropped}
        return {"image": self.source, **moment, **live}


class Objects(Result):
    """A result in which every tensor has a row for each object, best first.

    Attributes:
        classes: the classes, into which `labels` are indices.
        tracked: with `track`, how many objects of each class its video has shown so far.
        lines: for each line, its `points`, and its `crossings` so far by direction and class.
        zones: for each zone, its `points`; by class, the count `inside`, the `visitors` so far and
            their `mean_seconds` there; and by id, the `seconds` there of those inside.
        events: the crossings and visits that became certain in this frame. Each has its `event`
            ("cross", "enter", "leave", or "stay" at the video's end), its `line` or `zone` from 1,
            `id`, `class`, `frame` and `time`, and any `direction` or `seconds`.
    """

    classes: Sequence[Label] = ("object",)
    tracked: dict[Label, int] | None = None
    lines: Sequence[dict[str, Any]] = ()
    zones: Sequence[dict[str, Any]] = ()
    events: Sequence[dict[str, Any]] = ()

    @property
    def objects(self) -> Self:
        return self

    @property
    def labels(self) -> list[int]:
        return self["labels"].tolist() if "labels" in self else [0] * len(self["boxes"])

    @property
    def names(self) -> list[Label]:
        """The class of each box."""
        return [self.classes[label] for label in self.labels]

    @property
    def shown_scores(self) -> list[float]:
        """The score that stands beside each name: the classifier's, if one has named the boxes."""
        return self.get("label_scores", self["scores"]).tolist()

    @property
    def figures(self) -> list[str]:
        """The figure in each box's tag."""
        return [f"{score:.2f}" for score in self.shown_scores]

    @property
    def centroids(self) -> Sequence[list[float] | None]:
        """The x and y of each object's centre of mass, if the model measures that."""
        return [None] * len(self["boxes"])

    @property
    def counts(self) -> dict[Label, int]:
        """How many boxes there are of each class that has any."""
        found = Counter(self.names)
        return {name: found[name] for name in self.classes if name in found}

    @property
    def id_tags(self) -> list[str]:
        """For each box, its id and a space, if it has one."""
        if "ids" not in self:
            return [""] * len(self["boxes"])
        return [f"#{number} " for number in self["ids"].tolist()]

    def counts_as_json(self) -> dict[str, Any]:
        """What tracking adds to `as_json`, besides the ids."""
        counts: dict[str, Any] = {} if self.tracked is None else {"tracked": self.tracked}
        if self.lines or self.zones:
            counts |= {"lines": self.lines, "zones": self.zones, "events": self.events}
        return counts

    def draw(self, image: Tensor) -> Image.Image:
        picture = super().draw(image)
        draw_counts(picture, self.tracked, self.lines, self.zones)
        return picture

    def above(self, threshold: float) -> Self:
        return self.take(self["scores"] >= threshold)

    def take(self, rows: Tensor | list[int]) -> Self:
        return self.but(**{key: values[rows] for key, values in self.items()})

    def scaled(self, zoom: float) -> Self:
        """The result for a copy of the image that is `zoom` times as large."""
        positions = [key for key in ("boxes", "centroids", "outlines") if key in self]
        return self.but(**{key: self[key] * zoom for key in positions})

    def but(self, **values: Tensor) -> Self:
        """A copy with some tensors replaced or added."""
        result = copy(self)
        result.update(values)
        return result


ObjectsT = TypeVar("ObjectsT", bound=Objects)
