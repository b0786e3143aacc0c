"""Histograms of gradient orientation in a grid of cells: the primitive under every HOG."""

import math

import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.features import gradients
from hoglbp_torch.features.pixels import as_array
from hoglbp_torch.primitive import Primitive, new_output
from hoglbp_torch.threads import spread

# The index of a bin or cell, and the share of a vote that it gets.
Share = tuple[Tensor, Tensor | float]


def _bin_shares(gx: Tensor, gy: Tensor, bins: int, signed: bool, split: bool) -> list[Share]:
    per_radian = bins / (2 * math.pi if signed else math.pi)
    if not split:  # in float64, so that a gradient on the edge of two bins takes the upper one
        position = torch.atan2(gy.detach().double(), gx.detach().double()) * per_radian
        return [((position + (0.5 + 1e-10)).floor().long() % bins, 1.0)]
    flat = (gx == 0) & (gy == 0)  # no vote, but the arctangent's slope there must stay finite
    position = torch.atan2(gy, gx.masked_fill(flat, 1)) * per_radian
    lower = position.detach().floor()
    index, beyond = lower.long(), position - lower
    return [(index % bins, 1 - beyond), ((index + 1) % bins, beyond)]


def _cell_shares(pixels: Tensor, cell: int, bilinear: bool) -> list[Share]:
    """Along one axis. Indices are one too high, so that votes off the grid have a place."""
    if not bilinear:
        return [(pixels // cell + 1, 1.0)]
    halves = 2 * pixels + 1 + cell
    index, beyond = halves // (2 * cell), halves % (2 * cell) / (2 * cell)
    return [(index, 1 - beyond.float()), (index + 1, beyond.float())]


def orientation_cells(
    images: Tensor, sobel: bool, cell: int, bins: int, signed: bool, split: bool, bilinear: bool
) -> Tensor:
    """Each cell's sum of gradient magnitudes by angle: N x (H // cell) x (W // cell) x bins.

    Args:
        sobel: rounded Sobel gradients of the grey image, or else centred colour differences.
        signed: bins cover 360° rather than 180°. The first is centred on 0° either way.
        split: share a vote between the two nearest bins, or else give it all to the nearest.
        bilinear: share a vote among the four nearest cells, or else give it all to its own.
    """
    count, _, height, width = images.shape
    gx, gy, magnitude = gradients.sobel(images) if sobel else gradients.centred(images)
    ys = torch.arange(height, device=images.device)[:, None]
    xs = torch.arange(width, device=images.device)
    rows, columns = height // cell + 3, width // cell + 3
    sums = magnitude.new_zeros(count, rows * columns * bins)
    for bin_, bin_share in _bin_shares(gx, gy, bins, signed, split):
        for row, row_share in _cell_shares(ys, cell, bilinear):
            for column, column_share in _cell_shares(xs, cell, bilinear):
                slots = (row * columns + column) * bins + bin_
                votes = magnitude * bin_share * (row_share * column_share)
                sums = sums.scatter_add(1, slots.flatten(1), votes.flatten(1))
    return sums.view(count, rows, columns, bins)[:, 1:-2, 1:-2].contiguous()


def _on_cpu(
    images: Tensor, sobel: bool, cell: int, bins: int, signed: bool, split: bool, bilinear: bool
) -> NDArray:
    from hoglbp_torch.features.kernels.histograms import orientation_kernel

    count, _, height, width = images.shape
    out = new_output(count, height // cell, width // cell, bins)
    kernel = orientation_kernel(sobel, cell, bins, signed, split, bilinear)
    spread(kernel, count * (height // cell), count * height * width, as_array(images), out)
    return out


orientation_histograms = Primitive(orientation_cells, _on_cpu)
