"""The detectors against deep and classical peers, on the same decoded images."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import cv2
import dlib
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmarks.deep_peers import YOLOX, Found, YuNet
from benchmarks.objects import with_twenty_boxes
from benchmarks.timing import THREADS, duration, once, print_table, python, seconds
from hoglbp_torch import Detector, load, read_dataset, read_image
from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.dataset import Boxed
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.kernels.suppression_kernels import suppress
from hoglbp_torch.task.ranking import Curve, match

HEADER = ["Detector", "Average precision", "Miss rate", "Time for an image", "Of ours"]
PEOPLE, FACES = {"iou": 0.5, "aspect": 0.41}, {"iou": 0.3}


class Scene(NamedTuple):
    image: Tensor
    array: NDArray  # the same pixels, as the peers take them
    boxes: NDArray


def run(data: Path) -> None:
    people = decoded(read_dataset(data / "pedestrians").test)
    faces = decoded(read_dataset(data / "faces").test)
    yolox = YOLOX(data / "peers/yolox-nano.onnx")
    yunet = YuNet(data / "peers/yunet.onnx")
    rivals = {
        # INRIA marks hardly anyone smaller, so such people count as false alarms.
        "`pedestrian --smallest 84`": ours(load("pedestrian").search(smallest=84)),
        "`pedestrian`": ours(load("pedestrian")),
        "YOLOX-nano": _each(lambda scene: yolox(scene.array)),
        "OpenCV HOG": _each(_opencv_people),
    }
    print_table("INRIA, 288 scenes", HEADER, compare(rivals, people, PEOPLE))
    rivals = {
        "`face`": ours(load("face")),
        "YuNet": _each(lambda scene: yunet(scene.array)),
        "OpenCV Haar": _each(_haar),
        "dlib": dlib_faces,
    }
    print_table("CMU+MIT, 130 scenes", HEADER, compare(rivals, faces, FACES))
    header = ["Object", "Trainer", "Training time", "Average precision", "Miss rate"]
    rows = [
        *_twenty_boxes(data / "pedestrians", people, PEOPLE),
        *_twenty_boxes(data / "faces", faces, FACES),
    ]
    print_table("Trained on twenty boxes", header, rows)
    print_table("Large photos", ["Model", "Megapixels", "Time", "Memory"], _large_photos(people))


def decoded(samples: Sequence[Boxed]) -> list[Scene]:
    scenes = []
    for sample in samples:
        image = read_image(sample)
        array = image.permute(1, 2, 0).squeeze(2).contiguous().numpy()
        scenes.append(Scene(image, array, box.as_boxes(sample.boxes)))
    return scenes


def compare(detectors: dict[str, Callable], scenes: list[Scene], protocol: dict) -> Iterator[list]:
    times = []
    for name, detect in detectors.items():
        detect(scenes[:4])
        elapsed, found = once(partial(detect, scenes))
        if elapsed < 3:
            elapsed = seconds(partial(detect, scenes), budget=3)
        time.sleep(0.3)  # idle threads spin for a while, which would slow the next one
        times.append(elapsed)
        timing = duration(elapsed / len(scenes)), f"{elapsed / times[0]:.1f}x"
        yield [name, *_scores(found, scenes, protocol), *timing]


def _scores(found: Sequence[Found], scenes: Sequence[Scene], protocol: dict) -> list[str]:
    scores, matches = [], []
    for (boxes, values), scene in zip(found, scenes, strict=True):
        order = np.argsort(-values)
        scores.append(values[order])
        matches.append(match(boxes[order], scene.boxes, np.empty((0, 4)), **protocol))
    curve = Curve.of(scores, matches, sum(len(scene.boxes) for scene in scenes))
    return [f"{curve.average_precision():.3f}", f"{curve.log_average_miss_rate():.1%}"]


def ours(model: Detector) -> Callable:
    def detect(scene: Scene) -> Found:
        [result] = model([scene.image], threshold=0)
        return Found(box.as_boxes(result["boxes"]), result["scores"].numpy())

    return _each(detect)


def _each(detect: Callable[[Scene], Found]) -> Callable:
    """One image at a time, for a detector that uses all threads by itself."""
    return lambda scenes: [detect(scene) for scene in scenes]


_PEOPLE = cv2.HOGDescriptor()
_PEOPLE.setSVMDetector(_PEOPLE.getDefaultPeopleDetector())
_HAAR = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")


def _opencv_people(scene: Scene) -> Found:
    windows, scores = _PEOPLE.detectMultiScale(
        scene.array,
        hitThreshold=-0.5,
        winStride=(8, 8),
        padding=(16, 16),
        scale=1.05,
        groupThreshold=0,
    )
    windows, scores = _corners(windows), np.ravel(scores)
    people = box.around(box.centres(windows), 0.75 * box.sizes(windows))  # less the window's margin
    people = box.with_aspect(people, PEOPLE["aspect"])
    kept = suppress(people, scores, overlap=1, cover=0.65)
    return Found(people[kept], scores[kept])


def _haar(scene: Scene) -> Found:
    windows, neighbours = _HAAR.detectMultiScale2(scene.array, scaleFactor=1.1, minNeighbors=1)
    return Found(_corners(windows), np.ravel(neighbours).astype(float))


def _corners(windows: Sequence) -> NDArray:
    windows = box.as_boxes(np.array(windows))
    return np.hstack([windows[:, :2], windows[:, :2] + windows[:, 2:]])


def _from_dlib(rectangles: Sequence, scores: Sequence[float], *_: object) -> Found:
    corners = [[r.left(), r.top(), r.right() + 1, r.bottom() + 1] for r in rectangles]
    return Found(box.as_boxes(corners), np.array(scores))


def dlib_faces(scenes: Sequence[Scene]) -> list[Found]:
    """dlib scans on one thread, so it gets a process for each of ours."""
    with get_context("fork").Pool(THREADS) as pool:
        return pool.map(_dlib_face, [scene.array for scene in scenes], chunksize=2)


_FRONTAL = dlib.get_frontal_face_detector()


def _dlib_face(array: NDArray) -> Found:
    return _from_dlib(*_FRONTAL.run(array, 2, -1.0))


def _twenty_boxes(root: Path, test: list[Scene], protocol: dict) -> Iterator[list]:
    scenes = decoded(with_twenty_boxes(read_dataset(root).train))
    images, boxes = [scene.image for scene in scenes], [scene.boxes for scene in scenes]
    Detector("template").fit(images, boxes)  # start-up: imports and kernels
    for config in "detector", "template":
        elapsed, model = once(partial(Detector(config).fit, images, boxes))
        scores = _scores(ours(model)(test), test, protocol)
        yield [root.name, f"`{config}`", duration(elapsed), *scores]

    options = dlib.simple_object_detector_training_options()
    options.add_left_right_image_flips = True
    options.C = 5
    options.num_threads = THREADS
    # dlib refuses boxes of unlike shapes, so it gets them at their median aspect.
    aspect = np.median(np.divide(*np.vstack([box.sizes(scene.boxes) for scene in scenes]).T))
    rectangles = [
        [dlib.rectangle(*map(round, corners)) for corners in box.with_aspect(scene.boxes, aspect)]
        for scene in scenes
    ]
    arrays = [scene.array for scene in scenes]
    elapsed, peer = once(lambda: dlib.train_simple_object_detector(arrays, rectangles, options))
    # It is given the doublings that it needs to reach objects as small as ours finds.
    doublings = round(max(np.log2(peer.detection_window_height / model.smallest), 0))
    with tempfile.NamedTemporaryFile() as file:
        peer.save(file.name)
        peers = [dlib.fhog_object_detector(file.name)]
    found = [
        _from_dlib(*dlib.fhog_object_detector.run_multiple(peers, scene.array, doublings, -1.0))
        for scene in test
    ]
    yield [root.name, "dlib", duration(elapsed), *_scores(found, test, protocol)]


_TIME_ONE_PHOTO = """
import sys, time, hoglbp_torch
model, image = hoglbp_torch.load(sys.argv[1]), hoglbp_torch.read_image(sys.argv[2])
model([image[:, :800, :800]])
start = time.perf_counter()
model([image])
print(time.perf_counter() - start)
"""


def _large_photos(scenes: list[Scene]) -> Iterator[list]:
    """Real scenes side by side, so that the clutter grows with the area."""
    tiles = [scene.image[:, :480, :640] for scene in scenes if scene.image.shape[1:] == (480, 640)]
    for side in 4, 13:
        chosen = [tiles[index % len(tiles)] for index in range(side * side)]
        strips = [torch.cat(chosen[row * side : (row + 1) * side], 2) for row in range(side)]
        picture = to_pil(torch.cat(strips, 1))
        with tempfile.NamedTemporaryFile(suffix=".jpg") as file:
            picture.save(file.name)
            for name in "pedestrian", "face":
                done = python("-c", _TIME_ONE_PHOTO, name, file.name)
                megapixels = f"{picture.width * picture.height / 1e6:.0f}"
                costs = duration(float(done.output)), f"{done.gigabytes:.2f} GB"
                yield [f"`{name}`", megapixels, *costs]
