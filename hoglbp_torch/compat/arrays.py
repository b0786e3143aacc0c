"""From a caller's arrays to the layers' tensors."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def as_planes(image: NDArray) -> Tensor:
    """An H x W or H x W x C array as 1 x C x H x W, with its values and dtype as they are."""
    if not (image.flags.c_contiguous and image.flags.writeable):
        image = np.array(image, order="C")
    if image.ndim == 2:
        return torch.from_numpy(image[None, None])
    return torch.from_numpy(image.transpose(2, 0, 1)[None])
