"""The detector: its two stages, and the way from an image to boxes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch import boxes as box
from hoglbp_torch.config import SEARCH, DetectorConfig, override
from hoglbp_torch.convert import Picture, Pictures, as_images
from hoglbp_torch.errors import InputError
from hoglbp_torch.models.base import Model, Result
from hoglbp_torch.models.detector.photo import Photo
from hoglbp_torch.models.detector.screening import gather
from hoglbp_torch.models.detector.templates import PROPOSAL_OVERLAP, Templates
from hoglbp_torch.models.detector.verifier import HOPELESS, Verifier
from hoglbp_torch.models.suppress import suppress
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, silent

_MOST_ENLARGEMENT = 8
_SAME_PLACE = 0.6  # IoU


class Detector(Model):
    """Call it on a list of images to get `boxes` and `scores` for each, best first.

    Args:
        shapes: each template's object as a width and height in pixels. `fit` chooses them.
    """

    config: DetectorConfig

    def __init__(
        self,
        config: DetectorConfig,
        shapes: Sequence[Sequence[float]] = (),
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.config, self.backend = config, backend
        self.register_buffer("_place", torch.empty(0), persistent=False)  # follows `to(device)`
        if shapes:
            self.build(config, shapes)

    def build(self, config: DetectorConfig, shapes: Sequence[Sequence[float]]) -> None:
        """Make untrained stages, for a config in which no size is left open."""
        device, self.config = self.device, config
        self.templates = Templates(config, shapes, self.backend)
        shape = np.exp(np.log(shapes).mean(axis=0))
        self.verifier = Verifier(config, shape, self.backend) if config.verifier.hidden else None
        self.to(device)

    def facts(self) -> dict[str, Any]:
        return {"shapes": self.templates.shapes.tolist()}

    def search(self, **settings: float) -> Self:
        """Change `smallest`, `largest`, `step` or `scale_step` for all later calls."""
        if unknown := set(settings) - set(SEARCH):
            raise InputError(f"{unknown.pop()} is not a search setting")
        config = override(self.config, settings)
        least = int(np.ceil(self.templates.shapes[:, 1].max() / _MOST_ENLARGEMENT))
        if config.smallest < least:
            raise InputError(f"smallest must be at least {least} pixels, not {config.smallest}")
        self.config = config
        return self

    def fit(
        self,
        images: Sequence[Picture],
        boxes: Sequence[Any],
        ignored: Sequence[Any] | None = None,
        crops: Sequence[Picture] = (),
        progress: Progress = silent,
    ) -> Self:
        """Learn from scenes, from crops of the object, or from both.

        Args:
            images: scenes. Each is fetched several times, so a sequence may read them lazily.
            boxes: each scene's K x 4 objects; none for a scene of background.
            ignored: each scene's regions that are neither objects nor background.
            crops: images that each show one object.

        Afterwards `skipped_` lists, for each reason to leave a box out, the number of its image.
        Crops are numbered after the images.
        """
        from hoglbp_torch.models.detector.training import train

        scenes, skipped = gather(self.config, images, boxes, ignored, crops, progress)
        train(self, scenes, skipped, progress)
        self.skipped_ = {fault: where for fault, where in skipped.items() if where}
        return self

    def forward(self, images: Pictures, threshold: float | None = None) -> list[Result]:
        """`threshold` is the least score to report: by default, the one chosen in training."""
        if not hasattr(self, "templates"):
            raise InputError("this detector has not been trained: call fit first")
        least = self.config.threshold if threshold is None else threshold
        results = []
        for image in as_images(images):
            boxes, scores = self.detect(self.photo(image))
            boxes, scores = box.clipped(boxes, *image.shape[1:]), scores.astype(np.float32)
            kept = (scores >= least) & (box.sizes(boxes) > 0).all(axis=1)
            results.append(self._result(boxes=boxes[kept], scores=scores[kept]))
        return results

    def photo(self, image: Tensor) -> Photo:
        return Photo(image.to(self.device), self.backend)

    @torch.no_grad()
    def detect(self, photo: Photo) -> tuple[NDArray, NDArray]:
        """All boxes that survive suppression, unclipped, and their scores."""
        config = self.config
        with torch.autocast(self.device.type, enabled=False):
            boxes, scores = self.templates.scan(photo, config, config.template.floor)
            if self.verifier and len(boxes):
                boxes, scores = self._verify(self.verifier, photo, boxes, scores)
        kept = suppress(boxes, scores, config.overlap, config.cover, config.centres)
        return boxes[kept], 1 / (1 + np.exp(-scores[kept]))

    def _verify(
        self, verifier: Verifier, photo: Photo, boxes: NDArray, margins: NDArray
    ) -> tuple[NDArray, NDArray]:
        settings = self.config.verifier
        kept = suppress(boxes, margins, PROPOSAL_OVERLAP)
        # Only proposals with a margin below 0 are rationed, so a crowd is not cut short.
        most = round(settings.proposals * max(1, photo.size[0] * photo.size[1] / 500_000))
        kept = kept[: most + np.count_nonzero(margins[kept] > 0)]
        boxes, logits = verifier(photo, boxes[kept])
        weight, margins = settings.template_weight, margins[kept]
        # One object's corrected boxes coincide. The best gets a second look, unless it is hopeless.
        kept = suppress(boxes, logits + weight * margins, _SAME_PLACE)
        boxes, logits, margins = boxes[kept], logits[kept], margins[kept]
        again = logits > HOPELESS
        if again.any():
            boxes[again], logits[again] = verifier(photo, boxes[again], self.config.augment.mirror)
        return boxes, (logits + weight * margins) / (1 + weight)
