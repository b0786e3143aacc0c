"""Classify pixels by colour: balance a photo's light, and then look each colour up in a table."""

import torch
from torch import Tensor

from hoglbp_torch.kernels.dispatch import with_kernel

SHADES = 64  # of each channel, so that the table stays in a CPU's cache
_LEVELS_IN_A_SHADE = 256 // SHADES

_SAMPLES = 40  # pixels along the longer side, from which the light is estimated
_WHITE_QUANTILE = 0.95  # the brightest pale surfaces are white, but not the lamps above them
_PALE_SATURATION = 0.6  # the most saturation that a light alone gives
_USUAL_LEVEL = 200


def white_points(images: Tensor) -> Tensor:
    """N x 3: the colour that white has in each uint8 RGB image.

    It is grey unless more than a tenth of the image is pale.
    """
    step = max(max(images.shape[2:]) // _SAMPLES, 1)
    start = min(step // 2, min(images.shape[2:]) - 1)
    pixels = images[:, :, start::step, start::step].flatten(2).float() + 1  # 0 will mean left out
    brightest = pixels.amax(dim=1, keepdim=True)
    is_pale = pixels.amin(dim=1, keepdim=True) > (1 - _PALE_SATURATION) * brightest
    has_enough = is_pale.sum(dim=2, keepdim=True) > pixels.shape[2] // 10
    pixels = torch.where(has_enough, pixels * is_pale, brightest)

    share_above = 1 - _WHITE_QUANTILE
    top = pixels.topk(int(pixels.shape[2] * share_above) + 1, dim=2).values
    counts = (pixels > 0).sum(dim=2, keepdim=True)
    ranks = (counts * share_above).long().clamp(max=top.shape[2] - 1)
    return top.gather(2, ranks)[..., 0]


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


def table_colours(device: torch.device) -> Tensor:
    """SHADES³ x 3 RGB in [0, 1]: the colour in the middle of each entry."""
    middle = (_LEVELS_IN_A_SHADE - 1) / 2
    shades = (torch.arange(SHADES, device=device) * _LEVELS_IN_A_SHADE + middle) / 255
    return torch.cartesian_prod(shades, shades, shades)


def block_colours(images: Tensor, step: int) -> Tensor:
    """One uint8 colour for each `step` x `step` block: the mean of four pixels near its middle."""
    rows, columns = images.shape[2] // step, images.shape[3] // step
    places = step // 4, step - 1 - step // 4
    pixels = [images[:, :, y::step, x::step][:, :, :rows, :columns] for y in places for x in places]
    return (torch.stack(pixels).sum(dim=0, dtype=torch.int16) // 4).to(torch.uint8)


def through_curves(colours: Tensor, curves: Tensor) -> Tensor:
    """N x 3 x ... uint8 colours, each level replaced by its entry in N x 3 x 256 curves."""
    return curves.gather(2, colours.flatten(2).long()).view(colours.shape)


@with_kernel("pixel_kernels", batched=False)
def look_up(images: Tensor, curves: Tensor, table: Tensor, step: int) -> Tensor:
    """N x (H // step) x (W // step) uint8: the table's entry for each block of RGB images."""
    colours = through_curves(block_colours(images, step), curves)
    red, green, blue = (colours.int() // _LEVELS_IN_A_SHADE).unbind(1)
    return table[((red * SHADES + green) * SHADES + blue).long()]
