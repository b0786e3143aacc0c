"""The perceptron's rules for a block of samples. `learners/epochs.py` explains the method."""

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.kernels.jit import kernel


@kernel(maths="reordered")
def apply_rules(
    sums: NDArray,
    overlaps: NDArray,
    labels: NDArray,
    w: NDArray,
    b: NDArray,
    a: float,
    steps: NDArray,
) -> float:
    """Learn from a block of samples in order, and return their sum of |err|.

    Args:
        sums: samples x hidden, each unit's input under W as it was before this block.
        overlaps: samples x samples, `x · x'` with the bias input included.
        labels: samples x outputs.
        w: outputs x hidden, the second layer, updated in place.
        b: its biases, updated in place.
        a: the learning rate.
        steps: samples x hidden, filled with `a * d_j`.
    """
    units, error = sums.shape[1], 0.0
    for i in range(len(sums)):
        hidden, d = np.maximum(sums[i], 0), np.zeros_like(sums[i])
        for o in range(len(w)):
            activation = b[o]
            for j in range(units):
                activation += w[o, j] * hidden[j]
            out = 1 / (1 + np.exp(-np.float64(activation)))

            err = labels[i, o] - out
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
