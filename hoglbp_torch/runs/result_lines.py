"""The lines that `hoglbp predict` prints."""

import json
from collections.abc import Iterator

from hoglbp_torch.core.text import counted_noun, listed_counts, printable
from hoglbp_torch.data.sources import is_stream
from hoglbp_torch.task.result import Objects, Result
from hoglbp_torch.task.tracking.readout import event_text, line_text, zone_text


class ResultLines:
    """The lines for one image or video. As text, tracking gives its counts, and not its boxes."""

    def __init__(self, source: str, as_json: bool) -> None:
        self.source, self.as_json = source, as_json
        self._last: Result | None = None

    def of(self, result: Result) -> list[str]:
        before, self._last = _tracked(self._last), result
        if self.as_json:
            return [json.dumps(result.origin | result.as_json())]
        objects = _tracked(result)
        if objects is None:
            return [self._line(result.frame, result.time, result.as_text())]
        lines = [
            self._line(each["frame"], each["time"], event_text(each)) for each in objects.events
        ]
        has_changed = objects.tracked != (before.tracked if before else {})
        if objects.tracked and has_changed and is_stream(self.source):  # which may never end
            text = f"so far {listed_counts(objects.tracked)}"
            lines.append(self._line(result.frame, result.time, text))
        return lines

    def summary(self) -> list[str]:
        """The counts of all the frames so far."""
        return [self._line(None, None, text) for text in self._totals()]

    def _totals(self) -> Iterator[str]:
        if objects := _tracked(self._last):
            yield f"counted {listed_counts(objects.tracked or {})}"
            for number, line in enumerate(objects.lines, start=1):
                yield f"line {number}: {line_text(line)}"
            for number, zone in enumerate(objects.zones, start=1):
                yield f"zone {number}: {zone_text(zone)}"
        if self._last and self._last.dropped is not None:
            frames = counted_noun((self._last.frame or 0) + 1, "frame")
            yield f"dropped {self._last.dropped:,} of {frames}"

    def _line(self, frame: int | None, time: float | None, text: str) -> str:
        number = "" if frame is None else f", frame {frame}"
        seconds = "" if time is None else f" at {time:.2f} s"
        return printable(f"{self.source}{number}{seconds}: {text}")


def _tracked(result: Result | None) -> Objects | None:
    objects = None if result is None else result.objects
    return objects if objects is not None and objects.tracked is not None else None
