"""The votes and the norms of `features/hog_variants.py`."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint64 as at
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import new_output
from hoglbp_torch.kernels.histogram_kernels import ARCTAN
from hoglbp_torch.kernels.jit import Kernel, inline, kernel
from hoglbp_torch.kernels.simd import load, store, total, zeros
from hoglbp_torch.kernels.threads import spread

_BAND = 8  # rows whose votes are cast together
_NEAR_AN_EDGE = 2e-4  # in bins; far more than float32's error


def pooled_votes(values: Tensor, rule: Any, pooling: Any, margin: int, tail: int) -> NDArray:
    count, channels, height, width = values.shape
    down, across, strides = pooling.down.values, pooling.across.values, pooling.stride
    rows = (height - 2 * margin - down.shape[1]) // strides[0] + 1
    columns = (width - 2 * margin - across.shape[1]) // strides[1] + 1
    source = "maps" if rule.gradient == "sobel" else "roots" if rule.gamma else "levels"
    if min(rows, columns, channels) < 1 or (source == "maps" and (channels != 3 or margin)):
        raise ValueError(f"there is no window of this kind in values of {tuple(values.shape)}")

    pixels = values.detach().numpy()
    is_interleaved = channels == 3 and pixels.strides[1] == pixels.itemsize and source != "maps"
    pixels = (pixels.transpose(0, 2, 3, 1) if is_interleaved else pixels).ravel()
    out = new_output(count, rows, columns, len(down) * len(across) * rule.bins)
    scheme = source, rule.bins, rule.signed, rule.voting, bool(rule.preset), len(down)
    work = _votes_kernel(*scheme, pixels.itemsize, is_interleaved)
    sizes = channels, height, width, *strides, margin, tail
    spread(work, count * rows, 2 * count * height * width, pixels, sizes, down, across, out)
    return out


@inline
def _turns(gx: f32, gy: f32) -> f32:
    """The angle in half turns, from 0 to 2."""
    run, rise = abs(gx), abs(gy)
    slope = min(run, rise) / max(run, rise, f32(1e-30))
    square, series = slope * slope, f32(0)
    for coefficient in ARCTAN:
        series = series * square + coefficient
    angle = series * slope * f32(1 / math.pi)
    angle = f32(0.5) - angle if rise > run else angle
    angle = f32(1) - angle if gx < 0 else angle
    return f32(2) - angle if gy < 0 else angle


@inline
def _differences(lines: NDArray, corner: int, pitch: int) -> tuple:
    """Across and down, in the 3 x 3 pixels from this `corner`."""
    left, above = corner + pitch, corner + at(1)
    return lines[left + at(2)] - lines[left], lines[above + pitch + pitch] - lines[above]


@inline
def _last_of_equals(
    lines: NDArray,
    channels: int,
    pitch: int,
    margin: int,
    start: int,
    stop: int,
    gx: NDArray,
    gy: NDArray,
) -> None:
    for i in range(start, stop):
        for corner in range(i + margin, len(lines), len(lines) // channels):
            u, v = _differences(lines, at(corner), at(pitch))
            if u * u + v * v >= gx[i] * gx[i] + gy[i] * gy[i]:
                gx[i], gy[i] = u, v


@kernel(maths="strict")
def _exact_gradient(lines: NDArray, i: int, pitch: int, plane: int, channels: int) -> tuple:
    """Where channels nearly tie, rounding decides. It rounds as scikit-image does."""
    gx, gy, best = 0.0, 0.0, 0.0
    for place in range(i, i + channels * plane, plane):
        u, v = _differences(lines, at(place), at(pitch))
        size = math.hypot(v, u) if u * u + v * v > 0.999 * best * best else -1.0
        if size > best:
            gx, gy, best = 1.0 * u, 1.0 * v, size
    return gx, gy


@kernel(maths="strict")
def _exact_bin(gx: float, gy: float, bins: int, degrees: int, is_preset: bool) -> int:
    """For a gradient on the edge of two bins. scikit-image drops one that rounds to 180°."""
    if not is_preset:
        return (
            math.floor(math.atan2(-gy, gx) * (180 / math.pi) * bins / degrees + 0.5 + 1e-10) % bins
        )
    angle, width = math.atan2(gy, gx) * (180 / math.pi) % degrees, f32(degrees / bins)
    guess = int(angle / width)
    if angle >= width * f32(guess + 1):
        return guess + 1
    return guess - 1 if angle < width * f32(guess) else guess


@cache
def _votes_kernel(
    source: str,
    bins: int,
    signed: bool,
    voting: str,
    is_preset: bool,
    high: int,
    bytes_in_a_value: int,
    is_interleaved: bool,
) -> Kernel:
    """Votes are summed down each column of pixels first, and those sums then across.

    A band of rows is one flat run, with two spare pixels in each row. A column's tally runs bin by
    bin, and then by the `high` cells, so that one addition casts a vote.
    """
    split, from_maps, roots = voting == "split", source == "maps", source == "roots"
    number = np.float64 if bytes_in_a_value == 8 else f32
    # Whole numbers tie exactly or not at all, and split votes follow no library that rounds so.
    may_tie = 0.0 if split else {8: 1e-12, 4: 1e-5}.get(bytes_in_a_value, 0.0)
    degrees = 360 if signed else 180
    offset = (-0.5 if is_preset else 0.0) if split else (0.0 if is_preset else 0.5)
    lanes, slot = high * (1 + split), high * (bins + 1)

    @inline
    def read_rows(
        pixels: NDArray, sizes: tuple, n: int, top: int, count: int, lines: NDArray
    ) -> None:
        """Rows from `top`, between spare pixels. Past its edges, the image is mirrored."""
        channels, height, width = sizes[:3]
        plane, pitch = at(len(lines) // channels), at(width + 2)
        for row in range(count):
            y = min(abs(top + row), max(2 * height - 2 - top - row, 0), height - 1)
            to = at(row) * pitch + at(1)
            if is_interleaved:
                origin = at((n * height + y) * width * 3)
                for x in range(at(width)):
                    k = origin + at(3) * x
                    red, green, blue = pixels[k], pixels[k + at(1)], pixels[k + at(2)]
                    lines[to + x], lines[plane + to + x] = red, green
                    lines[plane + plane + to + x] = blue
            for channel in range(channels):
                origin, own = (
                    at(((n * channels + channel) * height + y) * width),
                    at(channel) * plane + to,
                )
                for x in range(at(0 if is_interleaved else width)):
                    lines[own + x] = pixels[origin + x]
                lines[own - at(1)] = lines[own + at(min(1, width - 1))]
                lines[own + at(width)] = lines[own + at(max(width - 2, 0))]
        for channel in range(channels if roots else 0):
            for i in range(at(channel) * plane, at(channel) * plane + at(count) * pitch):
                lines[i] = np.sqrt(lines[i])

    @inline
    def strongest(
        lines: NDArray,
        channels: int,
        pitch: int,
        margin: int,
        run: int,
        gx: NDArray,
        gy: NDArray,
        doubts: NDArray,
    ) -> None:
        """Centred differences, in the first of the channels where they are largest."""
        plane = len(lines) // channels
        for i in range(run):
            gx[i], gy[i] = _differences(lines, at(margin) + i, at(pitch))
        for channel in range(1, channels):
            origin = at(channel * plane + margin)
            for i in range(run):
                (u, v), old_u, old_v = _differences(lines, origin + i, at(pitch)), gx[i], gy[i]
                new, old = u * u + v * v, old_u * old_u + old_v * old_v
                if may_tie:
                    is_close = abs(new - old) < number(may_tie) * old
                    doubts[i] |= is_close & ((u != old_u) | (v != old_v))
                gx[i], gy[i] = (u if new > old else old_u), (v if new > old else old_v)
        for i in range(run if may_tie and channels > 1 else at(0)):
            if doubts[i]:
                gx[i], gy[i] = _exact_gradient(lines, i32(i) + margin, pitch, plane, channels)
                doubts[i] = 0

    @inline
    def place(u: f32, v: f32) -> tuple[i32, f32, bool]:
        """A gradient's lower bin, how far it lies beyond that, and whether it is near an edge."""
        position = _turns(u, v if is_preset else -v) * f32(bins * 180 / degrees) + f32(offset)
        lower = np.floor(position)
        beyond = position - lower
        lower = lower + f32(bins) if lower < 0 else lower
        lower = lower - f32(bins) if lower >= f32(bins) else lower
        lower = lower - f32(bins) if lower >= f32(bins) else lower  # unsigned bins go round twice
        is_near = (abs(beyond - f32(0.5)) > f32(0.5 - _NEAR_AN_EDGE)) & (
            (v != 0) | (signed & (u < 0))
        )
        return min(max(i32(lower), i32(0)), i32(bins - 1)), beyond, is_near

    @kernel(source, bins, signed, voting, is_preset, high, bytes_in_a_value, is_interleaved)
    def pooled(
        pixels: NDArray,
        sizes: tuple,
        down: NDArray,
        across: NDArray,
        out: NDArray,
        start: int,
        stop: int,
    ) -> None:
        channels, height, width, stride_down, stride_across, margin, tail = sizes
        (rows, columns), tall, (wide, broad) = out.shape[1:3], down.shape[1], across.shape
        pitch, used, results = width + 2, (columns - 1) * stride_across + broad, out.reshape(-1)
        lines, room = np.zeros(channels * (_BAND + 3) * pitch, number), tall * pitch
        gx, gy = np.zeros(_BAND * pitch, number), np.zeros(_BAND * pitch, number)
        doubts = np.zeros(_BAND * pitch, np.uint8)
        # The last `tall` rows' votes, in a ring, since windows overlap.
        chosen, first, second = np.empty(room, i32), np.empty(room, f32), np.empty(room, f32)
        tally, sums, weights = (
            np.empty(used * slot, f32),
            np.empty(slot, f32),
            np.zeros((tall, 2, lanes), f32),
        )
        for y in range(tall):
            for j in range(high):
                weights[y, 0, j] = weights[y, 1, lanes - high + j] = down[j, y]

        ready = 0
        for band in range(start, stop):
            n, row = divmod(band, rows)
            top = row * stride_down
            ready = top if band == start or row == 0 else max(ready, top)
            while ready < top + tall:
                count = min(_BAND, top + tall - ready, tall - ready % tall)
                run, ring = at(count * pitch), at(ready % tall * pitch)
                if from_maps:
                    for y in range(count):
                        to, origin = at(y * pitch), at((3 * n * height + ready + y) * width)
                        for x in range(at(width)):
                            gx[to + x] = pixels[origin + x]
                            gy[to + x] = -pixels[origin + at(height * width) + x]
                            first[ring + to + x] = pixels[origin + at(2 * height * width) + x]
                else:
                    read_rows(pixels, sizes, n, ready + margin - 1, count + 2, lines)
                    strongest(lines, channels, pitch, margin, run, gx, gy, doubts)
                    for y in range(count if tail and channels > 1 else 0):
                        end = y * pitch + width - 2 * margin
                        _last_of_equals(lines, channels, pitch, margin, end - tail, end, gx, gy)

                for i in range(run):
                    u, v = f32(gx[i]), f32(gy[i])
                    size = first[ring + i] if from_maps else np.sqrt(u * u + v * v)
                    lower, beyond, is_near = place(u, v)
                    if split:
                        chosen[ring + i] = lower * i32(high)
                        first[ring + i], second[ring + i] = size - size * beyond, size * beyond
                    else:
                        chosen[ring + i] = i32(-1) if is_near else lower * i32(high)
                        first[ring + i] = size
                for i in range(at(0) if split else run):
                    if chosen[ring + i] < 0:
                        exact = _exact_bin(1.0 * gx[i], 1.0 * gy[i], bins, degrees, is_preset)
                        chosen[ring + i] = min(max(exact, 0), bins - 1) * high
                        first[ring + i] *= exact < bins
                ready += count

            for i in range(at(used * slot)):
                tally[i] = 0
            for y in range(tall):
                ring = at((top + y) % tall * pitch)
                to_own = load(weights, 2 * y * lanes, lanes)
                to_next = load(weights, (2 * y + 1) * lanes, lanes)
                for x in range(at(used)):
                    where = x * at(slot) + at(chosen[ring + x])
                    cast = load(tally, where, lanes) + to_own * first[ring + x]
                    store(tally, where, cast + to_next * second[ring + x] if split else cast)

            for column in range(columns):
                for j in range(wide):
                    summed, origin = zeros(slot), at(column * stride_across * slot)
                    for x in range(at(broad)):
                        summed = summed + load(tally, origin + x * at(slot), slot) * across[j, x]
                    store(sums, 0, summed)
                    for i in range(high):
                        to = at((((band * columns + column) * high + i) * wide + j) * bins)
                        for k in range(bins):
                            results[to + at(k)] = sums[k * high + i]
                        results[to] += sums[bins * high + i]  # the bin after the last is the first

    return pooled


def normalised_groups(
    parts: NDArray, grouping: tuple[int, ...], norm: str, clip: float, extras: tuple[float, float]
) -> NDArray:
    (count, height, width, depth), (high, wide, step_down, step_across) = parts.shape, grouping
    rows, columns = (height - high) // step_down + 1, (width - wide) // step_across + 1
    out = new_output(count, rows, columns, high * wide * depth)
    work = _norm_kernel(norm, wide * depth)
    spread(work, count * rows, out.size // 4, parts, grouping, clip, extras, out)
    return out


@cache
def _norm_kernel(norm: str, run: int) -> Kernel:
    """A row of a block's cells is a `run` of values. Each step goes along a whole row of blocks."""
    by_sum, rooted, clipped = norm.startswith("l1"), norm == "l1-sqrt", norm == "l2-hys"

    @kernel(norm.replace("-", ""), run, maths="reordered")
    def normalise(
        parts: NDArray,
        grouping: tuple,
        clip: float,
        extras: tuple,
        out: NDArray,
        start: int,
        stop: int,
    ) -> None:
        (_, height, width, depth), (_, rows, columns, length) = parts.shape, out.shape
        high, _, step_down, step_across = grouping
        scales, results = np.empty(columns, f32), out.reshape(-1)
        for band in range(start, stop):
            n, row = divmod(band, rows)
            origin, to = (n * height + row * step_down) * width * depth, band * columns * length
            for column in range(columns):
                energy = zeros(run)
                for y in range(high):
                    values = load(parts, origin + (y * width + column * step_across) * depth, run)
                    energy = energy + (values if by_sum else values * values)
                scales[column] = total(energy)
            for i in range(at(columns)):
                size = scales[i] + f32(1e-5) if by_sum else np.sqrt(scales[i] + f32(1e-10))
                scales[i] = f32(1) / (size + f32(0 if by_sum else extras[0]))

            for column in range(columns):
                energy = zeros(run)
                for y in range(high):
                    values = load(parts, origin + (y * width + column * step_across) * depth, run)
                    values = min(values * scales[column], f32(clip if clipped else 2))
                    energy = energy + values * values
                    store(out, to + column * length + y * run, values)
                scales[column] = total(energy)
            if clipped:
                for i in range(at(columns)):
                    scales[i] = f32(1) / (np.sqrt(scales[i] + f32(1e-10)) + f32(extras[1]))
                for column in range(columns):
                    for place in range(to + column * length, to + (column + 1) * length, run):
                        store(out, place, load(out, place, run) * scales[column])
            for i in range(at(to), at(to + columns * length * rooted)):
                results[i] = np.sqrt(results[i])

    return normalise
