"""Lines and zones, in a picture's pixels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoglbp_torch.core.errors import InputError

Shape = ArrayLike | str  # x and y in turn, pairs of them, or text such as "10,20,300,20"


class Line:
    """A segment. Its positive side is to the right if it is steep, and otherwise below."""

    def __init__(self, shape: Shape) -> None:
        self.points = _points(shape, "line")
        if len(self.points) != 2 or (self.points[0] == self.points[1]).all():
            raise InputError(f"line {_shown(shape)}: give two different ends, as X1,Y1,X2,Y2")
        self._start, self._span = self.points[0], self.points[1] - self.points[0]
        normal = np.array([self._span[1], -self._span[0]]) / np.hypot(*self._span)
        axis = 0 if abs(normal[0]) >= abs(normal[1]) else 1
        self.normal = normal * np.sign(normal[axis])
        self.directions = ("left", "right") if axis == 0 else ("up", "down")  # negative, positive

    def distances(self, points: NDArray) -> NDArray:
        """Signed, from the endless line."""
        return (points - self._start) @ self.normal

    def is_between_ends(self, point: NDArray) -> bool:
        return bool(0 <= (point - self._start) @ self._span <= self._span @ self._span)


class Zone:
    """A polygon."""

    def __init__(self, shape: Shape) -> None:
        self.points = _points(shape, "zone")
        if np.linalg.matrix_rank(self.points - self.points[0]) < 2:
            raise InputError(
                f"zone {_shown(shape)}: give three or more corners around an area, as X,Y,X,Y,X,Y"
            )
        self._next_points = np.roll(self.points, -1, axis=0)

    def contains(self, points: NDArray) -> NDArray:
        """A point is inside if a ray from it to the right meets an odd number of edges."""
        (x1, y1), (x2, y2) = self.points.T, self._next_points.T
        x, y = points.T[..., None]
        is_level = (y1 > y) != (y2 > y)
        is_to_the_right = ((x2 - x1) * (y - y1) > (x - x1) * (y2 - y1)) == (y2 > y1)
        return (is_level & is_to_the_right).sum(axis=1) % 2 == 1


class Places(NamedTuple):
    """Where objects are counted."""

    lines: Sequence[Line] = ()
    zones: Sequence[Zone] = ()

    @classmethod
    def of(cls, lines: Iterable[Shape], zones: Iterable[Shape]) -> Self:
        return cls([Line(shape) for shape in lines], [Zone(shape) for shape in zones])

    def require_within(self, height: int, width: int) -> None:
        kinds: dict[str, Sequence[Line | Zone]] = {"line": self.lines, "zone": self.zones}
        for kind, places in kinds.items():
            for number, place in enumerate(places, start=1):
                lowest, highest = place.points.min(axis=0), place.points.max(axis=0)
                if (lowest >= [width, height]).any() or (highest <= 0).any():
                    raise InputError(
                        f"{kind} {number} is not inside the picture, which is {width} pixels wide "
                        f"and {height} high"
                    )


def _points(shape: Shape, kind: str) -> NDArray:
    try:
        values = np.array(shape.split(",") if isinstance(shape, str) else shape, float)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim == 0:
        raise InputError(f"give a list of {kind}s: for one, put it in brackets")
    if not values.size or values.size % 2 or not np.isfinite(values).all():
        raise InputError(f"{kind} {_shown(shape)}: give numbers in pairs, as X,Y,X,Y")
    if values.min() >= 0 and 0 < values.max() <= 1:
        raise InputError(f"{kind} {_shown(shape)}: give pixels, and not shares of the picture")
    return values.reshape(-1, 2)


def _shown(shape: Shape) -> str:
    return " ".join(str(shape).split())
