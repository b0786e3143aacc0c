"""From annotated scenes to trained detectors, with what a user should hear along the way."""

from collections import Counter
from collections.abc import Sequence

import torch
from numpy.typing import NDArray

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import count_notes, counted_noun
from hoglbp_torch.data.dataset import Boxed, Dataset
from hoglbp_torch.data.fingerprints import as_fingerprints, fingerprint
from hoglbp_torch.data.groups import sample_groups
from hoglbp_torch.data.holding_out import split
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.neighbours import warn_of_parted_frames
from hoglbp_torch.data.scaling import find_range
from hoglbp_torch.data.screening import without_seen
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.detector import METHODS, Detector
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.detector_graph import DetectorGraph
from hoglbp_torch.detect.detector_scoring import assess, checked_boxes, test_set
from hoglbp_torch.detect.going_on import with_shape_of
from hoglbp_torch.detect.scenes import choose_classes, missing_class
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.protocol import OnPicture, Task, Trained
from hoglbp_torch.task.survey import BoxSurvey

_FEW_BOXES = 5


class DetectorTrainer:
    """Chooses the classes once, and then trains and tests a detector for each config."""

    def __init__(
        self,
        dataset: Dataset[Boxed],
        configs: Sequence[DetectorConfig],
        device: torch.device,
        backend: Backend,
        start: Model | None = None,
    ) -> None:
        self.device, self.backend, self.start = device, backend, start
        config = configs[0] if start is None else with_shape_of(start, configs[0])
        has_crops = any(sample.is_crop for sample in dataset.train)
        # The test boxes' classes count too, so crops take the name under which they are scored.
        chosen = choose_classes(dataset.classes, has_crops, config)
        class_of = {label: str(name) for label, name in chosen.items()}
        self.classes = list(dict.fromkeys(class_of.values()))
        self.crop_class = class_of.get("")

        train = [sample.renamed(class_of) for sample in dataset.train]
        test = [sample.renamed(class_of) for sample in dataset.test]
        if not config.use_scenes:
            scene_folders = {sample.path.parent for sample in train if sample.boxes}
            train = [sample for sample in train if sample.path.parent not in scene_folders]
        self.dataset = dataset.but(train=train, test=test)

    def train(self, config: DetectorConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        dataset = self._split(config)
        scenes = [sample for sample in dataset.train if not sample.is_crop]
        crops = [sample for sample in dataset.train if sample.is_crop]
        class_of = self._learnable_classes(dataset, config)
        dataset, test_fingerprints = _with_checked_test(dataset, class_of, config)
        _introduce(dataset, scenes, crops)

        model = Detector(config, self.backend).to(self.device)
        annotations = [sample.annotations for sample in scenes]
        groups = sample_groups(scenes + crops, config.groups)
        model.fit_annotated(
            scenes, annotations, crops, class_of, groups, self.start, progress, on_picture
        )
        _summarise(model, scenes + crops)

        assert model.seen is not None
        warn_of_parted_frames(config, scenes + crops, model.seen, dataset.test, test_fingerprints)
        dataset = without_seen(dataset, test_fingerprints, model.seen)
        dataset, results = TASK.test(model, dataset, None, progress)
        return Trained(model, dataset, results, plots=model.network.plots(model.classes))

    def _split(self, config: DetectorConfig) -> Dataset[Boxed]:
        """An image goes with its rarest class, so that training gets some of every class."""
        counts = Counter(label for sample in self.dataset.train for label in sample.labels)

        def stratum(sample: Boxed) -> tuple[bool, str | None]:
            rarest = min(sample.labels, key=lambda name: (counts[name], name), default=None)
            return sample.is_crop, rarest

        earlier = None if self.start is None else self.start.data
        return split(
            self.dataset, config, stratum, learnt=set(earlier.trained_on if earlier else ())
        )

    def _learnable_classes(self, dataset: Dataset[Boxed], config: DetectorConfig) -> dict[str, str]:
        """The class of each label, for the chosen classes that the training part shows."""
        shown = {label for sample in dataset.train for label in sample.labels}
        class_of = {name: name for name in self.classes if name in shown}
        if self.crop_class is not None and any(sample.is_crop for sample in dataset.train):
            class_of = {self.crop_class: self.crop_class, "": self.crop_class}

        missing = [name for name in self.classes if name not in class_of]
        if missing and shown and config.classes:
            raise missing_class(missing[0], list(class_of))
        if untrained := [name for name in dataset.classes if name in missing]:
            log.warning(f"Only test images have boxes of {', '.join(untrained)}: not scored.")
        return class_of


def _with_checked_test(
    dataset: Dataset[Boxed], class_of: dict[str, str], config: DetectorConfig
) -> tuple[Dataset[Boxed], NDArray]:
    """Check the test images' boxes, and take the images' fingerprints.

    This reads each image before training, so that a damaged one stops the run early.
    """
    pixel_range = find_range(dataset.train)

    def read(sample: Boxed) -> tuple[torch.Size, tuple]:
        image = read_image(sample, pixel_range)
        return image.shape[1:], fingerprint(image)

    images = list(read_ahead(read, dataset.test))
    test = checked_boxes(dataset.test, [size for size, _ in images], class_of, config)
    if not any(sample.boxes for sample in test):  # there were too few objects to spare any
        return dataset.but(test=[]), as_fingerprints([])
    return dataset.but(test=test), as_fingerprints([record for _, record in images])


def _introduce(dataset: Dataset[Boxed], scenes: list[Boxed], crops: list[Boxed]) -> None:
    for note in dataset.notes:
        log.info(note)
    counts = Counter(label for sample in scenes for label in sample.labels)
    material = f"{counts.total():,} boxes"
    if len(counts) > 1:
        material += f" of {len(counts)} classes"
    material += f" in {counted_noun(len(scenes), 'scene')}"
    if crops:
        material += f", and {len(crops):,} crops"
    log.info(f"Training on {material}; testing on {counted_noun(len(dataset.test), 'image')}.")

    rare = [f"{name} ({count})" for name, count in counts.items() if count < _FEW_BOXES]
    if rare and not crops:
        log.warning(f"With so few boxes, these may never be found: {', '.join(rare)}.")
    if not scenes:
        log.warning(
            "With crops alone there is no real background: add negatives/ for a good detector."
        )


def _summarise(model: Detector, samples: list[Boxed]) -> None:
    skipped = {
        f"Boxes skipped as {fault}": [samples[index].file for index in where]
        for fault, where in model.skipped_.items()
    }
    for note in count_notes(skipped):
        log.warning(note)
    limits = f"{model.smallest} pixels high, at scores from {model.threshold:.2f}"
    log.info(f"It finds objects from {limits}.")


def _choose_config(dataset: Dataset[Boxed], asked: object) -> tuple[str, dict]:
    """A model's boxes alone do not decide that a folder is for a detector."""
    samples = dataset.train + dataset.test
    if not any(sample.is_checked for sample in samples):
        raise InputError(
            f"all the boxes in {dataset.root} are model-labelled: correct or confirm some; or give "
            "--config detector to learn them unchecked, or --config auto to learn the folders"
        )
    return "detector", {}


def _work(dataset: Dataset[Boxed], config: DetectorConfig) -> float:
    boxes = sum(len(sample.labels) or sample.is_crop for sample in dataset.train)
    return METHODS[config.method].training_work(config, boxes)


TASK = Task(
    DetectorConfig,
    Detector,
    _choose_config,
    DetectorTrainer,
    test_set,
    assess,
    BoxSurvey,
    DetectorGraph,
    trainer_from=DetectorTrainer,
    ranks=True,
    work=_work,
)
