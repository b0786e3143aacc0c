"""File names: their kinds, their natural order, and the parts of a relative path.

Paths inside a data folder are strings with forward slashes, because pathlib is too slow for
hundreds of thousands of files.
"""

import re
import unicodedata
from collections.abc import Sequence

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".gif", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".webp", ".avif", ".heic", ".heif", ".hif"),
)
IMAGE_SUFFIX_PATTERN = f"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".3gpp", ".f4v", ".ismv", ".lrv", ".mj2"),
    *(".avi", ".divx", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".ogg", ".ogm", ".mxf"),
    *(".mpg", ".mpeg", ".mpe", ".vob", ".mod", ".tod", ".ts", ".mts", ".m2t", ".m2ts", ".wtv"),
    *(".dav", ".dv", ".nut", ".rm", ".rmvb", ".ivf", ".y4m"),
    # These are bare streams, without a container.
    *(".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".h266", ".266", ".vvc", ".h263"),
    *(".m1v", ".m2v", ".mpv", ".obu", ".av1", ".mjpeg", ".mjpg"),
)
# Training cannot use these. They are listed so that they are not skipped in silence.
UNUSABLE_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".dcm", ".nii", ".fits"),
    *(".jp2", ".jxl", ".exr", ".hdr", ".tga", ".psd", ".xcf", ".svg", ".czi", ".nd2", ".svs"),
    *VIDEO_SUFFIXES,
)
MAKER = "Software", "hoglbp"  # the key and value of a tag in every PNG and video that we write

_NUMBERS = re.compile(r"(\d+)")


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    pieces: list = _NUMBERS.split(name.casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, name


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    name = file_name(path)
    return name.rpartition(".")[0] or name


def folders_above(folder: str) -> list[str]:
    """The folder itself, and then each that holds it, up to the root, which is ""."""
    folders = [folder]
    while folders[-1]:
        folders.append(folder_of(folders[-1]))
    return folders


def is_within(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def clipped_name(name: str, most_bytes: int) -> str:
    """The start of a name. File systems limit a name's bytes, and not its letters."""
    return name.encode("utf-8", "ignore")[:most_bytes].decode("utf-8", "ignore")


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
