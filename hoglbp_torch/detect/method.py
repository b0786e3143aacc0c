"""What a detector needs from its method, which is the network or the templates."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core.progress import Progress
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.names import Label
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Scene, Skipped
from hoglbp_torch.detect.shared_boxes import RivalGroups
from hoglbp_torch.task.model import Explanation
from hoglbp_torch.task.protocol import OnPicture

MOST_ZOOM = 8  # no method enlarges an image further than this
_SECONDS_A_MEGAPIXEL = 0.08


class Start(NamedTuple):
    """A trained method to go on from. Training leaves it as it is."""

    method: "Method"
    classes: list[Label]


@dataclass
class TrainingJob:
    """All that a method learns from, and where it reports."""

    config: DetectorConfig
    scenes: list[Scene]
    classes: list[Label]
    rivals: RivalGroups
    skipped: Skipped  # a method adds the boxes that it cannot use
    device: torch.device
    backend: Backend
    progress: Progress
    on_picture: OnPicture | None
    start: Start | None = None


class Method(nn.Module, ABC):
    """A trained way to propose boxes."""

    decoded_bytes: ClassVar[int]  # so many bytes of training images stay decoded after first use
    can_batch: ClassVar[bool] = True  # whether `propose` takes several images and a capacity
    can_export: ClassVar[bool] = True  # whether `propose` consists of tensor operators alone
    gpu_saving_a_megapixel: ClassVar[float] = 0  # seconds of a CPU thread, in searching

    @classmethod
    @abstractmethod
    def fit(cls, job: TrainingJob) -> Self:
        """Train, and calibrate the scores."""

    @classmethod
    @abstractmethod
    def from_facts(cls, config: DetectorConfig, facts: dict[str, Any], backend: Backend) -> Self:
        """An untrained module that can take the `state_dict()` of the one with these facts."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What training chose besides the weights, as plain JSON values."""

    @abstractmethod
    def propose(
        self, images: Tensor, config: DetectorConfig, threshold: float, capacity: int | None
    ) -> Proposals:
        """The boxes that may score `threshold` in N x C x H x W images, before suppression.

        Each sheet of the pyramid gives `capacity` boxes at most. None is no limit, for one image.
        """

    @abstractmethod
    def explain(self, image: Tensor, classes: list[Label], config: DetectorConfig) -> Explanation:
        """Pictures that show why it finds what it does in this image."""

    def plots(self, classes: list[Label]) -> dict[str, Image.Image]:
        """Pictures of what it has learnt, which a run saves."""
        return {}

    @classmethod
    def training_work(cls, config: DetectorConfig, boxes: int) -> float:
        """About how many seconds of a CPU thread a GPU saves in learning from so many boxes."""
        return 0

    @property
    def seconds_a_megapixel(self) -> float:
        """About how long a CPU thread takes to search a pyramid without kernels."""
        return _SECONDS_A_MEGAPIXEL

    @property
    @abstractmethod
    def smallest(self) -> float:
        """The height in pixels from which it looks for objects, unless a config says otherwise."""

    @property
    @abstractmethod
    def least_height(self) -> float:
        """The least height that a config may ask for."""


def least_logit(threshold: float) -> float:
    """The logit from which to search. It is a little low, so that rounding loses no box."""
    score = max(0.999 * threshold, 1e-9)
    return math.log(score / (1 - score))
