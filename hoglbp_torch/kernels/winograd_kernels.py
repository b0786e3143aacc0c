"""A 3 x 3 convolution and its gradients by Winograd's method (Lavin and Gray 2016), for training.

A patch of 6 x 6 places gives the sums of its middle 4 x 4. Once the patches and the filters are
transformed, that takes 36 products for each pair of channels, where the direct way takes 144.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import f32, inline, kernel
from hoglbp_torch.kernels.simd import load, store, zeros
from hoglbp_torch.kernels.threads import spread

_PATCH, _MIDDLE = 6, 4
_LANES = 8
_LEAST_CHANNELS = 40  # with fewer, the transforms cost all that is saved

# The paper's F(4, 3): its Bᵀ, its G, and its A with a column of zeros for each of a patch's edges.
_INPUTS = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    f32,
)
_FILTERS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUTS = np.array(
    [
        [0, 1, 0, 0, 0, 0],
        [0, 1, 1, 1, 1, 0],
        [0, 1, -1, 1, -1, 0],
        [0, 1, 2, 4, 8, 0],
        [0, 1, -2, 4, -8, 0],
        [0, 0, 0, 0, 1, 0],
    ],
    f32,
)
_BOTH_AXES = torch.from_numpy(np.kron(_FILTERS, _FILTERS).astype(f32))


class _Grid(NamedTuple):
    starts: NDArray  # the first row of each row of patches, and likewise for the columns
    step: int  # from one of a patch's places to the next


def convolution(maps: Tensor, filters: Tensor, stride: int, dilation: int) -> Tensor | None:
    """From N x side x side x inputs maps and 3 x 3 x inputs x units filters, with zero padding."""
    side, (inputs, units) = maps.shape[1], filters.shape[2:]
    is_square = fits(maps, None, side, side, inputs) and fits(filters, 3, 3, inputs, units)
    is_wide = min(inputs, units) >= _LEAST_CHANNELS and inputs % _LANES == units % _LANES == 0
    if not (is_square and is_wide and stride == 1):
        return None
    # A dilated filter sees interleaved grids, and each is cut into patches of its own.
    places = np.arange(side)
    starts = places[places // dilation % _MIDDLE == 0] - dilation
    weights = (_BOTH_AXES @ filters.view(9, -1)).view(-1, inputs, units)
    return _Convolution.apply(maps, weights, _Grid(starts, dilation))


class _Convolution(torch.autograd.Function):
    """`_to_tiles` and `_from_tiles` are each other's adjoints, so they serve both ways."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weights: Tensor, grid: _Grid) -> Tensor:
        tiles = _to_tiles(maps, _INPUTS, grid)
        context.save_for_backward(tiles, weights)
        context.grid = grid
        return _from_tiles(tiles @ weights, _OUTPUTS, grid, maps.shape)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        tiles, weights = context.saved_tensors
        errors = _to_tiles(gradient, _OUTPUTS, context.grid)
        of_maps = _from_tiles(errors @ weights.mT, _INPUTS, context.grid, gradient.shape)
        return of_maps, tiles.mT @ errors, None


def _to_tiles(maps: Tensor, matrix: NDArray, grid: _Grid) -> Tensor:
    """36 x patches x channels: M P Mᵀ for each patch P."""
    tiles = new_output(_PATCH**2, len(maps) * len(grid.starts) ** 2, maps.shape[3])
    arguments = maps.detach().contiguous().numpy(), tiles, matrix, *grid
    spread(_gathering_kernel, len(maps), maps.numel(), *arguments)
    return torch.from_numpy(tiles)


def _from_tiles(tiles: Tensor, matrix: NDArray, grid: _Grid, shape: torch.Size) -> Tensor:
    """Maps in which Mᵀ T M is added to the patch of each tile T."""
    maps = new_output(*shape[:3], tiles.shape[2])
    arguments = maps, tiles.contiguous().numpy(), matrix.T.copy(), *grid
    spread(_scattering_kernel, len(maps), maps.size, *arguments)
    return torch.from_numpy(maps)


@inline
def _transform(matrix: NDArray, source: tuple, target: tuple, channels: int) -> None:
    """Multiply six places by the matrix. Each side is an array, a first offset and a step."""
    values, first, step = source
    results, first_result, result_step = target
    for lane in range(0, channels, _LANES):
        here = first + lane
        a, b = load(values, here, _LANES), load(values, here + step, _LANES)
        c, d = load(values, here + 2 * step, _LANES), load(values, here + 3 * step, _LANES)
        e, f = load(values, here + 4 * step, _LANES), load(values, here + 5 * step, _LANES)
        for row in range(_PATCH):
            near = a * matrix[row, 0] + b * matrix[row, 1] + c * matrix[row, 2]
            far = d * matrix[row, 3] + e * matrix[row, 4] + f * matrix[row, 5]
            store(results, first_result + row * result_step + lane, near + far)


@kernel()
def _gathering_kernel(
    maps: NDArray,
    tiles: NDArray,
    matrix: NDArray,
    starts: NDArray,
    step: int,
    start: int,
    stop: int,
) -> None:
    side, channels = maps.shape[2:]
    line, plane = _PATCH * channels, tiles[0].size
    patch, half_done = np.empty(_PATCH * line, f32), np.empty(_PATCH * line, f32)
    for number in range(start * len(starts) ** 2, stop * len(starts) ** 2):
        n, cell = divmod(number, len(starts) ** 2)
        top, left = starts[cell // len(starts)], starts[cell % len(starts)]
        for place in range(_PATCH**2):
            y, x = top + place // _PATCH * step, left + place % _PATCH * step
            is_inside = 0 <= y < side and 0 <= x < side
            origin = ((n * side + y) * side + x) * channels
            for lane in range(0, channels, _LANES):
                values = load(maps, origin + lane, _LANES) if is_inside else zeros(_LANES)
                store(patch, place * channels + lane, values)

        _transform(matrix, (patch, 0, line), (half_done, 0, line), line)  # down all the columns
        for row in range(_PATCH):
            target = tiles, row * _PATCH * plane + number * channels, plane
            _transform(matrix, (half_done, row * line, channels), target, channels)


@kernel()
def _scattering_kernel(
    maps: NDArray,
    tiles: NDArray,
    matrix: NDArray,
    starts: NDArray,
    step: int,
    start: int,
    stop: int,
) -> None:
    side, channels = maps.shape[2:]
    line, plane = _PATCH * channels, tiles[0].size
    patch, half_done = np.empty(_PATCH * line, f32), np.empty(_PATCH * line, f32)
    maps[start:stop] = 0
    for number in range(start * len(starts) ** 2, stop * len(starts) ** 2):
        for row in range(_PATCH):
            source = tiles, row * _PATCH * plane + number * channels, plane
            _transform(matrix, source, (half_done, row * line, channels), channels)
        _transform(matrix, (half_done, 0, line), (patch, 0, line), line)

        n, cell = divmod(number, len(starts) ** 2)
        top, left = starts[cell // len(starts)], starts[cell % len(starts)]
        for place in range(_PATCH**2):
            y, x = top + place // _PATCH * step, left + place % _PATCH * step
            if 0 <= y < side and 0 <= x < side:
                origin = ((n * side + y) * side + x) * channels
                for lane in range(0, channels, _LANES):
                    values = load(patch, place * channels + lane, _LANES)
                    store(maps, origin + lane, load(maps, origin + lane, _LANES) + values)
