"""Train `getDefaultPeopleDetector`'s template: `python -m benchmarks.people_template DATA`.

This is Dalal and Triggs's recipe, on INRIA's training scenes: each person and their mirror image,
random windows of the scenes without people, and then rounds of the template's own mistakes.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

import hoglbp_torch as hl
from hoglbp_torch.compat.opencv import PEOPLE_TEMPLATE, HOGDescriptor
from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.dataset import Boxed
from hoglbp_torch.features.warp import Mipmap, box_maps, turned

_WINDOW = (128, 64)
_PERSON_HEIGHT = 96  # in that window
_VIEWS = 3  # of each person, and as many again mirrored
_ROUNDS = 2
_MISTAKES_IN_A_SCENE = 15
_C = 0.01
_BOLDNESS = 0.2  # is added to the bias; it gave the fewest misses on held-out training scenes
_LAYER = hl.HOG(preset="opencv")


def describe(sample: Boxed, windows: NDArray, mirrored: int = 0) -> torch.Tensor:
    maps = turned(box_maps(windows, _WINDOW), _WINDOW, np.full(len(windows), mirrored))
    return _LAYER(Mipmap(hl.read_image(sample)).windows(maps, _WINDOW))


def windows_of(centres: NDArray, heights: NDArray) -> NDArray:
    return box.around(centres, heights[:, None] * [0.5, 1])


def mistakes(sample: Boxed, hog: HOGDescriptor) -> NDArray:
    pixels = hl.read_image(sample).permute(1, 2, 0).numpy()
    boxes, weights = hog.detectMultiScale(pixels, -0.8, scale=1.2, groupThreshold=0)
    worst = np.reshape(boxes, (-1, 4))[np.argsort(np.negative(weights))[:_MISTAKES_IN_A_SCENE]]
    return np.hstack([worst[:, :2], worst[:, :2] + worst[:, 2:]]).astype(float)


def train(samples: list[Boxed]) -> NDArray:
    rng = np.random.default_rng(0)
    empty = [sample for sample in samples if not sample.boxes]
    positives, negatives = [], []
    for sample in samples:
        if sample.boxes:
            people = np.array(sample.boxes)
            heights = box.sizes(people)[:, 1]
            windows = windows_of(box.centres(people), heights * _WINDOW[0] / _PERSON_HEIGHT)
            for mirrored in (0, 1) * _VIEWS:
                # A view is as far off as the search's steps may leave a window.
                shifts = rng.uniform(-1, 1, (len(people), 2)) * heights[:, None] / 40
                positives.append(describe(sample, windows + np.tile(shifts, 2), mirrored))
        else:
            height, width = hl.read_image(sample).shape[1:]
            centres = rng.uniform(0.2, 0.8, (10, 2)) * [width, height]
            negatives.append(describe(sample, windows_of(centres, rng.uniform(128, 200, 10))))

    hog = HOGDescriptor()
    for rounds_done in range(_ROUNDS + 1):
        if rounds_done > 0:
            negatives += [describe(sample, mistakes(sample, hog)) for sample in empty]
        vectors = torch.cat(positives + negatives)
        labels = torch.arange(len(vectors)) < sum(map(len, positives))
        mean = vectors.mean(dim=0)  # centred, so that the bias is not held back
        svm = hl.LinearSVM(vectors.shape[1], C=_C).fit(vectors - mean, labels)
        hog.setSVMDetector(torch.cat([svm.weight[0], svm.bias - svm.weight @ mean]).numpy())
    hog.svmDetector[-1] += _BOLDNESS
    return hog.svmDetector


if __name__ == "__main__":
    np.save(PEOPLE_TEMPLATE, train(hl.read_dataset(Path(sys.argv[1], "pedestrians")).train))
