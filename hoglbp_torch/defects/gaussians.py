"""What good cells look like at one scale: a Gaussian for each place, or a mixture for all places.

Both are fitted from moments, which add up over any number of images in a fixed amount of memory.
A Gaussian's moments are the sum of `v vᵀ` over its cells, where `v` is a cell's offset from the
Gaussian's starting mean, followed by a 1.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.defects.cell_statistics import CHANNELS
from hoglbp_torch.learners.clustering import KMeans

_SHARED = 0.05  # the share of each covariance that is the mean of them all
_FROM_NEIGHBOURS = 0.6  # the share of a place's covariance that is the mean of 3 x 3 places'
_MOST_CLUSTERED = 6000  # cells


class Gaussians(nn.Module):
    """Takes N x 21 x rows x columns maps to each cell's squared Mahalanobis distance.

    Attributes:
        centres: K x 21, near the means. Offsets from them keep the moments' precision.
        whitening, biases: K x 21 x 21 and K x 21. They take an offset to independent unit normals.
    """

    variance_floor = 3e-3
    centres: Tensor
    whitening: Tensor
    biases: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(count, CHANNELS, dtype=torch.float32))
        self.register_buffer("whitening", self.centres.new_zeros(count, CHANNELS, CHANNELS))
        self.register_buffer("biases", torch.zeros_like(self.centres))

    def start(self, maps: Tensor, seed: int) -> None:
        """Set the centres from the maps of a few images."""
        raise NotImplementedError

    def moments(self, maps: Tensor) -> Tensor:
        """K x 22 x 22."""
        raise NotImplementedError

    def fit(self, moments: Tensor) -> None:
        counts = moments[:, -1:, -1:]
        expected = moments / counts.clamp(min=1)
        means = expected[:, :-1, -1:]
        covariances = self._pooled(expected[:, :-1, :-1] - means * means.mT)
        shared = (covariances * counts).sum(dim=0) / counts.sum()
        identity = torch.eye(CHANNELS, dtype=moments.dtype, device=moments.device)
        covariances = covariances.lerp(shared, _SHARED) + self.variance_floor * identity

        roots = torch.linalg.cholesky(covariances)
        self.whitening.copy_(torch.linalg.solve_triangular(roots, identity, upper=False))
        self.biases.copy_(-(self.whitening @ means)[:, :, 0])

    def entropy(self, maps: Tensor, seed: int) -> float:
        """Fit these maps, and give the cells' mean entropy in nats, less a constant."""
        self.start(maps, seed)
        moments = self.moments(maps)
        self.fit(moments)
        counts = moments[:, -1, -1]
        entropies = -self.whitening.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        return float(entropies @ counts / counts.sum())

    def _pooled(self, covariances: Tensor) -> Tensor:
        return covariances


class PlaceGaussians(Gaussians):
    """A cell is compared with the same place of the good parts (PaDiM; Defard et al. 2020)."""

    def __init__(self, grid: tuple[int, int]) -> None:
        super().__init__(grid[0] * grid[1])
        self.grid = grid

    def start(self, maps: Tensor, seed: int) -> None:
        self.centres.copy_(maps.mean(dim=0).flatten(1).T)

    def moments(self, maps: Tensor) -> Tensor:
        offsets = _with_one(self._offsets(maps))
        return offsets.mT @ offsets

    def forward(self, maps: Tensor) -> Tensor:
        whitened = torch.baddbmm(self.biases[:, None], self._offsets(maps), self.whitening.mT)
        return whitened.square().sum(dim=2).T.unflatten(1, self.grid)

    def _offsets(self, maps: Tensor) -> Tensor:
        """Places x N x 21."""
        return maps.flatten(2).permute(2, 0, 1).contiguous() - self.centres[:, None]

    def _pooled(self, covariances: Tensor) -> Tensor:
        """A place has only one cell of each image, so it borrows from its neighbours."""
        maps = covariances.reshape(1, *self.grid, -1).permute(0, 3, 1, 2)
        nearby = functional.avg_pool2d(maps, 3, stride=1, padding=1, count_include_pad=False)
        return maps.lerp(nearby, _FROM_NEIGHBOURS).permute(0, 2, 3, 1).reshape_as(covariances)


class ImageGaussian(PlaceGaussians):
    """For the mean of all cells. That hardly varies, so its floor must allow for a little drift."""

    variance_floor = 0.02

    def __init__(self) -> None:
        super().__init__((1, 1))


class MixedGaussians(Gaussians):
    """A cell is compared with the nearest kind of good cell, wherever that was seen."""

    def start(self, maps: Tensor, seed: int) -> None:
        cells = _cells(maps)
        order = torch.randperm(len(cells), generator=torch.Generator().manual_seed(seed))
        clusters = KMeans(CHANNELS, len(self.centres)).to(cells)
        clusters.fit(cells[order[:_MOST_CLUSTERED]], seed, max_steps=10)
        self.centres.copy_(clusters.centres)

    def moments(self, maps: Tensor) -> Tensor:
        total = self.centres.new_zeros(len(self.centres), (CHANNELS + 1) ** 2)
        for image in maps.split(1):  # one image's products stay in the cache
            cells = _cells(image)
            nearest = torch.cdist(cells, self.centres).argmin(dim=1)
            offsets = _with_one(cells - self.centres[nearest])
            total.index_add_(0, nearest, (offsets[:, :, None] * offsets[:, None]).flatten(1))
        return total.unflatten(1, (CHANNELS + 1, -1))

    def forward(self, maps: Tensor) -> Tensor:
        biases = self.biases[:, :, None] - self.whitening @ self.centres[:, :, None]
        whitened = self.whitening.flatten(0, 1)[None] @ maps.flatten(2)
        whitened += biases.flatten(0, 1)
        distances = whitened.square_().unflatten(1, (-1, CHANNELS)).sum(dim=2)
        return distances.amin(dim=1).unflatten(1, maps.shape[2:])


def _cells(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def _with_one(offsets: Tensor) -> Tensor:
    return functional.pad(offsets, (0, 1), value=1.0)
