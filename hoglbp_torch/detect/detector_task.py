"""From annotated scenes to trained detectors, with what a user should hear along the way."""

from collections import Counter
from collections.abc import Sequence

import torch

from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import count_notes, counted_noun
from hoglbp_torch.data.boxed import Boxed
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.detect.detector import Detector
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.detector_scoring import assess, checked_boxes, test_set
from hoglbp_torch.detect.marks import choose_classes
from hoglbp_torch.detect.templates.bank import Banks
from hoglbp_torch.task.protocol import OnPicture, Task, Trained

_FEW_BOXES = 5


class DetectorTrainer:
    def __init__(
        self,
        dataset: Dataset[Boxed],
        configs: Sequence[DetectorConfig],
        device: torch.device,
        backend: Backend,
        progress: Progress,
    ) -> None:
        config, self.device, self.backend = configs[0], device, backend
        has_crops = any(sample.is_crop for sample in dataset.train)
        classes = choose_classes(dataset.classes + [""] * has_crops, config)
        train, test = (
            [each.renamed(classes) for each in part] for part in (dataset.train, dataset.test)
        )
        if not config.use_scenes:
            scenes = {sample.path.parent for sample in train if sample.boxes}
            train = [sample for sample in train if sample.path.parent not in scenes]
        self.dataset = dataset.but(train=train, test=test)

    def train(self, config: DetectorConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        dataset = self._split(config)
        scenes = [sample for sample in dataset.train if not sample.is_crop]
        crops = [sample for sample in dataset.train if sample.is_crop]
        self._introduce(dataset, scenes, crops)

        model = Detector(config, self.backend).to(self.device)
        model.fit(dataset.train, progress=progress, on_picture=on_picture)

        files = [sample.file for sample in scenes + crops]
        skipped = {
            f"Boxes skipped as {fault}": [files[i] for i in where]
            for fault, where in model.skipped_.items()
        }
        for note in count_notes(skipped):
            log.warning(note)
        least = f"{model.smallest} pixels high, at scores from {model.threshold:.2f}"
        log.info(f"It finds objects from {least}.")
        trained = Trained(model, dataset)
        if isinstance(model.network, Banks):
            trained.plots["templates"] = model.network.picture(model.classes)
        return trained

    def _split(self, config: DetectorConfig) -> Dataset[Boxed]:
        """An image goes with its rarest class, so that training gets some of every class."""
        counts = Counter(label for sample in self.dataset.train for label in sample.labels)

        def stratum(sample: Boxed) -> tuple:
            return sample.is_crop, min(
                sample.labels, key=lambda name: (counts[name], name), default=None
            )

        dataset = self.dataset.split(config, stratum)
        learnt = choose_classes(
            [name for each in dataset.train for name in each.labels or [""] * each.is_crop], config
        )
        if strangers := [name for name in dataset.classes if name not in learnt.values()]:
            log.warning(f"Only test images have boxes of {', '.join(strangers)}: not scored.")
        test = checked_boxes(
            dataset.test, learnt | {name: name for name in learnt.values()}, config
        )
        has_objects = any(sample.boxes for sample in test)  # or there were too few to spare any
        return dataset.but(test=test if has_objects else [])

    def _introduce(self, dataset: Dataset[Boxed], scenes: list[Boxed], crops: list[Boxed]) -> None:
        counts = Counter(label for sample in scenes for label in sample.labels)
        for note in dataset.notes:
            log.info(note)
        kinds = f" of {len(counts)} classes" * (len(counts) > 1)
        log.info(
            f"Training on {counts.total():,} boxes{kinds} in {counted_noun(len(scenes), 'scene')}"
            f"{f', and {len(crops):,} crops' * bool(crops)}; "
            f"testing on {counted_noun(len(dataset.test), 'image')}."
        )
        if not crops and (
            rare := [f"{name} ({n})" for name, n in counts.items() if n < _FEW_BOXES]
        ):
            log.warning(f"With so few boxes, these may never be found: {', '.join(rare)}.")
        if not scenes:
            log.warning(
                "With crops alone there is no real background: add negatives/ for a good detector."
            )


TASK = Task(DetectorConfig, Detector, DetectorTrainer, test_set, assess, ranks=True)
