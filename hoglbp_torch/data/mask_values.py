"""Read a mask file as numbers: 0 for the background, VOID, and a value for each object or class."""

from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.images import read_picture, upright

Channel = TypeVar("Channel", int, NDArray)

VOID = -1  # neither object nor background
_BLACK = 1 << 24  # a colour's value is this plus its 24 bits, which tells it from an index
_VOC_VOID_COLOUR = _BLACK + 0xE0E0C0
_SMALL_INDICES = 64  # lower values are class numbers, and higher ones may be grey levels
_JPEG_NOISE = 16  # in grey levels


def read_mask(path: str | Path) -> NDArray:
    """An H x W int32 mask. Indices and grey levels are kept, and a soft mask becomes 0 and 1."""
    path = Path(path)
    if path.suffix.lower() != ".npy":
        return read_picture(path, _from_picture)
    try:
        values = np.load(path).squeeze()
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a plain NumPy array: {error}") from None
    if values.ndim == 3 and len(values) == 3:  # the channels come first
        values = np.moveaxis(values, 0, 2)
    is_image = values.ndim >= 2 and values.shape[2:] in ((), (3,))
    if not is_image or values.dtype.kind not in "buif" or not values.size:
        raise InputError(f"{path} must hold height x width numbers, not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{path} holds NaN: use 0 for the background")
    if values.ndim == 2:
        return _from_levels(values)
    return _from_colours((values * 255 if values.max() <= 1 else values).astype(np.uint8))


def value_name(value: int) -> str:
    """A colour's value as #rrggbb, and any other as its number."""
    return f"#{value - _BLACK:06x}" if value >= _BLACK else str(value)


def colour_value(red: Channel, green: Channel, blue: Channel) -> Channel:
    return _BLACK + (red << 16) + (green << 8) + blue


def _from_picture(picture: Image.Image) -> NDArray:
    is_jpeg = picture.format in ("JPEG", "MPO")
    picture = upright(picture)
    if picture.mode in ("1", "L", "F") or picture.mode.startswith("I"):
        levels = np.array(picture)
        return _binarised(levels, _JPEG_NOISE) if is_jpeg else _from_levels(levels)

    colours = np.array(picture.convert("RGBA"))
    if picture.mode == "P" and not _is_soft(np.array(picture)):
        return _from_palette(np.array(picture), colours)
    alpha = colours[..., 3]
    if alpha.min() < 128:  # the objects were painted on a transparent layer
        values = np.where(alpha > 0, _colour_values(colours), 0)
        return _binarised(alpha) if _is_soft(values) or _is_soft(alpha) else values
    return _from_colours(colours[..., :3], is_jpeg)


def _from_palette(indices: NDArray, colours: NDArray) -> NDArray:
    """Use the indices. An optimiser may have reordered them, so the background is moved to 0."""
    border = np.concatenate([indices[0], indices[-1], indices[:, 0], indices[:, -1]])
    background = _commonest(border)
    *rgb, alpha = colours.reshape(-1, 4)[np.argmax(indices == background)]
    is_black_or_clear = not any(rgb) or alpha == 0
    if is_black_or_clear and (border == background).mean() > 0.75:  # it covers most of the border
        indices = np.where(indices == background, 0, np.where(indices == 0, background, indices))
    return _with_void(indices.astype(np.int32))


def _from_levels(levels: NDArray) -> NDArray:
    has_fractions = levels.dtype.kind == "f" and (levels % 1).any()
    if has_fractions or _is_soft(levels):
        return _binarised(levels)
    return _with_void(levels.astype(np.int32).clip(VOID))


def _from_colours(colours: NDArray, is_jpeg: bool = False) -> NDArray:
    """The background is black, or else the commonest colour."""
    if not is_jpeg and (colours[..., :1] == colours).all():
        return _from_levels(colours[..., 0])
    noise = _JPEG_NOISE if is_jpeg else 0
    values = _colour_values(colours)
    has_black = colours.max(axis=2).min() <= noise
    background = _BLACK if has_black else _commonest(values[::8, ::8])
    values = np.where(values == background, 0, values)
    if is_jpeg or _is_soft(values):
        background_rgb = np.array([background >> 16, background >> 8, background]) & 255
        return _binarised(np.abs(colours - background_rgb).max(axis=2), noise)
    return np.where(values == _VOC_VOID_COLOUR, VOID, values)


def _colour_values(colours: NDArray) -> NDArray:
    return colour_value(*np.moveaxis(colours[..., :3].astype(np.int32), 2, 0))


def _with_void(indices: NDArray) -> NDArray:
    """Beside small indices, 255 is void, as in Pascal VOC."""
    are_small = 0 < indices[indices != 255].max(initial=0) < _SMALL_INDICES
    return np.where(indices == 255, VOID, indices) if are_small else indices


def _is_soft(values: NDArray) -> bool:
    """Whether the mask has blurred edges. Labels fill areas, but the shades of a blur do not."""
    foreground = values[values != 0]
    if not len(foreground) or foreground.min() == foreground.max():
        return False
    shades = np.unique(foreground)
    if len(shades) <= 2:
        return False
    pixels, below, right = values[:-1, :-1], values[1:, :-1], values[:-1, 1:]
    is_flat = (pixels == below) & (pixels == right)
    flat_shades = np.unique(pixels[is_flat & (pixels != 0)])
    if len(flat_shades) < len(shades) / 2:
        return True
    is_rarer_shade = (pixels != 0) & (pixels != _commonest(foreground))
    return is_flat[is_rarer_shade].mean() < 0.2  # in a hard mask, more equal their neighbours


def _binarised(shades: NDArray, noise: int = 0) -> NDArray:
    """1 where a pixel is above half the highest shade and above the noise, and 0 elsewhere."""
    return (shades > max(shades.max() / 2, noise)).astype(np.int32)


def _commonest(values: NDArray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
