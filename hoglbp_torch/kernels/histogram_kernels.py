"""Grey levels, gradients, and their histograms, one band of rows at a time.

A band is handled as one flat run of pixels, in which the neighbour below lies `width` further on.
That keeps loops long enough to vectorise even on narrow crops.

The steps share this file because Numba renews a cached kernel only when its own file changes.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import Kernel, at, f32, i32, inline, kernel
from hoglbp_torch.kernels.pixel_kernels import are_images, planar_bytes
from hoglbp_torch.kernels.simd import every, load, store, total
from hoglbp_torch.kernels.threads import fill

# arctan(t) / t as a polynomial in t², highest power first; within 1e-7 for t in [0, 1].
_ARCTAN = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.arctan(s**0.5) / s**0.5, 7, domain=[0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(f32)
)

_LBP_BINS = 59
_FRAME_CODE = 5
_CODES = np.arange(256)
_IS_UNIFORM = np.bitwise_count(_CODES ^ ((_CODES >> 1) | ((_CODES & 1) << 7))) <= 2
_BIN_OF_CODE = np.where(_IS_UNIFORM, _IS_UNIFORM.cumsum() - 1, _LBP_BINS - 1).astype(np.uint8)
_SOBEL = [[[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]], [[[1, 2, 1], [0, 0, 0], [-1, -2, -1]]]]


def as_grey(images: Tensor) -> NDArray | None:
    if not are_images(images):
        return None
    out = new_output(len(images), 1, *images.shape[2:], dtype=np.uint8)
    return fill(out, _grey_kernel, out.shape[2], out.size // 8, planar_bytes(images))


def sobel(images: Tensor, taps: Tensor) -> NDArray | None:
    if not are_images(images, 3) or taps.tolist() != _SOBEL:
        return None
    out = new_output(len(images), 3, *images.shape[2:])
    return fill(out, _sobel_kernel, out.shape[2], out.size // 3, planar_bytes(images))


def sobel_cells(images: Tensor, taps: Tensor, cell: int, bins: int, voting: str) -> NDArray | None:
    return _histograms(images, "sobel", cell, bins, voting) if taps.tolist() == _SOBEL else None


def fhog_histograms(images: Tensor, cell: int) -> NDArray | None:
    return _histograms(images, "centred", cell, bins=18, voting="whole")


def sift_histograms(images: Tensor, cell: int) -> NDArray | None:
    return _histograms(images, "centred", cell, bins=8, voting="split")


def _histograms(images: Tensor, gradient: str, cell: int, bins: int, voting: str) -> NDArray | None:
    if not are_images(images, max(cell, 3)) or min(cell, bins) < 1:
        return None
    count, _, height, width = images.shape
    out = new_output(count, height // cell, width // cell, bins)
    work = _orientation_kernel(gradient, cell, bins, voting)
    return fill(out, work, out.shape[1], count * height * width, planar_bytes(images))


def unit_blocks(cells: Tensor, block: int) -> NDArray | None:
    if not fits(cells, None, None, None, None) or not 0 < block <= min(cells.shape[1:3]):
        return None
    count, rows, columns, bins = cells.shape
    out = new_output(count, rows - block + 1, columns - block + 1, block * block * bins)
    work = _block_kernel(block, bins)
    return fill(out, work, out.shape[1], out.size // 8, cells.contiguous().numpy())


def lbp_histograms(images: Tensor, height: int, width: int, unit: int) -> NDArray | None:
    if not are_images(images, 3) or min(height, width) < 1:
        return None
    count, _, image_height, image_width = images.shape
    out = new_output(count, image_height // height, image_width // width, _LBP_BINS)
    arguments = planar_bytes(images), (height, width), unit
    return fill(out, _count_lbp, out.shape[1], count * image_height * image_width, *arguments)


@inline
def _copy_grey(image: NDArray, first: int, last: int, grey: NDArray, offset: int) -> None:
    """Write the grey levels of rows `first` to `last` into `grey`, from `offset` on."""
    channels, height, width = image.shape
    pixels = image.reshape(-1)
    plane = at(height * width)
    source, target = at(first * width), at(offset)
    count = at((last - first) * width)
    if channels == 1:
        for i in range(count):
            grey[target + i] = pixels[source + i]
    else:
        for i in range(count):
            red = f32(pixels[source + i])
            green = f32(pixels[source + plane + i])
            blue = f32(pixels[source + plane + plane + i])
            thousandths = f32(299) * red + f32(587) * green + f32(114) * blue
            grey[target + i] = i32((thousandths + f32(500.5)) * f32(0.001))


@inline
def _read_grey(image: NDArray, top: int, rows: int, grey: NDArray) -> None:
    """Fill `grey` with a band and the rows beside it, after one spare pixel for the corner."""
    height, width = image.shape[1:]
    first, last = max(top - 1, 0), min(top + rows + 1, height)
    _copy_grey(image, first, last, grey, 1 + (first - top + 1) * width)


@kernel()
def _grey_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    height, width = images.shape[2:]
    for n in range(start // height, (stop + height - 1) // height):
        first, last = max(start - n * height, 0), min(stop - n * height, height)
        _copy_grey(images[n], first, last, out.reshape(-1), (n * height + first) * width)


@inline
def _fill_frame(band: NDArray, value: int, top: int, rows: int, height: int, width: int) -> None:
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
def _sobel(grey: NDArray, width: int, span: tuple, gx: NDArray, gy: NDArray) -> None:
    for i in range(*span):
        nw, north, ne, east, se, south, sw, west = _neighbours(grey, i, width)
        gx[i] = (ne - sw) + (se - nw) + f32(2) * (east - west)
        gy[i] = (ne - sw) - (se - nw) + f32(2) * (north - south)


@inline
def _sobel_magnitude(gx: f32, gy: f32) -> f32:
    return np.floor(np.sqrt((gx * gx + gy * gy) * f32(1 / 32)) + f32(0.5))


@kernel()
def _sobel_kernel(images: NDArray, out: NDArray, start: int, stop: int) -> None:
    height, width = images.shape[2:]
    grey = np.zeros(3 * width + 2, f32)
    for line in range(start, stop):
        n, y = divmod(line, height)
        gx, gy, magnitude = out[n, 0, y], out[n, 1, y], out[n, 2, y]
        _read_grey(images[n], y, 1, grey)
        _sobel(grey, width, (at(0), at(width)), gx, gy)
        _fill_frame(gx, 0, y, 1, height, width)
        _fill_frame(gy, 0, y, 1, height, width)
        for x in range(at(width)):
            magnitude[x] = _sobel_magnitude(gx[x], gy[x])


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
def arctan(slope: f32) -> f32:
    """For a slope from 0 to 1. Unlike the library's, it vectorises."""
    square = slope * slope
    series = f32(0)
    for coefficient in _ARCTAN:
        series = series * square + coefficient
    return series * slope


@inline
def _position(gx: f32, gy: f32, half_turn: int) -> f32:
    """A gradient's unsigned angle in bins, from 0 to `half_turn`."""
    run, rise = abs(gx), abs(gy)
    position = arctan(min(run, rise) / max(run, rise, f32(1))) * f32(half_turn / math.pi)
    position = f32(half_turn / 2) - position if rise > run else position
    return f32(half_turn) - position if gx * gy < 0 else position


@inline
def _nearest(gx: f32, gy: f32, half_turn: int, edge_slopes: tuple) -> f32:
    """`_position` rounded half up, exactly: count the bin edges that the gradient has reached."""
    mirrored = gx * gy < 0
    tie = 1e-9 if mirrored else -1e-9
    reached = f32(0)
    for slope in edge_slopes:
        reached += f32(abs(gy) - abs(gx) * slope > tie)
    return f32(half_turn) - reached if mirrored else reached


@cache
def _orientation_kernel(gradient: str, cell: int, bins: int, voting: str) -> Kernel:
    """Votes are tallied by tile: the `cell` x `cell` pixels that vote for the same cells.

    Sobel's gradients are unsigned, and vote in their own cell. Centred ones are signed, and are
    shared bilinearly: their tiles lie between the cells' centres, with four corners to vote for.
    A tile's tally runs bin by bin, then corner by corner, so one vector addition casts a vote.
    """
    is_sobel, split = gradient == "sobel", voting == "split"
    signed = bilinear = not is_sobel
    half_turn = bins // 2 if signed else bins
    slopes = tuple(math.tan((k + 0.5) * math.pi / half_turn) for k in range((half_turn + 1) // 2))
    if bilinear:
        shift = (cell + 1) // 2  # pixels by which the tiles start before the cells
        extra_tiles = 1  # along each axis, beyond the number of cells
        far = (np.arange(cell) - shift + 0.5) / cell + 0.5
        sides = np.stack([1 - far, far], axis=1)  # each pixel's shares for a tile's two sides
    else:
        shift = extra_tiles = 0
        sides = np.ones((cell, 1))
    corners = sides.shape[1] ** 2
    bins_in_a_vote = 2 if split else 1
    lanes = corners * bins_in_a_vote
    tile_length = corners * bins
    tile_size = corners * (bins + bins_in_a_vote - 1)  # a split vote may pass the last bin
    weights = np.einsum("ya,xb,kl->kyxlab", sides, sides, np.eye(bins_in_a_vote))
    weights = weights.astype(f32, order="C")
    to_own, to_next = weights[0], weights[-1]  # each pixel's weights for its bin, and for the next

    @kernel(gradient, cell, bins, voting)
    def orientation_histograms(images: NDArray, out: NDArray, start: int, stop: int) -> None:
        height, width = images.shape[2:]
        rows, columns = out.shape[1:3]
        grey = np.zeros((cell + 2) * width + 2, f32)
        gx, gy = np.zeros(cell * width, f32), np.zeros(cell * width, f32)
        slots = np.empty(cell * width, np.uint32)
        votes, passed_on = np.empty_like(gx), np.empty_like(gx)
        tiles = columns + extra_tiles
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
            last_tile_row = row + extra_tiles
            for tile_row in range(last_tile_row if follows_on else row, last_tile_row + 1):
                top = tile_row * cell - shift
                first, last = max(1 - top, 0), max(min(height - 1 - top, cell), 0)
                span = at(first * width), at(last * width)
                if is_sobel:
                    _read_grey(images[n], top, cell, grey)
                    _sobel(grey, width, span, gx, gy)
                else:
                    _centred(images[n], top, span, gx, gy)
                for i in range(*span):
                    u, v = gx[i], gy[i]
                    magnitude = _sobel_magnitude(u, v) if is_sobel else np.sqrt(u * u + v * v)
                    if split:
                        angle = _position(u, v, half_turn)
                    else:
                        angle = _nearest(u, v, half_turn, slopes)
                    if signed:
                        angle += f32(half_turn) if (v < 0) | ((v == 0) & (u < 0)) else f32(0)
                    angle = f32(0) if angle >= f32(bins) else angle
                    beyond = magnitude * (angle - np.floor(angle)) if split else f32(0)
                    votes[i], passed_on[i] = magnitude - beyond, beyond
                    slots[i] = tile_of[i] + i32(angle) * corners

                # Successive votes go to different tiles, so that none waits for the one before.
                tally[:] = 0
                for phase in range(at(cell)):
                    for i in range(span[0] + phase, span[1], at(cell)):
                        place = place_of[i] if bilinear else 0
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
                    if bilinear:
                        west = load(tally, here, tile_length)
                        east = load(tally, here + tile_size, tile_length)
                        upper = every(west, 1, 4) + every(east, 0, 4)
                        store(out, target, load(carried, column * bins, bins) + upper)
                        store(carried, column * bins, every(west, 3, 4) + every(east, 2, 4))
                    else:
                        store(out, target, load(tally, here, bins))

    return orientation_histograms


@cache
def _block_kernel(block: int, bins: int) -> Kernel:
    run = block * bins  # the cells of one row of a block lie side by side

    @kernel(block, bins)
    def normalise(cells: NDArray, out: NDArray, start: int, stop: int) -> None:
        rows, columns = out.shape[1:3]
        below = cells.shape[2] * bins
        for band in range(start, stop):
            n, row = divmod(band, rows)
            for column in range(columns):
                corner = (n * cells.shape[1] + row) * below + column * bins
                energy = f32(0)
                for y in range(block):
                    values = load(cells, corner + y * below, run)
                    energy += total(values * values)
                scale = f32(1) / np.sqrt(energy) if energy > 0 else f32(0)
                for y in range(block):
                    values = load(cells, corner + y * below, run)
                    store(out, ((band * columns + column) * block + y) * run, values * scale)

    return normalise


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
        _read_grey(images[n], row * block_height, block_height, grey)
        for i in range(at(len(codes))):
            centre = grey[i + at(width + 1)]
            code = 0
            for neighbour in _neighbours(grey, i, width):
                code = 2 * code + (neighbour > centre)
            codes[i] = code
        _fill_frame(codes, _FRAME_CODE, row * block_height, block_height, height, width)

        counts[:] = 0
        for y in range(block_height):
            for x in range(at(columns * block_width)):
                # Two tallies, so that a run of equal codes does not queue on one counter.
                counts[x & at(1), at(first_bin[x]) + _BIN_OF_CODE[codes[at(y * width) + x]]] += 1
        shares = out[n, row].reshape(-1)
        for k in range(at(columns * bins)):
            shares[k] = f32(counts[0, k] + counts[1, k]) / f32(unit)
