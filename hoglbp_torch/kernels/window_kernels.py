"""Kernels on a detector's training windows: painting them, and changing their light."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import at, f32, i32, inline, kernel
from hoglbp_torch.kernels.threads import fill


def blended(
    windows: Tensor, pixels: Tensor, sources: Tensor, maps: Tensor, places: Tensor, rims: Tensor
) -> NDArray | None:
    count, channels, side = windows.shape[:3]
    are_bytes = fits(windows, count, channels, side, side, dtype=torch.uint8)
    are_bytes = are_bytes and fits(pixels, None, dtype=torch.uint8)
    are_floats = fits(maps, count, 3, 3) and fits(places, count, 4) and fits(rims, count)
    if not (are_bytes and are_floats and fits(sources, count, 4, dtype=torch.long)):
        return None
    start, channel_step, height, width = sources.numpy().T
    stop = start + (channels - 1) * channel_step + height * width
    if (sources < 0).any() or (height * width == 0).any() or (stop > len(pixels)).any():
        return None
    arguments = _arrays(windows, pixels, sources, maps, places, rims)
    out = new_output(*windows.shape, dtype=np.uint8)
    return fill(out, _painting_kernel, 1, out.size, *arguments)


def relit(
    windows: Tensor,
    mixing: Tensor,
    curves: Tensor,
    grain: Tensor,
    starts: Tensor,
    strengths: Tensor,
) -> NDArray | None:
    count, channels, height, width = windows.shape
    is_light = fits(mixing, count, channels, channels) and fits(curves, count, channels, 3)
    is_noise = (
        fits(grain, None) and fits(starts, count, dtype=torch.long) and fits(strengths, count)
    )
    if not (windows.dtype == torch.uint8 and is_light and is_noise):
        return None
    if ((starts < 0) | (starts + height * width > len(grain))).any():
        return None
    arguments = _arrays(windows, mixing, curves, grain, starts, strengths)
    out = new_output(*windows.shape, dtype=np.uint8)
    return fill(out, _lighting_kernel, 1, out.size // 8, *arguments)


def _arrays(*tensors: Tensor) -> list[NDArray]:
    return [tensor.contiguous().numpy() for tensor in tensors]


@inline
def _clamped(value: f32, most: f32) -> f32:
    value = value if value > 0 else f32(0)  # NaN too
    return value if value < most else most


@inline
def _fade(centre: f32, low: f32, high: f32, rim: f32) -> f32:
    return _clamped(min(centre - low, high - centre) / rim, f32(1))


@inline
def _mix(first: f32, second: f32, share: f32) -> f32:
    return first + (second - first) * share


@kernel(maths="strict")
def _painting_kernel(
    windows: NDArray,
    pixels: NDArray,
    sources: NDArray,
    maps: NDArray,
    places: NDArray,
    rims: NDArray,
    out: NDArray,
    start: int,
    stop: int,
) -> None:
    """A row takes three loops, so that only the one which fetches bytes is not vectorised."""
    channels, side = windows.shape[1:3]
    before, after = windows.reshape(-1), out.reshape(-1)
    for i in range(at(start * windows[0].size), at(stop * windows[0].size)):
        after[i] = before[i]

    # For each pixel of a row: its sources' columns and rows, and the latter ones' shares.
    lefts, rights = np.empty(side, i32), np.empty(side, i32)
    tops, bottoms = np.empty(side, i32), np.empty(side, i32)
    right_shares, bottom_shares = np.empty(side, f32), np.empty(side, f32)
    centres, fades = np.empty(side, f32), np.empty(side, f32)
    quads = np.empty(side, np.uint32)  # the four sources' bytes
    for n in range(start, stop):
        offset, channel_step, height, width = sources[n]
        x1, y1, x2, y2 = places[n]
        (xx, xy, x0), (yx, yy, y0), (wx, wy, w0) = maps[n, 0], maps[n, 1], maps[n, 2]
        first = int(_clamped(x1, f32(side)))
        columns = at(max(int(np.ceil(_clamped(x2, f32(side)))) - first, 0))
        for i in range(columns):
            centres[i] = f32(first + i) + f32(0.5)
            fades[i] = _fade(centres[i], x1, x2, rims[n])

        for row in range(side):
            y = f32(row) + f32(0.5)
            row_fade = _fade(y, y1, y2, rims[n])
            if row_fade == 0:
                continue
            for i in range(columns):
                depth = wx * centres[i] + (wy * y + w0)
                u = _clamped((xx * centres[i] + (xy * y + x0)) / depth - f32(0.5), f32(width - 1))
                v = _clamped((yx * centres[i] + (yy * y + y0)) / depth - f32(0.5), f32(height - 1))
                lefts[i], rights[i], right_shares[i] = i32(u), i32(np.ceil(u)), u - np.floor(u)
                tops[i], bottoms[i], bottom_shares[i] = i32(v), i32(np.ceil(v)), v - np.floor(v)

            for channel in range(channels):
                plane = offset + channel * channel_step
                for i in range(columns):
                    upper, lower = at(plane + tops[i] * width), at(plane + bottoms[i] * width)
                    left, right = at(lefts[i]), at(rights[i])
                    pair = pixels[upper + left] | (pixels[upper + right] << at(8))
                    lower_pair = pixels[lower + left] | (pixels[lower + right] << at(8))
                    quads[i] = pair | (lower_pair << at(16))

                target = at(((n * channels + channel) * side + row) * side + first)
                for i in range(columns):
                    quad = quads[i]
                    above = _mix(_byte(quad, 0), _byte(quad, 1), right_shares[i])
                    below = _mix(_byte(quad, 2), _byte(quad, 3), right_shares[i])
                    value = _mix(above, below, bottom_shares[i])
                    mixed = _mix(f32(before[target + i]), value, fades[i] * row_fade)
                    after[target + i] = i32(mixed + f32(0.5))


@inline
def _byte(quad: int, number: int) -> f32:
    return f32(i32((quad >> at(8 * number)) & at(255)))


@kernel(maths="strict")
def _lighting_kernel(
    windows: NDArray,
    mixing: NDArray,
    curves: NDArray,
    grain: NDArray,
    starts: NDArray,
    strengths: NDArray,
    out: NDArray,
    start: int,
    stop: int,
) -> None:
    channels, height, width = windows.shape[1:]
    before, after = windows.reshape(-1), out.reshape(-1)
    mixed = np.empty(height * width, f32)
    for n in range(start, stop):
        noise, strength = at(starts[n]), strengths[n]
        for channel in range(channels):
            mixed[:] = 0
            for other in range(channels):
                share, source = mixing[n, channel, other], at((n * channels + other) * len(mixed))
                for i in range(at(len(mixed) if share else 0)):
                    mixed[i] += share * f32(before[source + i])

            constant, linear, square = curves[n, channel]
            target = at((n * channels + channel) * len(mixed))
            for i in range(at(len(mixed))):
                value = constant + mixed[i] * (linear + mixed[i] * square)
                after[target + i] = i32(_clamped(value + grain[noise + i] * strength, f32(255)))
