"""The 31-channel HOG's normalisation, and templates slid over its maps."""

from functools import cache

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as at
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.histogram_kernels import fhog_histograms
from hoglbp_torch.kernels.jit import Kernel, inline, kernel
from hoglbp_torch.kernels.pixel_kernels import planar_bytes
from hoglbp_torch.kernels.simd import load, store, total, zeros
from hoglbp_torch.kernels.threads import spread

_SIGNED, _UNSIGNED = 18, 9  # directions
_CHANNELS = 32
_FIRST_TEXTURE = _SIGNED + _UNSIGNED
_FIRST_COLOUR = _CHANNELS - 3
_CLIP = 0.2
_EPSILON = 1e-4


def fhog_channels(signed: Tensor) -> NDArray | None:
    if not fits(signed, None, None, None, _SIGNED):
        return None
    out = new_output(*signed.shape[:3], _CHANNELS)
    rows = len(out) * out.shape[1]
    spread(_fhog_kernel, rows, out.size // 4, signed.detach().contiguous().numpy(), out)
    return out


def coloured_fhog(images: Tensor, mixing: Tensor, cell: int) -> NDArray | None:
    signed = fhog_histograms(images, cell)
    if signed is None or not fits(mixing, 3, 3):
        return None
    pixels, weights = planar_bytes(images), mixing.detach().contiguous().numpy()
    out = new_output(*signed.shape[:3], _CHANNELS)
    work = _coloured_kernel(cell)
    spread(work, len(out) * out.shape[1], out.size // 4, signed, pixels, weights, out)
    return out


def window_scores(maps: Tensor, templates: Tensor, step: int) -> NDArray | None:
    count, height, width, channels = templates.shape
    rows = (maps.shape[1] - height) // step + 1
    columns = (maps.shape[2] - width) // step + 1
    if not fits(maps, None, None, None, channels) or templates.dtype != maps.dtype:
        return None
    if min(rows, columns) < 1:
        return None
    out = new_output(len(maps), rows, columns, count)
    arrays = (each.detach().contiguous().numpy() for each in (maps, templates))
    spread(_template_kernel(width, channels, step), len(out) * rows, out.size * 16, *arrays, out)
    return out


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
def _fhog_kernel(signed: NDArray, out: NDArray, start: int, stop: int) -> None:
    rows, columns = signed.shape[1:3]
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
            source, target = cell * at(_SIGNED), cell * at(_CHANNELS)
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
def _coloured_kernel(cell: int) -> Kernel:
    @kernel(cell)
    def with_colour(
        signed: NDArray, images: NDArray, mixing: NDArray, out: NDArray, start: int, stop: int
    ) -> None:
        _fhog_kernel(signed, out, start, stop)
        channels = images.shape[1]
        rows, columns = out.shape[1:3]
        sums = np.empty(columns * cell, np.uint16)
        means = np.empty((3, columns), f32)
        for band in range(start, stop):
            n, row = divmod(band, rows)
            for channel in range(channels):
                sums[:] = 0
                for y in range(row * cell, (row + 1) * cell):
                    line = images[n, channel, y]
                    for x in range(at(columns * cell)):
                        sums[x] += line[x]
                for x in range(at(columns)):
                    whole = 0
                    for i in range(at(cell)):
                        whole += sums[x * at(cell) + i]
                    means[channel, x] = f32(whole) * f32(1 / cell**2) - f32(128)
            apart = 1 if channels == 3 else 0  # grey serves as all three
            red, green, blue = means[0], means[apart], means[2 * apart]
            for x in range(at(columns)):
                mixed = load(mixing, 0, 3) * red[x] + load(mixing, 3, 3) * green[x]
                mixed = mixed + load(mixing, 6, 3) * blue[x]
                store(out, (at(band * columns) + x) * at(_CHANNELS) + at(_FIRST_COLOUR), mixed)

    return with_colour


@cache
def _template_kernel(width: int, channels: int, step: int) -> Kernel:
    """Scores four neighbouring windows at a time, which share most of their loads."""
    apart, run = step * channels, width * channels
    # A template's row is one run of values. Its last piece overlaps the one before, with zeros.
    lanes = min(32, run)
    pieces = (run + lanes - 1) // lanes

    @kernel(width, channels, step)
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
