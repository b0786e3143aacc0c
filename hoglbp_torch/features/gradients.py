"""Image gradients: Gx, Gy and their magnitude. Here x points right and y points up."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.settings import Backend, checked
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import (
    as_grey,
    as_uint8,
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

OPENCV_LANES = 4  # OpenCV takes a row's pixels so many at a time, and the rest one by one
_FRAME = (1, 1, 1, 1)


class Gradients(NamedTuple):
    """Each is N x H x W."""

    gx: Tensor
    gy: Tensor
    magnitude: Tensor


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


class CentredDifferences(Feature):
    """Images to N x 3 x H x W float32: the `mirrored_differences` of their levels.

    Args:
        colour: take each pixel's gradient from its strongest channel, rather than from grey.
        gamma: first take the square root of each pixel.
        like_opencv: break ties between channels as OpenCV does.
        backend: "torch" turns the compiled CPU kernels off.
    """

    has_kernel = True
    smallest = 3

    def __init__(
        self,
        colour: bool = False,
        gamma: bool = False,
        like_opencv: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.colour, self.gamma, self.like_opencv = colour, gamma, like_opencv
        self.backend = backend
        self.sees_colour = colour

    def forward(self, images: Tensor) -> Tensor:
        check_images(images, self.smallest)
        gradients = mirrored_differences(self.values(images), self.gamma, tail=self.tail(images))
        return torch.stack(tuple(gradients), dim=1)

    def values(self, images: Tensor) -> Tensor:
        """Grey or colour levels from 0 to 255. They are uint8 unless a derivative is wanted."""
        if is_differentiated(images):
            return levels(images) if self.colour else grey_levels(images)
        if self.colour:
            return as_uint8(images, self.backend)
        return as_grey(images, backend=self.backend)

    def tail(self, images: Tensor) -> int:
        """The number of columns at the right in which a tie goes to the last channel."""
        return images.shape[3] % OPENCV_LANES if self.like_opencv else 0

    def extra_repr(self) -> str:
        return f"colour={self.colour}, gamma={self.gamma}, like_opencv={self.like_opencv}"


def mirrored_differences(values: Tensor, gamma: bool, margin: int = 0, tail: int = 0) -> Gradients:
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


def inner_differences(images: Tensor) -> Gradients:
    """Centred differences in each pixel's strongest channel, and 0 on all the outer pixels."""
    pixels = levels(images)
    gx = functional.pad(pixels[..., 1:-1, 2:] - pixels[..., 1:-1, :-2], _FRAME)
    gy = functional.pad(pixels[..., :-2, 1:-1] - pixels[..., 2:, 1:-1], _FRAME)
    return _strongest_channel(gx, gy)


def _strongest_channel(gx: Tensor, gy: Tensor) -> Gradients:
    """Choose among N x C x H x W gradients. A tie goes to the first channel."""
    energy = gx * gx + gy * gy
    if gx.shape[1] > 1:
        energy, channel = energy.max(dim=1, keepdim=True)
        gx, gy = gx.gather(1, channel), gy.gather(1, channel)
    return Gradients(gx.squeeze(1), gy.squeeze(1), safe_sqrt(energy).squeeze(1))
