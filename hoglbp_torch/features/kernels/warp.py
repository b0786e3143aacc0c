"""Bilinear sampling of an image's levels onto a canvas."""

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint64 as at
from numpy.typing import NDArray

from hoglbp_torch.jit import inline, kernel


@kernel()
def halving_kernel(pixels: NDArray, levels: NDArray) -> None:
    """Fill in each level from the one before."""
    for plane in pixels:
        for level in range(1, len(levels)):
            (source, height, width), (target, rows, columns) = levels[level - 1], levels[level]
            for y in range(rows):
                upper, row = at(source + 2 * y * width), at(target + y * columns)
                lower = at(source + min(2 * y + 1, height - 1) * width)
                for x in range(at(width // 2)):
                    a, b = upper + x + x, lower + x + x
                    four = plane[a] + plane[a + at(1)] + plane[b] + plane[b + at(1)]
                    plane[row + x] = (four + at(2)) >> at(2)
                if width % 2:
                    two = plane[upper + at(width - 1)] + plane[lower + at(width - 1)]
                    plane[row + at(columns - 1)] = (two + at(1)) >> at(1)


@inline
def _between(position: float, size: int) -> tuple[int, int, f32]:
    """The pixels on either side of a position, and the second's share. The edges repeat."""
    position = min(max(position - 0.5, 0.0), size - 1.0)
    first = int(position)
    return first, min(first + 1, size - 1), f32(position - first)


@inline
def _mix(a: f32, b: f32, share: f32) -> f32:
    return f32(a) + (f32(b) - f32(a)) * share


@kernel()
def warp_kernel(
    pixels: NDArray,
    levels: NDArray,
    maps: NDArray,
    places: NDArray,
    out: NDArray,
    start: int,
    stop: int,
) -> None:
    """Paint rows `start` to `stop` of the canvas. The arguments are those of `paint`."""
    source, canvas = pixels.reshape(-1), out.reshape(-1)
    lefts, shares = np.empty(out.shape[2], np.uint32), np.empty(out.shape[2], f32)
    line = np.zeros(levels[:, 2].max() + 1, f32)
    for job in range(len(maps)):
        offset, height, width = levels[job]
        top, left, rows, columns = places[job]
        first, last = max(start - top, 0), min(stop - top, rows)
        if first >= last:
            continue
        (xx, xy, x0), (yx, yy, y0) = maps[job, 0], maps[job, 1]
        upright = xy == 0 and yx == 0
        for x in range(columns if upright else 0):
            lefts[x], _, shares[x] = _between(xx * (x + 0.5) + x0, width)
        low, high = min(lefts[0], lefts[columns - 1]), max(lefts[0], lefts[columns - 1])

        for channel in range(len(pixels)):
            plane = channel * pixels.shape[1] + offset
            for y in range(first, last):
                target = at((channel * out.shape[1] + top + y) * out.shape[2] + left)
                if upright:  # mix two rows once, then pick from the mixture
                    north, south, down = _between(yy * (y + 0.5) + y0, height)
                    upper, lower = at(plane + north * width), at(plane + south * width)
                    for i in range(at(low), at(min(high + 2, width))):
                        line[i] = _mix(source[upper + i], source[lower + i], down) + f32(0.5)
                    for i in range(at(columns)):
                        canvas[target + i] = i32(
                            _mix(line[lefts[i]], line[lefts[i] + at(1)], shares[i])
                        )
                    continue
                for x in range(columns):
                    west, east, across = _between(xx * (x + 0.5) + xy * (y + 0.5) + x0, width)
                    north, south, down = _between(yx * (x + 0.5) + yy * (y + 0.5) + y0, height)
                    upper, lower = at(plane + north * width), at(plane + south * width)
                    a = _mix(source[upper + at(west)], source[lower + at(west)], down)
                    b = _mix(source[upper + at(east)], source[lower + at(east)], down)
                    canvas[target + at(x)] = i32(_mix(a, b, across) + f32(0.5))
