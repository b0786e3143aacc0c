"""Histograms of uniform local binary patterns, counted 32 pixels at a time.

A *plane* is a word with a bit for each of 8 x 4 pixels, which is 1 where one given neighbour is
brighter. The pixels that have some code are then an AND of the eight planes, each as it is or
inverted, and their number is that word's count of ones.
"""

import torch
import triton.language as tl
from torch import Tensor

from hoglbp_torch.kernels.cuda.pixel_triton import as_grey
from hoglbp_torch.kernels.cuda.triton_jit import (
    THREADS,
    as_table,
    kernel,
    own_items,
    programs,
    step,
    store_rows,
    unravelled,
    zeros,
)

_BINS = tl.constexpr(59)
_ALL_BITS = tl.constexpr(2**32 - 1)
_UNIFORM = tl.constexpr(
    tuple(code for code in range(256) if (code ^ (code >> 1 | code << 7 & 255)).bit_count() <= 2)
)
_CLOCKWISE = tl.constexpr((0, 1, 2, 5, 8, 7, 6, 3))  # the places of a 3 x 3 square, row by row

# A block is cut into square patches, and a patch into an upright strip for each of four threads.
_PATCH = tl.constexpr(16)
_STRIPS = tl.constexpr(4)
_WORD_HEIGHT, _WORD_WIDTH = tl.constexpr(8), tl.constexpr(4)


def lbp_histograms(images: Tensor, height: int, width: int, unit: int) -> Tensor:
    count, _, image_height, image_width = images.shape
    [down], [across] = programs(height, _PATCH.value), programs(width, _PATCH.value)
    shape = count, image_height // height, image_width // width, down * across, _BINS.value
    out = images.new_empty(shape, dtype=torch.float32)
    patches = out.shape[:4].numel()
    count_patterns = _count_patterns[programs(patches * _STRIPS.value)]
    sizes = patches, image_height, image_width, height, width
    if down * across == 1:
        count_patterns(as_grey(images), out, *sizes, 1 / unit)
        return out[:, :, :, 0]
    count_patterns(as_grey(images), out, *sizes, 1.0)
    return out.sum(dim=3) / unit


@step
def _ones(word: tl.tensor) -> tl.tensor:
    """How many bits are set. The compiler knows this idiom, and makes it one instruction."""
    word -= (word >> 1) & 0x55555555
    word = (word & 0x33333333) + ((word >> 2) & 0x33333333)
    return (((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


@step
def _row(
    grey: tl.tensor, y: tl.tensor, left: tl.tensor, height: tl.tensor, width: tl.tensor
) -> tl.tuple:
    """A word's pixels in one row, and one more on each side. Any past the edge are never used."""
    pixels = grey + (tl.minimum(tl.maximum(y, 0), height - 1) * width + left)
    row = ()
    for x in tl.static_range(-1, _WORD_WIDTH + 1):
        row += (tl.load(pixels + x, (left + x >= 0) & (left + x < width)).to(tl.uint32),)
    return row


@step
def _planes(
    grey: tl.tensor, top: tl.tensor, left: tl.tensor, height: tl.tensor, width: tl.tensor
) -> tl.tuple:
    """A plane for each neighbour. The first pixel has the highest bit."""
    planes = zeros(8, tl.uint32)
    above = _row(grey, top - 1, left, height, width)
    middle = _row(grey, top, left, height, width)
    for y in range(_WORD_HEIGHT):
        below = _row(grey, top + y + 1, left, height, width)
        longer = ()
        for k in tl.static_range(8):
            plane, row = planes[k], (above, middle, below)[_CLOCKWISE[k] // 3]
            for x in tl.static_range(_WORD_WIDTH):
                is_brighter = row[x + _CLOCKWISE[k] % 3] > middle[x + 1]
                plane = tl.where(is_brighter, 2 * plane + 1, 2 * plane)
            longer += (plane,)
        planes, above, middle = longer, middle, below
    return planes


@step
def _counted_pixels(
    top: tl.tensor, left: tl.tensor, bottom: tl.tensor, right: tl.tensor
) -> tl.tensor:
    """The bits of the pixels before `bottom` and `right` that are not on the image's frame."""
    in_row = tl.zeros((THREADS,), tl.uint32)
    for x in tl.static_range(_WORD_WIDTH):
        in_row = (in_row << 1) | ((left + x > 0) & (left + x < right)).to(tl.uint32)
    word = tl.zeros((THREADS,), tl.uint32)
    for y in range(_WORD_HEIGHT):
        word = (word << _WORD_WIDTH) | tl.where((top + y > 0) & (top + y < bottom), in_row, 0)
    return word


@kernel
def _count_patterns(
    grey: tl.tensor, out: tl.tensor, patches: int, height: int, width: int,
    block_height: int, block_width: int, scale: tl.tensor,
) -> None:  # fmt: skip
    thread = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    patch = tl.minimum(thread // _STRIPS, patches - 1)
    block, down, across = unravelled(
        patch, tl.cdiv(block_height, _PATCH), tl.cdiv(block_width, _PATCH)
    )
    image, row, column = unravelled(
        block.to(tl.int32), height // block_height, width // block_width
    )
    top = row * block_height + down * _PATCH
    left = column * block_width + across * _PATCH + thread % _STRIPS * _WORD_WIDTH
    bottom, right = (row + 1) * block_height, (column + 1) * block_width

    counts = zeros(_BINS - 1, tl.uint32)
    for y in range(0, tl.minimum(block_height, _PATCH), _WORD_HEIGHT):
        planes = _planes(grey + image * height * width, top + y, left, height, width)
        inner = _counted_pixels(
            top + y, left, tl.minimum(bottom, height - 1), tl.minimum(right, width - 1)
        )
        added = ()
        for index in tl.static_range(_BINS - 1):
            matches = inner
            for k in tl.static_range(8):
                matches &= planes[k] if _UNIFORM[index] & (128 >> k) else planes[k] ^ _ALL_BITS
            added += (counts[index] + _ones(matches),)
        counts = added

    # The last bin has all other pixels, with those of the image's frame.
    strip_width = tl.minimum(tl.maximum(right - left, 0), _WORD_WIDTH)
    others = (tl.minimum(bottom - top, _PATCH) * strip_width).to(tl.uint32)
    for index in tl.static_range(_BINS - 1):
        others -= counts[index]
    strips = as_table(counts + (others,), 64).reshape(THREADS // _STRIPS, _STRIPS, 64)  # noqa: RUF005
    histograms = tl.sum(strips, 1).to(tl.float32) * scale
    store_rows(out, own_items(patches, THREADS // _STRIPS), histograms, _BINS)
