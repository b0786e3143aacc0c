"""A Gaussian mixture with full covariances, fitted by expectation-maximisation."""

import math
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import has_settled
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Count, Positive, checked
from hoglbp_torch.learners.kmeans import KMeans
from hoglbp_torch.learners.learner import check_vectors


class GaussianMixture(nn.Module):
    """Gives each vector's log density.

    Args:
        floor: added to every variance, so that a cloud of identical points is not singular.
    """

    weights: Tensor
    means: Tensor
    covariances: Tensor

    @checked
    def __init__(self, inputs: Count, components: Count, floor: Positive = 1e-6) -> None:
        super().__init__()
        self.floor = floor
        self.register_buffer("weights", torch.ones(components).double() / components)
        self.register_buffer("means", torch.zeros(components, inputs).double())
        self.register_buffer("covariances", torch.eye(inputs).double().repeat(components, 1, 1))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """It works in float64 on a CPU alone: GPUs are slow at that, and Apple's lack it."""
        if fn(torch.zeros(0)).is_cpu:
            return super()._apply(fn, recurse)
        return super()._apply(lambda values: fn(values.float()), recurse)

    def forward(self, vectors: Tensor) -> Tensor:
        return self._joint(vectors.to(self.means)).logsumexp(dim=0)

    def shares(self, vectors: Tensor) -> Tensor:
        """Components x N: the share of each vector that each component explains."""
        return self._joint(vectors.to(self.means)).softmax(dim=0)

    def _joint(self, vectors: Tensor) -> Tensor:
        """Components x N: log(weight x density)."""
        roots = torch.linalg.cholesky_ex(self.covariances).L
        whitened = torch.linalg.inv_ex(roots).inverse @ (vectors.T - self.means[:, :, None])
        half_log_determinants = roots.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        volumes = half_log_determinants + vectors.shape[1] / 2 * math.log(math.tau)
        return (self.weights.log() - volumes)[:, None] - whitened.square().sum(dim=1) / 2

    def fit(
        self,
        vectors: Tensor,
        seed: int = 0,
        tolerance: float = 1e-3,
        max_steps: int = 100,
        on_step: Callable[[int, float], None] | None = None,
    ) -> Self:
        """Start from k-means, and stop when the mean log-likelihood gains less than `tolerance`.

        `on_step` is then called with each step's number, from 1, and that mean.
        """
        vectors = check_vectors(vectors, self.means)
        components, inputs = self.means.shape
        if len(vectors) < components:
            raise InputError(f"{len(vectors)} samples are too few for {components} components")
        clusters = KMeans(inputs, components).to(vectors).fit(vectors, seed, tolerance=1e-2)
        numbers = torch.arange(components, device=vectors.device)
        shares = (clusters(vectors) == numbers[:, None]).to(vectors)
        likelihoods = [vectors.new_full((), -math.inf)]
        for step in range(max_steps):
            totals = shares.sum(dim=1) + 1e-12
            self.weights = totals / totals.sum()
            self.means = shares @ vectors / totals[:, None]
            offsets = vectors.T - self.means[:, :, None]
            self.covariances = (offsets * shares[:, None]) @ offsets.mT / totals[:, None, None]
            self.covariances.diagonal(dim1=1, dim2=2).add_(self.floor)

            joint = self._joint(vectors)
            densities = joint.logsumexp(dim=0)
            shares = (joint - densities).exp()
            likelihoods.append(densities.mean())
            if has_settled(likelihoods[-1] - likelihoods[-2] < tolerance, step):
                break
        if on_step:
            for step, likelihood in enumerate(torch.stack(likelihoods[1:]).tolist(), start=1):
                on_step(step, likelihood)
        return self
