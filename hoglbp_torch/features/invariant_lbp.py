"""LBP that does not change when the image turns, after Ahonen, Matas, He and Pietikäinen (2009)."""

from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.lbp import BINS, uniform_bins
from hoglbp_torch.features.pooled_lbp import PooledLBP


@constant
def _bins_of_runs() -> NDArray:
    """7 x 8: the bin of each length of run, at each starting place."""
    runs = (2 ** np.arange(1, 8)[:, None] - 1) << np.arange(8)
    return uniform_bins()[(runs | runs >> 8) & 255]


@constant
def _waves() -> NDArray:
    angles = np.arange(5)[:, None] * np.arange(8) * (np.pi / 4)
    return np.array([np.cos(angles), np.sin(angles)], np.float32)


class RotationInvariantLBP(Feature):
    """Images to N x D float32 vectors; D is 38 for each scale.

    A uniform code is a run of 1 to 7 brighter neighbours, which starts at one of 8 places. Turning
    the image moves every run's count round those places, and leaves the magnitudes of their
    Fourier transform as they are. For each length of run there are five, of which the first is
    the usual rotation-invariant count. The three other bins follow, and all are square-rooted.

    Quarter turns change nothing if the sides halve evenly, and other turns change little.

    Args:
        scales: the image itself counts as the first, and each next one is half as large.
        backend: "torch" turns the compiled CPU kernels off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(self, scales: Annotated[int, up_to(8)] = 3, backend: Backend = "auto") -> None:
        super().__init__()
        self.histograms = PooledLBP(scales, rows=1, columns=1, backend=backend)
        self.scales, self.backend, self.smallest = scales, backend, self.histograms.smallest

    def forward(self, images: Tensor) -> Tensor:
        shares = self.histograms(images).unflatten(1, (self.scales, 2, BINS))[:, :, 0].square()
        by_run = shares[..., _bins_of_runs(images)]  # ... x 7 x 8
        real, imaginary = ((by_run[..., None, :] * wave).sum(dim=-1) for wave in _waves(images))
        magnitudes = (real * real + imaginary * imaginary).sqrt().flatten(2)
        others = shares[..., :1], shares[..., -2:]  # none brighter, all brighter, and not uniform
        return torch.cat([magnitudes, *others], dim=2).flatten(1).sqrt()
