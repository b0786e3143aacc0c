"""A small convolution on maps whose channels lie side by side.

Torch's own is as fast, but compiles itself anew for each size of image, which costs more than the
work on a photo.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import carray
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels import winograd_kernels
from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import at, callback
from hoglbp_torch.kernels.product_steps import ROWS, add_product, floats_at, lanes_for
from hoglbp_torch.kernels.simd import load, store
from hoglbp_torch.kernels.threads import spread_callback

_WINOGRAD_PLACES = 160  # in smaller maps, transforming the filters costs more than is saved


def rectified_convolution(
    maps: Tensor, filters: Tensor, bias: Tensor, stride: int, dilation: int
) -> NDArray | None:
    side, _, inputs, units = filters.shape
    if not (fits(maps, None, None, None, inputs) and fits(filters, side, side, inputs, units)):
        return None
    is_supported = units % 8 == 0 and side % 2 == 1 and min(stride, dilation) >= 1
    if not (is_supported and fits(bias, units) and maps.numel()):
        return None
    count, height, width, _ = maps.shape
    if height * width >= _WINOGRAD_PLACES and winograd_kernels.suits(maps, filters, stride):
        return winograd_kernels.convolve(maps, filters, bias, dilation)
    out = new_output(count, -(-height // stride), -(-width // stride), units)
    tensors = maps.contiguous(), filters.contiguous(), bias.contiguous(), torch.from_numpy(out)
    addresses = [tensor.data_ptr() for tensor in tensors]
    sizes = height, width, inputs, *out.shape[1:], side, stride, dilation
    spread_callback(
        _convolution_kernel(lanes_for(units)), count * out.shape[1], (*addresses, *sizes)
    )
    return out


@cache
def _convolution_kernel(lanes: int) -> Any:
    """A kernel that works out `lanes` units at a time, for the output rows in a range."""

    @callback(lanes)
    def convolve(start: int, stop: int, job: Any) -> None:
        height, width, inputs, rows, columns, units = job[4], job[5], job[6], job[7], job[8], job[9]
        side, stride, dilation = job[10], job[11], job[12]
        images = (stop + rows - 1) // rows
        source = carray(floats_at(job[0]), images * height * width * inputs)
        filters = carray(floats_at(job[1]), side * side * inputs * units)
        bias = carray(floats_at(job[2]), units)
        out = carray(floats_at(job[3]), stop * columns * units)

        pad = side // 2 * dilation
        length = ((columns + ROWS) * stride + 2 * pad) * inputs
        lines = np.zeros(side * length, np.float32)  # the rows under the filter, padded with zeros
        apart = stride * inputs  # from one place's inputs to the next one's

        for band in range(start, stop):
            image, row = divmod(band, rows)
            for y in range(side):
                wanted = row * stride + y * dilation - pad
                inside = 0 <= wanted < height
                to = at(y * length + pad * inputs)
                origin = at((image * height + (wanted if inside else 0)) * width * inputs)
                for i in range(at(width * inputs)):
                    lines[to + i] = source[origin + i] if inside else np.float32(0)

            for column in range(0, columns, ROWS):
                for unit in range(0, units, lanes):
                    biases = load(bias, unit, lanes)
                    sums = biases, biases, biases, biases, biases, biases  # for each place
                    for tap in range(side * side):
                        y, x = divmod(tap, side)
                        left = y * length + (column * stride + x * dilation) * inputs, apart, 1
                        right = tap * inputs * units + unit, units
                        sums = add_product(sums, lines, left, filters, right, inputs, lanes)

                    target = (band * columns + column) * units + unit
                    for place in range(min(ROWS, columns - column)):
                        store(out, target + place * units, max(sums[place], 0.0))

    return convolve
