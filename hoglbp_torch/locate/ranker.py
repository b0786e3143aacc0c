"""From a photo's map of colour odds to scored regions and their depths."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.kernels.suppression_kernels import suppress
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.palette import EVEN, PER_NAT
from hoglbp_torch.locate.regions import Regions, candidates, connected, opened, together

_AMPLE_SIZE = 0.05  # of the longer side; beyond it, a larger region is no likelier


@dataclass
class Ranker:
    """What training has learnt about the object's shape."""

    config: LocatorConfig
    ratio: float  # its short side over its long side
    direction: float  # the usual angle of its long axis, in radians
    weights: list[float] = field(default_factory=list)  # of a region's measures, and then a bias
    threshold: float = 0.5
    camera: float | None = None  # depth times size, where size is a share of the longer side

    def facts(self) -> dict[str, Any]:
        """What training chose, under the names that the constructor takes."""
        return {
            "ratio": self.ratio,
            "direction": self.direction,
            "weights": self.weights,
            "threshold": self.threshold,
            "camera": self.camera,
        }

    def regions(self, odds: NDArray) -> Regions:
        """Candidates at each threshold on the colour's odds: no one suits every light."""
        found = []
        for threshold in self.config.colour.thresholds:
            parts = connected(opened(odds >= EVEN + PER_NAT * threshold), odds, least=12)
            found.append(candidates(parts, self.config.shape.reach))
        return together(found)

    def measures(self, regions: Regions, odds: NDArray) -> NDArray:
        """K x 4: area, extent, axis ratio and colour. Each is higher when more like the object."""
        long, short = regions.axes()
        area = np.log(np.sqrt(regions.area) / max(odds.shape) / _AMPLE_SIZE).clip(max=0)
        extent = (regions.area / (long * short)).clip(max=1)  # of its own rectangle, at any tilt
        extent *= (regions.seen / 0.8).clip(max=1)  # a narrow gap costs nothing
        misfit = np.abs(np.log(short / long / self.ratio))
        colour = ((regions.mean_value - EVEN) / PER_NAT - 2).clip(-5, 6)
        return np.column_stack([area, 8 * (extent - 1), -2 * misfit, colour / 3])  # on like scales

    def scores(self, regions: Regions, odds: NDArray) -> NDArray:
        if self.config.shape.learn:
            margins = self.measures(regions, odds) @ self.weights[:-1] + self.weights[-1]
            return 1 / (1 + np.exp(-2 * margins))
        long, short = regions.axes()
        extent = regions.area * regions.seen / box.areas(regions.boxes)
        nearness = 1 - np.abs(short / long - self.ratio)
        terms = regions.area / regions.area.max(initial=1), extent, nearness
        return np.average(terms, axis=0, weights=self.config.shape.weights)

    def locate(self, odds: NDArray, least: float) -> tuple[Regions, NDArray]:
        """The best regions that do not overlap, with their scores, best first."""
        regions = self.regions(odds)
        scores = self.scores(regions, odds)
        # Each half of a bisected object looks like a whole one, so their join is given a start.
        # Not if it lies across the usual direction: then it is two objects side by side.
        turn = np.angle(regions.spreads()[1]) - 2 * self.direction
        bisected = (regions.seen > 0.7) & (regions.largest < 0.8) & (np.cos(turn) > -0.5)
        kept = suppress(regions.boxes, scores + 0.25 * bisected, overlap=0.3, cover=0.5)
        kept = kept[np.argsort(-scores[kept], kind="stable")[: (scores[kept] >= least).sum()]]
        return regions.take(kept), scores[kept]

    def sizes(self, regions: Regions, side: float) -> NDArray:
        """Sizes as shares of `side`. A hidden part shortens one axis, so the other counts."""
        long, short = regions.axes()
        root = self.ratio**0.5
        return np.maximum(long * root, short / root) / side


def block_side(size: tuple[int, ...], blocks: int) -> int:
    """Pixels to a side of the blocks that a photo of this height and width is classified in."""
    return max(1, min(round(max(size) / blocks), min(size)))
