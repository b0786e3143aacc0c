"""Many classes: accuracy, the classic pipelines beside their peers, and growth with the data."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import torch
from sklearn import cluster

from benchmarks.peer_pipelines import sift_grid
from benchmarks.timing import (
    ROOT,
    THREADS,
    duration,
    hoglbp,
    on_threads,
    once,
    print_table,
    python,
    seconds,
    versus,
)
from hoglbp_torch import Classifier, DenseSIFT, KMeans, read_config, read_image

_ORDERED = "--split", "ordered", "--test-share"
_TRIALS = [
    ("building-classic", "buildings", "five random halves", ("--repeats", 5)),
    ("building", "buildings", "five random halves", ("--test-share", 0.5, "--repeats", 5)),
    ("building", "buildings", "the last half", (*_ORDERED, 0.5)),
    ("identity-classic", "orl", "image 10", ()),
    ("identity", "orl", "image 10", (*_ORDERED, 0.1)),
    ("identity", "orl", "images 6 to 10", (*_ORDERED, 0.5)),
]


def run(data: Path) -> None:
    print_table("Many classes", ["Config", "Tested on", "Accuracy"], _accuracies(data))
    header = ["Pipeline", "Ours", "Peer", "Speed-up", "Our memory", "Peer's accuracy"]
    print_table("From files to accuracy, with start-up", header, _pipelines(data))
    print_table("Parts", ["Work", "Ours", "Peer", "Speed-up"], _parts(data))
    print_table(
        "`Classifier.fit` on more images", ["Config", "400", "4,000", "Growth"], _growth(data)
    )


def metrics_of(*options: object) -> list[dict]:
    """Train, and return each trial's metrics."""
    with tempfile.TemporaryDirectory() as folder:
        hoglbp("train", *options, "--out", folder)
        return [json.loads(file.read_text()) for file in Path(folder).rglob("metrics.json")]


def _accuracies(data: Path) -> Iterator[list]:
    for config, folder, tested, options in _TRIALS:
        values = [
            each["accuracy"]
            for each in metrics_of("--config", config, "--data", data / folder, *options)
        ]
        spread = f" ± {statistics.stdev(values):.1%}" if len(values) > 1 else ""
        yield [f"`{config}`", tested, f"{statistics.mean(values):.1%}{spread}"]


def _pipelines(data: Path) -> Iterator[list]:
    for config, folder, repeats in (
        ("building-classic", "buildings", 3),
        ("identity-classic", "orl", 1),
    ):
        ours = hoglbp("train", "--config", config, "--data", data / folder, repeats=3)
        peer = python(
            ROOT / "benchmarks/peer_pipelines.py", config, data / folder, THREADS, repeats=repeats
        )
        yield [
            f"`{config}`",
            *versus(ours.seconds, peer.seconds),
            f"{ours.gigabytes:.1f} GB",
            f"{float(peer.output):.1%}",
        ]


def _parts(data: Path) -> Iterator[list]:
    faces = torch.stack([*map(read_image, sorted(data.glob("orl/*/*.pgm"))[::6])])
    descriptors, grid = DenseSIFT()(faces), sift_grid(112, 92)
    assert len(grid) == descriptors[0, ..., 0].numel()
    peer = seconds(
        lambda: on_threads(lambda face: cv2.SIFT.create().compute(face, grid), faces[:, 0].numpy())
    )
    yield [
        f"Dense SIFT of {len(faces)} faces, OpenCV",
        *versus(seconds(lambda: DenseSIFT()(faces)), peer),
    ]

    vectors = descriptors.flatten(0, 2)
    elapsed, words = once(lambda: KMeans(128, 1000).fit(vectors))
    peer, fitted = once(lambda: cluster.KMeans(1000, random_state=0).fit(vectors.numpy()))
    excess = (vectors - words.centres[words(vectors)]).square().sum() / fitted.inertia_ - 1
    work = (
        f"1,000 words from {len(vectors):,} descriptors, scikit-learn (our inertia {excess:+.1%})"
    )
    yield [work, *versus(elapsed, peer)]


def _growth(data: Path) -> Iterator[list]:
    files = sorted(data.glob("buildings/*/*"))[:4000]
    images, labels = [*map(read_image, files)], [file.parent.name for file in files]
    for name in "building", "identity":
        model = Classifier(read_config(name), sorted(set(labels)))
        few, many = (
            once(lambda step=step, model=model: model.fit(images[::step], labels[::step]))[0]
            for step in (10, 1)
        )
        yield [f"`{name}`", duration(few), duration(many), f"{many / few:.1f}x"]
