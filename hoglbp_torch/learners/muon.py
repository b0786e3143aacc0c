"""Muon (Jordan et al. 2024): momentum whose step is made nearly orthogonal.

It trains a small network's hidden layers in far fewer steps than Adam. Torch's own works in
bfloat16, which most CPUs do slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """For weights whose last axis is their units."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.1)
                direction = _orthogonal(weight.grad.lerp(momentum, 0.9).flatten(0, -2))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.view_as(weight), alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps, which take every singular value to about 1."""
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = x.T @ x
        x = torch.addmm(x, x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), beta=3.4445)
    return x
