"""Defects as the commands see them: from a folder of good parts to a trained finder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image, ImageChops, ImageFilter

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import line
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.fingerprints import as_fingerprints, fingerprint
from hoglbp_torch.data.groups import sample_groups
from hoglbp_torch.data.holding_out import split
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.parts import Inspected
from hoglbp_torch.data.screening import read_test, without_seen
from hoglbp_torch.defects.defect_config import DefectConfig
from hoglbp_torch.defects.defect_finder import DefectFinder
from hoglbp_torch.defects.defect_graph import DefectGraph
from hoglbp_torch.defects.defect_scoring import assess, score_chart, test_set
from hoglbp_torch.defects.findings import AT_THE_LIMIT
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.protocol import OnPicture, Task, Trained
from hoglbp_torch.task.survey import Survey

_PLACEMENTS = {
    "fixed": "Each place is compared with the same place of the good parts",
    "surface": "Each place is compared with the same place and with all others",
    "loose": "Each place is compared with all places of the good parts",
}
_NO_GOOD_PARTS = "there are too few good parts to train on: put them in train/good"
_WORK_AN_IMAGE = 0.003  # seconds of a CPU thread


@dataclass
class DefectTrainer:
    dataset: Dataset[Inspected]
    configs: Sequence[DefectConfig]
    device: torch.device
    backend: Backend

    def train(self, config: DefectConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        dataset = _split(self.dataset, config)
        for note in dataset.notes:
            log.info(note)
        log.info(f"{len(dataset.train):,} good parts to learn, and {len(dataset.test):,} to test.")

        model = DefectFinder(config, self.backend).to(self.device)
        model.fit(dataset.train, progress, sample_groups(dataset.train, config.groups))
        scores = list(model.held_out.values())
        for done, score in enumerate(scores, start=1):
            progress("Setting the threshold", done, len(scores), held_out_score=score)
        passed = sum(score < AT_THE_LIMIT for score in scores)
        height, width = model.network.size
        text = [
            f"Placement: {model.placement}. {_PLACEMENTS[model.placement]}, at {height} x {width}.",
            f"The threshold passes {passed:,} of {len(scores):,} held-out training parts.",
        ]

        assert model.seen is not None
        dataset = test_set(model, dataset, (), None)
        dataset, records = read_test(
            dataset, lambda each: fingerprint(read_image(each, model.pixel_range))
        )
        dataset = without_seen(dataset, as_fingerprints(records), model.seen)
        dataset, results = TASK.test(model, dataset, None, progress)
        plots = {"held-out": score_chart({"held out": scores}, None)}
        return Trained(model, dataset, results, plots=plots, text=[*map(line, text), ""])


def _split(dataset: Dataset[Inspected], config: DefectConfig) -> Dataset[Inspected]:
    """Only good parts are divided. Faulty ones cannot be trained on, so every run tests them."""
    samples = dataset.train + dataset.test
    train, test = (
        [each for each in part if each.is_good] for part in (dataset.train, dataset.test)
    )
    if len(train + test if config.folds else train) < 2:
        raise InputError(f"in {dataset.root}, {_NO_GOOD_PARTS}")
    good = split(dataset.but(train=train, test=test), config, lambda sample: True)
    return good.but(test=good.test + [each for each in samples if not each.is_good])


class PartSurvey(Survey):
    def row(self, sample: Inspected) -> dict[str, Any]:
        mask = {"mask": f"{sample.root}/{sample.mask}"} if sample.mask else {}
        return super().row(sample) | mask

    def counts(self) -> dict[str, int]:
        trained_faults = sum(not each.is_good for each in self.dataset.train)
        return {
            "Masks of defects": sum(bool(each.mask) for each in self.samples),
            "Faulty parts outside a test part, which are only tested": trained_faults,
        }

    def obstacle(self) -> str | None:
        has_too_few = sum(each.is_good for each in self.dataset.train) < 2
        return f"{_NO_GOOD_PARTS.capitalize()}." if has_too_few else None

    def drawn(self, picture: Image.Image, sample: Inspected) -> Image.Image:
        """A defect is outlined from outside, so that it can still be seen."""
        mask = sample.read_mask()
        if mask is not None:
            inside = Image.fromarray(mask).convert("L")
            grown = inside.filter(ImageFilter.MaxFilter(5))
            picture.paste(drawing.class_colour(0), mask=ImageChops.subtract(grown, inside))
        return super().drawn(picture, sample)


TASK = Task(
    DefectConfig,
    DefectFinder,
    lambda *_: ("defects", {}),  # one config suits all data
    DefectTrainer,
    test_set,
    assess,
    PartSurvey,
    DefectGraph,
    work=lambda dataset, config: len(dataset.train) * _WORK_AN_IMAGE,
)
