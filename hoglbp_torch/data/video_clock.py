"""The time of each frame of a video."""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

# These three are FFmpeg's own.
_DEFAULT_RATE = 25  # frames a second, for a stream that does not say
_MAX_STEP_BACK, _MAX_STEP_FORWARD = 0.1, 10  # seconds; beyond these, a recording's clock was reset


class Clock:
    """Gives each frame its seconds from the first, by the rules of the `ffmpeg` program."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        from av.format import Flags

        flags = Flags(container.format.flags)
        self.is_bare = Flags.no_timestamps in flags
        self._may_be_reset = Flags.ts_discont in flags
        self._tick = Fraction(stream.time_base)
        rate = stream.guessed_rate or stream.average_rate or _DEFAULT_RATE
        self.usual_interval = 1 / Fraction(rate)

        self._origin: Fraction | None = None  # the timestamp, in seconds, that stands for 0
        self._last = Fraction(0)
        self.end = Fraction(0)  # the time at which the last frame ends

    def time_of(self, frame: VideoFrame) -> float:
        """A frame whose timestamp is missing, or runs backward, follows the one before it."""
        time = self.end
        if frame.best_effort_timestamp is not None and not self.is_bare:
            stamp = frame.best_effort_timestamp * self._tick
            if self._origin is None or self._was_reset(stamp - self._origin):
                self._origin = stamp - self.end
            if stamp - self._origin >= self._last:
                time = stamp - self._origin
        self._last = time
        self.end = time + max(frame.duration * self._tick, self.usual_interval)
        return round(float(time), 6)

    def _was_reset(self, time: Fraction) -> bool:
        step = time - self._last
        return self._may_be_reset and not -_MAX_STEP_BACK <= step <= _MAX_STEP_FORWARD
