"""OpenCV's sliding windows, as views of one grid of blocks, and its grouping of their hits.

A `Pair` is down and then across. Corners and boxes are OpenCV's: x, y, and then width and height.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.streams import batched
from hoglbp_torch.features.fhog import window_scores
from hoglbp_torch.features.hog_convention import Convention, Pair
from hoglbp_torch.features.hog_stages import (
    OPENCV_LANES,
    Source,
    binning_for_kernel,
    histograms_of,
    normalised_blocks,
)
from hoglbp_torch.features.resize import resized_and_mirrored, sampling_taps
from hoglbp_torch.kernels.dispatch import kernel_for, new_output
from hoglbp_torch.kernels.suppression_kernels import clusters
from hoglbp_torch.kernels.threads import map_on_threads

_WINDOWS_AT_A_TIME = 256
_NEARNESS = 0.2  # boxes are grouped if their edges differ by this share of their size, or less
_FEW_BOXES = 3

Hits = tuple[NDArray, NDArray]  # K x 2 corners or K x 4 boxes, and their scores


class Layout:
    """Where windows lie on a grid that is fine enough to hold every block of every window.

    The sizes that it is given are in pixels. Its other settings are those of `HOG`.
    """

    def __init__(self, sizes: tuple[Pair, ...], stride: Pair, padding: Pair, **hog: float) -> None:
        window, block_size, block_stride, cell = sizes
        beyond_a_block = np.subtract(window, block_size)
        if np.any(np.mod(block_size, cell)):
            raise InputError("blockSize must be a whole number of cellSize")
        if np.any(beyond_a_block < 0) or np.any(beyond_a_block % block_stride):
            raise InputError("winSize must be blockSize and a whole number of blockStride")
        if hog["bins"] < 1:
            raise InputError("nbins must be 1 or more")

        fine = np.gcd(stride, block_stride)  # pixels from one place of the grid to the next
        grid = {"block": _as_pair(np.floor_divide(block_size, cell)), "stride": _as_pair(fine)}
        self.convention = Convention.of(preset="opencv", cell=cell, **grid, **hog)
        self.window, self.stride, self.block_stride = window, stride, block_stride
        self.padding = _as_pair((padding + fine - 1) & -fine)  # OpenCV rounds as if to a power of 2
        self.rim = 1 if any(self.padding) else 0  # the padding's own outer pixels need neighbours
        self.margins = self.padding[0] + self.rim, self.padding[1] + self.rim
        self.blocks = _as_pair(beyond_a_block // block_stride + 1)  # in a window
        self.apart = _as_pair(block_stride // fine)  # places from one of those blocks to the next
        self.step = _as_pair(stride // fine)  # places from one window to the next
        self.length = math.prod(self.blocks) * self.convention.block_length

    def fits(self, size: Sequence[int]) -> bool:
        """Whether an image of this size holds a window, once it is padded."""
        height = size[0] + 2 * self.padding[0]
        width = size[1] + 2 * self.padding[1]
        return height >= self.window[0] and width >= self.window[1]

    def describe(self, image: Tensor) -> NDArray:
        """Every window's descriptor, end to end. In one, blocks and cells go column by column."""
        by_columns = self._by_columns(self._grid(image, image.shape[2:]))[0]
        if by_columns.shape[:2] == self.blocks[::-1]:  # there is a single window
            return by_columns.ravel()
        grid = torch.from_numpy(np.ascontiguousarray(by_columns)).flatten(2)
        for axis in 0, 1:
            span = (self.blocks[axis] - 1) * self.apart[axis] + 1
            grid = grid.unfold(1 - axis, span, self.step[axis])[..., :: self.apart[axis]]
        windows = grid.permute(1, 0, 4, 3, 2)
        return torch.from_numpy(new_output(*windows.shape)).copy_(windows).numpy().ravel()

    def are_inside(self, size: Sequence[int], corners: NDArray) -> NDArray:
        """Whether the window at each corner lies within the padded image."""
        starts = corners[:, ::-1]
        first = np.negative(self.padding)
        last = np.add(size, self.padding) - self.window
        return np.all((starts >= first) & (starts <= last), axis=1)

    def describe_at(self, image: Tensor, corners: NDArray) -> NDArray:
        """K x length. A window that leaves the padded image gives zeros, as in OpenCV."""
        size = image.shape[2], image.shape[3]
        padded = resized_and_mirrored(image, size, (self.padding[0] + 1, self.padding[1] + 1))[0]
        convention = replace(self.convention, stride=self.block_stride)
        starts = corners[:, ::-1].astype(int) + self.padding
        height, width = self.window
        # Ties go another way in the padded image's last columns, of which a window may hold some.
        tail_start = (size[1] + 2 * self.padding[1]) // OPENCV_LANES * OPENCV_LANES
        tails = (starts[:, 1] + width - tail_start).clip(0)

        vectors = np.zeros((len(corners), self.length), np.float32)
        is_inside = self.are_inside(size, corners)
        for tail in np.unique(tails[is_inside]).tolist():
            for rows in batched(np.flatnonzero(is_inside & (tails == tail)), _WINDOWS_AT_A_TIME):
                places = starts[rows].tolist()
                crops = [padded[:, y : y + height + 2, x : x + width + 2] for y, x in places]
                blocks = _blocks(torch.stack(crops), convention, margin=1, tail=tail)
                vectors[rows] = self._by_columns(blocks).reshape(len(rows), -1)
        return vectors

    def as_template(self, weights: NDArray) -> Tensor:
        """A descriptor's weights as 1 x rows x columns x a block's length, in the grid's order."""
        shaped = weights.reshape(*self.blocks[::-1], *self.convention.block[::-1], -1)
        return torch.from_numpy(shaped.transpose(1, 0, 3, 2, 4).copy().reshape(1, *self.blocks, -1))

    def search(
        self, image: Tensor, zooms: list[float], template: Tensor, bias: float, threshold: float
    ) -> Hits:
        """The boxes of the windows that reach the threshold, with the image shrunk by each zoom."""
        height, width = image.shape[2:]
        sizes = [(round(height / zoom), round(width / zoom)) for zoom in zooms]
        maps = map_on_threads(self._scorer(image, template), sizes, height * width)

        # All levels are sifted together, since a step on a small one is mostly Python's time.
        scores = np.concatenate(maps, axis=None, dtype=float) + bias
        hits = np.flatnonzero(scores >= threshold)
        starts = np.cumsum([0, *(each.size for each in maps)])
        levels = np.searchsorted(starts, hits, side="right") - 1
        widths = np.array([each.shape[1] for each in maps])
        rows, columns = np.divmod(hits - starts[levels], widths[levels])
        boxes = np.empty((len(hits), 4))
        boxes[:, 0] = columns * self.stride[1] - self.padding[1]
        boxes[:, 1] = rows * self.stride[0] - self.padding[0]
        boxes[:, 2:] = self.window[::-1]
        return np.rint(boxes * np.array(zooms)[levels, None]).astype(np.int32), scores[hits]

    def _by_columns(self, grid: Tensor) -> NDArray:
        blocks = grid.numpy()
        by_cell = blocks.reshape(*blocks.shape[:3], *self.convention.block, -1)
        return by_cell.transpose(0, 2, 1, 4, 3, 5)

    def _scorer(self, image: Tensor, template: Tensor) -> Callable[[Pair], NDArray]:
        """From a size for the image to a score for each row and column of windows."""
        kernel = kernel_for("level_kernels:level_scorer", image, "auto")
        in_one_go = None
        if kernel and self.apart == (1, 1) and self.step[0] == self.step[1]:
            hog = self.convention
            settings = _source(hog), binning_for_kernel(hog), hog.grouping
            in_one_go = kernel(image.numpy(), *settings, template.numpy(), self.step[0])
        height, width = image.shape[2:]

        def scores(size: Pair) -> NDArray:
            if not self.fits(size):
                return np.empty((0, 0), np.float32)
            if not in_one_go:
                return self._scores_by_phase(self._grid(image, size), template)
            down = sampling_taps(height, size[0], self.margins[0])
            across = sampling_taps(width, size[1], self.margins[1])
            return in_one_go(down, across, self.rim, self._tail(size))

        return scores

    def _scores_by_phase(self, grid: Tensor, template: Tensor) -> NDArray:
        """Windows that start in the same phase of the grid share their blocks."""
        down, across = self.apart
        rows = grid.shape[1] - (self.blocks[0] - 1) * down
        columns = grid.shape[2] - (self.blocks[1] - 1) * across
        scores = np.empty((rows, columns), np.float32)
        for y in range(min(down, rows)):
            for x in range(min(across, columns)):
                of_phase = window_scores(grid[:, y::down, x::across], template, 1)
                scores[y::down, x::across] = of_phase.numpy()[0, :, :, 0]
        return scores[:: self.step[0], :: self.step[1]]

    def _grid(self, image: Tensor, size: Sequence[int]) -> Tensor:
        if self.rim or image.shape[2:] != size:
            image = resized_and_mirrored(image, (size[0], size[1]), self.margins)
        return _blocks(image, self.convention, self.rim, self._tail(size))

    def _tail(self, size: Sequence[int]) -> int:
        return (size[1] + 2 * self.padding[1]) % OPENCV_LANES


def _source(convention: Convention) -> Source:
    return "roots" if convention.gamma else "levels"


def _blocks(images: Tensor, convention: Convention, margin: int, tail: int) -> Tensor:
    """N x rows x columns x D, in which blocks and cells still go row by row."""
    histograms = histograms_of(images, _source(convention), convention, "auto", margin, tail)
    return normalised_blocks(histograms, convention.grouping)


def _as_pair(values: NDArray) -> Pair:
    return int(values[0]), int(values[1])


def grouped(boxes: NDArray, scores: NDArray, threshold: int) -> Hits:
    """The mean box and best score of each cluster of more than `threshold` similar boxes.

    A cluster that lies inside another is dropped if it has few boxes, or fewer than that one.
    """
    if threshold <= 0 or len(boxes) == 0:
        return boxes, scores
    owners = clusters(boxes, _NEARNESS)
    counts = np.bincount(owners)
    sums = np.zeros((len(counts), 4))
    best = np.full(len(counts), -np.inf)
    np.add.at(sums, owners, boxes)
    np.maximum.at(best, owners, scores)
    is_large = counts > threshold
    counts, sums, best = counts[is_large], sums[is_large], best[is_large]
    means = np.rint(sums * (1 / counts[:, None])).astype(np.int32)

    # In these tables, a row is the inner cluster and a column is the outer one.
    near, far = means[:, :2], means[:, :2] + means[:, 2:]
    slack = np.rint(means[:, 2:] * _NEARNESS)
    is_inside = ((near[:, None] >= near - slack) & (far[:, None] <= far + slack)).all(axis=2)
    np.fill_diagonal(is_inside, False)
    is_weaker = (counts[:, None] < counts) | (counts[:, None] < _FEW_BOXES)
    is_kept = ~(is_inside & is_weaker).any(axis=1)
    return means[is_kept], best[is_kept]


def clipped(boxes: NDArray, scores: NDArray, height: int, width: int) -> Hits:
    """The part of each box that lies in the image, if any does."""
    near = np.maximum(boxes[:, :2], 0)
    sides = np.minimum(boxes[:, :2] + boxes[:, 2:], [width, height]) - near
    is_kept = sides.min(axis=1) > 0
    return np.concatenate([near, sides], axis=1, dtype=np.int32)[is_kept], scores[is_kept]
