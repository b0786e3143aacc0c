"""LBP pooled over scales and large regions, for pictures whose layout or angle varies."""

from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.settings import Backend, Side, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.lbp import BINS, lbp_histograms, uniform_bins
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.warp import halved

Scales = Annotated[int, up_to(8)]


class PooledLBP(Feature):
    """Images to N x D float32 vectors; D is 3 x (1 + 3) x 59 = 708 at the defaults.

    The image and each of its halvings give the square roots of the LBP histogram of the whole, and
    then of each region. The length does not depend on the image's size.

    Args:
        scales: how many sizes are described. The image itself counts as the first.
        rows: horizontal bands of regions.
        columns: regions in a band.
        backend: "torch" turns the compiled CPU kernels off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(
        self, scales: Scales = 3, rows: Side = 3, columns: Side = 1, backend: Backend = "auto"
    ) -> None:
        super().__init__()
        self.scales, self.rows, self.columns, self.backend = scales, rows, columns, backend
        self.smallest = max(rows, columns, 3) * 2 ** (scales - 1)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        grey = as_grey(images.detach(), backend=self.backend)
        parts = []
        for scale in range(self.scales):
            if scale > 0:
                grey = halved(grey, backend=self.backend)
            height, width = grey.shape[2] // self.rows, grey.shape[3] // self.columns
            regions = lbp_histograms(grey, height, width, height * width, backend=self.backend)
            regions = regions[:, : self.rows, : self.columns].flatten(1, 2)
            parts += [regions.mean(dim=1), regions.flatten(1)]
        return torch.cat(parts, dim=1).sqrt()

    def extra_repr(self) -> str:
        return f"scales={self.scales}, rows={self.rows}, columns={self.columns}"


class RotationInvariantLBP(Feature):
    """Images to N x D float32 vectors; D is 38 for each scale.

    A uniform code is a run of 1 to 7 brighter neighbours, which starts at one of 8 places. Turning
    the image moves every run's count round those places, and leaves the magnitudes of their
    Fourier transform as they are. For each length of run there are five, of which the first is
    the usual rotation-invariant count. The three other bins follow, and all are square-rooted.

    Quarter turns change nothing if the sides halve evenly, and other turns change little. The
    method is that of Ahonen, Matas, He and Pietikäinen (2009).

    Args:
        scales: the image itself counts as the first, and each next one is half as large.
        backend: "torch" turns the compiled CPU kernels off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(self, scales: Scales = 3, backend: Backend = "auto") -> None:
        super().__init__()
        self.histograms = PooledLBP(scales, rows=1, columns=1, backend=backend)
        self.scales, self.backend = scales, backend
        self.smallest = self.histograms.smallest

    def forward(self, images: Tensor) -> Tensor:
        roots = self.histograms(images).unflatten(1, (self.scales, 2, BINS))
        shares = roots[:, :, 0].square()  # the one region repeats the whole
        by_run = shares[..., _bins_of_runs(images)]  # ... x 7 x 8
        real, imaginary = ((by_run[..., None, :] * wave).sum(dim=-1) for wave in _waves(images))
        magnitudes = (real * real + imaginary * imaginary).sqrt().flatten(2)
        others = shares[..., :1], shares[..., -2:]  # none brighter, all brighter, and not uniform
        return torch.cat([magnitudes, *others], dim=2).flatten(1).sqrt()


@constant
def _bins_of_runs() -> NDArray:
    """7 x 8: the bin of each length of run, at each starting place."""
    runs = (2 ** np.arange(1, 8)[:, None] - 1) << np.arange(8)
    return uniform_bins()[(runs | (runs >> 8)) & 255]


@constant
def _waves() -> NDArray:
    """2 x 5 x 8: the cosines and sines of a Fourier transform over the eight places."""
    angles = np.arange(5)[:, None] * np.arange(8) * (np.pi / 4)
    return np.array([np.cos(angles), np.sin(angles)], np.float32)
