"""Local binary patterns on a circle of any points and radius, as scikit-image has them."""

import math
from dataclasses import dataclass
from functools import cache, reduce
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.devices import constant, runs_on_cpu
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.kernels.dispatch import with_kernel

Mapping = Literal["uniform", "invariant-uniform", "invariant", "none"]

_TIE = 2e-4  # a sample this far below the centre counts as equal to it, whatever the rounding
_MOST_BITS = 31  # in an int32
_MOST_COUNTED_BITS = 16


@dataclass
class Circle:
    """The circle that `LBP` samples round each pixel. That class describes these settings."""

    radius: float
    points: int
    mapping: Mapping
    preset: str | None

    def __post_init__(self) -> None:
        self.offsets = circle_offsets(self.points, self.radius, self.mapping)

    def sample(self, images: Tensor, mapping: str, backend: Backend) -> Tensor:
        """N x H x W: the `circle_codes` of the grey images."""
        grey = as_grey(images.detach(), backend=backend)[:, 0]
        like_skimage = self.preset is not None and runs_on_cpu(grey)
        tie = 0.0 if like_skimage else _TIE
        return circle_codes(grey, self.offsets, mapping, tie, like_skimage, backend=backend)

    def bins(self, images: Tensor, backend: Backend) -> tuple[Tensor, int]:
        """Each pixel's bin in a histogram, as N x H x W int64, and the number of bins."""
        points = self.points
        codes = self.sample(images, self.mapping, backend).long()
        if self.mapping == "uniform":
            return codes, points * (points - 1) + 3
        if self.mapping == "invariant-uniform":
            return codes, points + 2
        if points > _MOST_COUNTED_BITS:
            raise InputError(
                f"a histogram of more than {_MOST_COUNTED_BITS} points needs a uniform mapping"
            )
        if self.mapping == "invariant":
            return _ranks_like(codes, points)[codes], int(_ranks(points)[-1]) + 1
        return codes, 2**points


def circle_offsets(points: int, radius: float, mapping: str) -> list[float]:
    """Down and then across for each point, anticlockwise from the right."""
    if mapping in ("none", "invariant") and points > _MOST_BITS:  # these have a bit for each point
        raise InputError(f"a code has at most {_MOST_BITS} points, unless its mapping is uniform")
    angles = 2 * np.pi * np.arange(points) / points
    offsets = np.column_stack([-radius * np.sin(angles), radius * np.cos(angles)])
    return offsets.round(5).ravel().tolist()


@with_kernel("circle_kernels")
def circle_codes(
    grey: Tensor, offsets: list[float], mapping: str, tie: float, double: bool
) -> Tensor:
    """N x H x W values to codes. A bit is 1 where its sample is at least the centre.

    The first point is the lowest bit. The mapping "variance" gives the variance of the samples
    instead. With `double`, the arithmetic and the result are float64.
    """
    grey = grey.double() if double else grey.float()
    samples = _samples(grey, offsets)
    if mapping == "variance":
        total, squares = _sum(samples), _sum([sample * sample for sample in samples])
        return (squares - total * total / len(samples)) / len(samples)
    bits = [(sample - grey >= -tie).long() for sample in samples]
    if mapping == "none":
        codes = _as_number(bits)
    elif mapping == "invariant":
        turned = [_as_number(bits[turn:] + bits[:turn]) for turn in range(len(bits))]
        codes = torch.stack(turned).amin(dim=0)
    else:
        codes = _uniform_codes(bits, keep_turn=mapping == "uniform")
    return codes.to(torch.float64 if double else torch.int32)


def _sum(terms: list[Tensor]) -> Tensor:
    return reduce(torch.add, terms)


def _as_number(bits: list[Tensor]) -> Tensor:
    return _sum([bit * 2**place for place, bit in enumerate(bits)])


def _uniform_codes(bits: list[Tensor], keep_turn: bool) -> Tensor:
    """A uniform pattern has at most one run of ones. All other patterns share the last code."""
    points = len(bits)
    starts = [bits[point] * (1 - bits[point - 1]) for point in range(points)]
    ones, runs = torch.stack(bits).sum(dim=0), torch.stack(starts).sum(dim=0)
    if not keep_turn:
        return torch.where(runs > 1, points + 1, ones)
    turn = _sum([start * (-point % points) for point, start in enumerate(starts)])
    codes = torch.where(ones == 0, 0, 1 + (ones - 1) * points + turn)
    return torch.where(runs > 1, points * (points - 1) + 2, codes)


def _samples(grey: Tensor, offsets: list[float]) -> list[Tensor]:
    """An N x H x W map for each point. Samples are bilinear, and 0 outside the image."""
    height, width = grey.shape[1:]
    is_double = grey.dtype == torch.float64
    reach = math.ceil(max(map(abs, offsets))) + 1
    padded = functional.pad(grey, [reach] * 4)
    samples = []
    for down, across in zip(offsets[::2], offsets[1::2], strict=True):
        top, left = reach + math.floor(down), reach + math.floor(across)
        patch = padded[:, top : top + height + 1, left : left + width + 1]
        x = _fractions(grey, across, width, is_double)
        y = _fractions(grey, down, height, is_double)[:, None]
        rows = (1 - x) * patch[:, :, :-1] + x * patch[:, :, 1:]
        samples.append((1 - y) * rows[:, :-1] + y * rows[:, 1:])
    return samples


@constant
def _fractions(offset: float, side: int, is_double: bool) -> NDArray:
    """How far each sample lies beyond a pixel. Its rounding depends on where it is."""
    return ((np.arange(side) + offset) % 1).astype(np.float64 if is_double else np.float32)


@cache
def _ranks(points: int) -> NDArray:
    """For each code that no turn makes smaller, its place among such codes."""
    codes = np.arange(2**points)
    turns = np.arange(points)[:, None]
    turned = ((codes >> turns) | (codes << (points - turns))) % 2**points
    return (turned.min(axis=0) == codes).cumsum() - 1


_ranks_like = constant(_ranks)
