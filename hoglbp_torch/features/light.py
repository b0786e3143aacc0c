"""Estimate the light in a photo, so that its exposure and colour cast can be taken out."""

import torch
from torch import Tensor

_SAMPLES = 40  # along the longer side
_WHITE = 0.95  # the brightest pale surfaces are taken for white, but not the lamps above them
_PALE = 0.6  # the most saturation that a light alone gives
_USUAL_LEVEL = 200


def white_points(images: Tensor) -> Tensor:
    """N x 3: the colour that white has in each uint8 RGB image, or grey if nothing is pale."""
    step = max(max(images.shape[2:]) // _SAMPLES, 1)
    start = min(step // 2, min(images.shape[2:]) - 1)
    pixels = images[:, :, start::step, start::step].flatten(2).float() + 1
    brightest = pixels.amax(dim=1, keepdim=True)
    is_pale = pixels.amin(dim=1, keepdim=True) > (1 - _PALE) * brightest
    is_enough = is_pale.sum(dim=2, keepdim=True) > pixels.shape[2] // 10
    pixels = torch.where(is_enough, pixels * is_pale, brightest)
    count = (pixels > 0).sum(dim=2, keepdim=True)
    top = pixels.topk(int(pixels.shape[2] * (1 - _WHITE)) + 1, dim=2).values
    return top.gather(2, (count * (1 - _WHITE)).long().clamp(max=top.shape[2] - 1))[..., 0]


def balancing_gains(images: Tensor) -> Tensor:
    """N x 3 factors that make white grey, and bring a dim photo half way to a usual exposure.

    A bright one is left bright: darkening would turn its clipped channels into false colours.
    """
    whites = white_points(images)
    level = whites.log().mean(dim=1, keepdim=True).exp()
    return (level.clamp(min=_USUAL_LEVEL) * level).sqrt() / whites


def as_curves(gains: Tensor) -> Tensor:
    """N x 3 x 256 uint8: what each level of each channel becomes."""
    levels = torch.arange(256, device=gains.device)
    return (gains[..., None] * levels + 0.5).clamp(max=255).to(torch.uint8)
