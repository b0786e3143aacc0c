"""From a photo's map of colour odds to scored regions and their sizes."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.locate.colour_model import from_entry, to_entry
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.regions import Regions, concatenate, connected_parts, opening, with_joins

_MIN_BLOCKS = 12  # in a part
_MAX_PARTS = 32  # which bounds the work on a photo full of speckle
_AMPLE_SIZE = 0.05  # of the photo's longer side; beyond it, a larger region is no likelier
_AMPLY_VISIBLE = 0.8  # of a region's area; so a narrow gap costs nothing
_BISECTED_BONUS = 0.25


@dataclass
class Ranker:
    """What training has learnt about the object's shape.

    Its methods take `entries`: the colour table's entry for each block of one photo.
    """

    config: LocatorConfig
    ratio: float  # the object's short side over its long side
    direction: float  # the usual angle of its long axis, in radians
    weights: list[float] = field(default_factory=list)  # of a region's features, and then a bias
    threshold: float = 0.5
    camera: float | None = None  # depth times size, where size is a share of the longer side

    def locate(self, entries: NDArray, threshold: float) -> tuple[Regions, NDArray]:
        """The best regions that do not overlap, with their scores, best first."""
        from hoglbp_torch.kernels.suppression_kernels import suppress  # this loads Numba

        regions = self.candidates(entries)
        scores = self._scores(regions, entries)
        # Each half of a bisected object looks like a whole one, so their join needs a bonus.
        priorities = scores + _BISECTED_BONUS * self._is_bisected(regions)
        kept = suppress(regions.boxes, priorities, overlap=0.3, cover=0.5)
        kept = kept[scores[kept] >= threshold]
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        return regions.take(kept), scores[kept]

    def candidates(self, entries: NDArray) -> Regions:
        """The regions at each threshold on the colour's odds, since none suits every light."""
        found = []
        for log_odds in self.config.colour.thresholds:
            mask = opening(entries >= to_entry(log_odds))
            parts = connected_parts(mask, entries, _MIN_BLOCKS, _MAX_PARTS)
            found.append(with_joins(parts, self.config.shape.reach))
        return concatenate(found)

    def features(self, regions: Regions, entries: NDArray) -> NDArray:
        """K x 4: area, extent, axis ratio and colour. Each is higher when more like the object."""
        long, short = regions.axes()
        area = np.log(np.sqrt(regions.area) / max(entries.shape) / _AMPLE_SIZE).clip(max=0)
        extent = (regions.area / (long * short)).clip(max=1)  # of its own rectangle, at any tilt
        extent *= (regions.visible_share / _AMPLY_VISIBLE).clip(max=1)
        misfit = np.abs(np.log(short / long / self.ratio))
        colour = (from_entry(regions.mean_value) - 2).clip(-5, 6)
        return np.column_stack([area, 8 * (extent - 1), -2 * misfit, colour / 3])  # on like scales

    def sizes(self, regions: Regions, side: float) -> NDArray:
        """Sizes as shares of `side`. Occlusion shortens one axis, so the larger estimate counts."""
        long, short = regions.axes()
        root = self.ratio**0.5
        return np.maximum(long * root, short / root) / side

    def _scores(self, regions: Regions, entries: NDArray) -> NDArray:
        if self.config.shape.learn:
            *weights, bias = self.weights
            margins = self.features(regions, entries) @ weights + bias
            return 1 / (1 + np.exp(-2 * margins))
        long, short = regions.axes()
        area = regions.area / regions.area.max(initial=1)
        extent = regions.area * regions.visible_share / box.areas(regions.boxes)
        nearness = 1 - np.abs(short / long - self.ratio)
        return np.average([area, extent, nearness], axis=0, weights=self.config.shape.weights)

    def _is_bisected(self, regions: Regions) -> NDArray:
        """Whether each region is in sizeable parts, with only a narrow gap between them.

        One that lies over 60° from the usual direction is more likely two objects side by side.
        """
        _, elongation = regions.spread()
        is_aligned = np.cos(np.angle(elongation) - 2 * self.direction) > -0.5
        return (regions.visible_share > 0.7) & (regions.largest_share < 0.8) & is_aligned
