"""Every HOG but the lecture's: other gradients, shapes, windows and norms."""

import math
from dataclasses import dataclass, fields
from functools import cache
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.core.devices import constant, without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.gradients import Sobel, strongest_channel
from hoglbp_torch.features.orientation import split_votes, whole_votes
from hoglbp_torch.features.pixels import (
    as_grey,
    as_uint8,
    check_images,
    grey_levels,
    levels,
    safe_sqrt,
)
from hoglbp_torch.kernels.dispatch import find_kernel, is_differentiated, kernel_for

Norm = Literal["l2", "l2-hys", "l1", "l1-sqrt"]
Preset = Literal["scikit-image", "opencv"]
Pair = tuple[int, int]  # down, and across

_EPSILON = 1e-5


@dataclass(frozen=True)
class Convention:
    """`HOG`'s settings, with none left open. The defaults are the lecture's."""

    cell: Pair
    block: Pair
    stride: Pair
    bins: int
    voting: str = "split"
    gradient: str = "sobel"
    colour: bool = False
    gamma: bool = False
    signed: bool = False
    norm: str = "l2"
    clip: float = 0.2
    window: float | str | None = None
    shared: bool = False
    preset: str | None = None

    @property
    def side(self) -> Pair:
        """Of a block, in pixels."""
        return self.cell[0] * self.block[0], self.cell[1] * self.block[1]


_PRESETS: dict[str | None, dict] = {
    None: {},
    "scikit-image": {"gradient": "centred", "colour": True, "voting": "whole", "norm": "l2-hys"},
    "opencv": {
        **{"gradient": "centred", "colour": True, "gamma": True},
        **{"norm": "l2-hys", "window": "auto", "shared": True},
    },
}


def convention(**settings: Any) -> Convention:
    """From `HOG`'s settings, in which None follows the preset."""
    given = {name: value for name, value in settings.items() if value is not None}
    implied = {"gradient": "centred"} if given.get("colour") or given.get("gamma") else {}
    chosen: dict[str, Any] = (
        {"stride": given["cell"]} | implied | _PRESETS[given.get("preset")] | given
    )
    for name in "cell", "block", "stride":
        chosen[name] = (chosen[name],) * 2 if isinstance(chosen[name], int) else tuple(chosen[name])
    return Convention(**chosen)


@dataclass(eq=False)
class Weights:
    """An array that can be a key, so that it goes up to each device once."""

    values: NDArray


class Pooling(NamedTuple):
    """How votes are summed in windows: each axis's cells x pixels weights, and the stride."""

    down: Weights
    across: Weights
    stride: Pair


class HOGVariant(nn.Module):
    """Images to N x rows x columns x block height x block width x bins, under a `Convention`."""

    def __init__(self, rule: Convention, backend: Backend) -> None:
        super().__init__()
        if rule.gradient == "sobel" and (rule.colour or rule.gamma):
            raise InputError('colour and gamma need gradient = "centred"')
        self.rule, self.backend = rule, backend
        self.sobel = Sobel(backend) if rule.gradient == "sobel" else None
        sigma = sum(rule.side) / 8 if rule.window == "auto" else rule.window
        is_aligned = not (rule.stride[0] % rule.cell[0] or rule.stride[1] % rule.cell[1])
        down, across = (_weights(side, 1, None, False) for side in rule.cell)
        self.of_cells = Pooling(down, across, rule.cell)
        if is_aligned and not sigma and not rule.shared:  # blocks can share their cells' histograms
            step = rule.stride[0] // rule.cell[0], rule.stride[1] // rule.cell[1]
            self.pooling, self.grouping = self.of_cells, (*rule.block, *step)
        else:
            pairs = zip(rule.cell, rule.block, strict=True)
            down, across = (_weights(cell, block, sigma, rule.shared) for cell, block in pairs)
            self.pooling, self.grouping = Pooling(down, across, rule.stride), (1, 1, 1, 1)
        # OpenCV adds to each norm, so that a nearly flat block stays short.
        extra = 0.1 * math.prod(rule.block) * rule.bins / math.prod(rule.cell)
        self.extras = (extra, 1e-3) if rule.preset == "opencv" else (0.0, 0.0)

    def forward(self, images: Tensor) -> Tensor:
        blocks = self.blocks(self.values(images)).unflatten(3, (*self.rule.block, self.rule.bins))
        return blocks.permute(0, 2, 1, 4, 3, 5) if self.rule.preset == "opencv" else blocks

    def values(self, images: Tensor) -> Tensor:
        """What `blocks` and `cells` take: levels from 0 to 255, or else Sobel's maps."""
        check_images(images, 3)
        if images.shape[2] < self.rule.side[0] or images.shape[3] < self.rule.side[1]:
            raise InputError(
                f"an image {images.shape[2]} high and {images.shape[3]} wide is too small: "
                f"one block needs {self.rule.side[0]} x {self.rule.side[1]} pixels"
            )
        if self.sobel:
            return self.sobel(images)
        if is_differentiated(images):
            return levels(images) if self.rule.colour else grey_levels(images)
        if self.rule.colour:
            return as_uint8(images, self.backend)
        return as_grey(images, backend=self.backend)

    def cells(self, values: Tensor) -> Tensor:
        """N x rows x columns x bins: the mean vote in each cell."""
        return torch.as_tensor(self._pooled(values, self.of_cells, 0, None))

    def blocks(self, values: Tensor, margin: int = 0, tail: int | None = None) -> Tensor:
        """N x rows x columns x D normalised blocks, of N x C x H x W values on any scale.

        The outer `margin` pixels only serve as neighbours. In the last `tail` columns, a tie
        between channels goes to the last. OpenCV does that where its groups of four run out.
        """
        parts = self._pooled(values, self.pooling, margin, tail)
        settings = self.grouping, self.rule.norm, self.rule.clip, self.extras
        if isinstance(parts, Tensor):
            return normalised_groups(parts, *settings)
        normalise: Any = find_kernel("hog_variant_kernels:normalised_groups")
        return torch.from_numpy(normalise(parts, *settings))

    def _pooled(self, values: Tensor, pooling: Pooling, margin: int, tail: int | None) -> Any:
        """A kernel gives an array, which the next kernel takes as it is."""
        if tail is None:
            tail = (values.shape[3] - 2 * margin) % 4 if self.rule.preset == "opencv" else 0
        pool = kernel_for("hog_variant_kernels:pooled_votes", values, self.backend) or pooled_votes
        return pool(values, self.rule, pooling, margin, tail)

    def extra_repr(self) -> str:
        values = ((each, getattr(self.rule, each.name)) for each in fields(self.rule))
        return ", ".join(
            f"{each.name}={value!r}" for each, value in values if value != each.default
        )


@cache
def _weights(cell: int, cells: int, sigma: Any, shared: bool) -> Weights:
    """Along one axis of a block, cells x pixels: how much of a pixel's vote each cell gets."""
    pixels = np.arange(cell * cells)
    distances = np.abs((pixels + 0.5) / cell - 0.5 - np.arange(cells)[:, None])
    weights = (1 - distances).clip(0) if shared else distances < 0.5
    window = np.exp(-((pixels - len(pixels) / 2) ** 2) / (2 * sigma**2)) if sigma else 1
    return Weights((weights * window / cell).astype(np.float32))


@constant
def _on_device(weights: Weights) -> NDArray:
    return weights.values


def pooled_votes(
    values: Tensor, rule: Convention, pooling: Pooling, margin: int, tail: int
) -> Tensor:
    """N x rows x columns x D: each window's weighted sums of votes, cell by cell.

    Under a preset, y points down, and the first bin starts at 0° rather than lying around it.
    """
    if rule.gradient == "sobel":
        gx, gy, magnitude = values.unbind(1)
    else:
        gx, gy, magnitude = _differences(values.float(), rule.gamma, margin, tail)
    cast_votes = split_votes if rule.voting == "split" else whole_votes
    gy, first = (-gy, 0.5) if rule.preset else (gy, 0)
    votes = cast_votes((gx, gy, magnitude), rule.bins, 360 if rule.signed else 180, first)

    planes = magnitude.new_zeros(magnitude.shape[0], rule.bins, *magnitude.shape[1:])
    for vote in votes:
        planes = planes.scatter_add(1, vote.to[:, None], vote.amount[:, None])
    down, across = _on_device(planes, pooling.down), _on_device(planes, pooling.across)
    with without_autocast(values.device):
        sums = planes.unfold(3, across.shape[1], pooling.stride[1]) @ across.T
        sums = sums.unfold(2, down.shape[1], pooling.stride[0]) @ down.T
    return sums.permute(0, 2, 3, 5, 4, 1).flatten(3)


def _differences(values: Tensor, roots: bool, margin: int, tail: int) -> list[Tensor]:
    """Centred. Each is 0 at the two edges where it lacks a neighbour, as in a mirrored image."""
    values = safe_sqrt(values) if roots else values
    gx = functional.pad(values[..., 2:] - values[..., :-2], (1, 1))
    gy = functional.pad(values[..., :-2, :] - values[..., 2:, :], (0, 0, 1, 1))
    if margin:
        gx, gy = (each[..., margin:-margin, margin:-margin] for each in (gx, gy))
    if tail:
        gx, gy = (torch.cat([g[..., :-tail], g[..., -tail:].flip(1)], dim=3) for g in (gx, gy))
    return strongest_channel(gx, gy)


def normalised_groups(
    parts: Tensor, grouping: tuple[int, ...], norm: str, clip: float, extras: tuple[float, float]
) -> Tensor:
    """Each group of N x rows x columns x D parts, as one normalised vector."""
    (high, wide, step_down, step_across), (extra, extra_again) = grouping, extras
    rows, columns = parts.shape[1] - high + 1, parts.shape[2] - wide + 1
    places = product(range(high), range(wide))
    vectors = torch.cat(
        [parts[:, y : y + rows : step_down, x : x + columns : step_across] for y, x in places], 3
    )
    if norm.startswith("l1"):
        vectors = vectors / (vectors.sum(dim=3, keepdim=True) + _EPSILON)
        return safe_sqrt(vectors) if norm == "l1-sqrt" else vectors
    vectors = _unit(vectors, extra)
    return _unit(vectors.clamp(max=clip), extra_again) if norm == "l2-hys" else vectors


def _unit(vectors: Tensor, extra: float) -> Tensor:
    """Scaled up first, since an exporter would take so small a term as ε² for nothing."""
    vectors = vectors / _EPSILON
    return vectors / (((vectors * vectors).sum(dim=3, keepdim=True) + 1).sqrt() + extra / _EPSILON)
