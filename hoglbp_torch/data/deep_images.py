"""Images of more than 8 bits, kept as they were stored until a range is chosen for them."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION, TiffImageFile
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.pixel_range import BIT_DEPTH, PixelRange, Scale, as_bytes

DEEP_TENSORS = (torch.uint16, torch.int16, torch.uint32, torch.int32)
_OVERSHOOT = 1e-3  # resampling can take a float pixel this far outside [0, 1]


class DeepImage(NamedTuple):
    """Its values, and what is still to be done to them once they have 8 bits."""

    levels: NDArray  # H x W, or H x W x 3
    alpha: NDArray | None = None  # H x W uint8
    orientation: int = 1  # EXIF's
    is_inverted: bool = False  # its lowest value is white

    def as_picture(self, scale: Scale) -> Image.Image:
        pixels = as_bytes(self.levels, scale)
        if self.is_inverted:
            pixels = 255 - pixels
        if self.alpha is not None:
            pixels = np.dstack([pixels, self.alpha])
        return _as_picture(pixels, self.orientation)


Page = Image.Image | DeepImage  # one image of a file. A PIL image may not be decoded yet.


def as_page(pixels: NDArray, orientation: int = 1) -> Page:
    """From H x W or H x W x C values of any type. Floats within [0, 1] have a known scale."""
    if pixels.dtype.kind == "f":
        low, high = pixels.min(), pixels.max()
        if not np.isfinite([low, high]).all():
            raise InputError("the image holds NaN or infinite pixels")
        if is_unit_range(low, high):
            pixels = as_bytes(pixels, PixelRange(0, 1))
    if pixels.dtype in (np.uint8, np.bool_):
        return _as_picture(pixels.astype(np.uint8, copy=False), orientation)

    alpha = None
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        opaque: Scale = PixelRange(0, 1) if pixels.dtype.kind == "f" else BIT_DEPTH
        pixels, alpha = pixels[..., :-1], as_bytes(pixels[..., -1], opaque)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    return DeepImage(pixels, alpha, orientation)


def deep_page(page: Page) -> DeepImage | None:
    """The page as a deep image, if it is one."""
    if isinstance(page, DeepImage):
        return page
    if not page.mode.startswith(("I", "F")):
        return None
    levels = np.array(page)  # this comes first, since loading turns a TIFF upright
    deep = as_page(levels, orientation_in(page.getexif()))
    if not isinstance(deep, DeepImage):
        return None
    # Pillow applies neither inversion nor transparency to grey levels of more than 8 bits.
    if isinstance(page, TiffImageFile) and page.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == 0:
        deep = deep._replace(is_inverted=True)
    if "transparency" in page.info:
        is_opaque = deep.levels != page.info["transparency"]
        deep = deep._replace(alpha=255 * is_opaque.astype(np.uint8))
    return deep


def deep_in_memory(picture: object, takes_floats: bool = False) -> DeepImage | None:
    """The picture as a deep image, if it is one. Whole numbers of 64 bits come from no camera."""
    if isinstance(picture, Image.Image):
        return deep_page(picture) if picture.mode != "F" or takes_floats else None
    if isinstance(picture, Tensor):
        may_be_deep = picture.dtype in DEEP_TENSORS or (
            takes_floats and picture.is_floating_point()
        )
        if not may_be_deep or picture.ndim != 3 or len(picture) not in (1, 3):
            return None
        picture = picture.detach().cpu().permute(1, 2, 0)
        picture = (picture.float() if picture.is_floating_point() else picture).numpy()
    if not isinstance(picture, np.ndarray):
        return None

    kind, size = picture.dtype.kind, picture.dtype.itemsize
    may_be_deep = (kind in "ui" and size in (2, 4)) or (takes_floats and kind == "f")
    if not may_be_deep or not picture.size:
        return None
    if picture.ndim == 3 and len(picture) in (1, 3) and picture.shape[2] not in (1, 3, 4):
        picture = np.moveaxis(picture, 0, 2)  # the channels came first
    if picture.ndim < 2 or picture.shape[2:] not in ((), (1,), (3,), (4,)):
        return None
    if kind == "f" and is_unit_range(picture.min(), picture.max()):
        return None
    return deep_page(as_page(picture))


def is_unit_range(low: float, high: float) -> bool:
    return low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT


def orientation_in(exif: Image.Exif) -> int:
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


def _as_picture(pixels: NDArray, orientation: int) -> Image.Image:
    picture = Image.fromarray(pixels)
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return picture
