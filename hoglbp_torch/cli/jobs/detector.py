"""The commands' work with a detector."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from hoglbp_torch import boxes as box
from hoglbp_torch.cli.console import say
from hoglbp_torch.cli.jobs import Job, Trained, Trainer
from hoglbp_torch.config import DetectorConfig, override
from hoglbp_torch.convert import to_pil
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import LazyFiles, read_image
from hoglbp_torch.data.scenes import Boxed, count_notes, read_scenes
from hoglbp_torch.errors import InputError
from hoglbp_torch.models.base import Result
from hoglbp_torch.models.detector import Detector
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, counted, silent
from hoglbp_torch.report import boxes as report
from hoglbp_torch.report import drawing
from hoglbp_torch.report.report import Report
from hoglbp_torch.report.tables import counted_noun
from hoglbp_torch.streams import read_ahead


class DetectorTrainer(Trainer):
    def __init__(
        self,
        root: Path,
        configs: Sequence[DetectorConfig],
        device: torch.device,
        backend: Backend,
        progress: Progress,
    ) -> None:
        config, self.device, self.backend = configs[0], device, backend
        dataset, self.label = read_scenes(root, config.label)
        if not config.use_scenes:
            scenes = {Path(sample.file).parent for sample in dataset.train if sample.boxes}
            dataset.train = [each for each in dataset.train if Path(each.file).parent not in scenes]
        self.dataset = dataset
        say(*dataset.notes)

    def train(self, config: DetectorConfig, progress: Progress) -> Trained:
        dataset = self.dataset.split(config, lambda each: (each.is_crop, bool(each.boxes)))
        dataset.test = _checked(dataset, dataset.test, config, progress)
        if not any(sample.boxes for sample in dataset.test):  # too few objects to spare any
            dataset.test = []
        scenes = [sample for sample in dataset.train if not sample.is_crop]
        crops = [sample for sample in dataset.train if sample.is_crop]
        say(
            *dataset.notes,
            f"Training on {sum(len(sample.boxes) for sample in scenes):,} boxes in {len(scenes):,} "
            f"scenes, and {len(crops):,} crops; testing on {len(dataset.test):,} images.",
        )
        if not scenes:
            say("With crops alone there is no real background: add negatives/ for a good detector.")
        model = Detector(override(config, {"label": self.label}), backend=self.backend)
        model.to(self.device).fit(
            LazyFiles([*map(dataset.path, scenes)]),
            [sample.boxes for sample in scenes],
            [sample.ignored for sample in scenes],
            LazyFiles([*map(dataset.path, crops)]),
            progress,
        )
        files = [sample.file for sample in scenes + crops]
        skipped = model.skipped_.items()
        say(
            *count_notes(
                {f"Boxes skipped as {fault}": [files[i] for i in where] for fault, where in skipped}
            )
        )
        smallest, threshold = model.config.smallest, model.config.threshold
        say(f"It finds objects from {smallest} pixels high, at scores from {threshold:.2f}.")
        results = list(
            counted(DetectorJob(model).test(dataset), len(dataset.test), "Testing", progress)
        )
        return Trained(
            model, dataset, results, pictures={"templates": report.template_picture(model)}
        )


def _checked(
    dataset: Dataset[Boxed], samples: list[Boxed], config: DetectorConfig, progress: Progress
) -> list[Boxed]:
    """Read each test image, give a crop its box, and drop true boxes that nothing could match."""
    sizes = read_ahead(lambda sample: read_image(dataset.path(sample)).shape[1:], samples, 4)
    checked, skipped = [], defaultdict(list)
    for sample, size in zip(
        samples, counted(sizes, len(samples), "Reading", progress), strict=True
    ):
        boxes = (
            box.central(size[0], size[1], config.crop_fill)
            if sample.is_crop
            else box.as_boxes(sample.boxes)
        )
        faults = box.faults(boxes, *size)
        ignored = sample.ignored + boxes[faults == "inverted"].tolist()
        checked.append(
            Boxed(sample.file, box.clipped(boxes[faults == ""], *size).tolist(), ignored)
        )
        for fault in faults[faults != ""]:
            skipped[f"Test boxes skipped as {fault}"].append(sample.file)
    dataset.notes += count_notes(skipped)
    return checked


class DetectorJob(Job):
    sample, trainer, test_threshold = Boxed, DetectorTrainer, 0.0
    model: Detector

    def read_data(self, root: Path, label: str) -> Dataset[Boxed]:
        dataset = read_scenes(root, label, preferred=self.model.config.label)[0]
        scored = dataset.test or dataset.train
        scored[:] = _checked(dataset, scored, self.model.config, silent)
        if not any(sample.boxes for sample in scored):
            raise InputError(f"the images in {root} have no boxes to score against")
        return dataset

    def assess(self, dataset: Dataset[Boxed], results: Sequence[Result]) -> Report:
        return report.assess(self.model, dataset, results)

    def as_json(self, result: Result) -> dict[str, Any]:
        return {
            "boxes": result["boxes"].double().round(decimals=2).tolist(),
            "scores": result["scores"].tolist(),
        }

    def as_text(self, result: Result) -> str:
        rows = self.as_table(result)[1][1:]
        return ", ".join(f"{corners} ({score})" for corners, score in rows) or "nothing found"

    def draw(self, image: Tensor, result: Result) -> Image.Image:
        picture = to_pil(image)
        for corners, score in zip(
            result["boxes"].flip(0).tolist(), result["scores"].flip(0), strict=True
        ):
            drawing.draw_box(picture, corners, f"{score:.2f}")
        return picture

    def as_table(self, result: Result) -> tuple[str, list[list[str]]]:
        pairs = zip(result["boxes"].round().int().tolist(), result["scores"].tolist(), strict=True)
        rows = [[str(corners), f"{score:.3f}"] for corners, score in pairs]
        return f"{counted_noun(len(rows), 'object')} found", [
            ["Box", "Score"],
            *rows,
        ] if rows else []

    def truth(self, sample: Boxed) -> str:
        return f"{counted_noun(len(sample.boxes), 'object')} marked"

    def explain(self, image: Tensor, result: Result) -> dict[str, dict[str, Image.Image]]:
        return {
            "Boxes": {"": self.draw(image, result)},
            "The edges that it looks for": {"": self._templates},
        }

    @cached_property
    def _templates(self) -> Image.Image:
        return report.template_picture(self.model)
