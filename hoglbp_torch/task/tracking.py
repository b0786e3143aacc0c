"""Follow objects from frame to frame, after ByteTrack (Zhang et al. 2022).

A strong box is one that reaches the threshold. Strong boxes start tracks and are matched first.
A weak box can only continue a track that no strong box has matched.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.task.result import Objects, ObjectsT

A = TypeVar("A")

WEAK = 0.4  # the least score of a weak box, as a share of the threshold
_HITS_TO_CONFIRM, _TRIAL_FRAMES = 3, 6  # a track needs 3 strong boxes in its first 6 frames
_MAX_GAP, _MAX_WEAK_SPELL = 1.5, 5.0  # seconds without any box, and without a strong one
_MIN_STRONG_IOU, _MIN_WEAK_IOU = 0.1, 0.35
_OTHER_CLASS_FACTOR, _CONFIRMED_BONUS = 0.5, 0.3  # on the IoU of a box and a track
_PAGE_INTERVAL = 0.1  # seconds between the pages of a stack, which have no times


@dataclass(eq=False)
class _Track:
    corners: NDArray
    last_seen: float  # the time of its last box
    last_strong: float  # the time of its last strong box
    velocity: NDArray = field(default_factory=lambda: np.zeros(2))
    votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # for each class
    age: int = 0  # in frames
    hits: int = 0  # strong boxes
    id: int = 0  # it gets one when it is confirmed

    @property
    def label(self) -> int:
        return max(self.votes, key=self.votes.__getitem__)

    def predict(self, time: float) -> NDArray:
        return self.corners + np.tile(self.velocity * (time - self.last_seen), 2)

    def move(self, corners: NDArray, time: float) -> None:
        if time > self.last_seen:
            shift = (corners - self.corners).reshape(2, 2).mean(axis=0)
            gain = 1 if self.age == 1 else 0.4  # a new track has no velocity to smooth
            self.velocity += gain * (shift / (time - self.last_seen) - self.velocity)
        self.corners, self.last_seen = corners, time


class Tracker:
    """Tracks the objects of one video. Its memory does not grow with the video's length."""

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.tracks: list[_Track] = []
        self.finished: Counter[int] = Counter()  # the confirmed tracks of each class that ended
        self.last_id = 0
        self.last_time = 0.0

    def follow(self, frames: Iterable[tuple[A, ObjectsT]]) -> Iterator[tuple[A, ObjectsT]]:
        """Each frame with only the boxes of confirmed tracks, and their `ids`.

        Frames come out a little late, so that a new object has its id from its first frame.
        """
        waiting: deque[tuple[A, ObjectsT, dict[int, _Track]]] = deque()
        for frame, result in frames:
            waiting.append((frame, result, self._update(result)))
            if len(waiting) == _TRIAL_FRAMES:
                yield self._with_ids(*waiting.popleft())
        while waiting:
            yield self._with_ids(*waiting.popleft())

    def _update(self, result: Objects) -> dict[int, _Track]:
        """Advance by one frame, and return the track of each box that has one."""
        time = _PAGE_INTERVAL * (result.frame or 0) if result.time is None else result.time
        self._retire(time)

        boxes, scores = result["boxes"].numpy(), result["scores"].numpy()
        labels = np.array(result.labels)
        strong = np.flatnonzero(scores >= self.threshold).tolist()
        weak = np.flatnonzero(scores < self.threshold).tolist()
        track_of: dict[int, _Track] = {}
        for rows, min_iou in (strong, _MIN_STRONG_IOU), (weak, _MIN_WEAK_IOU):
            taken = set(track_of.values())
            free = [track for track in self.tracks if track not in taken]
            for track, index in _assign(free, boxes[rows], labels[rows], time, min_iou):
                track.move(boxes[rows[index]], time)
                track_of[rows[index]] = track

        for row in strong:
            if row not in track_of:
                track_of[row] = _Track(boxes[row], last_seen=time, last_strong=time)
                self.tracks.append(track_of[row])
            track = track_of[row]
            track.last_strong = time
            track.hits += 1
            track.votes[int(labels[row])] += float(scores[row])
            if track.hits == _HITS_TO_CONFIRM:
                self.last_id += 1
                track.id = self.last_id
        return track_of

    def _retire(self, time: float) -> None:
        """End the tracks that are lost, or that were not confirmed in time."""
        alive = []
        for track in self.tracks:
            track.age += 1
            is_unseen = time - track.last_seen > _MAX_GAP
            is_doubtful = time - track.last_strong > _MAX_WEAK_SPELL
            # A track with a strong box in the last frame stays, however slow the video.
            is_lost = (is_unseen or is_doubtful) and track.last_strong < self.last_time
            has_failed = not track.id and track.age >= _TRIAL_FRAMES
            if not is_lost and not has_failed:
                alive.append(track)
            elif track.id:
                self.finished[track.label] += 1
        self.tracks = alive
        self.last_time = time

    def _with_ids(
        self, frame: A, result: ObjectsT, track_of: dict[int, _Track]
    ) -> tuple[A, ObjectsT]:
        rows = sorted(row for row, track in track_of.items() if track.id)
        result = result.take(rows)
        result["ids"] = torch.tensor([track_of[row].id for row in rows], dtype=torch.long)
        if "labels" in result:  # an object keeps its class
            result["labels"] = torch.tensor([track_of[row].label for row in rows], dtype=torch.long)
        counts = self.finished + Counter(track.label for track in self.tracks if track.id)
        result.tracked = {result.classes[label]: counts[label] for label in sorted(counts)}
        return frame, result


def _assign(
    tracks: list[_Track], boxes: NDArray, labels: NDArray, time: float, min_iou: float
) -> list[tuple[_Track, int]]:
    """Pair tracks with the indices of boxes, so that their total overlap is greatest."""
    from scipy.optimize import linear_sum_assignment

    if not tracks or not len(boxes):
        return []
    predicted = np.array([track.predict(time) for track in tracks])
    # Boxes are compared at a larger size, so that a fast object still meets its track.
    enlarged = (box.around(box.centres(each), box.sizes(each) * 1.6) for each in (predicted, boxes))
    overlaps = box.iou(*enlarged)
    # Another class, or an unconfirmed track, wins only with a much better overlap.
    overlaps[np.array([[track.label] for track in tracks]) != labels] *= _OTHER_CLASS_FACTOR
    bonuses = [[_CONFIRMED_BONUS if track.id else 0.0] for track in tracks]
    gains = np.where(overlaps >= min_iou, overlaps + bonuses, 0)
    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    return [(tracks[row], int(column)) for row, column in pairs if gains[row, column]]
