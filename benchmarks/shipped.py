"""Train the shipped detectors: `python -m benchmarks.shipped DATA face`, or `pedestrian`.

Each learns from its own set's training part, and from other sets' as background. The deep peers
find the people and faces for which those sets have no box. Such boxes are model-labelled.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

import hoglbp_torch as hl
from benchmarks.deep_peers import YOLOX, Found, YuNet
from hoglbp_torch.core import boxes as box

NONE = np.empty((0, 4))


class Scene(NamedTuple):
    path: Path
    boxes: NDArray = NONE
    ignored: NDArray = NONE


def _pixels(path: Path) -> NDArray:
    return hl.read_image(path).permute(1, 2, 0).squeeze(2).contiguous().numpy()


def _is_unmatched(boxes: NDArray, others: NDArray, iou: float) -> NDArray:
    return box.iou(boxes, others).max(axis=1, initial=0) < iou


def _background(data: Path) -> list[Path]:
    """Things that are neither people nor faces, a few hundred of them."""
    every = {"buildings/*/*": 25, "textures/train/*/*": 5, "chess/train/images/*": 10}
    return [file for pattern, step in every.items() for file in sorted(data.glob(pattern))[::step]]


def face_scenes(data: Path) -> Iterator[Scene]:
    peer = YuNet(data / "peers/yunet.onnx")

    def faces_in(path: Path) -> Found:
        """The peer's faces as squares from the brow to the chin, like the true boxes."""
        boxes, scores = peer(cv2.resize(_pixels(path), None, fx=1.5, fy=1.5))
        return Found(box.with_aspect(boxes[scores > 0.4] / 1.5, 1), scores[scores > 0.4])

    corrections = []
    for sample in hl.read_dataset(data / "faces").train:
        truth = box.as_boxes(sample.boxes)
        if sample.is_crop:
            continue
        found = faces_in(sample.path).boxes if len(truth) else NONE
        for row, column in np.argwhere(box.iou(found, truth) > 0.5):
            pair = np.array([found[row], truth[column]])
            (centre, true_centre), (size, true_size) = box.centres(pair), box.sizes(pair)
            corrections.append([*(true_centre - centre) / size, *np.log(true_size / size)])
        # A face that the peer cannot make out is a blur, and would teach that blurs are faces.
        unclear = _is_unmatched(truth, found, 0.3) | (box.sizes(truth)[:, 1] < 16)
        ignored = np.concatenate([truth[unclear], found[_is_unmatched(found, truth, 0.2)]])
        yield Scene(sample.path, truth[~unclear], ignored)

    # Street scenes add faces that are small, turned aside, or under hats.
    usual = np.median(corrections, axis=0)[None]
    for sample in hl.read_dataset(data / "pedestrians").train:
        found, scores = faces_in(sample.path) if sample.boxes else (NONE, np.empty(0))
        found = box.corrected(found, usual)
        sure = (scores > 0.85) & (box.sizes(found)[:, 1] >= 20)
        yield Scene(sample.path, found[sure], found[~sure])
    yield from map(Scene, _background(data))


def pedestrian_scenes(data: Path) -> Iterator[Scene]:
    peer = YOLOX(data / "peers/yolox-nano.onnx")
    scenes = [(sample.path, sample.boxes) for sample in hl.read_dataset(data / "pedestrians").train]
    others = [*sorted(data.glob("faces/train/negatives/*")), *_background(data)]
    for path, boxes in scenes + [(path, []) for path in others]:
        found, scores = peer(_pixels(path))
        truth = box.as_boxes(boxes)
        yield Scene(path, truth, found[(scores > 0.5) & _is_unmatched(found, truth, 0.4)])


def train(data: Path, name: str) -> hl.Detector:
    if name == "face":
        scenes = list(face_scenes(data))
        crops = sorted(data.glob("faces/train/positives/*"))
    else:
        scenes = list(pedestrian_scenes(data))
        crops = []
    paths, boxes, ignored = zip(*scenes, strict=True)
    print(f"{sum(map(len, boxes)):,} boxes in {len(paths):,} scenes, and {len(crops):,} crops")

    def progress(task: str, done: int, total: int, **figures: float) -> None:
        if figures and done % 2000 == 0:
            print(task, done, total, figures, flush=True)

    model = hl.Detector(name)
    return model.fit(paths, boxes, ignored=ignored, crops=crops, progress=progress)


if __name__ == "__main__":
    folder, chosen = sys.argv[1:]
    start = time.process_time()
    target = Path(hl.__file__).parent / "pretrained" / f"{chosen}.safetensors"
    hl.save(train(Path(folder), chosen), target)
    print(f"Saved {target} after {(time.process_time() - start) / 60:.0f} minutes of one core.")
