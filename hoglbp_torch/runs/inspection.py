"""Show what training would read from a folder, without training."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Config
from hoglbp_torch.core.text import line, plain_text, table
from hoglbp_torch.data.dataset import PARTS, Dataset, Sample
from hoglbp_torch.data.images import read_image, to_pil
from hoglbp_torch.data.layout import Data, read_dataset
from hoglbp_torch.data.names import in_order
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.data.scaling import described, find_range
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.runs.gallery import Gallery
from hoglbp_torch.runs.tasks import read_config, task_of
from hoglbp_torch.task.survey import UNNAMED, Survey


@dataclass(repr=False)
class Inspection:
    """The outcome of `inspect`. Printing it gives the command's text.

    Attributes:
        dataset: as `read_dataset` gives it, but with a mask's objects as boxes.
        pixel_range: if the images have more than 8 bits, the range of those in `dataset.train`.
    """

    dataset: Dataset
    pixel_range: PixelRange | None
    _survey: Survey

    @property
    def rows(self) -> Iterator[dict[str, Any]]:
        """Each image that would be used, as `hoglbp inspect --json` prints it."""
        return (_row(sample) | self._survey.row(sample) for sample in self._survey.samples)

    @property
    def text(self) -> list[RenderableType]:
        dataset, survey = self.dataset, self._survey
        samples = survey.samples
        checked = [sample for sample in samples if sample.is_checked]
        parts = [part for part in (*PARTS, None) if any(each.part == part for each in checked)]
        columns = {
            part.title() if part else survey.unit: _class_counts(
                each for each in checked if each.part == part
            )
            for part in parts
        }
        if len(checked) < len(samples):
            columns["Unchecked"] = _class_counts(each for each in samples if not each.is_checked)
        details = survey.columns()
        rows = [
            [
                name or UNNAMED,
                *(f"{own[name]:,}" for own in columns.values()),
                *(own.get(name, "") for own in details.values()),
            ]
            for name in in_order(dataset.classes)
        ]
        header = ["Class", *columns, *details]
        text: list[RenderableType] = [line(f"{dataset.summary} They suit a {dataset.kind}.")]
        if rows:
            text += "", table(header, rows), ""
        if self.pixel_range:
            text.append(line(described(self.pixel_range)))
        return [*text, *map(line, _remarks(survey) + dataset.notes)]

    def __str__(self) -> str:
        return plain_text(self.text)

    def __repr__(self) -> str:
        return f"<Inspection of {self.dataset}>"


def inspect(
    data: Data,
    config: Config | str | Path | None = None,
    *,
    draw: str | Path | None = None,
    progress: Progress = silent,
) -> Inspection:
    """Do what `hoglbp inspect` does.

    Args:
        data: a folder, or a result of `read_dataset`.
        config: read the data as this config would. By default, the layout decides.
        draw: a folder in which to save each image with its labels drawn on.
    """
    chosen = config if config is None or isinstance(config, Config) else read_config(config)
    dataset = read_dataset(data, chosen.kind if chosen else None)
    survey = task_of(dataset.kind).survey(dataset)
    pixel_range = find_range(dataset.train, progress=progress)
    if draw:
        _save_drawings(Path(draw), survey, pixel_range, progress)
    return Inspection(survey.dataset, pixel_range, survey)


def _row(sample: Sample) -> dict[str, Any]:
    part = "val" if sample.part == "validation" else sample.part
    row: dict[str, Any] = {"image": os.fspath(sample), "part": part}
    if not sample.is_checked:
        row["checked"] = False
    return row


def _class_counts(samples: Iterable[Sample]) -> Counter[str]:
    return Counter(name for sample in samples for name in sample.names)


def _remarks(survey: Survey) -> list[str]:
    dataset = survey.dataset
    remarks = [f"{name}: {count:,}." for name, count in survey.counts().items() if count]
    unchecked = sum(not each.is_checked for each in dataset.train)
    checked = len(dataset.train) + len(dataset.test) - unchecked
    if unchecked:
        remarks.append(f"Checked images: {checked:,}. Model-labelled and unchecked: {unchecked:,}.")
    if obstacle := survey.obstacle():
        remarks.append(obstacle)
    elif not checked:
        remarks.append("No image can be scored until you correct or confirm its labels.")
    elif not dataset.test:
        remarks.append("There is no test part, so training holds some images out.")
    elif any(each.part == "validation" for each in dataset.train):
        remarks.append("The validation part is trained on, and the test part is scored.")
    return remarks


def _save_drawings(
    folder: Path, survey: Survey, pixel_range: PixelRange | None, progress: Progress
) -> None:
    samples = survey.samples
    gallery = Gallery(folder, [str(sample.path) for sample in samples])

    def save(index: int) -> None:
        picture = to_pil(read_image(samples[index], pixel_range))
        gallery.save(index, survey.drawn(picture, samples[index]))

    saved = read_ahead(save, range(len(samples)))
    for done, _ in enumerate(saved, start=1):
        progress("Drawing", done, len(samples))
    log.info(f"Saved {len(samples):,} drawings in {folder}.")
