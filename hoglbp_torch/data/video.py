"""Read and write video, a frame at a time. PyAV is optional, so it is imported where it is used."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.errors import InputError, needs_extra
from hoglbp_torch.core.files import atomic_path
from hoglbp_torch.data.images import is_past_limit
from hoglbp_torch.data.paths import MAKER, VIDEO_SUFFIXES
from hoglbp_torch.features.pixels import as_uint8

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

_TIME_BASE = Fraction(1, 90_000)  # of the videos that we write, in seconds
# The index comes first, so that playing can start at once, and tags may have any name.
_MP4_OPTIONS = {"movflags": "faststart+use_metadata_tags"}
_SLACK_SECONDS, _SLACK_FRAMES = 0.5, 2  # a whole video may end this far short of its stated length


class Frame(NamedTuple):
    image: Tensor  # uint8, C x H x W
    number: int
    time: float | None  # seconds from the start
    total: int = 0  # the number of frames in the file, if it says


class CutOffError(InputError):
    """Some of a video could not be read. All its good frames have been given."""


def is_video(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(VIDEO_SUFFIXES)


def read_frames(path: str | Path) -> Iterator[Frame]:
    """Yield upright RGB frames with square pixels, as a player shows them."""
    with needs_extra("video"):
        import av
    with _open(path) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context:
            raise InputError(f"{path} holds no video that can be read: save it as H.264 in MP4")
        rate = float(stream.average_rate or stream.guessed_rate or 25)  # frames a second
        duration = _duration(container, stream)
        total = stream.frames or round(duration * rate)
        reformatter = av.video.reformatter.VideoReformatter()
        count, time = 0, 0.0
        start: float | None = None
        is_damaged = False
        for frame in _decoded(container, stream):
            if frame is None:
                is_damaged = True
                continue
            if start is None:
                start = frame.time
            time = count / rate if frame.time is None or start is None else frame.time - start
            width = round(frame.width * (stream.sample_aspect_ratio or 1))
            if is_past_limit(width, frame.height):
                raise InputError(f"{path} has frames past the limit on pixels: shrink it")
            pixels = reformatter.reformat(frame, width, frame.height, "rgb24").to_ndarray()
            yield Frame(_upright_image(pixels, frame), count, round(time, 6), total)
            count += 1

    ends_early = count < total and time + _SLACK_FRAMES / rate + _SLACK_SECONDS < duration
    if ends_early or count == 0 or is_damaged:
        fault = "cut off" if ends_early or count == 0 else "cut off or damaged"
        raise CutOffError(f"{path} is {fault}: {count:,} frames were read, to {time:.1f} s")


def _open(path: str | Path) -> InputContainer:
    with needs_extra("video"):
        import av
    try:
        # Only files are allowed, so that a playlist cannot make FFmpeg fetch anything.
        return av.open(f"file:{os.fspath(path)}", options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise InputError(f"{path}: {error.strerror}") from None
        raise InputError(f"{path}: it is cut off before its index, or is no video") from None


def _duration(container: InputContainer, stream: VideoStream) -> float:
    """The video's stated length in seconds, or 0."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    with suppress(KeyError, ValueError):  # Matroska has the time of the end in a tag
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        start = float((stream.start_time or 0) * stream.time_base)
        return 3600 * hours + 60 * minutes + seconds - start
    is_alone = len(container.streams) == 1  # otherwise the file's length may be that of its sound
    return (container.duration or 0) / 1e6 if is_alone else 0


def _decoded(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame | None]:
    """Yield every frame that can be decoded, and None wherever the file is damaged."""
    from av import FFmpegError

    try:
        for packet in container.demux(stream):
            if packet.is_corrupt:
                yield None
                continue
            try:
                yield from packet.decode()
            except FFmpegError:
                yield None
    except FFmpegError:
        yield None
        with suppress(FFmpegError):
            yield from stream.decode(None)  # the frames that the decoder still holds


def _upright_image(pixels: NDArray, frame: VideoFrame) -> Tensor:
    """Turn and mirror H x W x 3 pixels as the frame's display matrix says."""
    display = frame.side_data.get("DISPLAYMATRIX")
    if display is not None:
        matrix = np.frombuffer(display, np.int32).reshape(3, 3)[:2, :2]
        if abs(matrix[0, 1]) > abs(matrix[0, 0]):  # the frame lies on its side
            pixels, matrix = pixels.transpose(1, 0, 2), matrix[::-1]
        if matrix[0, 0] < 0:
            pixels = pixels[:, ::-1]
        if matrix[1, 1] < 0:
            pixels = pixels[::-1]
    return as_uint8(torch.from_numpy(np.ascontiguousarray(pixels)).permute(2, 0, 1)[None])[0]


def tags_of(path: str | Path) -> dict[str, str]:
    """The tags of a video's container. A file that cannot be opened has none."""
    with suppress(InputError), _open(path) as container:
        return dict(container.metadata)
    return {}


@contextmanager
def video_file(path: Path, comment: str) -> Iterator[Callable[[Image.Image, float], None]]:
    """Write H.264 in MP4, which browsers play. The block is given `add(picture, time)`.

    The container's tags have `comment`, and the mark of this package's own output.
    """
    with needs_extra("video"):
        import av
    with (
        atomic_path(path) as partial,
        av.open(f"file:{partial}", "w", "mp4", options=_MP4_OPTIONS) as container,
    ):
        container.metadata.update([MAKER], comment=comment)
        stream = container.add_stream("libx264", options={"preset": "superfast", "crf": "21"})
        encoder = stream.codec_context
        stream.time_base = encoder.time_base = _TIME_BASE
        last_tick = -1

        def add(picture: Image.Image, time: float) -> None:
            nonlocal last_tick
            if last_tick < 0:  # the sides must be even, because 2 x 2 pixels share a colour
                encoder.width, encoder.height = (side + side % 2 for side in picture.size)
            last_tick = max(round(time / _TIME_BASE), last_tick + 1)
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
            frame.pts, frame.time_base = last_tick, _TIME_BASE
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
