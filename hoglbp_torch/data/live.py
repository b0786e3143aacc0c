"""Read video from a pipe, a URL or a camera.

A pipe or a served recording waits for its reader, and loses no frame. A live source cannot wait.
"""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from hoglbp_torch.core.errors import InputError, needs_extra
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.data import sources
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.data.streams import in_background
from hoglbp_torch.data.video import CutOffError, Frame, Live, Video

if TYPE_CHECKING:
    from av.container import InputContainer

_SCHEMES = "rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "rtp", "udp", "tcp"
# FFmpeg would study a stream for 5 seconds or 5 megabytes before it gave the first frame.
_QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}
# "file" is not among the protocols, so that a server's playlist cannot name a file.
_URL_OPTIONS = {
    "protocol_whitelist": ",".join([*_SCHEMES, "tls", "crypto", "httpproxy"]),
    "rtsp_flags": "prefer_tcp",  # lost UDP packets would smear the picture
}
_PIPE_REMEDY = "Send video as MPEG-TS or Matroska: most MP4 files cannot be read from a pipe"
_SILENCE = 10.0  # seconds without data, after which a connection counts as broken
_RETRY_INTERVAL = 1.0  # seconds
_MAX_LAG = 1.0  # seconds; a frame that has waited longer is dropped
_MOST_WAITING = 30  # frames
_WARNING_INTERVAL = 60.0  # seconds between warnings of dropped frames


class _Arrival(NamedTuple):
    frame: Frame
    deadline: float  # by `time.monotonic`; infinite for a frame that is never dropped


def read_stream(source: str, scale: Scale = None) -> Generator[Frame, None, None]:
    """Yield a stream's frames, which another thread reads. Those of a live source never end."""
    name = sources.without_secrets(source)
    arrivals = in_background(_arrivals(source, name, scale), _MOST_WAITING, _may_be_dropped)
    given, reported, next_warning = 0, 0, 0.0
    with closing(arrivals):
        for frame, deadline in filter(None, arrivals):
            now = time.monotonic()
            if now > deadline:
                continue
            if frame.live:
                dropped = frame.number - given
                frame = frame._replace(live=frame.live._replace(dropped=dropped))
                if dropped > reported and now > next_warning:
                    log.warning(f"{name}: dropped {counted_noun(dropped, 'frame')} to keep up.")
                    reported, next_warning = dropped, now + _WARNING_INTERVAL
            given += 1
            yield frame._replace(is_streamed=True)


def _may_be_dropped(arrival: _Arrival | None) -> bool:
    return arrival is not None and arrival.frame.live is not None


def _arrivals(source: str, name: str, scale: Scale) -> Generator[_Arrival | None, None, None]:
    """None stands for a failed attempt to reconnect, after which the reader may give up."""
    timeline = _Timeline()
    with _open(source, name) as container:
        video = Video(container, name)
        if not _is_live(source, container):
            yield from _recording(video, scale)
            return
        yield from timeline.arrivals(video, scale)
    if timeline.count == 0:
        raise InputError(f"{name} sent no frame: check that it is a video stream")

    while True:
        log.warning(f"{name} broke off at {timeline.last_time:.1f} s. Reconnecting.")
        count_at_break = timeline.count
        while timeline.count == count_at_break:
            time.sleep(_RETRY_INTERVAL)
            yield None
            try:
                with _open(source, name) as container:
                    yield from timeline.arrivals(Video(container, name), scale)
            except InputError:
                continue


def _is_live(source: str, container: InputContainer) -> bool:
    """A recording's server states its length, in seconds or in bytes."""
    if sources.camera_number(source) is not None:
        return True
    return sources.may_be_live(source) and not container.duration and (container.size or 0) <= 0


def _recording(video: Video, scale: Scale) -> Iterator[_Arrival]:
    count = 0
    for frame in video.frames(scale):
        yield _Arrival(frame, math.inf)
        count += 1
    if count == 0:
        raise InputError(f"{video.name} gave no frame. {_PIPE_REMEDY}")
    if video.is_damaged:
        raise CutOffError(f"{video.name} is cut off or damaged: {count:,} frames were read")


class _Timeline:
    """Numbers and times the frames of a live source, over all its connections."""

    def __init__(self) -> None:
        self.count = 0
        self.last_time = 0.0
        self._start = math.inf  # when the first frame came
        self._due = -math.inf  # when the last frame should have its turn

    def arrivals(self, video: Video, scale: Scale) -> Iterator[_Arrival]:
        """The frames of one connection. The break before it counts as time that has passed."""
        offset = None
        for frame in video.frames(scale):
            now = time.monotonic()
            self._start = min(self._start, now)
            if offset is None:
                offset = max(now - self._start, self.last_time)
                if self.count:
                    log.warning(f"{video.name} is back at {offset:.1f} s.")
            seconds = offset + (frame.time or 0) if video.has_times else now - self._start
            # Some servers send seconds of video at once. That is worked off at twice its own speed.
            self._due = max(now, self._due + (seconds - self.last_time) / 2)
            clock = datetime.now().astimezone().isoformat(timespec="milliseconds")
            frame = frame._replace(number=self.count, time=round(seconds, 6), live=Live(clock))
            self.count, self.last_time = self.count + 1, seconds
            yield _Arrival(frame, self._due + _MAX_LAG)


def _open(source: str, name: str) -> InputContainer:
    with needs_extra("video"):
        import av

    camera, url = sources.camera_number(source), sources.url_parts(source)
    try:
        if camera is not None:
            return _open_camera(camera)
        if url is None:
            return _open_pipe(source)
        scheme, address = url
        if scheme not in _SCHEMES:
            raise InputError(f"{name}: give a path, or a URL of {', '.join(_SCHEMES)}")
        options = _URL_OPTIONS | _QUICK_START
        return av.open(f"{scheme}://{address}", options=options, timeout=_SILENCE)
    except av.FFmpegError as error:  # its own message has the URL, with the password
        reason = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
        if camera is not None:
            remedy = "Check that the camera is plugged in, free, and allowed for you"
        else:
            remedy = "Check the address and the login" if url else _PIPE_REMEDY
        raise InputError(f"{name} cannot be opened ({reason}). {remedy}") from None


def _open_pipe(source: str) -> InputContainer:
    import av

    url = f"file:{source}"
    if source in sources.STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError(f"{source} is standard input: pipe a video into the command")
        url = "fd:"  # unlike "pipe:", this can seek in a file that the shell has redirected
    return av.open(url, options={"protocol_whitelist": url.partition(":")[0]} | _QUICK_START)


def _open_camera(number: int) -> InputContainer:
    import av

    if sys.platform == "darwin":  # FFmpeg asks for 29.97 frames a second, which cameras refuse
        return av.open(f"{number}:none", format="avfoundation", options={"framerate": "30"})
    if sys.platform == "win32":
        devices = av.enumerate_input_devices("dshow")
        cameras = [device.name for device in devices if "video" in device.media_types]
        if number >= len(cameras):
            raise InputError(f"there is no camera:{number}; cameras are numbered from 0")
        return av.open(f"video={cameras[number]}", format="dshow")
    return av.open(f"/dev/video{number}", format="v4l2")
