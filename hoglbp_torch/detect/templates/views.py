"""Random variations of a window, for training."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box


def jitter(
    rng: Generator, boxes: NDArray, shift: float | NDArray, zoom: float | NDArray
) -> NDArray:
    """Move each box by up to `shift` of its size, and scale it by up to e to the ±`zoom`."""
    moves = rng.uniform(-1, 1, (len(boxes), 3))
    return box.corrected(boxes, np.hstack([moves[:, :2] * shift, moves[:, [2, 2]] * zoom]))


def random_boxes(
    rng: Generator, count: int, size: tuple[int, int], shapes: NDArray, smallest: float
) -> NDArray:
    """Boxes of the given shapes anywhere in an image, at least `smallest` high if they can be."""
    chosen = shapes[rng.integers(len(shapes), size=count)]
    most = (size[::-1] / chosen).min(axis=1, keepdims=True)
    least = np.minimum(smallest / chosen[:, 1:], most)
    sizes = chosen * least * (most / least) ** rng.random((count, 1)) ** 2  # most windows are small
    corners = rng.random((count, 2)) * (size[::-1] - sizes)
    return np.hstack([corners, corners + sizes])
