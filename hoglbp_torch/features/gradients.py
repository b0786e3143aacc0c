"""Image gradients: Gx, Gy and their magnitude. Here x points right and y points up."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.settings import Backend, checked
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import check_images, grey_levels, safe_sqrt, straight_through
from hoglbp_torch.kernels.dispatch import is_differentiated, with_kernel

SOBEL_X = [[-1, 0, 1],
           [-2, 0, 2],
           [-1, 0, 1]]  # fmt: skip

SOBEL_Y = [[ 1,  2,  1],
           [ 0,  0,  0],
           [-1, -2, -1]]  # fmt: skip

_FRAME = (1, 1, 1, 1)

Gradients = Sequence[Tensor]  # Gx, Gy and the magnitude, each N x H x W


class Sobel(Feature):
    """Images to N x 3 x H x W float32: Gx, Gy, and the magnitude from 0 to 255.

    The grey image is convolved with `kernel`, a buffer of 2 x 1 x 3 x 3. Gx is right minus left
    and Gy is top minus bottom. The magnitude is `round(sqrt(Gx² + Gy²) / (4 sqrt 2))`. All three
    are 0 on the outer pixels, which lack neighbours.

    Args:
        backend: "torch" turns the compiled CPU kernel off.
    """

    has_kernel = True
    sees_colour = False
    smallest = 3
    kernel: Tensor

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
        gx, gy = self.kernel[:, 0].tolist()
        text = f"conv2d of the grey image with\nGx = {gx}\nGy = {gy}"
        return text.replace(".0,", ",").replace(".0]", "]")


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


def mirrored_differences(values: Tensor, gamma: bool, margin: int, tail: int) -> Gradients:
    """Centred differences of N x C x H x W values, in each pixel's strongest channel.

    The image counts as mirrored at its edges, so Gx is 0 in the outer columns and Gy in the outer
    rows. The outer `margin` pixels only serve as neighbours. A tie between channels goes to the
    first, except in the last `tail` columns.
    """
    values = safe_sqrt(values.float()) if gamma else values.float()
    gx = functional.pad(values[..., 2:] - values[..., :-2], (1, 1))
    gy = functional.pad(values[..., :-2, :] - values[..., 2:, :], (0, 0, 1, 1))
    if margin:
        gx = gx[..., margin:-margin, margin:-margin]
        gy = gy[..., margin:-margin, margin:-margin]
    if tail:
        gx = torch.cat([gx[..., :-tail], gx[..., -tail:].flip(1)], dim=3)
        gy = torch.cat([gy[..., :-tail], gy[..., -tail:].flip(1)], dim=3)
    return _strongest_channel(gx, gy)


def inner_differences(pixels: Tensor) -> Gradients:
    """Centred differences in each pixel's strongest channel. The outer pixels are left out."""
    rows, columns = pixels[..., 1:-1, :], pixels[..., 1:-1]
    gx = rows[..., 2:] - rows[..., :-2]
    gy = columns[..., :-2, :] - columns[..., 2:, :]
    return _strongest_channel(gx, gy)


def _strongest_channel(gx: Tensor, gy: Tensor) -> Gradients:
    """Choose among N x C x H x W gradients. A tie goes to the first channel."""
    if gx.shape[1] > 1:
        # Comparing whole planes is several times as fast as `argmax` across them.
        best, *others = (gx * gx + gy * gy).detach().split(1, dim=1)
        channel = torch.zeros_like(best)
        for number, energy in enumerate(others, start=1):
            channel = channel.maximum((energy > best).float() * number)
            best = best.maximum(energy)
        gx, gy = gx.gather(1, channel.int()), gy.gather(1, channel.int())
    gx, gy = gx.squeeze(1), gy.squeeze(1)
    return gx, gy, safe_sqrt(gx * gx + gy * gy)
