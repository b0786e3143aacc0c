"""The perceptron's rules for a block of samples. `learners/epochs.py` explains the method.

Each sample must wait for the one before, so one program takes them all, and its threads share the
hidden units. The second layer and the next few samples' sums stay in registers.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hoglbp_torch.kernels.cuda.triton_jit import kernel

_GROUP = tl.constexpr(16)  # samples in registers
_UNITS_A_WARP = 128
_MOST_WARPS = 16
_MOST_WEIGHTS = 2**15


def apply_rules(
    sums: Tensor, overlaps: Tensor, targets: Tensor, w: Tensor, b: Tensor, a: float, steps: Tensor
) -> Tensor | None:
    outputs, units = w.shape
    padded_outputs = triton.next_power_of_2(outputs)
    padded_units = max(triton.next_power_of_2(units), _UNITS_A_WARP)
    warps = padded_units // _UNITS_A_WARP
    is_small = warps <= _MOST_WARPS and padded_outputs * padded_units <= _MOST_WEIGHTS
    if sums.dtype != torch.float32 or not is_small:
        return None
    error = sums.new_empty(())
    tensors = sums.contiguous(), overlaps.contiguous(), targets.contiguous(), w, b, steps, error
    shape = outputs, units, padded_outputs, padded_units
    _learn[(1,)](*tensors, float(a), len(sums), *shape, num_warps=warps)
    return error


@kernel
def _learn(
    sums: tl.tensor, overlaps: tl.tensor, targets: tl.tensor, w: tl.tensor, b: tl.tensor,
    steps: tl.tensor, error: tl.tensor, a: tl.tensor, samples: int,
    OUTPUTS: tl.constexpr, UNITS: tl.constexpr,
    PADDED_OUTPUTS: tl.constexpr, PADDED_UNITS: tl.constexpr,
) -> None:  # fmt: skip
    output, unit = tl.arange(0, PADDED_OUTPUTS)[:, None], tl.arange(0, PADDED_UNITS)[None, :]
    is_output, is_unit = output < OUTPUTS, unit < UNITS
    weights = tl.load(w + output * UNITS + unit, is_output & is_unit, 0)
    biases = tl.load(b + output, is_output, 0)
    errors = tl.zeros_like(biases)

    for first in range(0, samples, _GROUP):
        # A group's sums first get the steps of all the samples before it.
        queue = ()
        for k in tl.static_range(_GROUP):
            queue += (
                tl.load(sums + (first + k) * UNITS + unit, is_unit & (first + k < samples), 0),
            )
        for earlier in tl.range(first, loop_unroll_factor=4):
            step = tl.load(steps + earlier * UNITS + unit, is_unit, 0)
            updated = ()
            for k in tl.static_range(_GROUP):
                overlap = tl.load(overlaps + earlier * samples + first + k, first + k < samples)
                updated += (queue[k] + overlap * step,)
            queue = updated

        for i in range(first, tl.minimum(first + _GROUP, samples)):
            # These loads are on their way while the threads add up the output.
            target = tl.load(targets + i * OUTPUTS + output, is_output, 0)
            later = ()
            for k in tl.static_range(1, _GROUP):
                later += (tl.load(overlaps + i * samples + i + k, i + k < samples),)

            hidden = tl.maximum(queue[0], 0)
            out = tl.sigmoid(tl.sum(weights * hidden, 1, keep_dims=True) + biases)
            err = tl.where(is_output, target - out, 0)
            a_d_out = a * err * out * (1 - out)
            step = tl.where(hidden > 0, tl.sum(weights * a_d_out, 0, keep_dims=True), 0)
            weights += a_d_out * hidden
            biases += a_d_out
            errors += tl.abs(err)
            tl.store(steps + i * UNITS + unit, step, is_unit)

            moved_up = ()
            for k in tl.static_range(1, _GROUP):
                moved_up += (queue[k] + later[k - 1] * step,)
            queue = moved_up + (step,)  # noqa: RUF005  # nothing reads the last place again
        tl.debug_barrier()  # the next group loads these steps

    tl.store(w + output * UNITS + unit, weights, is_output & is_unit)
    tl.store(b + output, biases, is_output)
    tl.store(error, tl.sum(errors))
