"""The commands' work with a colour locator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from hoglbp_torch.cli.console import say
from hoglbp_torch.cli.jobs import Job, Trained, Trainer
from hoglbp_torch.config import LocatorConfig
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import LazyFiles, read_image
from hoglbp_torch.data.masks import Masked, read_mask, read_masked
from hoglbp_torch.errors import InputError
from hoglbp_torch.models.base import Result
from hoglbp_torch.models.locator.model import Locator, check_colour
from hoglbp_torch.models.locator.training import check_example
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, counted, silent
from hoglbp_torch.report import colours
from hoglbp_torch.report.report import Report
from hoglbp_torch.report.tables import counted_noun
from hoglbp_torch.streams import read_ahead


def _read_checked(root: Path, progress: Progress) -> Dataset[Masked]:
    dataset = read_masked(root)

    def check(sample: Masked) -> None:
        image, mask = read_image(root / sample.file), read_mask(root / sample.mask)
        try:
            check_example(image, mask, sample.distances)
        except InputError as error:
            raise InputError(f"{root / sample.file} and {sample.mask}: {error}") from None

    samples = dataset.train + dataset.test
    list(counted(read_ahead(check, samples), len(samples), "Checking", progress))
    return dataset


class LocatorTrainer(Trainer):
    def __init__(
        self,
        root: Path,
        configs: Sequence[LocatorConfig],
        device: torch.device,
        backend: Backend,
        progress: Progress,
    ) -> None:
        self.dataset, self.device, self.backend = _read_checked(root, progress), device, backend

    def train(self, config: LocatorConfig, progress: Progress) -> Trained:
        dataset = self.dataset.split(config, lambda sample: bool(sample.distances))
        say(
            *dataset.notes,
            f"{len(dataset.train):,} training and {len(dataset.test):,} test photos.",
        )
        model = Locator(config, backend=self.backend).to(self.device)
        model.fit(
            LazyFiles([*map(dataset.path, dataset.train)]),
            LazyFiles([Path(dataset.root, sample.mask) for sample in dataset.train], read_mask),
            [sample.distances for sample in dataset.train],
            progress,
        )
        pictures = colours.class_charts(model)
        if model.camera:
            pictures["depth"] = colours.depth_chart(model)
        else:
            say("There is no distances.csv, so this model gives no depths.")
        return Trained(model, dataset, list(LocatorJob(model).test(dataset)), pictures=pictures)


class LocatorJob(Job):
    sample, trainer = Masked, LocatorTrainer
    model: Locator

    def read_data(self, root: Path, label: str) -> Dataset[Masked]:
        return _read_checked(root, silent)

    def prepare(self, image: Tensor) -> Tensor:
        return check_colour(image)

    def assess(self, dataset: Dataset[Masked], results: Sequence[Result]) -> Report:
        return colours.assess(self.model, dataset, results)

    def as_json(self, result: Result) -> dict[str, Any]:
        lists = {key: values.double().round(decimals=4).tolist() for key, values in result.items()}
        return lists if self.model.camera else lists | {"depths": None}

    def as_table(self, result: Result) -> tuple[str, list[list[str]]]:
        found = zip(*(each.tolist() for each in result.values()), strict=True)
        rows = [
            [str([*map(round, corners)]), f"{score:.3f}", f"({x:.0f}, {y:.0f})", f"{depth:.2f} m"]
            for corners, score, (x, y), depth in found
        ]
        table = [
            row[: 4 if self.model.camera else 3]
            for row in (["Box", "Score", "Centroid", "Distance"], *rows)
        ]
        return f"{counted_noun(len(rows), 'object')} found", table if rows else []

    def as_text(self, result: Result) -> str:
        rows = self.as_table(result)[1][1:]
        found = (
            ", ".join([f"{box} ({score})", f"centroid {xy}", *depth])
            for box, score, xy, *depth in rows
        )
        return "; ".join(found) or "nothing found"

    def truth(self, sample: Masked) -> str:
        depths = " and ".join(f"{depth:g} m" for depth in sample.distances or [])
        return f"measured at {depths}" if depths else "judged by its mask"

    def explain(self, image: Tensor, result: Result) -> dict[str, dict[str, Image.Image]]:
        return {"Only the object's colour is left in colour": {"": self.draw(image, result)}}

    def draw(self, image: Tensor, result: Result) -> Image.Image:
        return colours.draw_located(self.model, image, result)
