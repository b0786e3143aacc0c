"""Choose a classifier's working size, features and their weights, from its training images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.classify.blend import Blend, Ingredient
from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.learners.calibration import calibrate
from hoglbp_torch.learners.products import gram
from hoglbp_torch.learners.ridge import (
    MOST_IN_MEMORY,
    USUAL_GAIN,
    solve_dual,
    targets_of,
)
from hoglbp_torch.learners.validation import balanced_accuracy, fold_rows, spread_sample

_LEAST_SIDE, _MOST_SIDE = 48, 128  # of a square with the working size's area
_MOST_PIXELS = 400_000_000  # of all the training images together
_MOST_IMAGES, _MOST_CLASSES = 600, 60  # that the choice is made on
_FOLDS, _STEPS, _LEAST_WEIGHT = 4, 3, 0.035
_PENALTY = 0.2  # firm, so that the weights follow less of the noise
_MOST_INPUTS = 11_000  # for a large set, whose learner squares this


def choose_size(images: Sequence[Any]) -> tuple[int, int]:
    """The images' usual shape, large enough for the features and small enough to be quick."""
    some = [images[index] for index in range(0, len(images), len(images) // 48 + 1)]
    height, width = np.median(
        [*read_ahead(lambda image: as_image(image).shape[1:], some, 8)], axis=0
    )
    most = min(_MOST_SIDE, math.sqrt(_MOST_PIXELS / len(images)))
    return _shaped((height, width), max(min(math.sqrt(height * width), most), _LEAST_SIDE))


def _shaped(size: Sequence[float], side: float) -> tuple[int, int]:
    """This shape, up to 4 to 1, with the area of a square of this side, in whole cells."""
    stretch = float(np.clip(math.sqrt(size[0] / size[1]), 0.5, 2))
    return 8 * round(side * stretch / 8), 8 * round(side / stretch / 8)


def candidates(size: tuple[int, int]) -> list[Ingredient]:
    """What is tried, with weights to start from.

    Colours and pixels start low, since near copies among the training images flatter them.
    """
    side = math.sqrt(size[0] * size[1])
    whole = size if min(size) >= 24 else _shaped(size, _LEAST_SIDE)
    small, middling, fine = (_shaped(size, each) for each in (48, 64, 72))
    sparse = 2 if side < 80 else max(round(side / 32), 3)
    tried = [
        Ingredient("coarse shape", "fhog", {"cell": 8}, small, 1),
        Ingredient("fine shape", "fhog", {"cell": 6}, fine, 1.5),
        Ingredient("texture, place by place", "lbp", {"block": 12, "root": True}, middling, 1),
        Ingredient("texture", "pooled-lbp", {}, whole, 1),
        Ingredient("texture, at any angle", "invariant-lbp", {}, whole, 0.7),
        Ingredient("parts", "vlad", {"step": sparse}, whole, 2),
        Ingredient("small parts", "vlad", {"cell": 2, "step": 2}, middling, 2),
        Ingredient(
            "parts, and their places",
            "vlad",
            {"words": 64, "axes": 64, "step": 2, "position": 0.8},
            small,
            2,
        ),
        Ingredient("light and shade", "thumbnail", {}, small, 0.4),
        Ingredient(
            "colours, place by place",
            "thumbnail",
            {"side": 6, "colour": True, "normalise": False},
            small,
            0.3,
        ),
        Ingredient("colours", "colour-histogram", {}, small, 0.3),
    ]
    if side > 90:
        cell = 8 * max(round(side / _MOST_SIDE), 1)
        tried.insert(2, Ingredient("finest shape", "fhog", {"cell": cell}, whole, 1))
    return tried


def choose_features(
    crops: Crops, labels: Tensor, seed: int, backend: Backend, progress: Progress
) -> Blend:
    """Weigh the candidates by how ridge regression on their blend does on held-out images."""
    rows = spread_sample(labels, _MOST_IMAGES, _MOST_CLASSES)
    pixels = crops.take(rows.tolist()).pixels().to(labels.device)
    tried = candidates(crops.size)
    everything = Blend(tried, [each.layer(backend).to(labels.device) for each in tried], backend)

    products, lengths = [], []
    parts = zip(tried, everything.layers, everything.inputs(pixels), strict=True)
    layer: Any
    for ingredient, layer, inputs in counted(parts, len(tried), "Trying features", progress):
        if hasattr(layer, "fit"):
            layer.fit(inputs, seed)
        vectors = torch.cat(
            [
                layer(some).flatten(1)
                for some in inputs.split(100 if inputs.is_cpu else _MOST_IMAGES)
            ]
        )
        vectors -= vectors.mean(dim=0)
        spread = vectors.norm().item() / len(vectors) ** 0.5
        # A feature that is the same for all these images would only magnify noise in others.
        ingredient.spread = max(spread, 1e-3)
        ingredient.weight = ingredient.weight * (spread > 1e-3)
        products.append(gram(vectors) / ingredient.spread**2)
        lengths.append(vectors.shape[1])

    trial = _Trial(labels[rows].unique(return_inverse=True)[1])
    weights = torch.tensor([each.weight for each in tried], device=labels.device) + 1e-6
    if len(trial.tested):
        for ingredient, own in zip(tried, products, strict=True):
            ingredient.accuracy = round(trial.accuracy(own), 4)
        weights = trial.improved(weights / weights.sum(), torch.stack(products))

    room = _MOST_INPUTS if len(labels) > MOST_IN_MEMORY else math.inf
    for ingredient, weight in zip(tried, _pruned(weights.tolist(), lengths, room), strict=True):
        ingredient.weight = round(weight, 3)
    layers = [layer for layer, each in zip(everything.layers, tried, strict=True) if each.weight]
    return Blend(tried, layers, backend)


def _pruned(weights: list[float], lengths: list[int], room: float) -> list[float]:
    """Shares that add up to 1, without the slight ones or those for which there is no room."""
    kept = np.zeros(len(weights))
    for index in np.argsort(weights)[::-1]:
        if weights[index] >= _LEAST_WEIGHT * sum(weights) and lengths[index] <= room:
            kept[index], room = weights[index], room - lengths[index]
    return (kept / kept.sum()).tolist()


class _Trial:
    """Cross-validates ridge regression, given the products of the images' vectors."""

    def __init__(self, labels: Tensor) -> None:
        self.labels, self.counts = labels, labels.bincount()
        self.targets = targets_of(labels, len(self.counts))
        self.folds = fold_rows(labels, _FOLDS)
        self.sizes = self.counts[labels] / self.counts.float().mean()
        # A class's only image cannot be told once it is out.
        self.tested = (self.counts[labels] > 1).nonzero()[:, 0]
        self.is_even = bool(self.counts.min() == self.counts.max())

    def outputs(self, products: Tensor) -> Tensor:
        slack = _PENALTY * self.sizes
        return solve_dual(products, self.targets, slack, self.folds)[1][self.tested]

    def logits(self, products: Tensor) -> Tensor:
        outputs = self.outputs(products)
        return calibrate(
            outputs.detach(), self.labels[self.tested], self.counts, USUAL_GAIN
        ).logits(outputs)

    def accuracy(self, products: Tensor) -> float:
        """With even classes, calibration would change no answer."""
        outputs = self.outputs(products) if self.is_even else self.logits(products)
        return balanced_accuracy(outputs.argmax(dim=1), self.labels[self.tested])

    def improved(self, weights: Tensor, products: Tensor) -> Tensor:
        """A few steps down the held-out loss. Its minimum would fit the folds' noise."""
        evidence = int(self.counts.sum() - self.counts.max())  # a few rare images prove little
        rate = 0.4 * min(evidence / 60, 1)
        for _ in range(_STEPS):
            with torch.enable_grad():
                logs = weights.log().requires_grad_()
                logits = self.logits(torch.tensordot(logs.softmax(dim=0), products, dims=1))
                losses = functional.cross_entropy(
                    logits, self.labels[self.tested], reduction="none"
                )
                [slopes] = torch.autograd.grad((losses / self.sizes[self.tested]).sum(), logs)
            slopes = slopes / slopes.abs().max().clamp(min=1e-30)
            weights = (weights.log() - rate * slopes).softmax(dim=0)
        return weights
