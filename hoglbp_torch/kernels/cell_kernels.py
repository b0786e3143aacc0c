"""The cells that a detector's network sees, one row of them at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.descriptor_kernels import fhog_kernel
from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.histogram_kernels import fhog_histograms
from hoglbp_torch.kernels.jit import at, f32, i16, inline, kernel
from hoglbp_torch.kernels.pixel_kernels import planar_bytes
from hoglbp_torch.kernels.simd import converted, every, load, store, total, zeros
from hoglbp_torch.kernels.threads import fill

_CELL, _CHANNELS, _DIRECTIONS = 4, 40, 18
_FIRST_COLOUR, _FIRST_CONTRAST, _CONTRASTS = 29, 32, 8
_HALF_CONTRAST, _AROUND = 6, 5
_LANES = 8  # cells at a time
_PIXELS = _LANES * _CELL


def described_cells(images: Tensor, mixing: Tensor) -> NDArray | None:
    signed = fhog_histograms(images, _CELL)
    if signed is None or not fits(mixing, 3, 3):
        return None
    pixels = planar_bytes(images)
    count, rows, columns, _ = signed.shape
    means = new_output(count, rows, pixels.shape[1], columns)
    fill(means, _means_kernel, rows, pixels.size // 8, pixels)
    out = new_output(count, rows, columns, _CHANNELS)
    arguments = signed, pixels, means, mixing.detach().contiguous().numpy()
    return fill(out, _cells_kernel, rows, out.size // 4, *arguments)


@kernel()
def _means_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    rows, channels, columns = out.shape[1:]
    sums = np.empty(columns * _CELL, np.uint16)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        for channel in range(channels):
            sums[:] = 0
            for y in range(row * _CELL, (row + 1) * _CELL):
                line = images[n, channel, y]
                for x in range(at(columns * _CELL)):
                    sums[x] += line[x]
            means = out[n, row, channel]
            for x in range(at(columns)):
                whole = 0
                for i in range(at(_CELL)):
                    whole += sums[x * at(_CELL) + i]
                means[x] = f32(whole) * f32(1 / _CELL**2)


@kernel()
def _cells_kernel(
    signed: NDArray,
    images: NDArray,
    means: NDArray,
    mixing: NDArray,
    out: NDArray,
    start: int,
    stop: int,
) -> None:
    rows, columns = out.shape[1:3]
    green = images.shape[1] // 2  # grey serves as all three colours
    band_of_pixels = np.zeros((_CELL + 2, images.shape[3] + 2 + _PIXELS), i16)
    column_sums = np.zeros(columns + _AROUND + _LANES, f32)
    contrasts = np.zeros((_CONTRASTS, columns + _LANES), f32)
    for first in range(start, stop, _LANES):  # a few rows at a time stay in the cache
        last = min(first + _LANES, stop)
        fhog_kernel(signed, out, first, last)
        for band in range(first, last):
            n, row = divmod(band, rows)
            for x in range(columns):
                votes = total(load(signed, (band * columns + x) * _DIRECTIONS, _DIRECTIONS))
                contrasts[0, x] = votes * f32(1 / (2 * _CELL**2))
            _read_band(images[n, green], row * _CELL - 1, band_of_pixels)
            _sum_down(means[n], row, green, column_sums)
            _measure(band_of_pixels, column_sums, columns, contrasts)

            colours = means[n, row]
            for x in range(at(columns)):
                cell = (at(band * columns) + x) * at(_CHANNELS)
                mixed = zeros(3)
                for colour in range(3):
                    mean = colours[colour * green, x] - f32(128)
                    mixed = mixed + load(mixing, 3 * colour, 3) * mean
                store(out, cell + at(_FIRST_COLOUR), mixed)
                for channel in range(at(_CONTRASTS)):
                    out.flat[cell + at(_FIRST_CONTRAST) + channel] = contrasts[channel, x]


@inline
def _read_band(plane: NDArray, top: int, band: NDArray) -> None:
    """A row of cells, with one more pixel on every side."""
    height, width = plane.shape
    for y in range(len(band)):
        source, line = plane[min(max(top + y, 0), height - 1)], band[y]
        for x in range(at(width)):
            line[x + at(1)] = source[x]
        line[0], line[width + 1] = source[0], source[width - 1]


@inline
def _sum_down(means: NDArray, row: int, channel: int, sums: NDArray) -> None:
    """Add up the means of the rows around one, with the outer columns repeated."""
    rows, _, columns = means.shape
    reach = _AROUND // 2
    sums[:] = 0
    for y in range(row - reach, row + reach + 1):
        line = means[min(max(y, 0), rows - 1), channel]
        for x in range(at(columns)):
            sums[x + at(reach)] += line[x]
    sums[:reach] = sums[reach]
    sums[reach + columns :] = sums[reach + columns - 1]


@inline
def _measure(band: NDArray, column_sums: NDArray, columns: int, contrasts: NDArray) -> None:
    """Fill in a row of cells' contrasts. The first holds the slopes already."""
    pitch, length = band.shape[1], contrasts.shape[1]
    for column in range(0, columns, _LANES):
        # These go down each column of pixels. A detail is nine times the definition's.
        x = column * _CELL
        brightest = darkest = load(band, pitch + x + 1, _PIXELS)
        whole = sizes = signs = brightest * 0
        highest, lowest = whole - 2**14, whole + 2**14
        above, level = _threes(band, x), _threes(band, pitch + x)
        for y in range(1, _CELL + 1):
            pixels, below = (
                load(band, y * pitch + x + 1, _PIXELS),
                _threes(band, (y + 1) * pitch + x),
            )
            detail = pixels * 9 - (above + level + below)
            whole, brightest, darkest = whole + pixels, max(brightest, pixels), min(darkest, pixels)
            highest, lowest = max(highest, detail), min(lowest, detail)
            sizes, signs = sizes + abs(detail), signs + max(min(detail, 1), -1)
            above, level = level, below

        around = zeros(_LANES)
        for offset in range(_AROUND):
            around = around + load(column_sums, column + offset, _LANES)
        means = _cell_means(whole)
        differences = (
            load(contrasts, column, _LANES),
            means - around * (1 / _AROUND**2),
            _cell_maxima(brightest) - means,
            _cell_maxima(0 - darkest) + means,
            _cell_maxima(highest) * (1 / 9),
            _cell_maxima(0 - lowest) * (1 / 9),
            _cell_means(sizes) * (1 / 9),
        )
        for channel, each in enumerate(differences):
            store(contrasts, channel * length + column, each * 0.5 / (abs(each) + _HALF_CONTRAST))
        store(contrasts, (_CONTRASTS - 1) * length + column, _cell_means(signs) * 0.5)


@inline
def _threes(band: NDArray, first: int) -> Any:
    """Sums of three pixels side by side."""
    return (
        load(band, first, _PIXELS) + load(band, first + 1, _PIXELS) + load(band, first + 2, _PIXELS)
    )


@inline
def _cell_means(sums: Any) -> f32:
    """From the sums down the cells' columns."""
    values = converted(sums, f32)
    halves = every(values, 0, 2) + every(values, 1, 2)
    return (every(halves, 0, 2) + every(halves, 1, 2)) * (1 / _CELL**2)


@inline
def _cell_maxima(maxima: Any) -> f32:
    halves = max(every(maxima, 0, 2), every(maxima, 1, 2))
    return converted(max(every(halves, 0, 2), every(halves, 1, 2)), f32)
