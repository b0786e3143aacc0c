"""Connected regions of a mask, their shapes, and the ways to join the parts of one object."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hoglbp_torch.jit import kernel

_MOST_PARTS = 48  # the largest; it bounds the work on a picture full of speckle


class Regions(NamedTuple):
    """K regions. Their sums add up, so joining parts needs no second look at the pixels."""

    sums: NDArray  # K x 7: of 1, x, y, x², xy, y² and the pixels' values
    boxes: NDArray  # K x 4

    def take(self, rows: NDArray | list[int]) -> "Regions":
        return Regions(self.sums[rows], self.boxes[rows])

    @property
    def area(self) -> NDArray:
        return self.sums[:, 0]

    @property
    def centroids(self) -> NDArray:
        return self.sums[:, 1:3] / self.sums[:, :1]

    @property
    def mean_value(self) -> NDArray:
        return self.sums[:, 6] / self.area

    def axes(self) -> tuple[NDArray, NDArray]:
        """The long and short sides of the rectangle with the same moments, whatever its tilt."""
        _, x, y, xx, xy, yy, _ = (self.sums / self.sums[:, :1]).T
        across, down = xx - x * x + 1 / 12, yy - y * y + 1 / 12  # a pixel has its own spread
        middle, reach = (across + down) / 2, np.hypot((across - down) / 2, xy - x * y)
        return np.sqrt(12 * (middle + reach)), np.sqrt(12 * (middle - reach))


def opened(mask: NDArray) -> NDArray:
    """Remove all that is thinner than three pixels. Slices are ten times as fast as SciPy here."""
    core = mask[:-2] & mask[1:-1] & mask[2:]
    core = core[:, :-2] & core[:, 1:-1] & core[:, 2:]
    wide, result = np.zeros((len(core), mask.shape[1]), bool), np.zeros_like(mask)
    for shift in range(3):
        wide[:, shift : shift + core.shape[1]] |= core
    for shift in range(3):
        result[shift : shift + len(core)] |= wide
    return result


def connected(mask: NDArray, values: NDArray, least: int = 1) -> Regions:
    """The parts of a mask that have at least `least` pixels, largest first."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return Regions(np.empty((0, 7)), np.empty((0, 4)))
    view = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    labels, count = ndimage.label(mask[view], np.ones((3, 3)))
    sums, boxes = _measure(labels, count, values[view], columns[0], rows[0])
    kept = np.argsort(-sums[:, 0], kind="stable")[: min((sums[:, 0] >= least).sum(), _MOST_PARTS)]
    return Regions(sums[kept], boxes[kept])


@kernel()
def _measure(labels: NDArray, count: int, values: NDArray, left: int, top: int) -> tuple:
    sums, boxes = np.zeros((count, 7)), np.zeros((count, 4))
    boxes[:, :2] = 1e9
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            k = labels[row, column] - 1
            if k >= 0:
                x, y = left + column + 0.5, top + row + 0.5
                terms = 1.0, x, y, x * x, x * y, y * y, 1.0 * values[row, column]
                for index in range(7):
                    sums[k, index] += terms[index]
                boxes[k, 0], boxes[k, 1] = min(boxes[k, 0], x - 0.5), min(boxes[k, 1], y - 0.5)
                boxes[k, 2], boxes[k, 3] = max(boxes[k, 2], x + 0.5), y + 0.5
    return sums, boxes


def gaps(boxes: NDArray) -> NDArray:
    """K x K distances between boxes; 0 where they touch."""
    apart = (boxes[:, None, :2] - boxes[None, :, 2:]).clip(0)
    return np.hypot(*np.maximum(apart, apart.swapaxes(0, 1)).transpose(2, 0, 1))


def joined(parts: Regions, groups: NDArray) -> Regions:
    """One region for each row of `groups`, which says what parts it holds."""
    low = np.where(groups[:, :, None], parts.boxes[:, :2], np.inf).min(axis=1, initial=np.inf)
    high = np.where(groups[:, :, None], parts.boxes[:, 2:], 0).max(axis=1, initial=0)
    return Regions(groups @ parts.sums, np.hstack([low, high]))


def mergers(distances: NDArray, reach: float) -> list[NDArray]:
    """Single linkage within `reach`, nearest first. Each step gives the group that it makes."""
    owner, groups = np.arange(len(distances)), []
    first, second = np.nonzero(distances <= reach)
    for index in np.argsort(distances[first, second], kind="stable").tolist():
        a, b = owner[first[index]], owner[second[index]]
        if a != b:
            owner[owner == b] = a
            groups.append(owner == a)
    return groups


def relative_gaps(parts: Regions) -> NDArray:
    """Each gap as a share of the longest side of the two parts."""
    sides = (parts.boxes[:, 2:] - parts.boxes[:, :2]).max(axis=1)
    return gaps(parts.boxes) / np.maximum(sides, sides[:, None])


def candidates(parts: Regions, reach: float) -> Regions:
    """Every part, and every join of near parts that might be one object behind something."""
    if len(parts.area) < 2:
        return parts
    gaps, alone = relative_gaps(parts), np.eye(len(parts.area), dtype=bool)
    first, second = np.nonzero(np.triu(gaps <= reach, 1))
    return joined(parts, np.vstack([alone, alone[first] | alone[second], *mergers(gaps, reach)]))


def true_objects(mask: NDArray, count: int | None) -> Regions:
    """A mask's objects, largest first: its parts merged to `count`, or while gaps are small."""
    parts = connected(mask, mask.view(np.uint8))
    if count is None:
        steps = mergers(relative_gaps(parts), 0.25)
    else:
        steps = mergers(gaps(parts.boxes), np.inf)[: max(len(parts.area) - count, 0)]
    groups = np.eye(len(parts.area), dtype=bool)
    for group in steps:
        groups[group] = group
    objects = joined(parts, np.unique(groups, axis=0)) if steps else parts
    return objects.take(np.argsort(-objects.area, kind="stable"))
