"""Muon (Jordan et al. 2024): momentum whose step is made nearly orthogonal.

It trains a small network's hidden layers in far fewer steps than Adam. Torch's own works in
bfloat16, which most CPUs do slowly. And the first use of any `torch.optim.Optimizer` imports
torch's compiler, which takes a second.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # a polynomial that takes singular values towards 1
_ITERATIONS = 4
_ADAM_SHARE = 1 / 6  # of the learning rate


class Muon:
    """Muon for the `matrices`, whose last axis is their units, and Adam for the `others`.

    All its state is in tensors that change in place, so a CUDA graph may replay its steps.
    """

    def __init__(
        self, matrices: Sequence[Tensor], others: Sequence[Tensor], weight_decay: float
    ) -> None:
        self.matrices, self.others, self.weight_decay = list(matrices), list(others), weight_decay
        self.momenta = [torch.zeros_like(each) for each in matrices]
        self.means = [torch.zeros_like(each) for each in others]
        self.squares = [torch.zeros_like(each) for each in others]
        self.step_counts = [each.new_zeros(()) for each in others]

        # The matrices' Gram matrices are padded to one size, and so worked on as one batch.
        units = max(each.shape[-1] for each in matrices)
        self.grams = matrices[0].new_zeros(len(matrices), units, units)
        self.identity = torch.eye(units).to(self.grams)

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        """Follow the weights' gradients at this learning rate, and then drop those."""
        self._step_matrices(rate)
        adam(
            self.others,
            _taken_gradients(self.others),
            self.means,
            self.squares,
            max_exp_avg_sqs=[],
            state_steps=self.step_counts,
            fused=True,
            lr=rate * _ADAM_SHARE,
            beta1=0.9,
            beta2=0.99,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )

    def _step_matrices(self, rate: Tensor) -> None:
        gradients = _taken_gradients(self.matrices)
        torch._foreach_lerp_(self.momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_lerp_(gradients, self.momenta, _MOMENTUM)  # Nesterov's look ahead
        directions = [each.flatten(0, -2) for each in gradients]
        for direction, gram in zip(directions, self.grams, strict=True):
            units = direction.shape[1]
            torch.mm(direction.T, direction, out=gram[:units, :units])

        factors = self._orthogonalisers() * -rate
        torch._foreach_mul_(self.matrices, 1 - rate * self.weight_decay)
        for matrix, direction, factor in zip(self.matrices, directions, factors, strict=True):
            units = direction.shape[1]
            matrix.view_as(direction).addmm_(direction, factor[:units, :units])

    def _orthogonalisers(self) -> Tensor:
        """For each Gram matrix XᵀX, the Q for which all singular values of XQ are about 1.

        A Newton-Schulz step multiplies X by a polynomial of XᵀX. So the steps can be taken on the
        small Gram matrix alone, and their product applied to the tall X once.
        """
        constant, linear, square = _NEWTON_SCHULZ
        squared_norms = self.grams.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-14
        grams = self.grams / squared_norms

        def polynomial(grams: Tensor) -> Tensor:
            terms = torch.baddbmm(grams, grams, grams, beta=linear, alpha=square)
            return terms.add_(self.identity, alpha=constant)

        product = factor = polynomial(grams)
        for _ in range(_ITERATIONS - 1):
            grams = factor @ grams @ factor
            factor = polynomial(grams)
            product = product @ factor
        return product * squared_norms.rsqrt()


def _taken_gradients(weights: list[Tensor]) -> list[Tensor]:
    gradients = [each.grad for each in weights if each.grad is not None]
    for each in weights:
        each.grad = None
    return gradients
