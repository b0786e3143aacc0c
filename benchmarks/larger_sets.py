"""Detectors on three larger sets, which are not among the tests' data.

python -m benchmarks.larger_sets aquarium FOLDER
python -m benchmarks.larger_sets tiles FOLDER
python -m benchmarks.larger_sets wider IMAGES GROUND_TRUTH YUNET
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.io import loadmat

import hoglbp_torch as hl
from benchmarks.deep_peers import Found, YuNet
from benchmarks.timing import duration, once, print_table
from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.dataset import Annotation, Boxed
from hoglbp_torch.task.ranking import Curve, match

TILE_GAP = 1500  # one tile's photos are numbered in a run, and the next tile's start further on
FAULTS = "Blowhole", "Break", "Crack", "Fray", "Uneven"
WIDER_SIDE = 640  # both detectors get each photo with this longer side


def aquarium_parts(folder: Path) -> tuple[list[Boxed], ...]:
    """The set's `train`, and its `valid`, on which others report."""
    dataset = hl.read_dataset(folder)
    samples = dataset.train + dataset.test
    train = [each for each in samples if each.file.startswith("train/")]
    test = [each for each in samples if each.file.startswith("valid/")]
    return train, test


def tile_parts(folder: Path) -> tuple[list[Boxed], ...]:
    """Training, validation and test. Of every ten tiles they get five, two and three."""
    photos = [path for fault in FAULTS for path in folder.glob(f"MT_{fault}/Imgs/*.jpg")]
    photos.sort(key=lambda path: int(path.stem.split("_")[-1]))
    numbers = [int(path.stem.split("_")[-1]) for path in photos]
    tiles = np.cumsum(np.diff(numbers, prepend=0) > TILE_GAP)
    parts: tuple[list[Boxed], ...] = [], [], []
    for path, tile in zip(photos, tiles, strict=True):
        mask = np.array(Image.open(path.with_suffix(".png")).convert("L")) > 127
        _, _, regions, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
        fault = path.parent.parent.name.removeprefix("MT_")
        corners = [[x, y, x + w, y + h] for x, y, w, h, area in regions[1:].tolist() if area >= 10]
        annotations = [Annotation(fault, each) for each in corners]
        sample = Boxed(
            file=str(path.relative_to(folder)), root=str(folder), annotations=annotations
        )
        parts[(0, 2, 0, 1, 0, 2, 0, 1, 0, 2)[tile % 10]].append(sample)
    return parts


def trained_and_tested(parts: tuple[list[Boxed], ...], efforts: list[float]) -> Iterator[list]:
    train, test = parts[0], parts[-1]
    dataset = hl.Dataset(test[0].root, train=[], test=test, kind="detector")
    for effort in efforts:
        model = hl.Detector(hl.read_config("detector", {"network.effort": effort}))
        elapsed, _ = once(partial(model.fit, train))
        precision = hl.evaluate(model, dataset).metrics["average_precision"]
        yield [effort, f"{precision:.3f}", duration(elapsed)]


def wider_easy(images: Path, ground_truth: Path) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
    """Each photo at `WIDER_SIDE`, its easy faces, and its other faces, which count neither way."""
    faces = loadmat(ground_truth / "wider_face_val.mat")
    easy = loadmat(ground_truth / "wider_easy_val.mat")["gt_list"]
    columns = faces["event_list"], faces["file_list"], faces["face_bbx_list"], easy
    for [event], [names], [all_boxes], [all_easy] in zip(*columns, strict=True):
        for [name], [boxes], [numbers] in zip(names, all_boxes, all_easy, strict=True):
            with Image.open(images / event[0] / f"{name[0]}.jpg") as photo:
                zoom = WIDER_SIDE / max(photo.size)
                small = photo.convert("RGB").resize([round(side * zoom) for side in photo.size])
            boxes = boxes.astype(float) * zoom
            corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
            is_easy = np.isin(np.arange(len(boxes)) + 1, numbers)
            yield np.array(small), corners[is_easy], corners[~is_easy]


def wider_rows(images: Path, ground_truth: Path, yunet: Path) -> Iterator[list]:
    face = hl.load("face")

    def ours(array: NDArray) -> Found:
        [result] = face([array], threshold=0)
        return Found(box.as_boxes(result["boxes"]), result["scores"].numpy())

    detectors: dict[str, Callable] = {"`face`": ours, "YuNet": YuNet(yunet)}
    outcomes: dict[str, list] = {name: [] for name in detectors}
    faces = 0
    for array, easy, others in wider_easy(images, ground_truth):
        faces += len(easy)
        for name, detect in detectors.items():
            boxes, scores = detect(array)
            matches = match(boxes, easy, np.empty((0, 4)), 0.5, None, others)
            outcomes[name].append((scores, matches))
    for name, own in outcomes.items():
        scores, matches = zip(*own, strict=True)
        yield [name, f"{Curve.of(scores, matches, faces).average_precision():.3f}"]


if __name__ == "__main__":
    chosen, *paths = sys.argv[1], *map(Path, sys.argv[2:])
    header = ["Effort", "Mean AP", "`fit`"]
    if chosen == "aquarium":
        print_table("Aquarium", header, trained_and_tested(aquarium_parts(*paths), [1]))
    elif chosen == "tiles":
        print_table("Magnetic tiles", header, trained_and_tested(tile_parts(*paths), [1]))
    else:
        print_table("WIDER FACE, easy", ["Detector", "Average precision"], wider_rows(*paths))
