"""The `auto` config on every set of classes, beside a frozen ResNet-18."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models import resnet18

import hoglbp_torch as hl
from benchmarks.timing import duration, once, print_table, python, seconds

Part = tuple[list[Tensor], list[str]]

_FASHION = Path("/usr/share/datasets/fashion-mnist")  # where Debian's package puts it
_FIT_FASHION = """
import gzip, sys, time, numpy, torch, hoglbp_torch as hl
def read(name, header):
    content = gzip.open(f"{sys.argv[1]}/{name}-ubyte.gz").read()
    return torch.tensor(numpy.frombuffer(content, "u1", offset=header))
def part(name, count):
    images = read(f"{name}-images-idx3", 16).view(-1, 1, 28, 28)
    return images[:count], read(f"{name}-labels-idx1", 8)[:count]
train, (images, labels) = part("train", int(sys.argv[2])), part("t10k", None)
start = time.perf_counter()
model = hl.Classifier().fit(*train)
elapsed = time.perf_counter() - start
print(elapsed, numpy.mean([each["label"] for each in model(images)] == labels.numpy()))
"""


def run(data: Path) -> None:
    header = ["Data", "Accuracy", "`fit`", "Of ResNet", "An image", "Of ResNet", "Model"]
    print_table("With no options", header, _sets(data))
    header = ["Threshold", "Known faces named", "Strangers refused"]
    print_table("Strangers under a threshold", header, _open(data))
    print_table("More images and classes", ["Data", "`fit`", "Accuracy", "Memory"], _scale())


def _read(samples: list) -> Part:
    return [hl.read_image(each.path) for each in samples], [each.label for each in samples]


def _accuracy(results: list, labels: list) -> float:
    return float(np.mean(np.array([result["label"] for result in results]) == labels))


def _by_class(samples: list) -> list[list]:
    classes = defaultdict(list)
    for each in samples:
        classes[each.label].append(each)
    return list(classes.values())


def _halves(classes: list[list]) -> tuple[list, list]:
    return (
        [each for own in classes for each in own[: len(own) // 2]],
        [each for own in classes for each in own[len(own) // 2 :]],
    )


def _splits(data: Path) -> Iterator[tuple[str, list, list]]:
    for name in "signs", "clothes", "textures", "people":
        dataset = hl.read_dataset(data / name)
        yield f"`{name}`", dataset.train, dataset.test
    humans, others = sorted(_by_class(dataset.train), key=lambda own: own[0].label)
    generator = np.random.default_rng(0)
    few = [
        own[index]
        for own, count in ((humans, 25), (others, 475))
        for index in generator.choice(len(own), count, replace=False)
    ]
    yield "`people`, from 25 and 475", few, dataset.test
    for name in "buildings", "orl":
        yield f"`{name}`, ordered halves", *_halves(_by_class(hl.read_dataset(data / name).train))


def _resnet(images: list[Tensor]) -> float:
    """Seconds for an image. The weights do not change that, so they are not loaded."""
    network = resnet18().eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def work() -> None:
        batch = [functional.interpolate(each[None] / 255, 224, mode="bilinear") for each in images]
        colour = torch.cat([each.expand(1, 3, -1, -1) for each in batch])
        network(colour.contiguous(memory_format=torch.channels_last))

    return seconds(work, 0) / len(images)


def _sets(data: Path) -> Iterator[list]:
    hl.Classifier().fit(hl.read_dataset(data / "course").train)  # start-up
    for name, *parts in _splits(data):
        train, (images, labels) = map(_read, parts)
        fitting, model = once(partial(hl.Classifier().fit, *train))
        predicting, answers = once(partial(model.predict, images))
        peer, each = _resnet(images[:16]), predicting / len(images)
        with tempfile.TemporaryDirectory() as folder:
            hl.save(model, file := Path(folder, "model.safetensors"))
            megabytes = file.stat().st_size / 1e6
        yield [
            name,
            f"{_accuracy(answers, labels):.1%}",
            duration(fitting),
            f"{peer * len(train[0]) / fitting:.1f}x",
            duration(each),
            f"{peer / each:.0f}x",
            f"{megabytes:.1f} MB",
        ]


def _open(data: Path) -> Iterator[list]:
    people = _by_class(hl.read_dataset(data / "orl").train)
    train, test = _halves(people[:30])
    model = hl.Classifier().fit(train)
    known, strangers = model(test), model([each for own in people[30:] for each in own])
    pairs = zip(known, test, strict=True)
    right = np.array([result["score"] * (result["label"] == each.label) for result, each in pairs])
    scores = np.array([result["score"] for result in strangers])
    for name, least in (
        ("at which 95% are named", np.quantile(right, 0.05, method="lower")),
        ("that training suggests", model.suggested_threshold),
    ):
        yield [name, f"{np.mean(right >= least):.1%}", f"{np.mean(scores < least):.0%}"]


def _scale() -> Iterator[list]:
    generator = torch.Generator().manual_seed(0)
    for classes in 100, 1000:
        patterns = torch.rand(classes, 1, 8, 8, generator=generator).repeat(4, 1, 1, 1)
        images = functional.interpolate(patterns, 32, mode="bilinear")
        images = (images + 0.2 * torch.randn(images.shape, generator=generator)).clamp(0, 1)
        labels = list(range(classes)) * 4
        elapsed, model = once(partial(hl.Classifier().fit, images[classes:], labels[classes:]))
        accuracy = _accuracy(model(images[:classes]), labels[:classes])
        yield [f"{classes:,} noisy patterns, 3 of each", duration(elapsed), f"{accuracy:.1%}", ""]
    for count in (10_000, 60_000) if _FASHION.is_dir() else ():
        done = python("-c", _FIT_FASHION, _FASHION, count)
        elapsed, accuracy = map(float, done.output.split())
        memory = f"{done.gigabytes:.1f} GB"
        yield [f"Fashion-MNIST, {count:,}", duration(elapsed), f"{accuracy:.1%}", memory]
