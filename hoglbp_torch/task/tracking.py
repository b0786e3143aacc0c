"""Follow objects from frame to frame, after ByteTrack (Zhang et al. 2022).

Sure boxes start tracks and are matched first. Weak ones only carry on a track that has none.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.task.result import Objects

A = TypeVar("A")

WEAK = 0.4  # of the threshold: the least score that carries a track on
_SURE_FRAMES, _TRIAL_FRAMES = 3, 6  # a track needs so many sure boxes in its first so many frames
_LONGEST_GAP, _LONGEST_DOUBT = 1.5, 5.0  # seconds with no box, and with no sure one
_USUAL_INTERVAL = 0.1  # for pages, which have no times
_REACH = 1.6  # boxes are compared at this size, so that a fast object still meets its track


@dataclass(eq=False)
class _Track:
    corners: NDArray
    seen: float  # when it last had a box
    sure: float  # and a sure one
    velocity: NDArray = field(default_factory=lambda: np.zeros(2))
    votes: dict[int, float] = field(default_factory=dict)  # for its class
    age: int = 0
    hits: int = 0
    id: int = 0  # until it has proved itself

    def expected(self, time: float) -> NDArray:
        return self.corners + np.tile(self.velocity * (time - self.seen), 2)

    def move(self, corners: NDArray, time: float) -> None:
        shift = (corners - self.corners).reshape(2, 2).mean(axis=0)
        if time > self.seen:
            change = shift / (time - self.seen) - self.velocity
            self.velocity = self.velocity + change * (1 if self.age == 1 else 0.4)
        self.corners, self.seen = corners, time

    @property
    def label(self) -> int:
        return max(self.votes, key=self.votes.__getitem__)


class Tracker:
    """For one video. Its memory does not grow with the video's length."""

    def __init__(self, threshold: float) -> None:
        self.threshold, self.last_id = threshold, 0
        self.before = 0.0  # the last frame's time
        self.tracks: list[_Track] = []
        self.finished: Counter = Counter()

    def follow(self, frames: Iterable[tuple[A, Objects]]) -> Iterator[tuple[A, Objects]]:
        """Each result with only the boxes of proven tracks, and their `ids`.

        Results come a few frames late, so that a new object has its id from its first frame.
        """
        waiting: deque[tuple[A, Objects, dict[int, _Track]]] = deque()
        for companion, result in frames:
            waiting.append((companion, result, self._update(result)))
            if len(waiting) == _TRIAL_FRAMES:
                yield self._named(*waiting.popleft())
        while waiting:
            yield self._named(*waiting.popleft())

    def _update(self, result: Objects) -> dict[int, _Track]:
        """The track of each box that has one."""
        time = _USUAL_INTERVAL * (result.frame or 0) if result.time is None else result.time
        boxes, scores, labels = result["boxes"].numpy(), result["scores"].numpy(), result.labels
        self._retire(time)
        is_sure, owners = scores >= self.threshold, dict[int, _Track]()
        for rows, least in (np.flatnonzero(is_sure), 0.1), (np.flatnonzero(~is_sure), 0.35):
            taken = set(owners.values())
            free = [track for track in self.tracks if track not in taken]
            for track, row in _pairs(free, boxes[rows], [labels[k] for k in rows], time, least):
                track.move(boxes[rows[row]], time)
                owners[int(rows[row])] = track

        for row in np.flatnonzero(is_sure).tolist():
            if row not in owners:
                owners[row] = _Track(boxes[row], time, time)
                self.tracks.append(owners[row])
            track = owners[row]
            track.sure, track.hits = time, track.hits + 1
            track.votes[labels[row]] = track.votes.get(labels[row], 0) + float(scores[row])
            if not track.id and track.hits >= _SURE_FRAMES:
                self.last_id = track.id = self.last_id + 1
        return owners

    def _retire(self, time: float) -> None:
        alive = []
        for track in self.tracks:
            track.age += 1
            # A track that was seen in the last frame stays, however slow the video.
            is_lost = time - track.seen > _LONGEST_GAP or time - track.sure > _LONGEST_DOUBT
            if (is_lost and track.sure < self.before) or (
                not track.id and track.age >= _TRIAL_FRAMES
            ):
                self.finished[track.label] += bool(track.id)
            else:
                alive.append(track)
        self.tracks, self.before = alive, time

    def _named(self, companion: A, result: Objects, owners: dict[int, _Track]) -> tuple[A, Objects]:
        rows = sorted(row for row, track in owners.items() if track.id)
        named = result.take(rows).but(
            ids=torch.tensor([owners[k].id for k in rows], dtype=torch.long)
        )
        if "labels" in named:  # an object keeps its class
            named["labels"] = torch.tensor([owners[k].label for k in rows], dtype=torch.long)
        counts = self.finished + Counter(track.label for track in self.tracks if track.id)
        named.tracked = {result.classes[label]: counts[label] for label in sorted(counts)}
        return companion, named


def _pairs(
    tracks: list[_Track], boxes: NDArray, labels: list[int], time: float, least: float
) -> list[tuple[_Track, int]]:
    """The best assignment of boxes to tracks, where they overlap by `least`."""
    from scipy.optimize import linear_sum_assignment

    if not tracks or not len(boxes):
        return []
    expected = np.array([track.expected(time) for track in tracks])
    overlaps = box.iou(
        *(box.around(box.centres(x), box.sizes(x) * _REACH) for x in (expected, boxes))
    )
    # Another class, or a track that is unproven, wins only with a much better overlap.
    overlaps *= np.where([[track.label == label for label in labels] for track in tracks], 1, 0.5)
    gains = np.where(overlaps >= least, overlaps + [[0.3 * bool(each.id)] for each in tracks], 0)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    return [(tracks[row], int(k)) for row, k in zip(rows, columns, strict=True) if gains[row, k]]
