"""One image's scored boxes on the host, where training judges them."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.proposals import Proposals


class Candidates(NamedTuple):
    boxes: NDArray  # K x 4
    scores: NDArray  # from 0 to 1
    labels: NDArray  # the classes' numbers

    @classmethod
    def of(cls, proposals: Proposals, image: int = 0) -> "Candidates":
        found = cls(*(each[image].numpy() for each in proposals.on_host()[:3]))
        return found.take(found.scores > 0)

    def take(self, rows: NDArray) -> "Candidates":
        return Candidates(*(each[rows] for each in self))

    def as_proposals(self) -> Proposals:
        boxes, scores = (torch.from_numpy(each.astype(np.float32))[None] for each in self[:2])
        return Proposals(
            boxes, scores, torch.from_numpy(self.labels)[None], torch.ones(1, dtype=torch.bool)
        )

    def suppressed(self, config: DetectorConfig) -> "Candidates":
        """One box for each object and class, best first."""
        classes = self.labels.max(initial=0) + 1
        return Candidates.of(self.as_proposals().ranked().suppressed(config, classes, "auto"))
