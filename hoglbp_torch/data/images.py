"""Bring image files, PIL images, arrays and tensors to one form: uint8, C x H x W, C = 1 or 3."""

import io
import math
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.deep_images import (
    DeepImage,
    Page,
    as_page,
    deep_in_memory,
    deep_page,
    is_unit_range,
    orientation_in,
)
from hoglbp_torch.data.jpeg import decoded_on_host, plain_jpeg
from hoglbp_torch.data.paths import VIDEO_SUFFIXES, is_image
from hoglbp_torch.data.pixel_limit import is_past_limit
from hoglbp_torch.data.pixel_range import PixelRange, Scale
from hoglbp_torch.data.truncation import with_end_marker
from hoglbp_torch.features.pixels import as_uint8, check_images

A = TypeVar("A")
File = str | os.PathLike | BinaryIO
Pixels = Tensor | NDArray | Image.Image

_FORMATS = ("JPEG", "PNG", "BMP", "DIB", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_PAGED_FORMATS = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")  # in JPEG and HEIC, more images are extras
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1", b"ftyphevc")
_OTHER_KINDS = {
    b"%PDF": "PDF", b"DICM": "DICOM", b"<svg": "SVG", b"JXL ": "JPEG XL", b"ftyp": "video"
}  # fmt: skip
_THUMBNAIL_OR_MASK = 0b101  # bits of a TIFF page's subfile type
_REMEDY = "save it as JPEG or PNG"
_TRANSPOSES = {  # what turns an image of each EXIF orientation upright
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class StackError(InputError):
    """A file holds several images, where one was wanted."""


class StoredShape(NamedTuple):
    size: tuple[int, int]  # the width and height before any EXIF rotation
    orientation: int  # EXIF's, from 1 to 8

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation > 4 else self.size


Stored = Tensor | DeepImage


def read_image(path: File, pixel_range: Scale | tuple[float, float] = None) -> Tensor:
    """An upright uint8 image, C x H x W with C = 1 or 3. Alpha is composited on white.

    Args:
        pixel_range: for a file of more than 8 bits, the values that become black and white: a
            pair, or a model's `pixel_range`. By default, the image's own contrast decides.
    """
    if isinstance(pixel_range, tuple | list):
        pixel_range = PixelRange(*pixel_range)
        if not pixel_range.low < pixel_range.high:
            raise InputError(f"pixel_range must run from low to high, not from {pixel_range}")
    return scaled(read_stored(path), pixel_range)


def read_stored(path: File) -> Stored:
    jpeg = plain_jpeg(os.fsdecode(path)) if isinstance(path, str | os.PathLike) else None
    image = decoded_on_host(jpeg) if jpeg else None
    return _read(path, _stored) if image is None else image


def read_deep(path: File) -> DeepImage | None:
    """A file's image if it has more than 8 bits. Any other is not decoded."""
    return _read(path, deep_page)


def read_picture(path: File, convert: Callable[[Image.Image], A], scale: Scale = None) -> A:
    """Apply `convert` to the file's one image. Whatever goes wrong, the error names the file.

    With a `scale`, every image comes in 8 bits. Without one, deep grey keeps its values.
    """

    def convert_page(page: Page) -> A:
        if scale:
            page = deep_page(page) or page
        return convert(page.as_picture(scale) if isinstance(page, DeepImage) else page)

    return _read(path, convert_page)


def _read(path: File, convert: Callable[[Page], A]) -> A:
    with _opened(path) as stream:
        try:
            return _convert_only_page(stream, convert)
        except ValueError as error:
            # Pillow limits the text in a PNG. That limit is global, so it is not ours to raise.
            if "MAX_TEXT" not in str(error):
                raise
            mended = _without_text(stream)
        except OSError as error:
            if "truncated" not in str(error) or not (jpeg := with_end_marker(stream)):
                raise
            mended = io.BytesIO(jpeg)
        return _convert_only_page(mended, convert)


def read_pages(path: File, most: int | None = None) -> Iterator[Stored]:
    """Yield each image of a TIFF stack or an animation, or at `most` so many, evenly spread."""
    with _opened(path) as stream:
        picture = _open_picture(stream)
        if isinstance(picture, DeepImage):
            yield picture
            return
        with picture:
            numbers = _page_numbers(picture)
            for number in numbers[:: math.ceil(len(numbers) / most) if most else 1]:
                picture.seek(number)
                yield _stored(_at_full_depth(picture, stream))


def scaled(stored: Stored, scale: Scale) -> Tensor:
    return from_pil(stored.as_picture(scale)) if isinstance(stored, DeepImage) else stored


def stored_shape(path: File) -> StoredShape:
    return read_picture(path, _stored_shape)


def name_of(path: File) -> object:
    if isinstance(path, str | os.PathLike):
        return os.fspath(path)
    return getattr(path, "name", "the file")  # a file in memory has no name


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


def _convert_only_page(stream: BinaryIO, convert: Callable[[Page], A]) -> A:
    picture = _open_picture(stream)
    if isinstance(picture, DeepImage):
        return convert(picture)
    with picture:
        if (count := len(_page_numbers(picture))) > 1:
            raise StackError(f"it holds {count} pages or frames: save each as a file of its own")
        return convert(_at_full_depth(picture, stream))


def _open_picture(stream: BinaryIO) -> Page:
    try:
        picture: Page = Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        picture = _open_without_pillow(stream)
    if isinstance(picture, Image.Image) and is_past_limit(*picture.size):
        raise Image.DecompressionBombError
    return picture


def _open_without_pillow(stream: BinaryIO) -> Page:
    """Open a HEIC file or an unusual TIFF. For any other file, the error says what kind it is."""
    stream.seek(0)
    start = stream.read(132)  # DICOM's signature ends here, and the others sooner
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


def _at_full_depth(picture: Image.Image, stream: BinaryIO) -> Page:
    """Decode colour of more than 8 bits again, because Pillow cuts it short or scrambles it."""
    if picture.mode not in ("RGB", "RGBA"):
        return picture
    if isinstance(picture, PngImageFile) and ";16" in str(picture.tile):
        import imagecodecs

        orientation = orientation_in(picture.getexif())
        stream.seek(0)
        return as_page(imagecodecs.png_decode(stream.read()), orientation)
    if isinstance(picture, TiffImageFile) and max(picture.tag_v2.get(BITSPERSAMPLE, [8])) > 8:
        return _read_tiff(stream, picture.tell())
    if picture.format == "PPM" and isinstance(picture, ImageFile):
        return _read_deep_ppm(picture, stream) or picture
    return picture


def _read_deep_ppm(picture: ImageFile, stream: BinaryIO) -> Page | None:
    """A binary PPM of two bytes to a value. Its stated maximum becomes 65,535, as a PGM's does."""
    decoder, _, start, arguments = picture.tile[0]
    if decoder != "ppm" or not isinstance(arguments, tuple) or arguments[-1] < 256:
        return None
    stream.seek(start)
    levels = np.frombuffer(stream.read(), ">u2", 3 * picture.width * picture.height)
    levels = (levels * (65535 / arguments[-1])).round().astype(np.uint16)
    return as_page(levels.reshape(picture.height, picture.width, 3))


def _read_tiff(stream: BinaryIO, number: int | None = None) -> Page:
    """Read the given page, or else the only one, whatever its number type and order of axes."""
    import tifffile

    stream.seek(0)
    with tifffile.TiffFile(stream, name="image") as file:
        if not len(file.pages):
            raise ValueError("it has no page")
        if number is None and (count := len(file.series[0].pages)) > 1:
            raise InputError(f"it holds {count} pages: save each as a file of its own")
        page = file.pages[number or 0].aspage()
        if is_past_limit(page.imagewidth, page.imagelength):
            raise Image.DecompressionBombError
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
        return as_page(pixels, int(page.tags.valueof("Orientation", 1)))


def _stored_shape(picture: Image.Image) -> StoredShape:
    if isinstance(picture, PngImageFile) and picture.fp and "exif" not in picture.info:
        # A PNG's own `getexif` decodes every pixel, in case EXIF data follows them.
        length = picture.fp.seek(0, os.SEEK_END)
        picture.fp.seek(max(length - 70_000, 0))  # EXIF data has at most 64 KB
        tail = picture.fp.read()
        if b"eXIf" not in tail and b"Raw profile" not in tail:
            return StoredShape(picture.size, orientation_in(Image.Image.getexif(picture)))
    shape = StoredShape(picture.size, orientation_in(picture.getexif()))
    # Pillow has already turned a TIFF's size, so this turns it back.
    return shape._replace(size=shape.upright_size) if picture.format == "TIFF" else shape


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


def from_memory(picture: Pixels, takes_floats: bool = False) -> Stored:
    """Convert and check one image. Tensors are C x H x W, and arrays are H x W or H x W x C.

    Floats outside [0, 1] are usually a mistake. With `takes_floats` they are a deep image.
    """
    is_bytes = isinstance(picture, Tensor) and picture.dtype == torch.uint8
    if not is_bytes and (deep := deep_in_memory(picture, takes_floats)):
        return deep
    if isinstance(picture, Image.Image):
        return from_pil(picture)
    if isinstance(picture, np.ndarray):
        picture = _from_array(picture)
    if not isinstance(picture, Tensor):
        kind = type(picture).__name__
        raise InputError(f"an image must be a path, a tensor, an array or a PIL image, not {kind}")
    has_image_shape = picture.ndim == 3 and picture.shape[0] in (1, 3) and picture.numel() > 0
    if has_image_shape and picture.dtype == torch.uint8 and picture.is_contiguous():
        return picture  # this is the usual case, and the checks below would cost as much as HOG
    check_images(picture[None])
    if picture.is_floating_point():
        _require_unit_range(*map(float, picture.detach().aminmax()))
    return as_uint8(picture[None])[0]


def _require_unit_range(low: float, high: float) -> None:
    if math.isnan(low):
        raise InputError("the image holds NaN pixels")
    if not is_unit_range(low, high):
        raise InputError(
            f"float pixels must lie in the range [0, 1], but run from {low:g} to {high:g}: "
            "divide by 255, or pass uint8"
        )


def _from_array(array: NDArray) -> Tensor:
    if array.ndim == 3 and array.shape[2] == 4 and array.dtype == np.uint8:
        return from_pil(Image.fromarray(array))
    if array.dtype.kind not in "buif":
        raise InputError(f"an image must hold numbers, not {array.dtype}")
    tensor = torch.from_numpy(np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE"]))
    if array.ndim == 3 and array.shape[2] in (1, 3):
        return tensor.permute(2, 0, 1)
    return tensor[None] if array.ndim == 2 else tensor


def upright(picture: Image.Image) -> Image.Image:
    """Apply the EXIF orientation. Pillow's `exif_transpose` fails on a flaw in any other tag."""
    picture.load()
    transpose = _TRANSPOSES.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return picture if transpose is None else picture.transpose(transpose)


def from_pil(picture: Image.Image) -> Tensor:
    """Turn an image upright, bring it to 8 bits, and composite any alpha on white."""
    if picture.mode.startswith("I") and (deep := deep_page(picture)):
        picture = deep.as_picture(None)
    picture = upright(picture)
    if picture.mode == "F":
        return scaled(from_memory(np.array(picture)), None)
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    if picture.mode != mode:
        picture = picture.convert(mode)
    planes = bytearray().join(picture.tobytes("raw", band) for band in mode)
    shape = len(mode), picture.height, picture.width
    return torch.from_numpy(np.ndarray(shape, np.uint8, planes))


def _stored(page: Page) -> Stored:
    if isinstance(page, DeepImage):
        return page
    return deep_page(page) or from_pil(page)


def to_pil(image: Tensor) -> Image.Image:
    """Convert a uint8 image to an RGB PIL image."""
    planes = image.cpu().expand(3, -1, -1).numpy()
    return Image.merge("RGB", [Image.fromarray(plane) for plane in planes])
