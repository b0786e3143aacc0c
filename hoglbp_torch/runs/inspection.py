"""Show what training would read from a folder, without training."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Config
from hoglbp_torch.core.text import line, plain_text, table
from hoglbp_torch.data.advice import LABEL_PHOTOS
from hoglbp_torch.data.classes import Labelled
from hoglbp_torch.data.dataset import PARTS, Boxed, Dataset, Sample
from hoglbp_torch.data.images import read_image, to_pil
from hoglbp_torch.data.layout import Data, read_dataset
from hoglbp_torch.data.names import in_order
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.data.scaling import described, find_range
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.pictures import drawing
from hoglbp_torch.runs.gallery import Gallery
from hoglbp_torch.runs.tasks import read_config

_UNNAMED = "object"


@dataclass(repr=False)
class Inspection:
    """The outcome of `inspect`. Printing it gives the command's text.

    Attributes:
        dataset: as `read_dataset` gives it, but with a mask's objects as boxes.
        pixel_range: if the images have more than 8 bits, the range of those in `dataset.train`.
    """

    dataset: Dataset
    pixel_range: PixelRange | None = None

    @property
    def rows(self) -> Iterator[dict[str, Any]]:
        """Each image that would be used, as `hoglbp inspect --json` prints it."""
        return map(_row, self.dataset.train + self.dataset.test)

    @property
    def text(self) -> list[RenderableType]:
        dataset = self.dataset
        samples = dataset.train + dataset.test
        checked = [sample for sample in samples if sample.is_checked]
        parts = [part for part in (*PARTS, None) if any(each.part == part for each in checked)]
        unit = "Images" if dataset.kind == "classifier" else "Objects"
        columns = {
            part.title() if part else unit: _class_counts(
                each for each in checked if each.part == part
            )
            for part in parts
        }
        if len(checked) < len(samples):
            columns["Unchecked"] = _class_counts(each for each in samples if not each.is_checked)
        sizes = _box_sizes(samples)
        rows = [
            [
                name or _UNNAMED,
                *(f"{own[name]:,}" for own in columns.values()),
                *sizes.get(name, []),
            ]
            for name in in_order(dataset.classes)
        ]
        header = ["Class", *columns]
        if sizes:
            header += ["Smallest", "Median", "Largest"]
        text: list[RenderableType] = [line(f"{dataset.summary} They suit a {dataset.kind}.")]
        if rows:
            text += "", table(header, rows), ""
        if self.pixel_range:
            text.append(line(described(self.pixel_range)))
        return [*text, *map(line, _remarks(dataset) + dataset.notes)]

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
    if dataset.kind == "locator":
        from hoglbp_torch.locate.mask_classes import as_boxed

        dataset = as_boxed(dataset)
    pixel_range = find_range(dataset.train, progress=progress)
    if draw:
        _save_drawings(Path(draw), dataset, pixel_range, progress)
    return Inspection(dataset, pixel_range)


def _row(sample: Labelled | Boxed) -> dict[str, Any]:
    part = "val" if sample.part == "validation" else sample.part
    row: dict[str, Any] = {"image": os.fspath(sample), "part": part}
    if not sample.is_checked:
        row["checked"] = False
    if isinstance(sample, Labelled):
        return row | {"label": sample.label}
    row["boxes"] = sample.boxes
    row["labels"] = [name or _UNNAMED for name in sample.labels]
    if sample.ignored:
        row["ignored"] = sample.ignored
    if sample.is_crop:
        row["crop"] = True
    return row


def _class_counts(samples: Iterable[Sample]) -> Counter[str]:
    return Counter(name for sample in samples for name in sample.names)


def _box_sizes(samples: list[Labelled | Boxed]) -> dict[str, list[str]]:
    """For each class, the width and height of its smallest, middle and largest box."""
    boxes = defaultdict(list)
    for sample in samples:
        if isinstance(sample, Boxed):
            for corners, name in zip(sample.boxes, sample.labels, strict=True):
                boxes[name].append(corners)
    found = {}
    for name, own in boxes.items():
        sizes = box.sizes(np.array(own))
        chosen = sizes[np.argsort(sizes.prod(axis=1))[[0, len(sizes) // 2, -1]]]
        found[name] = [f"{width:.0f} x {height:.0f}" for width, height in chosen]
    return found


def _remarks(dataset: Dataset) -> list[str]:
    boxed = [each for each in dataset.train + dataset.test if isinstance(each, Boxed)]
    counts = {
        "Crops of the object": sum(each.is_crop for each in boxed),
        "Images of background": sum(not each.is_crop and not each.annotations for each in boxed),
        "Boxes that are neither object nor background": sum(len(each.ignored) for each in boxed),
    }
    remarks = [f"{name}: {count:,}." for name, count in counts.items() if count]
    unchecked = sum(not each.is_checked for each in dataset.train)
    checked = len(dataset.train) + len(dataset.test) - unchecked
    if unchecked:
        remarks.append(f"Checked images: {checked:,}. Model-labelled and unchecked: {unchecked:,}.")
    if dataset.kind == "classifier" and len(dataset.classes) < 2:
        remarks.append(f"One class is too few: {LABEL_PHOTOS}.")
    elif not checked:
        remarks.append("No image can be scored until you correct or confirm its labels.")
    elif not dataset.test:
        remarks.append("There is no test part, so training holds some images out.")
    elif any(each.part == "validation" for each in dataset.train):
        remarks.append("The validation part is trained on, and the test part is scored.")
    return remarks


def _save_drawings(
    folder: Path, dataset: Dataset, pixel_range: PixelRange | None, progress: Progress
) -> None:
    samples = dataset.train + dataset.test
    classes = in_order(dataset.classes)
    gallery = Gallery(folder, [str(sample.path) for sample in samples])

    def save(index: int) -> None:
        picture = to_pil(read_image(samples[index], pixel_range))
        gallery.save(index, _drawn(picture, samples[index], classes))

    saved = read_ahead(save, range(len(samples)))
    for done, _ in enumerate(saved, start=1):
        progress("Drawing", done, len(samples))
    log.info(f"Saved {len(samples):,} drawings in {folder}.")


def _drawn(picture: Image.Image, sample: Labelled | Boxed, classes: list[str]) -> Image.Image:
    if isinstance(sample, Labelled) or sample.is_crop:
        return drawing.captioned(picture, sample.names or ["a crop of the object"])
    tags = [drawing.shortened(name or _UNNAMED, 20) for name in sample.labels]
    colours = [drawing.class_colour(classes.index(name)) for name in sample.labels]
    tags += ["ignored"] * len(sample.ignored)
    colours += ["#9aa0a6"] * len(sample.ignored)  # grey
    corners = box.as_boxes(sample.boxes + sample.ignored).reshape(-1, 2, 2)
    boxes = np.sort(corners, axis=1).reshape(-1, 4)  # a box may be given the wrong way round
    drawing.draw_boxes(picture, boxes.tolist(), tags, colours)
    return picture
