"""Count tracked objects: in all, across lines, and in zones. An object is where its centre is."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.names import Label
from hoglbp_torch.task.result import Objects
from hoglbp_torch.task.tracking.places import Line, Places
from hoglbp_torch.task.tracking.track import Moment

_SECONDS_TO_SETTLE = 1.0  # that an object must stay across a line, or out of a zone
_DIGITS = 3  # of seconds

_Key = tuple[str, int, Label]  # a total's figure, the index of its line or zone, and its class


class _Event(NamedTuple):
    kind: str  # "cross", "enter", "leave", or "stay" for a visit that the video's end cuts short
    time: float
    frame: int
    details: dict[str, Any]


class _Passage:
    """One object and one line. Steps to and fro cancel out until the object is clear of it."""

    def __init__(self, line: Line, centre: NDArray, time: float) -> None:
        self.line = line
        self.crossings: Counter[str] = Counter()
        self._centre, self._time = centre, time
        self._distance = self._settled_distance = float(line.distances(centre))
        self._half_extent = 0.0  # of its box, across the line
        self._net_steps = 0  # over the line, towards its positive side
        self._last_step = time, 0  # its time and frame

    def move(self, centre: NDArray, sides: NDArray, time: float, frame: int) -> _Event | None:
        distance = float(self.line.distances(centre))
        if (distance > 0) != (self._distance > 0):
            share = self._distance / (self._distance - distance)
            if self.line.is_between_ends(self._centre + share * (centre - self._centre)):
                self._net_steps += 1 if distance > 0 else -1
                self._last_step = self._time + share * (time - self._time), frame
        self._centre, self._distance, self._time = centre, distance, time
        self._half_extent = float(sides @ np.abs(self.line.normal)) / 2

        has_stayed = time - self._last_step[0] >= _SECONDS_TO_SETTLE
        clearance = self._half_extent * (1 if has_stayed else 2)
        return self._settle() if abs(distance) >= clearance else None

    def end(self) -> _Event | None:
        """It was last seen near the line. That is a crossing if it came a fair way to get over."""
        has_moved = abs(self._distance - self._settled_distance) >= self._half_extent
        return self._settle() if has_moved else None

    def _settle(self) -> _Event | None:
        steps, self._net_steps, self._settled_distance = self._net_steps, 0, self._distance
        if steps == 0:
            return None
        direction = self.line.directions[steps > 0]
        self.crossings[direction] += 1
        return _Event("cross", *self._last_step, {"direction": direction})


class _Stay:
    """One object and one zone. A short step outside does not end a visit."""

    def __init__(self, time: float) -> None:
        self.is_inside = self.has_visited = False
        self.seconds = 0.0  # in all its visits
        self._time = time
        self._seconds_before_visit = 0.0
        self._last_inside: tuple[float, int] | None = None  # the time and frame, during a visit

    def move(self, is_inside: bool, time: float, frame: int) -> _Event | None:
        # An object that passes the border between two frames does so halfway, on average.
        self.seconds += (time - self._time) * (self.is_inside + is_inside) / 2
        self.is_inside, self._time = is_inside, time
        if is_inside:
            is_new = self._last_inside is None
            self.has_visited, self._last_inside = True, (time, frame)
            return _Event("enter", time, frame, {}) if is_new else None
        if self._last_inside and time - self._last_inside[0] >= _SECONDS_TO_SETTLE:
            return self.end("leave")
        return None

    def end(self, kind: str) -> _Event | None:
        if self._last_inside is None:
            return None
        seconds = round(self.seconds - self._seconds_before_visit, _DIGITS)
        event = _Event(kind, *self._last_inside, {"seconds": seconds})
        self._last_inside, self._seconds_before_visit = None, self.seconds
        return event


class _Record:
    """All that one object has done."""

    def __init__(self, number: int, places: Places, centre: NDArray, time: float) -> None:
        self.id = number
        self.name: Label = ""
        self.passages = [_Passage(line, centre, time) for line in places.lines]
        self.stays = [_Stay(time) for _ in places.zones]

    def add_to(self, totals: dict[_Key, float]) -> None:
        totals["objects", 0, self.name] += 1
        for index, passage in enumerate(self.passages):
            for direction, count in passage.crossings.items():
                totals[direction, index, self.name] += count
        for index, stay in enumerate(self.stays):
            totals["visitors", index, self.name] += stay.has_visited
            totals["seconds", index, self.name] += stay.seconds

    def reported(self, place: str, events: Iterable[_Event | None]) -> list[dict[str, Any]]:
        """As JSON, what has happened at each "line" or at each "zone"."""
        reports = []
        for number, event in enumerate(events, start=1):
            if event:
                about = {"event": event.kind, place: number, "id": self.id, "class": self.name}
                when = {"frame": event.frame, "time": round(event.time, _DIGITS)}
                reports.append(about | when | event.details)
        return reports


class Census:
    """Counts one video's objects. If an object's class changes, its counts move with it."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._records: dict[int, _Record] = {}  # by id, while the object is followed
        self._finished: defaultdict[_Key, float] = defaultdict(float)

    def count(self, result: Objects, now: Moment, followed: Container[int], is_last: bool) -> None:
        """Take a frame's tracked objects, and give the result its counts and its events.

        `followed` has the ids that may come again.
        """
        if now.number == 0 and all(result.size):
            self.places.require_within(*result.size)
        events = self._move(result, now.time, now.number if result.frame is None else result.frame)
        present = [self._records[number] for number in result["ids"].tolist()]
        for record in list(self._records.values()):
            if is_last or record.id not in followed:
                events += self._end(record, "stay" if record in present else "leave")

        totals = self._finished.copy()
        for record in self._records.values():
            record.add_to(totals)
        result.tracked = _by_class(totals, "objects", 0, result)
        if self.places.lines or self.places.zones:
            result.lines = [self._line(at, totals, result) for at in range(len(self.places.lines))]
            zones = range(len(self.places.zones))
            result.zones = [self._zone(at, totals, result, present) for at in zones]
            result.events = events
            if result.time is None:
                _remove_times(result)
            elif result.clock:
                _add_clocks(events, datetime.fromisoformat(result.clock), result.time)

    def _move(self, result: Objects, time: float, frame: int) -> list[dict[str, Any]]:
        boxes = result["boxes"].numpy().astype(float)
        centres, sides = box.centres(boxes), box.sizes(boxes)
        are_inside = [zone.contains(centres).tolist() for zone in self.places.zones]
        names, events = result.names, []
        for row, number in enumerate(result["ids"].tolist()):
            if number not in self._records:
                self._records[number] = _Record(number, self.places, centres[row], time)
            record = self._records[number]
            record.name = names[row]
            steps = [each.move(centres[row], sides[row], time, frame) for each in record.passages]
            stays = zip(record.stays, are_inside, strict=True)
            visits = [stay.move(is_inside[row], time, frame) for stay, is_inside in stays]
            events += record.reported("line", steps) + record.reported("zone", visits)
        return events

    def _end(self, record: _Record, kind: str) -> list[dict[str, Any]]:
        steps = [passage.end() for passage in record.passages]
        visits = [stay.end(kind if stay.is_inside else "leave") for stay in record.stays]
        self._records.pop(record.id).add_to(self._finished)
        return record.reported("line", steps) + record.reported("zone", visits)

    def _line(self, index: int, totals: dict[_Key, float], result: Objects) -> dict[str, Any]:
        line = self.places.lines[index]
        crossings = {way: _by_class(totals, way, index, result) for way in line.directions}
        return {"points": line.points.tolist(), "crossings": crossings}

    def _zone(
        self, index: int, totals: dict[_Key, float], result: Objects, present: list[_Record]
    ) -> dict[str, Any]:
        inside = [record for record in present if record.stays[index].is_inside]
        visitors = _by_class(totals, "visitors", index, result)
        seconds = {name: totals["seconds", index, name] / visitors[name] for name in visitors}
        return {
            "points": self.places.zones[index].points.tolist(),
            "inside": dict(Counter(record.name for record in inside)),
            "seconds": {each.id: round(each.stays[index].seconds, _DIGITS) for each in inside},
            "visitors": visitors,
            "mean_seconds": {name: round(mean, _DIGITS) for name, mean in seconds.items()},
        }


def _by_class(
    totals: dict[_Key, float], figure: str, index: int, result: Objects
) -> dict[Label, int]:
    counts = {name: totals.get((figure, index, name)) for name in result.classes}
    return {name: round(count) for name, count in counts.items() if count}


def _add_clocks(events: list[dict[str, Any]], date: datetime, time: float) -> None:
    """Date events from the frame that reports them, which comes a little after they happened."""
    for event in events:
        then = date - timedelta(seconds=time - event["time"])
        event["clock"] = then.isoformat(timespec="milliseconds")


def _remove_times(result: Objects) -> None:
    """The tracker only assumes a rate for frames without times, so no seconds are reported."""
    for event in result.events:
        event.update({key: None for key in ("time", "seconds") if key in event})
    for zone in result.zones:
        zone.update({key: dict.fromkeys(zone[key]) for key in ("seconds", "mean_seconds")})
