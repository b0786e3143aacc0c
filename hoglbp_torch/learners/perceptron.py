"""A two-layer perceptron, trained one sample at a time by hand-written gradient descent."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hoglbp_torch.errors import InputError, require_positive
from hoglbp_torch.learners.checks import check_samples
from hoglbp_torch.learners.deferred import DeferredForBlock, DeferredForRun


@dataclass(frozen=True)
class History:
    """Each epoch's mean of |label - output|, and whether that settled before the epoch limit."""

    errors: list[float]
    converged: bool


class Perceptron(nn.Sequential):
    """`inputs` values, `hidden` ReLU units, and `outputs` sigmoids: one, or one for each class.

    Weights start uniform within ±1/sqrt(a unit's inputs). They are drawn from `seed`, or from
    torch's global generator if that is None.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int = 1, seed: int | None = None) -> None:
        require_positive(inputs=inputs, hidden=hidden, outputs=outputs)
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        super().__init__(
            uniform_layer(inputs, hidden, generator),
            nn.ReLU(),
            uniform_layer(hidden, outputs, generator),
            nn.Sigmoid(),
        )

    def __getitem__(self, index: int | slice) -> Any:
        """As for any `nn.Sequential`, whose own slicing would call this class's constructor."""
        return nn.Sequential(OrderedDict(self.named_children()))[index]

    @torch.no_grad()
    def fit(
        self,
        vectors: Tensor,
        labels: Tensor,
        learning_rate: float = 0.1,
        tolerance: float = 1e-4,
        max_epochs: int = 1000,
        seed: int = 0,
        block: int = 64,
        on_epoch: Callable[[int, float], None] | None = None,
    ) -> History:
        """Train from the current weights, until the mean error changes by less than `tolerance`.

        Args:
            vectors: N x inputs.
            labels: N labels: 0 or 1 for one output, and otherwise the class's number.
            seed: for the order of the samples, which is shuffled in each epoch.
            block: samples between updates of the first layer's matrix. It changes the speed
                and not the result; 1 is the plain loop.
            on_epoch: called with each epoch's number, from 1, and its mean error.
        """
        from hoglbp_torch.learners.rules import apply_rules

        require_positive(learning_rate=learning_rate, max_epochs=max_epochs, block=block)
        first, second = self[0], self[2]
        vectors, labels = check_samples(
            vectors, labels, first.weight, classes=max(second.out_features, 2)
        )
        targets = nn.functional.one_hot(labels.cpu(), max(second.out_features, 2))
        targets = targets[:, -second.out_features :].to(vectors.dtype).contiguous()
        for_run = block > 1 and DeferredForRun.pays(first, len(vectors), max_epochs)
        # The per-sample steps are tiny, so they run on the CPU whatever the device.
        weights = second.weight.cpu().numpy().copy()
        thresholds = -second.bias.cpu().numpy()
        shuffler = torch.Generator().manual_seed(seed)

        errors: list[float] = []
        converged = False
        with torch.autocast(vectors.device.type, enabled=False):
            layer = (DeferredForRun if for_run else DeferredForBlock)(first, vectors)
            while len(errors) < max_epochs and not converged:
                error = 0.0
                for rows in torch.randperm(len(vectors), generator=shuffler).split(block):
                    sums, overlaps = (part.cpu().numpy() for part in layer.begin(rows))
                    steps = np.empty_like(sums)
                    error += apply_rules(
                        sums, overlaps, targets[rows].numpy(),
                        weights, thresholds, learning_rate, steps,
                    )  # fmt: skip
                    layer.update(torch.from_numpy(steps).to(vectors.device))
                if not (math.isfinite(error) and np.isfinite(weights).all()):
                    raise InputError(
                        f"the weights overflowed: lower the learning rate from {learning_rate}"
                    )
                errors.append(error / targets.numel())
                converged = len(errors) > 1 and abs(errors[-1] - errors[-2]) < tolerance
                if on_epoch:
                    on_epoch(len(errors), errors[-1])
            layer.finish()
        second.weight.copy_(torch.from_numpy(weights))
        second.bias.copy_(torch.from_numpy(-thresholds))
        return History(errors, converged)


def uniform_layer(inputs: int, outputs: int, generator: torch.Generator | None) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, device="meta")  # draws nothing from the global generator
    for name, parameter in list(layer.named_parameters()):
        values = torch.empty(parameter.shape, device="cpu")
        values.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)
        setattr(layer, name, nn.Parameter(values.to(torch.get_default_device())))
    return layer
