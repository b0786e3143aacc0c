"""The `defects` config on `bottles` and `tiles`, beside PatchCore and PaDiM on a ResNet-18."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

import hoglbp_torch as hl
from benchmarks.anomaly_peers import PaDiM, PatchCore, smoothed
from benchmarks.timing import THREADS, duration, print_table
from hoglbp_torch.defects.alignment import shifted
from hoglbp_torch.defects.defect_scoring import auroc, image_auroc
from hoglbp_torch.features.resize import resize

_LEVELS = 10_000
_CHANGES: dict[str, Callable[[Tensor], Tensor]] = {
    "As taken": lambda image: image,
    "0.75 times as bright": lambda image: (image * 0.75).round().byte(),
    "1.25 times as bright": lambda image: (image * 1.25).round().clamp(max=255).byte(),
    "Moved 6 pixels across and 4 down": lambda image: shifted(image[None], torch.tensor([[4, 6]]))[
        0
    ],
}


class Ours:
    def fit(self, images: Sequence[Tensor]) -> Self:
        self.model = hl.DefectFinder().fit(images)
        return self

    def __call__(self, image: Tensor) -> tuple[float, Tensor]:
        [result] = self.model([image])
        return result["score"], result["map"]


def _timed(work: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    """One thread is timed by its CPU time, which other programs do not disturb."""
    clock = time.process_time if THREADS == 1 else time.perf_counter
    start = clock()
    result = work(*arguments)
    return clock() - start, result


def _pixel_auroc(maps: Sequence[Tensor], samples: Sequence[Any], images: Sequence[Tensor]) -> Any:
    counts = np.zeros(2 * _LEVELS)
    top = max(float(each.max()) for each in maps)
    for scores, sample, image in zip(maps, samples, images, strict=True):
        scores = resize(scores[None], (image.shape[1], image.shape[2]))[0]
        levels = (scores * ((_LEVELS - 1) / top)).long().numpy()
        if sample.mask:
            levels += _LEVELS * sample.read_mask()
        counts += np.bincount(levels.ravel(), minlength=2 * _LEVELS)
    return auroc(*counts.reshape(2, -1))


def _compare(name: str, dataset: hl.Dataset, ours: Ours) -> Iterator[list[str]]:
    train, test = ([*map(hl.read_image, part)] for part in (dataset.train, dataset.test))
    is_faulty = np.array([not sample.is_good for sample in dataset.test])
    for title, method in ("`defects`", ours), ("PatchCore", PatchCore()), ("PaDiM", PaDiM()):
        method.fit(train[:20])(train[0])  # loads the kernels and the weights
        training, _ = _timed(method.fit, train)
        times, answers = zip(*(_timed(method, image) for image in test), strict=True)
        scores, maps = zip(*answers, strict=True)
        if method is not ours:
            maps = tuple(map(smoothed, maps))
        figures = image_auroc(np.array(scores), is_faulty), _pixel_auroc(maps, dataset.test, test)
        seconds = training, float(np.median(times))
        yield [f"`{name}`", title, *(f"{each:.3f}" for each in figures), *map(duration, seconds)]


def _verdicts(name: str, dataset: hl.Dataset, model: hl.DefectFinder) -> Iterator[list[str]]:
    images = [*map(hl.read_image, dataset.test)]
    is_good = np.array([sample.is_good for sample in dataset.test])
    for title, change in _CHANGES.items():
        passes = np.array([each["label"] == "good" for each in model.stream(map(change, images))])
        passed = f"{passes[is_good].sum()} of {is_good.sum()}"
        yield [f"`{name}`", title, passed, f"{(~passes[~is_good]).sum()} of {(~is_good).sum()}"]


def run(data: Path) -> None:
    compared, verdicts = [], []
    for name in "bottles", "tiles":
        dataset, ours = hl.read_dataset(data / name), Ours()
        compared += _compare(name, dataset, ours)
        verdicts += _verdicts(name, dataset, ours.model)
    header = ["Data", "Method", "Image AUROC", "Pixel AUROC", "Training", "One part"]
    print_table("Defects", header, compared)
    header = ["Data", "Test images", "Good parts passed", "Faulty parts caught"]
    print_table("Verdicts at the default threshold", header, verdicts)
