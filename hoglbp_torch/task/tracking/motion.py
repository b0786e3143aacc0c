"""Where an object is expected next: a Kalman filter of its centre, at a nearly constant velocity.

Distances are in sizes, where an object's size is the side of a square of its box's area. So the
same constants serve near and far objects. Both axes share their variances, which are thus scalars.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box

# Standard deviations. Those of a box's sides are of their logarithms.
_JITTER = 0.1  # of a detector's centres
_SIDE_JITTER = np.array([0.16, 0.08])  # of its widths and heights
_DRIFT, _RELATIVE_DRIFT = 0.15, 0.3  # of a velocity after a second: in sizes, and as its own share
_GROWTH = 0.2  # of a side after a second
_USUAL_SPEED = 1.5  # sizes a second, of an object that has been seen once
_SIDE_SPREAD = 0.4  # of the sides of unrelated boxes

# A swerve is a stop, a start or a sharp turn. After one, an object is anywhere within its reach.
_SWERVE_CHANCE, _SWERVES_A_SECOND, _MAX_SWERVE_CHANCE = 0.02, 0.1, 0.5
_SWERVE_SPREAD = 0.7  # as a share of the way that it would have gone
_START_SPEED = 0.5  # sizes a second; a slower object has no direction to speak of
_SLIP = 0.3  # sizes, by which the box of a partly hidden object may jump
_SWERVE_ERROR = 30  # in variances; the filter takes a larger error for a swerve

_FAST_CHANCE = 0.2  # that an object which has been seen once is far faster than usual
_NEW_BOX_DENSITY = 0.003  # of new objects and false alarms, in a square of one size
_SIDE_GAIN = 0.3  # the least weight of a new box in the sides
_SIDE_FREEDOM = 4  # sides follow Student's t, since a box may hold half an object, or two


class _Variances(NamedTuple):
    position: float
    cross: float  # the covariance of position and velocity
    velocity: float


class Motion:
    """The state of one object at the time of its last box."""

    def __init__(self, corners: NDArray, time: float) -> None:
        self.centre, self.sides = box.centres(corners), box.sizes(corners)
        self.velocity = np.zeros(2)  # pixels a second
        self.size = float(self.sides.prod()) ** 0.5
        self.speed = 0.0  # sizes a second
        self.time = time
        self.has_velocity = False
        self._variances = _Variances(_JITTER**2, 0, _USUAL_SPEED**2)

    @property
    def is_moving(self) -> bool:
        return self.speed > _START_SPEED

    def centre_at(self, time: float) -> NDArray:
        return self.centre + self.velocity * (time - self.time)

    def variances_at(self, time: float) -> _Variances:
        position, cross, velocity = self._variances
        gap = time - self.time
        noise = _DRIFT**2 + (_RELATIVE_DRIFT * self.speed) ** 2
        return _Variances(
            position + 2 * cross * gap + velocity * gap**2 + noise * gap**3 / 3,
            cross + velocity * gap + noise * gap**2 / 2,
            velocity + noise * gap,
        )

    def update(self, corners: NDArray, time: float) -> None:
        gap, expected = time - self.time, self.centre_at(time)
        error = box.centres(corners) - expected
        squared_error = float(error @ error) / self.size**2
        position, cross, velocity = self.variances_at(time)
        if not self.has_velocity or squared_error > _SWERVE_ERROR * (position + _JITTER**2):
            position += squared_error  # the velocity was wrong, by enough to explain the error
            cross += squared_error / gap
            velocity += squared_error / gap**2

        total = position + _JITTER**2
        self.centre = expected + position / total * error
        self.velocity = self.velocity + cross / total * error
        kept = _JITTER**2 / total
        self._variances = _Variances(position * kept, cross * kept, velocity - cross**2 / total)

        gain = min(_SIDE_GAIN + gap / 2, 1)
        self.sides = self.sides + gain * (box.sizes(corners) - self.sides)
        self.size = float(self.sides[0] * self.sides[1]) ** 0.5
        self.speed = float(self.velocity @ self.velocity) ** 0.5 / self.size
        self.time, self.has_velocity = time, True


def motion_evidence(
    motions: Sequence[Motion],
    boxes: NDArray,
    time: float,
    max_speed: float,
    heading: NDArray | None = None,
) -> NDArray:
    """The log odds, M x K, that each box shows each object and not something new.

    Args:
        max_speed: in sizes a second, for an object that has been seen only once.
        heading: the velocity of what the boxes show, if that is known.
    """
    centres = np.array([each.centre for each in motions])[:, None]
    velocities = np.array([each.velocity for each in motions])[:, None]
    scalars = [
        (time - each.time, each.size, each.speed, each.has_velocity, each.variances_at(time)[0])
        for each in motions
    ]
    gaps, sizes, speeds, has_velocity, variances = np.array(scalars).T[..., None]  # each M x 1
    moves = (box.centres(boxes) - centres) / sizes[..., None]  # M x K x 2
    velocities = velocities / sizes[..., None]

    went_on = _normal(moves - velocities * gaps[..., None], variances + _JITTER**2)
    reach = (_SWERVE_SPREAD * speeds + _START_SPEED) * gaps
    swerved = _normal(moves, reach**2 + _SLIP**2)
    # What turns up behind an object is the next in line, unless it is known to be going back.
    is_behind = (speeds > _START_SPEED) & ((moves * velocities).sum(axis=2) < -speeds)
    swerved[is_behind if heading is None else is_behind & (moves @ heading <= 0)] = 0
    chance = (_SWERVE_CHANCE + _SWERVES_A_SECOND * gaps).clip(max=_MAX_SWERVE_CHANCE)
    density = (1 - chance) * went_on + chance * swerved

    if not has_velocity.all():
        reach = max_speed * gaps
        dashed = _normal(moves, (reach / 2) ** 2)
        first_step = (1 - _FAST_CHANCE) * went_on + _FAST_CHANCE * dashed
        first_step[np.linalg.norm(moves, axis=2) > reach + _SLIP] = 0
        density = np.where(has_velocity, density, first_step)

    with np.errstate(divide="ignore"):
        return np.log(density / _NEW_BOX_DENSITY) + _side_evidence(motions, boxes, gaps)


def _side_evidence(motions: Sequence[Motion], boxes: NDArray, gaps: NDArray) -> NDArray:
    sides = np.array([each.sides for each in motions])[:, None]
    variances = (_SIDE_JITTER**2 + _GROWTH**2 * gaps)[:, None]
    errors = np.log(box.sizes(boxes) / sides) ** 2 / variances
    misfit = (_SIDE_FREEDOM + 1) * np.log1p(errors / _SIDE_FREEDOM)
    return (np.log(_SIDE_SPREAD**2 / variances) - misfit).sum(axis=2) / 2


def _normal(offsets: NDArray, variances: NDArray) -> NDArray:
    """The density of a round normal distribution in the plane."""
    return np.exp(-(offsets**2).sum(axis=2) / (2 * variances)) / (2 * np.pi * variances)
