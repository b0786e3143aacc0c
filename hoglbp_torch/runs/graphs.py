"""Each kind of model in the form that is exported, with examples to check it on."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hoglbp_torch.classify.adapters import EstimatorLearner
from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Side, check_setting
from hoglbp_torch.data.convert import from_pil
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.synthetic import draw_background, draw_figure
from hoglbp_torch.detect.detector import Detector
from hoglbp_torch.features.resize import resize
from hoglbp_torch.task.model import Model

_USUAL_PHOTO, _USUAL_CROP = (480, 640), (160, 96)
_FREE = torch.export.Dim.DYNAMIC


class Graph(nn.Module):
    """A module with plain tensors in and out.

    Attributes:
        examples: inputs on which the file must agree with the library. The first is traced.
    """

    input = "image"
    outputs: list[str]
    free_axes: dict[int, Any] = {}
    metadata: dict[str, Any] = {}
    examples: list[Tensor]
    description: str

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.name = model, f"this {type(model).__name__}"

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        raise NotImplementedError


class LayerGraph(Graph):
    input, outputs, free_axes = "images", ["features"], {0: _FREE}

    def __init__(self, layer: nn.Module, size: tuple[int, int]) -> None:
        super().__init__(layer)
        self.examples = [torch.stack([_drawn(size, n) for n in range(count)]) for count in (3, 1)]
        self.description = f"any number of images of {size[0]} x {size[1]}"

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """A descriptor that lies between two words may take either, so a few values may differ."""
        wanted = self.model(example).detach().numpy()
        return bool(np.linalg.norm(outputs[0] - wanted) <= 0.1 * np.linalg.norm(wanted) + 1e-4)


class ClassifierGraph(Graph):
    outputs, free_axes = ["scores"], {0: _FREE, 1: _FREE}

    def __init__(self, model: Classifier) -> None:
        super().__init__(model)
        if isinstance(model.learner, EstimatorLearner):
            raise InputError("a scikit-learn learner cannot be exported: train with ridge or svm")
        height, width = model.size
        sizes = (2 * height + 7, 2 * width + 3), (height, width)
        self.examples = [_as_input(_drawn(size, 0)) for size in sizes] + _own_examples(model, None)
        self.metadata = {"classes": [str(name) for name in model.classes]}
        self.description = "an image of any size"

    def forward(self, image: Tensor) -> Tensor:
        return _for_each_class(self.model.network(image.permute(2, 0, 1)[None])[0])

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """Runtimes resize a few pixels to another level, which moves scores a little."""
        wanted = _for_each_class(self.model([example.numpy()])[0]["outputs"]).numpy()
        return bool(np.abs(outputs[0] - wanted).max() < 0.15)


class DetectorGraph(Graph):
    outputs = ["boxes", "scores", "labels"]

    def __init__(self, model: Detector, size: tuple[int, int], threshold: float | None) -> None:
        super().__init__(model)
        if not model.network.can_export:
            raise InputError("a detector with a verifier cannot be exported: train it again")
        self.threshold = model.threshold if threshold is None else threshold
        self.examples = [_as_input(_drawn(size, 0)), *_own_examples(model, size)]
        classes = [str(name) for name in model.classes]
        self.metadata = {"classes": classes, "threshold": self.threshold}
        self.description = f"an image {size[0]} high and {size[1]} wide (give --size for others)"

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        found = self.model.find(image.permute(2, 0, 1)[None], self.threshold, None)
        found = found.of_image(0, self.threshold)
        return found.boxes[0], found.scores[0], found.labels[0]

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """Of the boxes that are clear of the threshold, nine in ten must be in both answers."""
        [result] = self.model([example.numpy()], self.threshold)
        own_boxes, own_scores, own_labels = (result[key].numpy() for key in self.outputs)
        boxes, scores, labels = outputs
        is_same = (box.iou(own_boxes, boxes) > 0.9) & (own_labels[:, None] == labels)
        is_clear = np.concatenate([own_scores, scores]) > self.threshold + 0.02
        is_matched = np.concatenate([is_same.any(axis=1), is_same.any(axis=0)])
        return bool((is_clear & ~is_matched).sum() <= len(is_clear) // 10)


def graph_of(model: nn.Module, size: Sequence[int] | None, threshold: float | None) -> Graph:
    checked = check_setting("size", size, tuple[Side, Side] | None)
    if isinstance(model, Model):
        model.require_fitted()
    if isinstance(model, Detector):
        return DetectorGraph(model, checked or _USUAL_PHOTO, threshold)
    if threshold is not None:
        raise InputError("--threshold is for a detector: any other file gives all its scores")
    if isinstance(model, Classifier):
        if checked:
            raise InputError("--size is for a detector: an exported classifier takes any size")
        return ClassifierGraph(model)
    if isinstance(model, Model):
        raise InputError(
            f"a {model.config.kind} cannot be exported, since ONNX has no operator for connected "
            "regions; hl.export(model.network, ...) writes its map of colours"
        )
    return LayerGraph(model, checked or _USUAL_CROP)


def _for_each_class(scores: Tensor) -> Tensor:
    """A single output is the score of the second class of two."""
    return torch.cat([1 - scores, scores]) if len(scores) == 1 else scores


def _drawn(size: tuple[int, int], seed: int) -> Tensor:
    rng, (height, width) = random.Random(seed), size
    picture = draw_background(rng, width, height)
    draw_figure(rng, picture, width / 2, height / 8, 0.7 * height)
    grain = np.random.default_rng(seed).integers(-8, 9, (3, height, width))
    return (from_pil(picture) + torch.from_numpy(grain)).clamp(0, 255).to(torch.uint8)


def _own_examples(model: Model, size: tuple[int, int] | None) -> list[Tensor]:
    """A few of the run's images, if they are still there."""
    samples = (model.data.test or model.data.train) if model.data else []
    images = [read_image(each) for each in samples[:: len(samples) // 3 + 1] if each.path.is_file()]
    return [_as_input(resize(image, size) if size else image) for image in images]


def _as_input(image: Tensor) -> Tensor:
    return image.expand(3, -1, -1).permute(1, 2, 0).contiguous()
