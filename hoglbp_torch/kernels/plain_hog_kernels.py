"""The default HOG: Sobel's gradients, votes in their own cell, and blocks of unit length.

A row of cells is one flat run of pixels, and goes through all the steps while it is in the cache.
"""

from functools import cache

import numpy as np
from numba import carray
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.histogram_kernels import (
    LANES,
    SOBEL,
    TINY,
    arctan,
    edge_slopes,
    fill_frame,
    move_to_front,
    nearest_bin,
    read_grey,
    sobel_at,
    sobel_magnitude,
    store_sobel,
)
from hoglbp_torch.kernels.jit import Kernel, at, f32, i16, inline, kernel
from hoglbp_torch.kernels.pixel_kernels import are_images, planar_bytes
from hoglbp_torch.kernels.simd import (
    REGISTER,
    converted,
    load,
    local_floats,
    prefetch,
    store,
    total,
    where,
    zeros,
)
from hoglbp_torch.kernels.threads import fill

_CACHE_LINE = 64  # bytes
_FEW_BINS = 12  # the sums of more would not stay in the processor's registers


def sobel_cells(images: Tensor, taps: Tensor, cell: int, bins: int, voting: str) -> NDArray | None:
    if not are_images(images, max(cell, 3)) or min(cell, bins) < 1 or taps.tolist() != SOBEL:
        return None
    count, _, height, width = images.shape
    out = new_output(count, height // cell, width // cell, bins)
    work = _hog_kernel(cell, bins, voting, block=1, normalises=False)
    return fill(out, work, out.shape[1], count * height * width, planar_bytes(images))


def plain_hog(
    images: Tensor, taps: Tensor, cell: int, bins: int, voting: str, block: int
) -> NDArray | None:
    """N x D: the `unit_blocks` of the `sobel_cells`, in one step."""
    pixels = planar_bytes(images)
    count, channels, height, width = pixels.shape
    rows, columns = height // cell - block + 1, width // cell - block + 1
    if channels not in (1, 3) or min(rows, columns) < 1 or taps.tolist() != SOBEL:
        return None
    out = new_output(count, rows * columns * block * block * bins)
    work = _hog_kernel(cell, bins, voting, block, True)
    return fill(out, work, rows, count * height * width, pixels)


def unit_blocks(cells: Tensor, block: int) -> NDArray | None:
    if not fits(cells, None, None, None, None) or not 0 < block <= min(cells.shape[1:3]):
        return None
    count, rows, columns, bins = cells.shape
    out = new_output(count, rows - block + 1, columns - block + 1, block * block * bins)
    work = _block_kernel(block, bins)
    return fill(out, work, out.shape[1], out.size // 8, cells.contiguous().numpy())


@inline
def _fetch_early(values: NDArray, origin: int, count: int) -> None:
    """The processor does not foresee a run that is used in short bursts, as a crop's bands are."""
    for offset in range(origin, origin + count, _CACHE_LINE // values.itemsize):
        prefetch(values, offset)


@kernel(LANES)
def _store_turned_sobel(grey: NDArray, width: int, run: int, xs: NDArray, ys: NDArray) -> None:
    """Turn each gradient to within 45° of the x axis, which is cheap in 16 bits.

    One that rises to the right is turned back by 45°, and gets a positive x. Any other is turned
    back by 135°, and gets a negative x. Either way, its energy doubles.
    """
    for i in range(at(0), at(run), at(LANES)):
        u, v = sobel_at(grey, i, width)
        along = max(abs(u) + abs(v), 1)  # a flat pixel's magnitude still rounds to 0
        store(xs, i, where((u ^ v) < 0, 0 - along, along))
        store(ys, i, abs(v) - abs(u))


@kernel(LANES)
def _turned_to_polar(
    xs: NDArray, ys: NDArray, run: int, bins: int, magnitudes: NDArray, positions: NDArray
) -> None:
    """The `sobel_magnitude` and `angle_in_bins` of the gradients before they were turned."""
    for i in range(at(0), at(run), at(LANES)):
        x, y = converted(load(xs, i, LANES), f32), converted(load(ys, i, LANES), f32)
        turn = where(x < 0, bins * 3 / 4, zeros(LANES) + bins / 4)
        store(magnitudes, i, np.floor(np.sqrt(x * x + y * y) * (1 / 8) + 0.5))
        store(positions, i, turn + arctan(y / x, bins))


@inline
def _vote_by_column(
    magnitudes: NDArray, positions: NDArray, width: int, cell: int, bins: int, tally: NDArray
) -> None:
    """Sum a band's votes down each column of pixels. `tally` has a row for each bin.

    The part of a vote that lies past bin k is `magnitude * clamp(position - k, 0, 1)`. A bin keeps
    what reaches it, less what passes on. To work that out for every bin takes only vectors, which
    for a few bins is quicker than to add each vote to its own.
    """
    reaching = carray(local_floats(bins, REGISTER), bins * REGISTER)
    for x in range(at(0), at(width), at(REGISTER)):
        for k in range(bins):
            store(reaching, k * REGISTER, zeros(REGISTER))
        past_the_last = zeros(REGISTER)
        for y in range(at(cell)):
            magnitude = load(magnitudes, y * at(width) + x, REGISTER)
            position = load(positions, y * at(width) + x, REGISTER)
            store(reaching, 0, load(reaching, 0, REGISTER) + magnitude)
            before = zeros(REGISTER)
            for k in range(1, bins):
                capped = min(position, k)
                part = magnitude * (capped - before)
                store(reaching, k * REGISTER, load(reaching, k * REGISTER, REGISTER) + part)
                before = capped
            past_the_last = past_the_last + magnitude * (position - before)

        passed_on = past_the_last
        for k in range(bins - 1, 0, -1):
            reached = load(reaching, k * REGISTER, REGISTER)
            store(tally, at(k * tally.shape[1]) + x, reached - passed_on)
            passed_on = reached
        # The first bin follows the last.
        store(tally, x, load(reaching, 0, REGISTER) - passed_on + past_the_last)


@inline
def _vote_one_by_one(
    magnitudes: NDArray, positions: NDArray, width: int, cell: int, bins: int, tally: NDArray
) -> None:
    """As `_vote_by_column`, in a time that does not grow with the bins."""
    tally[:] = 0
    for y in range(cell):
        for x in range(at(width)):
            magnitude, position = magnitudes[at(y * width) + x], positions[at(y * width) + x]
            lower = min(int(position), bins - 1)
            beyond = position - f32(lower)
            tally[at(lower), x] += magnitude - magnitude * beyond
            tally[at(lower + 1 if lower + 1 < bins else 0), x] += magnitude * beyond


@inline
def _sum_cells(tally: NDArray, cell: int, bins: int, columns: int, cells: NDArray, to: int) -> None:
    """Sum `_vote_by_column` across each cell of a row, into `cells` from the offset `to`."""
    for column in range(at(columns)):
        for k in range(at(bins)):
            votes = load(tally, k * at(tally.shape[1]) + column * at(cell), cell)
            cells[at(to) + column * at(bins) + k] = total(votes)


@inline
def _unit_row(
    cells: NDArray, origin: int, block: int, run: int, scales: NDArray, out: NDArray, band: int
) -> None:
    """Normalise a row of blocks, given where its cells start. `scales` has room for one each.

    The cells of one row of a block lie side by side, as a `run` of values.
    """
    bins, columns = run // block, len(scales)
    below = (columns + block - 1) * bins
    for column in range(columns):
        energy = zeros(run)
        for y in range(block):
            values = load(cells, origin + column * bins + y * below, run)
            energy = energy + values * values
        scales[column] = total(energy)
    for i in range(at(columns)):
        scales[i] = f32(1) / np.sqrt(max(scales[i], TINY))  # zeros stay zeros
    for column in range(columns):
        for y in range(block):
            values = load(cells, origin + column * bins + y * below, run)
            store(out, ((band * columns + column) * block + y) * run, values * scales[column])


@cache
def _hog_kernel(cell: int, bins: int, voting: str, block: int, normalises: bool) -> Kernel:
    """The default HOG, from pixels to cells or on to unit blocks. A band is a row of those."""
    split, slopes = voting == "split", edge_slopes(bins)
    run, has_few_bins = block * bins, bins <= _FEW_BINS

    @kernel(cell, bins, voting, block, normalises)
    def hog(images: NDArray, out: NDArray, start: int, stop: int) -> None:
        channels, height, width = images.shape[1:]
        rows, columns = height // cell - block + 1, width // cell
        size, row_length = cell * width, columns * bins
        grey = np.zeros(size + 2 * width + 2 + LANES, i16)
        gx, gy = np.zeros(size + LANES, i16), np.zeros(size + LANES, i16)
        magnitudes, positions = np.zeros(size + LANES, f32), np.zeros(size + LANES, f32)
        tally = np.empty((bins, width + LANES), f32)
        cells = np.zeros(block * row_length, f32)  # the rows that a row of blocks needs
        scales = np.empty(columns - block + 1, f32)
        results, band_length = out.reshape(-1), len(scales) * block * run

        for band in range(start, stop):
            n, row = divmod(band, rows)
            _fetch_early(out, band * band_length, band_length)
            follows_on = band > start and row > 0  # all its cells but the last row are then known
            for cell_row in range(row + block - 1 if follows_on else row, row + block):
                top = cell_row * cell
                read_grey(images, n, top, cell, grey, follows_on or cell_row > row)
                if split:
                    _store_turned_sobel(grey, width, size, gx, gy)
                    _turned_to_polar(gx, gy, size, bins, magnitudes, positions)
                else:
                    store_sobel(grey, width, size, gx, gy)
                    for i in range(at(size)):
                        u, v = f32(gx[i]), f32(gy[i])
                        magnitudes[i] = sobel_magnitude(u, v)
                        positions[i] = nearest_bin(u, v, bins, slopes)
                fill_frame(magnitudes, 0, top, cell, height, width)
                for plane in range(n * channels, (n + 1) * channels):
                    _fetch_early(images, (plane * height + top + cell + 1) * width, size)
                if has_few_bins:
                    _vote_by_column(magnitudes, positions, width, cell, bins, tally)
                else:
                    _vote_one_by_one(magnitudes, positions, width, cell, bins, tally)

                if normalises:
                    move_to_front(cells, row_length, (block - 1) * row_length)
                    _sum_cells(tally, cell, bins, columns, cells, (block - 1) * row_length)
                else:
                    _sum_cells(tally, cell, bins, columns, results, band * row_length)
            if normalises:
                _unit_row(cells, 0, block, run, scales, out, band)

    return hog


@cache
def _block_kernel(block: int, bins: int) -> Kernel:
    run = block * bins

    @kernel(block, bins)
    def normalise(cells: NDArray, out: NDArray, start: int, stop: int) -> None:
        height, width = cells.shape[1:3]
        scales = np.empty(out.shape[2], f32)
        for band in range(start, stop):
            n, row = divmod(band, out.shape[1])
            _unit_row(cells, (n * height + row) * width * bins, block, run, scales, out, band)

    return normalise
