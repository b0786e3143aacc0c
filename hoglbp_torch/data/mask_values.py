"""Read a mask file as numbers: 0 for the background, VOID, and a value for each object or class."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.convert import upright
from hoglbp_torch.data.images import read_picture

VOID = -1  # neither object nor background
_COLOUR = 1 << 24  # is added to a colour's 24 bits, to tell it from an index
_VOC_VOID = _COLOUR + 0xE0E0C0
_JPEG_NOISE = 16


def read_mask(path: str | Path) -> NDArray:
    """H x W int32. An index or a grey level stays as it is. A soft mask becomes 0 and 1."""
    path = Path(path)
    if path.suffix.lower() != ".npy":
        return read_picture(path, _from_picture)
    try:
        values = np.load(path).squeeze()
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a plain NumPy array: {error}") from None
    if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
        raise InputError(f"{path} must hold height x width numbers, not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{path} holds NaN: use 0 for the background")
    if values.ndim == 2:
        return _from_levels(values)
    values = np.moveaxis(values, 0, 2) if len(values) == 3 else values
    if values.shape[2] != 3:
        raise InputError(f"{path} must hold height x width numbers, not {values.shape}")
    return _from_colours((values * (255 if values.max() <= 1 else 1)).astype(np.uint8))


def value_name(value: int) -> str:
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)


def colour_value(red: Any, green: Any, blue: Any) -> Any:
    return _COLOUR + (red << 16) + (green << 8) + blue


def _from_picture(picture: Image.Image) -> NDArray:
    is_jpeg, picture = picture.format in ("JPEG", "MPO"), upright(picture)
    if picture.mode in ("1", "L", "F") or picture.mode.startswith("I"):
        levels = np.array(picture)
        return _halved(levels, _JPEG_NOISE) if is_jpeg else _from_levels(levels)

    colours = np.array(picture.convert("RGBA"))
    if picture.mode == "P" and not _is_soft(indices := np.array(picture)):
        # An optimiser orders a palette as it likes, and then the border's black is the background.
        ground = _commonest(_border(indices))
        *colour, alpha = colours.reshape(-1, 4)[np.argmax(indices == ground)]
        if ground and not (any(colour) and alpha) and (_border(indices) == ground).mean() > 0.75:
            indices = np.where(indices == ground, 0, np.where(indices == 0, ground, indices))
        return _with_void(indices.astype(np.int32))
    if colours[..., 3].min() < 128:  # painted on a clear layer
        values = _packed(colours) * (colours[..., 3] > 0)
        is_plain = not _is_soft(values) and not _is_soft(colours[..., 3])
        return values if is_plain else _halved(colours[..., 3])
    return _from_colours(colours[..., :3], is_jpeg)


def _from_levels(levels: NDArray) -> NDArray:
    is_whole = levels.dtype.kind != "f" or not (levels % 1).any()
    if not is_whole or _is_soft(levels):
        return _halved(levels)
    return _with_void(levels.astype(np.int32).clip(VOID))


def _from_colours(colours: NDArray, is_jpeg: bool = False) -> NDArray:
    noise, values = _JPEG_NOISE * is_jpeg, _packed(colours)
    if not is_jpeg and (colours[..., :1] == colours).all():
        return _from_levels(colours[..., 0])
    has_black = colours.max(axis=2).min() <= noise
    ground = _COLOUR if has_black else _commonest(values[::8, ::8])
    values = np.where(values == ground, 0, values)
    if is_jpeg or _is_soft(values):
        channels = np.array([ground >> 16, ground >> 8, ground]) & 255
        return _halved(np.abs(colours - channels).max(axis=2), noise)
    return np.where(values == _VOC_VOID, VOID, values)


def _packed(colours: NDArray) -> NDArray:
    return colour_value(*np.moveaxis(colours[..., :3].astype(np.int32), 2, 0))


def _with_void(indices: NDArray) -> NDArray:
    """Beside small numbers, 255 marks what is not to be judged, as in Pascal VOC."""
    others = indices[(indices > 0) & (indices != 255)]
    return np.where(indices == 255, VOID, indices) if 0 < others.max(initial=0) < 64 else indices


def _is_soft(values: NDArray) -> bool:
    """Labels fill areas. The shades of a blurred edge differ from their neighbours."""
    inner, usual = values[:-1, :-1], values[values != 0]
    if not len(usual) or usual.min() == usual.max():
        return False
    is_flat = (inner == values[1:, :-1]) & (inner == values[:-1, 1:])
    shades, filled = np.unique(usual), np.unique(inner[is_flat & (inner != 0)])
    is_edge = (inner != 0) & (inner != _commonest(usual))
    return len(shades) > 2 and (len(filled) < len(shades) / 2 or is_flat[is_edge].mean() < 0.2)


def _halved(shades: NDArray, noise: int = 0) -> NDArray:
    return (shades > max(shades.max() / 2, noise)).astype(np.int32)


def _border(values: NDArray) -> NDArray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _commonest(values: NDArray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
