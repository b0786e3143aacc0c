"""Linear templates slid over a map of cells: a convolution with very few output channels."""

from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.primitive import Primitive, new_output
from hoglbp_torch.threads import spread


def window_scores(maps: Tensor, templates: Tensor, step: int) -> Tensor:
    """N x H x W x C maps and T x h x w x C templates give N x rows x columns x T scores."""
    scores = functional.conv2d(maps.permute(0, 3, 1, 2), templates.permute(0, 3, 1, 2), stride=step)
    return scores.permute(0, 2, 3, 1).contiguous()


def _on_cpu(maps: Tensor, templates: Tensor, step: int) -> NDArray:
    from hoglbp_torch.features.kernels.fhog import template_kernel

    count, height, width, channels = templates.shape
    rows, columns = (maps.shape[1] - height) // step + 1, (maps.shape[2] - width) // step + 1
    out = new_output(len(maps), rows, columns, count)
    arguments = maps.contiguous().numpy(), templates.contiguous().numpy(), out
    spread(template_kernel(width, channels, step), len(out) * rows, out.size * 16, *arguments)
    return out


slide = Primitive(window_scores, _on_cpu)
