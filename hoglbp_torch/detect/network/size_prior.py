"""How large each class's objects are in the photos, which the pyramid hides from the network."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import constant
from hoglbp_torch.detect.network.scales import size_of
from hoglbp_torch.detect.scenes import Scene

_LEAST_SPREAD = 0.4  # in the logarithm of a size, since new photos may be nearer or further
_MOST_SURPRISE = 4  # a size that is stranger than this counts no further
_WEIGHT = 0.6


class SizePrior(NamedTuple):
    """A normal distribution of the logarithm of each class's size.

    A box loses score where its size suits another class better. A size that is strange for all
    classes costs nothing, so objects are still found when they are much nearer than in training.
    """

    means: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> Self:
        """It is empty unless whole scenes show several classes, and all of them."""
        whole = [scene for scene in scenes if not scene.is_crop]
        logs = np.log(size_of(np.vstack([scene.boxes for scene in whole])))
        labels = np.concatenate([scene.labels for scene in whole])
        by_class = [logs[labels == label] for label in range(len(scenes[0].classes))]
        if len(by_class) == 1 or not all(map(len, by_class)):
            return cls()
        means = tuple(round(float(each.mean()), 3) for each in by_class)
        spreads = tuple(round(float(np.hypot(each.std(), _LEAST_SPREAD)), 3) for each in by_class)
        return cls(means, spreads)

    def penalties(self, boxes: Tensor, labels: Tensor) -> Tensor:
        """N x K x 1: what the logit of each of N x K boxes loses."""
        means, spreads = _as_table(boxes, self)
        deviations = (size_of(boxes).clamp(min=1).log()[..., None] - means) / spreads
        surprises = (deviations**2 / 2).clamp(max=_MOST_SURPRISE)
        own = surprises.gather(2, labels[..., None])
        return _WEIGHT * (own - surprises.amin(dim=2, keepdim=True))


@constant
def _as_table(prior: SizePrior) -> NDArray:
    return np.array(prior, np.float32)
