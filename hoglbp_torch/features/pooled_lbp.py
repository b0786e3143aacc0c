"""LBP pooled over scales and large regions, for pictures whose layout varies."""

from typing import Annotated

import torch
from torch import Tensor

from hoglbp_torch.core.settings import Backend, Side, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.lbp import lbp_histograms
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.warp import halved


class PooledLBP(Feature):
    """Images to N x D float32 vectors; D is 3 x (1 + 3) x 59 = 708 at the defaults.

    For the image and each of its halvings: the square roots of the LBP histogram of the whole, and
    then of each region. The length does not depend on the image's size.

    Args:
        scales: the image itself counts as the first.
        rows: horizontal bands of regions.
        columns: regions in a band.
        backend: "torch" turns the compiled CPU kernels off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(
        self,
        scales: Annotated[int, up_to(8)] = 3,
        rows: Side = 3,
        columns: Side = 1,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.scales, self.rows, self.columns = scales, rows, columns
        self.backend = backend
        self.smallest = max(rows, columns, 3) * 2 ** (scales - 1)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        grey, parts = as_grey(images.detach(), backend=self.backend), []
        for scale in range(self.scales):
            grey = halved(grey, backend=self.backend) if scale else grey
            height, width = grey.shape[2] // self.rows, grey.shape[3] // self.columns
            regions = lbp_histograms(grey, height, width, height * width, backend=self.backend)
            regions = regions[:, : self.rows, : self.columns].flatten(1, 2)
            parts += [regions.mean(dim=1), regions.flatten(1)]
        return torch.cat(parts, dim=1).sqrt()

    def extra_repr(self) -> str:
        return f"scales={self.scales}, rows={self.rows}, columns={self.columns}"
