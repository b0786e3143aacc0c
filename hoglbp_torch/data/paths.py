"""File names: their kinds, their natural order, and the parts of a relative path.

Paths inside a data folder are strings with forward slashes, because pathlib is too slow for
hundreds of thousands of files.
"""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".gif", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".webp", ".avif", ".heic", ".heif", ".hif"),
)
IMAGE_SUFFIX_PATTERN = f"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".ts", ".mts", ".m2ts", ".3gp", ".ogv", ".h264", ".mjpeg", ".y4m"),
)
# Training cannot use these. They are listed so that they are not skipped in silence.
UNUSABLE_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".dcm", ".nii", ".fits"),
    *(".jp2", ".jxl", ".exr", ".hdr", ".tga", ".psd", ".xcf", ".svg", ".czi", ".nd2", ".svs"),
    *VIDEO_SUFFIXES,
)
MAKER = "Software", "hoglbp"  # the key and value of a text in every PNG that this package draws

_NUMBERS = re.compile(r"(\d+)")
_MAKER_CHUNK = "tEXt{}\0{}".format(*MAKER).encode()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    pieces: list = _NUMBERS.split(name.casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, name


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_drawing(path: str | Path) -> bool:
    """Whether this is a chart or a drawn result that this package made."""
    if not str(path).lower().endswith(".png") or not os.path.isfile(path):  # noqa: PTH113
        return False
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return _MAKER_CHUNK in file.read(128)


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    name = file_name(path)
    return name.rpartition(".")[0] or name


def is_within(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def common_length(one: Sequence[str], other: Sequence[str]) -> int:
    """The number of items at the start that are equal."""
    shorter = min(len(one), len(other))
    return next((index for index in range(shorter) if one[index] != other[index]), shorter)


def folded(name: str) -> str:
    """The name as it is matched by file systems that ignore case, or store accents apart."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def with_slashes(path: str) -> str:
    """A path that may have been written on Windows, with single forward slashes."""
    return re.sub(r"[\\/]+", "/", path.strip())
