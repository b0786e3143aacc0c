"""Steerable G2 and H2 filters (Freeman and Adelson 1991), pooled as by Li and Allinson (2013)."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.settings import Backend, Side, checked, up_to
from hoglbp_torch.features.pixels import check_images, grey_levels
from hoglbp_torch.kernels.dispatch import with_kernel

TAPS, _SPACING = 9, 0.67


def basis(device: torch.device | str) -> tuple[Tensor, Tensor]:
    """The factors in x and in y, each 7 x 9, of G2a to G2c and H2a to H2d. Here y points down."""
    t = (torch.arange(TAPS, dtype=torch.float32, device=device) - TAPS // 2) * _SPACING
    g = torch.exp(-t * t)
    second, third = 0.9213 * (2 * t * t - 1) * g, 0.9780 * (t**3 - 2.254 * t) * g
    cross, mixed = math.sqrt(1.843) * t * g, 0.9780 * (t * t - 0.7515) * g
    across = torch.stack([second, cross, g, third, mixed, t * g, g])
    down = torch.stack([g, cross, second, g, t * g, mixed, third])
    return across, down


def steering(orientations: int, device: torch.device | str) -> Tensor:
    """(2 x orientations) x 7 weights on the basis: G2 at each angle, and then H2."""
    angles = (
        torch.arange(orientations, dtype=torch.float32, device=device) * math.tau / orientations
    )
    c, s = angles.cos(), angles.sin()
    g2 = torch.stack([c * c, -2 * c * s, s * s], dim=1)
    h2 = torch.stack([c**3, -3 * c * c * s, 3 * c * s * s, -(s**3)], dim=1)
    return torch.cat([functional.pad(g2, (0, 4)), functional.pad(h2, (3, 0))])


def responses(images: Tensor, across: Tensor, down: Tensor, steer: Tensor) -> Tensor:
    """N x (2 x orientations) x H x W, of the grey image in [0, 1] with its edges repeated."""
    with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
        filters = torch.einsum("mb,by,bx->myx", steer, down, across)
        padded = functional.pad(grey_levels(images) / 255, [TAPS // 2] * 4, "replicate")
        exact = torch.float64 if images.is_cuda else torch.float32  # cuDNN would keep three digits
        return functional.conv2d(padded.to(exact), filters[:, None].to(exact)).float()


@with_kernel("steerable")
def steered_maxima(
    images: Tensor, across: Tensor, down: Tensor, steer: Tensor, grid: int
) -> Tensor:
    """Each response's maximum in `grid` x `grid` regions, which overlap by a pixel if they must."""
    maps = responses(images, across, down, steer)
    return functional.adaptive_max_pool2d(maps, grid).contiguous()


class Steerable(nn.Module):
    """Images to N x D float32 vectors; D is 2 x 8 x 4 x 4 = 256 at the defaults.

    The values are the largest response of each filter in each region: G2 at every angle and then
    H2, each region by region. Angles run anticlockwise from the x axis. G2 repeats after 180°.

    Args:
        orientations: how many angles share 360°.
        grid: regions along each side.
        backend: "torch" turns the compiled CPU kernel off.
    """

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
        return responses(images, *self._filters(images.device))

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        filters = self._filters(images.device)
        return steered_maxima(images, *filters, self.grid, backend=self.backend).flatten(1)

    def _filters(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        return *basis(device), steering(self.orientations, device)

    def extra_repr(self) -> str:
        return f"orientations={self.orientations}, grid={self.grid}"
