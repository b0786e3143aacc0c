"""Local binary patterns on a circle of any points and radius, as scikit-image has them."""

import math
from functools import cache, reduce
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.kernels.dispatch import with_kernel

Mapping = Literal["uniform", "invariant-uniform", "invariant", "none"]

TIE = 2e-4  # a sample this far below the centre counts as equal to it, whatever the rounding
_MOST_BITS, _MOST_COUNTED_BITS = 31, 16


def ring_offsets(points: int, radius: float) -> list[float]:
    """Down and across for each point, anticlockwise from the right."""
    angles = 2 * np.pi * np.arange(points) / points
    return (
        np.column_stack([-radius * np.sin(angles), radius * np.cos(angles)])
        .round(5)
        .ravel()
        .tolist()
    )


def require_room(points: int, mapping: str) -> None:
    if mapping in ("none", "invariant") and points > _MOST_BITS:
        raise InputError(f"a code has at most {_MOST_BITS} points, unless its mapping is uniform")


@constant
def _shares(offset: float, side: int, is_double: bool) -> NDArray:
    """How far each sample lies beyond a pixel. Its rounding depends on where it is."""
    return ((np.arange(side) + offset) % 1).astype(float if is_double else np.float32)


@with_kernel("ring_kernels")
def ring_codes(
    grey: Tensor, offsets: list[float], mapping: str, tie: float, double: bool
) -> Tensor:
    """N x H x W values to codes. A bit is 1 where its sample is at least the centre.

    Samples are bilinear, and 0 outside the image. The first point is the lowest bit. The mapping
    "variance" gives that of the samples instead. With `double`, all is float64.
    """
    grey = grey.double() if double else grey.float()
    samples, points = _samples(grey, offsets), len(offsets) // 2
    if mapping == "variance":
        total = reduce(torch.add, samples)
        squares = reduce(torch.add, (each * each for each in samples))
        return (squares - total * total / points) / points
    bits: list[Any] = [(each - grey >= -tie).long() for each in samples]
    if mapping in ("none", "invariant"):
        turns = range(points if mapping == "invariant" else 1)
        codes: list[Any] = [
            sum(bit * 2 ** ((k + turn) % points) for k, bit in enumerate(bits)) for turn in turns
        ]
        return torch.stack(codes).amin(dim=0).to(torch.float64 if double else torch.int32)

    # A uniform pattern is one run of ones, so it has one start at most.
    starts = [bit * (1 - before) for before, bit in zip(bits[-1:] + bits, bits, strict=False)]
    ones, runs = torch.stack(bits).sum(dim=0), torch.stack(starts).sum(dim=0)
    if mapping == "invariant-uniform":
        code = torch.where(runs > 1, points + 1, ones)
    else:
        turn = sum(start * (-k % points) for k, start in enumerate(starts))
        code = torch.where(ones == 0, 0, 1 + (ones - 1) * points + turn)
        code = torch.where(runs > 1, points * (points - 1) + 2, code)
    return code.to(torch.float64 if double else torch.int32)


def _samples(grey: Tensor, offsets: list[float]) -> list[Any]:
    reach, (height, width) = math.ceil(max(map(abs, offsets))) + 1, grey.shape[1:]
    padded, is_double = functional.pad(grey, [reach] * 4), grey.dtype == torch.float64
    samples = []
    for down, across in zip(offsets[::2], offsets[1::2], strict=True):
        top, left = reach + math.floor(down), reach + math.floor(across)
        patch = padded[:, top : top + height + 1, left : left + width + 1]
        x, y = (
            _shares(grey, across, width, is_double),
            _shares(grey, down, height, is_double)[:, None],
        )
        rows = (1 - x) * patch[:, :, :-1] + x * patch[:, :, 1:]
        samples.append((1 - y) * rows[:, :-1] + y * rows[:, 1:])
    return samples


def bin_count(points: int, mapping: str) -> int:
    if mapping in ("none", "invariant") and points > _MOST_COUNTED_BITS:
        raise InputError(
            f"a histogram of more than {_MOST_COUNTED_BITS} points needs a uniform mapping"
        )
    if mapping == "invariant":
        return int(_ranks(points)[-1]) + 1
    return {"none": 2**points, "invariant-uniform": points + 2}.get(mapping, points**2 - points + 3)


@cache
def _ranks(points: int) -> NDArray:
    """For each code that no turn makes smaller, its place among those."""
    codes, turns = np.arange(2**points), np.arange(points)[:, None]
    turned = (codes >> turns | codes << points - turns) % 2**points
    return (turned.min(axis=0) == codes).cumsum() - 1


rank_of_code = constant(_ranks)
