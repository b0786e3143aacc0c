"""Bilinear sampling in whole numbers, which gives the very bytes of OpenCV's exact resizing."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import constant
from hoglbp_torch.kernels.dispatch import with_kernel


def resized_and_mirrored(images: Tensor, size: tuple[int, int], margins: tuple[int, int]) -> Tensor:
    """N x C x H x W uint8 at another size, inside margins that mirror it about its outer pixels."""
    down, across = (
        _taps(images, old, new, margin)
        for old, new, margin in zip(images.shape[2:], size, margins, strict=True)
    )
    return sampled(images, down, across)


@constant
def _taps(old: int, new: int, margin: int) -> NDArray:
    """Along one axis, 2 x length: the pixel before each sample, and the next one's 256ths."""
    places = (1 / (new / old) * (np.arange(new) + 0.5) - 0.5).clip(0, old - 1)
    taps = np.array([places // 1, np.rint(places % 1 * 256)], np.int32)
    return np.pad(taps, [(0, 0), (margin, margin)], "reflect")


@with_kernel("warp_kernels", batched=False)
def sampled(images: Tensor, down: Tensor, across: Tensor) -> Tensor:
    sums = images.int()
    for axis, (before, share) in (2, down), (3, across):
        after = (before + 1).clamp(max=images.shape[axis] - 1)
        share = share[:, None] if axis == 2 else share
        sums = (
            sums.index_select(axis, before) * (256 - share) + sums.index_select(axis, after) * share
        )
    return ((sums + 2**15) >> 16).to(torch.uint8)
