"""How a model is taught from the photos that are done, and asked about the others."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import torch

from hoglbp_torch.core.progress import Progress
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.editing.shapes import Shape
from hoglbp_torch.labelling.small_photos import SmallPhotos
from hoglbp_torch.task.model import Model


class Example(NamedTuple):
    """A photo that is done."""

    photo: str
    path: Path
    shapes: list[Shape]


class Pupil(NamedTuple):
    """A trained model. A lesson makes a new one, so others may go on using this."""

    model: Model
    shrink: int = 1  # it sees photos so many times smaller
    steps: int = 0  # of training, over all its lessons


class Guess(NamedTuple):
    shapes: list[Shape]
    doubt: float  # from 0, if the model is sure, to 1


class Dispute(NamedTuple):
    """A checked label that the model firmly disagrees with."""

    photo: str
    reason: str
    firmness: float
    label: str  # of the box
    box: tuple[float, ...] = ()


class Teacher(ABC):
    photos_a_lesson: ClassVar[int]  # so that a lesson takes no longer as the labels grow

    def __init__(self, photos: SmallPhotos, device: torch.device, backend: Backend) -> None:
        self.photos, self.device, self.backend = photos, device, backend

    @abstractmethod
    def lesson(
        self, pupil: Pupil | None, examples: Sequence[Example], news: int, progress: Progress
    ) -> Pupil | None:
        """A pupil that has learnt these examples, or None if they are too few to learn from.

        The first `news` of them have been labelled or corrected since the last lesson.
        """

    @abstractmethod
    def guess(self, pupil: Pupil, path: Path) -> Guess: ...

    @abstractmethod
    def disputes(
        self, pupil: Pupil, examples: Sequence[Example], progress: Progress
    ) -> Iterator[Dispute]: ...

    def needs_practice(self, pupil: Pupil, objects: int) -> bool:
        """Whether another lesson would help, though no label has changed."""
        return False
