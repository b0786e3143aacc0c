"""From cells' histograms to descriptors: HOG's blocks, SIFT's patches and FHOG's channels."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hoglbp_torch.kernels.cuda.histogram_triton import fhog_planes
from hoglbp_torch.kernels.cuda.pixel_triton import planar_bytes
from hoglbp_torch.kernels.cuda.triton_jit import (
    THREADS,
    as_table,
    kernel,
    own_items,
    programs,
    step,
    store_rows,
    unravelled,
    zeros,
)
from hoglbp_torch.kernels.dispatch import fits

_VALUES_A_PROGRAM = 2048
_SIFT_CELLS, _SIFT_BINS = tl.constexpr(4), tl.constexpr(8)
_CELL, _AROUND, _HALF_CONTRAST = tl.constexpr(4), tl.constexpr(5), tl.constexpr(6)


@step
def _gathered(
    cells: tl.tensor, vector: tl.tensor, rows: tl.tensor, columns: tl.tensor,
    apart: tl.tensor, stride: tl.tensor,
    SIDE: tl.constexpr, BINS: tl.constexpr, WIDTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Vectors x WIDTH: squares of cells that lie `apart`, row by row, and then zeros."""
    span = (SIDE - 1) * apart
    down, across = tl.cdiv(rows - span, stride), tl.cdiv(columns - span, stride)
    image, row, column = unravelled(vector, down, across)
    corners = cells + ((image * rows + row * stride) * columns + column * stride) * BINS
    place = tl.arange(0, WIDTH)
    offsets = (
        place // (SIDE * BINS) * columns + place // BINS % SIDE
    ) * apart * BINS + place % BINS
    return tl.load(corners[:, None] + offsets[None, :], (place < SIDE * SIDE * BINS)[None, :], 0)


@step
def _of_unit_length(vectors: tl.tensor) -> tl.tensor:
    energy = tl.sum(vectors * vectors, 1)[:, None]
    return vectors * tl.rsqrt(tl.where(energy == 0, 1, energy))  # zeros stay zeros


def unit_blocks(cells: Tensor, block: int) -> Tensor | None:
    count, rows, columns, bins = cells.shape
    length = block * block * bins
    if cells.dtype != torch.float32 or not 0 < length <= _VALUES_A_PROGRAM:
        return None
    out = cells.new_empty(count, rows - block + 1, columns - block + 1, length)
    blocks, width = out.shape[:3].numel(), triton.next_power_of_2(length)
    each = _VALUES_A_PROGRAM // width
    sizes = blocks, rows, columns, block, bins, width, each
    _normalise_blocks[programs(blocks, each)](cells.contiguous(), out, *sizes)
    return out


@kernel
def _normalise_blocks(
    cells: tl.tensor, out: tl.tensor, blocks: int, rows: int, columns: int,
    SIDE: tl.constexpr, BINS: tl.constexpr, WIDTH: tl.constexpr, EACH: tl.constexpr,
) -> None:  # fmt: skip
    block = own_items(blocks, EACH)
    vectors = _gathered(cells, block, rows, columns, 1, 1, SIDE, BINS, WIDTH)
    store_rows(out, block, _of_unit_length(vectors), SIDE * SIDE * BINS)


def sift_descriptors(cells: Tensor, apart: int, step: int, root: bool) -> Tensor | None:
    if not fits(cells, None, None, None, _SIFT_BINS.value):
        return None
    count, rows, columns, _ = cells.shape
    wide = cells.new_empty(cells.shape)
    places = cells.shape[:3].numel()
    _widen_cells[programs(places)](cells.contiguous(), wide, places, rows, columns, apart)

    span = (_SIFT_CELLS.value - 1) * apart
    length = _SIFT_CELLS.value**2 * _SIFT_BINS.value
    down, across = len(range(0, rows - span, step)), len(range(0, columns - span, step))
    out = cells.new_empty(count, down, across, length)
    patches, each = count * down * across, _VALUES_A_PROGRAM // length
    sizes = patches, rows, columns, apart, step
    _describe_patches[programs(patches, each)](wide, out, *sizes, root, length, each)
    return out


@kernel
def _widen_cells(
    cells: tl.tensor, out: tl.tensor, places: int, rows: int, columns: int, factor: int
) -> None:
    place = own_items(places, THREADS)
    _, row, column = unravelled(place, rows, columns)
    own = cells + place.to(tl.int64)[:, None] * _SIFT_BINS + tl.arange(0, _SIFT_BINS)[None, :]
    sums = tl.zeros((THREADS, _SIFT_BINS), tl.float32)
    for y in range(1 - factor, factor):
        for x in range(1 - factor, factor):
            is_inside = (
                (row + y >= 0) & (row + y < rows) & (column + x >= 0) & (column + x < columns)
            )
            weight = (1 - tl.abs(y / factor)) * (1 - tl.abs(x / factor))
            sums += weight * tl.load(own + (y * columns + x) * _SIFT_BINS, is_inside[:, None], 0)
    store_rows(out, place, sums, _SIFT_BINS)


@kernel
def _describe_patches(
    cells: tl.tensor, out: tl.tensor, patches: int, rows: int, columns: int,
    apart: int, stride: int, ROOT: tl.constexpr, LENGTH: tl.constexpr, EACH: tl.constexpr,
) -> None:  # fmt: skip
    patch = own_items(patches, EACH)
    vectors = _gathered(cells, patch, rows, columns, apart, stride, _SIFT_CELLS, _SIFT_BINS, LENGTH)
    vectors = tl.minimum(_of_unit_length(vectors), 0.2)
    if ROOT:  # roots of unit length are the roots of values whose sum is 1
        vectors = tl.sqrt(vectors)
    store_rows(out, patch, _of_unit_length(vectors), LENGTH)


def fhog_channels(signed: Tensor) -> Tensor | None:
    if not fits(signed, None, None, None, 18):
        return None
    out = signed.new_empty(*signed.shape[:3], 32)
    cells, planes = out.shape[:3].numel(), signed.permute(3, 0, 1, 2).contiguous()
    _describe_cells[programs(cells)](planes, out, cells, *out.shape[1:3])
    return out


def described_cells(images: Tensor, mixing: Tensor) -> Tensor | None:
    if not fits(mixing, 3, 3):
        return None
    images = planar_bytes(images)
    planes = fhog_planes(images, _CELL.value)
    out = planes.new_empty(*planes.shape[1:], 40)
    cells, (count, colours, height, width) = out.shape[:3].numel(), images.shape
    means = planes.new_empty(count, colours, *planes.shape[2:])
    _average_cells[programs(means.numel())](images, means, means.numel(), height, width)
    tensors = planes, images, means, mixing.to(out).contiguous(), out
    _describe_coloured_cells[programs(cells)](*tensors, cells, height, width, colours)
    return out


@step
def _energies(
    planes: tl.tensor, cells: tl.tensor, cell: tl.tensor, rows: tl.tensor, columns: tl.tensor
) -> tl.tuple:
    """Those of the 3 x 3 cells round this one, row by row. Past the edge, the outer ones repeat."""
    _, row, column = unravelled(cell, rows, columns)
    energies = zeros(9)
    for direction in range(9):
        forth = planes + direction * cells.to(tl.int64) + cell
        back = forth + 9 * cells.to(tl.int64)
        added = ()
        for k in tl.static_range(9):
            down = tl.minimum(tl.maximum(row + (k // 3 - 1), 0), rows - 1) - row
            across = tl.minimum(tl.maximum(column + (k % 3 - 1), 0), columns - 1) - column
            offset = down * columns + across
            unsigned = tl.load(forth + offset) + tl.load(back + offset)
            added += (energies[k] + unsigned * unsigned,)
        energies = added
    return energies


@step
def _fhog(
    planes: tl.tensor, cells: tl.tensor, cell: tl.tensor, rows: tl.tensor, columns: tl.tensor
) -> tl.tuple:
    """A cell's 27 channels of directions, and its four of texture."""
    energies = _energies(planes, cells, cell, rows, columns)
    sums = ()
    for k in tl.static_range(18):
        sums += (tl.load(planes + k * cells.to(tl.int64) + cell),)
    for k in tl.static_range(9):
        sums += (sums[k] + sums[k + 9],)

    directions, textures = zeros(27), ()
    for block in tl.static_range(4):
        energy = 1e-4
        for k in tl.static_range(4):
            energy += energies[(block // 2 + k // 2) * 3 + block % 2 + k % 2]
        scale = tl.rsqrt(energy) * 0.5  # every part is halved, to halve their sums
        added, texture = (), 0.0
        for k in tl.static_range(27):
            part = tl.minimum(sums[k] * scale, 0.1)
            added += (directions[k] + part,)
            if k < 18:
                texture += part
        directions = added
        textures += (texture * (2 / 18**0.5),)
    return directions, textures


@kernel
def _describe_cells(planes: tl.tensor, out: tl.tensor, cells: int, rows: int, columns: int) -> None:
    cell = own_items(cells, THREADS)
    directions, textures = _fhog(planes, cells, cell, rows, columns)
    store_rows(out, cell, as_table(directions + textures + zeros(1), 32), 32)


@kernel
def _average_cells(images: tl.tensor, out: tl.tensor, cells: int, height: int, width: int) -> None:
    cell = own_items(cells, THREADS)
    plane, row, column = unravelled(cell, height // _CELL, width // _CELL)
    pixels = images + (plane * height + row * _CELL) * width + column * _CELL
    total = tl.zeros((THREADS,), tl.int32)
    for y in range(_CELL):
        for x in range(_CELL):
            total += tl.load(pixels + y * width + x).to(tl.int32)
    tl.store(out + cell, total * (1 / (_CELL * _CELL)))


@step
def _mean_around(
    plane: tl.tensor, y: tl.tensor, x: tl.tensor, height: tl.tensor, width: tl.tensor,
    SIDE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    total = tl.zeros((THREADS,), tl.float32)
    for down in range(SIDE):
        row = tl.minimum(tl.maximum(y + down - SIDE // 2, 0), height - 1)
        for across in range(SIDE):
            column = tl.minimum(tl.maximum(x + across - SIDE // 2, 0), width - 1)
            total += tl.load(plane + row * width + column).to(tl.float32)
    return total / (SIDE * SIDE)


@step
def _contrasts(
    pixels: tl.tensor, means: tl.tensor, slope: tl.tensor,
    row: tl.tensor, column: tl.tensor, height: tl.tensor, width: tl.tensor,
) -> tl.tuple:  # fmt: skip
    """A cell's eight channels of contrast, from one plane of pixels and its cells' means."""
    mean = tl.load(means + row * (width // _CELL) + column)
    around = _mean_around(means, row, column, height // _CELL, width // _CELL, _AROUND)
    sizes, signs = zeros(2)
    brightest, darkest, highest, lowest = mean, mean, sizes - 256, sizes + 256
    for down in range(_CELL):
        for across in range(_CELL):
            y, x = row * _CELL + down, column * _CELL + across
            pixel = tl.load(pixels + y * width + x).to(tl.float32)
            detail = pixel - _mean_around(pixels, y, x, height, width, 3)
            brightest, darkest = tl.maximum(brightest, pixel), tl.minimum(darkest, pixel)
            highest, lowest = tl.maximum(highest, detail), tl.minimum(lowest, detail)
            sizes += tl.abs(detail) / (_CELL * _CELL)
            signs += tl.minimum(tl.maximum(9 * detail, -1), 1) / (_CELL * _CELL)

    differences = slope, mean - around, brightest - mean, mean - darkest, highest, -lowest, sizes
    channels = ()
    for k in tl.static_range(7):
        channels += (differences[k] / (tl.abs(differences[k]) + _HALF_CONTRAST) / 2,)
    return channels + (signs / 2,)  # noqa: RUF005


@kernel
def _describe_coloured_cells(
    planes: tl.tensor, images: tl.tensor, means: tl.tensor, mixing: tl.tensor, out: tl.tensor,
    cells: int, height: int, width: int, COLOURS: tl.constexpr,
) -> None:  # fmt: skip
    cell = own_items(cells, THREADS)
    rows, columns = height // _CELL, width // _CELL
    image, row, column = unravelled(cell, rows, columns)
    own_means = means + image * COLOURS * rows * columns

    directions, textures = _fhog(planes, cells, cell, rows, columns)
    channels = directions + (textures[0], textures[1])  # noqa: RUF005
    for channel in tl.static_range(3):
        mixed = tl.zeros((THREADS,), tl.float32)
        for colour in tl.static_range(3):  # a grey image has the same mean for all three
            plane = colour * (COLOURS // 3)
            mean = tl.load(own_means + (plane * rows + row) * columns + column)
            mixed += (mean - 128) * tl.load(mixing + 3 * colour + channel)
        channels += (mixed,)

    slope = tl.zeros((THREADS,), tl.float32)
    for direction in range(18):
        slope += tl.load(planes + direction * tl.cast(cells, tl.int64) + cell) / (2 * _CELL * _CELL)
    green = images + (image * COLOURS + COLOURS // 2) * height * width
    green_means = own_means + COLOURS // 2 * rows * columns
    channels += _contrasts(green, green_means, slope, row, column, height, width)
    store_rows(out, cell, as_table(channels, 64), 40)
