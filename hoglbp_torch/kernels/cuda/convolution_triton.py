"""A layer of the detector's network: convolution, bias and ReLU in one pass over memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hoglbp_torch.kernels.cuda.triton_jit import kernel, own_items, programs, store_rows, unravelled
from hoglbp_torch.kernels.dispatch import fits

_SUMS_A_PROGRAM = 4096
_LEAST_SIDE = 16  # of a product on tensor cores


def rectified_convolution(
    maps: Tensor, filters: Tensor, bias: Tensor, stride: int, dilation: int
) -> Tensor | None:
    count, height, width, inputs = maps.shape
    side, units = len(filters), filters.shape[3]
    is_usual = maps.dtype == torch.float32 and side % 2 == 1 and units <= 256
    if not (is_usual and fits(filters, side, side, inputs, units) and fits(bias, units)):
        return None
    out = maps.new_empty(count, -(-height // stride), -(-width // stride), units)
    places = out.shape[:3].numel()
    padded_units = max(triton.next_power_of_2(units), _LEAST_SIDE)
    each = max(min(_SUMS_A_PROGRAM // padded_units, 128), 64)
    chunk = 32 if inputs % 32 == 0 else _LEAST_SIDE
    tensors = maps.contiguous(), filters.contiguous(), bias.contiguous(), out
    shape = inputs, units, side, chunk, padded_units, each
    _convolve[programs(places, each)](*tensors, places, height, width, stride, dilation, *shape)
    return out


@kernel
def _convolve(
    maps: tl.tensor, filters: tl.tensor, bias: tl.tensor, out: tl.tensor,
    places: int, height: int, width: int, stride: int, dilation: int,
    INPUTS: tl.constexpr, UNITS: tl.constexpr, SIDE: tl.constexpr,
    CHUNK: tl.constexpr, PADDED_UNITS: tl.constexpr, EACH: tl.constexpr,
) -> None:  # fmt: skip
    """A sum of matrix products: one for each place of the filter, and each chunk of the inputs."""
    CHUNKS: tl.constexpr = (INPUTS + CHUNK - 1) // CHUNK
    place = own_items(places, EACH)
    image, row, column = unravelled(place, tl.cdiv(height, stride), tl.cdiv(width, stride))
    centres = maps + ((image * height + row * stride) * width + column * stride) * INPUTS
    unit = tl.arange(0, PADDED_UNITS)[None, :]

    sums = tl.zeros((EACH, PADDED_UNITS), tl.float32)
    for part in range(SIDE * SIDE * CHUNKS):
        tap, channel = part // CHUNKS, part % CHUNKS * CHUNK + tl.arange(0, CHUNK)
        down, across = (tap // SIDE - SIDE // 2) * dilation, (tap % SIDE - SIDE // 2) * dilation
        y, x = row * stride + down, column * stride + across
        is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        pointers = centres[:, None] + ((down * width + across) * INPUTS + channel[None, :])
        values = tl.load(pointers, is_inside[:, None] & (channel[None, :] < INPUTS), 0)
        pointers = filters + (tap * INPUTS + channel[:, None]) * UNITS + unit
        weights = tl.load(pointers, (channel[:, None] < INPUTS) & (unit < UNITS), 0)
        # Three products of ten bits each are as exact as the CPU's one.
        sums = tl.dot(values, weights, sums, input_precision="tf32x3")
    sums += tl.load(bias + unit, unit < UNITS, 0)
    store_rows(out, place, tl.maximum(sums, 0), UNITS)
