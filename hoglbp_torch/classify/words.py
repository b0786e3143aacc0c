"""A bag of visual words (Csurka et al. 2004): the one feature that is fitted to the images."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend, checked, up_to
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.sift import LENGTH, Cell, DenseSIFT, Step
from hoglbp_torch.learners.kmeans import KMeans

_DESCRIPTORS_PER_WORD, _DESCRIPTORS_AT_A_TIME = 50, 8000


class BagOfWords(nn.Module):
    """Images to N x `words` float32 histograms of their dense SIFT descriptors' nearest words.

    Args:
        words: the size of the vocabulary, which `fit` learns by k-means.
        cell: the side of a SIFT cell in pixels, so a patch is four times as wide.
        step: pixels from one descriptor to the next.
        root: square roots of descriptors and of shares, or else plain descriptors and shares.
    """

    sees_colour = False

    @checked
    def __init__(
        self,
        words: Annotated[int, up_to(20_000)] = 1000,
        cell: Cell = 6,
        step: Step = 3,
        root: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.sift, self.vocabulary = DenseSIFT(cell, step, root, backend), KMeans(LENGTH, words)
        self.words, self.cell, self.step, self.root = words, cell, step, root
        self.backend, self.smallest, self.is_fitted = backend, self.sift.smallest, False
        self.register_load_state_dict_post_hook(_mark_fitted)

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
        self.is_fitted = True
        return self

    def forward(self, images: Tensor) -> Tensor:
        if not self.is_fitted:
            raise InputError("this bag has no words yet: call fit(images) first")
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


def _mark_fitted(bag: BagOfWords, _: Any) -> None:
    bag.is_fitted = True
