"""Non-maximum suppression of a whole batch at once."""

import torch
from torch import Tensor

from hoglbp_torch.kernels.dispatch import with_kernel

_ROUNDS = 12


@with_kernel("suppression_kernels", batched=False)
def survivors(
    boxes: Tensor, groups: Tensor, is_real: Tensor, overlap: float, cover: float, centres: bool
) -> Tensor:
    """N x K: 1 for each of N x K x 4 boxes that stays, and 0 for one that goes. The best are first.

    A box goes when, with a better one of its group that stays, its IoU is above `overlap`, or they
    share more than `cover` of the smaller, or (if `centres`) its centre lies in that one.

    All boxes are judged at once, again and again (Zheng et al. 2020). Each round settles one more
    link of a chain of rivals. A box at the end of a longer chain than that gets 0.5.
    """
    x1, y1, x2, y2 = boxes[:, :, None].unbind(3)  # N x K x 1, against N x 1 x K of the others
    u1, v1, u2, v2 = boxes[:, None].unbind(3)
    area = (x2 - x1) * (y2 - y1)
    shared = (x2.minimum(u2) - x1.maximum(u1)).relu() * (y2.minimum(v2) - y1.maximum(v1)).relu()
    gives_way = shared > overlap * (area + area.mT - shared)
    if cover < 1:
        gives_way = gives_way | (shared > cover * area.minimum(area.mT))
    if centres:
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        gives_way = gives_way | ((x - u1).minimum(u2 - x).minimum((y - v1).minimum(v2 - y)) > 0)
    rivals = (gives_way & (groups[:, :, None] == groups[:, None])).float().tril(-1)

    before = stays = start = is_real[:, :, None].float()
    for _ in range(_ROUNDS):
        before, stays = stays, torch.baddbmm(start, rivals, stays, alpha=-1).relu()
    return ((before + stays) / 2)[:, :, 0]
