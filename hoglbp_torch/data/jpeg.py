"""Decode plain JPEG files quickly: on the host in one call, or on a CUDA GPU.

On a small file, Pillow's own steps take three times as long as the decoding. It still reads all
files that are not plain, and explains any that cannot be read.
"""

import io
import os
import struct
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile
from torch import Tensor

from hoglbp_torch.data.deep_images import orientation_in
from hoglbp_torch.data.pixel_limit import is_past_limit

_SUFFIXES = (".jpg", ".jpeg")
_START, _END = b"\xff\xd8", b"\xff\xd9"
_SEGMENT = struct.Struct(">HH")  # its marker, and its length from there on
_FRAME = struct.Struct(">BHHx")  # bits in a sample, height and width; then 3 bytes a component
_BASELINE, _EXTENDED, _PROGRESSIVE = 0xFFC0, 0xFFC1, 0xFFC2  # the markers of these frames
_EXIF_OR_XMP, _ADOBE, _SCAN = 0xFFE1, 0xFFEE, 0xFFDA
_GREY, _YCBCR = b"\1", b"\1\2\3"  # the numbers of a plain file's components


class Jpeg(NamedTuple):
    data: bytes
    size: tuple[int, int]  # its height and width
    channels: int
    is_progressive: bool


def plain_jpeg(path: str) -> Jpeg | None:
    """The file, if it is a whole and upright JPEG in grey or YCbCr. Only its header is parsed."""
    if not path.lower().endswith(_SUFFIXES):
        return None
    try:
        length = os.stat(path).st_size  # noqa: PTH116
        if not length:  # as of a pipe, which can be opened only once
            return None
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return _if_plain(file.read(length))
    except (OSError, SyntaxError, ValueError, struct.error):
        return None


def _if_plain(data: bytes) -> Jpeg | None:
    """Step through the header's segments, as far as the first scan."""
    if not (data.startswith(_START) and data.endswith(_END)):
        return None
    jpeg, needs_a_closer_look = None, False
    position, marker = len(_START), 0
    while marker != _SCAN:
        marker, length = _SEGMENT.unpack_from(data, position)
        body = position + _SEGMENT.size
        position += 2 + length
        if marker < _BASELINE or position > len(data) - len(_END):  # it is no whole segment
            return None
        if marker in (_BASELINE, _EXTENDED, _PROGRESSIVE):
            bits, height, width = _FRAME.unpack_from(data, body)
            components = data[body + _FRAME.size : position : 3]
            if bits != 8 or components not in (_GREY, _YCBCR) or is_past_limit(width, height):
                return None
            jpeg = Jpeg(data, (height, width), len(components), marker == _PROGRESSIVE)
        needs_a_closer_look |= marker in (_EXIF_OR_XMP, _ADOBE)
    return None if needs_a_closer_look and _is_turned_or_rgb(data) else jpeg


def _is_turned_or_rgb(data: bytes) -> bool:
    picture = JpegImageFile(io.BytesIO(data))
    return orientation_in(picture.getexif()) != 1 or picture.info.get("adobe_transform", 1) != 1


def decoded_on_host(file: Jpeg) -> Tensor | None:
    """The uint8 image that Pillow would give, or None if Pillow had better read the file."""
    pixels = np.empty((*file.size, file.channels), np.uint8)
    if not _decode_into(pixels, file):
        return None
    return torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)))


def _decode_into(pixels: NDArray, file: Jpeg) -> bool:
    """Whether it could fill this H x W x C array."""
    import imagecodecs

    if file.is_progressive:  # this decoder would overlook some damage between its scans
        return False
    try:
        imagecodecs.jpeg8_decode(file.data, out=pixels if file.channels > 1 else pixels[..., 0])
    except (ImportError, RuntimeError, ValueError):
        return False
    return True


class AlikeJpegs:
    """Reads plain files of one size straight into a batch, for any number of threads."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        # Threads that open files at once pass Python's lock to and fro, which is slower than
        # taking turns. So one opens its files while the others decode theirs.
        self._turn = threading.Lock()

    def read(self, paths: Sequence[str]) -> Tensor | None:
        """N x C x H x W uint8, or None unless all the files are plain and alike."""
        files: list[Jpeg] = []
        with self._turn:
            for path in paths:
                file = plain_jpeg(path)
                if not file or file.size != self.size:
                    return None
                files.append(file)
        if len({file.channels for file in files}) != 1:
            return None
        batch = np.empty((len(files), *self.size, files[0].channels), np.uint8)
        is_decoded = all(map(_decode_into, batch, files))
        return torch.from_numpy(batch).permute(0, 3, 1, 2) if is_decoded else None


def decoded(files: Sequence[Jpeg], device: torch.device) -> list[Tensor] | None:
    """Their uint8 images on the device, or None if this torchvision cannot decode them all."""
    try:
        from torchvision.io import decode_jpeg  # slow to import

        contents = [torch.frombuffer(bytearray(file.data), dtype=torch.uint8) for file in files]
        return decode_jpeg(contents, device=device)
    except (ImportError, RuntimeError):
        return None
