"""Connected regions of a mask, their shapes, and the ways to join the parts of one object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

_ANGLES = np.arange(16) * np.pi / 8
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(9)
_LEFT, _UP, _RIGHT, _DOWN = 8, 12, 0, 4  # rows of DIRECTIONS
_CORNERS = np.arange(len(DIRECTIONS))
_NEXT_CORNERS = np.roll(_CORNERS, -1)
_MAX_STRAY_AREA = 25  # pixels of a true mask; a smaller part may be a slip of the pen


class Regions(NamedTuple):
    """K regions. Each is a connected part, or several parts with the gaps between them filled."""

    moments: NDArray  # K x 6: the sums of 1, x, y, x², xy and y² over its pixels
    hulls: NDArray  # K x 16 x 2: its farthest point in each direction, so nearly its convex hull
    mean_value: NDArray  # of the map that the mask was made from
    visible_share: NDArray  # of its area: all but the filled gaps
    largest_share: NDArray  # of its visible area: its largest part

    def take(self, rows: NDArray) -> "Regions":
        return Regions(*(field[rows] for field in self))

    @property
    def boxes(self) -> NDArray:
        return self.hulls[:, [_LEFT, _UP, _RIGHT, _DOWN], [0, 1, 0, 1]]

    @property
    def area(self) -> NDArray:
        return self.moments[:, 0]

    @property
    def centroids(self) -> NDArray:
        return self.moments[:, 1:3] / self.area[:, None]

    def spread(self) -> tuple[NDArray, NDArray]:
        """The variance averaged over all directions, and the elongation.

        The elongation is a complex number. Its length is the extra variance along the long axis.
        Its angle is twice that axis's angle, so that opposite directions agree.
        """
        _, x, y, xx, xy, yy = self.moments.T / self.area
        across = xx - x * x + 1 / 12  # a pixel has a variance of its own
        down = yy - y * y + 1 / 12
        return (across + down) / 2, (across - down) / 2 + 1j * (xy - x * y)

    def axes(self) -> tuple[NDArray, NDArray]:
        """The long and short sides of the rectangle with the same moments, whatever its tilt."""
        variance, elongation = self.spread()
        excess = abs(elongation)
        return np.sqrt(12 * (variance + excess)), np.sqrt(12 * (variance - excess))


def concatenate(several: Sequence[Regions]) -> Regions:
    return Regions(*map(np.concatenate, zip(*several, strict=True)))


def opening(mask: NDArray) -> NDArray:
    """Erode and then dilate by a 3 x 3 square. Slices do this ten times as fast as SciPy."""
    eroded = mask[:-2] & mask[1:-1] & mask[2:]
    eroded = eroded[:, :-2] & eroded[:, 1:-1] & eroded[:, 2:]
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    padded[2:-2, 2:-2] = eroded
    dilated = padded[:-2] | padded[1:-1] | padded[2:]
    return dilated[:, :-2] | dilated[:, 1:-1] | dilated[:, 2:]


def connected_parts(mask: NDArray, values: NDArray, min_area: int, max_parts: int) -> Regions:
    """The largest 8-connected parts of a mask, largest first."""
    from hoglbp_torch.kernels.region_kernels import measure_parts  # this loads Numba

    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        empty = np.empty(0)
        return Regions(np.empty((0, 6)), np.empty((0, *DIRECTIONS.shape)), empty, empty, empty)
    crop = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    labels, count = ndimage.label(mask[crop], np.ones((3, 3)))
    values = np.ascontiguousarray(values[crop])
    corner = columns[0], rows[0]
    moments, value_sums, farthest = measure_parts(labels, count, values, corner, DIRECTIONS)

    areas = moments[:, 0]
    kept = np.argsort(-areas, kind="stable")[: min((areas >= min_area).sum(), max_parts)]
    hulls = farthest[kept] + np.sign(DIRECTIONS) / 2  # from the pixels' centres to their edges
    whole = np.ones(len(kept))
    return Regions(moments[kept], hulls, (value_sums / areas)[kept], whole, whole)


def with_joins(parts: Regions, reach: float) -> Regions:
    """Every part, and every join of near parts that might be one object behind something."""
    if len(parts.area) < 2:
        return parts
    gaps = _relative_gaps(parts.boxes)
    first, second = np.nonzero(np.triu(gaps <= reach, 1))
    if not len(first):
        return parts
    singles = np.eye(len(gaps), dtype=bool)
    groups = np.vstack([singles[first] | singles[second], *_single_linkage(gaps, reach)])
    return concatenate([parts, _join(parts, groups)])


def true_objects(mask: NDArray, count: int | None = None, reach: float = 0.25) -> Regions:
    """A mask's objects, largest first.

    If the mask numbers its objects, each number is one. Otherwise the nearest parts are joined
    until `count` are left or, without a count, while their gap is within `reach` of their size.
    """
    if mask.max() > 1 and len(numbers := np.unique(mask[mask > 0])) > 1:
        return _largest_first([true_objects(mask == number, 1) for number in numbers])

    mask = mask > 0
    parts = connected_parts(mask, mask.view(np.uint8), min_area=1, max_parts=1000)
    parts = parts.take(parts.area >= min(_MAX_STRAY_AREA, parts.area.max(initial=0) / 4))
    if count:
        merges = _single_linkage(_gaps(parts.boxes), np.inf)[: max(len(parts.area) - count, 0)]
    else:
        merges = _single_linkage(_relative_gaps(parts.boxes), reach)
    if not merges:
        return parts

    groups = np.eye(len(parts.area), dtype=bool)  # for each part, the group that it ends in
    for group in merges:
        groups[group] = group
    is_alone = groups.sum(axis=1) == 1
    joins = _join(parts, np.unique(groups[~is_alone], axis=0))
    return _largest_first([parts.take(is_alone), joins])


def _largest_first(several: Sequence[Regions]) -> Regions:
    regions = concatenate(several)
    return regions.take(np.argsort(-regions.area, kind="stable"))


def _gaps(boxes: NDArray) -> NDArray:
    """K x K distances between boxes, which are 0 where they touch."""
    beyond = (boxes[:, None, :2] - boxes[None, :, 2:]).clip(0)
    apart = np.maximum(beyond, beyond.swapaxes(0, 1))
    return np.hypot(apart[..., 0], apart[..., 1])


def _relative_gaps(boxes: NDArray) -> NDArray:
    """Each gap as a share of the longest side of the two boxes."""
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    return _gaps(boxes) / np.maximum(sides, sides[:, None])


def _single_linkage(distances: NDArray, reach: float) -> list[NDArray]:
    """Merge groups within `reach`, nearest first. Each merge gives a mask of the new group."""
    group_of = np.arange(len(distances))
    merges = []
    first, second = np.nonzero(distances <= reach)
    for pair in np.argsort(distances[first, second], kind="stable").tolist():
        one, other = group_of[first[pair]], group_of[second[pair]]
        if one != other:
            group_of[group_of == other] = one
            merges.append(group_of == one)
    return merges


def _join(parts: Regions, groups: NDArray) -> Regions:
    """For each row of `groups`, which is a mask of parts, the solid shape that they span."""
    reaches = np.where(groups[:, :, None], (parts.hulls * DIRECTIONS).sum(axis=2), -np.inf)
    hulls = parts.hulls[reaches.argmax(axis=1), _CORNERS]

    # Green's theorem gives a polygon's moments as sums over its edges, each from (x, y) to (u, v).
    x, y = hulls.T
    u, v = hulls[:, _NEXT_CORNERS].T
    terms = (
        np.full_like(x, 1 / 2), (x + u) / 6, (y + v) / 6, (x * x + x * u + u * u) / 12,
        (x * (2 * y + v) + u * (y + 2 * v)) / 24, (y * y + y * v + v * v) / 12,
    )  # fmt: skip
    moments = (np.array(terms) * (x * v - u * y)).sum(axis=1).T

    part_areas = groups * parts.area
    visible = part_areas.sum(axis=1)
    mean_value = part_areas @ parts.mean_value / visible
    largest_share = part_areas.max(axis=1) / visible
    return Regions(moments, hulls, mean_value, visible / moments[:, 0], largest_share)
