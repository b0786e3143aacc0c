"""The colour locator: from a photo to boxes, centroids and depths."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.config import LocatorConfig
from hoglbp_torch.convert import Picture, Pictures, as_images
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.lookup import look_up
from hoglbp_torch.models.base import Model, Result
from hoglbp_torch.models.locator.palette import EVEN, PER_NAT, Palette
from hoglbp_torch.models.locator.regions import Regions, candidates, connected, opened, together
from hoglbp_torch.models.suppress import suppress
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, silent

_AMPLE_SIZE = 0.05  # of the longer side; beyond it, a larger region is no likelier


def check_colour(image: Tensor) -> Tensor:
    if len(image) != 3:
        raise InputError("the photo is grey, and a colour locator needs colour")
    return image


class Locator(Model):
    """Call it on a list of photos to get `boxes`, `scores`, `centroids` and `depths` for each.

    Depths are in the unit of the training distances, and NaN if there were none.

    Args:
        weights: of a region's cues in its score, and then a bias.
        camera: an object's depth times its size, as a share of the photo's longer side.
        direction: the usual angle of an object's long axis, in radians.
    """

    config: LocatorConfig
    depth_samples_: NDArray  # after `fit`: each training object's size and depth

    def __init__(
        self,
        config: LocatorConfig,
        weights: Sequence[float] = (),
        camera: float | None = None,
        direction: float = 0.0,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.config, self.backend, self.palette = config, backend, Palette(config.colour)
        self.weights, self.camera, self.direction = list(weights), camera, direction

    def facts(self) -> dict[str, Any]:
        return {"weights": self.weights, "camera": self.camera, "direction": self.direction}

    def fit(
        self,
        images: Sequence[Picture],
        masks: Sequence[Any],
        distances: Sequence[Sequence[float] | None] | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Learn from photos, their H x W masks, and the distances of each one's objects."""
        from hoglbp_torch.models.locator.training import train

        train(self, images, masks, distances, progress)
        return self

    def forward(self, images: Pictures, threshold: float | None = None) -> list[Result]:
        """`threshold` is the least score to report: by default, the one chosen in training."""
        if not self.weights:
            raise InputError("this locator has not been trained: call fit first")
        least = self.config.threshold if threshold is None else threshold
        results = []
        for image in as_images(images):
            step = self.step(check_colour(image))
            odds = self.odds(image, step)
            regions, scores = self.locate(odds, least)
            depths = (self.camera or np.nan) / self.sizes(regions, max(image.shape[1:]) / step)
            boxes, centroids = regions.boxes * step, regions.centroids * step
            results.append(
                self._result(boxes=boxes, scores=scores, centroids=centroids, depths=depths)
            )
        return results

    def step(self, image: Tensor) -> int:
        """Pixels to a side of the blocks that are classified."""
        return max(1, min(round(max(image.shape[1:]) / self.config.blocks), min(image.shape[1:])))

    def odds(self, image: Tensor, step: int) -> NDArray:
        """Each block's entry in the colour table."""
        entries = look_up(
            image[None].to(self.device), self.palette.table, step, backend=self.backend
        )
        return entries[0].cpu().numpy()

    def mask(self, image: Tensor) -> NDArray:
        """H x W: the pixels of the object's colour, after cleaning."""
        step = self.step(image)
        blocks = (
            opened(self.odds(image, step) >= EVEN + PER_NAT * np.mean(self.config.colour.limits))
            .repeat(step, axis=0)
            .repeat(step, axis=1)
        )
        return np.pad(blocks, [(0, side % step) for side in image.shape[1:]])

    def regions(self, odds: NDArray) -> Regions:
        """Candidates at each limit on the colour's odds: no one limit suits every light."""
        found = [
            candidates(
                connected(opened(odds >= EVEN + PER_NAT * limit), odds, least=12),
                self.config.shape.reach,
            )
            for limit in self.config.colour.limits
        ]
        return together(found)

    def cues(self, regions: Regions, odds: NDArray) -> NDArray:
        """K x 4 measures of area, extent, axis ratio and colour. Each is higher when more alike."""
        long, short = regions.axes()
        area = np.log(np.sqrt(regions.area) / max(odds.shape) / _AMPLE_SIZE).clip(max=0)
        extent = (regions.area / (long * short)).clip(max=1)  # of its own rectangle, at any tilt
        extent *= (regions.seen / 0.8).clip(max=1)  # a narrow gap costs nothing
        misfit = np.abs(np.log(short / long / self.config.shape.ratio))
        colour = ((regions.mean_value - EVEN) / PER_NAT - 2).clip(-5, 6)
        return np.column_stack([area, 8 * (extent - 1), -2 * misfit, colour / 3])  # on like scales

    def scores(self, regions: Regions, odds: NDArray) -> NDArray:
        if self.config.shape.learn:
            return 1 / (
                1 + np.exp(-2 * (self.cues(regions, odds) @ self.weights[:-1] + self.weights[-1]))
            )
        long, short = regions.axes()
        extent = (
            regions.area * regions.seen / (regions.boxes[:, 2:] - regions.boxes[:, :2]).prod(axis=1)
        )
        nearness = 1 - np.abs(short / long - self.config.shape.ratio)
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
        root = self.config.shape.ratio**0.5
        return np.maximum(long * root, short / root) / side
