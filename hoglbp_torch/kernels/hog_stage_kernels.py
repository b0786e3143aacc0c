"""The general forms of `features/hog_stages.py`. In these kernels, y points down."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.dispatch import new_output
from hoglbp_torch.kernels.histogram_kernels import LANES, angle_in_bins, move_to_front
from hoglbp_torch.kernels.jit import Kernel, at, f32, i32, inline, kernel
from hoglbp_torch.kernels.simd import converted, load, store, total, where, zeros
from hoglbp_torch.kernels.threads import fill

_BAND = 8  # rows whose votes are found together
_NEAR_AN_EDGE = 2e-4  # in bins; far more than float32's error
_NEAR_A_TIE = {4: 1e-5, 8: 1e-12}  # between two channels' energies, by the bytes in a float
_IN_DOUBT = -1  # a slot with all its bits set, until the vote's bin has been found exactly
NO_TIES = np.zeros((0, 0, 0), bool)
_EPSILON = 1e-5


def block_histograms(
    values: NDArray,
    source: str,
    rule: tuple,
    weights: tuple,
    stride: tuple,
    margin: int,
    tail: int,
    ties: NDArray | None,
) -> NDArray:
    """`histograms_of`. The `weights` are cells x pixels, down a block and across it."""
    down, across = weights
    count, channels, height, width = values.shape
    rows = (height - 2 * margin - down.shape[1]) // stride[0] + 1
    columns = (width - 2 * margin - across.shape[1]) // stride[1] + 1
    if min(rows, columns, channels) < 1 or (source == "gradients" and (channels != 3 or margin)):
        raise ValueError(f"there is no block of this kind in values of {values.shape}")
    if ties is not None and ties.shape != (count, height, width):
        raise ValueError(f"ties of {ties.shape} are not for values of {values.shape}")

    interleaved = channels == 3 and values.strides[1] == values.itemsize and source != "gradients"
    if interleaved:
        values = values.transpose(0, 2, 3, 1)
    out = new_output(count, rows, columns, len(down) * len(across) * rule[0])
    work = histogram_kernel(source, rule, len(down), values.itemsize, interleaved, ties is not None)
    sizes = channels, height, width, *stride, margin, tail
    arguments = values.ravel(), sizes, down, across, NO_TIES if ties is None else ties
    return fill(out, work, rows, 2 * count * height * width, *arguments)


@inline
def _level(pixel: float, takes_roots: bool) -> float:
    return np.sqrt(f32(pixel)) if takes_roots else pixel


@inline
def _read_rows(
    pixels: NDArray, sizes: tuple, interleaved: bool, takes_roots: bool, rows: tuple, lines: NDArray
) -> None:
    """Copy some of an image's rows between spare pixels. Past its edges, it is mirrored."""
    channels, height, width = sizes[:3]
    n, top, first, last = rows  # line 0 stands for the image's row `top`
    plane, pitch = at(lines.shape[1]), at(max(width + 2, LANES))
    values = lines.flat
    for row in range(first, last):
        y = min(abs(top + row), max(2 * height - 2 - top - row, 0), height - 1)
        to = at(row) * pitch + at(1)
        if interleaved:
            origin = at((n * height + y) * width * 3)
            for x in range(at(width)):
                k = origin + at(3) * x
                red, green, blue = pixels[k], pixels[k + at(1)], pixels[k + at(2)]
                values[to + x] = _level(red, takes_roots)
                values[plane + to + x] = _level(green, takes_roots)
                values[plane + plane + to + x] = _level(blue, takes_roots)
        for channel in range(channels):
            line = at(channel) * plane + to
            if not interleaved:
                origin = at(((n * channels + channel) * height + y) * width)
                for x in range(at(width)):
                    values[line + x] = _level(pixels[origin + x], takes_roots)
            values[line - at(1)] = values[line + at(min(1, width - 1))]
            values[line + at(width)] = values[line + at(max(width - 2, 0))]


@inline
def _differences(lines: NDArray, corner: int, pitch: int) -> tuple:
    """Across and down, in the 3 x 3 pixels from this `corner`."""
    left, above, values = at(corner + pitch), at(corner + 1), lines.flat
    return values[left + at(2)] - values[left], values[above + at(2 * pitch)] - values[above]


@inline
def _vector_differences(lines: NDArray, corner: int, pitch: int) -> tuple:
    left, above = at(corner + pitch), at(corner + 1)
    across = load(lines, left + at(2), LANES) - load(lines, left, LANES)
    return across, load(lines, above + at(2 * pitch), LANES) - load(lines, above, LANES)


@inline
def _strongest(
    lines: NDArray, layout: tuple, near_a_tie: float, gx: NDArray, gy: NDArray, doubts: NDArray
) -> None:
    """Take centred differences, in the first of the channels where they are largest.

    Unless `near_a_tie` is 0, `doubts` is above 0 where another gradient was nearly chosen.
    """
    pitch, margin, run = layout
    for i in range(0, run, LANES):
        best_u, best_v = _vector_differences(lines, margin + i, pitch)
        best = best_u * best_u + best_v * best_v
        doubt = best * 0
        for channel in range(1, len(lines)):
            u, v = _vector_differences(lines, channel * lines.shape[1] + margin + i, pitch)
            energy = u * u + v * v
            if near_a_tie:
                is_close = abs(energy - best) < near_a_tie * best
                doubt = where(is_close, doubt + abs(u - best_u) + abs(v - best_v), doubt)
            best_u, best_v = where(best < energy, u, best_u), where(best < energy, v, best_v)
            best = max(energy, best)
        store(gx, i, best_u)
        store(gy, i, best_v)
        if near_a_tie:
            store(doubts, i, doubt)


@kernel()
def _prefer_last_channel(
    lines: NDArray, pitch: int, margin: int, span: tuple, gx: NDArray, gy: NDArray
) -> None:
    """Choose again for a span of pixels, and give each tie to the last channel."""
    for i in range(*span):
        for corner in range(i + margin, lines.size, lines.shape[1]):
            u, v = _differences(lines, corner, pitch)
            if u * u + v * v >= gx[i] * gx[i] + gy[i] * gy[i]:
                gx[i], gy[i] = u, v


@kernel(maths="strict")
def _settle_doubts(
    lines: NDArray, layout: tuple, doubts: NDArray, gx: NDArray, gy: NDArray
) -> None:
    """Where channels nearly tie, rounding decides. This rounds as scikit-image does."""
    pitch, margin, run = layout
    for i in range(run):
        if doubts[i] > 0:
            best = 0.0
            for corner in range(i + margin, lines.size, lines.shape[1]):
                u, v = _differences(lines, corner, pitch)
                if u * u + v * v > 0.999 * best * best:  # `hypot` is slow, so rule out what we can
                    magnitude = math.hypot(v, u)
                    if magnitude > best:
                        gx[i], gy[i], best = u, v, magnitude


@inline
def _find_bins(u: Any, v: Any, bins: int, signed: bool, offset: float) -> tuple:
    """The bin at or before each gradient's angle plus an `offset`, and how far it lies beyond."""
    position = angle_in_bins(u, v, bins, signed) + offset
    if offset < 0:
        position = where(position < 0, position + bins, position)
    else:
        position = where(position < bins, position, position - bins)
    lower = min(max(converted(position, i32), 0), bins - 1)  # even for NaN
    return lower, position - converted(lower, f32)


@inline
def _doubt_near_edges(
    gx: NDArray, gy: NDArray, signed: bool, beyond: NDArray, slots: NDArray
) -> None:
    """Mark each whole vote that float32 may have put on the wrong side of a bin's edge."""
    for i in range(at(len(slots))):
        is_near = abs(beyond[i] - f32(0.5)) > f32(0.5 - _NEAR_AN_EDGE)
        may_be_rounded = (gy[i] != 0) | (signed & (gx[i] < 0))  # an angle of 0 is exact
        slots[i] |= i32(_IN_DOUBT) if is_near & may_be_rounded else i32(0)


@inline
def _is_axis_or_diagonal(gx: float, gy: float) -> bool:
    """Every library's arctangent gives the same for these."""
    return gx == 0 or gy == 0 or abs(gx) == abs(gy)


@kernel(maths="strict")
def _exact_bin(gradient: tuple, bins: int, degrees: int, is_preset: bool) -> int:
    """For a gradient on the edge of two bins. scikit-image drops one that rounds to 180°."""
    gx, gy = gradient
    if not is_preset:
        position = math.atan2(-gy, gx) * (180 / math.pi) * bins / degrees
        return math.floor(position + 0.5 + 1e-10) % bins
    angle = math.atan2(gy, gx) * (180 / math.pi) % degrees
    width = f32(degrees / bins)
    guess = int(angle / width)
    if angle >= width * f32(guess + 1):
        return guess + 1
    return guess - 1 if angle < width * f32(guess) else guess


@inline
def _sum_across(
    tally: NDArray, size: int, across: NDArray, stride: int, bins: int, sums: NDArray, out: NDArray
) -> None:
    """From each column's tally of `size` values to a row of blocks. `sums` has room for one."""
    cells_down, cells_across = size // (bins + 1), len(across)
    results = out.flat
    for block in range(len(out)):
        origin = at(block * stride * size)
        for j in range(cells_across):
            summed = zeros(size)
            for x in range(at(across.shape[1])):
                summed = summed + load(tally, origin + x * at(size), size) * across[j, x]
            store(sums, 0, summed)
            for i in range(cells_down):
                to = at(((block * cells_down + i) * cells_across + j) * bins)
                for k in range(bins):
                    results[to + at(k)] = sums[k * cells_down + i]
                results[to] += sums[bins * cells_down + i]  # the first bin follows the last


@cache
def histogram_kernel(
    source: str, rule: tuple, cells_down: int, itemsize: int, interleaved: bool, marks_ties: bool
) -> Kernel:
    """Votes are summed down each column of pixels first, and those sums then across.

    A band of rows is one flat run, with two spare pixels in each row. A column's tally runs bin by
    bin, and then cell by cell down the block, so that one vector addition casts a vote.
    """
    bins, signed, voting, is_preset = rule
    split = voting == "split"
    has_gradients, takes_roots = source == "gradients", source == "roots"
    number = np.float64 if itemsize == 8 else f32
    near_a_tie = _NEAR_A_TIE[itemsize] if marks_ties else 0.0
    degrees = 360 if signed else 180
    first_centre = 0.5 if is_preset else 0.0
    offset = -first_centre if split else 0.5 - first_centre
    lanes = 2 * cells_down if split else cells_down
    tally_size = cells_down * (bins + 1)

    @kernel(source, *rule, cells_down, itemsize, interleaved, marks_ties)
    def histograms(
        pixels: NDArray,
        sizes: tuple,
        down: NDArray,
        across: NDArray,
        ties: NDArray,
        out: NDArray,
        start: int,
        stop: int,
    ) -> None:
        channels, height, width, stride_down, stride_across, margin, tail = sizes
        rows, columns = out.shape[1:3]
        block_height = down.shape[1]
        pitch = max(width + 2, LANES)
        used_width = (columns - 1) * stride_across + across.shape[1]

        lines = np.zeros((channels, (_BAND + 3) * pitch + LANES), number)
        gx, gy = np.zeros(_BAND * pitch + LANES, number), np.zeros(_BAND * pitch + LANES, number)
        given = np.zeros(len(gx) if has_gradients else 0, f32)  # their magnitudes
        fractions = np.zeros(0 if split else len(gx), f32)  # how far each whole vote is in its bin
        doubts = np.zeros(len(gx) if marks_ties else 0, number)
        # Blocks overlap, so the votes of the last block's rows are kept, in a ring.
        slots = np.empty(block_height * pitch, i32)
        votes, passed_on = np.empty(len(slots), f32), np.empty(len(slots), f32)
        tally, sums = np.empty(used_width * tally_size, f32), np.empty(tally_size, f32)
        weights = np.zeros((block_height, 2, lanes), f32)  # for a vote's own bin, and for the next
        for y in range(block_height):
            for cell in range(cells_down):
                weights[y, 0, cell] = weights[y, 1, lanes - cells_down + cell] = down[cell, y]

        next_row = 0  # the first whose votes are not in the ring
        rows_before = 0  # in the band that `lines` holds, if `next_row` follows on from that
        for band in range(start, stop):
            n, row = divmod(band, rows)
            top = row * stride_down
            if band == start or row == 0 or next_row < top:
                next_row, rows_before = top, 0

            # Find the gradients of the new rows, and then their votes.
            while next_row < top + block_height:
                ring_row = next_row % block_height
                count = min(_BAND, top + block_height - next_row, block_height - ring_row)
                run, ring = at(count * pitch), at(ring_row * pitch)
                if has_gradients:
                    for y in range(count):
                        to, origin = at(y * pitch), at((3 * n * height + next_row + y) * width)
                        for x in range(at(width)):
                            gx[to + x] = pixels[origin + x]
                            gy[to + x] = -pixels[origin + at(height * width) + x]
                            given[to + x] = pixels[origin + at(2 * height * width) + x]
                else:
                    known = 2 if rows_before else 0  # lines that two bands have in common
                    for channel in range(channels):
                        move_to_front(lines[channel], rows_before * pitch, known * pitch)
                    new_rows = n, next_row + margin - 1, known, count + 2
                    _read_rows(pixels, sizes, interleaved, takes_roots, new_rows, lines)
                    layout = pitch, margin, count * pitch
                    _strongest(lines, layout, near_a_tie, gx, gy, doubts)
                    if marks_ties and channels > 1:
                        _settle_doubts(lines, layout, doubts, gx, gy)
                    if tail and channels > 1:
                        for y in range(count):
                            end = y * pitch + width - 2 * margin
                            _prefer_last_channel(lines, pitch, margin, (end - tail, end), gx, gy)

                for first in range(0, count * pitch, LANES):
                    i = at(min(first, count * pitch - LANES))  # the ring's next row is in use
                    u, v = converted(load(gx, i, LANES), f32), converted(load(gy, i, LANES), f32)
                    magnitude = load(given, i, LANES) if has_gradients else np.sqrt(u * u + v * v)
                    lower, beyond = _find_bins(u, v if is_preset else 0 - v, bins, signed, offset)
                    store(slots, ring + i, lower * cells_down)
                    if split:
                        store(votes, ring + i, magnitude - magnitude * beyond)
                        store(passed_on, ring + i, magnitude * beyond)
                    else:
                        store(votes, ring + i, magnitude)
                        store(fractions, i, beyond)
                if not split:
                    _doubt_near_edges(gx, gy, signed, fractions, slots[ring : ring + run])
                    for y in range(count):
                        for x in range(at(used_width)):
                            i = at(y * pitch) + x
                            if slots[ring + i] != _IN_DOUBT:
                                continue
                            if marks_ties and not _is_axis_or_diagonal(gx[i], gy[i]):
                                ties[n, next_row + y, x] = True
                                exact = bins
                            else:
                                gradient = np.float64(gx[i]), np.float64(gy[i])
                                exact = _exact_bin(gradient, bins, degrees, is_preset)
                            slots[ring + i] = min(max(exact, 0), bins - 1) * cells_down
                            if exact >= bins:  # the vote does not count
                                votes[ring + i] = 0
                next_row, rows_before = next_row + count, count

            # Sum down each column of pixels, and then across each block.
            tally[:] = 0
            for y in range(block_height):
                ring = at((top + y) % block_height * pitch)
                to_own = load(weights, 2 * y * lanes, lanes)
                to_next = load(weights, (2 * y + 1) * lanes, lanes)
                for x in range(at(used_width)):
                    place = x * at(tally_size) + at(slots[ring + x])
                    cast = load(tally, place, lanes) + to_own * votes[ring + x]
                    if split:
                        cast = cast + to_next * passed_on[ring + x]
                    store(tally, place, cast)
            _sum_across(tally, tally_size, across, stride_across, bins, sums, out[n, row])

    return histograms


def normalised_blocks(cells: NDArray, size: tuple, step: tuple, norm: str, *rest: float) -> NDArray:
    """The arguments after the first are those of a `Grouping`."""
    count, height, width, depth = cells.shape
    rows = (height - size[0]) // step[0] + 1
    columns = (width - size[1]) // step[1] + 1
    out = new_output(count, rows, columns, size[0] * size[1] * depth)
    return fill(out, norm_kernel(norm, size[1] * depth), rows, out.size // 4, cells, step, rest)


@cache
def norm_kernel(norm: str, run: int) -> Kernel:
    """A row of a block's cells is a `run` of values. Each step goes along a whole row of blocks."""
    is_l1, takes_roots, clips = norm.startswith("l1"), norm == "l1-sqrt", norm == "l2-hys"

    @kernel(norm.replace("-", ""), run, maths="reordered")
    def normalise(
        cells: NDArray, step: tuple, terms: tuple, out: NDArray, start: int, stop: int
    ) -> None:
        step_down, step_across = step
        clip, epsilon, first_extra, second_extra = terms
        height, width, depth = cells.shape[1:]
        rows, columns, length = out.shape[1:]
        runs = length // run
        results = out.reshape(-1)
        scales = np.empty(columns, f32)
        for band in range(start, stop):
            n, row = divmod(band, rows)
            origin = (n * height + row * step_down) * width * depth
            to = band * columns * length
            for column in range(columns):
                energy = zeros(run)
                for y in range(runs):
                    values = load(cells, origin + (y * width + column * step_across) * depth, run)
                    energy = energy + (values if is_l1 else values * values)
                scales[column] = total(energy)
            for i in range(at(columns)):
                if is_l1:
                    scales[i] = f32(1) / (scales[i] + f32(epsilon))
                else:
                    scales[i] = f32(1) / (np.sqrt(scales[i] + f32(epsilon**2)) + f32(first_extra))

            for column in range(columns):
                energy = zeros(run)
                for y in range(runs):
                    values = load(cells, origin + (y * width + column * step_across) * depth, run)
                    values = values * scales[column]
                    if clips:
                        values = min(values, f32(clip))
                        energy = energy + values * values
                    store(out, to + column * length + y * run, values)
                scales[column] = total(energy)
            if clips:
                for i in range(at(columns)):
                    scales[i] = f32(1) / (np.sqrt(scales[i] + f32(_EPSILON**2)) + f32(second_extra))
                for column in range(columns):
                    for place in range(to + column * length, to + (column + 1) * length, run):
                        store(out, place, load(out, place, run) * scales[column])
            if takes_roots:
                for i in range(at(to), at(to + columns * length)):
                    results[i] = np.sqrt(results[i])

    return normalise
