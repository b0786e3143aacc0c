"""Pictures as people hold them (PIL, NumPy, torch) to one form: uint8, C x H x W, C = 1 or 3."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.features.pixels import as_uint8, check_images

Pixels = Tensor | NDArray | Image.Image

_TURNS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE", 6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90",
}  # fmt: skip


def from_memory(picture: Pixels) -> Tensor:
    """Convert and check one picture. Tensors are C x H x W; arrays are H x W or H x W x C."""
    if isinstance(picture, Image.Image):
        return from_pil(picture)
    if isinstance(picture, np.ndarray):
        picture = _from_array(picture)
    if not isinstance(picture, Tensor):
        raise InputError(
            f"an image must be a path, a tensor, an array or a PIL image, "
            f"not {type(picture).__name__}"
        )
    if (
        picture.dtype == torch.uint8
        and picture.ndim == 3
        and picture.shape[0] in (1, 3)
        and picture.numel()
        and picture.is_contiguous()
    ):
        return picture  # the usual case, and per image the checks below cost as much as HOG
    check_images(picture[None])
    if picture.is_floating_point():
        _require_unit_range(*(bound.item() for bound in picture.detach().aminmax()))
    return as_uint8(picture[None])[0]


def _require_unit_range(low: float, high: float) -> None:
    if low != low:
        raise InputError("the image holds NaN pixels")
    if not -1e-3 <= low <= high <= 1 + 1e-3:  # resampling overshoots by a rounding error
        raise InputError(
            f"float pixels must lie in the range [0, 1], but run from {low:g} to {high:g}: "
            "divide by 255, or pass uint8"
        )


def as_bytes(pixels: NDArray) -> NDArray:
    """Floats in [0, 1], or whole numbers of up to 16 bits, as uint8.

    Cameras put 10, 12 or 14 bits into 16 without saying so. The brightest pixel tells how many.
    """
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind == "f":
        _require_unit_range(low, high)
        return (pixels.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if low < 0 or high > 65535:
        raise InputError(f"its pixels run from {low} to {high}: save it with 8 or 16 unsigned bits")
    bits = next(bits for bits in (8, 10, 12, 14, 16) if high < 2**bits)
    if bits < 16 and ((pixels >> 8) == (pixels & 255)).all():  # a dark image, widened from 8 bits
        bits = 16
    return (pixels >> (bits - 8)).astype(np.uint8)


def _from_array(array: NDArray) -> Tensor:
    if array.dtype.str[1:] == "u2" and array.size:
        array = as_bytes(array)
    if array.ndim == 3 and array.shape[2] == 4 and array.dtype == np.uint8:
        return from_pil(Image.fromarray(array))
    if array.dtype.kind not in "buif":
        raise InputError(f"an image must hold numbers, not {array.dtype}")
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if array.ndim == 3 and array.shape[2] in (1, 3):
        return tensor.permute(2, 0, 1)
    return tensor[None] if array.ndim == 2 else tensor


def upright(picture: Image.Image) -> Image.Image:
    """Unlike Pillow's `exif_transpose`, this does not fail on a flaw elsewhere in the EXIF data."""
    picture.load()
    turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return picture if turn is None else picture.transpose(Image.Transpose[turn])


def from_pil(picture: Image.Image) -> Tensor:
    """Turn a picture upright, bring it to 8 bits, and composite any alpha on white."""
    inverted = getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    picture = upright(picture)
    if picture.mode == "F":
        return from_memory(np.array(picture))
    if picture.mode.startswith("I"):
        deep = np.array(picture)
        shades = 255 - as_bytes(deep) if inverted else as_bytes(deep)
        shades[deep == picture.info.get("transparency", -1)] = 255
        return from_memory(shades)
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    if picture.mode != mode:
        picture = picture.convert(mode)
    planes = bytearray().join(picture.tobytes("raw", band) for band in mode)
    shape = len(mode), picture.height, picture.width
    return torch.from_numpy(np.ndarray(shape, np.uint8, planes))


def to_pil(image: Tensor) -> Image.Image:
    """An RGB picture of a uint8 image."""
    return Image.merge("RGB", [Image.fromarray(p) for p in image.cpu().expand(3, -1, -1).numpy()])
