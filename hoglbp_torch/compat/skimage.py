"""`hog` and `local_binary_pattern`, as in `skimage.feature`."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoglbp_torch.compat.arrays import as_planes
from hoglbp_torch.core.errors import InputError, naming, require_choice
from hoglbp_torch.core.settings import Count, check_setting
from hoglbp_torch.features import rings
from hoglbp_torch.features.hog_variants import HOGVariant, convention

_NORMS = {"L1": "l1", "L1-sqrt": "l1-sqrt", "L2": "l2", "L2-Hys": "l2-hys"}
_METHODS = {
    "default": "none",
    "ror": "invariant",
    "uniform": "invariant-uniform",
    "nri_uniform": "uniform",
    "var": "variance",
}


def hog(
    image: ArrayLike,
    orientations: int = 9,
    pixels_per_cell: tuple[int, int] = (8, 8),
    cells_per_block: tuple[int, int] = (3, 3),
    block_norm: str = "L2-Hys",
    visualize: bool = False,
    transform_sqrt: bool = False,
    feature_vector: bool = True,
    *,
    channel_axis: int | None = None,
) -> Any:
    """scikit-image's HOG of one image, and with `visualize` also its picture."""
    pixels = np.atleast_2d(image)
    pixels = pixels if channel_axis is None else np.moveaxis(pixels, channel_axis, -1)
    if pixels.ndim != 2 + (channel_axis is not None):
        raise InputError(
            f"an image must have two spatial dimensions, and this has the shape {pixels.shape}: "
            "for colour, give channel_axis"
        )
    layer = _layer(orientations, tuple(pixels_per_cell), tuple(cells_per_block), block_norm)
    if pixels.shape[0] < layer.rule.side[0] or pixels.shape[1] < layer.rule.side[1]:
        raise InputError(
            f"the image is too small given pixels_per_cell and cells_per_block: a block needs "
            f"{layer.rule.side[0]} rows and {layer.rule.side[1]} columns"
        )

    precision = np.float32 if pixels.dtype in (np.float16, np.float32) else np.float64
    if transform_sqrt or pixels.dtype != np.uint8:
        pixels = _as_real(pixels, precision)
        pixels = np.sqrt(pixels) if transform_sqrt else pixels
    values = as_planes(pixels)
    if pixels.dtype != np.uint8 and not -1e15 < pixels.min() <= pixels.max() < 1e15:
        raise InputError("the pixels must be finite and, for transform_sqrt, not negative")
    blocks = layer.blocks(values).numpy()[0].astype(precision, copy=False)
    blocks = blocks.reshape(-1 if feature_vector else (*blocks.shape[:2], *layer.rule.block, -1))
    if not visualize:
        return blocks
    cells = layer.cells(values).numpy()[0]
    return blocks, _strokes(cells, layer.rule.cell, pixels.shape[:2]).astype(precision)


@lru_cache(32)
def _layer(bins: int, cell: tuple, block: tuple, norm: str) -> HOGVariant:
    require_choice("block_norm", norm, _NORMS)
    sizes = {
        "bins": check_setting("orientations", bins, Count),
        "cell": check_setting("pixels_per_cell", cell, tuple[Count, Count]),
        "block": check_setting("cells_per_block", block, tuple[Count, Count]),
    }
    return HOGVariant(convention(preset="scikit-image", norm=_NORMS[norm], **sizes), "auto")


def _as_real(pixels: NDArray, precision: type) -> NDArray:
    if pixels.dtype.kind not in "buif":
        raise InputError(f"an image must hold real numbers, not {pixels.dtype}")
    return pixels.astype(precision, copy=False)


def _strokes(cells: NDArray, cell: tuple[int, int], size: tuple[int, ...]) -> NDArray:
    """In each cell, a line across each bin's direction, as bright as that bin."""
    (rows, columns, bins), radius = cells.shape, max(min(cell) // 2 - 1, 0)
    y = (np.arange(rows) * cell[0] + cell[0] // 2)[:, None, None]
    x = (np.arange(columns) * cell[1] + cell[1] // 2)[:, None]
    angles = np.pi * (np.arange(bins) + 0.5) / bins
    down, across = radius * np.cos(angles), radius * np.sin(angles)
    top, left = (y - down).astype(np.int32), (x + across).astype(np.int32)
    high, wide = (y + down).astype(np.int32) - top, (x - across).astype(np.int32) - left

    # Bresenham's line: a pixel for each step along the longer side.
    steps = np.maximum(abs(high), abs(wide))
    picture, twice = np.zeros(size[0] * size[1]), 2 * np.maximum(steps, 1)
    for step in range(steps.max() + 1):
        ys, xs = (
            start + np.sign(span) * ((2 * step * abs(span) + steps) // twice)
            for start, span in ((top, high), (left, wide))
        )
        is_drawn = step <= steps
        np.add.at(picture, (ys * size[1] + xs)[is_drawn], cells[is_drawn].astype(float))
    return picture.reshape(size)


def local_binary_pattern(image: ArrayLike, P: int, R: float, method: str = "default") -> NDArray:
    """scikit-image's code of each pixel of a grey image, as float64."""
    pixels, mapping = np.asarray(image), _METHODS.get(method.lower(), "")
    if pixels.ndim != 2 or not pixels.size:
        raise InputError(f"the image must be a 2-dimensional array, not one of {pixels.shape}")
    require_choice("method", method.lower(), _METHODS)
    if pixels.dtype.kind == "f":
        warnings.warn(
            "In a floating-point image, rounding errors decide local_binary_pattern's ties: "
            "pass whole numbers",
            stacklevel=2,
        )
    pixels = pixels if pixels.dtype == np.uint8 else _as_real(pixels, np.float64)
    codes = rings.ring_codes(
        as_planes(pixels)[0], _ring(P, R, mapping), mapping, 0.0, True
    ).numpy()[0]
    if mapping == "variance":
        np.putmask(codes, codes == 0, np.nan)
    return codes


@lru_cache(32)
def _ring(points: int, radius: float, mapping: str) -> list[float]:
    points = check_setting("P", points, Count)
    if not 0 <= radius <= 1000:
        raise InputError(f"R must be from 0 to 1000, not {radius}")
    with naming("P"):
        rings.require_room(points, mapping)
    return rings.ring_offsets(points, radius)
