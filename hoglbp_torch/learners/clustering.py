"""K-means, and a Gaussian mixture with full covariances that is fitted by EM."""

import math
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import has_settled
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Count, Positive, checked
from hoglbp_torch.learners.learner import check_vectors
from hoglbp_torch.learners.products import dense

_SCORES_AT_A_TIME = 2**21  # few enough to stay in a CPU's cache


class KMeans(nn.Module):
    """Gives the number of each vector's nearest centre.

    With fewer distinct vectors than clusters, the spare centres are copies that stay empty.

    Attributes:
        centres: clusters x inputs.
        inertia_: after `fit`, the sum of squared distances to the centres, before their last move.
    """

    centres: Tensor

    @checked
    def __init__(self, inputs: Count, clusters: Count) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(clusters, inputs))

    def forward(self, vectors: Tensor) -> Tensor:
        return _nearest(vectors, self.centres)

    @torch.no_grad()
    def fit(
        self, vectors: Tensor, seed: int = 0, tolerance: float = 3e-4, max_steps: int = 100
    ) -> Self:
        """Lloyd's algorithm, until a step lowers the inertia by less than the share `tolerance`."""
        vectors = check_vectors(vectors, self.centres)
        mean = vectors.mean(dim=0)
        vectors = vectors - mean  # distances from products are only accurate near the origin
        centres = _starts(vectors, len(self.centres), torch.Generator().manual_seed(seed))
        ones = torch.ones_like(vectors[:, :1])
        scatter = vectors.square().sum()
        inertia = torch.full_like(scatter, math.inf)
        for step in range(max_steps):
            labels = _nearest(vectors, centres)
            sums = torch.zeros_like(centres).index_add_(0, labels, vectors)
            counts = torch.zeros_like(centres[:, :1]).index_add_(0, labels, ones)
            centres = torch.where(counts > 0, sums / counts, centres)
            before, inertia = inertia, scatter - (sums * centres).sum()
            if has_settled(before - inertia <= tolerance * inertia.abs(), step):
                break
        self.inertia_ = float(inertia)
        self.centres.copy_(centres + mean)
        return self


def _nearest(vectors: Tensor, centres: Tensor) -> Tensor:
    """The nearest centre has the largest `x·c - |c|² / 2`."""
    offsets = -centres.square().sum(dim=1) / 2
    if torch.compiler.is_exporting():
        return dense(vectors, centres, offsets).argmax(1)
    rows = max(256, _SCORES_AT_A_TIME // len(centres))
    labels = []
    for batch in vectors.detach().split(rows if vectors.is_cpu else 32 * rows):
        scores = dense(batch, centres, offsets).float()
        if batch.is_cpu:  # NumPy's argmax is vectorised, and ten times as fast as torch's
            labels.append(torch.from_numpy(scores.numpy().argmax(1)))
        else:
            labels.append(scores.argmax(1))
    return torch.cat(labels)


def _starts(vectors: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007).

    Each centre is the best of a few candidates, drawn by squared distance from those so far.
    """
    sample = vectors[torch.randperm(len(vectors), generator=generator)[: max(10 * count, 4096)]]
    squares = sample.square().sum(dim=1)
    trials = 2 + int(math.log(count))
    chosen = [sample[:1]]
    nearest = (sample - sample[0]).square().sum(dim=1)
    for draws in torch.rand(count - 1, trials, generator=generator).to(sample):
        running = nearest.cumsum(dim=0)
        picks = torch.searchsorted(running, draws * running[-1]).clamp(max=len(sample) - 1)
        distances = torch.addmm(squares + squares[picks, None], sample[picks], sample.T, alpha=-2)
        distances = distances.clamp_(min=0).minimum(nearest)
        best = distances.sum(dim=1).argmin(dim=0, keepdim=True)  # keepdim keeps it on the GPU
        chosen.append(sample[picks[best]])
        nearest = distances[best][0]
    return torch.cat(chosen)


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
