"""Steps between features and a learner: standardisation, and linear discriminant analysis."""

from typing import Self

import torch
from torch import Tensor, nn

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Auto, Count, Positive, PositiveShare, checked
from hoglbp_torch.learners.learner import Classes, check_samples, check_vectors

_LARGEST_SYSTEM = 12_000


class Standardise(nn.Module):
    """Gives each value a mean of 0 and a variance of 1. A constant value is only centred.

    Args:
        length: if given, scale all values alike instead, to this root-mean-square vector length.
    """

    mean: Tensor
    scale: Tensor

    @checked
    def __init__(self, inputs: Count, length: Positive | None = None) -> None:
        super().__init__()
        self.length = length
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.scale

    def fit(self, vectors: Tensor, labels: Tensor | None = None) -> Self:
        spread, mean = torch.std_mean(check_vectors(vectors, self.mean), dim=0, correction=0)
        spread = spread.where(spread > 1e-5 * spread.max() + 1e-6 * mean.abs(), 0)
        if self.length:
            spread = spread.norm() / self.length
        self.mean.copy_(mean)
        self.scale.copy_(spread.where(spread > 0, 1))
        return self


class LDA(nn.Module):
    """Projects onto the directions that best part the classes: one fewer than there are classes.

    The within-class covariance S becomes `(1 - s) S + s mean(diag S) I`, so duplicated features
    and few samples do no harm. Along each direction, that covariance is 1.

    Args:
        shrinkage: s, above 0 and up to 1. "auto" estimates it as Ledoit and Wolf (2004) do.
    """

    mean: Tensor
    directions: Tensor

    @checked
    def __init__(
        self, inputs: Count, classes: Classes, shrinkage: PositiveShare | Auto = "auto"
    ) -> None:
        super().__init__()
        self.classes, self.shrinkage = classes, shrinkage
        self.outputs = min(classes - 1, inputs)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("directions", torch.zeros(self.outputs, inputs))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) @ self.directions.T

    def fit(self, vectors: Tensor, labels: Tensor) -> Self:
        self.check_count(len(vectors))
        vectors, labels = check_samples(vectors, labels, self.directions, self.classes)
        counts = labels.bincount(minlength=self.classes)[:, None]
        means = vectors.new_zeros(self.classes, len(self.mean)).index_add_(0, labels, vectors)
        means /= counts.clamp(min=1)
        self.mean.copy_(vectors.mean(dim=0))
        between = (means - self.mean) * (counts / len(vectors)).sqrt()  # classes x inputs
        # The system needs float64, so it goes to the host, once.
        within = (vectors - means[labels]).cpu().double()
        between = between.cpu().double()
        solved = self._solve(within, between)
        # The generalised eigenvectors lie in the span of `solved`, which makes their problem small.
        gains, mixes = torch.linalg.eigh(between @ solved.T)
        gains, mixes = gains.flip(0)[: self.outputs], mixes.flip(1)[:, : self.outputs]
        scales = gains.rsqrt().where(gains > 1e-9 * gains[0] + 1e-20, 0)
        self.directions.copy_(((mixes * scales).T @ solved).to(self.directions.dtype))
        return self

    def check_count(self, samples: int) -> None:
        """Refuse too many samples. A classifier asks before it computes their features."""
        if min(samples, len(self.mean)) > _LARGEST_SYSTEM:
            raise InputError(
                f"LDA takes at most {_LARGEST_SYSTEM:,} samples or features, and has "
                f"{samples:,} of {len(self.mean):,}: set lda = false, or shorten the feature"
            )

    def _solve(self, within: Tensor, between: Tensor) -> Tensor:
        """`between` times the inverse of the shrunk covariance, through the smaller Gram matrix."""
        count, inputs = within.shape
        is_wide = inputs > count
        gram = (within @ within.T if is_wide else within.T @ within) / count
        variance = gram.trace() / inputs
        if variance <= 1e-12 * between.square().sum() / inputs:  # each class is a single point
            return between / between.square().sum().clamp(min=1e-30)
        share = self.shrinkage
        if share == "auto":
            energy = gram.square().sum()
            noise = (within.square().sum(dim=1).square().mean() - energy) / count
            share = float((noise / (energy - inputs * variance**2 + 1e-30)).clamp(1e-4, 1))
        ridge = share * variance
        system = gram.mul_(1 - share)
        system.diagonal().add_(ridge)
        factor = torch.linalg.cholesky(system)
        if not is_wide:
            return torch.cholesky_solve(between.T, factor).T
        inner = torch.cholesky_solve(within @ between.T, factor)  # Woodbury's identity
        return (between - (1 - share) / count * inner.T @ within) / ridge
