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
from hoglbp_torch.data.mask_values import read_mask
from hoglbp_torch.locate.regions import true_objects
from hoglbp_torch.task.ranking import match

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

    files = sorted(data.glob("barrels/test/images/*"))
    photos = [*map(read_image, files)]
    masks = [read_mask(file.parents[1] / "masks" / f"{file.stem}.png") > 0 for file in files]
    empty = {
        "The test photos, with the barrel cropped away": [*map(_beside, photos, masks)],
        "INRIA's scenes without people": [
            *map(read_image, data.glob("pedestrians/train/negatives/*"))
        ],
    }
    rows = []
    for name, images in empty.items():
        boxes = [
            len(result["boxes"]) for result in model(image.expand(3, -1, -1) for image in images)
        ]
        wrong = np.count_nonzero(boxes)
        rows.append([name, f"{wrong} of {len(boxes):,} ({wrong / len(boxes):.1%})"])
    print_table("Photos without a barrel", ["Photos", "With a false box"], rows)

    arrays = [photo.permute(1, 2, 0).contiguous().numpy() for photo in photos]
    ours = seconds(lambda: model(photos)) / len(photos)
    rows = [
        [
            "OpenCV: `inRange`, closing, components",
            *versus(ours, seconds(lambda: [*map(_opencv, arrays)]) / len(photos)),
        ],
        ["The same mixtures in scikit-learn", *versus(ours, _scikit_learn(model, photos[0]))],
    ]
    print_table("Locating in a 1200x900 photo", ["Peer", "Ours", "Peer", "Speed-up"], rows)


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
            pairs = zip(found, truths, strict=True)
            matches = np.concatenate([match(*pair, np.empty((0, 4)), 0.5) for pair in pairs])
            row += f"{(matches >= 0).sum()} of {sum(map(len, truths))}", str((matches < 0).sum())
        yield row


def _lit(photo: Tensor, gains: tuple[float, ...]) -> Tensor:
    """Gains act on light, and so between sRGB's curve and its inverse."""
    values = photo / 255
    linear = torch.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)
    linear = (linear * torch.tensor(gains)[:, None, None]).clamp(max=1)
    values = torch.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return (values * 255).round().byte()


def _beside(photo: Tensor, mask: NDArray) -> Tensor:
    """The wider of the two sides of a photo that lie clear of its object."""
    columns = np.flatnonzero(mask.any(axis=0))
    return max(photo[:, :, : columns[0] - 10], photo[:, :, columns[-1] + 10 :], key=Tensor.numel)


def _opencv(array: NDArray) -> tuple:
    mask = cv2.inRange(cv2.cvtColor(array, cv2.COLOR_RGB2HSV), (170, 120, 50), (180, 255, 255))
    return cv2.connectedComponentsWithStats(
        cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    )


def _scikit_learn(model: Locator, photo: Tensor) -> float:
    """Only the densities of the pixels, which are given in Lab already."""
    pixels, peers = model.network.values(photo.flatten(1).T).double().numpy(), []
    for mixture in model.network.components():
        peer = GaussianMixture(len(mixture.weights))
        peer.weights_, peer.means_ = mixture.weights.numpy(), mixture.means.numpy()
        peer.precisions_cholesky_ = np.linalg.inv(
            np.linalg.cholesky(mixture.covariances.numpy())
        ).mT
        peers.append(peer)
    return once(lambda: [peer.score_samples(pixels) for peer in peers])[0]
