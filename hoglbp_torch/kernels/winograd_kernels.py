"""A 3 x 3 convolution and its gradients by Winograd's method (Lavin and Gray 2016).

A patch of 6 x 6 places gives the sums of its middle 4 x 4. Once the patches and the filters are
transformed, that takes 36 products for each pair of channels, where the direct way takes 144.
A few patches go through all the steps together, so their transforms never leave the cache.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import carray
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import at, callback, f32, inline, kernel
from hoglbp_torch.kernels.product_steps import ROWS, add_product, floats_at, lanes_for
from hoglbp_torch.kernels.simd import load, store, zeros
from hoglbp_torch.kernels.threads import spread_callback

_PATCH, _MIDDLE = 6, 4
_PLACES = _PATCH**2
_LANES = 8  # channels that are transformed at a time
_PAIRS = 16  # pairs of channels whose filters are transformed at a time
_BLOCK = 2 * ROWS  # patches that share each load of the filters
_LONG_BLOCK = 32  # patches that are added to the filters' gradient at a time
_LEAST_CHANNELS = 24  # with fewer, the transforms cost all that is saved

# The paper's G, for both axes at once.
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_FILTER_TRANSFORM = np.kron(_G, _G).astype(f32)


def suits(maps: Tensor, filters: Tensor, stride: int) -> bool:
    """Whether this method takes these N x H x W x inputs maps and their filters."""
    inputs, units = filters.shape[2:]
    is_wide = min(inputs, units) >= _LEAST_CHANNELS and inputs % _LANES == units % _LANES == 0
    are_sound = fits(maps, None, None, None, inputs) and fits(filters, 3, 3, inputs, units)
    return is_wide and are_sound and stride == 1


def convolution(maps: Tensor, filters: Tensor, stride: int, dilation: int) -> Tensor | None:
    """The sums, with zero padding. Gradients flow back through them."""
    return _Convolution.apply(maps, filters, dilation) if suits(maps, filters, stride) else None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, filters: Tensor, dilation: int) -> Tensor:
        context.save_for_backward(maps, filters)
        context.dilation = dilation
        return torch.from_numpy(convolve(maps, filters, None, dilation))

    @staticmethod
    def backward(context: Any, errors: Tensor) -> tuple[Tensor, Tensor, None]:
        maps, filters = context.saved_tensors
        errors = errors.contiguous()
        of_maps = convolve(errors, filters.flip(0, 1).mT, None, context.dilation)
        return torch.from_numpy(of_maps), _filter_gradient(maps, errors, context.dilation), None


def convolve(maps: Tensor, filters: Tensor, bias: Tensor | None, dilation: int) -> NDArray:
    """The sums. With a `bias`, that is added, and the result goes through a ReLU."""
    units = filters.shape[3]
    weights = new_output(_PLACES, *filters.shape[2:])
    _transform_filters(filters.detach().contiguous().numpy(), weights)
    out = new_output(*maps.shape[:3], units)
    offsets = filters.new_zeros(units) if bias is None else bias.contiguous()
    tensors = maps.contiguous(), torch.from_numpy(out), torch.from_numpy(weights), offsets
    job, patches = _job(tensors, units, dilation)
    spread_callback(_sums_kernel(lanes_for(units)), -(-patches // _BLOCK), [*job, bias is not None])
    return out


def _filter_gradient(maps: Tensor, errors: Tensor, dilation: int) -> Tensor:
    """Each thread adds up its own share of the patches."""
    inputs, units = maps.shape[3], errors.shape[3]
    shares = torch.get_num_threads()
    sums = maps.new_zeros(shares, _PLACES, -(-inputs // ROWS) * ROWS, units)
    tensors = maps.contiguous(), errors, sums, sums
    job, _ = _job(tensors, units, dilation)
    spread_callback(_gradient_kernel(lanes_for(units)), shares, [*job, shares])
    gradient = torch.from_numpy(_FILTER_TRANSFORM).T @ sums.sum(dim=0).flatten(1)
    return gradient.view(3, 3, -1, units)[:, :, :inputs]


def _job(tensors: tuple[Tensor, ...], units: int, dilation: int) -> tuple[list[int], int]:
    """A kernel's arguments, and the number of patches. The first tensor is the maps."""
    count, height, width, inputs = tensors[0].shape
    # A dilated filter sees interleaved grids, and each is cut into patches of its own.
    down, across = (-(-side // (_MIDDLE * dilation)) * dilation for side in (height, width))
    sizes = count, inputs, units, height, width, down, across, dilation
    return [*(each.data_ptr() for each in tensors), *sizes], count * down * across


@kernel()
def _transform_filters(filters: NDArray, out: NDArray) -> None:
    pairs = filters[0, 0].size
    shares, none = _FILTER_TRANSFORM.reshape(-1), zeros(_PAIRS)
    for place in range(0, _PLACES, ROWS):
        for pair in range(0, pairs, _PAIRS):
            sums, left = (none, none, none, none, none, none), (place * 9, 9, 1)
            sums = add_product(sums, shares, left, filters, (pair, pairs), 9, _PAIRS)
            _store_line(out, place * pairs + pair, pairs, sums)


@inline
def _of_inputs(line: tuple) -> tuple:
    """The paper's Bᵀ."""
    a, b, c, d, e, f = line
    even, odd = e - 4 * c, d - 4 * b
    near, far = e - c, 2 * (d - b)
    return 4 * (a - c) + near, even + odd, even - odd, near + far, near - far, 4 * (b - d) + (f - d)


@inline
def _of_outputs(line: tuple) -> tuple:
    """The paper's Aᵀ."""
    a, b, c, d, e, f = line
    near_sum, near_gap, far_sum, far_gap = b + c, b - c, d + e, d - e
    return (
        a + near_sum + far_sum,
        near_gap + 2 * far_gap,
        near_sum + 4 * far_sum,
        near_gap + 8 * far_gap + f,
    )


@inline
def _of_errors(line: tuple) -> tuple:
    """The paper's A, on the middle four."""
    _, a, b, c, d, _ = line
    near_even, near_odd, far_even, far_odd = a + c, b + d, a + 4 * c, 2 * b + 8 * d
    return a, near_even + near_odd, near_even - near_odd, far_even + far_odd, far_even - far_odd, d


@inline
def _load_line(values: NDArray, first: int, step: int) -> tuple:
    return (
        load(values, first, _LANES),
        load(values, first + step, _LANES),
        load(values, first + 2 * step, _LANES),
        load(values, first + 3 * step, _LANES),
        load(values, first + 4 * step, _LANES),
        load(values, first + 5 * step, _LANES),
    )


@inline
def _store_line(values: NDArray, first: int, step: int, line: tuple) -> None:
    for index in range(len(line)):
        store(values, first + index * step, line[index])


@inline
def _corner(patch: int, grid: tuple) -> tuple:
    """A patch's image, and the row and column at which its middle starts."""
    _, _, down, across, dilation = grid
    image, cell = divmod(patch, down * across)
    row, column = divmod(cell, across)
    top = row // dilation * dilation * _MIDDLE + row % dilation
    left = column // dilation * dilation * _MIDDLE + column % dilation
    return image, top, left


@kernel()
def _transform_patches(
    maps: NDArray, grid: tuple, patches: tuple, are_errors: bool, out: NDArray
) -> None:
    """Fill 36 x patches x channels with the transforms of a range of patches."""
    height, width, _, _, dilation = grid
    channels = out.shape[2]
    line, plane = _PATCH * channels, out[0].size
    work = np.empty(_PATCH * line, f32)
    for patch in range(*patches):
        image, top, left = _corner(patch, grid)
        for place in range(_PLACES):
            y, x = top + (place // _PATCH - 1) * dilation, left + (place % _PATCH - 1) * dilation
            is_inside = 0 <= y < height and 0 <= x < width
            origin = ((image * height + y) * width + x) * channels
            for lane in range(0, channels, _LANES):
                values = load(maps, origin + lane, _LANES) if is_inside else zeros(_LANES)
                store(work, place * channels + lane, values)

        for lane in range(0, line, _LANES):  # down each column
            column = _load_line(work, lane, line)
            _store_line(work, lane, line, _of_errors(column) if are_errors else _of_inputs(column))
        for y in range(_PATCH):  # and along each row
            target = y * _PATCH * plane + (patch - patches[0]) * channels
            for lane in range(0, channels, _LANES):
                row = _load_line(work, y * line + lane, channels)
                row = _of_errors(row) if are_errors else _of_inputs(row)
                _store_line(out, target + lane, plane, row)


@kernel()
def _restore_patches(
    products: NDArray, grid: tuple, patches: tuple, bias: NDArray, least: f32, out: NDArray
) -> None:
    """Write the middles of a range of patches, from their 36 x patches x units products."""
    height, width, _, _, dilation = grid
    units = products.shape[2]
    line, plane = _PATCH * units, products[0].size
    work = np.empty(_MIDDLE * line, f32)
    for patch in range(*patches):
        for x in range(_PATCH):
            source = x * plane + (patch - patches[0]) * units
            for lane in range(0, units, _LANES):
                column = _load_line(products, source + lane, _PATCH * plane)
                _store_line(work, x * units + lane, line, _of_outputs(column))

        image, top, left = _corner(patch, grid)
        for y in range(min(_MIDDLE, -((top - height) // dilation))):
            target = ((image * height + top + y * dilation) * width + left) * units
            for lane in range(0, units, _LANES):
                sums = _of_outputs(_load_line(work, y * line + lane, units))
                for x in range(_MIDDLE):
                    if left + x * dilation < width:
                        values = max(sums[x] + load(bias, lane, _LANES), least)
                        store(out, target + x * dilation * units + lane, values)


@cache
def _sums_kernel(lanes: int) -> Any:
    """A kernel for the blocks of patches in a range."""

    @callback(lanes)
    def convolve_blocks(start: int, stop: int, job: Any) -> None:
        count, inputs, units = job[4], job[5], job[6]
        grid = height, width, down, across, _ = job[7], job[8], job[9], job[10], job[11]
        maps = carray(floats_at(job[0]), count * height * width * inputs)
        out = carray(floats_at(job[1]), count * height * width * units)
        weights = carray(floats_at(job[2]), _PLACES * inputs * units)
        bias = carray(floats_at(job[3]), units)
        least = f32(0) if job[12] else f32(-np.inf)

        transformed = np.zeros((_PLACES, _BLOCK, inputs), f32)
        products = np.empty((_PLACES, _BLOCK, units), f32)
        values = transformed.reshape(-1)
        for block in range(start, stop):
            patches = block * _BLOCK, min((block + 1) * _BLOCK, count * down * across)
            _transform_patches(maps, grid, patches, False, transformed)
            for place in range(_PLACES):
                for unit in range(0, units, lanes):
                    for row in range(place * _BLOCK, (place + 1) * _BLOCK, ROWS):
                        none = zeros(lanes)
                        sums = none, none, none, none, none, none
                        left, right = (
                            (row * inputs, inputs, 1),
                            (place * inputs * units + unit, units),
                        )
                        sums = add_product(sums, values, left, weights, right, inputs, lanes)
                        _store_line(products, row * units + unit, units, sums)
            _restore_patches(products, grid, patches, bias, least, out)

    return convolve_blocks


@cache
def _gradient_kernel(lanes: int) -> Any:
    """A kernel that adds each share's products of transformed inputs and errors to its sums."""

    @callback(lanes)
    def correlate_shares(start: int, stop: int, job: Any) -> None:
        count, inputs, units, shares = job[4], job[5], job[6], job[12]
        grid = height, width, down, across, _ = job[7], job[8], job[9], job[10], job[11]
        rows = -(-inputs // ROWS) * ROWS  # those past the inputs get sums that are not used
        maps = carray(floats_at(job[0]), count * height * width * inputs)
        errors = carray(floats_at(job[1]), count * height * width * units)
        out = carray(floats_at(job[2]), shares * _PLACES * rows * units)

        held = _LONG_BLOCK + 1  # with a spare patch for those rows to read
        of_maps = np.zeros((_PLACES, held, inputs), f32)
        of_errors = np.empty((_PLACES, held, units), f32)
        values, total = of_maps.reshape(-1), count * down * across
        for share in range(start, stop):
            last = total * (share + 1) // shares
            for first in range(total * share // shares, last, _LONG_BLOCK):
                depth = min(_LONG_BLOCK, last - first)
                _transform_patches(maps, grid, (first, first + depth), False, of_maps)
                _transform_patches(errors, grid, (first, first + depth), True, of_errors)
                for place in range(_PLACES):
                    for unit in range(0, units, lanes):
                        for row in range(0, rows, ROWS):
                            none = zeros(lanes)
                            sums = none, none, none, none, none, none
                            left = place * held * inputs + row, 1, inputs
                            right = place * held * units + unit, units
                            sums = add_product(sums, values, left, of_errors, right, depth, lanes)
                            target = ((share * _PLACES + place) * rows + row) * units + unit
                            for index in range(ROWS):
                                here = at(target + index * units)
                                store(out, here, load(out, here, lanes) + sums[index])

    return correlate_shares
