"""`hog` and `local_binary_pattern`, as in `skimage.feature`."""

import math
import warnings
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoglbp_torch.core.errors import InputError, naming, require_choice
from hoglbp_torch.core.settings import Count, check_setting
from hoglbp_torch.features.circular_lbp import circle_codes, circle_offsets
from hoglbp_torch.features.hog_convention import Convention, Pair
from hoglbp_torch.features.hog_stages import histograms_of, normalised_blocks
from hoglbp_torch.features.pixels import as_planes

_LARGEST_PIXEL = 1e15  # the square of a larger one would overflow in float32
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
) -> NDArray | tuple[NDArray, NDArray]:
    """scikit-image's HOG of one image, and with `visualize` also its picture."""
    pixels = np.atleast_2d(image)
    if channel_axis is not None:
        pixels = np.moveaxis(pixels, channel_axis, -1)
    if pixels.ndim != (2 if channel_axis is None else 3):
        raise InputError(
            f"an image must have two spatial dimensions, and this has the shape {pixels.shape}: "
            "for colour, give channel_axis"
        )
    cell, block = tuple(pixels_per_cell), tuple(cells_per_block)
    convention = _convention(orientations, cell, block, block_norm)
    rows, columns = convention.side
    if pixels.shape[0] < rows or pixels.shape[1] < columns:
        raise InputError(
            f"the image is too small given pixels_per_cell and cells_per_block: a block needs "
            f"{rows} rows and {columns} columns"
        )

    precision = np.float32 if pixels.dtype in (np.float16, np.float32) else np.float64
    ties = None  # between bytes, a tie is exact
    if transform_sqrt or pixels.dtype != np.uint8:
        ties = np.zeros((1, *pixels.shape[:2]), bool)
        pixels = _as_real(pixels, precision)
        if transform_sqrt:
            pixels = np.sqrt(pixels)
        if not -_LARGEST_PIXEL < pixels.min() <= pixels.max() < _LARGEST_PIXEL:
            raise InputError("the pixels must be finite and, for transform_sqrt, not negative")
    cells = histograms_of(as_planes(pixels), "levels", convention.of_cells, ties=ties)
    if ties is not None and ties.any():
        _cast_tied_votes(np.atleast_3d(pixels), ties[0], convention.cell, cells.numpy()[0])
    blocks = normalised_blocks(cells, convention.grouping).numpy().astype(precision, copy=False)
    blocks = blocks.reshape(-1 if feature_vector else (*blocks.shape[1:3], *convention.block, -1))
    if not visualize:
        return blocks
    means = cells.numpy()[0] / math.prod(convention.cell)
    return blocks, _strokes(means, convention.cell, pixels.shape[:2]).astype(precision)


@lru_cache(32)
def _convention(bins: int, cell: tuple, block: tuple, norm: str) -> Convention:
    require_choice("block_norm", norm, _NORMS)
    return Convention.of(
        preset="scikit-image",
        norm=_NORMS[norm],
        bins=check_setting("orientations", bins, Count),
        cell=check_setting("pixels_per_cell", cell, tuple[Count, Count]),
        block=check_setting("cells_per_block", block, tuple[Count, Count]),
    )


def _as_real(pixels: NDArray, precision: type) -> NDArray:
    if pixels.dtype.kind not in "buif":
        raise InputError(f"an image must hold real numbers, not {pixels.dtype}")
    return pixels.astype(precision, copy=False)


def _cast_tied_votes(pixels: NDArray, ties: NDArray, cell: Pair, cells: NDArray) -> None:
    """Add to `cells` the votes of the H x W x C pixels whose bin hangs on a rounding.

    The last bit of NumPy's arctangent differs from one processor to another, and scikit-image's
    bins with it. So these few votes are left to the same functions.
    """
    height, width, bins = *ties.shape, cells.shape[2]
    y, x = np.divmod(np.flatnonzero(ties), width)
    # On an outer pixel, the step is 0 and so is the difference.
    down, across = (y > 0) & (y < height - 1), (x > 0) & (x < width - 1)
    gy = pixels[y + down, x] - pixels[y - down, x]
    gx = pixels[y, x + across] - pixels[y, x - across]
    strongest = np.arange(len(y)), np.hypot(gy, gx).argmax(axis=1)
    gy, gx = gy[strongest].astype(float), gx[strongest].astype(float)

    degrees = np.rad2deg(np.arctan2(gy, gx)) % 180
    upper_edges = np.float32(180 / bins) * np.arange(1, bins + 1, dtype=np.float32)
    chosen = np.searchsorted(upper_edges, degrees, side="right")
    votes = np.hypot(gy, gx) * (chosen < bins)  # an angle that rounds up to 180° is dropped
    places = np.ravel_multi_index((y // cell[0], x // cell[1], chosen % bins), cells.shape)
    cells += np.bincount(places, votes, cells.size).reshape(cells.shape)


def _strokes(cells: NDArray, cell: tuple[int, int], size: tuple[int, ...]) -> NDArray:
    """Draw a line in each cell across each bin's direction, as bright as that bin."""
    rows, columns, bins = cells.shape
    radius = max(min(cell) // 2 - 1, 0)
    y = (np.arange(rows) * cell[0] + cell[0] // 2)[:, None, None]
    x = (np.arange(columns) * cell[1] + cell[1] // 2)[:, None]
    angles = np.pi * (np.arange(bins) + 0.5) / bins
    down, across = radius * np.cos(angles), radius * np.sin(angles)
    y0, x0 = (y - down).astype(np.int32), (x + across).astype(np.int32)
    dy, dx = (y + down).astype(np.int32) - y0, (x - across).astype(np.int32) - x0

    # Bresenham's line has a pixel for each step along its longer side.
    steps = np.maximum(abs(dy), abs(dx))
    twice = 2 * np.maximum(steps, 1)
    picture = np.zeros(size[0] * size[1])
    for step in range(steps.max() + 1):
        ys = y0 + np.sign(dy) * ((2 * step * abs(dy) + steps) // twice)
        xs = x0 + np.sign(dx) * ((2 * step * abs(dx) + steps) // twice)
        is_drawn = step <= steps
        np.add.at(picture, (ys * size[1] + xs)[is_drawn], cells[is_drawn].astype(float))
    return picture.reshape(size)


def local_binary_pattern(image: ArrayLike, P: int, R: float, method: str = "default") -> NDArray:
    """scikit-image's code of each pixel of a grey image, as float64."""
    pixels = np.asarray(image)
    if pixels.ndim != 2 or not pixels.size:
        raise InputError(f"the image must be a 2-dimensional array, not one of {pixels.shape}")
    require_choice("method", method.lower(), _METHODS)
    mapping = _METHODS[method.lower()]
    if pixels.dtype.kind == "f":
        warnings.warn(
            "In a floating-point image, rounding errors decide local_binary_pattern's ties: "
            "pass whole numbers",
            stacklevel=2,
        )
    if pixels.dtype != np.uint8:
        pixels = _as_real(pixels, np.float64)
    tie, double = 0.0, True  # scikit-image leaves each tie to the rounding of float64
    codes = circle_codes(as_planes(pixels)[0], _circle(P, R, mapping), mapping, tie, double)
    values = codes.numpy()[0]
    if mapping == "variance":
        np.putmask(values, values == 0, np.nan)
    return values


@lru_cache(32)
def _circle(points: int, radius: float, mapping: str) -> list[float]:
    points = check_setting("P", points, Count)
    if not 0 <= radius <= 1000:
        raise InputError(f"R must be from 0 to 1000, not {radius}")
    with naming("P"):
        return circle_offsets(points, radius, mapping)
