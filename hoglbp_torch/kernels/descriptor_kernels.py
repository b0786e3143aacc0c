"""The last steps of the 31-channel HOG and its templates, of SIFT, and of steerable filters."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.histogram_kernels import as_grey
from hoglbp_torch.kernels.jit import Kernel, at, f32, inline, kernel
from hoglbp_torch.kernels.pixel_kernels import are_images, planar_bytes
from hoglbp_torch.kernels.simd import REGISTER, load, store, total, zeros
from hoglbp_torch.kernels.threads import fill

_SIGNED, _UNSIGNED = 18, 9  # directions
_CHANNELS = 32
_FIRST_TEXTURE = _SIGNED + _UNSIGNED
_CLIP = 0.2
_EPSILON = 1e-4

_BINS = 8  # in each of a SIFT descriptor's cells
_LENGTH = 4 * 4 * _BINS

_BASES = 7  # the separable filters from which a steerable one is mixed
_TAPS = 9
_REACH = _TAPS // 2
_LANES = 16
# Four windows' sums of two registers each. Any more would not stay in the registers of AVX2.
_TEMPLATE_LANES = 2 * REGISTER


def _as_array(tensor: Tensor) -> NDArray:
    return tensor.detach().contiguous().numpy()


def fhog_channels(signed: Tensor) -> NDArray | None:
    if not fits(signed, None, None, None, _SIGNED):
        return None
    out = new_output(*signed.shape[:3], _CHANNELS)
    return fill(out, fhog_kernel, out.shape[1], out.size // 4, _as_array(signed))


def window_scores(maps: Tensor, templates: Tensor, step: int) -> NDArray | None:
    count, height, width, channels = templates.shape
    rows = (maps.shape[1] - height) // step + 1
    columns = (maps.shape[2] - width) // step + 1
    is_float = fits(maps, None, None, None, channels) and templates.dtype == maps.dtype
    if not is_float or min(rows, columns) < 1:
        return None
    out = new_output(len(maps), rows, columns, count)
    work = template_kernel(width, channels, step)
    return fill(out, work, rows, out.size * 16, _as_array(maps), _as_array(templates))


@inline
def _row_energy(signed: NDArray, n: int, row: int, energy: NDArray) -> None:
    """One row's energies, with the outer cells repeated."""
    rows, columns = signed.shape[1:3]
    first = (n * rows + min(max(row, 0), rows - 1)) * columns
    for column in range(columns):
        cell = (first + column) * _SIGNED
        eight = load(signed, cell, 8) + load(signed, cell + _UNSIGNED, 8)  # these fill a register
        ninth = load(signed, cell + 8, 1) + load(signed, cell + _UNSIGNED + 8, 1)
        energy[at(column + 1)] = total(eight * eight) + total(ninth * ninth)
    energy[0], energy[columns + 1] = energy[1], energy[columns]


@kernel()
def fhog_kernel(signed: NDArray, out: NDArray, start: int, stop: int) -> None:
    """Write the first 32 channels of `out`, which may have more."""
    rows, columns, length = out.shape[1:]
    before, energy = np.zeros(columns + 2, f32), np.zeros(columns + 2, f32)  # of two rows of cells
    above, below = np.zeros(columns + 1, f32), np.zeros(columns + 1, f32)  # their blocks' scales
    channels = out.reshape(-1)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        follows_on = band > start and row > 0  # the blocks above are then known already
        for next_row in range(row + 1 if follows_on else row - 1, row + 2):
            before, energy = energy, before
            above, below = below, above
            _row_energy(signed, n, next_row, energy)
            for x in range(at(columns + 1)):
                block = before[x] + before[x + at(1)] + energy[x] + energy[x + at(1)]
                below[x] = f32(1) / np.sqrt(block + f32(_EPSILON))

        for x in range(at(columns)):
            cell = at(band * columns) + x
            source, target = cell * at(_SIGNED), cell * at(length)
            directions = load(signed, source, _SIGNED)
            opposite = load(signed, source + at(_UNSIGNED), _UNSIGNED)
            unsigned = load(signed, source, _UNSIGNED) + opposite
            signed_sum, unsigned_sum = zeros(_SIGNED), zeros(_UNSIGNED)
            scales = above[x], above[x + at(1)], below[x], below[x + at(1)]
            for block in range(4):
                clipped = min(directions * scales[block], _CLIP)
                signed_sum = signed_sum + clipped
                unsigned_sum = unsigned_sum + min(unsigned * scales[block], _CLIP)
                channels[target + at(_FIRST_TEXTURE + block)] = total(clipped) * f32(_SIGNED**-0.5)
            store(channels, target, signed_sum * 0.5)
            store(channels, target + at(_SIGNED), unsigned_sum * 0.5)
            channels[target + at(_CHANNELS - 1)] = 0


@cache
def template_kernel(width: int, channels: int, step: int) -> Kernel:
    """Scores four neighbouring windows at a time, which share most of their loads."""
    apart, run = step * channels, width * channels
    # A template's row is one run of values. Its last piece overlaps the one before, with zeros.
    lanes = min(_TEMPLATE_LANES, run)
    pieces = (run + lanes - 1) // lanes

    @kernel(width, channels, step, lanes)
    def template_scores(
        maps: NDArray, templates: NDArray, out: NDArray, start: int, stop: int
    ) -> None:
        count, height = templates.shape[:2]
        rows, columns = out.shape[1:3]
        kept = np.ones((pieces, lanes), f32)
        kept[-1, : pieces * lanes - run] = 0
        in_fours = columns >= 4
        for band in range(start, stop):
            n, row = divmod(band, rows)
            for group in range(0, columns, 4 if in_fours else 1):
                column = min(group, columns - 4) if in_fours else group
                for template in range(count):
                    first = second = third = fourth = zeros(lanes)
                    for y in range(height):
                        line = (n * maps.shape[1] + row * step + y) * maps.shape[2] + column * step
                        for piece in range(pieces):
                            x = min(piece * lanes, run - lanes)
                            weights = load(templates, (template * height + y) * run + x, lanes)
                            if run % lanes:
                                weights = weights * load(kept, piece * lanes, lanes)
                            cell = line * channels + x
                            first = first + weights * load(maps, cell, lanes)
                            if in_fours:
                                second = second + weights * load(maps, cell + apart, lanes)
                                third = third + weights * load(maps, cell + 2 * apart, lanes)
                                fourth = fourth + weights * load(maps, cell + 3 * apart, lanes)
                    out[n, row, column, template] = total(first)
                    if in_fours:
                        out[n, row, column + 1, template] = total(second)
                        out[n, row, column + 2, template] = total(third)
                        out[n, row, column + 3, template] = total(fourth)

    return template_scores


def sift_descriptors(cells: Tensor, apart: int, step: int, root: bool) -> NDArray | None:
    rows, columns = ((side - 3 * apart - 1) // step + 1 for side in cells.shape[1:3])
    if not fits(cells, None, None, None, _BINS) or min(rows, columns) < 1:
        return None
    out = new_output(len(cells), rows, columns, _LENGTH)
    return fill(out, _sift_kernel, rows, out.size // 2, _as_array(cells), apart, step, root)


@kernel()
def _sift_kernel(
    cells: NDArray, apart: int, step: int, root: bool, out: NDArray, start: int, stop: int
) -> None:
    rows, columns = out.shape[1:3]
    height, width = cells.shape[1:3]
    taller = np.empty((width, _BINS), f32)
    widened = np.empty((4, width, _BINS), f32)
    for band in range(start, stop):
        n, row = divmod(band, rows)
        widened[:] = 0
        for y in range(4):  # widen the four rows of cells that this row of descriptors uses
            centre = row * step + y * apart
            taller[:] = 0
            for source in range(max(centre - apart + 1, 0), min(centre + apart, height)):
                _add(taller, 0, cells[n, source], 0, width, 1 - abs(source - centre) / apart)
            for offset in range(1 - apart, apart):
                first, count = max(-offset, 0), width - abs(offset)
                _add(widened[y], first, taller, first + offset, count, 1 - abs(offset) / apart)

        for column in range(columns):
            target = (band * columns + column) * _LENGTH
            for cell in range(4 * 4):
                source = cell // 4 * width + column * step + cell % 4 * apart
                store(out, target + _BINS * cell, load(widened, _BINS * source, _BINS))
            values = load(out, target, _LENGTH)
            values = min(values * _inverse(np.sqrt(total(values * values))), _CLIP)
            norm = total(values) if root else np.sqrt(total(values * values))
            store(out, target, values * _inverse(norm))
        if root:
            results = out[n, row].reshape(-1)
            for i in range(at(len(results))):
                results[i] = np.sqrt(results[i])


@inline
def _add(target: NDArray, to: int, source: NDArray, origin: int, count: int, weight: float) -> None:
    """Add `count` weighted histograms, from the one at `origin` to the one at `to`."""
    for k in range(count):
        weighted = load(source, _BINS * (origin + k), _BINS) * weight
        store(target, _BINS * (to + k), load(target, _BINS * (to + k), _BINS) + weighted)


@inline
def _inverse(norm: f32) -> f32:
    return f32(1) / norm if norm > 0 else f32(0)


def steered_maxima(
    images: Tensor, across: Tensor, down: Tensor, steer: Tensor, grid: int
) -> NDArray | None:
    is_basis = fits(across, _BASES, _TAPS) and fits(down, _BASES, _TAPS)
    if not (is_basis and fits(steer, None, _BASES) and are_images(images, grid)):
        return None
    grey = planar_bytes(images) if images.shape[1] == 1 else as_grey(images)
    out = new_output(len(images), len(steer), grid, grid)
    tables = _as_array(across), _as_array(down), _as_array(steer)
    return fill(out, _steerable_kernel, grid, 2 * images[:, 0].numel(), grey, tables)


@kernel()
def _steerable_kernel(grey: NDArray, tables: tuple, out: NDArray, start: int, stop: int) -> None:
    """A band is one row of regions."""
    across, down, steer = tables
    height, width = grey.shape[2:]
    filters, grid = out.shape[1:3]
    pitch = (width + 2 * _LANES - 1) // _LANES * _LANES  # with a spare vector for the edges
    for band in range(start, stop):
        n, row = divmod(band, grid)
        top, bottom = row * height // grid, ((row + 1) * height + grid - 1) // grid
        padded = np.zeros((bottom - top + 2 * _REACH, pitch), f32)
        for y in range(len(padded)):
            source = grey[n, 0, min(max(top + y - _REACH, 0), height - 1)]
            line = padded[y]
            for x in range(at(width)):
                line[x + at(_REACH)] = source[x] * f32(1 / 255)
            line[:_REACH] = line[_REACH]
            line[_REACH + width : 2 * _REACH + width] = line[_REACH + width - 1]

        # Filter each row of pixels down, then across, and then steer.
        columns, bases = np.empty((_BASES, pitch), f32), np.empty((_BASES, pitch), f32)
        peaks = np.full((filters, pitch), -1e30, f32)
        for y in range(bottom - top):
            for basis in range(_BASES):
                for x in range(0, pitch, _LANES):
                    sums = zeros(_LANES)
                    for tap in range(_TAPS):
                        sums = sums + load(padded, (y + tap) * pitch + x, _LANES) * down[basis, tap]
                    store(columns, basis * pitch + x, sums)
            for basis in range(_BASES):
                for place in range(basis * pitch, basis * pitch + width, _LANES):
                    sums = zeros(_LANES)
                    for tap in range(_TAPS):
                        sums = sums + load(columns, place + tap, _LANES) * across[basis, tap]
                    store(bases, place, sums)
            for x in range(0, width, _LANES):
                for k in range(filters):
                    sums = zeros(_LANES)
                    for basis in range(_BASES):
                        sums = sums + load(bases, basis * pitch + x, _LANES) * steer[k, basis]
                    store(peaks, k * pitch + x, max(load(peaks, k * pitch + x, _LANES), sums))

        for k in range(filters):
            for column in range(grid):
                left, right = column * width // grid, ((column + 1) * width + grid - 1) // grid
                out[n, k, row, column] = peaks[k, left:right].max()
