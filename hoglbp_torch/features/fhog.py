"""The 31-channel HOG of Felzenszwalb, Girshick, McAllester and Ramanan (2010), and templates."""

import math
from functools import reduce
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, without_autocast
from hoglbp_torch.core.settings import Backend, checked, up_to
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.gradients import inner_differences
from hoglbp_torch.features.orientation import scatter_votes, two_nearest_cells, whole_votes
from hoglbp_torch.features.pixels import check_images, levels
from hoglbp_torch.kernels.dispatch import with_kernel

CHANNELS = 31
PADDED = 32  # a last channel of zeros makes each cell a whole number of vector registers
_DIRECTIONS = 18
_CLIP = 0.2
_EPSILON = 1e-4


@with_kernel("histogram_kernels")
def fhog_histograms(images: Tensor, cell: int) -> Tensor:
    """N x rows x columns x 18: whole votes for 18 directions, shared among four cells."""
    votes = whole_votes(inner_differences(levels(images)), _DIRECTIONS, degrees=360)
    return scatter_votes(votes, cell, _DIRECTIONS, two_nearest_cells, frame=1)


@with_kernel("descriptor_kernels")
def fhog_channels(signed: Tensor) -> Tensor:
    """N x rows x columns x 18 histograms to the 31 channels and a zero."""
    channels = channel_maps(signed)
    zero = torch.zeros_like(channels[-1])
    return torch.cat([*channels, zero], dim=1).permute(0, 2, 3, 1).contiguous()


def channel_maps(signed: Tensor) -> list[Tensor]:
    """Five N x C x rows x columns maps: 18 signed and 9 unsigned channels, and four of texture."""
    # The product also puts the channels first. Left to itself, onnxruntime would keep them last,
    # where each step below is several times as slow.
    signed = signed.flatten(1, 2).mT.unflatten(2, signed.shape[1:3])
    directions = mixed(signed, _signed_and_unsigned(signed))
    unsigned = directions[:, _DIRECTIONS:]
    energy = (unsigned * unsigned).sum(dim=1, keepdim=True)
    blocks = 4 * functional.avg_pool2d(functional.pad(energy, (1, 1, 1, 1), "replicate"), 2, 1)

    # Each of a cell's four blocks normalises it. Every part is halved, to halve their sums.
    halves = (blocks + _EPSILON).rsqrt() / 2
    before, after = slice(None, -1), slice(1, None)
    scales = [halves[:, :, y, x] for y in (before, after) for x in (before, after)]
    parts = [(directions * scale).clamp(max=_CLIP / 2) for scale in scales]
    to_texture = _texture_weights(signed)
    return [reduce(torch.add, parts), *(mixed(part, to_texture) for part in parts)]


@constant
def _signed_and_unsigned() -> NDArray:
    """27 x 18: each direction, and then each with its opposite."""
    with_opposite = np.tile(np.eye(_DIRECTIONS // 2), 2)
    return np.vstack([np.eye(_DIRECTIONS), with_opposite]).astype(np.float32)


@constant
def _texture_weights() -> NDArray:
    """1 x 27: texture is a scaled sum of the signed directions."""
    weights = np.zeros((1, _DIRECTIONS * 3 // 2), np.float32)
    weights[:, :_DIRECTIONS] = 2 / math.sqrt(_DIRECTIONS)
    return weights


def mixed(maps: Tensor, weights: Tensor) -> Tensor:
    """K x C weights take N x C x rows x columns maps to K channels."""
    with without_autocast(maps.device):
        return (weights.to(maps.dtype) @ maps.flatten(2)).unflatten(2, maps.shape[2:])


@with_kernel("descriptor_kernels")
def window_scores(maps: Tensor, templates: Tensor, step: int) -> Tensor:
    """N x H x W x C maps and T x h x w x C templates give N x rows x columns x T scores."""
    scores = functional.conv2d(maps.permute(0, 3, 1, 2), templates.permute(0, 3, 1, 2), stride=step)
    return scores.permute(0, 2, 3, 1).contiguous()


class FHOG(Feature):
    """Images to N x 31 x (H // cell) x (W // cell) float32 maps.

    Channels 0 to 17 are signed directions 20° apart, anticlockwise from the x axis, and 18 to 26
    are unsigned ones. 27 to 30 measure texture under the blocks to the top-left, top-right,
    bottom-left and bottom-right. Unlike the authors' code it keeps the outer cells, whose blocks
    repeat them past the edge. Gradients flow through the magnitudes, and not the directions.

    Args:
        cell: the side of a cell in pixels.
        backend: "torch" turns the compiled kernels off.
    """

    has_kernel = True

    @checked
    def __init__(self, cell: Annotated[int, up_to(128)] = 8, backend: Backend = "auto") -> None:
        super().__init__()
        self.cell, self.backend = cell, backend
        self.smallest = max(cell, 3)

    def cells(self, images: Tensor) -> Tensor:
        """The same maps as N x rows x columns x 32, with a last channel of zeros."""
        check_images(images, self.smallest)
        histograms = fhog_histograms(images, self.cell, backend=self.backend)
        return fhog_channels(histograms, backend=self.backend)

    def forward(self, images: Tensor) -> Tensor:
        return self.cells(images)[..., :CHANNELS].permute(0, 3, 1, 2)

    def extra_repr(self) -> str:
        return f"cell={self.cell}"
