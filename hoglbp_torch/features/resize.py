"""Resampling, the same way for training and for prediction."""

from torch import Tensor
from torch.nn import functional


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    """A uint8 C x H x W image on the CPU at another height and width: bilinear, antialiased."""
    if image.shape[1:] == size:
        return image
    return functional.interpolate(image[None], size, mode="bilinear", antialias=True)[0]
