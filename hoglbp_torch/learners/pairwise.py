"""An SVM for each pair of classes: linear, or Gaussian as in LIBSVM. All pairs train together."""

import math
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Auto, Count, Positive, Share, checked
from hoglbp_torch.learners.learner import Classes, FitOptions, Learner, check_samples
from hoglbp_torch.learners.products import dense
from hoglbp_torch.learners.projections import Standardise

MOST_SAMPLES = 15_000  # their kernel matrix takes 0.9 GB
_MARGINS_AT_A_TIME = 2**22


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


class RBFSVM(Learner):
    """Gives N x classes scores from the pairs' votes. The kernel is `exp(-gamma |x - x'|²)`.

    Args:
        C: the cost of the hinge loss.
        gamma: "auto" takes 1 / (inputs x the variance of all training values).

    Attributes:
        support: S x inputs, the training vectors that matter.
        owners: S, their classes.
        alphas: S x classes, each one's weight in the pair of its own class and that class.
    """

    support: Tensor
    owners: Tensor
    alphas: Tensor
    bias: Tensor
    gamma_: Tensor

    @checked
    def __init__(
        self, inputs: Count, classes: Classes, C: Positive = 1.0, gamma: Positive | Auto = "auto"
    ) -> None:
        super().__init__()
        check_pairs_fit(classes, 1000)
        self.classes, self.C, self.gamma = classes, C, gamma
        self.register_buffer("support", torch.zeros(0, inputs))
        self.register_buffer("owners", torch.zeros(0, dtype=torch.long))
        self.register_buffer("alphas", torch.zeros(0, classes))
        self.register_buffer("bias", torch.zeros(math.comb(classes, 2)))
        self.register_buffer("gamma_", torch.ones(()))
        self._sizes = [0] * classes  # each class's support vectors, known without asking a device

    def forward(self, vectors: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return vote(self.margins(vectors), self.classes)
        batches = vectors.split(max(1, _MARGINS_AT_A_TIME // self.classes**2))
        return torch.cat([vote(self.margins(batch), self.classes) for batch in batches])

    def margins(self, vectors: Tensor) -> Tensor:
        """N x pairs, above 0 for a pair's lower class."""
        similarities = self._kernel(vectors, self.support).split(self._sizes, dim=1)
        by_class = zip(similarities, self.alphas.split(self._sizes), strict=True)
        sums = torch.stack([similarity @ alphas for similarity, alphas in by_class], dim=1)
        first, second = class_pairs(vectors, self.classes)
        return sums[:, first, second] - sums[:, second, first] + self.bias

    def scores(self, vectors: Tensor) -> Tensor:
        return self(vectors)

    def fit(self, vectors: Tensor, labels: Tensor, weights: Tensor | None = None) -> Self:
        """Learn from N vectors and their classes' numbers. `weights` multiply each sample's C."""
        self.check_count(len(vectors))
        vectors, labels = check_samples(vectors, labels, self.support, self.classes)
        spread = vectors.shape[1] * float(vectors.var(correction=0)) or 1.0
        self.gamma_.fill_(1 / spread if self.gamma == "auto" else self.gamma)
        rows, signs = pair_samples(labels, self.classes)
        costs = self.C if weights is None else self.C * weights.to(signs)[rows]
        duals, self.bias = _solve_duals(self._kernel(vectors, vectors), rows, signs, costs)

        first, second = class_pairs(vectors, self.classes)[:, :, None]
        other_class = torch.where(signs > 0, second, first)
        alphas = vectors.new_zeros(len(vectors), self.classes)
        alphas.index_put_((rows, other_class), duals.abs(), accumulate=True)
        kept = alphas.any(dim=1).nonzero()[:, 0]
        kept = kept[labels[kept].argsort(stable=True)]
        self.support, self.owners, self.alphas = vectors[kept], labels[kept], alphas[kept]
        self._sizes = self.owners.bincount(minlength=self.classes).tolist()
        return self

    def check_count(self, samples: int) -> None:
        if samples > MOST_SAMPLES:
            raise InputError(
                f"rbf-svm takes at most {MOST_SAMPLES:,} training images, not {samples:,}: "
                "use the linear learner, svm"
            )

    def _kernel(self, vectors: Tensor, others: Tensor) -> Tensor:
        mean = others.mean(dim=0)  # distances from products are only accurate near the origin
        vectors, others = vectors - mean, others - mean
        halves = dense(vectors, others, -others.square().sum(dim=1) / 2)
        halves -= vectors.square().sum(dim=1, keepdim=True) / 2
        return halves.mul_(2 * self.gamma_).clamp_(-80, 0).exp_()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """The number of support vectors is only known from the state that is being loaded."""
        for name in "support", "owners", "alphas":
            self.register_buffer(name, self.get_buffer(name).new_empty(state[prefix + name].shape))
        self._sizes = state[prefix + "owners"].bincount(minlength=self.classes).tolist()
        super()._load_from_state_dict(state, prefix, *rest)


def _solve_duals(
    kernel: Tensor, rows: Tensor, y: Tensor, C: Tensor | float
) -> tuple[Tensor, Tensor]:
    """Each pair's `y * alpha` and bias, by sequential minimal optimisation.

    Each step moves weight between two samples of every unfinished pair. They are chosen by the
    second-order rule of Fan, Chen and Lin (2005).
    """
    weights, biases = torch.zeros_like(y), y.new_zeros(len(y))
    pairs = torch.arange(len(y), device=y.device)  # those that are unfinished
    w = torch.zeros_like(y)
    low, high = (C * y).clamp(max=0), (C * y).clamp(min=0)  # the bounds on w
    error = y.clone()  # y - K w
    last = 100 * y.shape[1] + 1000
    for step in range(last + 1):
        top, i = error.masked_fill(w >= high, -torch.inf).max(dim=1, keepdim=True)
        gap = (top - error).masked_fill_(w <= low, -torch.inf)
        if step % 20 == 0:  # setting finished pairs aside stalls a GPU, so it is done seldom
            widest = gap.amax(dim=1)
            weights[pairs] = w
            biases[pairs] = (top[:, 0] - widest / 2).nan_to_num(0, 0, 0)
            unfinished = widest > 1e-3  # the tolerance
            if step == last or not unfinished.any():
                break
            unfinished = unfinished.nonzero()[:, 0]
            pairs, rows, w, high, low, error, gap, i = (
                each[unfinished] for each in (pairs, rows, w, high, low, error, gap, i)
            )

        from_i = kernel.take(rows.gather(1, i) * len(kernel) + rows)
        curvature = (2 - 2 * from_i).clamp_(min=1e-6)
        j = (gap.clamp_(min=0).square() / curvature).max(dim=1, keepdim=True).indices
        slack = torch.minimum((high - w).gather(1, i), (w - low).gather(1, j)).clamp_(min=0)
        moved = torch.minimum(gap.gather(1, j) / curvature.gather(1, j), slack)
        w.scatter_add_(1, i, moved).scatter_add_(1, j, -moved)
        error -= moved * (from_i - kernel.take(rows.gather(1, j) * len(kernel) + rows))
    return weights, biases
