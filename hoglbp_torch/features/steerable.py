"""Steerable G2 and H2 filters (Freeman and Adelson 1991), pooled as by Li and Allinson (2013)."""

import math

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.errors import require_positive
from hoglbp_torch.features.pixels import as_array, as_grey, check_images, grey_levels
from hoglbp_torch.primitive import Backend, Primitive, check_backend, new_output
from hoglbp_torch.threads import spread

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


def responses(images: Tensor, orientations: int) -> Tensor:
    """N x (2 x orientations) x H x W, of the grey image in [0, 1] with its edges repeated."""
    across, down = basis(images.device)
    with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
        filters = torch.einsum("mb,by,bx->myx", steering(orientations, images.device), down, across)
        padded = functional.pad(grey_levels(images) / 255, [TAPS // 2] * 4, "replicate")
        exact = torch.float64 if images.is_cuda else torch.float32  # cuDNN would keep three digits
        return functional.conv2d(padded.to(exact), filters[:, None].to(exact)).float()


def steered_maxima(images: Tensor, orientations: int, grid: int) -> Tensor:
    """Each response's maximum in `grid` x `grid` regions, which overlap by a pixel if they must."""
    return functional.adaptive_max_pool2d(responses(images, orientations), grid).contiguous()


def _on_cpu(images: Tensor, orientations: int, grid: int) -> NDArray:
    from hoglbp_torch.features.kernels.steerable import steerable_kernel

    out = new_output(len(images), 2 * orientations, grid, grid)
    grey = as_array(as_grey(images))
    tables = (each.numpy() for each in (*basis("cpu"), steering(orientations, "cpu")))
    spread(steerable_kernel, len(out) * grid, 2 * grey.size, grey, *tables, out)
    return out


_maxima = Primitive(steered_maxima, _on_cpu)


class Steerable(nn.Module):
    """Images to N x D float32 vectors; D is 2 x 8 x 4 x 4 = 256 at the defaults.

    The values are the largest response of each filter in each region: G2 at every angle and then
    H2, each region by region. Angles run anticlockwise from the x axis. G2 repeats after 180°.

    Args:
        orientations: how many angles share 360°.
        grid: regions along each side.
        backend: "torch" turns the compiled CPU kernel off.
    """

    def __init__(self, orientations: int = 8, grid: int = 4, backend: Backend = "auto") -> None:
        super().__init__()
        require_positive(orientations=orientations, grid=grid)
        self.orientations, self.grid, self.backend = orientations, grid, check_backend(backend)
        self.smallest = max(grid, TAPS)

    def maps(self, images: Tensor) -> Tensor:
        """The responses before pooling: N x (2 x orientations) x H x W."""
        check_images(images, self.smallest)
        return responses(images, self.orientations)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        return _maxima(images, self.orientations, self.grid, backend=self.backend).flatten(1)

    def extra_repr(self) -> str:
        return f"orientations={self.orientations}, grid={self.grid}"
