"""Write pictures as H.264 in MP4, which browsers play."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from hoglbp_torch.core.errors import needs_extra
from hoglbp_torch.core.files import atomic_path
from hoglbp_torch.data.paths import MAKER

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import OutputContainer

_TIME_BASE = Fraction(1, 90_000)  # in seconds
_LONE_FRAME_TICKS = 3600  # how long a video of one frame lasts
# The index comes first, so that playing can start at once, and tags may have any name.
_MP4_OPTIONS = {"movflags": "faststart+use_metadata_tags"}
_GROWING_MP4_OPTIONS = {
    "movflags": "delay_moov+default_base_moof+skip_trailer+use_metadata_tags",
    "frag_duration": "1000000",  # microseconds
    "flush_packets": "1",
}
_X264_OPTIONS = {"preset": "superfast", "crf": "21"}
_BT709_MATRIX = 1  # its code in ITU-T H.273


@contextmanager
def video_file(
    path: Path, comment: str, is_streamed: bool = False
) -> Iterator[Callable[[Image.Image, float], None]]:
    """Write a video, whole or not at all. The block is given `add(picture, time)`.

    The container's tags have `comment`, and the mark of this package's own output. A stream cannot
    be read again, so its video is a new file that can be played as it grows, or after a crash.
    """
    with needs_extra("video"):
        import av
    if is_streamed:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    with nullcontext(path) if is_streamed else atomic_path(path) as target:
        options = _GROWING_MP4_OPTIONS if is_streamed else _MP4_OPTIONS
        container = av.open(f"file:{target}", "w", "mp4", container_options=options)
        try:
            container.metadata.update([MAKER], comment=comment)
            encoder = _Encoder(container)
            try:
                yield encoder.add
            except BaseException:
                if is_streamed:  # it is kept, and so it needs its last frames
                    with suppress(av.FFmpegError):
                        encoder.encode(None)
                raise
            encoder.encode(None)
            container.close()
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # PyAV's own errors cannot be given another file name
                raise OSError(error.errno, error.strerror) from None
            raise
        finally:
            with suppress(av.FFmpegError):  # on a full disk this fails too, and hides the cause
                container.close()


class _Encoder:
    """Adds a video stream in BT.709 to a container. Its first picture sets its size."""

    def __init__(self, container: OutputContainer) -> None:
        from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter

        self.container = container
        self.stream = container.add_stream("libx264", options=_X264_OPTIONS)
        self.codec = self.stream.codec_context
        self.stream.time_base = self.codec.time_base = _TIME_BASE
        # Without these tags a player guesses the colours from the size of the picture.
        self.codec.color_primaries, self.codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self.codec.colorspace, self.codec.color_range = _BT709_MATRIX, ColorRange.MPEG
        self._reformatter = VideoReformatter()
        self._last_tick = -1
        self._interval = _LONE_FRAME_TICKS

    def add(self, picture: Image.Image, time: float) -> None:
        import av

        pixels = np.asarray(picture)
        if picture.height % 2 or picture.width % 2:  # 2 x 2 pixels share a colour
            padding = (0, picture.height % 2), (0, picture.width % 2), (0, 0)
            pixels = np.pad(pixels, padding, mode="edge")
        tick = max(round(time / _TIME_BASE), self._last_tick + 1)
        if self._last_tick < 0:
            self.codec.height, self.codec.width = pixels.shape[:2]
        else:
            self._interval = tick - self._last_tick
        self._last_tick = tick

        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, "rgb24"),
            self.codec.width,
            self.codec.height,
            "yuv420p",
            dst_colorspace="itu709",
            dst_color_range=self.codec.color_range,
        )
        frame.pts, frame.time_base = tick, _TIME_BASE
        self.encode(frame)

    def encode(self, frame: VideoFrame | None) -> None:
        """None writes the frames that the encoder still holds."""
        for packet in self.stream.encode(frame):
            packet.duration = self._interval  # only the last one's counts; it has no next frame
            self.container.mux(packet)
