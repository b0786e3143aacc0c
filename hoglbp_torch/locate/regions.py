"""Connected regions of a mask, their shapes, and the ways to join the parts of one object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hoglbp_torch.kernels.region_kernels import DIRECTIONS, measure

_MOST_PARTS = 32  # the largest; it bounds the work on a picture full of speckle
_MOST_TRUE_PARTS = 1000


class Regions(NamedTuple):
    """K regions: connected parts, or several parts with the gaps between them filled."""

    sums: NDArray  # K x 7: of 1, x, y, x², xy, y² and the pixels' values
    outlines: NDArray  # K x 16 x 2: the farthest point in each direction, so nearly the convex hull
    seen: NDArray  # the share of its area that is not a filled gap
    largest: NDArray  # the share of that in its largest part

    def take(self, rows: NDArray) -> "Regions":
        return Regions(*(each[rows] for each in self))

    @property
    def boxes(self) -> NDArray:
        return self.outlines[:, [8, 12, 0, 4], [0, 1, 0, 1]]

    @property
    def area(self) -> NDArray:
        return self.sums[:, 0]

    @property
    def centroids(self) -> NDArray:
        return self.sums[:, 1:3] / self.sums[:, :1]

    @property
    def mean_value(self) -> NDArray:
        return self.sums[:, 6] / self.area

    def spreads(self) -> tuple[NDArray, NDArray]:
        """The mean variance, and its excess along the long axis, at twice that axis's angle."""
        _, x, y, xx, xy, yy, _ = (self.sums / self.sums[:, :1]).T
        across, down = xx - x * x + 1 / 12, yy - y * y + 1 / 12  # a pixel has its own spread
        return (across + down) / 2, (across - down) / 2 + 1j * (xy - x * y)

    def axes(self) -> tuple[NDArray, NDArray]:
        """The long and short sides of the rectangle with the same moments, whatever its tilt."""
        middle, excess = self.spreads()
        return np.sqrt(12 * (middle + abs(excess))), np.sqrt(12 * (middle - abs(excess)))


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


def connected(mask: NDArray, values: NDArray, least: int = 1, most: int = _MOST_PARTS) -> Regions:
    """The parts of a mask that have at least `least` pixels, largest first."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return Regions(np.empty((0, 7)), np.empty((0, 16, 2)), np.empty(0), np.empty(0))
    view = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    labels, count = ndimage.label(mask[view], np.ones((3, 3)))
    sums, outlines = measure(labels, count, np.ascontiguousarray(values[view]), columns[0], rows[0])
    kept = np.argsort(-sums[:, 0], kind="stable")[: min((sums[:, 0] >= least).sum(), most)]
    whole = np.ones(len(kept))
    return Regions(sums[kept], outlines[kept] + np.sign(DIRECTIONS) / 2, whole, whole)


def gaps(boxes: NDArray) -> NDArray:
    """K x K distances between boxes; 0 where they touch."""
    apart = (boxes[:, None, :2] - boxes[None, :, 2:]).clip(0)
    return np.hypot(*np.maximum(apart, apart.swapaxes(0, 1)).transpose(2, 0, 1))


def joined(parts: Regions, groups: NDArray) -> Regions:
    """For each row of `groups`, the solid that its parts span. Sums come from Green's theorem."""
    reach = np.where(groups[:, :, None], (parts.outlines * DIRECTIONS).sum(axis=2), -np.inf)
    outlines = parts.outlines[reach.argmax(axis=1), np.arange(16)]
    (x, y), (u, v) = outlines.T, outlines[:, np.arange(1, 17) % 16].T
    terms = (
        np.full_like(x, 1 / 2), (x + u) / 6, (y + v) / 6, (x * x + x * u + u * u) / 12,
        (x * (2 * y + v) + u * (y + 2 * v)) / 24, (y * y + y * v + v * v) / 12,
    )  # fmt: skip
    solid, own = (np.array(terms) * (x * v - u * y)).sum(axis=1).T, groups @ parts.sums
    seen = own[:, 0] / solid[:, 0]
    largest = (groups * parts.area).max(axis=1) / own[:, 0]
    return Regions(np.column_stack([solid, own[:, 6] / seen]), outlines, seen, largest)


def together(several: Sequence[Regions]) -> Regions:
    return Regions(*map(np.concatenate, zip(*several, strict=True)))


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
    groups = np.vstack([alone[first] | alone[second], *mergers(gaps, reach)])
    return together([parts, joined(parts, groups)]) if len(groups) else parts


def true_objects(mask: NDArray, count: int | None, reach: float = 0.25) -> Regions:
    """A mask's objects, largest first.

    If it numbers them, each number is one. Otherwise its parts are merged until there are `count`,
    or else within `reach`.
    """
    numbers = np.unique(mask[mask > 0]) if mask.max() > 1 else np.ones(1)
    if len(numbers) > 1:
        objects = together([true_objects(mask == number, 1) for number in numbers])
        return objects.take(np.argsort(-objects.area, kind="stable"))
    mask = mask > 0
    parts = connected(mask, mask.view(np.uint8), most=_MOST_TRUE_PARTS)
    parts = parts.take(parts.area >= min(25, parts.area.max(initial=0) / 4))  # not slips of the pen
    if count is None:
        steps = mergers(relative_gaps(parts), reach)
    else:
        steps = mergers(gaps(parts.boxes), np.inf)[: max(len(parts.area) - count, 0)]
    if not steps:
        return parts
    groups = np.eye(len(parts.area), dtype=bool)
    for group in steps:
        groups[group] = group
    alone = groups.sum(axis=1) == 1
    objects = together([parts.take(alone), joined(parts, np.unique(groups[~alone], axis=0))])
    return objects.take(np.argsort(-objects.area, kind="stable"))
