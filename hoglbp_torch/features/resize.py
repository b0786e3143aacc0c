"""Resampling, the same way for training and for prediction."""

import torch
from torch import Tensor
from torch.nn import functional


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """One C x H x W image or a batch, at another height and width: bilinear and antialiased."""
    if images.shape[-2:] == size:
        return images
    if images.ndim == 3:
        return resize(images[None], size)[0]
    if images.dtype == torch.uint8 and not images.is_cpu:  # torch resizes bytes on the CPU alone
        return resize(images.float(), size).round().to(torch.uint8)
    return functional.interpolate(images, size, mode="bilinear", antialias=True)
