"""Local binary patterns on a circle of any points and radius, as scikit-image has them."""

import math
from functools import cache, reduce
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.devices import constant, runs_on_cpu
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.kernels.dispatch import with_kernel

Mapping = Literal["uniform", "invariant-uniform", "invariant", "none"]

_TIE = 2e-4  # a sample this far below the centre counts as equal to it, whatever the rounding
_BITWISE_MAPPINGS = ("none", "invariant")  # their codes have a bit for each point
_MOST_BITS = 31
_MOST_BITS_IN_A_HISTOGRAM = 16


class CircularLBP(nn.Module):
    """Images to N x H x W int32: the code of the circle round each pixel, after the mapping.

    `LBP` has one of these if it is given a circle's settings, and it describes them.
    """

    def __init__(
        self, radius: float, points: int, mapping: Mapping, preset: str | None, backend: Backend
    ) -> None:
        super().__init__()
        require_bits(points, mapping)
        self.radius, self.points, self.mapping, self.preset = radius, points, mapping, preset
        self.backend = backend
        self._offsets = circle_offsets(points, radius)

    def forward(self, images: Tensor) -> Tensor:
        return self._sampled(images, self.mapping).int()

    def contrast(self, images: Tensor) -> Tensor:
        """N x H x W float32: the variance of each pixel's samples."""
        return self._sampled(images, "variance").float().clamp(min=0)

    def bin_count(self) -> int:
        """The length of a histogram of these codes."""
        points = self.points
        if self.mapping == "uniform":
            return points * (points - 1) + 3
        if self.mapping == "invariant-uniform":
            return points + 2
        if points > _MOST_BITS_IN_A_HISTOGRAM:
            raise InputError(
                f"a histogram of more than {_MOST_BITS_IN_A_HISTOGRAM} points needs a uniform "
                "mapping"
            )
        if self.mapping == "invariant":
            return int(_ranks(points)[-1]) + 1
        return 2**points

    def bins(self, images: Tensor) -> Tensor:
        """N x H x W int64: each pixel's bin in such a histogram."""
        codes = self._sampled(images, self.mapping).long()
        if self.mapping == "invariant":
            return _ranks_like(codes, self.points)[codes]
        return codes

    def _sampled(self, images: Tensor, mapping: str) -> Tensor:
        grey = as_grey(images.detach(), backend=self.backend)[:, 0]
        like_skimage = self.preset is not None and runs_on_cpu(grey)
        tie = 0.0 if like_skimage else _TIE
        return circle_codes(grey, self._offsets, mapping, tie, like_skimage, backend=self.backend)

    def extra_repr(self) -> str:
        text = f"radius={self.radius}, points={self.points}, mapping={self.mapping!r}"
        return f"{text}, preset={self.preset!r}" if self.preset else text


def require_bits(points: int, mapping: str) -> None:
    """Refuse a code that an int32 cannot hold."""
    if mapping in _BITWISE_MAPPINGS and points > _MOST_BITS:
        raise InputError(f"a code has at most {_MOST_BITS} points, unless its mapping is uniform")


def circle_offsets(points: int, radius: float) -> list[float]:
    """Down and then across for each point, anticlockwise from the right."""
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
        total = _sum(samples)
        squares = _sum([sample * sample for sample in samples])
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
    ones = torch.stack(bits).sum(dim=0)
    runs = torch.stack(starts).sum(dim=0)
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
