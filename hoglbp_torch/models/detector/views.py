"""Random variations of a window, for training."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from hoglbp_torch import boxes as box


def jitter(
    dice: Generator, boxes: NDArray, shift: float | NDArray, zoom: float | NDArray
) -> NDArray:
    """Move each box by up to `shift` of its size, and scale it by up to e to the ±`zoom`."""
    moves = dice.uniform(-1, 1, (len(boxes), 3))
    return box.corrected(boxes, np.hstack([moves[:, :2] * shift, moves[:, [2, 2]] * zoom]))


def turn(
    maps: NDArray,
    size: tuple[int, int],
    mirrored: NDArray,
    degrees: NDArray | float = 0.0,
    shear: NDArray | float = 0.0,
) -> NDArray:
    """Mirror, rotate and shear windows of `size` pixels about their centres."""
    angle = np.radians(degrees) + np.zeros(len(maps))
    slanted, flip = angle + np.radians(shear), 1 - 2 * mirrored
    turns = np.array(
        [[np.cos(angle) * flip, -np.sin(slanted)], [np.sin(angle) * flip, np.cos(slanted)]]
    )
    linear, middle = maps[:, :, :2] @ turns.transpose(2, 0, 1), np.divide(size[::-1], 2)
    return np.dstack([linear, maps[:, :, 2] + (maps[:, :, :2] - linear) @ middle])


def random_boxes(
    dice: Generator, count: int, size: tuple[int, int], shapes: NDArray, smallest: float
) -> NDArray:
    """Boxes of the given shapes anywhere in an image, at least `smallest` high if they can be."""
    chosen = shapes[dice.integers(len(shapes), size=count)]
    most = (size[::-1] / chosen).min(axis=1, keepdims=True)
    least = np.minimum(smallest / chosen[:, 1:], most)
    sizes = (
        chosen * least * (most / least) ** dice.random((count, 1)) ** 2
    )  # most windows are small
    corners = dice.random((count, 2)) * (size[::-1] - sizes)
    return np.hstack([corners, corners + sizes])
