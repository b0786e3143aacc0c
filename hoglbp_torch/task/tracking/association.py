"""Decide, frame by frame, which box shows which object.

Each pair of a track and a box gets log odds from motion, looks and class, and the pairs with the
greatest sum are taken. As in ByteTrack (Zhang et al. 2022), a strong box, which reaches the
threshold, may start a track, and a weak one can only continue one.
"""

from collections import deque
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.task.result import Objects
from hoglbp_torch.task.tracking.appearance import Likeness, log_distances, looks_of
from hoglbp_torch.task.tracking.motion import motion_evidence
from hoglbp_torch.task.tracking.track import Moment, Track

# Log odds.
_CONFIRMED_BONUS = 0.5
_WEAK_PENALTY = 4.0
_OTHER_CLASS_PENALTY = 4.0
_REUNION_BONUS = 1.0  # for a new track to be a lost one

_UNTIMED_INTERVAL = 0.1  # seconds between frames that have no times
_SLOWEST_INTERVAL = 0.5  # a slower video is sped up to this, for the motion's sake
# The second longest of the recent intervals is the usual one: it is neither a break nor a burst.
_RECENT_INTERVALS = 6
_LEAST_STEP = 0.25  # usual intervals; frames that arrived in a burst were not taken in one
_LEAST_GAP = 3.5  # in usual intervals: so two frames may be missed, however slow the video
# An object that is expected outside the picture has left after so long without a box: soon if it
# was last seen at that edge, and otherwise later.
_SECONDS_TO_LEAVE, _SECONDS_TO_DOUBT = 0.3, 1.5
_EDGE = 0.75  # a box is at an edge if its centre is within this share of its side from it
_PART_GAP, _PART_AREA, _PART_INSIDE = 1.0, 0.5, 0.8  # seconds, and shares of the whole and the part
_TOLERANCE = 1e-3  # seconds, for times that were rounded


class Limits(NamedTuple):
    """The settings of a `Tracker`, which explains them."""

    threshold: float
    weak: float
    min_hits: int
    min_duration: float
    max_gap: float
    max_speed: float
    delay: float

    @property
    def least_score(self) -> float:
        return self.weak * self.threshold


class Tracks:
    """The objects of one video that are in view, or may yet return. Ended tracks are forgotten."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.alive: list[Track] = []
        self.last_id = 0
        self.now = Moment(-1, -np.inf, 0)
        self.interval = _UNTIMED_INTERVAL  # the usual seconds between frames
        self._intervals: deque[float] = deque(maxlen=_RECENT_INTERVALS)
        self._likeness = Likeness()

    def update(self, found: Objects, image: Tensor | None) -> dict[int, Track]:
        """Advance by one frame, and return the track of each row that has one."""
        self._advance(found.time)
        self.alive = [track for track in self.alive if not self._has_ended(track, *found.size)]

        boxes, scores = found["boxes"].numpy(), found["scores"].numpy()
        is_usable = (scores >= self.limits.least_score) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        rows = np.flatnonzero(is_usable)
        if not len(rows):
            return {}
        boxes, scores, labels = boxes[rows].astype(float), scores[rows], np.take(found.labels, rows)
        looks = None if image is None else looks_of(image.numpy(), boxes)
        is_strong = scores >= self.limits.threshold

        track_of = self._match(boxes, is_strong, labels, looks)
        for index, track in track_of.items():
            track.move(boxes[index], self.now)
        for index in np.flatnonzero(is_strong).tolist():
            if index not in track_of:
                track_of[index] = Track(boxes[index], self.now)
                self.alive.append(track_of[index])
            track = track_of[index]
            own_looks = None if looks is None else looks[index]
            track.add_hit(int(labels[index]), float(scores[index]), own_looks, self.interval)
            # A false alarm can last for several frames of a fast video, but it stays where it is.
            if not track.id and (self._has_lasted(track) or track.has_travelled):
                self._confirm(track)
        return {int(rows[index]): track for index, track in track_of.items()}

    def finish(self) -> None:
        """The video has ended, so the tracks that are on trial cannot last any longer."""
        for track in [track for track in self.alive if not track.id]:
            self._confirm(track)

    def _advance(self, time: float | None) -> None:
        last = self.now
        if time is None:
            time = last.time + _UNTIMED_INTERVAL if last.number >= 0 else 0
        if not last.time <= time < np.inf:
            raise InputError(
                f"a frame at {time} s cannot follow one at {last.time} s: "
                "give rising times, and take a new tracker for each video"
            )
        step = time - last.time
        if 0 < step < np.inf:
            self._intervals.append(step)
            self.interval = nlargest(2, self._intervals)[-1]
        step = max(step, _LEAST_STEP * self.interval) if last.number >= 0 else 0
        step *= min(_SLOWEST_INTERVAL / self.interval, 1)
        self.now = Moment(last.number + 1, time, last.motion_time + step)

    def _has_ended(self, track: Track, height: int, width: int) -> bool:
        """The picture's sides are 0 if they are not known."""
        now, limits = self.now, self.limits
        if not track.id:  # it must have strong boxes in half the frames of its trial
            frames = now.number - track.first_seen.number
            seconds = now.time - track.first_seen.time
            return frames >= 2 * limits.min_hits and seconds >= 2 * limits.min_duration

        gap = now.time - track.last_seen.time
        max_gap = max(limits.max_gap, _LEAST_GAP * self.interval)
        if gap > max_gap or now.time - track.last_strong.time > 2 * max_gap:
            return True
        if gap <= _SECONDS_TO_LEAVE or track.last_seen.number == now.number - 1:
            return False
        is_overdue = gap > max(_SECONDS_TO_DOUBT, _LEAST_GAP * self.interval)
        if not width:  # then whatever was moving may have left
            return is_overdue and track.motion.is_moving
        picture, motion = np.array([width, height]), track.motion
        centre = motion.centre_at(now.motion_time)
        if ((centre > 0) & (centre < picture)).all():
            return False
        was_at_edge = np.minimum(motion.centre, picture - motion.centre) < _EDGE * motion.sides
        return is_overdue or bool((was_at_edge & ((centre <= 0) | (centre >= picture))).any())

    def _has_lasted(self, track: Track) -> bool:
        return track.hits * self.interval + _TOLERANCE >= self.limits.min_duration

    def _match(
        self, boxes: NDArray, is_strong: NDArray, labels: NDArray, looks: NDArray | None
    ) -> dict[int, Track]:
        """The track of each box that continues one."""
        tracks = self.alive
        if not tracks:
            return {}
        evidence = self._evidence(tracks, boxes, labels, self.now)
        evidence += _CONFIRMED_BONUS * np.array([[track.id > 0] for track in tracks])
        evidence -= _WEAK_PENALTY * ~is_strong
        distances = _look_distances(tracks, looks)
        if distances is not None:
            evidence += self._likeness.evidence(distances)

        rows, columns = _best_pairs(evidence)
        if distances is not None:
            is_sure = is_strong[columns] & np.array([track.id > 0 for track in tracks])[rows]
            self._likeness.learn(distances[rows[is_sure]][:, columns[is_sure]])
        return {int(column): tracks[row] for row, column in zip(rows, columns, strict=True)}

    def _evidence(
        self,
        tracks: Sequence[Track],
        boxes: NDArray,
        labels: NDArray,
        when: Moment,
        heading: NDArray | None = None,
    ) -> NDArray:
        """The log odds for each track and box, from motion and class."""
        max_speed = self.limits.max_speed / min(self.interval, _SLOWEST_INTERVAL)
        motions = [track.motion for track in tracks]
        evidence = motion_evidence(motions, boxes, when.motion_time, max_speed, heading)
        is_other_class = np.array([[track.classes.winner] for track in tracks]) != labels
        return evidence - _OTHER_CLASS_PENALTY * is_other_class

    def _confirm(self, track: Track) -> None:
        """With enough hits it gets an id: that of a lost object if it is one, or a new one."""
        if track.hits < self.limits.min_hits:
            return
        if lost := self._lost_match(track):
            self.alive.remove(lost)
            track.continue_from(lost)
        else:
            self.last_id += 1
            track.id = self.last_id

    def _lost_match(self, track: Track) -> Track | None:
        """Its first box matched none, but by now its looks and its direction are better known."""
        start = track.first_seen
        lost = [each for each in self.alive if each.id and each.last_seen.number < start.number]
        if not lost:
            return None
        label = np.array([track.classes.winner])
        evidence = self._evidence(lost, track.first_box[None], label, start, track.motion.velocity)
        distances = _look_distances(lost, None if track.looks is None else track.looks[None])
        if distances is not None:
            evidence += self._likeness.evidence(distances)
        if evidence.max() + _REUNION_BONUS > 0:
            return lost[evidence.argmax()]
        # As an object comes into view or is covered, a detector may box just a part of it.
        recent = (each for each in lost if start.time - each.last_seen.time <= _PART_GAP)
        return next((each for each in recent if _is_part(each.last_box, track.first_box)), None)


def _is_part(one: NDArray, other: NDArray) -> bool:
    """Whether either box is much the smaller, and lies in the other."""
    part, whole = sorted([one[None], other[None]], key=lambda each: box.areas(each).item())
    is_smaller = box.areas(part) < _PART_AREA * box.areas(whole)
    return bool(is_smaller and box.share_inside(part, whole) > _PART_INSIDE)


def _look_distances(tracks: Sequence[Track], looks: NDArray | None) -> NDArray | None:
    known = [track.looks for track in tracks if track.looks is not None]
    if looks is None or len(known) < len(tracks):
        return None
    return log_distances(np.array(known), looks)


def _best_pairs(evidence: NDArray) -> tuple[NDArray, NDArray]:
    """The rows and columns of the positive entries, no two in a line, whose sum is greatest."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(evidence.clip(min=0), maximize=True)
    is_match = evidence[rows, columns] > 0
    return rows[is_match], columns[is_match]
