"""What the commands need to know about each kind of model: one module for each."""

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor

from hoglbp_torch.cli import runs
from hoglbp_torch.config import SEARCH, Config
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.images import read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.models.base import Model, Result
from hoglbp_torch.models.files import find_model, load
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress
from hoglbp_torch.report.report import Report
from hoglbp_torch.streams import batched, read_ahead


@dataclass
class Trained:
    model: Model
    dataset: Dataset  # as it was split for this model
    results: list[Result]  # for the test images
    figures: dict[str, float] = field(default_factory=dict)  # about the training itself
    pictures: dict[str, Image.Image] = field(default_factory=dict)


class Trainer(ABC):
    """Reads and checks the data once, then trains a model for each config."""

    dataset: Dataset  # before any split

    @abstractmethod
    def __init__(
        self,
        root: Path,
        configs: Sequence[Config],
        device: torch.device,
        backend: Backend,
        progress: Progress,
    ) -> None: ...

    @abstractmethod
    def train(self, config: Any, progress: Progress) -> Trained: ...


class Job(ABC):
    """A trained model, as the commands use it."""

    sample: ClassVar[type[Sample]]
    trainer: ClassVar[type[Trainer]]
    batch: ClassVar[int] = 1  # images read and given to the model at a time
    test_threshold: ClassVar[float | None] = None

    def __init__(self, model: Any, recorded: Dataset | None = None) -> None:
        """`recorded` lists the files of the model's run, if it has one."""
        self.model, self.recorded = model, recorded

    @abstractmethod
    def read_data(self, root: Path, label: str) -> Dataset:
        """A folder's labelled images, in this model's terms. `label` picks a class of box."""

    @abstractmethod
    def assess(self, dataset: Dataset, results: Sequence[Result]) -> Report:
        """Score the results of `test` on `dataset.test`."""

    @abstractmethod
    def as_json(self, result: Result) -> dict[str, Any]: ...

    @abstractmethod
    def as_text(self, result: Result) -> str: ...

    @abstractmethod
    def draw(self, image: Tensor, result: Result) -> Image.Image: ...

    @abstractmethod
    def as_table(self, result: Result) -> tuple[str, list[list[str]]]:
        """A headline, and rows of details under their header."""

    @abstractmethod
    def explain(self, image: Tensor, result: Result) -> dict[str, dict[str, Image.Image]]:
        """Groups of captioned pictures that show why. A group's only picture needs no caption."""

    @abstractmethod
    def truth(self, sample: Any) -> str:
        """A test image's right answer, in a few words."""

    def missing_data(self) -> str | None:
        """What `draw` has to leave out, if anything."""
        return None

    def prepare(self, image: Tensor) -> Tensor:
        """Check an image and shrink it to what the model uses, while it is being read."""
        return image

    def test(self, dataset: Dataset) -> Iterator[Result]:
        """Each test image's result, as `assess` needs it."""
        paths = map(dataset.path, dataset.test)
        images = read_ahead(lambda path: read_prepared(path, self.prepare), paths, self.batch)
        for some in batched(images, self.batch):
            yield from self.model(some, threshold=self.test_threshold)


def job_class(kind: str) -> type[Job]:
    return getattr(import_module(f"{__name__}.{kind}"), f"{kind.capitalize()}Job")


def job_for(model: Model) -> Job:
    return job_class(model.config.kind)(model)


def open_job(source: str | Path, options: Namespace) -> Job:
    """Load a model on the chosen device, with any options for a detector's search."""
    model = load(source, options.device, options.backend)
    if search := {key: vars(options)[key] for key in SEARCH if vars(options).get(key) is not None}:
        if not hasattr(model, "search"):
            option = next(iter(search)).replace("_", "-")
            raise InputError(f"--{option} is for detectors, and {source} is a {model.config.kind}")
        model.search(**search)
    job = job_class(model.config.kind)
    return job(model, runs.read_dataset(find_model(source), job.sample))
