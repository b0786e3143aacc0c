"""Resize images: one way for training and prediction, and OpenCV's way for its stand-in."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, runs_on_cpu, without_autocast
from hoglbp_torch.kernels.dispatch import with_kernel


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """One C x H x W image or a batch, at another height and width: bilinear and antialiased."""
    if not torch.compiler.is_exporting() and images.shape[-2:] == size:
        return images
    if images.ndim == 3:
        return resize(images[None], size)[0]
    if images.dtype != torch.uint8 or runs_on_cpu(images):
        return functional.interpolate(images, size, mode="bilinear", antialias=True)

    # Torch resizes bytes on the CPU alone. There it rounds after the columns and after the rows.
    narrowed = _resampled(images.float(), size[1])
    return _resampled(narrowed.mT, size[0]).mT.to(torch.uint8).contiguous()


def _resampled(images: Tensor, width: int) -> Tensor:
    """Each new column is a mean of the old ones under a triangle, rounded."""
    old = torch.arange(images.shape[3], device=images.device).float() + 0.5
    scale = (old[-1] + 0.5) / width
    centres = (torch.arange(width, device=images.device) + 0.5) * scale
    weights = (1 - (old[:, None] - centres).abs() / scale.clamp(min=1)).clamp(min=0)
    weights = weights / weights.sum(dim=0)

    # On the CPU the weights are 16-bit numbers, with as many binary places as the largest allows.
    unit = 2 ** ((2**15 - 0.5) / weights.max()).log2().floor()
    weights = (weights * unit + 0.5).floor() / unit
    with without_autocast(images.device):
        return (images @ weights + 0.5).floor()


def resized_and_mirrored(images: Tensor, size: tuple[int, int], margins: tuple[int, int]) -> Tensor:
    """N x C x H x W uint8 at another size, inside margins that mirror it about its outer pixels.

    The sampling is bilinear and in whole numbers, which gives the bytes of OpenCV's exact resizing.
    """
    down = _taps(images, images.shape[2], size[0], margins[0])
    across = _taps(images, images.shape[3], size[1], margins[1])
    return sampled(images, down, across)


@lru_cache(256)
def sampling_taps(old: int, new: int, margin: int) -> NDArray:
    """Along one axis, 2 x length: the pixel before each sample, and the next one's 256ths."""
    places = (1 / (new / old) * (np.arange(new) + 0.5) - 0.5).clip(0, old - 1)
    taps = np.array([places // 1, np.rint(places % 1 * 256)], np.int32)
    return np.pad(taps, [(0, 0), (margin, margin)], "reflect")


_taps = constant(sampling_taps)


@with_kernel("pixel_kernels", batched=False)
def sampled(images: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Sample uint8 images at the `sampling_taps` of each axis."""
    rows = _mixed(images.int(), 2, before=down[0], share=down[1, :, None])
    sums = _mixed(rows, 3, before=across[0], share=across[1])
    return ((sums + 2**15) >> 16).to(torch.uint8)  # from 256ths of 256ths, rounded


def _mixed(values: Tensor, axis: int, before: Tensor, share: Tensor) -> Tensor:
    after = (before + 1).clamp(max=values.shape[axis] - 1)
    first, second = values.index_select(axis, before), values.index_select(axis, after)
    return first * (256 - share) + second * share
