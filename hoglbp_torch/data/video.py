"""Read video, a frame at a time. PyAV is optional, so it is imported where it is used."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.errors import InputError, needs_extra
from hoglbp_torch.data.deep_images import DeepImage
from hoglbp_torch.data.hdr import ToneMapper, is_hdr
from hoglbp_torch.data.images import Stored, scaled
from hoglbp_torch.data.paths import VIDEO_SUFFIXES
from hoglbp_torch.data.pixel_limit import is_past_limit
from hoglbp_torch.data.pixel_range import BIT_DEPTH, PixelRange, Scale, covering, measure
from hoglbp_torch.data.truncation import is_cut_short, lacks_data
from hoglbp_torch.data.video_clock import Clock
from hoglbp_torch.features.pixels import as_uint8

if TYPE_CHECKING:
    from av import Packet, VideoCodecContext, VideoFrame
    from av.container import InputContainer

# A video has stopped early if it leaves so many seconds and more than an index's bytes unread.
_SLACK_SECONDS, _SLACK_SHARE, _SLACK_BYTES = 0.5, 0.1, 4096
_FRAMES_ALONE = "yuv4mpegpipe", "dv", "obu"  # in these formats, nothing follows the last frame
_FRAME_HEADER_BYTES = 16  # that a packet's size may leave out

MOST_SURVEYED = 256  # frames or pages, to find the range of a file of more than 8 bits
_FRAMES_AT_A_PLACE = 4  # in a longer video


class Live(NamedTuple):
    """What only the frames of a live source have."""

    clock: str  # the date and time at which the frame arrived, in ISO 8601
    dropped: int = 0  # the frames before it that were passed over, so as not to fall behind


class Frame(NamedTuple):
    image: Tensor  # uint8, C x H x W
    number: int
    time: float | None  # seconds from the start
    total: int = 0  # about how many frames the file has, if it says
    deep: DeepImage | None = None  # what `image` was scaled from, if that had more than 8 bits
    is_streamed: bool = False  # then the next frame may be long in coming
    live: Live | None = None


class CutOffError(InputError):
    """Some of a video could not be read. All the frames that decode have been given."""


def is_video(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(VIDEO_SUFFIXES)


def read_frames(path: str | Path, scale: Scale = None) -> Generator[Frame, None, None]:
    """Yield a file's frames, and then raise `CutOffError` if it is not whole.

    Without a `scale`, the frames of a deep video share the range of the whole file.
    """
    with _open(path) as container:
        video = Video(container, str(path))
        if scale is None and _is_deep(video.stream.codec_context):
            with _open(path) as again:
                scale = Video(again, str(path)).survey()
        count, time = 0, 0.0
        for frame in video.frames(scale):
            yield frame
            count, time = count + 1, frame.time or 0

        read = f"{count:,} frames were read, to {time:.1f} s"
        if count == 0 or is_cut_short(path, container.format.name) or video.ends_within_a_frame():
            raise CutOffError(f"{path} is cut off: {read}")
        if video.is_damaged or video.stops_early():
            raise CutOffError(f"{path} is cut off or damaged: {read}")


def tags_of(path: str | Path) -> dict[str, str]:
    """The tags of a video's container. A file that cannot be opened has none."""
    if os.path.isfile(path):  # noqa: PTH113  (opening a pipe would wait for its writer)
        with suppress(InputError), _open(path) as container:
            return dict(container.metadata)
    return {}


def _open(path: str | Path) -> InputContainer:
    with needs_extra("video"):
        import av
    # Only files are allowed, so that a playlist cannot make FFmpeg fetch anything.
    url, options = f"file:{os.fspath(path)}", {"protocol_whitelist": "file"}
    try:
        container = av.open(url, options=options)
        if container.format.name != "mpjpeg":
            return container
        # These are JPEGs with HTTP headers between them. Their own reader fails at a file's end.
        container.close()
        return av.open(url, format="mjpeg", options=options)
    except av.FFmpegError as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise InputError(f"{path}: {error.strerror}") from None
        raise InputError(f"{path}: it is cut off before its index, or is no video") from None


class Video:
    """The main video stream of an open container. `frames` never seeks, so that may be a pipe.

    Attributes:
        is_damaged: whether anything so far could not be read or decoded.
        has_times: false for a bare stream, whose times only follow from a frame rate.
    """

    def __init__(self, container: InputContainer, name: str) -> None:
        import av

        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context:
            raise InputError(f"{name} holds no video that can be read: save it as H.264 in MP4")
        # PyAV asks for missing timestamps to be made up, and those of B-frames come out wrong.
        container.flags &= ~av.container.Flags.gen_pts.value
        self.container, self.stream, self.name = container, stream, name
        self.is_damaged = False
        self._clock = Clock(container, stream)
        self.has_times = not self._clock.is_bare
        self._has_begun = False
        self._bytes_read = 0
        self._last_packet: Packet | None = None
        self._key_packet: Packet | None = None  # the last key frame before that
        self._reformatter = av.video.reformatter.VideoReformatter()
        self._tone_mapper = ToneMapper()

    def frames(self, scale: Scale = None) -> Iterator[Frame]:
        """Yield upright frames with square pixels, as a player shows them.

        Without a `scale`, the frames of a deep video share the range of the first.
        """
        if scale == BIT_DEPTH:  # those models took a video's top 8 bits
            scale = PixelRange(0, 2**16 - 1)
        total = round(self._stated_seconds() / self._clock.usual_interval)
        for number, frame in enumerate(self._decoded()):
            stored, time = self._stored(frame), self._clock.time_of(frame)
            if isinstance(stored, DeepImage):
                scale = scale or covering([measure(stored.levels)])
                yield Frame(scaled(stored, scale), number, time, total, stored)
            else:
                yield Frame(stored, number, time, total)

    def survey(self) -> PixelRange | None:
        """The range that covers a deep video. This uses the container up."""
        images = map(self._stored, self._spread_frames())
        extents = [measure(image.levels) for image in images if isinstance(image, DeepImage)]
        return covering(extents) if extents else None

    def _spread_frames(self) -> Iterator[VideoFrame]:
        """All of a short video's frames, or a few from each of many places in a long one."""
        from av import FFmpegError

        seconds = self._stated_seconds()
        if seconds / self._clock.usual_interval <= MOST_SURVEYED:
            yield from islice(self._decoded(), MOST_SURVEYED)
            return
        places = MOST_SURVEYED // _FRAMES_AT_A_PLACE
        for place in range(1, places + 1):
            yield from islice(self._decoded(), _FRAMES_AT_A_PLACE)
            ticks = round(place / places * seconds / self.stream.time_base)
            with suppress(FFmpegError):  # then it goes on from where it is
                self.container.seek((self.stream.start_time or 0) + ticks, stream=self.stream)

    def ends_within_a_frame(self) -> bool:
        """For the formats in which neither the container nor the decoder notices that."""
        format_name = self.container.format.name
        if format_name in _FRAMES_ALONE:
            return abs((self.container.size or 0) - self._bytes_read) > _FRAME_HEADER_BYTES
        if format_name not in ("mpegts", "hevc") or self.stream.codec_context.name != "hevc":
            return False
        key = bytes(self._key_packet or b"")
        return lacks_data(bytes(self._last_packet or b""), partial(_hevc_pictures, key))

    def stops_early(self) -> bool:
        """Whether FFmpeg gave up without a word, as it does in a download's unfilled end.

        Time alone cannot tell, since a whole file's stated length may be that of its sound.
        """
        is_early = self._clock.end + _SLACK_SECONDS < self._stated_seconds()
        size = self.container.size or 0
        return is_early and size - self._bytes_read > max(_SLACK_SHARE * size, _SLACK_BYTES)

    def _stated_seconds(self) -> float:
        if self.stream.duration:
            return float(self.stream.duration * self.stream.time_base)
        return (self.container.duration or 0) / 1e6

    def _decoded(self) -> Iterator[VideoFrame]:
        from av import FFmpegError

        # A transport stream also flags a packet wherever two whole recordings were joined, so
        # there only the flag of each stream's last packet is believed.
        trusts_flags = self.container.format.name != "mpegts"
        last_flags: dict[int, bool] = {}
        try:
            for packet in self.container.demux():
                self._bytes_read = max(self._bytes_read, (packet.pos or 0) + packet.size)
                if packet.pos is not None:
                    last_flags[packet.stream_index] = packet.is_corrupt
                if packet.is_corrupt and trusts_flags:
                    self.is_damaged = True
                elif packet.stream is self.stream:
                    self._remember(packet)
                    yield from self._decode(packet)
        except FFmpegError:
            self.is_damaged = True
            yield from self._decode(None)  # the frames that the decoder still holds
        self.is_damaged |= any(last_flags.values())

    def _remember(self, packet: Packet) -> None:
        if packet.size:  # an empty one marks the end
            if self._last_packet and self._last_packet.is_keyframe:
                self._key_packet = self._last_packet
            self._last_packet = packet

    def _decode(self, packet: Packet | None) -> list[VideoFrame]:
        from av import FFmpegError

        try:
            frames = self.stream.decode(packet)
        except FFmpegError:
            # A recording may begin between key frames, and nothing decodes until the next.
            if self._has_begun or (packet and packet.is_keyframe):
                self.is_damaged = True
            return []
        if any(frame.decode_error_flags for frame in frames):
            self.is_damaged = True
        self._has_begun |= bool(frames)
        return frames

    def _stored(self, frame: VideoFrame) -> Stored:
        width = round(frame.width * (self.stream.sample_aspect_ratio or 1))
        if is_past_limit(width, frame.height):
            raise InputError(f"{self.name} has frames past the limit on pixels: shrink it")
        if _is_deep(frame):
            deep_format = "gray16le" if _is_grey(frame) else "rgb48le"
            levels = self._converted(frame, width, deep_format).to_ndarray()
            return DeepImage(_upright(levels, frame))
        if is_hdr(frame):
            shown = self._tone_mapper.to_sdr(self._converted(frame, width, "rgb48le"))
        else:
            shown = self._converted(frame, width, "rgb24")
        pixels = torch.from_numpy(_upright(shown.to_ndarray(), frame))
        return as_uint8(pixels.permute(2, 0, 1)[None])[0]

    def _converted(self, frame: VideoFrame, width: int, pixel_format: str) -> VideoFrame:
        """FFmpeg applies the matrix and the range that the frame is tagged with."""
        from av import FFmpegError

        try:
            return self._reformatter.reformat(frame, width, frame.height, pixel_format)
        except FFmpegError:
            raise InputError(
                f"{self.name} has colours that FFmpeg cannot turn into RGB: save it in BT.709"
            ) from None


def _is_deep(video: VideoFrame | VideoCodecContext) -> bool:
    """Whether it holds an instrument's values. Colour of 10 or 12 bits is made for a display."""
    if video.format is None or is_hdr(video):
        return False
    return video.format.components[0].bits > (8 if _is_grey(video) else 12)


def _is_grey(video: VideoFrame | VideoCodecContext) -> bool:
    return video.format is not None and len(video.format.components) < 3


def _hevc_pictures(*packets: bytes) -> list[bytes]:
    """What some packets decode to, even without the frames that they refer to."""
    import av

    decoder = av.CodecContext.create("hevc", "r")
    decoder.options = {"flags": "output_corrupt"}
    decoder.thread_count = 1  # several threads would skip a short slice whole
    frames = []
    for packet in [*map(av.Packet, filter(None, packets)), None]:
        with suppress(av.FFmpegError):
            frames += decoder.decode(packet)
    return [frame.to_ndarray(format="gray").tobytes() for frame in frames]


def _upright(pixels: NDArray, frame: VideoFrame) -> NDArray:
    """Turn and mirror H x W or H x W x C pixels as the frame's display matrix says."""
    display = frame.side_data.get("DISPLAYMATRIX")
    if display is not None:
        matrix = np.frombuffer(display, np.int32).reshape(3, 3)[:2, :2]
        if abs(matrix[0, 1]) > abs(matrix[0, 0]):  # the frame lies on its side
            pixels, matrix = pixels.swapaxes(0, 1), matrix[::-1]
        if matrix[0, 0] < 0:
            pixels = pixels[:, ::-1]
        if matrix[1, 1] < 0:
            pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
