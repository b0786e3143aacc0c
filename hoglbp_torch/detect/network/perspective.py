"""A window as a camera above would see it: larger at the top, and smaller at the bottom.

From the window's middle, the point (x, y) moves to (x, y) / (1 + taper * y).
"""

import numpy as np
from numpy.typing import NDArray

_ROWS = 2  # in a strip; so few that one affine map is exact enough for them


def strips(window_map: NDArray, height: int, width: int, taper: float) -> tuple[NDArray, NDArray]:
    """The maps and places with which `Mipmap.mosaic` paints the tapered window."""
    if not taper:
        return window_map[None], np.array([[0, 0, height, width]])
    tops = np.arange(0, height, _ROWS)
    places = np.zeros((len(tops), 4), int)
    places[:, 0], places[:, 2], places[:, 3] = tops, np.minimum(_ROWS, height - tops), width

    # From a point of each strip to the plain window.
    below_middle = tops - height / 2
    shrink = 1 / (1 - taper * below_middle)
    to_plain = np.zeros((len(tops), 3, 3))
    to_plain[:, 0, 0], to_plain[:, 0, 2] = shrink, width / 2 * (1 - shrink)
    to_plain[:, 1, 1], to_plain[:, 1, 2] = shrink**2, height / 2 + below_middle * shrink
    to_plain[:, 2, 2] = 1
    return window_map @ to_plain, places


def tapered(boxes: NDArray, taper: float) -> NDArray:
    """Where boxes go, in coordinates from the window's middle."""
    if not taper:
        return boxes
    top, bottom = boxes[:, 1], boxes[:, 3]
    rows = np.column_stack([(top + bottom) / 2, top, (top + bottom) / 2, bottom])
    return boxes / (1 + taper * rows).clip(min=0.2)
