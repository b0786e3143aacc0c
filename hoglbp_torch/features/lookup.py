"""Classify pixels by a table with an entry for every colour."""

import torch
from torch import Tensor

from hoglbp_torch.kernels.dispatch import with_kernel

SHADES = 64  # of each channel, so that the table stays in a CPU's cache


def table_colours(device: torch.device) -> Tensor:
    """SHADES³ x 3 RGB in [0, 1]: the colour in the middle of each entry."""
    shades = (torch.arange(SHADES, device=device) * 4 + 1.5) / 255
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
    red, green, blue = (through_curves(block_colours(images, step), curves).int() // 4).unbind(1)
    return table[((red * SHADES + green) * SHADES + blue).long()]
