"""A linear support vector machine with the squared hinge loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import has_settled
from hoglbp_torch.core.settings import Count, Positive, checked
from hoglbp_torch.learners.learner import Learner, Sizes, check_samples


class LinearSVM(Learner):
    """Gives N x outputs margins: one output for two classes, or one for each against the rest.

    Each output minimises `½ (|w|² + b²) + C Σ max(0, 1 - y (w·x + b))²`, as in LIBLINEAR.

    Args:
        C: the cost of a mistake. Higher fits the training samples more closely.
    """

    weight: Tensor
    bias: Tensor

    @checked
    def __init__(self, inputs: Count, outputs: Count = 1, C: Positive = 1.0) -> None:
        super().__init__()
        self.C = C
        self.register_buffer("weight", torch.zeros(outputs, inputs))
        self.register_buffer("bias", torch.zeros(outputs))

    @classmethod
    def build(cls, sizes: Sizes, seed: int, **settings: Any) -> Self:
        return cls(sizes.inputs, sizes.outputs, **settings)

    def forward(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.weight, self.bias)

    def scores(self, vectors: Tensor) -> Tensor:
        """`sigmoid(2 x margin)`."""
        return (2 * self(vectors)).sigmoid()

    def fit(self, vectors: Tensor, labels: Tensor, weights: Tensor | None = None) -> Self:
        """Learn from N vectors and labels: 0 or 1 for one output, or else the class's number.

        Args:
            weights: each sample's C is multiplied by its own.
        """
        outputs = len(self.weight)
        classes = max(outputs, 2)
        vectors, labels = check_samples(vectors, labels, self.weight, classes)
        signs = 2 * functional.one_hot(labels, classes)[:, -outputs:] - 1
        if weights is not None:
            signs = signs * weights[:, None]
        return self.fit_signs(vectors, signs.to(vectors))

    @torch.no_grad()
    def fit_signs(self, vectors: Tensor, signs: Tensor, tolerance: float = 1e-4) -> Self:
        """Newton's method from the current weights, for all outputs at once.

        `signs` is N x outputs: above 0 for a positive, below 0 for a negative, and 0 to leave a
        sample out. Its size multiplies that sample's C. Training stops when a step lowers no
        output's objective by the share `tolerance`. After Keerthi and DeCoste (2005).
        """
        y = signs.sign().T  # outputs x N
        cost = 2 * self.C * signs.abs().T
        w = torch.cat([self.weight, self.bias[:, None]], dim=1)
        slack = 1 - y * _margins(w, vectors)
        objective = torch.full_like(w[:, :1], torch.inf)
        length = torch.ones_like(objective)
        for number in range(200):
            curvature = cost * (slack > 0)
            before, objective = objective, _dot(w, w) + _dot(curvature, slack * slack)
            # A step that was cut short ran into new samples, so its small gain proves little.
            least_gain = tolerance * objective * length.clamp(1e-2, 1) ** 2
            if has_settled(before - objective <= least_gain, number):
                break

            # Only samples inside the margin shape the step, and they are soon few.
            inside = curvature.any(dim=0)
            rows = inside if vectors.is_cpu and 2 * inside.sum() < len(vectors) else slice(None)
            x, c = vectors[rows], curvature[:, rows]
            downhill = _weighted_sum(c * (y * slack)[:, rows], x) - w
            step = _conjugate_gradients(partial(_hessian_times, x, c), downhill)

            gain = y * _margins(step, vectors)
            length = _best_length(w, step, slack, gain, cost)
            w = w + length * step
            slack = slack - length * gain
        self.weight.copy_(w[:, :-1])
        self.bias.copy_(w[:, -1])
        return self


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=1, keepdim=True)


def _margins(w: Tensor, vectors: Tensor) -> Tensor:
    return functional.linear(vectors, w[:, :-1].contiguous(), w[:, -1]).T


def _weighted_sum(weights: Tensor, vectors: Tensor) -> Tensor:
    """The last column is the sum for the bias, whose input is always 1."""
    return torch.cat([weights @ vectors, weights.sum(dim=1, keepdim=True)], dim=1)


def _hessian_times(vectors: Tensor, curvature: Tensor, v: Tensor) -> Tensor:
    return v + _weighted_sum(curvature * _margins(v, vectors), vectors)


def _conjugate_gradients(times: Callable[[Tensor], Tensor], target: Tensor) -> Tensor:
    """Solve each row of `times(x) = target`, until a tenth of the residual is left."""
    x = torch.zeros_like(target)
    residual = direction = target
    size = start = _dot(target, target)
    for number in range(100):
        product = times(direction)
        length = size / _dot(direction, product).clamp(min=1e-30)
        x, residual = x + length * direction, residual - length * product
        before, size = size, _dot(residual, residual)
        if has_settled(size <= 0.01 * start, number):
            break
        direction = residual + size / before.clamp(min=1e-30) * direction
    return x


def _best_length(w: Tensor, step: Tensor, slack: Tensor, gain: Tensor, cost: Tensor) -> Tensor:
    """How far to go along a step. Newton's method finds it, or bisection if that overshoots."""
    length = torch.ones_like(w[:, :1])
    along, squared = _dot(w, step), _dot(step, step)
    low, high = torch.zeros_like(length), torch.full_like(length, torch.inf)
    for number in range(16):
        left = slack - length * gain
        pull = cost * (left > 0) * gain
        slope = along + length * squared - _dot(pull, left)
        low, high = low.where(slope > 0, length), high.where(slope <= 0, length)
        guess = length - slope / (squared + _dot(pull, gain)).clamp(min=1e-30)
        if has_settled((guess - length).abs() <= 1e-3 * length, number):
            break
        length = guess.where((low <= guess) & (guess <= high), (low + high) / 2)
    return length
