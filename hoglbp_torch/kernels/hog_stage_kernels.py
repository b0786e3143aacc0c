"""The general forms of `features/hog_stages.py`. In these kernels, y points down."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.dispatch import new_output
from hoglbp_torch.kernels.histogram_kernels import acute_angle
from hoglbp_torch.kernels.jit import Kernel, at, f32, i32, inline, kernel
from hoglbp_torch.kernels.simd import load, store, total, zeros
from hoglbp_torch.kernels.threads import fill

_BAND = 8  # rows whose votes are found together
_NEAR_AN_EDGE = 2e-4  # in bins; far more than float32's error
_NEAR_A_TIE = {4: 1e-5, 8: 1e-12}  # between two channels' energies, by the bytes in a float
_EPSILON = 1e-5


def block_histograms(
    values: NDArray, source: str, rule: tuple, weights: tuple, stride: tuple, margin: int, tail: int
) -> NDArray:
    """`histograms_of`. The `weights` are cells x pixels, down a block and across it."""
    down, across = weights
    bins, *_ = rule
    count, channels, height, width = values.shape
    rows = (height - 2 * margin - down.shape[1]) // stride[0] + 1
    columns = (width - 2 * margin - across.shape[1]) // stride[1] + 1
    if min(rows, columns, channels) < 1 or (source == "gradients" and (channels != 3 or margin)):
        raise ValueError(f"there is no block of this kind in values of {values.shape}")

    interleaved = channels == 3 and values.strides[1] == values.itemsize and source != "gradients"
    if interleaved:
        values = values.transpose(0, 2, 3, 1)
    out = new_output(count, rows, columns, len(down) * len(across) * bins)
    work = _histogram_kernel(source, rule, len(down), values.itemsize, interleaved)
    sizes = channels, height, width, *stride, margin, tail
    return fill(out, work, rows, 2 * count * height * width, values.ravel(), sizes, weights)


@inline
def _half_turns(gx: f32, gy: f32) -> f32:
    """A gradient's angle, from 0 to 2."""
    angle = acute_angle(gx, gy, 1)
    angle = f32(1) - angle if gx < 0 else angle
    return f32(2) - angle if gy < 0 else angle


@inline
def _differences(lines: NDArray, corner: int, pitch: int) -> tuple:
    """Across and down, in the 3 x 3 pixels from this `corner`."""
    left, above = corner + pitch, corner + at(1)
    return lines[left + at(2)] - lines[left], lines[above + pitch + pitch] - lines[above]


@inline
def _prefer_last_channel(
    lines: NDArray, channels: int, pitch: int, margin: int, span: tuple, gx: NDArray, gy: NDArray
) -> None:
    """Choose again for a span of pixels, and give each tie to the last channel."""
    for i in range(*span):
        for corner in range(i + margin, len(lines), len(lines) // channels):
            u, v = _differences(lines, at(corner), at(pitch))
            if u * u + v * v >= gx[i] * gx[i] + gy[i] * gy[i]:
                gx[i], gy[i] = u, v


@kernel(maths="strict")
def _exact_gradient(lines: NDArray, i: int, pitch: int, plane: int, channels: int) -> tuple:
    """Where channels nearly tie, rounding decides. This rounds as scikit-image does."""
    gx = gy = best = 0.0
    for corner in range(i, i + channels * plane, plane):
        u, v = _differences(lines, at(corner), at(pitch))
        if u * u + v * v > 0.999 * best * best:  # `hypot` is slow, so rule out what we can
            magnitude = math.hypot(v, u)
            if magnitude > best:
                gx, gy, best = np.float64(u), np.float64(v), magnitude
    return gx, gy


@kernel(maths="strict")
def _exact_bin(gx: float, gy: float, bins: int, degrees: int, is_preset: bool) -> int:
    """For a gradient on the edge of two bins. scikit-image drops one that rounds to 180°."""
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
def _read_rows(
    pixels: NDArray, sizes: tuple, interleaved: bool, rows: tuple, lines: NDArray
) -> None:
    """Copy rows from `top` between spare pixels. Past its edges, the image is mirrored."""
    channels, height, width = sizes[:3]
    n, top, count = rows
    plane, pitch = at(len(lines) // channels), at(width + 2)
    for row in range(count):
        y = min(abs(top + row), max(2 * height - 2 - top - row, 0), height - 1)
        to = at(row) * pitch + at(1)
        if interleaved:
            origin = at((n * height + y) * width * 3)
            for x in range(at(width)):
                k = origin + at(3) * x
                red, green, blue = pixels[k], pixels[k + at(1)], pixels[k + at(2)]
                lines[to + x] = red
                lines[plane + to + x] = green
                lines[plane + plane + to + x] = blue
        for channel in range(channels):
            line = at(channel) * plane + to
            if not interleaved:
                origin = at(((n * channels + channel) * height + y) * width)
                for x in range(at(width)):
                    lines[line + x] = pixels[origin + x]
            lines[line - at(1)] = lines[line + at(min(1, width - 1))]
            lines[line + at(width)] = lines[line + at(max(width - 2, 0))]


@inline
def _take_roots(lines: NDArray, channels: int, length: int) -> None:
    plane = len(lines) // channels
    for channel in range(channels):
        for i in range(at(channel * plane), at(channel * plane + length)):
            lines[i] = np.sqrt(lines[i])


@inline
def _strongest(
    lines: NDArray, layout: tuple, run: int, gx: NDArray, gy: NDArray, doubts: NDArray
) -> None:
    """Take centred differences, in the first of the channels where they are largest."""
    channels, pitch, margin, near_a_tie = layout
    plane = len(lines) // channels
    for i in range(run):
        gx[i], gy[i] = _differences(lines, at(margin) + i, at(pitch))
    for channel in range(1, channels):
        origin = at(channel * plane + margin)
        for i in range(run):
            u, v = _differences(lines, origin + i, at(pitch))
            old_u, old_v = gx[i], gy[i]
            new, old = u * u + v * v, old_u * old_u + old_v * old_v
            if near_a_tie:
                is_close = abs(new - old) < near_a_tie * old
                doubts[i] |= is_close & ((u != old_u) | (v != old_v))
            gx[i] = u if new > old else old_u
            gy[i] = v if new > old else old_v
    if near_a_tie and channels > 1:
        for i in range(run):
            if doubts[i]:
                gx[i], gy[i] = _exact_gradient(lines, i32(i) + margin, pitch, plane, channels)
                doubts[i] = 0


@inline
def _find_bin(u: f32, v: f32, bins: int, degrees: int, offset: float) -> tuple[i32, f32, bool]:
    """A gradient's lower bin, how far it lies beyond that, and whether it is near an edge."""
    angle = _half_turns(u, v)
    position = angle * f32(bins * 180 / degrees) + f32(offset)
    lower = np.floor(position)
    beyond = position - lower
    lower = lower + f32(bins) if lower < 0 else lower
    lower = lower - f32(bins) if lower >= f32(bins) else lower
    lower = lower - f32(bins) if lower >= f32(bins) else lower  # unsigned bins go round twice
    is_near = abs(beyond - f32(0.5)) > f32(0.5 - _NEAR_AN_EDGE)
    may_be_rounded = (v != 0) | ((degrees == 360) & (u < 0))  # an angle of 0 is exact
    return min(max(i32(lower), i32(0)), i32(bins - 1)), beyond, is_near & may_be_rounded


@cache
def _histogram_kernel(
    source: str, rule: tuple, cells_down: int, itemsize: int, interleaved: bool
) -> Kernel:
    """Votes are summed down each column of pixels first, and those sums then across.

    A band of rows is one flat run, with two spare pixels in each row. A column's tally runs bin by
    bin, and then cell by cell down the block, so that one vector addition casts a vote.
    """
    bins, signed, voting, is_preset = rule
    split = voting == "split"
    has_gradients, takes_roots = source == "gradients", source == "roots"
    number = np.float64 if itemsize == 8 else f32
    # Whole numbers tie exactly or not at all, and split votes follow no library that rounds so.
    near_a_tie = number(0.0 if split else _NEAR_A_TIE.get(itemsize, 0.0))
    degrees = 360 if signed else 180
    first_centre = 0.5 if is_preset else 0.0
    offset = -first_centre if split else 0.5 - first_centre
    lanes = 2 * cells_down if split else cells_down
    tally_size = cells_down * (bins + 1)

    @kernel(source, *rule, cells_down, itemsize, interleaved)
    def histograms(
        pixels: NDArray, sizes: tuple, cell_weights: tuple, out: NDArray, start: int, stop: int
    ) -> None:
        down, across = cell_weights
        channels, height, width, stride_down, stride_across, margin, tail = sizes
        rows, columns = out.shape[1:3]
        block_height = down.shape[1]
        cells_across, block_width = across.shape
        pitch = width + 2
        used_width = (columns - 1) * stride_across + block_width
        results = out.reshape(-1)

        lines = np.zeros(channels * (_BAND + 3) * pitch, number)
        gx, gy = np.zeros(_BAND * pitch, number), np.zeros(_BAND * pitch, number)
        doubts = np.zeros(_BAND * pitch, np.uint8)
        # Blocks overlap, so the votes of the last block's rows are kept, in a ring.
        slots = np.empty(block_height * pitch, i32)
        votes, passed_on = np.empty(len(slots), f32), np.empty(len(slots), f32)
        tally, sums = np.empty(used_width * tally_size, f32), np.empty(tally_size, f32)
        weights = np.zeros((block_height, 2, lanes), f32)  # for a vote's own bin, and for the next
        for y in range(block_height):
            for cell in range(cells_down):
                weights[y, 0, cell] = weights[y, 1, lanes - cells_down + cell] = down[cell, y]

        next_row = 0  # the first whose votes are not in the ring
        for band in range(start, stop):
            n, row = divmod(band, rows)
            top = row * stride_down
            if band == start or row == 0 or next_row < top:
                next_row = top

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
                            votes[ring + to + x] = pixels[origin + at(2 * height * width) + x]
                else:
                    new_rows = n, next_row + margin - 1, count + 2
                    _read_rows(pixels, sizes, interleaved, new_rows, lines)
                    if takes_roots:
                        _take_roots(lines, channels, (count + 2) * pitch)
                    _strongest(lines, (channels, pitch, margin, near_a_tie), run, gx, gy, doubts)
                    if tail and channels > 1:
                        for y in range(count):
                            end = y * pitch + width - 2 * margin
                            span = end - tail, end
                            _prefer_last_channel(lines, channels, pitch, margin, span, gx, gy)

                for i in range(run):
                    u, v = f32(gx[i]), f32(gy[i])
                    magnitude = votes[ring + i] if has_gradients else np.sqrt(u * u + v * v)
                    v = v if is_preset else -v
                    lower, beyond, is_in_doubt = _find_bin(u, v, bins, degrees, offset)
                    if split:
                        slots[ring + i] = lower * i32(cells_down)
                        votes[ring + i] = magnitude - magnitude * beyond
                        passed_on[ring + i] = magnitude * beyond
                    else:
                        slots[ring + i] = i32(-1) if is_in_doubt else lower * i32(cells_down)
                        votes[ring + i] = magnitude
                if not split:
                    for i in range(run):
                        if slots[ring + i] < 0:
                            exact = _exact_bin(1.0 * gx[i], 1.0 * gy[i], bins, degrees, is_preset)
                            slots[ring + i] = min(max(exact, 0), bins - 1) * cells_down
                            if exact >= bins:
                                votes[ring + i] = 0
                next_row += count

            # Sum down each column of pixels.
            for i in range(at(used_width * tally_size)):
                tally[i] = 0
            for y in range(block_height):
                ring = at((top + y) % block_height * pitch)
                to_own = load(weights, 2 * y * lanes, lanes)
                to_next = load(weights, (2 * y + 1) * lanes, lanes)
                for x in range(at(used_width)):
                    slot = x * at(tally_size) + at(slots[ring + x])
                    cast = load(tally, slot, lanes) + to_own * votes[ring + x]
                    if split:
                        cast = cast + to_next * passed_on[ring + x]
                    store(tally, slot, cast)

            # Sum across each block.
            for column in range(columns):
                block = band * columns + column
                origin = at(column * stride_across * tally_size)
                for j in range(cells_across):
                    summed = zeros(tally_size)
                    for x in range(at(block_width)):
                        own = load(tally, origin + x * at(tally_size), tally_size)
                        summed = summed + own * across[j, x]
                    store(sums, 0, summed)
                    for i in range(cells_down):
                        to = at(((block * cells_down + i) * cells_across + j) * bins)
                        for k in range(bins):
                            results[to + at(k)] = sums[k * cells_down + i]
                        results[to] += sums[bins * cells_down + i]  # the first bin follows the last

    return histograms


def normalised_blocks(cells: NDArray, size: tuple, step: tuple, norm: str, *rest: float) -> NDArray:
    """The arguments after the first are those of a `Grouping`."""
    count, height, width, depth = cells.shape
    rows = (height - size[0]) // step[0] + 1
    columns = (width - size[1]) // step[1] + 1
    out = new_output(count, rows, columns, size[0] * size[1] * depth)
    return fill(out, _norm_kernel(norm, size[1] * depth), rows, out.size // 4, cells, step, rest)


@cache
def _norm_kernel(norm: str, run: int) -> Kernel:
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
