"""Bring pixels of more than 8 bits to 8, through a range whose ends become black and white.

Such pixels have no scale of their own: a camera may put 12 bits into 16, and a thermal one may use
only the values from 29,500 to 30,000.
"""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SAMPLED_SIDE = 256  # statistics are taken from a grid of about so many pixels a side
_STRAY_PIXELS = 0.01  # the share at each end of an image's values that may be faults of the sensor
_STRAY_IMAGES = 0.05  # the share at each end of a set that may be faulty frames, if they lie
_FAR_SPANS = 3  # this many times the span of the rest beyond it
_FEW_IMAGES = 4  # among so few, none can be told to be faulty
_LEAST_SPAN = 64  # of whole numbers, so that the noise in a blank image does not become a picture
_DEPTHS = 8, 10, 12, 14, 16  # the numbers of bits that cameras give
_NEARLY_FULL = 0.05  # values that come so near both ends of a depth are taken at that depth
_WIDENED = 257  # 8 bits are widened to 16 by repeating the byte, which multiplies them by this

# An image is far outside a range if so many of its pixels lie beyond it by this share of its span,
_OUTSIDE_SHARE, _OUTSIDE_MARGIN = 0.25, 0.1
_FAINTER = 8  # or if it has this many times less contrast than any image that the range came from


class PixelRange(NamedTuple):
    """The values that become black and white when pixels of more than 8 bits are brought to 8.

    Attributes:
        low, high: the values that become 0 and 255. Those beyond them are clipped.
        least_contrast: the smallest spread of values within one training image.
        only_deep: whether every training image had more than 8 bits.
    """

    low: float
    high: float
    least_contrast: float = 0
    only_deep: bool = False

    def __str__(self) -> str:
        return _from_to(self.low, self.high)

    def doubt(self, levels: NDArray) -> str | None:
        """How an image's values are unlike those that this range came from, if they are."""
        sample = _sample(levels)
        low, high = _bulk(sample)
        margin = _OUTSIDE_MARGIN * (self.high - self.low)
        is_outside = (sample < self.low - margin) | (sample > self.high + margin)
        own = f"its pixels run from {_from_to(low, high)}"
        if is_outside.mean() > _OUTSIDE_SHARE:
            return f"{own}, far outside the training images' {self}"
        if _FAINTER * (high - low) < self.least_contrast:
            return f"{own}, with far less contrast than any training image ({self})"
        return None


# Models from before format 4 took each image at the fewest bits that hold its brightest pixel.
BIT_DEPTH: Final = "bit-depth"

# None stands for each image's own contrast.
Scale = PixelRange | Literal["bit-depth"] | None


class Extent(NamedTuple):
    """Where one image's values lie, without its hot and dead pixels."""

    low: float
    high: float
    contrast: float  # the spread of the bulk of its values
    is_whole: bool  # its values are whole numbers
    is_widened: bool  # from 8 bits


def measure(levels: NDArray) -> Extent:
    """A value counts if 1% of the pixels reach it, or all of a 3 x 3 patch do: a small object."""
    sample = _sample(levels)
    low, high = _bulk(sample)
    contrast = high - low
    if min(levels.shape[:2]) >= 3:
        low = min(low, float(_over_patches(np.maximum, levels).min()))
        high = max(high, float(_over_patches(np.minimum, levels).max()))
    is_whole = levels.dtype.kind != "f"
    could_be_widened = is_whole and 0 <= low <= high < 2**16 and high % _WIDENED == 0
    is_widened = could_be_widened and not (sample % _WIDENED).any()
    return Extent(low, high, contrast, is_whole, is_widened)


def covering(extents: Sequence[Extent]) -> PixelRange:
    """The range for a set of images. A few that lie far from the rest do not stretch it."""
    lows = np.sort([extent.low for extent in extents])
    highs = np.sort([extent.high for extent in extents])
    strays = max(int(_STRAY_IMAGES * len(extents)), 1) if len(extents) > _FEW_IMAGES else 0
    usual_low, usual_high = lows[strays], highs[-1 - strays]
    reach = _FAR_SPANS * (usual_high - usual_low)
    low = float(lows[lows >= usual_low - reach][0])
    high = float(highs[highs <= usual_high + reach][-1])

    is_whole = all(extent.is_whole for extent in extents)
    if is_whole and low >= 0 and high <= 255:  # 8 bits in a wider type
        low, high = 0, 255
    elif all(extent.is_widened for extent in extents):
        low, high = 0, 255 * _WIDENED
    elif is_whole and (bits := _depth_filled(low, high)):
        low, high = 0, 255 << (bits - 8)
    least_span = _LEAST_SPAN if is_whole else 1e-5 * max(abs(low), abs(high), 1)
    padding = max(least_span - (high - low), 0) / 2
    return PixelRange(low - padding, high + padding, min(extent.contrast for extent in extents))


def as_bytes(levels: NDArray, scale: Scale) -> NDArray:
    """H x W or H x W x C values as uint8. All the channels share one range."""
    if (
        scale == BIT_DEPTH
        and levels.dtype.kind != "f"
        and 0 <= levels.min() <= levels.max() < 2**16
    ):
        return _top_bits(levels)
    if not isinstance(scale, PixelRange):
        scale = covering([measure(levels)])
    pixels = levels.astype(np.float32)
    pixels -= scale.low
    pixels *= 255 / (scale.high - scale.low)
    pixels += 0.5
    return pixels.clip(0, 255, out=pixels).astype(np.uint8)


def _depth_filled(low: float, high: float) -> int | None:
    """The number of bits whose whole range these values nearly fill, if there is one."""
    for bits in _DEPTHS:
        if 0 <= low / 2**bits < _NEARLY_FULL and 1 - _NEARLY_FULL < high / 2**bits < 1:
            return bits
    return None


def _top_bits(levels: NDArray) -> NDArray:
    brightest = levels.max()
    bits = next(bits for bits in _DEPTHS if brightest < 2**bits)
    if bits < 16 and not (levels % _WIDENED).any():
        bits = 16
    return (levels >> (bits - 8)).astype(np.uint8)


def _sample(levels: NDArray) -> NDArray:
    row_step, column_step = (max(side // _SAMPLED_SIDE, 1) for side in levels.shape[:2])
    return levels[::row_step, ::column_step]


def _bulk(sample: NDArray) -> tuple[float, float]:
    """The lowest and the highest value but for the strays, of which there may always be one."""
    pixels = sample.shape[0] * sample.shape[1]
    strays = max(int(_STRAY_PIXELS * pixels), 1) if pixels > 4 else 0
    values = strays * (sample.size // pixels)  # a pixel has one for each channel
    places = [values, -1 - values]
    low, high = np.partition(sample, places, axis=None)[places]
    return float(low), float(high)


def _over_patches(pick: np.ufunc, levels: NDArray) -> NDArray:
    """The minimum or the maximum of every 3 x 3 patch."""
    rows = pick(pick(levels[:-2], levels[1:-1]), levels[2:])
    return pick(pick(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])


def _from_to(low: float, high: float) -> str:
    return f"{low:,.7g} to {high:,.7g}"
