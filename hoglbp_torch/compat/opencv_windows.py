"""OpenCV's windows, as views of one grid of blocks. Pairs here are down, and then across."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.streams import batched
from hoglbp_torch.features.hog_variants import HOGVariant, Pair, convention
from hoglbp_torch.features.resampling import resized_and_mirrored
from hoglbp_torch.features.sliding import window_scores
from hoglbp_torch.kernels.dispatch import new_output


@dataclass(frozen=True)
class Layout:
    """The grid is fine enough to hold every block of every window."""

    layer: HOGVariant
    window: Pair  # these are in pixels
    stride: Pair
    padding: Pair
    blocks: Pair  # in a window
    apart: Pair  # these are in places of the grid: from block to block, and window to window
    step: Pair

    @cached_property
    def length(self) -> int:
        return math.prod([*self.blocks, *self.layer.rule.block, self.layer.rule.bins])

    def fits(self, size: Sequence[int]) -> bool:
        return all(size[axis] + 2 * self.padding[axis] >= self.window[axis] for axis in (0, 1))

    def describe(self, image: Tensor) -> NDArray:
        """Every window's descriptor, end to end. In one, blocks and cells go column by column."""
        grid = self._by_columns(self._grid(image, image.shape[2:]))[0]
        if grid.shape[:2] == self.blocks[::-1]:  # a single window
            return grid.ravel()
        grid = torch.from_numpy(np.ascontiguousarray(grid)).flatten(2)
        for axis in 0, 1:
            span = (self.blocks[axis] - 1) * self.apart[axis] + 1
            grid = grid.unfold(1 - axis, span, self.step[axis])[..., :: self.apart[axis]]
        windows = grid.permute(1, 0, 4, 3, 2)
        return torch.from_numpy(new_output(*windows.shape)).copy_(windows).numpy().ravel()

    def are_inside(self, size: Sequence[int], corners: NDArray) -> Any:
        """For corners of x and y."""
        last = np.add(size, self.padding) - self.window
        return ((corners[:, ::-1] >= np.negative(self.padding)) & (corners[:, ::-1] <= last)).all(
            axis=1
        )

    def describe_at(self, image: Tensor, corners: NDArray) -> NDArray:
        """K x length. A window that leaves the padded image gives zeros, as in OpenCV."""
        size, (height, width) = (image.shape[2], image.shape[3]), self.window
        vectors, is_inside = (
            np.zeros((len(corners), self.length), np.float32),
            self.are_inside(size, corners),
        )
        padded = resized_and_mirrored(image, size, (self.padding[0] + 1, self.padding[1] + 1))[0]
        rule = self.layer.rule
        layer = _layer(
            replace(rule, stride=(rule.stride[0] * self.apart[0], rule.stride[1] * self.apart[1]))
        )
        starts, full = corners[:, ::-1].astype(int) + self.padding, size[1] + 2 * self.padding[1]
        tails = (starts[:, 1] + width - full // 4 * 4).clip(0)
        for tail in np.unique(tails[is_inside]).tolist():
            for rows in batched(np.flatnonzero(is_inside & (tails == tail)), 256):
                cuts = [
                    padded[:, y : y + height + 2, x : x + width + 2]
                    for y, x in starts[rows].tolist()
                ]
                blocks = layer.blocks(torch.stack(cuts), margin=1, tail=tail)
                vectors[rows] = self._by_columns(blocks).reshape(len(rows), -1)
        return vectors

    def as_template(self, weights: NDArray) -> Tensor:
        """1 x rows x columns x a block's length, in the grid's own order."""
        shaped = weights.reshape(*self.blocks[::-1], *self.layer.rule.block[::-1], -1)
        return torch.from_numpy(shaped.transpose(1, 0, 3, 2, 4).copy().reshape(1, *self.blocks, -1))

    def search(
        self, image: Tensor, size: Sequence[int], template: Tensor, bias: float, least: float
    ) -> tuple[NDArray, NDArray]:
        """The corners and scores of the windows that score `least`, with the image at `size`."""
        if not self.fits(size):
            return np.empty((0, 2), np.int32), np.empty(0)
        scores = self._scores(self._grid(image, size), template).astype(float) + bias
        rows, columns = np.nonzero(scores >= least)
        corners = np.empty((len(rows), 2), np.int32)
        corners[:, 0] = columns * self.stride[1] - self.padding[1]
        corners[:, 1] = rows * self.stride[0] - self.padding[0]
        return corners, scores[rows, columns]

    def _by_columns(self, grid: Tensor) -> NDArray:
        blocks = grid.numpy()
        return blocks.reshape(*blocks.shape[:3], *self.layer.rule.block, -1).transpose(
            0, 2, 1, 4, 3, 5
        )

    def _scores(self, grid: Tensor, template: Tensor) -> NDArray:
        (down, across), step = self.apart, self.step
        if down == across == 1 and step[0] == step[1]:
            return window_scores(grid, template, step[0]).numpy()[0, :, :, 0]
        # Windows that start in the same phase of the grid share their blocks.
        rows, columns = (grid.shape[1 + k] - (self.blocks[k] - 1) * self.apart[k] for k in (0, 1))
        scores = np.empty((rows, columns), np.float32)
        for y in range(min(down, rows)):
            for x in range(min(across, columns)):
                own = window_scores(grid[:, y::down, x::across], template, 1)
                scores[y::down, x::across] = own.numpy()[0, :, :, 0]
        return scores[:: step[0], :: step[1]]

    def _grid(self, image: Tensor, size: Sequence[int]) -> Tensor:
        margin = int(any(self.padding))  # the padding's own outer pixels need neighbours too
        if margin or image.shape[2:] != size:
            margins = self.padding[0] + margin, self.padding[1] + margin
            image = resized_and_mirrored(image, (size[0], size[1]), margins)
        return self.layer.blocks(image, margin)


@lru_cache(64)
def _layer(rule: Any) -> HOGVariant:
    return HOGVariant(rule, "auto")


@lru_cache(64)
def layout_of(
    size: Pair,
    block: Pair,
    block_stride: Pair,
    cell: Pair,
    stride: Pair,
    padding: Pair,
    **settings: Any,
) -> Layout:
    if np.any(np.mod(block, cell)):
        raise InputError("blockSize must be a whole number of cellSize")
    if np.any(np.less(size, block)) or np.any(np.subtract(size, block) % block_stride):
        raise InputError("winSize must be blockSize and a whole number of blockStride")
    if settings["bins"] < 1:
        raise InputError("nbins must be 1 or more")

    def pair(values: NDArray) -> Pair:
        return int(values[0]), int(values[1])

    fine = np.gcd(stride, block_stride)
    cells = pair(np.floor_divide(block, cell))
    return Layout(
        _layer(convention(preset="opencv", cell=cell, block=cells, stride=pair(fine), **settings)),
        size,
        stride,
        padding=pair((padding + fine - 1) & -fine),  # OpenCV rounds up as if to a power of two
        blocks=pair(np.subtract(size, block) // block_stride + 1),
        apart=pair(block_stride // fine),
        step=pair(stride // fine),
    )
