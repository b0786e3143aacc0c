"""One object that is being followed."""

from collections import Counter, defaultdict
from typing import NamedTuple

from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.task.tracking.motion import Motion

_LOOK_RATE = 1.0  # the weight of a second's boxes in its looks
_MAX_LOOK_WEIGHT = 0.25  # of one box


class Moment(NamedTuple):
    """When a frame was taken."""

    number: int
    time: float  # seconds
    motion_time: float  # the same, but that a time-lapse is sped up to the pace of a slow video


class Votes:
    """Each frame has one vote for a label. Their scores decide only a tie."""

    def __init__(self) -> None:
        self.frames: Counter[int] = Counter()
        self.scores: defaultdict[int, float] = defaultdict(float)  # their sum

    def add(self, label: int, score: float, frames: int = 1) -> None:
        self.frames[label] += frames
        self.scores[label] += score

    def include(self, other: "Votes") -> None:
        for label, frames in other.frames.items():
            self.add(label, other.scores[label], frames)

    @property
    def winner(self) -> int:
        return max(self.frames, key=lambda label: (self.frames[label], self.scores[label]))

    @property
    def score(self) -> float:
        """The winner's mean score, in which a frame that voted for another label counts as 0."""
        return self.scores[self.winner] / self.frames.total()


class Track:
    """It is on trial, with an id of 0, until it has had enough strong boxes."""

    def __init__(self, corners: NDArray, now: Moment) -> None:
        self.id = 0
        self.motion = Motion(corners, now.motion_time)
        self.first_box = self.last_box = corners
        self.first_seen = self.last_seen = self.last_strong = now
        self.looks: NDArray | None = None
        self.classes = Votes()  # by the detector, from strong boxes
        self.names = Votes()  # by a classifier, if one names the boxes

    @property
    def hits(self) -> int:
        return self.classes.frames.total()

    @property
    def has_travelled(self) -> bool:
        """Whether it is further than its own size from where it began."""
        way = self.motion.centre - box.centres(self.first_box)
        return bool(way @ way > self.motion.size**2)

    def move(self, corners: NDArray, now: Moment) -> None:
        self.motion.update(corners, now.motion_time)
        self.last_box, self.last_seen = corners, now

    def add_hit(self, label: int, score: float, looks: NDArray | None, interval: float) -> None:
        """Learn from its last box, which is strong. Frames come `interval` seconds apart."""
        self.last_strong = self.last_seen
        self.classes.add(label, score)
        if self.looks is None:
            self.looks = looks
        elif looks is not None:
            weight = max(1 / self.hits, min(_LOOK_RATE * interval, _MAX_LOOK_WEIGHT))
            self.looks = self.looks + weight * (looks - self.looks)

    def continue_from(self, lost: "Track") -> None:
        """Become an object that was lost."""
        self.id, self.first_seen = lost.id, lost.first_seen
        self.classes.include(lost.classes)
        self.names.include(lost.names)
        if self.looks is not None and lost.looks is not None:
            self.looks = (self.looks + lost.looks) / 2
