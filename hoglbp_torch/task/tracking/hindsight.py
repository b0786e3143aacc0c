"""Hold a video's results back for a moment, so that later frames can complete them.

A new object then has its id from its first frame, and a hidden one gets boxes along its way.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from hoglbp_torch.task.result import Objects, ObjectsT
from hoglbp_torch.task.tracking.association import Limits, Tracks
from hoglbp_torch.task.tracking.counting import Census
from hoglbp_torch.task.tracking.places import Places
from hoglbp_torch.task.tracking.track import Moment, Track

A = TypeVar("A")

_MOST_HELD = 30  # frames, whose pixels may be needed for drawing


class _Held(NamedTuple, Generic[A, ObjectsT]):
    frame: A
    result: ObjectsT  # only the boxes that have tracks
    tracks: list[Track]
    moment: Moment


class _Sighting(NamedTuple):
    result: Objects
    row: int
    track: Track
    moment: Moment


class Hindsight(Generic[A, ObjectsT]):
    """Tracks and counts the objects of one video.

    Args:
        name: gives a frame's result with a classifier's `labels` and `label_scores`.
    """

    def __init__(
        self, limits: Limits, places: Places, name: Callable[[A, ObjectsT], ObjectsT] | None = None
    ) -> None:
        self._tracks, self._census, self._name = Tracks(limits), Census(places), name
        self._held: deque[_Held[A, ObjectsT]] = deque()
        self._last_sightings: dict[int, _Sighting] = {}  # by id, in the frames that were given out
        # What ends with the video is reported in its last frame, so one has to be kept back.
        self._least_held = 1 if places.lines or places.zones else 0

    def follow(
        self, frames: Iterable[tuple[A, ObjectsT, Tensor | None]]
    ) -> Iterator[tuple[A, ObjectsT]]:
        """From each frame with its result and its image, to each frame with its tracked result."""
        try:
            for frame, result, image in frames:
                self._hold(frame, result, image)
                while len(self._held) > self._least_held and self._is_settled(self._held[0]):
                    yield self._release(is_last=False)
        except KeyboardInterrupt:  # this is how a live video ends
            yield from self._release_all()
            raise
        yield from self._release_all()

    def _hold(self, frame: A, result: ObjectsT, image: Tensor | None) -> None:
        track_of = self._tracks.update(result, image)
        rows = sorted(track_of)
        result, tracks = result.take(rows), [track_of[row] for row in rows]
        if self._name:
            result = self._name(frame, result)
            for track, label, score in zip(tracks, result.labels, result.shown_scores, strict=True):
                track.names.add(label, score)
        self._held.append(_Held(frame, result, tracks, self._tracks.now))

    def _is_settled(self, held: _Held) -> bool:
        """Whether it has waited long enough, or no later frame could change it."""
        alive = self._tracks.alive
        if any(not track.id and track in alive for track in held.tracks):
            return False
        waited = self._tracks.now.time - held.moment.time
        if waited >= self._tracks.limits.delay or len(self._held) > _MOST_HELD:
            return True
        is_anyone_hidden = any(track.last_seen.number < held.moment.number for track in alive)
        return not is_anyone_hidden and not (self._name and held.tracks)

    def _release_all(self) -> Iterator[tuple[A, ObjectsT]]:
        self._tracks.finish()
        while self._held:
            yield self._release(is_last=len(self._held) == 1)

    def _release(self, is_last: bool) -> tuple[A, ObjectsT]:
        held = self._held.popleft()
        seen = _sightings(held)
        result = held.result.take([each.row for each in seen.values()])
        tracks = [each.track for each in seen.values()]

        alive = {track.id for track in self._tracks.alive}
        for number, before in list(self._last_sightings.items()):
            if number in seen:
                continue
            if after := self._next_sighting(number):
                result = _with_row_between(result, before, after, held.moment)
                tracks.append(after.track)
            elif number not in alive:
                del self._last_sightings[number]
        self._last_sightings |= seen

        self._label(result, tracks)
        self._census.count(result, held.moment, self._last_sightings, is_last)
        return held.frame, result

    def _next_sighting(self, number: int) -> _Sighting | None:
        for held in self._held:
            for row, track in enumerate(held.tracks):
                if track.id == number:
                    return _Sighting(held.result, row, track, held.moment)
        return None

    def _label(self, result: Objects, tracks: list[Track]) -> None:
        """Give each row its object's id, and the class or name that its frames have voted for."""
        result["ids"] = torch.tensor([track.id for track in tracks], dtype=torch.long)
        votes = [track.names if self._name else track.classes for track in tracks]
        if "labels" in result:
            result["labels"] = torch.tensor([each.winner for each in votes], dtype=torch.long)
        if self._name:
            result["label_scores"] = torch.tensor([each.score for each in votes])


def _sightings(held: _Held) -> dict[int, _Sighting]:
    """The frame's confirmed objects, by id."""
    rows = enumerate(held.tracks)
    return {
        each.id: _Sighting(held.result, row, each, held.moment) for row, each in rows if each.id
    }


def _with_row_between(
    result: ObjectsT, before: _Sighting, after: _Sighting, now: Moment
) -> ObjectsT:
    """Add a row for a hidden object, on the straight way between two sightings. Its score is 0."""
    start, end = before.moment.motion_time, after.moment.motion_time
    share = (now.motion_time - start) / (end - start)
    columns = {}
    for key, values in result.items():
        row = before.result[key][before.row]
        if key == "scores":
            row = torch.zeros_like(row)
        elif row.is_floating_point():
            row = row.lerp(after.result[key][after.row], share)
        columns[key] = torch.cat([values, row[None]])
    return result.but(**columns)
