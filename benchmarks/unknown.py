"""How many unrelated photos `auto` calls unknown, and how much accuracy that costs."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

import hoglbp_torch as hl
from benchmarks.timing import print_table

_UNRELATED = {
    "pedestrians/test/images": 100,
    "faces/test/images": 100,
    "buildings": 100,
    "barrels/test/images": 10,
    "chess/test/images": 20,
    "blood/JPEGImages": 20,
}
# A set, its classes or how many to draw, and the training images of each. None stands for all.
_JOBS: list[tuple[str, list[str] | int | None, int | None]] = [
    *((name, None, None) for name in ("signs", "clothes", "textures", "people")),
    ("clothes", ["sandal", "sneaker"], None),
    *(("signs", classes, None) for classes in (2, 3, 20)),
    *(("textures", classes, None) for classes in (2, 6)),
    *(("orl", classes, each) for classes, each in ((2, 5), (4, 3), (10, 5), (2, 1), (10, 1))),
    *((name, 5, 1) for name in ("signs", "clothes", "textures")),
]


def run(data: Path) -> None:
    header = ["Data", "Classes", "Images", "Accuracy", "Naming all", "Unrelated photos refused"]
    print_table("Unknown images", header, _rows(data))


def _unrelated(data: Path) -> list[Tensor]:
    rng, images = random.Random(1), []
    for folder, count in _UNRELATED.items():
        files = sorted(file for file in (data / folder).rglob("*.*") if file.suffix != ".db")
        images += map(hl.read_image, rng.sample(files, count))
    return images


def _parts(data: Path, name: str, classes: list[str] | int | None, each: int | None) -> list[list]:
    """A set without a test part is tested on its other images."""
    dataset = hl.read_dataset(data / name)
    if isinstance(classes, int):
        classes = random.Random(classes).sample(dataset.classes, classes)
    train, test = [], []
    for label in classes or dataset.classes:
        own = [sample for sample in dataset.train if sample.label == label]
        train += own[:each]
        test += [sample for sample in dataset.test if sample.label == label] or own[each:]
    return [train, test]


def _rows(data: Path) -> Iterator[list]:
    unrelated = _unrelated(data)
    for name, classes, each in _JOBS:
        train, test = _parts(data, name, classes, each)
        model = hl.Classifier().fit(train)
        pairs = list(zip(model(test), test, strict=True))
        accuracy = np.mean([result["label"] == sample.label for result, sample in pairs])
        naming_all = np.mean([result.ranking[0][0] == sample.label for result, sample in pairs])
        refused = np.mean([result["label"] == "unknown" for result in model(unrelated)])
        shares = [f"{share:.1%}" for share in (accuracy, naming_all, refused)]
        yield [f"`{name}`", len(model.classes), f"{len(train):,}", *shares]
