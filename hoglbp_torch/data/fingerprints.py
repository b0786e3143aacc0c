"""Describe an image in 192 bytes, by which `copies.py` knows it after compression or resizing."""

import hashlib
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

GRID = 8  # cells along each side of an image, for the sketch
SKETCH_LENGTH = 24
_PROBES = 32  # along each side of an image, for the grain
GRAIN_BITS = _PROBES * _PROBES

_BLUR = 0.4  # the deviation of a cell's or a probe's Gaussian window, in steps between two
_LEAST_BANDS = 4 * _PROBES  # a taller image's rows are first added up in bands, for speed
_FLAT = 1e-3  # in grey levels; a smaller response is only rounding
_LUMA, _ONE_CHANNEL = np.array([0.299, 0.587, 0.114], np.float32), np.ones(1, np.float32)

FINGERPRINT = np.dtype(
    [
        ("digest", "<u8"),  # a checksum of the exact pixels
        ("side", "<f2"),  # the square root of their number
        ("tint", "<f2", 2),  # the mean red and the mean blue, less the mean green
        # A random projection of the grid's grey levels. It preserves the distances between grids.
        ("sketch", "<f2", SKETCH_LENGTH),
        # The sign of the finest diagonal detail at each probe. Where a scene is plain, that is the
        # sensor's noise, which a copy inherits and a second photo of the same scene does not.
        ("grain", "u1", GRAIN_BITS // 8),
        ("strength", "<f2"),  # the median size of that detail, in grey levels
    ]
)


def fingerprint(image: Tensor) -> tuple:
    """The fields of `FINGERPRINT` for a uint8 C x H x W image."""
    pixels = plain_pixels(image)
    channels, height, width = pixels.shape
    band = max(height // _LEAST_BANDS, 1)
    sums = _band_sums(pixels, band)

    weights, tint = _ONE_CHANNEL, (0.0, 0.0)
    if channels == 3:
        totals = sums.sum(axis=1, dtype=np.uint32).sum(axis=1)
        red, green, blue = (totals / (band * sums[0].size)).tolist()
        weights, tint = _LUMA, (red - green, blue - green)
    grey = np.einsum("c,cyx->yx", weights / band, sums, dtype=np.float32, casting="same_kind")
    grey -= 128

    # NumPy's products would start threads of their own beside those that read the images.
    responses = (_windows(height, band) @ torch.from_numpy(grey) @ _windows(width, 1).T).numpy()
    sketch = responses[:GRID, :GRID].reshape(-1) @ projection(GRID * GRID)
    detail = responses[GRID:, GRID:].reshape(-1)
    strength = np.partition(np.abs(detail), GRAIN_BITS // 2)[GRAIN_BITS // 2]
    grain = np.packbits(detail > _FLAT)
    return _digest(pixels), (height * width) ** 0.5, tint, sketch, grain, strength


def as_fingerprints(records: Sequence[tuple]) -> NDArray:
    return np.array(records, FINGERPRINT)


def plain_pixels(image: Tensor) -> NDArray:
    """The image as a contiguous array. A grey one has one channel, however it was stored."""
    pixels = np.ascontiguousarray(image.cpu().numpy())
    if len(pixels) == 3 and _is_grey(pixels[:, ::16]) and _is_grey(pixels):  # a few rows go first
        return pixels[:1]
    return pixels


@cache
def projection(inputs: int) -> NDArray:
    """Random signs. They come from a hash, because a generator may change between releases."""
    size = inputs * SKETCH_LENGTH
    bits = np.array([hashlib.sha256(b"%d" % index).digest()[0] % 2 for index in range(size)])
    return (2 * bits - 1).reshape(inputs, SKETCH_LENGTH).astype(np.float32) / size**0.5


def _digest(pixels: NDArray) -> int:
    """64 bits from one pass: the checksum of the first half of the pixels, and that of them all."""
    data, middle = pixels.reshape(-1).data, pixels.size // 2
    first = zlib.crc32(data[:middle], pixels.shape[2])
    return first << 32 | zlib.crc32(data[middle:], first)


def _is_grey(pixels: NDArray) -> bool:
    return bool((pixels[:1] == pixels[1:]).all())


def _band_sums(pixels: NDArray, band: int) -> NDArray:
    """C x bands x W: the sum of every `band` rows. Rows that are left over are dropped."""
    if band == 1:
        return pixels
    channels, height, width = pixels.shape
    rows = pixels[:, : height - height % band].reshape(channels, -1, band, width)
    return rows.sum(axis=2, dtype=np.uint16 if band <= 256 else np.uint32)


@lru_cache(maxsize=256)
def _windows(side: int, band: int) -> Tensor:
    """Each band's weight in the grid's cells and then in the probes, along one side of an image.

    The windows are smooth, and are placed by shares of the side. A resized copy therefore gives
    nearly the same responses, whatever filter made it.
    """
    edges = torch.arange(0, side + 1, band, dtype=torch.float64, device="cpu") / side

    def offsets(count: int, margin: float) -> Tensor:
        centres = torch.arange(count, device="cpu")[:, None] + margin
        return (edges * (count - 1 + 2 * margin) - centres) / _BLUR

    def means(offsets: Tensor) -> Tensor:
        areas = torch.special.ndtr(offsets).diff()
        return areas / areas.sum(dim=1, keepdim=True)

    # A probe is a Gaussian's derivative. Its weights add up to 0, so brightness does not move it.
    probes = offsets(_PROBES, margin=1)
    slopes = (-(probes**2) / 2).exp().diff()
    slopes -= means(probes) * slopes.sum(dim=1, keepdim=True)
    return torch.cat([means(offsets(GRID, margin=0.5)), slopes / 2]).float()
