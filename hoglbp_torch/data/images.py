"""Read image files. Every command reads through here."""

import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import BinaryIO, TypeVar

from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import deep
from hoglbp_torch.data.convert import from_pil
from hoglbp_torch.data.listing import VIDEO_SUFFIXES, is_image

A = TypeVar("A")
File = str | os.PathLike | BinaryIO

_FORMATS = ("JPEG", "PNG", "BMP", "DIB", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_REMEDY = "save it as JPEG or PNG"
_PAGED = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")  # a JPEG's or a HEIC's other images are extras


class StackError(InputError):
    """A file holds several images, where one was wanted."""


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
    """`convert` of the file's one image. Whatever goes wrong, the error names the file."""
    with _opened(path) as stream:
        try:
            return _convert_only_page(stream, convert)
        except ValueError as error:
            if "MAX_TEXT" not in str(error):  # Pillow's limit is global, so it is not raised
                raise
        return _convert_only_page(_without_text(stream), convert)


def _convert_only_page(stream: BinaryIO, convert: Callable[[Image.Image], A]) -> A:
    with _picture(stream) as picture:
        if (count := len(_pages(picture))) > 1:
            raise StackError(f"it holds {count} pages or frames: save each as a file of its own")
        return convert(deep.at_full_depth(picture, stream))


def read_pages(path: File) -> Iterator[Tensor]:
    """Each image of a TIFF stack or an animation."""
    with _opened(path) as stream, _picture(stream) as picture:
        for number in _pages(picture):
            picture.seek(number)
            yield from_pil(deep.at_full_depth(picture, stream))


def stored_shape(path: File) -> tuple[tuple[int, int], int]:
    """The width and height as the file stores them, and its EXIF orientation."""
    return read_picture(path, _stored_shape)


def _stored_shape(picture: Image.Image) -> tuple[tuple[int, int], int]:
    file = getattr(picture, "fp", None)
    if picture.format == "PNG" and file and "exif" not in picture.info:
        # Pillow would decode every pixel, in case there is EXIF data after them.
        file.seek(max(file.seek(0, os.SEEK_END) - 70_000, 0))
        tail = file.read()
        if b"eXIf" not in tail and b"Raw profile" not in tail:
            return picture.size, _orientation(Image.Image.getexif(picture))
    orientation = _orientation(picture.getexif())
    turned = picture.format == "TIFF" and orientation > 4  # Pillow reports a TIFF as upright
    return picture.size[::-1] if turned else picture.size, orientation


def _orientation(exif: Image.Exif) -> int:
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


@contextmanager
def _opened(path: File) -> Iterator[BinaryIO]:
    """Only a file that fails to decode is called damaged, and not one of an unknown kind."""
    name, limit = name_of(path), Image.MAX_IMAGE_PIXELS
    try:
        # Given a path, Pillow maps a plain TIFF into memory and then scrambles it if it is rotated.
        file = open(path, "rb") if isinstance(path, str | os.PathLike) else nullcontext(path)  # noqa: PTH123, SIM115
        with file as stream:
            yield stream
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{name} is past the limit of {limit:,} pixels: shrink it") from None
    except UnidentifiedImageError:
        if str(name).lower().endswith(VIDEO_SUFFIXES):
            raise InputError(f"{name} is a video, and only predict takes those") from None
        if is_image(str(name)):
            raise InputError(f"{name} is damaged, or is no image: copy or save it again") from None
        raise InputError(f"{name} is not an image that can be read: {_REMEDY}") from None
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        if "unsupported" in str(error).lower():
            raise InputError(f"{name} cannot be read ({error}): {_REMEDY}") from None
        raise InputError(f"{name} is damaged ({error}): copy or save it again") from None


def _picture(stream: BinaryIO) -> Image.Image:
    """An image whose pixels have not been read yet."""
    picture: Image.Image
    try:
        picture = Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        stream.seek(0)
        start = stream.read(12)
        stream.seek(0)
        if not start:
            raise EOFError("it is empty") from None
        if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            return deep.read_tiff(stream)
        if start[4:] not in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1", b"ftyphevc"):
            raise InputError(f"{_kind_of(stream)} files cannot be read: {_REMEDY}") from None
        from pi_heif import HeifImageFile

        picture = HeifImageFile(stream)
    deep.require_within_limit(*picture.size)
    return picture


def _kind_of(stream: BinaryIO) -> str:
    """What a sound file is, whatever its name. Anything else raises `UnidentifiedImageError`."""
    start = stream.read(132)
    signs = {b"%PDF": "PDF", b"DICM": "DICOM", b"<svg": "SVG", b"JXL ": "JPEG XL", b"ftyp": "video"}
    kind = next((kind for sign, kind in signs.items() if sign in start), None)
    return kind or str(Image.open(stream).format)


def _pages(picture: Image.Image) -> list[int]:
    """The numbers of a file's images, without a TIFF's thumbnails and reduced copies."""
    if picture.format not in _PAGED or not getattr(picture, "is_animated", False):
        return [0]
    if picture.format != "TIFF":
        return list(range(getattr(picture, "n_frames", 1)))
    frames = ImageSequence.Iterator(picture)
    kinds = [page.getexif().get(ExifTags.Base.NewSubfileType, 0) for page in frames]
    pages = [number for number, kind in enumerate(kinds) if not kind & 0b101] or [0]
    picture.seek(pages[0])
    return pages


def _without_text(png: BinaryIO) -> BinaryIO:
    """A PNG without its colour profile and comments, which change no pixel."""
    png.seek(0)
    kept = [png.read(8)]
    while len(header := png.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        body = png.read(length + 4)
        if kind not in (b"iCCP", b"tEXt", b"zTXt", b"iTXt"):
            kept += header, body
    return io.BytesIO(b"".join(kept))
