"""How long the network trains, and its learning rate at each step."""

import numpy as np

from hoglbp_torch.detect.detector_config import NetworkSettings

_WARM_UP_STEPS = 30
_DECAY_SHARE = 0.7  # of the steps, over which the learning rate falls to nothing
_GOING_ON_SHARE = 0.2  # of the usual steps, for a network that starts from trained weights

_EASY_BOX_LOSS = 0.29  # objects that are framed worse than this by then get a longer training
_MOST_LENGTHENING = 4


def usual_steps(settings: NetworkSettings, boxes: int) -> int:
    """The steps at an effort of 1, for objects that are easy to learn."""
    if settings.steps != "auto":
        return settings.steps
    return round(np.clip(600 * (boxes / 20) ** 0.4, 500, 3000))  # 600 for twenty boxes


class Schedule:
    """A short rise of the learning rate, a plateau, and a long fall to nothing.

    How long the fall is need not be known until the plateau ends. So with `steps = "auto"`, objects
    that have proved hard by then are trained for longer.
    """

    def __init__(self, settings: NetworkSettings, boxes: int, goes_on: bool = False) -> None:
        usual = usual_steps(settings, boxes)
        if goes_on and settings.steps == "auto":
            usual = round(usual * _GOING_ON_SHARE)
        self.steps = max(round(usual * settings.effort), 1)
        self._peak_rate = settings.learning_rate
        self._may_lengthen = settings.steps == "auto" and settings.effort >= 1
        self._review_step = 0.8 * (1 - _DECAY_SHARE) * usual
        self._box_losses: list[float] = []

    def rate(self, step: int) -> float:
        """For a step that is counted from 1."""
        left = 1 - (step - 1) / self.steps
        return self._peak_rate * min(step / _WARM_UP_STEPS, 1, left / _DECAY_SHARE)

    def note(self, step: int, box_loss: float) -> None:
        """Take the mean loss of the round that ended with this step."""
        self._box_losses.append(box_loss)
        if self._may_lengthen and step >= self._review_step:
            self._may_lengthen = False
            hardness = np.mean(self._box_losses[-3:]) / _EASY_BOX_LOSS
            self.steps = round(self.steps * np.clip(hardness**3, 1, _MOST_LENGTHENING))
