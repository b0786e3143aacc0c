"""What every layer takes: N x C x H x W images, as uint8 or as floats in [0, 1]."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.kernels.dispatch import is_differentiated, with_kernel

# How far outside [0, 1] pixels may lie on average, and be clamped.
_OVERSHOOT = 0.02  # as after bicubic resizing
_DRIFT = 0.12  # in an image that is being optimised
_SCALE = "float pixels must lie in the range [0, 1]"


def check_images(images: Tensor, smallest: int | tuple[int, int] = 1) -> None:
    """Check the shape and dtype and, for floats, that the values are not on another scale.

    `smallest` is the least side of an image, or its least height and width.
    """
    if not isinstance(images, Tensor):
        raise InputError(f"layers take a torch tensor, not {type(images).__name__}")
    shape, is_bytes = images.shape, images.dtype == torch.uint8
    if len(shape) != 4 or shape[1] not in (1, 3):
        remedy = ""
        if len(shape) == 4 and shape[3] in (1, 3):
            remedy = "; for N x H x W x C, pass images.permute(0, 3, 1, 2)"
        elif len(shape) == 3 and shape[0] in (1, 3):
            remedy = "; for one image, pass image[None]"
        raise InputError(
            f"images must be N x C x H x W with C = 1 or 3, not {tuple(shape)}{remedy}"
        )
    if not is_bytes and not images.is_floating_point():
        raise InputError(f"images must be uint8, or float in [0, 1], not {images.dtype}")
    _, _, height, width = shape
    least_height, least_width = smallest if isinstance(smallest, tuple) else (smallest, smallest)
    if height < least_height or width < least_width:
        raise InputError(
            f"an image {height} high and {width} wide is too small: "
            f"one block needs {least_height} x {least_width} pixels"
        )
    if not is_bytes and images.numel():
        _check_scale(images.detach(), _DRIFT if images.requires_grad else _OVERSHOOT)


def _check_scale(images: Tensor, slack: float) -> None:
    """On a GPU this waits for the host. Models pass uint8, which needs no check."""
    if torch.compiler.is_exporting():
        return
    if torch.compiler.is_compiling():
        torch._assert_async(_is_on_scale(images, slack), _SCALE)
        return
    while torch._C._functorch.is_functorch_wrapped_tensor(images):  # as under `vmap`
        images = torch._C._functorch.get_unwrapped(images)
    if images.untyped_storage().device.type == "meta":  # a stand-in, which has no values
        return
    low, high = torch.stack(images.aminmax()).tolist()
    if (low < 0 or high > 1) and not _is_on_scale(images, slack):
        if low < 0:
            remedy = "undo their normalisation, or clamp them"
        else:
            remedy = "divide by 255, or pass uint8"
        raise InputError(f"{_SCALE}, but run from {low:g} to {high:g}: {remedy}")


def _is_on_scale(images: Tensor, slack: float) -> Tensor:
    excess = (images - images.clamp(0, 1)).abs().nan_to_num()
    return (excess.amax() < 1) & (excess.float().mean() < slack)


def straight_through(smooth: Tensor, rounded: Tensor) -> Tensor:
    """Exactly the values of `rounded`, with the gradient of `smooth`."""
    return rounded.detach() + (smooth - smooth.detach()) if is_differentiated(smooth) else rounded


def safe_sqrt(squares: Tensor) -> Tensor:
    """A square root whose slope at 0 is 0 rather than infinite."""
    if not is_differentiated(squares):
        return squares.sqrt()
    flat = squares == 0
    return squares.masked_fill(flat, 1).sqrt().masked_fill(flat, 0)


def levels(images: Tensor) -> Tensor:
    """Pixels as whole float32 numbers from 0 to 255."""
    if images.dtype == torch.uint8:
        return images.float()
    scaled = images.float() * 255
    return straight_through(scaled, (scaled.detach() + 0.5).floor().nan_to_num().clamp(0, 255))


@with_kernel("pixel_kernels")
def planar_bytes(images: Tensor) -> Tensor:
    """Contiguous uint8 images."""
    return levels(images).to(torch.uint8).contiguous()


def as_uint8(images: Tensor, backend: Backend = "auto") -> Tensor:
    """The images as contiguous uint8, without a copy if they are that already."""
    if images.dtype == torch.uint8 and images.is_contiguous():
        return images
    return planar_bytes(images.detach(), backend=backend)


def as_planes(image: NDArray) -> Tensor:
    """An H x W or H x W x C array as 1 x C x H x W, with its values and dtype as they are."""
    if not (image.flags.c_contiguous and image.flags.writeable):
        image = np.array(image, order="C")
    if image.ndim == 2:
        return torch.from_numpy(image[None, None])
    return torch.from_numpy(image.transpose(2, 0, 1)[None])


def grey_levels(images: Tensor) -> Tensor:
    """`round(0.299 R + 0.587 G + 0.114 B)`, halves upward, as N x 1 x H x W float32."""
    if images.shape[1] == 1:
        return levels(images)
    # Split before they become floats, the channels take a quarter of the copying.
    red, green, blue = (levels(images[:, channel, None]) for channel in range(3))
    thousandths = (299 * red).add(green, alpha=587).add(blue, alpha=114)  # whole, so exact
    # The extra half thousandth keeps the product's rounding error away from every tie.
    rounded = ((thousandths + 500.5) * 0.001).floor()
    return straight_through(thousandths / 1000, rounded) if is_differentiated(images) else rounded


@with_kernel("histogram_kernels")
def as_grey(images: Tensor) -> Tensor:
    """`grey_levels` as uint8."""
    return grey_levels(images).to(torch.uint8).contiguous()


def compact_levels(images: Tensor, colour: bool, backend: Backend) -> Tensor:
    """Grey or colour levels from 0 to 255. They are uint8 unless a derivative is wanted."""
    if is_differentiated(images):
        return levels(images) if colour else grey_levels(images)
    return as_uint8(images, backend) if colour else as_grey(images, backend=backend)


class Grey(Feature):
    """Images to N x 1 x H x W float32 in [0, 1], in whole steps of 1/255."""

    sees_colour = False

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        return grey_levels(images) / 255
