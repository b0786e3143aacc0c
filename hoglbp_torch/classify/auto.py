"""Choose a classifier's working size, features and their weights, from its training images."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hoglbp_torch.classify.adapters import make_feature
from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.inputs import Picture, as_image
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.pixels import as_grey, check_images
from hoglbp_torch.features.resize import resize
from hoglbp_torch.kernels.dispatch import is_differentiated
from hoglbp_torch.learners.products import gram
from hoglbp_torch.learners.ridge import MOST_IN_MEMORY, USUAL_GAIN, solve_dual, targets_of
from hoglbp_torch.learners.validation import balanced_accuracy, calibrate, make_folds, spread_sample

_LEAST_SIDE, _MOST_SIDE = 48, 128  # of a square with the working size's area
_MOST_PIXELS = 400_000_000  # of all the training images together
_MOST_IMAGES, _MOST_CLASSES = 600, 60  # that the features are chosen on
_LEAST_WEIGHT = 0.035
_LEAST_SPREAD = 1e-3
_PENALTY = 0.2  # firm, so that the weights follow less of the noise
_MOST_INPUTS = 11_000  # for a large set, whose learner needs memory for the square of this


class Ingredient(msgspec.Struct):
    """One feature that `auto` tried."""

    sees: str  # what it measures, in a few words
    feature: str  # its name in the catalogue
    settings: dict[str, Any]
    size: tuple[int, int]
    weight: float  # its share of the blend; 0 if it was left out
    accuracy: float | None = None  # its own balanced accuracy on held-out training images
    spread: float = 1.0  # the usual distance of its vectors from their mean

    def make(self, backend: Backend) -> Feature:
        return make_feature(self.feature, self.settings, backend)

    @property
    def scale(self) -> float:
        """The factor that gives its vectors their share of the blend's variance."""
        return self.weight**0.5 / self.spread


class Blend(Feature):
    """Images to N x D: the vectors of the ingredients that have a weight, side by side."""

    def __init__(
        self, ingredients: Sequence[Ingredient], layers: Sequence[Feature], backend: Backend
    ) -> None:
        """There is one layer for each ingredient with a weight."""
        super().__init__()
        self.ingredients = list(ingredients)
        self.chosen = [each for each in ingredients if each.weight]
        self.layers = nn.ModuleList(layers)
        self.backend = backend
        self.sees_colour = any(layer.sees_colour for layer in layers)

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        parts = zip(self.layers, self.inputs(images), self.chosen, strict=True)
        scaled = [layer(inputs).flatten(1) * each.scale for layer, inputs, each in parts]
        return torch.cat(scaled, dim=1)

    def inputs(self, images: Tensor) -> Iterator[Tensor]:
        """The images as each layer takes them. Each size is made once, in colour and in grey."""
        resized: dict[tuple[int, int], Tensor] = {}
        greys: dict[tuple[int, int], Tensor] = {}
        for layer, ingredient in zip(self.layers, self.chosen, strict=True):
            size = ingredient.size
            if size not in resized:
                resized[size] = resize(images, size).contiguous()
            if layer.sees_colour or images.shape[1] == 1 or is_differentiated(images):
                yield resized[size]
                continue
            if size not in greys:
                greys[size] = as_grey(resized[size], backend=self.backend)
            yield greys[size]


def choose_size(images: Sequence[Picture]) -> tuple[int, int]:
    """The images' usual shape, large enough for the features and small enough to be quick."""
    measured = images[:: len(images) // 48 + 1]  # a few dozen show their usual shape
    sizes = read_ahead(lambda image: as_image(image).shape[1:], measured, 8)
    height, width = np.median(list(sizes), axis=0)
    most = min(_MOST_SIDE, math.sqrt(_MOST_PIXELS / len(images)))
    side = max(min(math.sqrt(height * width), most), _LEAST_SIDE)
    return _shaped((height, width), side)


def _shaped(size: Sequence[float], side: float) -> tuple[int, int]:
    """This shape, up to 4 to 1, in whole cells and with the area of a square of this side."""
    stretch = float(np.clip(math.sqrt(size[0] / size[1]), 0.5, 2))
    return 8 * round(side * stretch / 8), 8 * round(side / stretch / 8)


def candidates(size: tuple[int, int]) -> list[Ingredient]:
    """The features that are tried, with weights to start from.

    Colours and pixels start low, since near copies among the training images flatter them.
    """
    side = math.sqrt(size[0] * size[1])
    whole = size if min(size) >= 24 else _shaped(size, _LEAST_SIDE)
    small, middling, fine = (_shaped(size, each) for each in (48, 64, 72))
    sparse = 2 if side < 80 else max(round(side / 32), 3)
    with_places = {"words": 64, "axes": 64, "step": 2, "position": 0.8}
    in_colour = {"side": 6, "colour": True, "normalise": False}
    tried = [
        Ingredient("coarse shape", "fhog", {"cell": 8}, small, 1),
        Ingredient("fine shape", "fhog", {"cell": 6}, fine, 1.5),
        Ingredient("texture, place by place", "lbp", {"block": 12, "root": True}, middling, 1),
        Ingredient("texture", "pooled-lbp", {}, whole, 1),
        Ingredient("texture, at any angle", "invariant-lbp", {}, whole, 0.7),
        Ingredient("parts", "vlad", {"step": sparse}, whole, 2),
        Ingredient("small parts", "vlad", {"cell": 2, "step": 2}, middling, 2),
        Ingredient("parts, and their places", "vlad", with_places, small, 2),
        Ingredient("light and shade", "thumbnail", {}, small, 0.4),
        Ingredient("colours, place by place", "thumbnail", in_colour, small, 0.3),
        Ingredient("colours", "colour-histogram", {}, small, 0.3),
    ]
    if side > 90:
        cell = 8 * max(round(side / _MOST_SIDE), 1)
        tried.insert(2, Ingredient("finest shape", "fhog", {"cell": cell}, whole, 1))
    return tried


def choose_features(
    crops: Crops,
    labels: Tensor,
    groups: Tensor | None,
    seed: int,
    backend: Backend,
    progress: Progress,
) -> Blend:
    """Weigh the candidates by how ridge regression on their blend does on held-out images."""
    rows = spread_sample(labels, _MOST_IMAGES, _MOST_CLASSES)
    sample = crops.take(rows.tolist())
    tried = candidates(crops.size)
    layers = [each.make(backend).to(labels.device) for each in tried]
    inputs = Blend(tried, layers, backend).inputs(sample.pixels().to(labels.device))
    pairs = zip(layers, inputs, strict=True)
    vectors = []
    for layer, images in counted(pairs, len(tried), "Trying features", progress):
        layer.fit(images, seed)
        batches = images.split(100 if images.is_cpu else _MOST_IMAGES)
        vectors.append(torch.cat([layer(batch).flatten(1) for batch in batches]))

    classes = labels[rows].unique(return_inverse=True)[1]
    validation = _CrossValidation(classes, None if groups is None else groups[rows])
    weights = _weigh(tried, vectors, validation)
    lengths = [each.shape[1] for each in vectors]
    most_inputs = _MOST_INPUTS if len(labels) > MOST_IN_MEMORY else math.inf
    for ingredient, weight in zip(tried, _pruned(weights, lengths, most_inputs), strict=True):
        ingredient.weight = round(weight, 3)

    kept = [index for index, each in enumerate(tried) if each.weight]
    blend = Blend(tried, [layers[index] for index in kept], backend)
    blended = torch.cat([vectors[index] * tried[index].scale for index in kept], dim=1)
    sample.adopt_vectors(blend, blended, progress)
    return blend


def _weigh(
    tried: list[Ingredient], vectors: list[Tensor], validation: "_CrossValidation"
) -> list[float]:
    """A weight for each ingredient. Their spreads and their accuracies are filled in."""
    products, starts = [], []
    for ingredient, own in zip(tried, vectors, strict=True):
        centred = own - own.mean(dim=0)
        spread = centred.norm().item() / len(centred) ** 0.5
        ingredient.spread = max(spread, _LEAST_SPREAD)
        products.append(gram(centred) / ingredient.spread**2)
        # A feature that is the same for all these images would only magnify noise in others.
        starts.append(ingredient.weight if spread > _LEAST_SPREAD else 0.0)

    weights = torch.tensor(starts, device=vectors[0].device) + 1e-6
    if len(validation.tested):
        for ingredient, own in zip(tried, products, strict=True):
            ingredient.accuracy = round(validation.accuracy(own), 4)
        weights = validation.improved(weights / weights.sum(), torch.stack(products))
    return weights.tolist()


def _pruned(weights: list[float], lengths: list[int], most_inputs: float) -> list[float]:
    """Shares that add up to 1, without the slight ones or those that make the vector too long."""
    kept = np.zeros(len(weights))
    for index in np.argsort(weights)[::-1]:
        if weights[index] >= _LEAST_WEIGHT * sum(weights) and lengths[index] <= most_inputs:
            kept[index] = weights[index]
            most_inputs -= lengths[index]
    return (kept / kept.sum()).tolist()


class _CrossValidation:
    """Cross-validates ridge regression, given the Gram matrix of the images' vectors."""

    def __init__(self, labels: Tensor, groups: Tensor | None) -> None:
        self.counts = labels.bincount()
        self.targets = targets_of(labels, len(self.counts))
        self.folds, is_tested = make_folds(labels, 4, groups)
        self.sizes = self.counts[labels] / self.counts.float().mean()
        self.tested = is_tested.nonzero()[:, 0]
        self.truths = labels[self.tested]
        self.is_even = bool(self.counts.min() == self.counts.max())

    def outputs(self, products: Tensor) -> Tensor:
        slack = _PENALTY * self.sizes
        return solve_dual(products, self.targets, slack, self.folds)[1][self.tested]

    def logits(self, products: Tensor) -> Tensor:
        outputs = self.outputs(products)
        return calibrate(outputs.detach(), self.truths, self.counts, USUAL_GAIN).logits(outputs)

    def accuracy(self, products: Tensor) -> float:
        """With even classes, calibration would change no answer."""
        outputs = self.outputs(products) if self.is_even else self.logits(products)
        return balanced_accuracy(outputs.argmax(dim=1), self.truths)

    def improved(self, weights: Tensor, products: Tensor) -> Tensor:
        """Take a few steps down the held-out loss. Its minimum would fit the folds' noise."""
        evidence = int(self.counts.sum() - self.counts.max())  # a few rare images prove little
        rate = 0.4 * min(evidence / 60, 1)
        for _ in range(3):
            with torch.enable_grad():
                logs = weights.log().requires_grad_()
                logits = self.logits(torch.tensordot(logs.softmax(dim=0), products, dims=1))
                losses = functional.cross_entropy(logits, self.truths, reduction="none")
                [slopes] = torch.autograd.grad((losses / self.sizes[self.tested]).sum(), logs)
            slopes = slopes / slopes.abs().max().clamp(min=1e-30)
            weights = (weights.log() - rate * slopes).softmax(dim=0)
        return weights
