"""The vector of locally aggregated descriptors (Jégou, Douze, Schmid and Pérez 2010)."""

from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.classify.encoder import Encoder
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend, NotNegative, Side, checked, up_to
from hoglbp_torch.features.sift import LENGTH, Cell, DenseSIFT, Step
from hoglbp_torch.learners.checks import check_vectors
from hoglbp_torch.learners.kmeans import KMeans
from hoglbp_torch.learners.products import dense


class VLAD(Encoder):
    """Images to N x (words x axes) float32 vectors of length 1.

    Where a bag of words counts the descriptors nearest each word, this adds up how they differ
    from it, so far fewer words are needed. The descriptors are square-rooted dense SIFT, or your
    own as N x K x `length` floats. They are first projected on their principal axes, and the sums
    are square-rooted with their signs.

    Args:
        words: the size of the vocabulary, which `fit` learns by k-means.
        axes: how many principal axes are kept.
        cell: the side of a SIFT cell in pixels, so a patch is four times as wide.
        step: pixels from one descriptor to the next.
        position: how much a descriptor's place in the image counts; about 1 suits aligned objects.
        backend: "torch" turns the compiled CPU kernels off.
        length: of a descriptor, if they are your own.
    """

    mean: Tensor
    directions: Tensor

    @checked
    def __init__(
        self,
        words: Annotated[int, up_to(1024)] = 48,
        axes: Side = 48,
        cell: Cell = 4,
        step: Step = 4,
        position: NotNegative = 0.0,
        backend: Backend = "auto",
        length: Side = LENGTH,
    ) -> None:
        if axes > length:
            raise InputError(f"axes ({axes}) must not be above a descriptor's length ({length})")
        super().__init__(
            DenseSIFT(cell, step, True, backend), length, sample=150 * words, images=200
        )
        self.words, self.axes, self.vocabulary = words, axes, KMeans(axes, words)
        self.position, inputs = position, length + 2 * bool(position)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("directions", torch.zeros(axes, inputs))

    def _listed(self, grid: Tensor) -> Tensor:
        if not self.position:
            return grid.flatten(1, 2)
        ys, xs = (torch.linspace(-0.5, 0.5, side, device=grid.device) for side in grid.shape[1:3])
        places = self.position * torch.stack(torch.meshgrid(ys, xs, indexing="ij"), 2).flatten(0, 1)
        return torch.cat([grid.flatten(1, 2), places.expand(grid.shape[0], -1, -1)], dim=2)

    def _learn(self, descriptors: Tensor, seed: int) -> None:
        self._projected(descriptors[:0])  # refuses the wrong kind
        descriptors = check_vectors(descriptors, self.mean)
        self.mean.copy_(descriptors.mean(dim=0))
        centred = descriptors - self.mean
        _, directions = torch.linalg.eigh((centred.T @ centred).cpu().double())
        self.directions.copy_(directions.flip(1)[:, : self.axes].T.float())
        self.vocabulary.fit(self._projected(descriptors), seed, tolerance=5e-3)

    def _projected(self, descriptors: Tensor) -> Tensor:
        if descriptors.shape[1] != len(self.mean):
            raise InputError("descriptors of your own have no places: leave position at 0")
        return dense(descriptors, self.directions, -self.directions @ self.mean)

    def _encode(self, descriptors: Tensor) -> Tensor:
        points = self._projected(descriptors.flatten(0, 1))
        nearest = self.vocabulary(points)
        differences = points - self.vocabulary.centres.index_select(0, nearest)

        differences = differences.view(*descriptors.shape[:2], self.axes)
        slots = nearest.view(*descriptors.shape[:2], 1).expand_as(differences)
        sums = points.new_zeros(descriptors.shape[0], self.words, self.axes)
        sums = sums.scatter_add(1, slots, differences).flatten(1)
        return functional.normalize(sums.sign() * (sums.abs() + 1e-12).sqrt())
