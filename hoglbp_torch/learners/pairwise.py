"""A linear SVM for every pair of classes, trained by hinge-loss gradient steps."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.settings import Count, Positive, Share, checked
from hoglbp_torch.learners.checks import Classes, check_samples
from hoglbp_torch.learners.pairs import pair_samples, require_room, vote
from hoglbp_torch.learners.projections import Standardise


class PairwiseSVM(nn.Module):
    """Gives N x classes scores from the pairs' votes.

    For each sample, w shrinks by the share `learning_rate * decay`, and then gains
    `learning_rate * y * x` if `y (w·x + b) < 1`.

    Args:
        passes: how often each pair goes through its samples.
        learning_rate: the size of a step.
        decay: the strength of the shrinking.
        length: what a step does depends on the vectors' scale, so training centres them and brings
            their root-mean-square length to this. The weights are for the original vectors.
    """

    weight: Tensor
    bias: Tensor

    @checked
    def __init__(
        self,
        inputs: Count,
        classes: Classes,
        passes: Count = 5,
        learning_rate: Positive = 0.005,
        decay: Share = 0.01,
        length: Positive = 15.0,
    ) -> None:
        super().__init__()
        require_room(classes, inputs)
        self.classes, self.passes, self.learning_rate = classes, passes, learning_rate
        self.decay, self.length = decay, length
        self.register_buffer("weight", torch.zeros(classes * (classes - 1) // 2, inputs))
        self.register_buffer("bias", torch.zeros(len(self.weight)))

    def forward(self, vectors: Tensor) -> Tensor:
        return vote(functional.linear(vectors, self.weight, self.bias), self.classes)

    def scores(self, vectors: Tensor) -> Tensor:
        return self(vectors)

    def fit(
        self, vectors: Tensor, labels: Tensor, seed: int = 0, weights: Tensor | None = None
    ) -> Self:
        """At each step, every pair takes the next of its own samples, in an order of its own.

        Args:
            weights: each sample's step is multiplied by its own.
        """
        vectors, labels = check_samples(vectors, labels, self.weight, self.classes)
        scaling = Standardise(vectors.shape[1], self.length).to(vectors).fit(vectors)
        vectors = scaling(vectors)
        rows, signs = pair_samples(labels, self.classes)
        w, b, rate = self.weight.zero_(), self.bias.zero_(), self.learning_rate
        generator = torch.Generator().manual_seed(seed)
        for _ in range(self.passes):
            order = torch.rand(rows.shape, generator=generator).argsort(dim=1).to(rows.device)
            for sample, y in zip(rows.gather(1, order).T, signs.gather(1, order).T, strict=True):
                x = vectors.index_select(0, sample)
                step = rate * y * (y * (torch.linalg.vecdot(w, x) + b) < 1)
                step = step if weights is None else step * weights[sample]
                w.mul_(1 - rate * self.decay * y.abs()[:, None]).addcmul_(step[:, None], x)
                b.add_(step)
        b.sub_(w.div_(scaling.scale) @ scaling.mean)
        return self
