"""A bag of visual words (Csurka et al. 2004): the one feature that is fitted to the images."""

from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor, nn

from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.sift import LENGTH, DenseSIFT
from hoglbp_torch.learners.kmeans import KMeans
from hoglbp_torch.primitive import Backend

_DESCRIPTORS_PER_WORD, _DESCRIPTORS_AT_A_TIME = 50, 8000


class BagOfWords(nn.Module):
    """Images to N x `words` float32 histograms of their dense SIFT descriptors' nearest words.

    Args:
        words: the size of the vocabulary, which `fit` learns by k-means.
        cell, step: as for `DenseSIFT`.
        root: square roots of descriptors and of shares, or else plain descriptors and shares.
    """

    def __init__(
        self,
        words: int = 1000,
        cell: int = 6,
        step: int = 3,
        root: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.sift, self.vocabulary = DenseSIFT(cell, step, root, backend), KMeans(LENGTH, words)
        self.words, self.root, self.backend, self.smallest = (
            words,
            root,
            backend,
            self.sift.smallest,
        )

    def fit(self, images: Tensor, seed: int = 0) -> Self:
        """Learn the words from a sample of the descriptors of N x C x H x W images."""
        generator, wanted = torch.Generator().manual_seed(seed), _DESCRIPTORS_PER_WORD * self.words
        chosen = torch.randperm(len(images), generator=generator)[: max(self.words // 2, 200)]
        sample = []
        for descriptors in self._descriptors(images[chosen].to(self.vocabulary.centres.device)):
            count = -(-wanted * len(descriptors) // len(chosen))
            descriptors = descriptors.flatten(0, 1)
            sample.append(
                descriptors[torch.randperm(len(descriptors), generator=generator)[:count]]
            )
        self.vocabulary.fit(torch.cat(sample), seed, tolerance=2e-3)
        return self

    def forward(self, images: Tensor) -> Tensor:
        histograms = []
        for descriptors in self._descriptors(images):
            words = self.vocabulary(descriptors.flatten(0, 1)).view(descriptors.shape[:2])
            counts = words.new_zeros(len(words), self.words).scatter_add(
                1, words, torch.ones_like(words)
            )
            histograms.append(counts / words.shape[1])
        return torch.cat(histograms).sqrt() if self.root else torch.cat(histograms)

    def _descriptors(self, images: Tensor) -> Iterator[Tensor]:
        """A few images at a time, since descriptors are far larger than pixels."""
        check_images(images, self.smallest)
        each = images.shape[2] * images.shape[3] // self.sift.step**2 + 1
        for some in images.detach().split(_DESCRIPTORS_AT_A_TIME // each + 1):
            yield self.sift(some).flatten(1, 2)
