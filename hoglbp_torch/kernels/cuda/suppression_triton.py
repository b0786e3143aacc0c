"""Non-maximum suppression. A program takes one image, and a step for each box that it keeps."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hoglbp_torch.kernels.cuda.triton_jit import kernel, step

_LEAST_BOXES, _MOST_BOXES = 512, 4096  # that a program has registers for


def greedy_suppression(
    boxes: Tensor, groups: Tensor, is_real: Tensor, overlap: float, cover: float, centres: bool
) -> Tensor | None:
    images, count = is_real.shape
    if not 0 < count <= _MOST_BOXES or boxes.dtype != torch.float32:
        return None
    fates = boxes.new_zeros(images, count)
    tensors = boxes.contiguous(), groups.contiguous(), is_real.contiguous(), fates
    capacity = max(triton.next_power_of_2(count), _LEAST_BOXES)
    _suppress[(images,)](*tensors, count, float(overlap), float(cover), centres, capacity)
    return fates


@step
def _corners(boxes: tl.tensor, box: tl.tensor) -> tl.tuple:
    first = boxes + 4 * box
    return tl.load(first), tl.load(first + 1), tl.load(first + 2), tl.load(first + 3)


@kernel
def _suppress(
    boxes: tl.tensor, groups: tl.tensor, is_real: tl.tensor, fates: tl.tensor,
    count: int, overlap: tl.tensor, cover: tl.tensor, CENTRES: tl.constexpr, CAPACITY: tl.constexpr,
) -> None:  # fmt: skip
    first = tl.program_id(0).to(tl.int64) * count
    rank = tl.minimum(tl.arange(0, CAPACITY), count - 1)
    x1, y1, x2, y2 = _corners(boxes, first + rank)
    area = (x2 - x1) * (y2 - y1)
    group = tl.load(groups + first + rank)

    waiting = tl.where(tl.load(is_real + first + rank), rank, count)  # `count` stands for none
    best = tl.min(waiting)
    while best < count:
        tl.store(fates + first + best, 1.0)
        u1, v1, u2, v2 = _corners(boxes, first + best)
        best_area = (u2 - u1) * (v2 - v1)
        shared_width = tl.maximum(tl.minimum(x2, u2) - tl.maximum(x1, u1), 0)
        shared_height = tl.maximum(tl.minimum(y2, v2) - tl.maximum(y1, v1), 0)
        shared = shared_width * shared_height
        clashes = shared > overlap * (area + best_area - shared)
        clashes |= (cover < 1) & (shared > cover * tl.minimum(area, best_area))
        if CENTRES:
            x, y = (x1 + x2) * 0.5, (y1 + y2) * 0.5
            clashes |= (u1 < x) & (x < u2) & (v1 < y) & (y < v2)
        is_rival = group == tl.load(groups + first + best)
        waiting = tl.where((clashes & is_rival) | (rank == best), count, waiting)
        best = tl.min(waiting)
