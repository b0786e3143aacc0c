"""Image gradients: N x 3 x H x W maps of Gx, Gy and their magnitude.

x points right and y points up. All three are 0 on the outer pixels, which lack neighbours.
"""

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.settings import Backend, checked
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import (
    check_images,
    grey_levels,
    levels,
    safe_sqrt,
    straight_through,
)
from hoglbp_torch.kernels.dispatch import is_differentiated, with_kernel

SOBEL_X = [[-1, 0, 1],
           [-2, 0, 2],
           [-1, 0, 1]]  # fmt: skip

SOBEL_Y = [[ 1,  2,  1],
           [ 0,  0,  0],
           [-1, -2, -1]]  # fmt: skip

_FRAME = (1, 1, 1, 1)


class Sobel(Feature):
    """Images to N x 3 x H x W float32: Gx, Gy, and the magnitude from 0 to 255.

    The grey image is convolved with `kernel`, a buffer of 2 x 1 x 3 x 3. Gx is right minus left
    and Gy is top minus bottom. The magnitude is `round(sqrt(Gx² + Gy²) / (4 sqrt 2))`.

    Args:
        backend: "torch" turns the compiled CPU kernel off.
    """

    has_kernel = True
    kernel: Tensor
    sees_colour, smallest = False, 3

    @checked
    def __init__(self, backend: Backend = "auto") -> None:
        super().__init__()
        self.backend = backend
        kernel = torch.tensor([[SOBEL_X], [SOBEL_Y]], dtype=torch.float32)
        self.register_buffer("kernel", kernel, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        return sobel(images, self.kernel, backend=self.backend)

    def extra_repr(self) -> str:
        if self.kernel.is_meta:
            return ""
        x, y = (str(each.flatten(0, 1).tolist()).replace(".0,", ",") for each in self.kernel)
        return f"conv2d of the grey image with\nGx = {x}\nGy = {y}".replace(".0]", "]")


@with_kernel("histogram_kernels")
def sobel(images: Tensor, kernel: Tensor) -> Tensor:
    grey = grey_levels(images)
    with without_autocast(images.device):
        responses = functional.conv2d(grey, kernel.to(grey.device, grey.dtype))
    # A GPU may convolve by a transform that is not exact, so remove the error from whole sums.
    responses = straight_through(responses, (responses * 16).round() / 16)
    gx, gy = functional.pad(responses, _FRAME).unbind(1)

    energy = (gx * gx + gy * gy) / 32
    # Energies are 1/32 apart, so adding 1/64 changes no result, but lifts ties clear of error.
    magnitude = ((energy.detach() + 1 / 64).sqrt() + 0.5).floor()
    if is_differentiated(energy):
        magnitude = straight_through(safe_sqrt(energy), magnitude)
    return torch.stack([gx, gy, magnitude], dim=1).contiguous()


def centred_differences(images: Tensor) -> list[Tensor]:
    """Gx, Gy and the magnitude, each N x H x W, in the colour channel where that is largest."""
    pixels = levels(images)
    gx = functional.pad(pixels[..., 1:-1, 2:] - pixels[..., 1:-1, :-2], _FRAME)
    gy = functional.pad(pixels[..., :-2, 1:-1] - pixels[..., 2:, 1:-1], _FRAME)
    return strongest_channel(gx, gy)


def strongest_channel(gx: Tensor, gy: Tensor) -> list[Tensor]:
    """From N x C x H x W gradients, Gx, Gy and the magnitude. Of equals, it takes the first."""
    energy = gx * gx + gy * gy
    if gx.shape[1] > 1:
        energy, channel = energy.max(dim=1, keepdim=True)
        gx, gy = gx.gather(1, channel), gy.gather(1, channel)
    return [each.squeeze(1) for each in (gx, gy, safe_sqrt(energy))]
