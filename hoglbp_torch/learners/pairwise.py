"""Learners with a model for each pair of classes, laid out so that all pairs train together."""

import math
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Count, Positive, Share, checked
from hoglbp_torch.learners.learner import Classes, FitOptions, Learner, check_samples
from hoglbp_torch.learners.projections import Standardise


class PairwiseSVM(Learner):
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
        check_pairs_fit(classes, inputs)
        self.classes, self.passes, self.learning_rate = classes, passes, learning_rate
        self.decay, self.length = decay, length
        self.register_buffer("weight", torch.zeros(math.comb(classes, 2), inputs))
        self.register_buffer("bias", torch.zeros(math.comb(classes, 2)))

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
        w, b = self.weight.zero_(), self.bias.zero_()

        generator = torch.Generator().manual_seed(seed)
        for _ in range(self.passes):
            order = torch.rand(rows.shape, generator=generator).argsort(dim=1).to(rows.device)
            for sample, y in zip(rows.gather(1, order).T, signs.gather(1, order).T, strict=True):
                x = vectors.index_select(0, sample)
                is_inside_margin = y * (torch.linalg.vecdot(w, x) + b) < 1
                step = self.learning_rate * y * is_inside_margin
                if weights is not None:
                    step = step * weights[sample]
                w.mul_(1 - self.learning_rate * self.decay * y.abs()[:, None])
                w.addcmul_(step[:, None], x)
                b.add_(step)

        w.div_(scaling.scale)
        b.sub_(w @ scaling.mean)
        return self

    def fit_with(self, vectors: Tensor, labels: Tensor, options: FitOptions) -> Self:
        return self.fit(vectors, labels, options.seed, options.weights)


@constant
def class_pairs(classes: int) -> NDArray:
    """2 x P: each pair's lower class, which is its positive one, and its higher class."""
    return np.array(np.triu_indices(classes, 1))


def check_pairs_fit(classes: int, values_per_pair: int) -> None:
    if math.comb(classes, 2) * values_per_pair > 200_000_000:
        raise InputError(
            f"a model for each pair of {classes:,} classes is too large for this data: "
            "use ridge or svm"
        )


def pair_samples(labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """P x M sample numbers and their signs. A pair with fewer samples is padded with sign 0."""
    counts = labels.bincount(minlength=classes)
    longest = int(counts.topk(2).values.sum())
    check_pairs_fit(classes, 8 * longest)

    # Each pair's row lists its first class's samples, and then its second's.
    by_class = labels.argsort(stable=True)
    starts = counts.cumsum(dim=0) - counts
    first, second = class_pairs(labels, classes)[:, :, None]
    places = torch.arange(longest, device=labels.device)
    past_first = places - counts[first]
    rows = torch.where(past_first < 0, starts[first] + places, starts[second] + past_first)
    signs = torch.where(past_first < 0, 1.0, -1.0) * (past_first < counts[second])
    return by_class[rows.clamp(max=len(by_class) - 1)], signs


def vote(margins: Tensor, classes: int) -> Tensor:
    """N x P margins to N x classes scores in 0 to 1: votes won, with ties broken by margin."""
    first, second = class_pairs(margins, classes)[:, None].expand(-1, margins.shape[0], -1).unbind()
    zeros = margins.new_zeros(margins.shape[0], classes)
    won = (margins > 0).to(margins.dtype)
    votes = zeros.scatter_add(1, first, won).scatter_add(1, second, 1 - won)
    lead = zeros.scatter_add(1, first, margins).scatter_add(1, second, -margins) / (classes - 1)
    return (votes + 0.5 + lead / (2 + 2 * lead.abs())) / classes
