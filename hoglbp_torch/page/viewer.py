"""What the page shows, as plain values. All results and pictures come from the model."""

import secrets
import shlex
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch
from PIL import Image
from rich.text import Text
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log, warnings_heard
from hoglbp_torch.data.convert import to_pil
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.data.inputs import prepared
from hoglbp_torch.data.layout import Data
from hoglbp_torch.features.resize import resize
from hoglbp_torch.page.pictures import as_groups, data_address
from hoglbp_torch.pictures import drawing
from hoglbp_torch.runs.evaluation import AllSeenError, find_test_data
from hoglbp_torch.runs.tasks import task_of
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.report import Report
from hoglbp_torch.task.result import Objects

_PHOTO_SIDE, _EXPLAINED_SIDE, _REMEMBERED = 2400, 1000, 8


class _Answer(NamedTuple):
    """A photo that has been through the model. Its boxes go down to a score of 0."""

    name: str
    size: tuple[int, ...]
    image: Tensor  # for boxes, no larger than is worth showing
    result: Any
    sample: Sample | None


class Viewer:
    """A photo's key is its number in the gallery, or what `add_file` gave for it."""

    def __init__(
        self, model: Model, name: str, data: Data | None = None, command: list[str] | None = None
    ) -> None:
        """`command` is what `hoglbp predict` takes for this model, if it can take it."""
        self.model: Any = model
        self.name, self.command, self.task = name, command, task_of(model.config.kind)
        self.id = secrets.token_hex(8)
        self.has_boxes = model.config.kind != "classifier"
        with warnings_heard() as self.notices:
            self.dataset = self._test_images(data)
        self.samples = self.dataset.test
        self._recent: dict[str, _Answer] = {}
        self._all: list[Any] | None = None
        self._lock = threading.Lock()

    def _test_images(self, data: Data | None) -> Dataset:
        dataset: Dataset = Dataset("", [], [])
        try:
            if data or (self.model.data and self.model.data.test):
                dataset = find_test_data(self.model, self.name, data)
        except AllSeenError:
            self.notices.clear()
            dataset = find_test_data(self.model, self.name, data, include_seen=True)
            log.warning("The model was trained on all of these images, so they flatter it.")
        except InputError as error:
            if data:
                raise
            log.warning(f"There is no gallery, because {error}. Your own photos still work.")
        if dataset.synthetic:
            log.warning("These images are synthetic, and say nothing about accuracy on photos.")
        return dataset

    def warm_up(self) -> None:
        """Load the kernels now, so that the first click is as quick as the others."""
        noise = torch.randint(256, (3, 200, 200), generator=torch.Generator(), dtype=torch.uint8)
        self.show(self._remember("noise", self._answer("", noise, None)), None, pictures=True)
        with suppress(InputError):
            self.show("0", None, pictures=True)

    def overview(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "kind": self.model.config.kind,
            "notices": self.notices,
            "threshold": round(self.model.threshold, 2) if self.has_boxes else None,
            "images": [
                {"name": each.file, "classes": sorted({*each.names})} for each in self.samples
            ],
        }

    def thumbnail(self, index: int) -> Image.Image:
        return read_picture(self._present(self.samples[index]), drawing.thumbnail)

    def add_file(self, file: BinaryIO) -> str:
        answer = prepared(file, lambda image: self._answer(file.name, image, None))
        return self._remember(secrets.token_hex(8) + "-upload", answer)

    def show(self, key: str, threshold: float | None, pictures: bool) -> dict[str, Any]:
        """A photo's result at a threshold. Its `pictures` are the same at any."""
        answer, threshold = self._recall(key), self._or_usual(threshold)
        result = answer.result.above(threshold) if self.has_boxes else answer.result
        headline, table = result.as_table()
        shown = {"name": answer.name, "headline": headline, "table": table}
        shown["command"] = self._command_for(answer, threshold)
        if self.has_boxes:
            shown["boxes"] = [
                {"corners": corners, "name": str(name), "colour": drawing.class_colour(label)}
                for corners, name, label in zip(
                    result["boxes"].tolist(), result.names, result.labels, strict=True
                )
            ]
        if answer.sample:
            [judged] = self._assess([answer.sample], [answer.result], threshold).judgements
            shown["judgement"] = judged._asdict()
        return shown | (self._pictures(answer) if pictures else {})

    def test_all(self, threshold: float | None) -> Iterator[dict[str, Any]]:
        """How many images are done, now and then; at last the figures that `evaluate` prints."""
        try:
            if self._all is None:
                results = []
                for result in self.model.stream(map(self._present, self.samples), self._least):
                    results.append(result)
                    if len(results) % self.model.batch == 0:
                        yield {"done": len(results)}
                self._all = results
            report = self._assess(self.samples, self._all, self._or_usual(threshold))
        except InputError as error:
            yield {"error": str(error)}
            return
        yield {
            "figures": [each.plain for each in report.text if isinstance(each, Text)],
            "right": [each.is_right for each in report.judgements],
            "verdicts": None if self.has_boxes else [str(each["label"]) for each in report.results],
            "counts": report.metrics.get("counts"),
        }

    @property
    def _least(self) -> float | None:
        return 0 if self.has_boxes else None

    def _or_usual(self, threshold: float | None) -> Any:
        if not self.has_boxes:
            return None
        return self.model.threshold if threshold is None else threshold

    def _assess(self, samples: list[Sample], results: list[Any], threshold: Any) -> Report:
        if self.has_boxes and not self.task.ranks:
            results = [result.above(threshold) for result in results]
            samples = [*map(self._present, samples)]  # their masks are read again
        return self.task.assess(self.model, self.dataset.but(test=samples), results, threshold)

    def _present(self, sample: Sample) -> Sample:
        if not Path(sample.root).is_dir():
            raise InputError(
                f"The data is no longer at {sample.root}: put it back, or start hoglbp view "
                "again with --data."
            )
        return sample

    def _answer(self, name: str, image: Tensor, sample: Sample | None) -> _Answer:
        [result] = self.model([image], self._least)
        kept = _shrunk(image, _PHOTO_SIDE) if self.has_boxes else self.model.prepare(image)
        return _Answer(name, tuple(image.shape[1:]), kept, result, sample)

    def _remember(self, key: str, answer: _Answer) -> str:
        with self._lock:
            self._recent.pop(key, None)
            self._recent = dict([*self._recent.items(), (key, answer)][-_REMEMBERED:])
        return key

    def _recall(self, key: str) -> _Answer:
        answer = self._recent.get(key)
        if answer is None and key.isdecimal() and int(key) < len(self.samples):
            sample = self._present(self.samples[int(key)])
            answer = prepared(sample, lambda image: self._answer(sample.file, image, sample))
        if answer is None:
            raise InputError("That photo has been forgotten: choose it again.")
        self._remember(key, answer)
        return answer

    def _command_for(self, answer: _Answer, threshold: float | None) -> str | None:
        if not self.command:
            return None
        file = answer.sample.path if answer.sample else Path(answer.name)
        named = f"./{file}" if str(file).startswith("-") else str(file)
        options = [] if threshold is None else ["--threshold", f"{threshold:g}"]
        return shlex.join(
            ["hoglbp", "predict", self.command[0], named, *self.command[1:], *options]
        )

    def _pictures(self, answer: _Answer) -> dict[str, Any]:
        """The page draws boxes itself, so that it can zoom."""
        image, result = answer.image, answer.result
        if not isinstance(result, Objects):
            return {"groups": as_groups(self.model.explain(image, result))}
        groups = self.model.explain(_shrunk(image, _EXPLAINED_SIDE), result.take([]))
        groups.pop("Boxes", None)
        photo = {"address": data_address(to_pil(image)), "size": answer.size[::-1]}
        return {"photo": photo, "groups": as_groups(groups)}


def _shrunk(image: Tensor, side: int) -> Tensor:
    zoom = min(side / max(image.shape[1:]), 1)
    height, width = (max(round(each * zoom), 1) for each in image.shape[1:])
    return resize(image, (height, width))
