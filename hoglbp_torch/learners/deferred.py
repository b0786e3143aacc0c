"""The first layer's share of perceptron training: the large products, on the layer's device.

The rule `W += a * x * d` is put off, and applied to many samples as one matrix product. A bias is
a weight on a constant input of -1, which adds 1 to every `x · x'`.
"""

import torch
from torch import Tensor, nn


class DeferredForBlock:
    """Updates W after each block of samples."""

    def __init__(self, layer: nn.Linear, vectors: Tensor) -> None:
        self.layer, self.vectors = layer, vectors

    def begin(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """These samples' inputs to each hidden unit, and their products with each other."""
        self.block = self.vectors.index_select(0, rows.to(self.vectors.device))
        return self.layer(self.block), self.block @ self.block.T + 1

    def update(self, steps: Tensor) -> None:
        self.layer.weight.addmm_(steps.T, self.block)
        self.layer.bias.add_(steps.sum(dim=0))

    def finish(self) -> None:
        """W is up to date already."""


class DeferredForRun(DeferredForBlock):
    """Updates W once, at the end, and until then keeps each sample's total step.

    A sample then costs one product with all samples, in place of two with all of W.
    """

    @staticmethod
    def pays(layer: nn.Linear, samples: int, epochs: int) -> bool:
        """Compare multiplications for each sample, over a run of modest length."""
        inputs, hidden, epochs = layer.in_features, layer.out_features, min(epochs, 20)
        for_run = (samples + 2 * hidden) * inputs + epochs * samples * hidden
        return samples <= inputs and for_run < epochs * 2 * inputs * hidden

    def __init__(self, layer: nn.Linear, vectors: Tensor) -> None:
        super().__init__(layer, vectors)
        self.sums, self.overlaps = super().begin(torch.arange(len(vectors)))
        self.steps = torch.zeros_like(self.sums)

    def begin(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        self.rows = rows.to(self.vectors.device)
        overlaps = self.overlaps.index_select(0, self.rows)
        sums = self.sums.index_select(0, self.rows).addmm_(overlaps, self.steps)
        return sums, overlaps.index_select(1, self.rows)

    def update(self, steps: Tensor) -> None:
        self.steps.index_add_(0, self.rows, steps)

    def finish(self) -> None:
        super().update(self.steps)
