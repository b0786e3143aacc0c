"""Ridge regression onto the classes, tuned and calibrated on held-out samples."""

from collections.abc import Sequence
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Auto, Count, Positive, checked
from hoglbp_torch.learners import validation
from hoglbp_torch.learners.learner import Classes, FitOptions, Learner, check_labels, check_vectors
from hoglbp_torch.learners.products import dense, gram, weighted_sums
from hoglbp_torch.learners.validation import Calibration, last_samples, make_folds, spread_sample

MOST_IN_MEMORY = 6000  # samples; more are taken in batches, and memory stays flat
USUAL_GAIN = 12.0
_PENALTIES = (0.03, 0.004, 0.2)
_CHOOSING_SAMPLES = 600  # the penalty is chosen on so many
_FOLDS = 5
_BATCH = 2048


class Vectors(Protocol):
    """A tensor of vectors, or something that makes its rows on demand."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Tensor, /) -> Tensor: ...


# A weight and a bias, the outputs for some samples had they been held out, and those samples' rows.
_Solution = tuple[Tensor, Tensor, Tensor, Tensor]


class Ridge(Learner):
    """Gives N x classes logits, by least squares onto 1 for a sample's class and 0 for the others.

    Its `scores` are probabilities that are calibrated on held-out samples. With three or more
    classes they leave room for "none of these", so a stranger scores low in every class.

    Args:
        penalty: on the weights' squares, for vectors of length 1 about their mean. "auto" takes
            the best on held-out samples.

    Attributes:
        penalty_: after `fit`, the penalty that it used.
        threshold_: after `fit`, the score that 95% of the right held-out answers reach.
    """

    is_calibrated = True
    takes_batches = True
    weight: Tensor
    bias: Tensor
    none: Tensor
    penalty_: Tensor
    threshold_: Tensor

    @checked
    def __init__(self, inputs: Count, classes: Classes, penalty: Positive | Auto = "auto") -> None:
        super().__init__()
        self.penalty = penalty
        self.register_buffer("weight", torch.zeros(classes, inputs))
        self.register_buffer("bias", torch.zeros(classes))
        for name in "none", "penalty_", "threshold_":
            self.register_buffer(name, torch.zeros(()))

    def forward(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.weight, self.bias)

    def scores(self, vectors: Tensor) -> Tensor:
        return _probabilities(self(vectors), self.none)

    @torch.no_grad()
    def fit(
        self,
        vectors: Vectors,
        labels: Tensor,
        weights: Tensor | None = None,
        progress: Progress = silent,
        groups: Tensor | None = None,
    ) -> Self:
        """Learn from N vectors and their classes' numbers.

        Args:
            weights: how much each sample counts. By default, all alike.
            groups: a number for each sample. Samples with the same number are held out together.
        """
        labels = check_labels(labels, len(vectors), len(self.bias), self.bias.device)
        weights = torch.ones_like(labels) if weights is None else weights
        if groups is not None:
            groups = torch.as_tensor(groups, device=labels.device)
            if groups.shape != labels.shape:
                raise InputError(f"there are {len(labels)} vectors but {groups.numel()} groups")
        samples = _Samples(vectors, labels, weights.to(self.bias), groups, self.weight)
        penalty = samples.best_penalty() if self.penalty == "auto" else self.penalty
        if len(labels) <= MOST_IN_MEMORY:
            weight, bias, held_out, rows = samples.solve_at_once(penalty)
        else:
            weight, bias, held_out, rows = samples.solve_in_batches(penalty, progress)

        counts = labels.bincount(minlength=len(self.bias))
        calibration, threshold = _calibrated(held_out, labels[rows], counts)
        self.weight.copy_(calibration.gain * weight / samples.scale)
        self.bias.copy_(calibration.logits(bias) - self.weight @ samples.mean)
        self.none.fill_(calibration.none)
        self.penalty_.fill_(penalty)
        self.threshold_.fill_(threshold)
        return self

    def fit_with(self, vectors: Vectors, labels: Tensor, options: FitOptions) -> Self:
        return self.fit(vectors, labels, options.weights, options.progress, options.groups)

    @property
    def suggested_threshold(self) -> float | None:
        return float(self.threshold_) or None


def _probabilities(logits: Tensor, none: Tensor) -> Tensor:
    return torch.cat([logits, none.expand(logits.shape[0], 1)], dim=1).softmax(dim=1)[:, :-1]


def _calibrated(outputs: Tensor, labels: Tensor, counts: Tensor) -> tuple[Calibration, float]:
    """The calibration and the threshold, from the outputs for held-out samples."""
    if not len(labels):
        return Calibration(USUAL_GAIN, outputs.new_zeros(len(counts)), validation.NEVER), 0.0
    rows = spread_sample(labels, min(3000, 300_000 // len(counts)))
    rows = rows[:: len(rows) * len(counts) // 300_000 + 1]
    calibration = validation.calibrate(outputs[rows], labels[rows], counts, USUAL_GAIN)

    logits = calibration.logits(outputs[rows])
    best = _probabilities(logits, outputs.new_tensor(calibration.none)).max(dim=1)
    right_scores = best.values[best.indices == labels[rows]].cpu()
    least = right_scores.quantile(0.05, interpolation="lower") if len(right_scores) else 0
    return calibration, float(least)


def targets_of(labels: Tensor, classes: int) -> Tensor:
    return functional.one_hot(labels, classes) - 1 / classes


def solve_dual(
    products: Tensor, targets: Tensor, slack: Tensor, folds: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Each sample's coefficients, and its outputs had its fold been left out of training.

    `products` is the vectors' Gram matrix, and `slack` is the penalty divided by each sample's
    weight. One inverse gives every fold (An, Liu and Venkatesh 2007).
    """
    # The 1 is the intercept's input. Without it, a held-out sample's label would show in the mean.
    inverse = torch.cholesky_inverse(_cholesky(products + 1 + slack.diag()))
    coefficients = inverse @ targets
    held_out = torch.zeros_like(targets)
    for rows in folds:
        block = _cholesky(inverse.index_select(0, rows).index_select(1, rows))
        held_out[rows] = targets[rows] - torch.cholesky_solve(coefficients[rows], block)
    return coefficients, held_out


def _cholesky(matrix: Tensor) -> Tensor:
    """It is checked only on a CPU, since a check would make the host wait for a GPU."""
    return torch.linalg.cholesky_ex(matrix, check_errors=matrix.is_cpu).L


class _Samples:
    """The training vectors, fetched on demand, centred, and scaled to a length of about 1."""

    def __init__(
        self, vectors: Vectors, labels: Tensor, weights: Tensor, groups: Tensor | None, like: Tensor
    ) -> None:
        self.vectors, self.labels, self.weights = vectors, labels, weights
        self.groups, self.like = groups, like
        self.targets = targets_of(labels, len(like)).to(like)
        self.chosen = spread_sample(labels, _CHOOSING_SAMPLES, most_classes=_CHOOSING_SAMPLES // 4)
        sample = check_vectors(vectors[self.chosen], like)
        self.mean = sample.mean(dim=0)
        self.sample = sample - self.mean
        self.scale = self.sample.norm().item() / len(sample) ** 0.5 or 1.0
        self.sample /= self.scale

    def take(self, rows: Tensor) -> Tensor:
        return check_vectors(self.vectors[rows], self.like).sub_(self.mean).div_(self.scale)

    def best_penalty(self) -> float:
        """The one whose held-out outputs lie closest to the targets, at their best scale."""
        labels, targets = self.labels[self.chosen], self.targets[self.chosen]
        counts = labels.bincount()[labels]
        products = gram(self.sample)
        folds = make_folds(
            labels, _FOLDS, None if self.groups is None else self.groups[self.chosen]
        )
        importance = (folds.is_tested / counts.sqrt())[:, None]  # so that the classes count alike

        def agreement(penalty: float) -> float:
            slack = penalty * counts / counts.float().mean()
            _, held_out = solve_dual(products, targets, slack, folds.rows)
            got = (held_out - held_out.mean(dim=0)) * importance
            wanted = (targets - targets.mean(dim=0)) * importance
            return functional.cosine_similarity(got.flatten(), wanted.flatten(), dim=0).item()

        return max(_PENALTIES, key=agreement)

    def solve_at_once(self, penalty: float) -> _Solution:
        vectors = self.take(torch.arange(len(self.labels), device=self.labels.device))
        folds = make_folds(self.labels, 2 * _FOLDS, self.groups)
        slack = penalty / self.weights
        coefficients, held_out = solve_dual(gram(vectors), self.targets, slack, folds.rows)
        rows = folds.is_tested.nonzero()[:, 0]
        return weighted_sums(coefficients.T, vectors), coefficients.sum(dim=0), held_out[rows], rows

    def solve_in_batches(self, penalty: float, progress: Progress) -> _Solution:
        """Use the normal equations. Each class's last samples are tested before they are added."""
        total = len(self.labels)
        is_held = last_samples(self.labels, _BATCH, self.groups)
        inputs = self.like.shape[1] + 1  # the last is the intercept's
        products = self.like.new_zeros(inputs, inputs)
        sums = self.like.new_zeros(inputs, len(self.like))
        # Rounding in these long sums grows with their length, and must not outweigh the penalty.
        products.diagonal().fill_(penalty + 2e-6 * total)

        def add(rows: Tensor) -> None:
            roots = self.weights[rows, None].sqrt()
            columns = (functional.pad(self.take(rows), (0, 1), value=1) * roots).T.contiguous()
            sums.add_(dense(columns, (self.targets[rows] * roots).T.contiguous()))
            for start in range(0, inputs, 1024):  # Cholesky reads the lower half alone
                band = slice(start, start + 1024)
                products[start:, band] += dense(columns[start:], columns[band])

        def solution() -> Tensor:
            return torch.cholesky_solve(sums, torch.linalg.cholesky(products)).T

        for number, rows in enumerate((~is_held).nonzero()[:, 0].split(_BATCH)):
            add(rows)
            progress("Training", number * _BATCH + len(rows), total)
        held = is_held.nonzero()[:, 0]
        before = solution()
        outputs = self.like.new_empty(len(held), len(self.like))
        for start in range(0, len(held), _BATCH):
            rows = held[start : start + _BATCH]
            outputs[start : start + _BATCH] = self.take(rows) @ before[:, :-1].T + before[:, -1]
            add(rows)
        after = solution()
        return after[:, :-1], after[:, -1], outputs, held
