"""A classifier as it is exported."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.classify.adapters import EstimatorLearner
from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.task.export_graph import (
    Graph,
    Size,
    channels_last,
    images_of_run,
    synthetic_image,
)


class ClassifierGraph(Graph):
    model: Classifier
    outputs = ["scores"]
    free_axes = (0, 1)

    def __init__(self, model: Classifier, size: Size | None, threshold: float | None) -> None:
        super().__init__(model)
        if threshold is not None:
            raise InputError("--threshold is for a detector: a classifier's file gives all scores")
        if size:
            raise InputError("--size is for a detector: an exported classifier takes any size")
        if isinstance(model.learner, EstimatorLearner):
            raise InputError("a scikit-learn learner cannot be exported: train with ridge or svm")
        height, width = model.size
        sizes = (2 * height + 7, 2 * width + 3), (height, width)  # only the first must be resized
        images = [*map(synthetic_image, sizes), *images_of_run(model)]
        self.examples = [channels_last(image) for image in images]
        self.metadata = {"classes": [str(name) for name in model.classes]}
        self.description = "an image of any size"

    def forward(self, image: Tensor) -> Tensor:
        return _for_each_class(self.model.network(image.permute(2, 0, 1)[None])[0])

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """A runtime rounds a few resized pixels differently, which moves the scores a little."""
        [result] = self.model.answer_scaled([as_image(example.numpy())])
        wanted = _for_each_class(result["outputs"]).numpy()
        return bool(np.abs(outputs[0] - wanted).max() < 0.15)


def _for_each_class(scores: Tensor) -> Tensor:
    """A single output is the score of the second class of two."""
    return torch.cat([1 - scores, scores]) if len(scores) == 1 else scores
