"""What an object looks like: histograms of brightness and colour, in bands from top to bottom.

HOG cells are left out. They change with every step that a person takes, and beside the colours
they told people apart no better.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_ROWS, _COLUMNS = 32, 10  # the pixels that are sampled from a box
_BANDS, _CHANNELS, _BINS = 4, 3, 10
_LEVELS = 256  # of a channel, before it is shared between two bins
# The sides of a box are mostly background, so only its middle is sampled, and its axis counts most.
_ACROSS = np.linspace(0.22, 0.78, _COLUMNS)
_DOWN = (np.arange(_ROWS) + 0.5) / _ROWS
_COLUMN_WEIGHTS = np.exp(-(((_ACROSS - 0.5) / 0.13) ** 2) / 2)
_BLACK, _WHITE = 4, 262  # the ends of the scale of brightness, which is logarithmic
_FLARE = 8  # is added to each pixel, so that the noise of dark ones has little effect

_LEAST_DISTANCE = 0.1  # closer looks differ only by noise
_USUAL_SAME, _USUAL_DIFFERENT, _VARIANCE = -1.6, -0.5, 0.125  # of log distances
_BOUNDARY = 0.55  # the evidence is 0 at this share of the way from the same to different
_LEARNING_RATE = 0.03
_MOST_AGAINST, _MOST_FOR = -8.0, 3.5


def looks_of(image: NDArray, boxes: NDArray) -> NDArray:
    """A vector of length 1 for each box in a uint8 C x H x W image."""
    _, height, width = image.shape
    x1, y1, x2, y2 = boxes.T[..., None]
    rows = (y1 + (y2 - y1) * _DOWN).astype(int).clip(0, height - 1)
    columns = (x1 + (x2 - x1) * _ACROSS).astype(int).clip(0, width - 1)
    return _histograms(image[:, rows[:, :, None], columns[:, None]])


def _histograms(patches: NDArray) -> NDArray:
    """From C x K x rows x columns pixels. The roots make distances those of Hellinger."""
    count = patches.shape[1]
    red, green, blue = np.broadcast_to(patches + np.float32(_FLARE), (3, *patches.shape[1:]))
    light = (red + green + blue) / 3
    darkest, brightest = _BLACK + _FLARE, _WHITE + _FLARE
    brightness = np.log(light / darkest) / np.float32(np.log(brightest / darkest))
    redness = 0.5 + (red - green) / (light + 2 * _FLARE)
    blueness = 0.5 + (blue - (red + green) / 2) / (light + 2 * _FLARE)
    channels = np.stack([brightness, redness, blueness], axis=1).clip(0, 1)

    levels = (channels * (_LEVELS - 1)).astype(int)
    votes = _votes().take(levels.reshape(-1, _ROWS // _BANDS * _COLUMNS), axis=0)
    weights = np.tile(_COLUMN_WEIGHTS, _ROWS // _BANDS).astype(np.float32)
    shares = weights @ votes / (weights.sum() * _CHANNELS * _BANDS)
    return np.sqrt(shares).reshape(count, _CHANNELS * _BANDS * _BINS)


@cache
def _votes() -> NDArray:
    """For each level, its share in each bin."""
    places = np.linspace(0, _BINS - 1, _LEVELS)[:, None]
    return (1 - np.abs(places - np.arange(_BINS))).clip(min=0).astype(np.float32)


def log_distances(looks: NDArray, others: NDArray) -> NDArray:
    squares = (looks**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * looks @ others.T
    return np.log(squares + _LEAST_DISTANCE**2) / 2


class Likeness:
    """Learns from a video how much one object's looks vary, and how much those of two differ.

    So looks count for much among people in bright coats, and for nothing among identical parts.
    """

    def __init__(self) -> None:
        self.same, self.different = _USUAL_SAME, _USUAL_DIFFERENT

    def evidence(self, distances: NDArray) -> NDArray:
        """The log odds that looks at these log distances are one object's."""
        separation = max(self.different - self.same, 0)
        boundary = self.same + _BOUNDARY * separation
        return (separation * (boundary - distances) / _VARIANCE).clip(_MOST_AGAINST, _MOST_FOR)

    def learn(self, distances: NDArray) -> None:
        """Take the distances of matched tracks to their boxes, with the pairs on the diagonal."""
        count, of_pairs = len(distances), float(np.trace(distances))
        if count > 0:
            self.same += _LEARNING_RATE * (of_pairs / count - self.same)
        if count > 1:
            different = (float(distances.sum()) - of_pairs) / (count**2 - count)
            self.different += _LEARNING_RATE * (different - self.different)
