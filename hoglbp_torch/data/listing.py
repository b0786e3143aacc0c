"""List the files in a folder, in the order that people expect."""

import os
import re
from pathlib import Path

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".gif", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".webp", ".avif", ".heic", ".heif", ".hif"),
)
# Pictures that cannot be read. They are known so that they are not passed over in silence.
FOREIGN_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".dcm", ".nii", ".fits"),
    *(".jp2", ".jxl", ".exr", ".hdr", ".tga", ".psd", ".xcf", ".svg", ".czi", ".nd2", ".svs"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".ts", ".mts", ".m2ts", ".3gp", ".ogv", ".h264", ".mjpeg", ".y4m"),
)
MAKER = "Software", "hoglbp"  # the text in every PNG that this package draws

_NUMBERS = re.compile(r"(\d+)")
_MAKER_CHUNK = "tEXt{}\0{}".format(*MAKER).encode()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    pieces: list = _NUMBERS.split(name.casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, name


def entries(folder: Path) -> tuple[list[str], list[str]]:
    """The names of a folder's visible subfolders and files, each in natural order."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as scan:
        for entry in scan:
            if not entry.name.startswith((".", "__MACOSX", "@eaDir")):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders, key=natural_order), sorted(files, key=natural_order)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_drawing(path: str | Path) -> bool:
    """Whether this is a chart or a drawn result that this package made."""
    if not str(path).lower().endswith(".png") or not os.path.isfile(path):  # noqa: PTH113
        return False
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return _MAKER_CHUNK in file.read(128)
