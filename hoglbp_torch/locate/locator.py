"""The colour locator: from a photo to boxes, centroids and depths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.configs import as_config
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.data.fingerprints import as_fingerprints
from hoglbp_torch.data.inputs import Picture, Pictures, as_image, each_picture, prepared
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.locate.examples import read_examples
from hoglbp_torch.locate.located import Located
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.locator_fitting import Record, fit_locator
from hoglbp_torch.locate.palette import EVEN, PER_NAT, Palette, check_colour
from hoglbp_torch.locate.ranker import Ranker, block_side
from hoglbp_torch.locate.regions import opened
from hoglbp_torch.task.model import BoxModel, Explanation


class Locator(BoxModel):
    """Finds objects of one colour, and their distances. Its results are `Located`.

    Args:
        config: a config's name or file, or a result of `read_config`.
        backend: "torch" turns the compiled CPU kernel off.

    Attributes:
        network: after `fit`, takes N x 3 x H x W images to each pixel's log odds of the object.
        threshold: after `fit`, the least score that it reports.
    """

    sample = Masked
    config: LocatorConfig
    network: Palette
    ranker: Ranker
    record: Record  # of the last `fit`, for charts

    def __init__(
        self, config: LocatorConfig | str | Path = "barrel", backend: Backend = "auto"
    ) -> None:
        super().__init__(as_config(LocatorConfig, config), backend)

    def fit(
        self,
        images: Pictures,
        masks: Sequence[Any] | None = None,
        distances: Sequence[Sequence[float] | None] | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Learn from photos, afresh.

        Args:
            images: paths, images, or the samples of a data set, which bring the rest with them.
            masks: for each photo, a path or an H x W array that is not 0 on the object.
            distances: for each photo, those of its objects.
        """
        examples = read_examples(
            list(each_picture(images)), masks, distances, self.config, progress
        )
        palette = Palette(self.config.colour, self.backend).to(self.device)
        self.ranker, self.record = fit_locator(self.config, palette, examples, progress)
        self._adopt(palette, as_fingerprints([each.fingerprint for each in examples]))
        return self

    @property
    def threshold(self) -> float:
        self.require_fitted()
        return self.ranker.threshold

    @property
    def classes(self) -> list[str]:
        return ["+".join(self.config.classes or ["object"])]

    @property
    def batch(self) -> int:
        return 1 if self.device.type == "cpu" else 16

    def prepare(self, image: Tensor) -> Tensor:
        return check_colour(image)

    def find_objects(self, images: Tensor, threshold: float) -> list[Located]:
        maps, step = self._odds(images)
        return [self._locate(odds, step, max(images.shape[2:]), threshold) for odds in maps]

    def _locate(self, odds: NDArray, step: int, side: int, least: float) -> Located:
        regions, scores = self.ranker.locate(odds, least)
        sizes = self.ranker.sizes(regions, side / step)
        arrays = {
            "boxes": regions.boxes * step,
            "scores": scores,
            "centroids": regions.centroids * step,
            "depths": (self.ranker.camera or np.nan) / sizes,
        }
        result = Located({k: torch.from_numpy(v.astype(np.float32)) for k, v in arrays.items()})
        result.classes = self.classes
        result.has_depths = self.ranker.camera is not None
        return result

    def _odds(self, images: Tensor) -> tuple[NDArray, int]:
        """Each block's entry in the colour table, and the side of a block."""
        step = block_side(images.shape[2:], self.config.blocks)
        return self.network.entries(images, step).cpu().numpy(), step

    def mask(self, image: Picture) -> NDArray:
        """H x W, true on the pixels of the object's colour, after cleaning."""
        self.require_fitted()
        image = prepared(image, self.prepare)
        [odds], step = self._odds(image[None])
        blocks = opened(odds >= EVEN + PER_NAT * np.mean(self.config.colour.thresholds))
        pixels = blocks.repeat(step, axis=0).repeat(step, axis=1)
        return np.pad(pixels, [(0, side % step) for side in image.shape[1:]])

    def draw(self, image: Picture, result: Any = None, letters: int = 55) -> Image.Image:
        """The photo, grey outside the mask, with each box, centroid and distance."""
        image = as_image(image)
        picture, mask = to_pil(image), Image.fromarray(self.mask(image))
        dimmed = picture.convert("L").point(lambda level: level * 2 // 3).convert("RGB")
        found: Any = result or self([image])[0]
        return found.draw_on(Image.composite(picture, dimmed, mask), letters)

    def _explain(self, image: Tensor, result: Located) -> Explanation:
        return {"Only the object's colour is left in colour": {"": self.draw(image, result)}}

    def facts(self) -> dict[str, Any]:
        return {"ranker": self.ranker.facts(), "balances": self.network.balances}

    def restore(self, facts: dict[str, Any]) -> None:
        self.ranker = Ranker(self.config, **facts["ranker"])
        self._adopt(Palette(self.config.colour, self.backend))
        self.network.balances = facts["balances"]
