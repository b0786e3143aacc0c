"""K-means, with greedy k-means++ starts (Arthur and Vassilvitskii 2007)."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import has_settled
from hoglbp_torch.core.settings import Count, checked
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
    """Draw a few candidates by their squared distance from the centres so far; keep the best."""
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
