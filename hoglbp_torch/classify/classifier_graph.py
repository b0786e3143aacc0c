"""A classifier as it is exported."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.classify.adapters import EstimatorLearner
from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.network import for_each_class
from hoglbp_torch.classify.verdict import UNKNOWN
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.features.resize import resize
from hoglbp_torch.task.export_graph import (
    Graph,
    Size,
    channels_last,
    images_of_run,
    synthetic_image,
)

_UNKNOWN_SCORE = 2.0  # above any class's, so that the highest score is always the answer
_NEAR_THE_LIMIT = 0.05  # a runtime's rounding may put such an image on either side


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
        classes = [str(name) for name in model.classes]
        self.metadata = {"classes": [*classes, UNKNOWN] if model.refuses else classes}
        self.description = "an image of any size"

    def forward(self, image: Tensor) -> Tensor:
        network = self.model.network
        crops = resize(image.permute(2, 0, 1)[None], network.size)
        scores = for_each_class(network.scores(network.describe(crops)))
        if not self.model.refuses:
            return scores[0]
        is_unlike = network.novelty(crops, scores) > 0
        return torch.cat([scores[0], _UNKNOWN_SCORE * is_unlike.float()])

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """A runtime rounds a few resized pixels differently, which moves the scores a little."""
        crop = self.model.prepare(as_image(example.numpy()))
        [result] = self.model.answer_scaled([crop])
        wanted = for_each_class(result["outputs"][None])
        scores, count = outputs[0], wanted.shape[1]
        if self.model.refuses and (scores[count] > 0) != result.is_unlike:
            novelty = self.model.network.novelty(crop[None], wanted)
            if novelty.abs() > _NEAR_THE_LIMIT:
                return False
        return bool(np.abs(scores[:count] - wanted[0].numpy()).max() < 0.15)
