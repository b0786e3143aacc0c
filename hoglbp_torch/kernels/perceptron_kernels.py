"""The perceptron's rules for a block of samples. `learners/epochs.py` explains the method."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.kernels.jit import kernel


def apply_rules(
    sums: Tensor, overlaps: Tensor, targets: Tensor, w: Tensor, b: Tensor, a: float, steps: Tensor
) -> NDArray:
    block = sums.numpy().copy(), overlaps.contiguous().numpy(), targets.contiguous().numpy()
    return np.array(_rules_kernel(block, w.numpy(), b.numpy(), a, steps.numpy()), block[0].dtype)


@kernel(maths="reordered")
def _rules_kernel(block: tuple, w: NDArray, b: NDArray, a: float, steps: NDArray) -> float:
    sums, overlaps, targets = block
    units = sums.shape[1]
    error = 0.0
    for i in range(len(sums)):
        hidden = np.maximum(sums[i], 0)
        d = np.zeros_like(sums[i])
        for o in range(len(w)):
            activation = b[o]
            for j in range(units):
                activation += w[o, j] * hidden[j]
            out = 1 / (1 + np.exp(-np.float64(activation)))

            err = targets[i, o] - out
            d_out = err * out * (1 - out)
            for j in range(units):
                d[j] += (sums[i, j] > 0) * w[o, j] * d_out
                w[o, j] += a * hidden[j] * d_out
            b[o] += a * d_out
            error += abs(err)

        for j in range(units):
            # Steps too small to move any weight would slow every product down as denormals.
            steps[i, j] = a * d[j] if abs(d[j]) > 1e-25 else 0
        for later in range(i + 1, len(sums)):
            overlap = overlaps[i, later]
            for j in range(units):
                sums[later, j] += overlap * steps[i, j]
    return error
