"""`compat` beside the libraries that it stands in for, one image a call."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage import feature

from benchmarks.timing import print_table, seconds, versus
from hoglbp_torch import compat, read_dataset
from hoglbp_torch.core.boxes import iou
from hoglbp_torch.task.ranking import Curve, match

_SEARCH = {"winStride": (8, 8), "padding": (16, 16)}
_CROP, _SMALL, _MEDIUM, _LARGE = (64, 128), (160, 240), (640, 480), (1280, 960)
_PERSON_ASPECT = 0.41


class Call(NamedTuple):
    """One call of both libraries, and the images to time it on."""

    ours: Callable
    theirs: Callable
    prepare: Callable[[NDArray], NDArray]  # from a BGR image
    options: dict = {}
    sizes: tuple = (_CROP, _LARGE)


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
        precision, miss_rate = curve.average_precision(), curve.log_average_miss_rate()
        rows.append([name, f"{precision:.3f}", f"{miss_rate:.1%}"])
    header = ["Template", "Average precision", "Miss rate"]
    print_table("The people templates on INRIA", header, rows)


def _descriptors(template: NDArray) -> list:
    both = [compat.HOGDescriptor(), cv2.HOGDescriptor()]
    for each in both:
        each.setSVMDetector(template)
    return both


def _speeds(photo: NDArray) -> Iterator[list]:
    ours, theirs = _descriptors(cv2.HOGDescriptor.getDefaultPeopleDetector())
    grey = partial(cv2.cvtColor, code=cv2.COLOR_BGR2GRAY)
    hog = compat.hog, feature.hog
    lbp = compat.local_binary_pattern, feature.local_binary_pattern
    compute = ours.compute, theirs.compute
    detect = ours.detectMultiScale, theirs.detectMultiScale
    uniform = {"P": 24, "R": 3, "method": "uniform"}
    calls = {
        "`hog`": Call(*hog, grey),
        "`hog`, float64 colour": Call(*hog, lambda image: image / 255, {"channel_axis": 2}),
        "`local_binary_pattern`, 8 points": Call(*lbp, grey, {"P": 8, "R": 1}),
        "`local_binary_pattern`, 24, uniform": Call(*lbp, grey, uniform),
        "`compute`": Call(*compute, np.asarray, {"winStride": (64, 128)}),
        "`compute`, every window": Call(*compute, np.asarray, sizes=(_SMALL, _LARGE)),
        "`detectMultiScale`": Call(*detect, np.asarray, _SEARCH, (_SMALL, _MEDIUM, _LARGE)),
    }
    for name, call in calls.items():
        for width, height in call.sizes:
            image = call.prepare(cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA))
            our_time = seconds(partial(call.ours, image, **call.options), 0.5)
            their_time = seconds(partial(call.theirs, image, **call.options), 0.5)
            yield [name, f"{width}x{height}", *versus(our_time, their_time)]


def _corners(boxes: NDArray) -> NDArray:
    boxes = np.reshape(boxes, (-1, 4)).astype(float)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _agreement(photos: list[NDArray]) -> str:
    both = _descriptors(cv2.HOGDescriptor.getDefaultPeopleDetector())
    same = total = 0
    for photo in photos:
        overlaps = iou(*(_corners(each.detectMultiScale(photo, **_SEARCH)[0]) for each in both))
        same += (overlaps >= 0.9).any(axis=0).sum()
        total += max(overlaps.shape)
    return f"{same:,} of {total:,} boxes are the same"


def _curve(template: NDArray, photos: list[NDArray], truths: list[NDArray]) -> Curve:
    hog, _ = _descriptors(template)
    scores, matches = [], []
    for photo, truth in zip(photos, truths, strict=True):
        boxes, weights = hog.detectMultiScale(photo, **_SEARCH)
        order = np.argsort(np.negative(weights))
        windows = _corners(boxes)[order]
        heights = windows[:, 3:] - windows[:, 1:2]
        people = windows + heights * [0, 1 / 8, 0, -1 / 8]  # a window has a margin
        scores.append(np.array(weights)[order])
        matches.append(match(people, truth, np.empty((0, 4)), 0.5, _PERSON_ASPECT))
    return Curve.of(scores, matches, sum(map(len, truths)))
