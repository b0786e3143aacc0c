"""Find and read image files. Every command reads through here."""

import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO, TypeVar

from PIL import Image, UnidentifiedImageError
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.convert import from_pil

A = TypeVar("A")
File = str | os.PathLike | BinaryIO

# HEIC cannot be read, but is listed so that a phone's photos get an error and are not passed over.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".gif", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".webp", ".avif", ".heic", ".heif"),
)
_FORMATS = ("JPEG", "PNG", "BMP", "DIB", "GIF", "PPM", "TIFF", "WEBP", "AVIF")


def read_image(path: File) -> Tensor:
    """An upright uint8 image, C x H x W with C = 1 or 3. Alpha is composited on white."""
    return read_picture(path, from_pil)


def name_of(path: File) -> object:
    return (
        os.fspath(path)
        if isinstance(path, str | os.PathLike)
        else getattr(path, "name", "the file")
    )


def read_picture(path: File, convert: Callable[[Image.Image], A]) -> A:
    """`convert` of the opened file. Whatever goes wrong, the error names the file."""
    name, limit = name_of(path), Image.MAX_IMAGE_PIXELS
    try:
        # Given a path, Pillow maps a plain TIFF into memory and then scrambles it if it is rotated.
        file = open(path, "rb") if isinstance(path, str | os.PathLike) else nullcontext(path)  # noqa: PTH123, SIM115
        with file as stream, Image.open(stream, formats=_FORMATS) as picture:
            if limit and picture.width * picture.height > limit:
                raise Image.DecompressionBombError
            return convert(picture)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{name} is past the limit of {limit:,} pixels: shrink it") from None
    except UnidentifiedImageError:
        raise InputError(
            f"{name} is damaged or not a supported image: save it as JPEG or PNG, or remove it"
        ) from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise InputError(f"{name} is damaged ({error}): replace or remove it") from None


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"(\d+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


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
    return name.lower().endswith(_SUFFIXES)


def find_files(folder: Path, _ancestors: tuple[Path, ...] = ()) -> Iterator[str]:
    """Visible files in and below a folder, as relative paths in natural order."""
    if folder.resolve() in _ancestors:  # a link that leads back up
        return
    folders, files = entries(folder)
    yield from files
    for name in folders:
        below = find_files(folder / name, (*_ancestors, folder.resolve()))
        yield from (f"{name}/{file}" for file in below)


def find_images(folder: Path) -> Iterator[str]:
    return filter(is_image, find_files(folder))


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    if not any(find_images(folder)):
        raise InputError(f"{folder} holds no images")
