"""`compat` beside the libraries that it stands in for, one image a call."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage import feature

from benchmarks.timing import print_table, seconds, versus
from hoglbp_torch import compat, read_dataset
from hoglbp_torch.core.boxes import iou
from hoglbp_torch.task.ranking import Curve, match

_SEARCH = {"winStride": (8, 8), "padding": (16, 16)}


def run(data: Path) -> None:
    scenes = read_dataset(data / "pedestrians").test
    photos = [cv2.imread(str(each.path)) for each in scenes]
    header = ["Call", "Image", "Ours", "Peer", "Speed-up"]
    print_table("`compat`", header, _speeds(photos[5]))

    print(f"\nWith OpenCV's template in both: {_agreement(photos)}.")
    theirs = cv2.HOGDescriptor.getDefaultPeopleDetector()
    templates = {"ours": compat.HOGDescriptor.getDefaultPeopleDetector(), "OpenCV's": theirs}
    rows = []
    for name, template in templates.items():
        curve = _curve(template, photos, [np.array(each.boxes) for each in scenes])
        rows.append(
            [name, f"{curve.average_precision():.3f}", f"{curve.log_average_miss_rate():.1%}"]
        )
    print_table(
        "The people templates on INRIA", ["Template", "Average precision", "Miss rate"], rows
    )


def _descriptors(template: NDArray) -> list:
    both = [compat.HOGDescriptor(), cv2.HOGDescriptor()]
    for each in both:
        each.setSVMDetector(template)
    return both


def _speeds(photo: NDArray) -> Iterator[list]:
    ours, theirs = _descriptors(cv2.HOGDescriptor.getDefaultPeopleDetector())
    calls = {
        "`hog`": (compat.hog, feature.hog, {}),
        "`hog`, float64 colour": (compat.hog, feature.hog, {"channel_axis": 2}),
        "`local_binary_pattern`, 8 points": (
            *(compat.local_binary_pattern, feature.local_binary_pattern),
            {"P": 8, "R": 1},
        ),
        "`local_binary_pattern`, 24, uniform": (
            *(compat.local_binary_pattern, feature.local_binary_pattern),
            {"P": 24, "R": 3, "method": "uniform"},
        ),
        "`compute`": (ours.compute, theirs.compute, {"winStride": (64, 128)}),
        "`compute`, every window": (ours.compute, theirs.compute, {}),
        "`detectMultiScale`": (ours.detectMultiScale, theirs.detectMultiScale, _SEARCH),
    }
    for name, (*functions, options) in calls.items():
        small = (160, 240) if "detect" in name or "every" in name else (64, 128)
        for size in small, *[(640, 480)] * ("detect" in name), (1280, 960):
            image = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
            if "float" in name:
                image = image / 255
            elif functions[1].__module__ and "skimage" in functions[1].__module__:
                image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            times = (seconds(partial(each, image, **options), 0.5) for each in functions)
            yield [name, "{}x{}".format(*size), *versus(*times)]


def _corners(boxes: NDArray) -> NDArray:
    boxes = np.reshape(boxes, (-1, 4)).astype(float)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _agreement(photos: list[NDArray]) -> str:
    both, same, total = _descriptors(cv2.HOGDescriptor.getDefaultPeopleDetector()), 0, 0
    for photo in photos:
        overlaps = iou(*(_corners(each.detectMultiScale(photo, **_SEARCH)[0]) for each in both))
        same, total = same + (overlaps >= 0.9).any(axis=0).sum(), total + max(overlaps.shape)
    return f"{same:,} of {total:,} boxes are the same"


def _curve(template: NDArray, photos: list[NDArray], truths: list[NDArray]) -> Curve:
    hog, scores, matches = _descriptors(template)[0], [], []
    for photo, truth in zip(photos, truths, strict=True):
        boxes, weights = hog.detectMultiScale(photo, **_SEARCH)
        order = np.argsort(np.negative(weights))
        windows = _corners(boxes)[order]
        people = windows + (windows[:, 3:] - windows[:, 1:2]) * [0, 1 / 8, 0, -1 / 8]
        scores.append(np.array(weights)[order])
        matches.append(match(people, truth, np.empty((0, 4)), 0.5, 0.41))
    return Curve.of(scores, matches, sum(map(len, truths)))
