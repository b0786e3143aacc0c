"""LBP that does not change when the image turns, after Ahonen, Matas, He and Pietikäinen (2009)."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn

from hoglbp_torch.core.settings import Backend, checked, up_to
from hoglbp_torch.features.lbp import BINS, bin_of_code
from hoglbp_torch.features.pooled_lbp import PooledLBP


class RotationInvariantLBP(nn.Module):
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

    sees_colour = False

    @checked
    def __init__(self, scales: Annotated[int, up_to(8)] = 3, backend: Backend = "auto") -> None:
        super().__init__()
        self.histograms = PooledLBP(scales, rows=1, columns=1, backend=backend)
        self.scales, self.backend, self.smallest = scales, backend, self.histograms.smallest

    def forward(self, images: Tensor) -> Tensor:
        shares = self.histograms(images).unflatten(1, (self.scales, 2, BINS))[:, :, 0].square()
        places = torch.arange(8, device=images.device)
        runs = (2 ** places[1:, None] - 1) << places
        by_run = shares[..., bin_of_code(images.device)[(runs | runs >> 8) & 255]]  # ... x 7 x 8

        angles = places[:5, None] * places * (math.tau / 8)
        real, imaginary = (
            (by_run[..., None, :] * wave).sum(dim=-1) for wave in (angles.cos(), angles.sin())
        )
        magnitudes = (real * real + imaginary * imaginary).sqrt().flatten(2)
        others = shares[..., :1], shares[..., -2:]  # none brighter, all brighter, and not uniform
        return torch.cat([magnitudes, *others], dim=2).flatten(1).sqrt()
