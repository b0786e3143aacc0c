"""Train a shipped detector.

    python -m benchmarks.shipped pedestrian DATA
    python -m benchmarks.shipped face DATA CAPSTON2

Each model learns from training parts alone. The deep peers find the people and faces for which
a set has no box, and frame every face. Such boxes are model-labelled.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import hoglbp_torch as hl
from benchmarks.deep_peers import YOLOX, YuNet
from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.detector_config import DetectorConfig

NONE = np.empty((0, 4))
USUAL_SIZE = 640, 440  # Capston2 was stretched to squares, from about this width and height
PROFILE_EYES = 0.65  # in a profile, the eyes' distance is under this share of theirs from the mouth
PROFILE_REPEATS = 5  # photographers prefer frontal faces, so profiles are learnt so many more times
# Training suits the scores to scenes that are full of faces, but most of a large photo has none.
FACE_LOGIT_SHIFT = -0.68
OWN_SIZE_HEIGHT = 50  # a search for people from this height leaves a photo at its own size


class Faces(NamedTuple):
    boxes: NDArray
    scores: NDArray
    is_profile: NDArray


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


def _marked_scenes(folder: Path) -> list[Scene]:
    samples = [each for each in hl.read_dataset(folder).train if not each.is_crop]
    return [Scene(each.path, box.as_boxes(each.boxes)) for each in samples]


def unstretched(people: Path, scratch: Path) -> list[Scene]:
    """One copy of each of Capston2's photos, saved in `scratch` at about its true proportions."""
    dataset = hl.read_dataset(people)
    copies = {each.path.name.split(".rf.")[0]: each for each in dataset.train + dataset.test}
    scenes = []
    for number, sample in enumerate(copies.values()):
        path = scratch / f"{number}.jpg"
        with Image.open(sample.path) as photo:
            photo.resize(USUAL_SIZE).save(path, quality=95)
            zooms = np.tile(np.divide(USUAL_SIZE, photo.size), 2)
        scenes.append(Scene(path, box.as_boxes(sample.boxes) * zooms))
    return scenes


def face_scenes(data: Path, snapshots: list[Scene]) -> Iterator[Scene]:
    peer = YuNet(data / "peers/yunet.onnx")

    def faces_in(path: Path, zoom: float) -> Faces:
        (boxes, scores), points = peer.with_landmarks(
            cv2.resize(_pixels(path), None, None, zoom, zoom)
        )
        across = np.linalg.norm(points[:, 0] - points[:, 1], axis=1)
        down = np.linalg.norm(points[:, :2].mean(axis=1) - points[:, 3:].mean(axis=1), axis=1)
        is_kept = scores > 0.3
        return Faces(
            boxes[is_kept] / zoom, scores[is_kept], (across < PROFILE_EYES * down)[is_kept]
        )

    def scenes_of(path: Path, found: Faces, is_sure: NDArray, unclear: NDArray) -> list[Scene]:
        def teaching(is_taught: NDArray) -> Scene:
            return Scene(
                path, found.boxes[is_taught], np.vstack([found.boxes[~is_taught], unclear])
            )

        # A face that is very small or unclear is a blur, and would teach that blurs are faces.
        is_sure = is_sure & (box.sizes(found.boxes)[:, 1] >= 16)
        profiles = teaching(is_sure & found.is_profile)
        return [teaching(is_sure)] + [profiles] * (PROFILE_REPEATS if len(profiles.boxes) else 0)

    for path, truth, _ in _marked_scenes(data / "faces"):
        if not len(truth):
            yield Scene(path)
            continue
        found = faces_in(path, zoom=1.25)
        is_marked = ~_is_unmatched(found.boxes, truth, 0.3)
        is_sure = found.scores > np.where(is_marked, 0.5, 0.8)
        yield from scenes_of(path, found, is_sure, truth[_is_unmatched(truth, found.boxes, 0.3)])

    # Streets and snapshots add faces that are small, turned aside, dim, or under hats.
    for path, people, _ in _marked_scenes(data / "pedestrians") + snapshots:
        if not len(people):
            yield Scene(path)
            continue
        found = faces_in(path, zoom=1.5)
        is_on_a_person = box.share_inside(found.boxes, people).max(axis=1) > 0.7
        is_sure = found.scores > np.where(is_on_a_person, 0.7, 0.85)
        yield from scenes_of(path, found, is_sure, NONE)
    yield from map(Scene, _background(data))


def pedestrian_scenes(data: Path) -> Iterator[Scene]:
    peer = YOLOX(data / "peers/yolox-nano.onnx")

    others = [*sorted(data.glob("faces/train/negatives/*")), *_background(data)]
    for path, boxes, _ in _marked_scenes(data / "pedestrians") + [Scene(each) for each in others]:
        found, scores = peer(_pixels(path))
        yield Scene(path, boxes, found[(scores > 0.3) & _is_unmatched(found, boxes, 0.4)])


def train(config: DetectorConfig, scenes: list[Scene]) -> hl.Detector:
    paths, boxes, ignored = zip(*scenes, strict=True)
    print(f"{sum(map(len, boxes)):,} boxes in {len(paths):,} scenes")

    def progress(task: str, done: int, total: int, **figures: float) -> None:
        if figures and done % 2000 == 0:
            print(task, done, total, figures, flush=True)

    return hl.Detector(config).fit(paths, boxes, ignored=ignored, progress=progress)


def face(data: Path, people: Path) -> hl.Detector:
    with tempfile.TemporaryDirectory() as scratch:
        snapshots = unstretched(people, Path(scratch))
        model = train(hl.read_config("face"), list(face_scenes(data, snapshots)))
    model.network.perceptron.bias.data[0] += FACE_LOGIT_SHIFT
    return model


def pedestrian(data: Path) -> hl.Detector:
    config = hl.read_config("pedestrian", {"smallest": OWN_SIZE_HEIGHT})
    model = train(config, list(pedestrian_scenes(data)))
    return model.search(smallest=hl.read_config("pedestrian").smallest)


if __name__ == "__main__":
    chosen, *folders = sys.argv[1], *map(Path, sys.argv[2:])
    start = time.process_time()
    target = Path(hl.__file__).parent / "pretrained" / f"{chosen}.safetensors"
    hl.save({"face": face, "pedestrian": pedestrian}[chosen](*folders), target)
    print(f"Saved {target} after {(time.process_time() - start) / 60:.0f} minutes of one core.")
