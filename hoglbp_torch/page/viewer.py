"""What the page shows, as plain JSON values. All results and pictures come from the model."""

import secrets
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import torch
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.data.inputs import Picture, prepared
from hoglbp_torch.data.layout import Data
from hoglbp_torch.data.scaling import Scaler
from hoglbp_torch.page.gallery_images import GalleryImages, file_version
from hoglbp_torch.page.serving import Json
from hoglbp_torch.page.shown_report import shown_report
from hoglbp_torch.page.shown_result import as_jpeg, shown_pictures, shown_result
from hoglbp_torch.pictures import drawing
from hoglbp_torch.runs.tasks import task_of
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.report import Report
from hoglbp_torch.task.result import Result

_REMEMBERED_TESTS, _REMEMBERED_UPLOADS = 8, 20


class _Answer(NamedTuple):
    """A photo that has been through the model."""

    name: str
    version: str  # of its file
    result: Result  # any boxes go down to a score of 0, so that the threshold can move
    pictures: Json
    warnings: Sequence[str]  # about its pixels


class _RecentAnswers:
    """The last few answers, by key."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._answers: dict[str, _Answer] = {}
        self._lock = threading.Lock()

    def get(self, key: str) -> _Answer | None:
        with self._lock:
            return self._answers.get(key)

    def add(self, key: str, answer: _Answer) -> None:
        with self._lock:
            self._answers.pop(key, None)  # so that it becomes the newest
            self._answers[key] = answer
            if len(self._answers) > self._capacity:
                del self._answers[next(iter(self._answers))]


class Viewer:
    """A photo's key is its number in the gallery, or what `add_file` gave for it.

    Args:
        arguments: those that give `hoglbp predict` this model, if it is a saved one.
    """

    def __init__(
        self, model: Model, name: str, data: Data | None = None, arguments: list[str] | None = None
    ) -> None:
        self.model, self.name, self.arguments = model, name, arguments
        self.task = task_of(model.config.kind)
        self.id = secrets.token_hex(8)
        self._min_score = None if model.default_threshold is None else 0
        self._gallery = GalleryImages(model, name, data, self._min_score)
        self._recent_tests = _RecentAnswers(_REMEMBERED_TESTS)
        self._uploads = _RecentAnswers(_REMEMBERED_UPLOADS)

    @property
    def samples(self) -> dict[int, Sample]:
        """The gallery's images, by number."""
        return self._gallery.samples

    def warm_up(self) -> None:
        """Load the kernels now, so that the first click is as quick as the others."""
        noise = torch.randint(256, (3, 200, 200), generator=torch.Generator(), dtype=torch.uint8)
        self._result_and_pictures(noise)
        with suppress(InputError):  # there may be no gallery
            self.show("0", None, pictures=True)

    def overview(self) -> Json:
        threshold = self._threshold(None)
        return {
            "id": self.id,
            "name": self.name,
            "kind": self.model.config.kind,
            "notices": self._gallery.notices,
            "threshold": None if threshold is None else round(threshold, 2),
            "root": self._gallery.dataset.root,
            "images": [self._tile(sample) for sample in self.samples.values()],
            "max_uploads": _REMEMBERED_UPLOADS,
        }

    def thumbnail(self, number: int) -> bytes:
        sample = self._gallery.sample(number)
        return as_jpeg(read_picture(sample, drawing.thumbnail, self.model.pixel_range))

    def add_file(self, file: BinaryIO) -> str:
        key = f"upload:{secrets.token_hex(8)}"
        self._uploads.add(key, self._answer(file, file.name, version=key))
        return key

    def show(self, key: str, threshold: float | None, pictures: bool) -> Json:
        """A photo's result at a threshold. Its `pictures` change only with its version."""
        threshold = self._threshold(threshold)
        if key.isdecimal():
            sample = self._gallery.sample(int(key))
            answer, path = self._answer_test(sample), sample.path
            dataset = self._gallery.dataset.but(test=[sample])
            [judgement] = self._report(dataset, [answer.result], threshold).judgements
        elif upload := self._uploads.get(key):
            answer, path, judgement = upload, Path(upload.name), None
        else:
            raise InputError("That photo has been forgotten: choose it again.")

        shown = shown_result(_above(answer.result, threshold), judgement)
        shown |= {"name": answer.name, "version": answer.version}
        shown |= {"command": self._command(path, threshold), "warning": " ".join(answer.warnings)}
        return shown | answer.pictures if pictures else shown

    def test_all(self, threshold: float | None) -> Iterator[Json]:
        """Report now and then how many images are done, and at last what `evaluate` would print."""
        try:
            dataset, results, notices = yield from self._gallery.test()
            report = self._report(dataset, results, self._threshold(threshold))
        except InputError as error:
            yield {"error": str(error)}
            return
        tiles = [self._tile(sample) for sample in report.samples]
        yield shown_report(report, tiles) | {"notices": notices}

    def _tile(self, sample: Sample) -> Json:
        return {
            "number": self._gallery.numbers[sample.file],
            "name": sample.file,
            "version": file_version(sample.path),
            "classes": sorted(set(sample.names)),
            "truth": sample.truth,
        }

    def _threshold(self, asked: float | None) -> float | None:
        """The page has a threshold only where results can follow it without the model."""
        own = self.model.default_threshold
        return own if own is None or asked is None else asked

    def _report(self, dataset: Dataset, results: list[Result], threshold: float | None) -> Report:
        if not self.task.ranks:
            results = [_above(result, threshold) for result in results]
        return self.task.report(self.model, dataset, results, threshold)

    def _answer_test(self, sample: Sample) -> _Answer:
        version = file_version(sample.path)
        answer = self._recent_tests.get(sample.file)
        if answer is None or answer.version != version:
            answer = self._answer(sample, sample.file, version)
        self._recent_tests.add(sample.file, answer)
        return answer

    def _answer(self, picture: Picture, name: str, version: str) -> _Answer:
        scaler = Scaler(self.model.pixel_range)
        result, pictures = prepared(picture, self._result_and_pictures, scaler.read)
        return _Answer(name, version, result, pictures, scaler.warnings)

    def _result_and_pictures(self, image: Tensor) -> tuple[Result, Json]:
        [result] = self.model.answer_scaled([image], self._min_score)
        result = result.compact()
        return result, shown_pictures(self.model, image, result)

    def _command(self, path: Path, threshold: float | None) -> str | None:
        """The command that gives the same result in a terminal."""
        if not self.arguments:
            return None
        model, *options = self.arguments
        file = str(path)
        if file.startswith("-"):
            file = f"./{file}"
        if threshold is not None:
            options += ["--threshold", f"{threshold:g}"]
        return shlex.join(["hoglbp", "predict", model, file, *options])


def _above(result: Result, threshold: float | None) -> Result:
    return result if threshold is None else result.above(threshold)
