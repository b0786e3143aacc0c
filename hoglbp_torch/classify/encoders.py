"""Features that turn an image's many local descriptors into one vector, through a vocabulary."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend, NotNegative, Side, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.sift import LENGTH, Cell, DenseSIFT, Step
from hoglbp_torch.learners.clustering import KMeans
from hoglbp_torch.learners.learner import check_vectors
from hoglbp_torch.learners.products import dense

_DESCRIPTORS_AT_A_TIME = 8000  # few enough to stay in a CPU's cache


class Encoder(Feature):
    """Takes N x C x H x W images, or descriptors of your own as N x K x `length` floats.

    K may be 0, as for an image without keypoints. Its vector is then all zeros.
    """

    sees_colour = False
    learns = True
    has_kernel = True

    def __init__(self, sift: DenseSIFT, length: int, sample: int, images: int) -> None:
        """`fit` learns from about `sample` descriptors, of at most so many `images`."""
        super().__init__()
        self.sift, self.length = sift, length
        self.cell, self.step, self.root = sift.cell, sift.step, sift.root
        self.backend, self.smallest = sift.backend, sift.smallest
        self._sample, self._images = sample, images
        self.is_fitted = False

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self.is_fitted = True

    def fit(self, inputs: Tensor, seed: int = 0) -> Self:
        """Learn from a sample of the descriptors of these images, or of these descriptors."""
        if isinstance(inputs, Tensor) and inputs.ndim == 2:  # descriptors, of no particular image
            inputs = inputs[None]
        if isinstance(inputs, Tensor) and not inputs.numel():
            raise InputError(f"inputs of {tuple(inputs.shape)} hold nothing to learn words from")
        generator = torch.Generator().manual_seed(seed)
        chosen = torch.randperm(len(inputs), generator=generator)[: self._images]
        device = next(self.buffers()).device

        sample = []
        for batch in self._descriptors(inputs[chosen].to(device)):
            count = math.ceil(self._sample * len(batch) / len(chosen))
            descriptors = batch.flatten(0, 1)
            rows = torch.randperm(len(descriptors), generator=generator)[:count]
            sample.append(descriptors[rows])
        self._learn(torch.cat(sample), seed)
        self.is_fitted = True
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.is_fitted and inputs.shape[0]:
            raise InputError(f"this {type(self).__name__} has no words yet: call fit first")
        return torch.cat([self._encode(descriptors) for descriptors in self._descriptors(inputs)])

    def _descriptors(self, inputs: Tensor) -> Iterator[Tensor]:
        """N x K x length, a few images at a time, since descriptors are far larger than pixels."""
        if isinstance(inputs, Tensor) and inputs.ndim == 3 and inputs.is_floating_point():
            if inputs.shape[2] != self.length:
                raise InputError(
                    f"descriptors must be N x K x {self.length}, not {tuple(inputs.shape)}; "
                    "for one image, pass image[None]"
                )
            yield from _in_batches(inputs.float(), max(inputs.shape[1], 1))
            return
        check_images(inputs, self.smallest)
        if self.length != LENGTH:
            raise InputError(f"with a length of {self.length}, give descriptors and not images")
        descriptors_in_each = inputs.shape[2] * inputs.shape[3] // self.step**2 + 1
        for batch in _in_batches(inputs.detach(), descriptors_in_each):
            yield self._as_rows(self.sift(batch))

    def _as_rows(self, grid: Tensor) -> Tensor:
        """From N x rows x columns x length descriptors to N x K x length."""
        return grid.flatten(1, 2)

    def _learn(self, descriptors: Tensor, seed: int) -> None:
        raise NotImplementedError

    def _encode(self, descriptors: Tensor) -> Tensor:
        raise NotImplementedError


def _in_batches(inputs: Tensor, descriptors_in_each: int) -> Sequence[Tensor]:
    if torch.compiler.is_exporting():
        return [inputs]
    most = _DESCRIPTORS_AT_A_TIME if inputs.is_cpu else 128 * _DESCRIPTORS_AT_A_TIME
    return inputs.split(most // descriptors_in_each + 1)


class BagOfWords(Encoder):
    """Images to N x `words` float32 histograms of their dense SIFT descriptors' nearest words.

    The method is that of Csurka et al. (2004). It also takes descriptors of your own, as
    N x K x `length` floats.

    Args:
        words: the size of the vocabulary, which `fit` learns by k-means.
        cell: the side of a SIFT cell in pixels, so a patch is four times as wide.
        step: pixels from one descriptor to the next.
        root: square roots of descriptors and of shares, or else plain descriptors and shares.
        backend: "torch" turns the compiled kernels off.
        length: of a descriptor, if they are your own.
    """

    @checked
    def __init__(
        self,
        words: Annotated[int, up_to(20_000)] = 1000,
        cell: Cell = 6,
        step: Step = 3,
        root: bool = True,
        backend: Backend = "auto",
        length: Side = LENGTH,
    ) -> None:
        sift = DenseSIFT(cell, step, root, backend)
        super().__init__(sift, length, sample=50 * words, images=max(words // 2, 200))
        self.words, self.vocabulary = words, KMeans(length, words)

    def _learn(self, descriptors: Tensor, seed: int) -> None:
        self.vocabulary.fit(descriptors, seed, tolerance=2e-3)

    def _encode(self, descriptors: Tensor) -> Tensor:
        words = self.vocabulary(descriptors.flatten(0, 1)).view(descriptors.shape[:2])
        counts = words.new_zeros(words.shape[0], self.words)
        counts = counts.scatter_add(1, words, torch.ones_like(words))
        shares = counts / max(words.shape[1], 1)
        return shares.sqrt() if self.root else shares


class VLAD(Encoder):
    """Images to N x (words x axes) float32 vectors of length 1.

    This is the vector of locally aggregated descriptors (Jégou, Douze, Schmid and Pérez 2010).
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
        backend: "torch" turns the compiled kernels off.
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
        sift = DenseSIFT(cell, step, True, backend)
        super().__init__(sift, length, sample=150 * words, images=200)
        self.words, self.axes, self.position = words, axes, position
        self.vocabulary = KMeans(axes, words)
        inputs = length + 2 if position else length  # a place adds its y and its x
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("directions", torch.zeros(axes, inputs))

    def _as_rows(self, grid: Tensor) -> Tensor:
        if not self.position:
            return grid.flatten(1, 2)
        ys, xs = (torch.linspace(-0.5, 0.5, side, device=grid.device) for side in grid.shape[1:3])
        places = self.position * torch.stack(torch.meshgrid(ys, xs, indexing="ij"), 2).flatten(0, 1)
        return torch.cat([grid.flatten(1, 2), places.expand(grid.shape[0], -1, -1)], dim=2)

    def _learn(self, descriptors: Tensor, seed: int) -> None:
        self._check_length(descriptors)
        descriptors = check_vectors(descriptors, self.mean)
        self.mean.copy_(descriptors.mean(dim=0))
        centred = descriptors - self.mean
        _, directions = torch.linalg.eigh((centred.T @ centred).cpu().double())
        self.directions.copy_(directions.flip(1)[:, : self.axes].T.float())
        self.vocabulary.fit(self._projected(descriptors), seed, tolerance=5e-3)

    def _check_length(self, descriptors: Tensor) -> None:
        if descriptors.shape[1] != len(self.mean):
            raise InputError("descriptors of your own have no places: leave position at 0")

    def _projected(self, descriptors: Tensor) -> Tensor:
        self._check_length(descriptors)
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
