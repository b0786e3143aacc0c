"""A defect finder as it is exported."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.defects.defect_finder import DefectFinder
from hoglbp_torch.defects.findings import AT_THE_LIMIT, as_score
from hoglbp_torch.task.export_graph import (
    Graph,
    Size,
    channels_last,
    images_of_run,
    synthetic_image,
)

_TOLERANCE = 0.02  # in a score


class DefectGraph(Graph):
    model: DefectFinder
    outputs = ["score", "map"]
    free_axes = (0, 1)

    def __init__(self, model: DefectFinder, size: Size | None, threshold: float | None) -> None:
        super().__init__(model)
        if size:
            raise InputError("--size is for a detector: an exported defect finder takes any size")
        height, width = model.network.size
        sizes = (2 * height + 7, 2 * width + 3), (height, width)  # only the first must be resized
        images = [*map(synthetic_image, sizes), *images_of_run(model)]
        self.examples = [channels_last(image) for image in images]
        self.metadata = {"threshold": AT_THE_LIMIT if threshold is None else threshold}
        self.description = "an image of any size"

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        scores = as_score(self.model.network(image.permute(2, 0, 1)[None]))
        whole = functional.interpolate(scores[None], image.shape[:2], mode="bilinear")
        return scores.amax(dim=(0, 1, 2)), whole[0, 0]

    def agrees(self, example: Tensor, outputs: Sequence[NDArray]) -> bool:
        """A runtime rounds a few resized pixels differently, which moves the scores a little."""
        [result] = self.model.answer_scaled([as_image(example.numpy())])
        score, scores = outputs
        errors = abs(score - result["score"]), np.abs(scores - result["map"].numpy()).mean()
        return bool(max(errors) < _TOLERANCE)
