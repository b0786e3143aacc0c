"""The detector: from images to boxes and their classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.configs import as_config, override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.boxed import Boxed
from hoglbp_torch.data.fingerprints import as_fingerprints
from hoglbp_torch.data.inputs import Picture, Pictures, as_sequence
from hoglbp_torch.detect.candidates import Candidates
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import SEARCH, DetectorConfig
from hoglbp_torch.detect.marks import read_marks
from hoglbp_torch.detect.network.network_fitting import fit_network
from hoglbp_torch.detect.network.scanner import Scanner
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Skipped, gather
from hoglbp_torch.detect.templates.bank import Banks
from hoglbp_torch.detect.templates.template_fitting import fit_templates
from hoglbp_torch.task.model import BoxModel, Explanation
from hoglbp_torch.task.protocol import OnPicture

_BATCH, _ROOM = 32, 512  # images at a time on a GPU, and boxes for each


class Detector(BoxModel):
    """Finds objects of any number of classes. Its results are `Detections`.

    Args:
        config: a config's name or file, or a result of `read_config`.
        backend: "torch" turns the compiled CPU kernels off.

    Attributes:
        classes: after `fit`, the classes' names.
        network: after `fit`, takes N x C x H x W images to N x (classes + 4) x H/8 x W/8 maps:
            each class's logit, and then a box. Templates give a map of margins for each class.
        skipped_: after `fit`, for each reason to leave a box out, the number of each such box's
            image. Crops are numbered after the images.
    """

    sample = Boxed
    config: DetectorConfig
    network: Scanner | Banks

    def __init__(
        self, config: DetectorConfig | str | Path = "detector", backend: Backend = "auto"
    ) -> None:
        super().__init__(as_config(DetectorConfig, config), backend)
        self.classes: list[Any] = []
        self.skipped_: Skipped = {}

    def fit(
        self,
        images: Pictures,
        boxes: Sequence[Any] | None = None,
        labels: Sequence[Any] | None = None,
        *,
        ignored: Sequence[Any] | None = None,
        crops: Sequence[Picture] = (),
        progress: Progress = silent,
        on_picture: OnPicture | None = None,
    ) -> Self:
        """Learn from scenes, from crops of the object, or from both, afresh.

        Args:
            images: paths, images, or the samples of a data set, which bring the rest with them.
            boxes: each scene's K x 4 objects; none for a scene of background.
            labels: each scene's K classes, as names or whole numbers. By default there is one.
            ignored: each scene's regions that are neither objects nor background.
            crops: images that each show one object, if there is one class.
            on_picture: now and then gets a name, a picture of how training goes, and the step.
        """
        config = self.config
        marked = read_marks(config, as_sequence(images), boxes, labels, ignored, as_sequence(crops))
        scenes, skipped = gather(config, marked.images, marked.marks, marked.crops, progress)
        place = self.device, self.backend
        network: Scanner | Banks
        if config.method == "network":
            network = fit_network(config, scenes, marked.classes, *place, progress, on_picture)
        else:
            network = fit_templates(config, scenes, len(marked.classes), skipped, *place, progress)
        self._adopt(network, as_fingerprints([scene.fingerprint for scene in scenes]))
        self.classes = marked.classes
        self.skipped_ = {fault: where for fault, where in skipped.items() if where}
        return self

    def search(self, **settings: float | None) -> Self:
        """Change `smallest`, `largest`, `step` or `scale_step` for all later calls."""
        if unknown := set(settings) - set(SEARCH):
            raise InputError(f"{unknown.pop()} is not one of {', '.join(SEARCH)}")
        config = override(self.config, settings)
        if self.is_fitted and config.smallest != "auto":
            least = int(np.ceil(self.network.least_height))
            if config.smallest < least:
                raise InputError(f"smallest must be at least {least} pixels, not {config.smallest}")
        self.config = config
        return self

    @property
    def threshold(self) -> float:
        return self.config.threshold

    @property
    def smallest(self) -> int:
        """The height in pixels from which it looks for objects."""
        self.require_fitted()
        asked = self.config.smallest
        return max(round(self.network.smallest), 1) if asked == "auto" else asked

    @property
    def batch(self) -> int:
        """The CPU's kernels are fastest on one image, which then stays in its cache."""
        has_kernels = self.device.type == "cpu" and self.backend == "auto"
        return 1 if has_kernels or getattr(self.network, "has_verifier", False) else _BATCH

    def find_objects(self, images: Tensor, threshold: float) -> list[Detections]:
        at_once = self.find(images, threshold, _ROOM).on_host() if self.batch > 1 else None
        results = []
        for index in range(len(images)):
            if at_once and at_once.is_whole[index]:
                found = Candidates.of(at_once, index)
            else:
                found = self._find_all(images[index, None], threshold)
            results.append(self._result(found, threshold))
        return results

    def find(self, images: Tensor, least: float, most: int | None) -> Proposals:
        """All of detection as tensor operators, with room for `most` boxes before suppression."""
        found = self.network.propose(images, self.config, least, most).ranked(most)
        return found.suppressed(self.config, len(self.classes), "torch").clipped(*images.shape[2:])

    def _find_all(self, image: Tensor, least: float) -> Candidates:
        """For one image with any number of boxes, which are suppressed on the host."""
        found = Candidates.of(self.network.propose(image, self.config, least))
        found = found.suppressed(self.config)
        found = found._replace(boxes=box.clipped(found.boxes, *image.shape[2:]))
        return found.take(box.sizes(found.boxes).min(axis=1) > 0)

    def _result(self, found: Candidates, least: float) -> Detections:
        boxes, scores, labels = found.take(found.scores >= least)
        result = Detections(
            boxes=torch.from_numpy(boxes.astype(np.float32)),
            scores=torch.from_numpy(scores),
            labels=torch.from_numpy(labels),
        )
        result.classes = self.classes
        return result

    def _explain(self, image: Tensor, result: Detections) -> Explanation:
        reasons = self.network.explain(image.to(self.device), result, self.config)
        return {"Boxes": {"": result.draw(image)}} | reasons

    def facts(self) -> dict[str, Any]:
        return {"classes": self.classes} | self.network.facts()

    def restore(self, facts: dict[str, Any]) -> None:
        kind = Scanner if self.config.method == "network" else Banks
        self._adopt(kind.from_facts(self.config, facts, self.backend))
        self.classes = facts["classes"]
