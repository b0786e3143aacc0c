"""The colour locator: accuracy, false boxes, and speed beside OpenCV and scikit-learn."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.mixture import GaussianMixture
from torch import Tensor

from benchmarks.classes import metrics_of
from benchmarks.timing import duration, hoglbp, once, print_table, seconds, versus
from hoglbp_torch import Locator, load, read_config, read_dataset, read_image
from hoglbp_torch.core.boxes import as_boxes
from hoglbp_torch.locate.locator_fitting import match_objects
from hoglbp_torch.locate.regions import true_objects

# The gains of red, green and blue.
_LIGHTS = {
    "as taken": (1, 1, 1),
    "3.5 stops darker": (0.09, 0.09, 0.09),
    "1.5 stops brighter": (2.8, 2.8, 2.8),
    "warm": (1.5, 1, 0.45),
    "cool": (0.6, 1, 1.7),
    "green": (0.7, 1.1, 0.6),
    "dim and warm": (0.35, 0.22, 0.08),
}


def run(data: Path) -> None:
    header = ["Config", "Tested on", "Found", "Boxes that are right", "Depth error"]
    print_table("Barrels", header, _accuracies(data / "barrels"))
    with tempfile.TemporaryDirectory() as folder:
        done = hoglbp("train", "--config", "barrel", "--data", data / "barrels", "--out", folder)
        model = load(folder)
    print(f"\nTraining and testing `barrel`: {duration(done.seconds)}, {done.gigabytes:.1f} GB.")

    header = ["Light", "Found", "False boxes", "Without balancing: found", "False boxes"]
    print_table("The test photos in other lights", header, _in_other_lights(data / "barrels"))

    samples = read_dataset(data / "barrels").test
    photos = [read_image(sample) for sample in samples]
    masks = [sample.read_mask() > 0 for sample in samples]
    cropped = list(map(_beside_the_object, photos, masks))
    scenes = [read_image(file) for file in data.glob("pedestrians/train/negatives/*")]
    rows = [
        ["The test photos, with the barrel cropped away", _with_false_boxes(model, cropped)],
        ["INRIA's scenes without people", _with_false_boxes(model, scenes)],
    ]
    print_table("Photos without a barrel", ["Photos", "With a false box"], rows)

    arrays = [photo.permute(1, 2, 0).contiguous().numpy() for photo in photos]
    ours = seconds(lambda: model(photos)) / len(photos)
    opencv = seconds(lambda: list(map(_opencv, arrays))) / len(photos)
    rows = [
        ["OpenCV: `inRange`, closing, components", *versus(ours, opencv)],
        ["The same mixtures in scikit-learn", *versus(ours, _scikit_learn(model, photos[0]))],
    ]
    print_table("Locating in a 1200x900 photo", ["Peer", "Ours", "Peer", "Speed-up"], rows)


def _with_false_boxes(model: Locator, images: list[Tensor]) -> str:
    results = model(image.expand(3, -1, -1) for image in images)
    wrong = sum(len(result["boxes"]) > 0 for result in results)
    return f"{wrong} of {len(images):,} ({wrong / len(images):.1%})"


def _accuracies(root: Path) -> Iterator[list]:
    for config in "barrel", "barrel-classic":
        for tested, options in ("`test/`", ()), ("five folds of all 35", ("--folds", 5)):
            trials = metrics_of("--config", config, "--data", root, *options)
            recall, precision, error = (
                statistics.mean(each[key] for each in trials)
                for key in ("recall", "precision", "depth_mae")
            )
            yield [f"`{config}`", tested, f"{recall:.1%}", f"{precision:.1%}", f"{error:.2f} m"]


def _in_other_lights(root: Path) -> Iterator[list]:
    barrels = read_dataset(root)
    plain = read_config("barrel", {"colour.balance": False, "colour.tint": 0})
    models = [Locator(config).fit(barrels.train) for config in ("barrel", plain)]
    truths = [true_objects(each.read_mask(), len(each.distances)).boxes for each in barrels.test]
    for name, gains in _LIGHTS.items():
        photos = [_lit(read_image(sample), gains) for sample in barrels.test]
        row = [name]
        for model in models:
            found = (as_boxes(result["boxes"]) for result in model(photos))
            matches = np.concatenate(list(map(match_objects, found, truths)))
            row.append(f"{(matches >= 0).sum()} of {sum(map(len, truths))}")
            row.append(str((matches < 0).sum()))
        yield row


def _lit(photo: Tensor, gains: tuple[float, ...]) -> Tensor:
    """Gains act on linear light, so sRGB's curve is undone first and applied again after."""
    values = photo / 255
    linear = torch.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)
    linear = (linear * torch.tensor(gains)[:, None, None]).clamp(max=1)
    values = torch.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return (values * 255).round().byte()


def _beside_the_object(photo: Tensor, mask: NDArray) -> Tensor:
    """The wider of the two sides of a photo that lie clear of its object."""
    columns = np.flatnonzero(mask.any(axis=0))
    return max(photo[:, :, : columns[0] - 10], photo[:, :, columns[-1] + 10 :], key=Tensor.numel)


def _opencv(array: NDArray) -> tuple:
    red = cv2.inRange(cv2.cvtColor(array, cv2.COLOR_RGB2HSV), (170, 120, 50), (180, 255, 255))
    closed = cv2.morphologyEx(red, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    return cv2.connectedComponentsWithStats(closed)


def _scikit_learn(model: Locator, photo: Tensor) -> float:
    """The seconds for the pixels' densities alone, since it is given them in Lab."""
    pixels = model.network.to_lab(photo.flatten(1).T).double().numpy()
    peers = []
    for mixture in model.network.mixtures:
        peer = GaussianMixture(len(mixture.weights))
        peer.weights_, peer.means_ = mixture.weights.numpy(), mixture.means.numpy()
        roots = np.linalg.cholesky(mixture.covariances.numpy())
        peer.precisions_cholesky_ = np.linalg.inv(roots).mT
        peers.append(peer)
    return once(lambda: [peer.score_samples(pixels) for peer in peers])[0]
