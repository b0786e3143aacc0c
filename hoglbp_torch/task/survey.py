"""What `inspect` shows of a task's data."""

from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image

from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.dataset import Boxed, Dataset
from hoglbp_torch.data.names import in_order
from hoglbp_torch.pictures import drawing

UNNAMED = "object"  # the class of a box in a format without classes
_GREY = "#9aa0a6"


class Survey:
    """Describes a data set in which each image has one label. Other data needs a subclass."""

    unit = "Images"  # what the table of classes counts

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.samples = dataset.train + dataset.test

    def row(self, sample: Any) -> dict[str, Any]:
        """A sample's true answer, as plain JSON values."""
        return {"label": sample.label}

    def columns(self) -> dict[str, dict[str, str]]:
        """Any further columns of the table of classes: under each title, each class's cell."""
        return {}

    def counts(self) -> dict[str, int]:
        """How many there are of other things that a user should know of."""
        return {}

    def obstacle(self) -> str | None:
        """Why no model can be trained on this data, if none can."""
        return None

    def drawn(self, picture: Image.Image, sample: Any) -> Image.Image:
        """A sample's picture with its true answer. The picture itself may be drawn on."""
        return drawing.captioned(picture, sample.names)


class BoxSurvey(Survey):
    """Describes scenes with true boxes."""

    unit = "Objects"

    def __init__(self, dataset: Dataset[Boxed]) -> None:
        super().__init__(dataset)
        self.classes = in_order(dataset.classes)

    def row(self, sample: Boxed) -> dict[str, Any]:
        row: dict[str, Any] = {"boxes": sample.boxes}
        row["labels"] = [name or UNNAMED for name in sample.labels]
        if sample.ignored:
            row["ignored"] = sample.ignored
        if sample.is_crop:
            row["crop"] = True
        return row

    def columns(self) -> dict[str, dict[str, str]]:
        """For each class, the width and height of its smallest, middle and largest box."""
        boxes = defaultdict(list)
        for sample in self.samples:
            for corners, name in zip(sample.boxes, sample.labels, strict=True):
                boxes[name].append(corners)
        columns: dict[str, dict[str, str]] = defaultdict(dict)
        for name, own in boxes.items():
            sizes = box.sizes(np.array(own))
            sizes = sizes[np.argsort(sizes.prod(axis=1))]
            for title, rank in ("Smallest", 0), ("Median", len(sizes) // 2), ("Largest", -1):
                width, height = sizes[rank]
                columns[title][name] = f"{width:.0f} x {height:.0f}"
        return columns

    def counts(self) -> dict[str, int]:
        scenes = [each for each in self.samples if not each.is_crop]
        ignored = sum(len(each.ignored) for each in self.samples)
        return {
            "Crops of the object": len(self.samples) - len(scenes),
            "Images of background": sum(not each.annotations for each in scenes),
            "Boxes that are neither object nor background": ignored,
        }

    def drawn(self, picture: Image.Image, sample: Boxed) -> Image.Image:
        if sample.is_crop:
            return drawing.captioned(picture, sample.names or ["a crop of the object"])
        tags = [drawing.shortened(name or UNNAMED, 20) for name in sample.labels]
        colours = [drawing.class_colour(self.classes.index(name)) for name in sample.labels]
        tags += ["ignored"] * len(sample.ignored)
        colours += [_GREY] * len(sample.ignored)
        corners = box.as_boxes(sample.boxes + sample.ignored).reshape(-1, 2, 2)
        boxes = np.sort(corners, axis=1).reshape(-1, 4)  # a box may be given the wrong way round
        drawing.draw_boxes(picture, boxes.tolist(), tags, colours)
        return picture
