"""A small convolution on maps whose channels lie side by side.

Torch's own is as fast, but compiles itself anew for each size of image, which costs more than the
work on a photo.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import carray, types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.dispatch import fits, new_output
from hoglbp_torch.kernels.jit import at, callback
from hoglbp_torch.kernels.simd import load, store
from hoglbp_torch.kernels.threads import spread_callback

_PLACES = 6  # neighbours that are worked out together, since they share their weights
# The sums of so many units at all those places must stay in the processor's registers.
_MOST_LANES = 64 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16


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
    out = new_output(count, -(-height // stride), -(-width // stride), units)
    tensors = maps.contiguous(), filters.contiguous(), bias.contiguous(), torch.from_numpy(out)
    addresses = [tensor.data_ptr() for tensor in tensors]
    sizes = height, width, inputs, *out.shape[1:], side, stride, dilation

    # The units go in runs of 64, 32 and so on, since LLVM is slow with vectors of other lengths.
    done = 0
    lanes = _MOST_LANES
    while done < units:
        run = (units - done) // lanes * lanes
        if run:
            job = *addresses, *sizes, done, done + run
            spread_callback(_convolution_kernel(lanes), count * out.shape[1], job)
        done += run
        lanes //= 2
    return out


@intrinsic
def _floats_at(_: Any, address: Any) -> Any:
    """In a kernel, a pointer to the float32 values at this address."""
    pointer = types.CPointer(types.float32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(address), emit


@cache
def _convolution_kernel(lanes: int) -> Any:
    """A kernel that works out `lanes` units at a time, for the output rows in a range."""

    @callback(lanes)
    def convolve(start: int, stop: int, job: Any) -> None:
        height, width, inputs, rows, columns, units = job[4], job[5], job[6], job[7], job[8], job[9]
        side, stride, dilation, first_unit, last_unit = job[10], job[11], job[12], job[13], job[14]
        images = (stop + rows - 1) // rows
        source = carray(_floats_at(job[0]), images * height * width * inputs)
        filters = carray(_floats_at(job[1]), side * side * inputs * units)
        bias = carray(_floats_at(job[2]), units)
        out = carray(_floats_at(job[3]), stop * columns * units)

        pad = side // 2 * dilation
        length = ((columns + _PLACES) * stride + 2 * pad) * inputs
        lines = np.zeros(side * length, np.float32)  # the rows under the filter, padded with zeros
        apart = at(stride * inputs)  # from one place's inputs to the next one's

        for band in range(start, stop):
            image, row = divmod(band, rows)
            for y in range(side):
                wanted = row * stride + y * dilation - pad
                inside = 0 <= wanted < height
                to = at(y * length + pad * inputs)
                origin = at((image * height + (wanted if inside else 0)) * width * inputs)
                for i in range(at(width * inputs)):
                    lines[to + i] = source[origin + i] if inside else np.float32(0)

            for column in range(0, columns, _PLACES):
                for unit in range(first_unit, last_unit, lanes):
                    a = b = c = d = e = f = load(bias, unit, lanes)  # each place's sums
                    for tap in range(side * side):
                        y, x = divmod(tap, side)
                        first = at(y * length + (column * stride + x * dilation) * inputs)
                        offset = at(tap * inputs * units + unit)
                        for i in range(at(inputs)):
                            weights = load(filters, offset + i * at(units), lanes)
                            here = first + i
                            a = a + weights * lines[here]
                            b = b + weights * lines[here + apart]
                            c = c + weights * lines[here + at(2) * apart]
                            d = d + weights * lines[here + at(3) * apart]
                            e = e + weights * lines[here + at(4) * apart]
                            f = f + weights * lines[here + at(5) * apart]

                    sums = a, b, c, d, e, f
                    target = (band * columns + column) * units + unit
                    for place in range(min(_PLACES, columns - column)):
                        store(out, target + place * units, max(sums[place], 0.0))

    return convolve
