"""Resampling, the same way for training and for prediction."""

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import runs_on_cpu, without_autocast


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
    with without_autocast(images.device):
        return (images @ (weights / weights.sum(dim=0)) + 0.5001).floor()
