"""Grey levels, gradients, and their histograms, one band of rows at a time.

A band is handled as one flat run of pixels, in which the neighbour below lies `width` further on.
That keeps loops long enough to vectorise even on narrow crops.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import new_output
from hoglbp_torch.kernels.jit import Kernel, at, f32, i16, i32, inline, kernel, u16
from hoglbp_torch.kernels.pixel_kernels import are_images, planar_bytes
from hoglbp_torch.kernels.simd import REGISTER, every, load, store, where
from hoglbp_torch.kernels.threads import fill


def _arctan_series() -> tuple:
    """arctan(t) / (pi t) as a polynomial in 1 - t², highest power first. It is exact at t = 1."""
    slopes = np.cos(np.linspace(0, np.pi / 2, 100)[1:-1])  # crowded toward 1, to even the errors
    rests = 1 - slopes**2
    after_the_constant = (np.arctan(slopes) / (np.pi * slopes) - 0.25) / rests
    return (*np.polyfit(rests, after_the_constant, 5, w=slopes * rests).tolist(), 0.25)


_ARCTAN = _arctan_series()
TINY = np.finfo(f32).tiny
LANES = 2 * REGISTER  # pixels at a time; buffers have so many spare, for a run's last vector

_LBP_BINS = 59
_FRAME_CODE = 5
_CODES = np.arange(256)
_IS_UNIFORM = np.bitwise_count(_CODES ^ ((_CODES >> 1) | ((_CODES & 1) << 7))) <= 2
_BIN_OF_CODE = np.where(_IS_UNIFORM, _IS_UNIFORM.cumsum() - 1, _LBP_BINS - 1).astype(np.uint8)
SOBEL = [[[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]], [[[1, 2, 1], [0, 0, 0], [-1, -2, -1]]]]


def as_grey(images: Tensor) -> NDArray | None:
    if not are_images(images):
        return None
    out = new_output(len(images), 1, *images.shape[2:], dtype=np.uint8)
    return fill(out, _grey_kernel, out.shape[2], out.size // 8, planar_bytes(images))


def sobel(images: Tensor, taps: Tensor) -> NDArray | None:
    if not are_images(images, 3) or taps.tolist() != SOBEL:
        return None
    out = new_output(len(images), 3, *images.shape[2:])
    return fill(out, _sobel_kernel, out.shape[2], out.size // 3, planar_bytes(images))


def fhog_histograms(images: Tensor, cell: int) -> NDArray | None:
    return _signed_histograms(images, cell, bins=18, voting="whole")


def sift_histograms(images: Tensor, cell: int) -> NDArray | None:
    return _signed_histograms(images, cell, bins=8, voting="split")


def _signed_histograms(images: Tensor, cell: int, bins: int, voting: str) -> NDArray | None:
    if not are_images(images, max(cell, 3)) or cell < 1:
        return None
    count, _, height, width = images.shape
    out = new_output(count, height // cell, width // cell, bins)
    work = _bilinear_kernel(cell, bins, voting)
    return fill(out, work, out.shape[1], count * height * width, planar_bytes(images))


def lbp_histograms(images: Tensor, height: int, width: int, unit: int) -> NDArray | None:
    if not are_images(images, 3) or min(height, width) < 1:
        return None
    count, _, image_height, image_width = images.shape
    out = new_output(count, image_height // height, image_width // width, _LBP_BINS)
    arguments = planar_bytes(images), (height, width), unit
    return fill(out, _count_lbp, out.shape[1], count * image_height * image_width, *arguments)


@inline
def _copy_grey(images: NDArray, n: int, first: int, last: int, grey: NDArray, offset: int) -> None:
    """Write the grey levels of rows `first` to `last` of an image into `grey`, from `offset` on."""
    channels, height, width = images.shape[1:]
    pixels = images.flat
    plane = at(height * width)
    source, target = at((n * channels * height + first) * width), at(offset)
    count = at((last - first) * width)
    if channels == 1:
        for i in range(count):
            grey[target + i] = pixels[source + i]
    else:
        for i in range(count):
            red, green = pixels[source + i], pixels[source + plane + i]
            blue = pixels[source + plane + plane + i]
            # This is (299 R + 587 G + 114 B + 500) // 1000, in steps that fit 16 bits.
            remainders = u16(3 * (red + green) + 2 * blue + 4)
            eighth = u16(u16(37 * red + 73 * green + 14 * blue + 62) + (remainders >> 3))
            grey[target + i] = u16(eighth // at(125))


@inline
def move_to_front(values: NDArray, origin: int, count: int) -> None:
    for i in range(at(count)):
        values[i] = values[at(origin) + i]


@inline
def read_grey(
    images: NDArray, n: int, top: int, rows: int, grey: NDArray, follows_on: bool
) -> None:
    """Fill `grey` with a band and the rows beside it, after one spare pixel for the corner.

    If the band `follows_on` from the one that `grey` holds, two of the rows are known already.
    """
    height, width = images.shape[2:]
    first, last = max(top - 1, 0), min(top + rows + 1, height)
    if follows_on:
        move_to_front(grey, rows * width, 1 + 2 * width)
        first = top + 1
    _copy_grey(images, n, first, last, grey, 1 + (first - top + 1) * width)


@kernel()
def _grey_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    height, width = images.shape[2:]
    for n in range(start // height, (stop + height - 1) // height):
        first, last = max(start - n * height, 0), min(stop - n * height, height)
        _copy_grey(images, n, first, last, out.reshape(-1), (n * height + first) * width)


@inline
def fill_frame(band: NDArray, value: int, top: int, rows: int, height: int, width: int) -> None:
    """Set the pixels of a band that lie on the image's outer rows and columns."""
    for row in range(rows):
        start = at(row * width)
        band[start] = band[start + at(width - 1)] = value
        if top + row == 0 or top + row == height - 1:
            for x in range(at(width)):
                band[start + x] = value


@inline
def _neighbours(grey: NDArray, i: int, width: int) -> tuple:
    """The eight neighbours of a band's pixel `i`, clockwise from the top-left."""
    above, level, below = i, i + at(width), i + at(2 * width)
    return (
        grey[above], grey[above + at(1)], grey[above + at(2)], grey[level + at(2)],
        grey[below + at(2)], grey[below + at(1)], grey[below], grey[level],
    )  # fmt: skip


@inline
def sobel_at(grey: NDArray, i: int, width: int) -> tuple:
    """Gx and Gy as int16 vectors, from pixel `i` of a band of `read_grey`."""
    above, level, below = i, i + at(width), i + at(2 * width)
    rising = load(grey, above + at(2), LANES) - load(grey, below, LANES)
    falling = load(grey, below + at(2), LANES) - load(grey, above, LANES)
    across = load(grey, level + at(2), LANES) - load(grey, level, LANES)
    upward = load(grey, above + at(1), LANES) - load(grey, below + at(1), LANES)
    return rising + falling + 2 * across, rising - falling + 2 * upward


@inline
def store_sobel(grey: NDArray, width: int, run: int, gx: NDArray, gy: NDArray) -> None:
    for i in range(at(0), at(run), at(LANES)):
        u, v = sobel_at(grey, i, width)
        store(gx, i, u)
        store(gy, i, v)


@inline
def sobel_magnitude(gx: f32, gy: f32) -> f32:
    return np.floor(np.sqrt((gx * gx + gy * gy) * f32(1 / 32)) + f32(0.5))


@kernel()
def _sobel_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    height, width = images.shape[2:]
    grey = np.zeros(3 * width + 2 + LANES, i16)
    gx, gy = np.zeros(width + LANES, i16), np.zeros(width + LANES, i16)
    results, plane = out.reshape(-1), at(height * width)
    for line in range(start, stop):
        n, y = divmod(line, height)
        read_grey(images, n, y, 1, grey, line > start and y > 0)
        store_sobel(grey, width, width, gx, gy)
        fill_frame(gx, 0, y, 1, height, width)
        fill_frame(gy, 0, y, 1, height, width)
        to = at((3 * n * height + y) * width)
        for x in range(at(width)):
            u, v = f32(gx[x]), f32(gy[x])
            results[to + x], results[to + plane + x] = u, v
            results[to + plane + plane + x] = sobel_magnitude(u, v)


@inline
def _centred(image: NDArray, top: int, span: tuple, gx: NDArray, gy: NDArray) -> None:
    """Centred differences in the channel with the largest gradient."""
    channels, height, width = image.shape
    pixels = image.reshape(-1)
    for channel in range(channels):
        origin = at((channel * height + top) * width)
        for i in range(*span):
            x = f32(pixels[origin + i + at(1)]) - f32(pixels[origin + i - at(1)])
            y = f32(pixels[origin + i - at(width)]) - f32(pixels[origin + i + at(width)])
            best_x, best_y = gx[i], gy[i]
            is_better = (channel == 0) | (x * x + y * y > best_x * best_x + best_y * best_y)
            gx[i] = x if is_better else best_x
            gy[i] = y if is_better else best_y


@inline
def arctan(slope: f32, half_turn: float) -> f32:
    """For slopes from -1 to 1, in a unit of which 180° has `half_turn`; within 4e-7 radians.

    Unlike the library's, it takes a vector as well as a number. It is exact at 0° and 45°.
    """
    rest = f32(1) - slope * slope
    series = rest * f32(_ARCTAN[0] * half_turn) + f32(_ARCTAN[1] * half_turn)
    for coefficient in _ARCTAN[2:]:
        series = series * rest + f32(coefficient * half_turn)
    return series * slope


@inline
def angle_in_bins(gx: f32, gy: f32, bins: int, signed: bool) -> f32:
    """A gradient's angle from 0 to `bins`, which share 360° if they are `signed`, or else 180°."""
    half_turn = bins / 2 if signed else float(bins)
    run, rise = abs(gx), abs(gy)
    from_diagonal = arctan((rise - run) / max(rise + run, TINY), half_turn)
    acute = from_diagonal + f32(half_turn / 4)
    if not signed:
        return where(gx * gy < 0, f32(half_turn) - acute, acute)
    angle = where(gx < 0, f32(half_turn) - acute, acute)
    return where(gy < 0, f32(bins) - angle, angle)


@inline
def nearest_bin(gx: f32, gy: f32, half_turn: int, slopes: tuple) -> f32:
    """An unsigned `angle_in_bins`, rounded half up exactly: count the edges that it has reached."""
    mirrored = gx * gy < 0
    tie = f32(1e-9) if mirrored else f32(-1e-9)
    reached = f32(0)
    for slope in slopes:
        reached += f32(abs(gy) - abs(gx) * slope > tie)
    return f32(half_turn) - reached if mirrored else reached


def edge_slopes(half_turn: int) -> tuple:
    """The tangents of the edges between bins, up to 90°."""
    return tuple(math.tan((k + 0.5) * math.pi / half_turn) for k in range((half_turn + 1) // 2))


@cache
def _bilinear_kernel(cell: int, bins: int, voting: str) -> Kernel:
    """Signed votes of centred differences, each shared among four cells.

    They are tallied by tile: the `cell` x `cell` pixels that lie between four cells' centres.
    A tile's tally runs bin by bin, then corner by corner, so one vector addition casts a vote.
    """
    split, half_turn = voting == "split", bins // 2
    # No whole gradient is near enough to an edge between bins for float32 to get it wrong.
    slopes = tuple(map(f32, edge_slopes(half_turn)))
    shift = (cell + 1) // 2  # pixels by which the tiles start before the cells
    far = (np.arange(cell) - shift + 0.5) / cell + 0.5
    sides = np.stack([1 - far, far], axis=1)  # each pixel's shares for a tile's two sides
    corners = 4
    bins_in_a_vote = 2 if split else 1
    lanes = corners * bins_in_a_vote
    tile_length = corners * bins
    tile_size = corners * (bins + bins_in_a_vote - 1)  # a split vote may pass the last bin
    weights = np.einsum("ya,xb,kl->kyxlab", sides, sides, np.eye(bins_in_a_vote))
    weights = weights.astype(f32, order="C")
    to_own, to_next = weights[0], weights[-1]  # each pixel's weights for its bin, and for the next

    @kernel(cell, bins, voting)
    def bilinear_histograms(images: NDArray, out: NDArray, start: int, stop: int) -> None:
        height, width = images.shape[2:]
        rows, columns = out.shape[1:3]
        gx, gy = np.zeros(cell * width, f32), np.zeros(cell * width, f32)
        slots = np.empty(cell * width, np.uint32)
        votes, passed_on = np.empty_like(gx), np.empty_like(gx)
        tiles = columns + 1
        tally = np.empty((tiles + 1) * tile_size, f32)  # the last takes votes that do not count
        tile_of, place_of = np.empty_like(slots), np.empty_like(slots)
        for y in range(cell):
            for x in range(width):
                tile = min((x + shift) // cell, tiles) if 0 < x < width - 1 else tiles
                tile_of[y * width + x] = tile * tile_size
                place_of[y * width + x] = (y * cell + (x + shift) % cell) * lanes
        carried = np.zeros(columns * bins, f32)  # the votes from the row of tiles above

        for band in range(start, stop):
            n, row = divmod(band, rows)
            # A cell row needs the tiles above and below it; those above are usually done already.
            follows_on = band > start and row > 0
            for tile_row in range(row + 1 if follows_on else row, row + 2):
                top = tile_row * cell - shift
                first, last = max(1 - top, 0), max(min(height - 1 - top, cell), 0)
                span = at(first * width), at(last * width)
                _centred(images[n], top, span, gx, gy)
                for i in range(*span):
                    u, v = gx[i], gy[i]
                    magnitude = np.sqrt(u * u + v * v)
                    if split:
                        angle = angle_in_bins(u, v, bins, True)
                    else:
                        angle = nearest_bin(u, v, half_turn, slopes)
                        angle += f32(half_turn) if (v < 0) | ((v == 0) & (u < 0)) else f32(0)
                    angle = f32(0) if angle >= f32(bins) else angle
                    beyond = magnitude * (angle - np.floor(angle)) if split else f32(0)
                    votes[i], passed_on[i] = magnitude - beyond, beyond
                    slots[i] = tile_of[i] + i32(angle) * corners

                # Successive votes go to different tiles, so that none waits for the one before.
                tally[:] = 0
                for phase in range(at(cell)):
                    for i in range(span[0] + phase, span[1], at(cell)):
                        place = place_of[i]
                        sums = load(tally, slots[i], lanes) + load(to_own, place, lanes) * votes[i]
                        if split:
                            sums = sums + load(to_next, place, lanes) * passed_on[i]
                        store(tally, slots[i], sums)

                if split:  # the bin after the last is the first
                    for slot in range(0, len(tally), tile_size):
                        wrapped = load(tally, slot + tile_length, corners)
                        store(tally, slot, load(tally, slot, corners) + wrapped)
                for column in range(columns):
                    here, target = column * tile_size, (band * columns + column) * bins
                    west = load(tally, here, tile_length)
                    east = load(tally, here + tile_size, tile_length)
                    upper = every(west, 1, 4) + every(east, 0, 4)
                    store(out, target, load(carried, column * bins, bins) + upper)
                    store(carried, column * bins, every(west, 3, 4) + every(east, 2, 4))

    return bilinear_histograms


@kernel()
def _count_lbp(
    images: NDArray, size: tuple, unit: int, out: NDArray, start: int, stop: int
) -> None:
    block_height, block_width = size
    height, width = images.shape[2:]
    rows, columns, bins = out.shape[1:]
    grey = np.zeros((block_height + 2) * width + 2, np.uint8)
    codes = np.empty(block_height * width, np.uint8)
    counts = np.empty((2, columns * bins), i32)
    first_bin = np.arange(columns * block_width) // block_width * bins

    for band in range(start, stop):
        n, row = divmod(band, rows)
        read_grey(images, n, row * block_height, block_height, grey, band > start and row > 0)
        for i in range(at(len(codes))):
            centre = grey[i + at(width + 1)]
            code = 0
            for neighbour in _neighbours(grey, i, width):
                code = 2 * code + (neighbour > centre)
            codes[i] = code
        fill_frame(codes, _FRAME_CODE, row * block_height, block_height, height, width)

        counts[:] = 0
        for y in range(block_height):
            for x in range(at(columns * block_width)):
                # Two tallies, so that a run of equal codes does not queue on one counter.
                counts[x & at(1), at(first_bin[x]) + _BIN_OF_CODE[codes[at(y * width) + x]]] += 1
        shares = out[n, row].reshape(-1)
        for k in range(at(columns * bins)):
            shares[k] = f32(counts[0, k] + counts[1, k]) / f32(unit)
