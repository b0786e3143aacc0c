"""Decode JPEG files on a CUDA GPU, so that neither the host's cores nor the bus limit a model.

Only plain files go this way. The host reads all others, and explains any that cannot be read.
"""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import ExifTags
from PIL.JpegImagePlugin import JpegImageFile
from torch import Tensor

from hoglbp_torch.data.images import is_past_limit

_SUFFIXES = (".jpg", ".jpeg")
_END_MARKER = b"\xff\xd9"
_GREY, _YCBCR = [1], [1, 2, 3]  # the numbers of a plain file's components


class Jpeg(NamedTuple):
    data: Tensor  # the file's bytes
    size: tuple[int, int]  # its height and width


def plain_jpeg(path: str) -> Jpeg | None:
    """The file, if it is a whole and upright JPEG in grey or YCbCr. Only its header is parsed."""
    if not path.lower().endswith(_SUFFIXES):
        return None
    try:
        data = Path(path).read_bytes()
        picture = JpegImageFile(io.BytesIO(data))
        is_upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
    except (OSError, SyntaxError, ValueError):
        return None
    components = [number for number, *_ in picture.layer]
    is_usual = components in (_GREY, _YCBCR) and picture.info.get("adobe_transform", 1) == 1
    if not (is_usual and is_upright and data.endswith(_END_MARKER)) or is_past_limit(*picture.size):
        return None
    return Jpeg(torch.frombuffer(bytearray(data), dtype=torch.uint8), picture.size[::-1])


def decoded(files: Sequence[Jpeg], device: torch.device) -> list[Tensor] | None:
    """Their uint8 images on the device, or None if this torchvision cannot decode them all."""
    try:
        from torchvision.io import decode_jpeg  # slow to import

        return decode_jpeg([file.data for file in files], device=device)
    except (ImportError, RuntimeError):
        return None
