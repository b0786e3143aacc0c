"""The colour locator: from a photo to boxes, centroids and depths."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.configs import as_config
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.fingerprints import as_fingerprints
from hoglbp_torch.data.groups import Groups, group_numbers
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.inputs import Picture, Pictures, as_image, each_picture, prepared
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.scaling import training_range
from hoglbp_torch.locate.colour_model import ColourModel, block_side, check_colour, to_entry
from hoglbp_torch.locate.located import Located
from hoglbp_torch.locate.locator_config import LocatorConfig
from hoglbp_torch.locate.locator_fitting import (
    Distances,
    Mask,
    TrainingRecord,
    fit_locator,
    read_photos,
    show_white,
)
from hoglbp_torch.locate.mask_classes import masked_samples, object_name
from hoglbp_torch.locate.ranker import Ranker
from hoglbp_torch.locate.regions import opening
from hoglbp_torch.task.model import BoxModel, Explanation

_SECONDS_A_BLOCK = 2e-6  # to measure the regions in plain Python


class Locator(BoxModel[Located]):
    """Finds objects of one colour, and their distances. Its results are `Located`.

    Args:
        config: a config's name or file, or a result of `read_config`.
        backend: "torch" turns the compiled kernel off.

    Attributes:
        network: after `fit`, takes N x 3 x H x W images to each pixel's log odds of the object.
        threshold: after `fit`, the least score that it reports.
    """

    sample = Masked
    can_explain_shrunk = False  # a copy has other blocks, and so another mask
    config: LocatorConfig
    network: ColourModel
    ranker: Ranker
    record: TrainingRecord  # of the last `fit`

    def __init__(
        self, config: LocatorConfig | str | Path = "barrel", backend: Backend = "auto"
    ) -> None:
        super().__init__(as_config(LocatorConfig, config), backend)
        self.classes = [object_name([], self.config.classes)]

    def fit(
        self,
        images: Pictures,
        masks: Sequence[Mask] | None = None,
        distances: Sequence[Distances] | None = None,
        progress: Progress = silent,
        groups: Groups | None = None,
    ) -> Self:
        """Learn from photos, afresh.

        Args:
            images: paths, images, or the samples of a data set, which bring the rest with them.
            masks: for each photo, a path or an H x W array that is not 0 on the object.
            distances: for each photo, the distance of each of its objects.
            groups: each photo's group, or a regular expression that finds it in the path. Where
                training holds photos out to tune itself, a group stays on one side.
        """
        pictures = list(each_picture(images))
        numbers = group_numbers(self.config.groups if groups is None else groups, pictures)
        samples = masked_samples(pictures, self.config.classes) if masks is None else []
        if samples:
            masks, distances = samples, [sample.distances for sample in samples]
        pixel_range = training_range(pictures, progress=progress)
        photos = read_photos(pictures, masks, distances, self.config, progress, pixel_range)
        balances = self.config.colour.balance and show_white(photos)
        network = ColourModel(self.config.colour, self.backend, balances).to(self.device)
        self.ranker, self.record = fit_locator(self.config, network, photos, numbers, progress)
        self.classes = [object_name(samples, self.config.classes)]
        self._adopt(network, as_fingerprints([photo.fingerprint for photo in photos]), pixel_range)
        return self

    @property
    def threshold(self) -> float:
        self.require_fitted()
        return self.ranker.threshold

    @property
    def batch(self) -> int:
        return 1 if self.device.type == "cpu" else 16

    def seconds_without_kernels(self, size: tuple[int, int]) -> float:
        blocks = math.prod(size) / block_side(size, self.config.blocks) ** 2
        return blocks * _SECONDS_A_BLOCK

    def prepare(self, image: Tensor) -> Tensor:
        return check_colour(image)

    def find_objects(self, images: Tensor, threshold: float) -> list[Located]:
        maps, step = self._look_up(images)
        side = max(images.shape[2:]) / step  # in blocks
        camera = self.ranker.camera
        results = []
        for entries in maps:
            regions, scores = self.ranker.locate(entries, threshold)
            boxes, centroids = regions.boxes * step, regions.centroids * step
            depths = (camera or np.nan) / self.ranker.sizes(regions, side)
            arrays = {"boxes": boxes, "scores": scores, "centroids": centroids, "depths": depths}
            arrays["outlines"] = regions.hulls * step
            result = Located({key: torch.from_numpy(each).float() for key, each in arrays.items()})
            result.classes = self.classes
            result.has_depths = camera is not None
            results.append(result)
        return results

    def _look_up(self, images: Tensor) -> tuple[NDArray, int]:
        """Each block's entry in the colour table, and the side of a block."""
        step = block_side(images.shape[2:], self.config.blocks)
        return self.network.entries(images, step).cpu().numpy(), step

    def mask(self, image: Picture) -> NDArray:
        """An H x W array that is true on the pixels of the object's colour, without specks."""
        self.require_fitted()
        image = prepared(image, self.prepare, partial(as_image, scale=self.pixel_range))
        [entries], step = self._look_up(image[None])
        blocks = opening(entries >= to_entry(fmean(self.config.colour.thresholds)))
        pixels = blocks.repeat(step, axis=0).repeat(step, axis=1)
        return np.pad(pixels, [(0, side % step) for side in image.shape[1:]])

    def draw(self, image: Picture, result: Located | None = None, letters: int = 55) -> Image.Image:
        """The photo, grey outside the mask, with each box, centroid and distance.

        Args:
            letters: how many letters would fit along the longer side. Fewer make larger tags.
        """
        image = as_image(image, self.pixel_range)
        result = result or self.answer_scaled([image])[0]
        picture = to_pil(image)
        dimmed = picture.convert("L").point(lambda level: level * 2 // 3).convert("RGB")
        picture = Image.composite(picture, dimmed, Image.fromarray(self.mask(image)))
        return result.draw_on(picture, letters)

    def _explain(self, image: Tensor, result: Located) -> Explanation:
        return {"Only the object's colour is left in colour": {"": self.draw(image, result)}}

    def facts(self) -> dict[str, Any]:
        ranker = {name: value for name, value in vars(self.ranker).items() if name != "config"}
        return {"ranker": ranker, "balances": self.network.balances, "classes": self.classes}

    def restore(self, facts: dict[str, Any]) -> None:
        self.ranker = Ranker(self.config, **facts["ranker"])
        self.classes = facts["classes"]
        self._adopt(ColourModel(self.config.colour, self.backend, facts["balances"]))
