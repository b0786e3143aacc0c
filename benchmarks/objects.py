"""Detectors trained on a user's own objects: accuracy, counts, time and memory."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import hoglbp_torch as hl
from benchmarks.timing import ROOT, duration, once, print_table, python
from hoglbp_torch.data.dataset import Boxed

_FIT_ON_COPIES = """
import sys, numpy, hoglbp_torch as hl
folder, scenes = sys.argv[1], int(sys.argv[2])
boxes = numpy.load(f"{folder}/boxes.npy")
model = hl.Detector(hl.read_config("detector", {"network.steps": 100}))
model.fit([f"{folder}/{number}.jpg" for number in range(scenes)], [boxes] * scenes)
"""


def run(data: Path) -> None:
    header = ["Data", "Mean AP", "COCO's AP", "Found of true", "`train`", "Memory"]
    print_table("Your own objects", header, _whole_sets(data))
    header = ["Data", "Input", "Mean AP", "Found of true", "`fit`"]
    print_table("What the fixed features buy", header, _few_and_pixels(data))
    print_table("Memory in training", ["Scenes", "Boxes in each", "Memory"], _memories())


def listed(data: Path, name: str) -> hl.Dataset:
    """A data set that is not trained on its validation part. Chess is tested on that too."""
    dataset = hl.read_dataset(data / name)
    if name == "blood":
        stems = (data / "blood/ImageSets/Main/train.txt").read_text().split()
        return dataset.but(train=[each for each in dataset.train if each.path.stem in stems])
    train = [each for each in dataset.train if each.file.startswith("train/")]
    others = [each for each in dataset.train if not each.file.startswith("train/")]
    return dataset.but(train=train, test=others + dataset.test)


def with_twenty_boxes(samples: Sequence[Boxed]) -> list[Boxed]:
    """The first scenes with objects, until they hold twenty."""
    scenes = [sample for sample in samples if sample.boxes]
    return scenes[: np.searchsorted(np.cumsum([len(scene.boxes) for scene in scenes]), 20) + 1]


def _counts(metrics: dict) -> str:
    counts = metrics["counts"]
    if len(counts) > 3:
        found, true = (sum(each[key] for each in counts.values()) for key in ("found", "true"))
        worst = max(counts.values(), key=lambda each: abs(each["found"] - each["true"]))
        return f"{found} of {true}; the worst class {worst['found']} of {worst['true']}"
    return ", ".join(f"{name} {each['found']} of {each['true']}" for name, each in counts.items())


_TRAIN_LISTED = """
import sys, pathlib, hoglbp_torch as hl
sys.path.append(sys.argv[1])
from benchmarks.objects import listed
hl.train(listed(pathlib.Path(sys.argv[2]), sys.argv[3]), out=sys.argv[4])
"""


def _whole_sets(data: Path) -> Iterator[list]:
    for name in "blood", "chess":
        with tempfile.TemporaryDirectory() as folder:
            done = python("-c", _TRAIN_LISTED, ROOT, data, name, folder)
            metrics = json.loads(Path(folder, "metrics.json").read_text())
        precisions = [
            f"{metrics[key]:.3f}" for key in ("average_precision", "coco_average_precision")
        ]
        costs = duration(done.seconds), f"{done.gigabytes:.1f} GB"
        yield [f"`{name}`", *precisions, _counts(metrics), *costs]


def _few_and_pixels(data: Path) -> Iterator[list]:
    blood = listed(data, "blood")
    chess = listed(data, "chess")
    faces = hl.read_dataset(data / "faces")
    yield from _trials("`faces`, 20 boxes", faces, with_twenty_boxes(faces.train), iou=0.3)
    yield from _trials("`chess`, 20 photos", chess, chess.train[:20])
    yield from _trials("`chess`, all", chess, chess.train, inputs=["pixels"])
    yield from _trials("`blood`, 40 photos", blood, blood.train[:40], inputs=["hog"])


def _trials(
    name: str,
    dataset: hl.Dataset,
    samples: Sequence[Boxed],
    inputs: Sequence[str] = ("hog", "pixels"),
    iou: float = 0.5,
) -> Iterator[list]:
    """Train on some samples with each kind of input, and score on the data set's test part."""
    for features in inputs:
        settings = {"network.features": features, "scoring.iou": iou}
        elapsed, model = once(
            partial(hl.Detector(hl.read_config("detector", settings)).fit, samples)
        )
        metrics = hl.evaluate(model, dataset).metrics
        precision = f"{metrics['average_precision']:.3f}"
        yield [name, features, precision, _counts(metrics), duration(elapsed)]


def _memories() -> Iterator[list]:
    """Drawn scenes of 800 x 640 pixels."""
    for scenes, count in (100, 10), (100, 500), (1000, 10), (10_000, 10):
        corners = np.array([(x, y) for y in range(0, 640, 32) for x in range(0, 800, 32)])
        corners = corners[:: len(corners) // count] + 4
        boxes = np.hstack([corners, corners + 24])
        picture = Image.new("RGB", (800, 640), "grey")
        for box in boxes.tolist():
            ImageDraw.Draw(picture).ellipse(box, "red")
        with tempfile.TemporaryDirectory() as folder:
            picture.save(f"{folder}/scene.jpg")
            np.save(f"{folder}/boxes.npy", boxes)
            for number in range(scenes):
                Path(folder, f"{number}.jpg").symlink_to("scene.jpg")
            done = python("-c", _FIT_ON_COPIES, folder, scenes)
        yield [f"{scenes:,}", count, f"{done.gigabytes:.2f} GB"]
