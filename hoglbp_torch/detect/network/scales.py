"""The sizes of object that a network learns, chosen from the training boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.scenes import Scene

SPAN = 2.2  # the network's largest size over its smallest; the pyramid's levels are 2 apart
_FADE = 1.4  # beyond that range, scores fall to 0 over this factor


def size_of(boxes: NDArray) -> NDArray:
    """The side of a square of the same area; but for a long, thin box, a share of its length."""
    sides = box.sizes(boxes)
    return np.maximum(np.sqrt(sides[:, 0] * sides[:, 1]), sides.max(axis=1) / 2.5)


class Scales(NamedTuple):
    low: float  # the least size that the network knows, in the pixels of a pyramid level
    smallest: float  # the least size to look for, in the image's pixels
    tallness: float  # a usual object's height over its size

    @property
    def high(self) -> float:
        return self.low * SPAN

    @property
    def middle(self) -> float:
        return self.low * SPAN**0.5

    @property
    def zoom(self) -> float:
        """Of the pyramid's first level."""
        return self.low / self.smallest

    def strengths(self, boxes: NDArray) -> NDArray:
        """1 for a box in the network's range; less or 0 for one that another level suits."""
        sizes = size_of(boxes)
        beyond = np.maximum(self.low / sizes, sizes / self.high)
        return (1 - np.log(beyond) / np.log(_FADE)).clip(0, 1)


def choose_scales(config: DetectorConfig, scenes: Sequence[Scene]) -> Scales:
    # Crops were cut to a size, so they say little about how large objects are in scenes.
    whole = [scene for scene in scenes if len(scene.boxes) and not scene.is_crop]
    boxes = np.vstack([scene.boxes for scene in whole or scenes])
    labels = np.concatenate([scene.labels for scene in whole or scenes])
    sizes = size_of(boxes)
    tallness = float(np.median(box.sizes(boxes)[:, 1] / sizes))

    if config.smallest != "auto":
        smallest = config.smallest / tallness
    elif whole:
        smallest = _least_size(sizes, labels)
    else:
        smallest = float(min(np.median(sizes), max(np.median(sizes) / 3, 24)))
    low = config.network.size
    if low == "auto":  # enlarging adds time and no detail, so small objects are seen smaller
        low = int(np.clip(1.33 * smallest, 16, 32))
    return Scales(low, round(smallest, 2), round(tallness, 4))


def _least_size(sizes: NDArray, labels: NDArray) -> float:
    """Below each class's small boxes: further if their sizes vary, or if they are few."""
    groups = [np.log(sizes[labels == label]) for label in np.unique(labels)]
    spread = 1.48 * np.median(np.concatenate([np.abs(logs - np.median(logs)) for logs in groups]))
    least = []
    for logs in groups:
        reach = np.clip((2 + 8 / max(len(logs), 10) ** 0.5) * spread, np.log(1.3), np.log(3))
        least.append(min(np.median(logs) - reach, np.percentile(logs, 3, method="higher")))
    return max(float(np.exp(min(least))), 3.0)
