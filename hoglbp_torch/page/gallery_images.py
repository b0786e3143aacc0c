"""The test images of `hoglbp view` and their results, kept in step with the files."""

import os
import threading
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log, warnings_heard
from hoglbp_torch.core.text import count_notes
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.items import Failure
from hoglbp_torch.data.layout import Data
from hoglbp_torch.data.screening import without_unusable
from hoglbp_torch.page.serving import Json
from hoglbp_torch.runs.evaluation import AllSeenError, find_test_data
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.result import Result


class Tested(NamedTuple):
    dataset: Dataset  # without the images that could not be used
    results: list[Result]
    notices: list[str]


class GalleryImages:
    """The images that `evaluate` would score. Each keeps its number when they are listed again.

    Attributes:
        samples: the images of the latest listing, by number.
        notices: what the user should know about that listing.
    """

    def __init__(self, model: Model, name: str, data: Data | None, min_score: float | None) -> None:
        self._model, self._name, self._data, self._min_score = model, name, data, min_score
        self.dataset: Dataset = Dataset("", [], [])
        self.samples: dict[int, Sample] = {}
        self.notices: list[str] = []
        self.numbers: dict[str, int] = {}  # of every file that has been listed
        self._listed_version = 0
        self._outcomes: dict[tuple[str, str], Result | InputError] = {}  # by file and version
        self._tested: Tested | None = None
        self._lock = threading.Lock()
        try:
            if data or (model.data and model.data.test):
                self._list_images()
        except InputError as error:
            if data:
                raise
            self.notices = [f"There is no gallery, because {error}. Your own photos still work."]
            log.warning(*self.notices)

    def sample(self, number: int) -> Sample:
        sample = self.samples.get(number)
        if sample is None:
            raise InputError("That image is no longer in the test.")
        self._require_data()
        return sample

    def test(self) -> Generator[Json, None, Tested]:
        """Answer the images that are new or changed, and report now and then how many are done."""
        with self._lock:
            self._require_data()
            if self._data_version() != self._listed_version:
                self._list_images()
            if self._tested is None:
                outcomes = yield from self._answer_all()
                with warnings_heard() as notices:
                    dataset, results = without_unusable(self.dataset, outcomes)
                self._tested = Tested(dataset, results, self.notices + notices)
            return self._tested

    def _answer_all(self) -> Generator[Json, None, list[Result | InputError]]:
        samples = self.dataset.test
        keys = [(sample.file, file_version(sample.path)) for sample in samples]
        self._outcomes = {key: self._outcomes[key] for key in keys if key in self._outcomes}
        waiting = [row for row, key in enumerate(keys) if key not in self._outcomes]

        pictures = ((row, samples[row]) for row in waiting)
        outcomes = self._model.outcomes(pictures, self._min_score, track=False, refine=None)
        for done, (row, outcome) in enumerate(zip(waiting, outcomes, strict=True), start=1):
            if isinstance(outcome, Failure):
                self._outcomes[keys[row]] = outcome.error
            else:
                _, result = outcome
                self._outcomes[keys[row]] = result.compact()
            if done % self._model.batch == 0:
                yield {"done": done, "total": len(waiting)}
        return [self._outcomes[key] for key in keys]

    def _list_images(self) -> None:
        with warnings_heard() as notices:
            try:
                dataset = find_test_data(self._model, self._name, self._data)
            except AllSeenError:
                notices.clear()
                dataset = find_test_data(self._model, self._name, self._data, include_seen=True)
                log.warning("The model was trained on all of these images, so they flatter it.")
            if dataset.synthetic:
                log.warning("These images are synthetic, and say nothing about accuracy on photos.")
            self._warn_of_removed(dataset)

        for sample in dataset.test:
            self.numbers.setdefault(sample.file, len(self.numbers))
        self.samples = {self.numbers[sample.file]: sample for sample in dataset.test}
        self.dataset, self.notices, self._tested = dataset, notices, None
        self._listed_version = self._data_version()

    def _warn_of_removed(self, dataset: Dataset) -> None:
        """A new listing of a folder does not miss a deleted file, but the user may."""
        accounted_for = {sample.file for sample in dataset.test}.union(*dataset.left_out.values())
        removed = [file for file in self.numbers if file not in accounted_for]
        if removed:
            log.warning(*count_notes({"No longer in the test": removed}))

    def _data_version(self) -> int:
        """A number that changes if any image, mask or label file comes, goes or changes."""
        paths = {sample.path for sample in self.dataset.test}  # these may lie outside the folder
        for folder, _, names in os.walk(self.dataset.root):
            paths.update(Path(folder, name) for name in names)
        return hash(frozenset((path, file_version(path)) for path in paths))

    def _require_data(self) -> None:
        if not self.samples:
            raise InputError("There are no test images: start hoglbp view again with --data.")
        if not Path(self.dataset.root).is_dir():
            raise InputError(
                f"The data is no longer at {self.dataset.root}: put it back, or start hoglbp view "
                "again with --data."
            )


def file_version(path: Path) -> str:
    """A text that changes when the file does, even if a copy of the same date replaces it."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
