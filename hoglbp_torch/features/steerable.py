"""Steerable G2 and H2 filters (Freeman and Adelson 1991), pooled as by Li and Allinson (2013)."""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, without_autocast
from hoglbp_torch.core.settings import Backend, Side, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import check_images, grey_levels
from hoglbp_torch.features.pooling import region_maxima
from hoglbp_torch.kernels.dispatch import with_kernel

TAPS = 9
_SPACING = 0.67  # between taps, in the units of the paper's formulas


@constant
def _basis() -> NDArray:
    """The factors in x and in y, each 7 x 9, of G2a to G2c and H2a to H2d. Here y points down."""
    t = (np.arange(TAPS) - TAPS // 2) * _SPACING
    g = np.exp(-t * t)
    second = 0.9213 * (2 * t * t - 1) * g
    cross = math.sqrt(1.843) * t * g
    third = 0.9780 * (t**3 - 2.254 * t) * g
    mixed = 0.9780 * (t * t - 0.7515) * g
    across = [second, cross, g, third, mixed, t * g, g]
    down = [g, cross, second, g, t * g, mixed, third]
    return np.array([across, down], np.float32)


@constant
def _steering(orientations: int) -> NDArray:
    """(2 x orientations) x 7 weights on the basis: G2 at each angle, and then H2."""
    angles = np.arange(orientations) * math.tau / orientations
    c, s = np.cos(angles), np.sin(angles)
    g2 = np.stack([c * c, -2 * c * s, s * s], axis=1)
    h2 = np.stack([c**3, -3 * c * c * s, 3 * c * s * s, -(s**3)], axis=1)
    return np.vstack([np.pad(g2, [(0, 0), (0, 4)]), np.pad(h2, [(0, 0), (3, 0)])], dtype=np.float32)


def responses(images: Tensor, across: Tensor, down: Tensor, steer: Tensor) -> Tensor:
    """Filter the grey image in [0, 1], with its edges repeated: N x (2 x orientations) x H x W."""
    with without_autocast(images.device):
        filters = steer @ (down[:, :, None] * across[:, None]).flatten(1)
        padded = functional.pad(grey_levels(images) / 255, [TAPS // 2] * 4, "replicate")
        # cuDNN would keep only three digits, and it leaves a convolution by groups to torch.
        groups = len(filters) if images.is_cuda else 1
        copies = padded.expand(-1, groups, -1, -1)
        return functional.conv2d(copies, filters.view(-1, 1, TAPS, TAPS), groups=groups)


@with_kernel("descriptor_kernels")
def steered_maxima(
    images: Tensor, across: Tensor, down: Tensor, steer: Tensor, grid: int
) -> Tensor:
    """Each response's maximum in `grid` x `grid` regions, which overlap by a pixel if they must."""
    return region_maxima(responses(images, across, down, steer), grid).contiguous()


class Steerable(Feature):
    """Images to N x D float32 vectors; D is 2 x 8 x 4 x 4 = 256 at the defaults.

    The values are the largest response of each filter in each region: G2 at every angle and then
    H2, each region by region. Angles run anticlockwise from the x axis. G2 repeats after 180°.

    Args:
        orientations: how many angles share 360°.
        grid: regions along each side.
        backend: "torch" turns the compiled CPU kernel off.
    """

    has_kernel = True
    sees_colour = False

    @checked
    def __init__(
        self, orientations: Annotated[int, up_to(72)] = 8, grid: Side = 4, backend: Backend = "auto"
    ) -> None:
        super().__init__()
        self.orientations, self.grid, self.backend = orientations, grid, backend
        self.smallest = max(grid, TAPS)

    def maps(self, images: Tensor) -> Tensor:
        """The responses before pooling: N x (2 x orientations) x H x W."""
        check_images(images, self.smallest)
        return responses(images, *self._filters(images))

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        filters = self._filters(images)
        return steered_maxima(images, *filters, self.grid, backend=self.backend).flatten(1)

    def _filters(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        across, down = _basis(images).unbind()
        return across, down, _steering(images, self.orientations)

    def extra_repr(self) -> str:
        return f"orientations={self.orientations}, grid={self.grid}"
