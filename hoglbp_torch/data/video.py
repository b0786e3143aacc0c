"""Read and write video, a frame at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.errors import InputError, needs_extra
from hoglbp_torch.core.files import atomic_path
from hoglbp_torch.data.deep import require_within_limit
from hoglbp_torch.data.listing import VIDEO_SUFFIXES
from hoglbp_torch.features.pixels import as_uint8

_TICK = Fraction(1, 90_000)
_LOCAL_ONLY = {"protocol_whitelist": "file"}  # a playlist must not make it fetch anything


class Frame(NamedTuple):
    image: Tensor  # uint8, C x H x W
    number: int
    time: float | None  # seconds from the start
    total: int = 0  # the file's frames, if it says


class CutOffError(InputError):
    """Some of a video could not be read. All its good frames have been given."""


def is_video(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(VIDEO_SUFFIXES)


def _pyav() -> Any:
    with needs_extra("video"):
        import av
    return av


def _opened(path: str | Path) -> Any:
    return _pyav().open(f"file:{os.fspath(path)}", options=_LOCAL_ONLY)


def read_frames(path: str | Path) -> Iterator[Frame]:
    """Upright RGB frames with square pixels, as a player shows them."""
    av = _pyav()
    try:
        container = _opened(path)
    except av.FFmpegError as error:
        reason = "it is cut off before its index, or is no video"
        raise InputError(
            f"{path}: {error.strerror if isinstance(error, OSError) else reason}"
        ) from None
    with container:
        if (stream := container.streams.best("video")) is None or not stream.codec_context:
            raise InputError(f"{path} holds no video that can be read: save it as H.264 in MP4")
        rate = float(stream.average_rate or stream.guessed_rate or 25)
        length = _length(container, stream)
        count = stream.frames or round(length * rate)
        converter, faults = av.video.reformatter.VideoReformatter(), list[str]()
        number, start, time = -1, None, 0.0
        for number, frame in enumerate(_decoded(container, stream, faults)):
            start = frame.time if start is None else start
            time = number / rate if frame.time is None or start is None else frame.time - start
            yield Frame(_as_shown(frame, stream, converter, path), number, round(time, 6), count)
        is_short = number + 1 < count and time + 2 / rate + 0.5 < length
        if faults or is_short or number < 0:
            fault = "is cut off" if is_short or number < 0 else "is cut off or damaged"
            raise CutOffError(f"{path} {fault}: {number + 1:,} frames were read, to {time:.1f} s")


def _length(container: Any, stream: Any) -> float:
    """In seconds, or 0. The file's own length is the video's only if there is no sound."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    with suppress(KeyError, ValueError):  # Matroska's
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return (
            3600 * hours
            + 60 * minutes
            + seconds
            - float((stream.start_time or 0) * stream.time_base)
        )
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0


def _decoded(container: Any, stream: Any, faults: list[str]) -> Iterator[Any]:
    """Every frame that can be decoded. What goes wrong is added to `faults`."""
    av = _pyav()
    try:
        for packet in container.demux(stream):
            try:
                faults[:] = ["a packet is incomplete"] if packet.is_corrupt else faults
                yield from () if packet.is_corrupt else packet.decode()
            except av.FFmpegError as error:
                faults[:] = [str(error)]
    except av.FFmpegError as error:
        faults[:] = [str(error)]
        with suppress(av.FFmpegError):
            yield from stream.decode(None)


def _as_shown(frame: Any, stream: Any, converter: Any, path: object) -> Tensor:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    try:
        require_within_limit(width, frame.height)
    except Image.DecompressionBombError:
        raise InputError(f"{path} has frames past the limit on pixels: shrink it") from None
    pixels = converter.reformat(frame, width, frame.height, "rgb24").to_ndarray()
    if (display := frame.side_data.get("DISPLAYMATRIX")) is not None:
        (xx, xy), (yx, yy) = np.frombuffer(display, np.int32).reshape(3, 3)[:2, :2].tolist()
        if abs(xy) > abs(xx):  # on its side
            pixels, xx, yy = pixels.transpose(1, 0, 2), yx, xy
        pixels = pixels[:: -1 if yy < 0 else 1, :: -1 if xx < 0 else 1]
    return as_uint8(torch.from_numpy(np.ascontiguousarray(pixels)).permute(2, 0, 1)[None])[0]


def comment_of(path: Path) -> str:
    with suppress(InputError, _pyav().FFmpegError), _opened(path) as container:
        return container.metadata.get("comment", "")
    return ""


@contextmanager
def video_file(path: Path, comment: str) -> Iterator[Callable[[Image.Image, float], None]]:
    """Gives `add(picture, time)`. The file is H.264 in MP4, which browsers play."""
    av = _pyav()
    with (
        atomic_path(path) as partial,
        av.open(f"file:{partial}", "w", "mp4", options={"movflags": "faststart"}) as container,
    ):
        container.metadata["comment"] = comment
        stream = container.add_stream("libx264", options={"preset": "superfast", "crf": "21"})
        stream.time_base = stream.codec_context.time_base = _TICK
        last = -1

        def add(picture: Image.Image, time: float) -> None:
            nonlocal last
            if last < 0:  # its colours are stored in squares of four pixels
                stream.width, stream.height = (side + side % 2 for side in picture.size)
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
            last = max(round(time / _TICK), last + 1)
            frame.pts, frame.time_base = last, _TICK
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
