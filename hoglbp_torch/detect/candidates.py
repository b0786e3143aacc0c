"""Scored boxes on their way to being a result."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.detect.settings import DetectorConfig
from hoglbp_torch.kernels.suppress import suppress

_SAME_OBJECT = 0.7  # the IoU at which boxes of two classes are taken for one object
_SECOND_GUESS = 0.45  # scales the loser's score, which puts it below the usual threshold


class Candidates(NamedTuple):
    boxes: NDArray  # K x 4
    scores: NDArray  # from 0 to 1
    labels: NDArray  # the classes' numbers

    @classmethod
    def joined(cls, several: list["Candidates"]) -> "Candidates":
        nothing = cls(np.empty((0, 4)), np.empty(0), np.empty(0, int))
        return cls(*map(np.concatenate, zip(nothing, *several, strict=True)))

    def take(self, rows: NDArray) -> "Candidates":
        return Candidates(*(each[rows] for each in self))

    def suppressed(self, config: DetectorConfig) -> "Candidates":
        """One box for each object and class, best first."""
        # Classes are moved apart, so that a box meets only its own.
        apart = (
            self.labels[:, None] * [1, 0, 1, 0] * (np.ptp(self.boxes) + 1 if len(self.boxes) else 0)
        )
        rules = config.overlap, config.cover, config.centres
        kept = self.take(suppress(self.boxes + apart, self.scores, *rules))
        if not kept.labels.any():
            return kept

        scores = kept.scores * _SECOND_GUESS
        winners = suppress(kept.boxes, kept.scores, max(_SAME_OBJECT, config.overlap))
        scores[winners] = kept.scores[winners]
        return kept._replace(scores=scores).take(np.argsort(-scores, kind="stable"))
