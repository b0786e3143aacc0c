"""A bag of visual words (Csurka et al. 2004)."""

from typing import Annotated

import torch
from torch import Tensor

from hoglbp_torch.classify.encoder import Encoder
from hoglbp_torch.core.settings import Backend, Side, checked, up_to
from hoglbp_torch.features.sift import LENGTH, Cell, DenseSIFT, Step
from hoglbp_torch.learners.kmeans import KMeans


class BagOfWords(Encoder):
    """Images to N x `words` float32 histograms of their dense SIFT descriptors' nearest words.

    It also takes descriptors of your own, as N x K x `length` floats.

    Args:
        words: the size of the vocabulary, which `fit` learns by k-means.
        cell: the side of a SIFT cell in pixels, so a patch is four times as wide.
        step: pixels from one descriptor to the next.
        root: square roots of descriptors and of shares, or else plain descriptors and shares.
        backend: "torch" turns the compiled CPU kernels off.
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
        counts = words.new_zeros(words.shape[0], self.words).scatter_add(
            1, words, torch.ones_like(words)
        )
        shares = counts / words.shape[1]
        return shares.sqrt() if self.root else shares
