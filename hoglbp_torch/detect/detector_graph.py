"""A detector as it is exported."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.detect.detector import Detector
from hoglbp_torch.features.resize import resize
from hoglbp_torch.task.export_graph import (
    Graph,
    Size,
    channels_last,
    images_of_run,
    synthetic_image,
)

_USUAL_SIZE = 480, 640


class DetectorGraph(Graph):
    model: Detector
    outputs = ["boxes", "scores", "labels"]

    def __init__(self, model: Detector, size: Size | None, threshold: float | None) -> None:
        super().__init__(model)
        if not model.network.can_export:
            raise InputError("a detector with a verifier cannot be exported: train it again")
        size = size or _USUAL_SIZE
        self.threshold = model.threshold if threshold is None else threshold
        images = [synthetic_image(size), *images_of_run(model)]
        self.examples = [channels_last(resize(image, size)) for image in images]
        classes = [str(name) for name in model.classes]
        self.metadata = {"classes": classes, "threshold": self.threshold}
        self.description = f"an image {size[0]} high and {size[1]} wide (give --size for others)"

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        found = self.model.find(image.permute(2, 0, 1)[None], self.threshold, None)
        found = found.of_image(0, self.threshold)
        return found.boxes[0], found.scores[0], found.labels[0]

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """At most a tenth of the boxes may be well above the threshold, yet in only one answer."""
        [result] = self.model.answer_scaled([as_image(example.numpy())], self.threshold)
        own_boxes, own_scores, own_labels = (result[key].numpy() for key in self.outputs)
        boxes, scores, labels = outputs
        is_same = (box.iou(own_boxes, boxes) > 0.9) & (own_labels[:, None] == labels)
        is_clear = np.concatenate([own_scores, scores]) > self.threshold + 0.02
        is_matched = np.concatenate([is_same.any(axis=1), is_same.any(axis=0)])
        return bool((is_clear & ~is_matched).sum() <= len(is_clear) // 10)
