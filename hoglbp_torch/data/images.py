"""Read image files. Every command reads them through this module."""

import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.convert import as_bytes, from_pil
from hoglbp_torch.data.paths import VIDEO_SUFFIXES, is_image

A = TypeVar("A")
File = str | os.PathLike | BinaryIO

_FORMATS = ("JPEG", "PNG", "BMP", "DIB", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_PAGED_FORMATS = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")  # in JPEG and HEIC, more images are extras
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1", b"ftyphevc")
_OTHER_KINDS = {
    b"%PDF": "PDF", b"DICM": "DICOM", b"<svg": "SVG", b"JXL ": "JPEG XL", b"ftyp": "video"
}  # fmt: skip
_SIGNATURE_BYTES = 132  # DICOM's signature ends here, and the others sooner
_PNG_TAIL_BYTES = 70_000  # enough for EXIF data, which has at most 64 KB
_THUMBNAIL_OR_MASK = 0b101  # bits of a TIFF page's subfile type
_REMEDY = "save it as JPEG or PNG"


class StackError(InputError):
    """A file holds several images, where one was wanted."""


class StoredShape(NamedTuple):
    size: tuple[int, int]  # the width and height before any EXIF rotation
    orientation: int  # EXIF's, from 1 to 8

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation > 4 else self.size


def read_image(path: File) -> Tensor:
    """An upright uint8 image, C x H x W with C = 1 or 3. Alpha is composited on white."""
    return read_picture(path, from_pil)


def read_picture(path: File, convert: Callable[[Image.Image], A]) -> A:
    """Apply `convert` to the file's one image. Whatever goes wrong, the error names the file."""
    with _opened(path) as stream:
        try:
            return _convert_only_page(stream, convert)
        except ValueError as error:
            # Pillow limits the text in a PNG. That limit is global, so it is not ours to raise.
            if "MAX_TEXT" not in str(error):
                raise
        return _convert_only_page(_without_text(stream), convert)


def read_pages(path: File) -> Iterator[Tensor]:
    """Yield each image of a TIFF stack or an animation."""
    with _opened(path) as stream, _open_picture(stream) as picture:
        for number in _page_numbers(picture):
            picture.seek(number)
            yield from_pil(_at_full_depth(picture, stream))


def stored_shape(path: File) -> StoredShape:
    return read_picture(path, _stored_shape)


def name_of(path: File) -> object:
    if isinstance(path, str | os.PathLike):
        return os.fspath(path)
    return getattr(path, "name", "the file")  # a file in memory has no name


def require_within_limit(width: int, height: int) -> None:
    if Image.MAX_IMAGE_PIXELS and width * height > Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError


@contextmanager
def _opened(path: File) -> Iterator[BinaryIO]:
    """Open a file, and turn any error in decoding it into a message with its name and a remedy."""
    name, limit = name_of(path), Image.MAX_IMAGE_PIXELS
    try:
        if isinstance(path, str | os.PathLike):
            # Given a path, Pillow maps a plain TIFF into memory, and scrambles it if it is rotated.
            with open(path, "rb") as stream:  # noqa: PTH123
                yield stream
        else:
            yield path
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


def _convert_only_page(stream: BinaryIO, convert: Callable[[Image.Image], A]) -> A:
    with _open_picture(stream) as picture:
        count = len(_page_numbers(picture))
        if count > 1:
            raise StackError(f"it holds {count} pages or frames: save each as a file of its own")
        return convert(_at_full_depth(picture, stream))


def _open_picture(stream: BinaryIO) -> Image.Image:
    picture: Image.Image
    try:
        picture = Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        picture = _open_without_pillow(stream)
    require_within_limit(*picture.size)
    return picture


def _open_without_pillow(stream: BinaryIO) -> Image.Image:
    """Open a HEIC file or an unusual TIFF. For any other file, the error says what kind it is."""
    stream.seek(0)
    start = stream.read(_SIGNATURE_BYTES)
    stream.seek(0)
    if not start:
        raise EOFError("it is empty")
    if start.startswith(_TIFF_STARTS):
        return _read_tiff(stream)
    if start[4:12] in _HEIC_BRANDS:
        from pi_heif import HeifImageFile

        return HeifImageFile(stream)
    kinds = [kind for signature, kind in _OTHER_KINDS.items() if signature in start]
    kind = kinds[0] if kinds else Image.open(stream).format  # this fails if it is no image at all
    raise InputError(f"{kind} files cannot be read: {_REMEDY}")


def _page_numbers(picture: Image.Image) -> list[int]:
    """The numbers of a file's images, without a TIFF's thumbnails and masks."""
    # Pillow declares `is_animated` and `n_frames` in each format's class, and in no base class.
    if picture.format not in _PAGED_FORMATS or not getattr(picture, "is_animated", False):
        return [0]
    if picture.format != "TIFF":
        return list(range(getattr(picture, "n_frames", 1)))
    pages = ImageSequence.Iterator(picture)
    types = [page.getexif().get(ExifTags.Base.NewSubfileType, 0) for page in pages]
    numbers = [number for number, bits in enumerate(types) if not bits & _THUMBNAIL_OR_MASK] or [0]
    picture.seek(numbers[0])
    return numbers


def _at_full_depth(picture: Image.Image, stream: BinaryIO) -> Image.Image:
    """Decode colour of more than 8 bits again, because Pillow cuts it short or scrambles it."""
    if picture.mode not in ("RGB", "RGBA"):
        return picture
    if isinstance(picture, PngImageFile) and ";16" in str(picture.tile):
        import imagecodecs

        orientation = _orientation(picture.getexif())
        stream.seek(0)
        return _as_picture(imagecodecs.png_decode(stream.read()), orientation)
    if isinstance(picture, TiffImageFile):
        depths = picture.tag_v2.get(ExifTags.Base.BitsPerSample, [8])
        if max(depths) > 8:
            return _read_tiff(stream, picture.tell())
    return picture


def _read_tiff(stream: BinaryIO, number: int | None = None) -> Image.Image:
    """Read the given page, or else the only one, whatever its number type and order of axes."""
    import tifffile

    stream.seek(0)
    with tifffile.TiffFile(stream, name="image") as file:
        if not len(file.pages):
            raise ValueError("it has no page")
        count = len(file.series[0].pages) if number is None else 1
        if count > 1:
            raise InputError(f"it holds {count} pages: save each as a file of its own")
        page = file.pages[number or 0].aspage()
        require_within_limit(page.imagewidth, page.imagelength)
        is_colour = page.photometric == tifffile.PHOTOMETRIC.RGB and page.samplesperpixel <= 4
        if not is_colour and page.samplesperpixel > 1:
            raise InputError(
                f"it has {page.samplesperpixel} channels that are not red, green and blue: "
                "save it as RGB or grey"
            )
        pixels = page.asarray()
        if page.axes == "SYX":  # the channels come first
            pixels = np.moveaxis(pixels, 0, 2)
        if is_colour and not any(page.extrasamples):  # a fourth channel is not alpha
            pixels = pixels[..., :3]
        return _as_picture(pixels, int(page.tags.valueof("Orientation", 1)))


def _as_picture(pixels: NDArray, orientation: int) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):  # alpha has a range of its own
        pixels = np.dstack([as_bytes(pixels[..., :-1]), as_bytes(pixels[..., -1])])
    picture = Image.fromarray(as_bytes(pixels))
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return picture


def _stored_shape(picture: Image.Image) -> StoredShape:
    if isinstance(picture, PngImageFile) and picture.fp and "exif" not in picture.info:
        # A PNG's own `getexif` decodes every pixel, in case EXIF data follows them.
        length = picture.fp.seek(0, os.SEEK_END)
        picture.fp.seek(max(length - _PNG_TAIL_BYTES, 0))
        tail = picture.fp.read()
        if b"eXIf" not in tail and b"Raw profile" not in tail:
            return StoredShape(picture.size, _orientation(Image.Image.getexif(picture)))
    shape = StoredShape(picture.size, _orientation(picture.getexif()))
    if picture.format == "TIFF":  # Pillow has already turned its size, so this turns it back
        return shape._replace(size=shape.upright_size)
    return shape


def _orientation(exif: Image.Exif) -> int:
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


def _without_text(png: BinaryIO) -> BinaryIO:
    """A copy of a PNG without its colour profile and comments, which change no pixel."""
    png.seek(0)
    kept = [png.read(8)]  # the signature
    while len(header := png.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        body = png.read(length + 4)  # a checksum follows the data
        if kind not in (b"iCCP", b"tEXt", b"zTXt", b"iTXt"):
            kept += [header, body]
    return io.BytesIO(b"".join(kept))
