"""Convert PIL images, arrays and tensors to one form: uint8, C x H x W, with C = 1 or 3."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.features.pixels import as_uint8, check_images

Pixels = Tensor | NDArray | Image.Image

_OVERSHOOT = 1e-3  # resampling can take a float pixel this far outside [0, 1]
_WHITE_IS_ZERO = 0  # a TIFF's photometric interpretation
_TRANSPOSES = {  # what turns an image of each EXIF orientation upright
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def from_memory(picture: Pixels) -> Tensor:
    """Convert and check one image. Tensors are C x H x W, and arrays are H x W or H x W x C."""
    if isinstance(picture, Image.Image):
        return from_pil(picture)
    if isinstance(picture, np.ndarray):
        picture = _from_array(picture)
    if not isinstance(picture, Tensor):
        raise InputError(
            f"an image must be a path, a tensor, an array or a PIL image, "
            f"not {type(picture).__name__}"
        )
    has_image_shape = picture.ndim == 3 and picture.shape[0] in (1, 3) and picture.numel() > 0
    if has_image_shape and picture.dtype == torch.uint8 and picture.is_contiguous():
        return picture  # this is the usual case, and the checks below would cost as much as HOG
    check_images(picture[None])
    if picture.is_floating_point():
        low, high = picture.detach().aminmax()
        _require_unit_range(low.item(), high.item())
    return as_uint8(picture[None])[0]


def _require_unit_range(low: float, high: float) -> None:
    if math.isnan(low):
        raise InputError("the image holds NaN pixels")
    if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
        raise InputError(
            f"float pixels must lie in the range [0, 1], but run from {low:g} to {high:g}: "
            "divide by 255, or pass uint8"
        )


def as_bytes(pixels: NDArray) -> NDArray:
    """Convert floats in [0, 1], or whole numbers of up to 16 bits, to uint8.

    Cameras put 10, 12 or 14 bits into 16 without saying so. The brightest pixel tells how many.
    """
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind == "f":
        _require_unit_range(low, high)
        return (pixels.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if low < 0 or high >= 2**16:
        raise InputError(f"its pixels run from {low} to {high}: save it with 8 or 16 unsigned bits")
    bits = next(bits for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    # Widening 8 bits to 16 repeats each byte. Such an image is dark, and not from a camera.
    if bits < 16 and ((pixels >> 8) == (pixels & 255)).all():
        bits = 16
    return (pixels >> (bits - 8)).astype(np.uint8)


def _from_array(array: NDArray) -> Tensor:
    if array.dtype.type is np.uint16 and array.size:
        array = as_bytes(array)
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
    if picture.mode.startswith("I"):
        return _from_integer_mode(picture)
    picture = upright(picture)
    if picture.mode == "F":
        return from_memory(np.array(picture))
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    if picture.mode != mode:
        picture = picture.convert(mode)
    planes = bytearray().join(picture.tobytes("raw", band) for band in mode)
    shape = len(mode), picture.height, picture.width
    return torch.from_numpy(np.ndarray(shape, np.uint8, planes))


def _from_integer_mode(picture: Image.Image) -> Tensor:
    """Pillow applies neither inversion nor transparency to grey levels of more than 8 bits."""
    levels = np.array(upright(picture))
    pixels = as_bytes(levels)
    if isinstance(picture, TiffImageFile):
        interpretation = picture.tag_v2.get(ExifTags.Base.PhotometricInterpretation)
        if interpretation == _WHITE_IS_ZERO:
            pixels = 255 - pixels
    if "transparency" in picture.info:
        pixels[levels == picture.info["transparency"]] = 255
    return from_memory(pixels)


def to_pil(image: Tensor) -> Image.Image:
    """Convert a uint8 image to an RGB PIL image."""
    planes = image.cpu().expand(3, -1, -1).numpy()
    return Image.merge("RGB", [Image.fromarray(plane) for plane in planes])
