"""The sizes of object that a network learns, chosen from the training boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.network.grid_perceptron import STRIDE
from hoglbp_torch.detect.scenes import Scene, SceneGroups

LEVEL_SPAN = 2.2  # the sizes that one level must cover, since the pyramid's levels are 2 apart
_USUAL_HIGH = 72  # pixels; the network judges much larger objects less well
_FADE = 1.4  # beyond that range, scores fall to 0 over this factor
_NEARLY_OWN_SIZE = 0.05  # a first level that is zoomed by less is not zoomed
_LONGEST = 2.5  # no box is longer than so many times its size


def size_of(boxes: box.Array) -> box.Array:
    """The side of a square of the same area or, for a long, thin box, a share of its length."""
    sides = box.sizes(boxes)
    width, height = sides[..., 0], sides[..., 1]
    return ((width * height) ** 0.5).clip(min=width / _LONGEST).clip(min=height / _LONGEST)


class Scales(NamedTuple):
    low: float  # the least size that the network knows, in the pixels of a pyramid level
    smallest: float  # the least size to look for, in the image's pixels
    tallness: float  # a usual object's height over its size
    span: float = LEVEL_SPAN  # the largest size that the network knows, over `low`

    @property
    def high(self) -> float:
        return self.low * self.span

    @property
    def last(self) -> float:
        """The pyramid ends when the largest object has shrunk to this."""
        return self.low * LEVEL_SPAN

    @property
    def middle(self) -> float:
        return self.low * self.span**0.5

    @property
    def zoom(self) -> float:
        """The zoom of the pyramid's first level."""
        return self.low / self.smallest

    def strengths(self, boxes: Tensor) -> Tensor:
        """1 for a box in the network's range, falling to 0 for one that another level suits."""
        sizes = size_of(boxes)
        beyond = torch.maximum(self.low / sizes, sizes / self.high)
        return (1 - beyond.log() / math.log(_FADE)).clamp(0, 1)

    def boxes(self, outputs: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """The boxes that the network's outputs at some places stand for."""
        centres = (torch.stack([columns, rows], dim=-1) + 0.5 + outputs[..., -4:-2]) * STRIDE
        halves = outputs[..., -2:].clamp(-5, 3).exp() * (self.middle / 2)
        return torch.cat([centres - halves, centres + halves], dim=-1)


def choose_scales(config: DetectorConfig, scenes: Sequence[Scene]) -> Scales:
    # Crops were cut to a size, so they say little about how large objects are in scenes.
    annotated = SceneGroups.of(scenes).annotated
    boxes = np.vstack([scene.boxes for scene in annotated or scenes])
    labels = np.concatenate([scene.labels for scene in annotated or scenes])
    sizes = size_of(boxes)
    tallness = round(float(np.median(box.sizes(boxes)[:, 1] / sizes)), 4)

    if config.smallest != "auto":
        smallest = config.smallest / tallness
    elif annotated:
        smallest = _least_size(sizes, labels)
    else:  # a third of a crop's size, but no less than 24 pixels unless the crops are smaller
        smallest = float(min(np.median(sizes), max(np.median(sizes) / 3, 24)))
    low = config.network.size
    if low == "auto":  # enlarging adds time and no detail, so small objects are seen smaller
        low = int(np.clip(1.33 * smallest, 16, 32))
    if config.smallest != "auto" and abs(low / smallest - 1) < _NEARLY_OWN_SIZE:
        smallest, tallness = low, config.smallest / low  # so that photos need no resampling
    span = config.network.span
    if span == "auto":
        span = round(float(np.clip(_USUAL_HIGH / low, LEVEL_SPAN, 2 * LEVEL_SPAN)), 2)
    return Scales(low, round(smallest, 2), tallness, span)


def _least_size(sizes: NDArray, labels: NDArray) -> float:
    """A size below each class's small boxes. It is lower if their sizes vary, or they are few."""
    log_sizes = [np.log(sizes[labels == label]) for label in np.unique(labels)]
    deviations = np.concatenate([np.abs(logs - np.median(logs)) for logs in log_sizes])
    spread = 1.48 * np.median(deviations)  # a robust estimate of the standard deviation
    least = []
    for logs in log_sizes:
        reach = np.clip((2 + 8 / max(len(logs), 10) ** 0.5) * spread, np.log(1.3), np.log(3))
        least.append(min(np.median(logs) - reach, np.percentile(logs, 3, method="higher")))
    return max(float(np.exp(min(least))), 3.0)
