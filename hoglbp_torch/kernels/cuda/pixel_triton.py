"""Bytes from floats, the grey image, and the pyramid's halvings and sheets."""

import torch
import triton.language as tl
from torch import Tensor

from hoglbp_torch.kernels.cuda.triton_jit import kernel, programs, step

_RUN = tl.constexpr(2048)  # pixels for a program that needs no neighbours
_TILE_HEIGHT, _TILE_WIDTH = tl.constexpr(8), tl.constexpr(128)  # for one that does


def planar_bytes(images: Tensor) -> Tensor:
    images = images.contiguous()
    if images.dtype == torch.uint8:
        return images
    out = torch.empty_like(images, dtype=torch.uint8)
    # A fused multiply-add would round once where the definition rounds twice, and move the ties.
    _round[programs(out.numel(), _RUN.value)](images, out, out.numel(), enable_fp_fusion=False)
    return out


@kernel
def _round(images: tl.tensor, out: tl.tensor, count: tl.tensor) -> None:
    place = tl.program_id(0).to(tl.int64) * _RUN + tl.arange(0, _RUN)
    levels = tl.load(images + place, place < count).to(tl.float32) * 255 + 0.5
    levels = tl.where(levels > 0, tl.minimum(levels, 255), 0)  # NaN gives 0 too
    tl.store(out + place, levels.to(tl.uint8), place < count)


def as_grey(images: Tensor) -> Tensor:
    images = planar_bytes(images)
    count, channels, height, width = images.shape
    if channels == 1:
        return images
    out = images.new_empty(count, 1, height, width)
    [runs] = programs(height * width, _RUN.value)
    _mix_to_grey[(count * runs,)](images, out, height * width, runs)
    return out


@kernel
def _mix_to_grey(images: tl.tensor, out: tl.tensor, area: tl.tensor, runs: int) -> None:
    image = (tl.program_id(0) // runs).to(tl.int64)
    place = tl.program_id(0) % runs * _RUN + tl.arange(0, _RUN)
    is_inside = place < area
    red = tl.load(images + 3 * image * area + place, is_inside).to(tl.uint32)
    green = tl.load(images + (3 * image + 1) * area + place, is_inside).to(tl.uint32)
    blue = tl.load(images + (3 * image + 2) * area + place, is_inside).to(tl.uint32)
    grey = (299 * red + 587 * green + 114 * blue + 500) // 1000
    tl.store(out + image * area + place, grey.to(tl.uint8), is_inside)


def _tiles(planes: Tensor, height: int, width: int) -> tuple[int]:
    """The grid that covers an area of this size for each of ... x H x W planes."""
    [rows], [columns] = programs(height, _TILE_HEIGHT.value), programs(width, _TILE_WIDTH.value)
    return (planes.shape[:-2].numel() * rows * columns,)


@step
def _own_tile(height: tl.tensor, width: tl.tensor) -> tl.tuple:
    """This program's plane, and the rows and columns of its tile."""
    rows, columns = tl.cdiv(height, _TILE_HEIGHT), tl.cdiv(width, _TILE_WIDTH)
    tile = tl.program_id(0)
    y = tile // columns % rows * _TILE_HEIGHT + tl.arange(0, _TILE_HEIGHT)[:, None]
    x = tile % columns * _TILE_WIDTH + tl.arange(0, _TILE_WIDTH)[None, :]
    return (tile // (rows * columns)).to(tl.int64), y, x


@step
def _interpolated(
    plane: tl.tensor, y: tl.tensor, x: tl.tensor, height: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Bilinear samples, as bytes. Pixels' centres are whole numbers, and the edge repeats."""
    y = tl.minimum(tl.maximum(y, 0), height - 1)
    x = tl.minimum(tl.maximum(x, 0), width - 1)
    top, left = y.to(tl.int32), x.to(tl.int32)
    above, below = top * width, tl.minimum(top + 1, height - 1) * width
    right = tl.minimum(left + 1, width - 1)
    before = _mixed(tl.load(plane + (above + left)), tl.load(plane + (below + left)), y - top)
    after = _mixed(tl.load(plane + (above + right)), tl.load(plane + (below + right)), y - top)
    return (_mixed(before, after, x - left) + 0.5).to(tl.uint8)


@step
def _mixed(first: tl.tensor, second: tl.tensor, share: tl.tensor) -> tl.tensor:
    return first.to(tl.float32) + (second.to(tl.float32) - first.to(tl.float32)) * share


def halved(images: Tensor) -> Tensor | None:
    if images.dtype != torch.uint8:
        return None
    height, width = images.shape[-2:]
    size = (height + 1) // 2, (width + 1) // 2
    out = images.new_empty(*images.shape[:-2], *size)
    _halve[_tiles(images, *size)](images.contiguous(), out, height, width)
    return out


@kernel
def _halve(images: tl.tensor, out: tl.tensor, height: int, width: int) -> None:
    rows, columns = (height + 1) // 2, (width + 1) // 2
    plane, y, x = _own_tile(rows, columns)
    means = _interpolated(images + plane * height * width, 2 * y + 0.5, 2 * x + 0.5, height, width)
    tl.store(out + plane * rows * columns + (y * columns + x), means, (y < rows) & (x < columns))


def painted(
    sources: list[Tensor], maps: list[float], places: list[int], size: list[int]
) -> Tensor | None:
    canvas = sources[0].new_zeros(*sources[0].shape[:-2], *size)
    for index, source in enumerate(sources):
        mapping = maps[6 * index : 6 * index + 6]
        top, left, height, width = places[4 * index : 4 * index + 4]
        is_inside = 0 <= top <= size[0] - height and 0 <= left <= size[1] - width
        if not is_inside or source.dtype != torch.uint8:
            return None
        sizes = *source.shape[-2:], *size, top, left, height, width
        _paint[_tiles(source, height, width)](source.contiguous(), canvas, *sizes, *mapping)
    return canvas


@kernel
def _paint(
    source: tl.tensor, canvas: tl.tensor,
    source_height: int, source_width: int, canvas_height: int, canvas_width: int,
    top: int, left: int, height: int, width: int,
    x_across: tl.tensor, x_down: tl.tensor, x_shift: tl.tensor,
    y_across: tl.tensor, y_down: tl.tensor, y_shift: tl.tensor,
) -> None:  # fmt: skip
    plane, row, column = _own_tile(height, width)
    x = x_across * (column + 0.5) + (x_down * (row + 0.5) + x_shift - 0.5)
    y = y_across * (column + 0.5) + (y_down * (row + 0.5) + y_shift - 0.5)
    source += plane * source_height * source_width
    canvas += (plane * canvas_height + top) * canvas_width + left
    samples = _interpolated(source, y, x, source_height, source_width)
    tl.store(canvas + (row * canvas_width + column), samples, (row < height) & (column < width))
