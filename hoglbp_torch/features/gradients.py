"""Image gradients, with x pointing right and y pointing up, and 0 on the outer pixels."""

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.features.pixels import (
    as_array,
    check_images,
    grey_levels,
    levels,
    safe_sqrt,
    straight_through,
)
from hoglbp_torch.primitive import Backend, Primitive, check_backend, new_output
from hoglbp_torch.threads import spread

_FRAME = (1, 1, 1, 1)


def sobel(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gx, Gy and `round(sqrt(Gx² + Gy²) / (4 sqrt 2))` of the grey image, each N x H x W."""
    slope = torch.arange(-1, 2, dtype=torch.float32, device=images.device)  # -1, 0, 1
    blur = 2 - slope.abs()  # 1, 2, 1
    filters = torch.stack([blur[:, None] * slope, -slope[:, None] * blur])[:, None]
    with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
        responses = functional.conv2d(grey_levels(images), filters)
    # The true sums are whole, but a GPU may convolve by a transform that is not exact.
    responses = straight_through(responses, responses.round())
    gx, gy = functional.pad(responses, _FRAME).unbind(1)
    energy = (gx * gx + gy * gy) / 32
    # Energies are 1/32 apart, so adding 1/64 changes no result, but lifts ties clear of error.
    rounded = ((energy.detach() + 1 / 64).sqrt() + 0.5).floor()
    return gx, gy, straight_through(safe_sqrt(energy), rounded) if gx.requires_grad else rounded


def centred(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Centred differences and their length, from the channel in which that is largest."""
    pixels = levels(images)
    gx = functional.pad(pixels[..., 1:-1, 2:] - pixels[..., 1:-1, :-2], _FRAME)
    gy = functional.pad(pixels[..., :-2, 1:-1] - pixels[..., 2:, 1:-1], _FRAME)
    energy, channel = (gx * gx + gy * gy).max(dim=1, keepdim=True)
    return gx.gather(1, channel)[:, 0], gy.gather(1, channel)[:, 0], safe_sqrt(energy[:, 0])


def sobel_maps(images: Tensor) -> Tensor:
    return torch.stack(sobel(images), dim=1).contiguous()


def _on_cpu(images: Tensor) -> NDArray:
    from hoglbp_torch.features.kernels.histograms import sobel_kernel

    out = new_output(len(images), 3, *images.shape[2:])
    spread(sobel_kernel, len(out) * out.shape[2], out.size // 3, as_array(images), out)
    return out


_maps = Primitive(sobel_maps, _on_cpu)


class Sobel(nn.Module):
    """Images to N x 3 x H x W float32: Gx, Gy, and the magnitude from 0 to 255.

    Gx is right minus left and Gy is top minus bottom, in grey levels.
    """

    def __init__(self, backend: Backend = "auto") -> None:
        super().__init__()
        self.backend = check_backend(backend)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, smallest=3)
        return _maps(images, backend=self.backend)
