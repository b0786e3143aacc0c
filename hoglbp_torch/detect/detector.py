"""The detector: from images to boxes and their classes."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self, cast

import msgspec
from torch import Tensor

from hoglbp_torch.core.configs import as_config, override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.dataset import Annotation, Boxed
from hoglbp_torch.data.fingerprints import as_fingerprints
from hoglbp_torch.data.groups import Groups, group_numbers
from hoglbp_torch.data.inputs import Picture, Pictures, as_sequence
from hoglbp_torch.data.names import Label, plain_labels
from hoglbp_torch.data.scaling import training_range
from hoglbp_torch.detect.batch_search import RepeatedSearch, Search
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import SEARCH, DetectorConfig
from hoglbp_torch.detect.going_on import all_seen, with_shape_of
from hoglbp_torch.detect.method import MOST_ZOOM, Method, Start, TrainingJob
from hoglbp_torch.detect.network.scanner import Scanner
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Skipped, as_annotations, choose_classes, read_scenes
from hoglbp_torch.detect.shared_boxes import RivalGroups, rival_groups
from hoglbp_torch.detect.symmetry import with_safe_changes
from hoglbp_torch.detect.templates.bank import TemplateBank
from hoglbp_torch.detect.templates.verifier import VerifiedBank
from hoglbp_torch.task.model import BoxModel, Explanation, Model
from hoglbp_torch.task.protocol import OnPicture
from hoglbp_torch.task.size_search import Heights

METHODS: dict[str, type[Method]] = {"network": Scanner, "template": TemplateBank}

_BATCH = 64  # images at a time on a GPU
_CAPACITY = 512  # boxes for each image of a batch, before suppression
_SECONDS_TO_SAMPLE = 0.13  # a megapixel into a pyramid, without kernels


class Detector(BoxModel[Detections]):
    """Finds objects of any number of classes. Its results are `Detections`.

    Args:
        config: a config's name or file, or a result of `read_config`.
        backend: "torch" turns the compiled kernels off.

    Attributes:
        classes: after `fit`, the classes' names.
        network: after `fit`, takes N x C x H x W images to N x (classes + 4) x H/8 x W/8 maps:
            each class's logit, and then a box. Templates give a map of margins for each class.
        skipped_: after `fit`, for each reason to leave a box out, the number of each such box's
            image. Crops are numbered after the images.
    """

    sample = Boxed
    can_search_parts = True
    config: DetectorConfig
    network: Method

    def __init__(
        self, config: DetectorConfig | str | Path = "detector", backend: Backend = "auto"
    ) -> None:
        super().__init__(as_config(DetectorConfig, config), backend)
        self.classes: list[Label] = []
        self._rivals: RivalGroups = ()
        self.skipped_: Skipped = {}
        self._repeated_search = RepeatedSearch()
        self._is_smallest_chosen = False  # by `search`, and then no video changes it

    def fit(
        self,
        images: Pictures,
        boxes: Sequence[Any] | None = None,
        labels: Sequence[Any] | None = None,
        *,
        ignored: Sequence[Any] | None = None,
        crops: Sequence[Picture] = (),
        groups: Groups | None = None,
        start: Model | None = None,
        progress: Progress = silent,
        on_picture: OnPicture | None = None,
    ) -> Self:
        """Learn from scenes, from crops of the object, or from both.

        Args:
            images: paths, images, or the samples of a data set, which bring the rest with them.
            boxes: each scene's K x 4 objects; none for a scene of background.
            labels: each scene's K classes, as names or whole numbers. By default there is one.
            ignored: each scene's regions that are neither objects nor background.
            crops: images that each show one object, if there is one class.
            groups: the group of each image and then of each crop, or a regular expression that
                finds it in the path. Where training holds images out to tune itself, a group stays
                on one side.
            start: a trained detector, whose weights it goes on from. That takes a fraction of the
                steps, and the classes may differ. Without one, training is afresh.
            on_picture: now and then gets a name, a picture of how training goes, and the step.
        """
        scenes, crops = as_sequence(images), as_sequence(crops)
        numbers = group_numbers(self.config.groups if groups is None else groups, scenes, crops)
        if boxes is None and all(isinstance(scene, Boxed) for scene in scenes):
            samples = cast(Sequence[Boxed], scenes)
            crops = [*(sample for sample in samples if sample.is_crop), *crops]
            if numbers:  # the crops among the samples move behind the scenes, with their groups
                order = sorted(range(len(samples)), key=lambda index: samples[index].is_crop)
                numbers[: len(order)] = [numbers[index] for index in order]
            scenes = samples = [sample for sample in samples if not sample.is_crop]
            annotations = [sample.annotations for sample in samples]
            labels = [sample.labels for sample in samples]
        else:
            annotations = as_annotations(len(scenes), boxes, labels, ignored)

        present = [] if labels is None else [name for own in labels for name in plain_labels(own)]
        class_of = choose_classes(set(present), len(crops) > 0, self.config)
        return self.fit_annotated(
            scenes, annotations, crops, class_of, numbers, start, progress, on_picture
        )

    def fit_annotated(
        self,
        images: Sequence[Picture],
        annotations: Sequence[Sequence[Annotation]],
        crops: Sequence[Picture],
        class_of: Mapping[str, Label],
        groups: Sequence[int] | None,
        start: Model | None,
        progress: Progress,
        on_picture: OnPicture | None,
    ) -> Self:
        # This is the rest of `fit`, for a caller that has already chosen the classes.
        config = self.config if start is None else with_shape_of(start, self.config)
        method = METHODS[config.method]
        classes = list(dict.fromkeys(class_of.values()))
        pixel_range = training_range(images, crops, progress=progress)
        scenes, skipped = read_scenes(
            images,
            annotations,
            crops,
            class_of,
            groups,
            config,
            method.decoded_bytes,
            progress,
            pixel_range,
        )
        rivals = rival_groups(scenes, len(classes))
        job = TrainingJob(
            with_safe_changes(config, scenes, self.backend),
            scenes,
            classes,
            rivals,
            skipped,
            self.device,
            self.backend,
            progress,
            on_picture,
            None if start is None else Start(cast(Method, start.network), start.classes),
        )
        seen = as_fingerprints([scene.fingerprint for scene in scenes])
        self._adopt(method.fit(job), all_seen(start, seen), pixel_range)
        self.config, self.classes, self._rivals = config, classes, rivals
        self.skipped_ = {fault: where for fault, where in skipped.items() if where}
        return self

    def search(self, **settings: float | None) -> Self:
        """Change `smallest`, `largest`, `step` or `scale_step` for all later calls.

        Until `smallest` is given here, each video is searched for the sizes that it shows.
        """
        if unknown := set(settings) - set(SEARCH):
            raise InputError(f"{unknown.pop()} is not one of {', '.join(SEARCH)}")
        config = override(self.config, settings)
        if self.is_fitted and config.smallest != "auto":
            least = math.ceil(self.network.least_height)
            if config.smallest < least:
                raise InputError(f"smallest must be at least {least} pixels, not {config.smallest}")
        self.config = config
        self._is_smallest_chosen |= "smallest" in settings
        return self

    @property
    def search_heights(self) -> Heights | None:
        largest = self.config.largest
        if self._is_smallest_chosen or (largest and largest < self.smallest):
            return None
        return Heights(self.smallest, unscaled=self.network.least_height * MOST_ZOOM)

    def searching_from(self, height: int) -> Self:
        if height == self.smallest:
            return self
        other = copy(self)
        other.config = msgspec.structs.replace(self.config, smallest=height)
        other._repeated_search = RepeatedSearch()  # so that a probe does not undo a recording
        return other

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
        if self.device.type == "cpu" and self.backend == "auto":
            return 1  # the kernels are fastest on one image, which then stays in the CPU's cache
        return _BATCH if self.is_fitted and self.network.can_batch else 1

    def seconds_a_gpu_saves(self, size: tuple[int, int]) -> float:
        return self._megapixels_searched(size) * self.network.gpu_saving_a_megapixel

    def seconds_without_kernels(self, size: tuple[int, int]) -> float:
        sampling = math.prod(size) / 1e6 * _SECONDS_TO_SAMPLE
        return sampling + self._megapixels_searched(size) * self.network.seconds_a_megapixel

    def _megapixels_searched(self, size: tuple[int, int]) -> float:
        """The area of all levels of an image's pyramid."""
        zoom = self.network.least_height * MOST_ZOOM / self.smallest  # of the largest level
        return math.prod(size) / 1e6 * zoom**2 / (1 - self.config.level_ratio**2)

    def find_objects(self, images: Tensor, threshold: float) -> list[Detections]:
        if self.batch == 1:
            return [self._find_alone(image, threshold) for image in images.split(1)]
        found = self._repeated_search.find(self._search(threshold, _CAPACITY), images)
        results = found.as_results(threshold, self.classes)
        for index in (~found.is_complete).nonzero()[:, 0].tolist():
            results[index] = self._find_alone(images[index, None], threshold)
        return results

    def find(self, images: Tensor, threshold: float, capacity: int | None) -> Proposals:
        """All of detection as tensor operators, for `capacity` boxes before suppression."""
        return self._search(threshold, capacity).find(images)

    def _search(self, threshold: float, capacity: int | None) -> Search:
        return Search(self.network, self.config, self._rivals, threshold, capacity, self.backend)

    def _find_alone(self, image: Tensor, threshold: float) -> Detections:
        """Search a batch of one image, which may have any number of boxes."""
        found = self.network.propose(image, self.config, threshold, None)
        found = found.suppressed_on_host(self.config, self._rivals)
        return found.clipped(*image.shape[2:]).as_results(threshold, self.classes)[0]

    def _apply(self, fn: Callable, recurse: bool = True) -> Self:
        """Torch calls this to move a model, which must not leave a graph's memory behind."""
        self._repeated_search.forget()
        return super()._apply(fn, recurse)

    def _explain(self, image: Tensor, result: Detections) -> Explanation:
        reasons = self.network.explain(image.to(self.device), self.classes, self.config)
        return {"Boxes": {"": result.draw(image)}} | reasons

    def facts(self) -> dict[str, Any]:
        return {"classes": self.classes, "rival_groups": self._rivals} | self.network.facts()

    def restore(self, facts: dict[str, Any]) -> None:
        method = VerifiedBank if VerifiedBank.is_stored_in(facts) else METHODS[self.config.method]
        self._adopt(method.from_facts(self.config, facts, self.backend))
        self.classes, self._rivals = facts["classes"], tuple(facts["rival_groups"])
