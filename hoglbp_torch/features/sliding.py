"""Linear templates slid over a map of cells: a convolution with very few output channels."""

from torch import Tensor
from torch.nn import functional

from hoglbp_torch.kernels.dispatch import with_kernel


@with_kernel("fhog_kernels")
def window_scores(maps: Tensor, templates: Tensor, step: int) -> Tensor:
    """N x H x W x C maps and T x h x w x C templates give N x rows x columns x T scores."""
    scores = functional.conv2d(maps.permute(0, 3, 1, 2), templates.permute(0, 3, 1, 2), stride=step)
    return scores.permute(0, 2, 3, 1).contiguous()
