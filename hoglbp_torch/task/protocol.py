"""What the commands need from a task. Each task fills in one `Task`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.core.settings import Backend, Config
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.items import Failure
from hoglbp_torch.data.screening import UNUSABLE, without_unusable
from hoglbp_torch.task.export_graph import Graph, Size
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.report import Report, Review
from hoglbp_torch.task.result import Result
from hoglbp_torch.task.survey import Survey

# A run folder's copies of a few photos. They are in one file, so that none is taken for a user's.
PHOTOS = "photos.zip"

# Gets a picture's name, the picture, and the training step at which it was drawn.
OnPicture = Callable[[str, Image.Image, int], None]


@dataclass
class Trained:
    model: Model
    dataset: Dataset  # as it was split for this model
    results: Sequence[Result]  # for its test images
    metrics: dict[str, float] = field(default_factory=dict)  # of the training itself
    plots: dict[str, Image.Image] = field(default_factory=dict)
    text: list[RenderableType] = field(default_factory=list)  # what training chose
    files: dict[str, bytes] = field(default_factory=dict)  # any more for its run folder, by name


class Trainer(Protocol):
    """Checks the data once, and then fits a model to it for each config of a sweep."""

    def train(self, config: Any, progress: Progress, on_picture: OnPicture) -> Trained: ...


@dataclass(frozen=True)
class Task:
    """One kind of model, with the functions that train, score, inspect and export it.

    Attributes:
        choose_config: from a data set and the settings asked for, to the config for a user who
            names none: its name, and any changes to it.
        test_set: checks a data set's test part, and puts it in a model's terms. It is also given
            the classes that were asked for, and the threshold.
        assess: scores a model's results for that test part, at a threshold.
        survey: describes a data set for `inspect`.
        graph: gives a model the form that is exported, for any size and threshold asked for.
        review: from one fold's model and every fold's report, to what they show together.
        trainer_from: as `trainer`, with a model to go on from as `start`, if this kind can.
        ranks: true if scoring needs every result, down to a score of 0.
        work: about how many seconds of a CPU thread a GPU saves in fitting a config to a data set.
    """

    config: type[Config]
    model: Callable[..., Model]
    choose_config: Callable[[Dataset, Mapping[str, Any]], tuple[str, dict[str, Any]]]
    trainer: Callable[[Dataset, Sequence[Any], torch.device, Backend], Trainer]
    test_set: Callable[[Any, Dataset, Sequence[str], float | None], Dataset]
    assess: Callable[[Any, Dataset, Sequence[Any], float | None], Report]
    survey: Callable[[Dataset], Survey]
    graph: Callable[[Any, Size | None, float | None], Graph]
    review: Callable[[Any, Sequence[Report]], Review] | None = None
    trainer_from: Callable[..., Trainer] | None = None
    ranks: bool = False
    work: Callable[[Dataset, Any], float] = lambda dataset, config: 0

    def test(
        self, model: Model, dataset: Dataset, threshold: float | None, progress: Progress
    ) -> tuple[Dataset, list[Result]]:
        """The test images that can be used, and their results, which `assess` needs."""
        threshold = 0 if self.ranks else threshold
        outcomes = model.outcomes(enumerate(dataset.test), threshold, track=False, refine=None)
        answers = (
            each.error if isinstance(each, Failure) else each[1].compact() for each in outcomes
        )
        return without_unusable(dataset, counted(answers, len(dataset.test), "Testing", progress))

    def report(
        self, model: Model, dataset: Dataset, results: Sequence[Result], threshold: float | None
    ) -> Report:
        """What `assess` gives, with the counts of images that bear on how far to trust it."""
        report = self.assess(model, dataset, results, threshold)
        tested = {sample.file for sample in dataset.test}
        report.add_remarks(
            possible_copies=len(tested.intersection(dataset.possible_copies)),
            unusable=len(dataset.left_out.get(UNUSABLE, [])),
        )
        return report
