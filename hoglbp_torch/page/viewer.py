"""What the page shows, as plain JSON values. All results and pictures come from the model."""

import base64
import io
import math
import secrets
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import torch
from PIL import Image
from rich.text import Text
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log, warnings_heard
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.images import read_picture, to_pil
from hoglbp_torch.data.inputs import Picture, prepared
from hoglbp_torch.data.layout import Data
from hoglbp_torch.data.scaling import Scaler
from hoglbp_torch.features.resize import resize
from hoglbp_torch.page.serving import Json
from hoglbp_torch.pictures import drawing
from hoglbp_torch.runs.evaluation import AllSeenError, find_test_data
from hoglbp_torch.runs.tasks import task_of
from hoglbp_torch.task.model import Explanation, Model
from hoglbp_torch.task.report import Report
from hoglbp_torch.task.result import Objects, Result

_PHOTO_SIDE, _EXPLAINED_SIDE = 2400, 1000  # the most pixels that are worth showing
_REMEMBERED_PHOTOS = 8


class _Answer(NamedTuple):
    """A photo that has been through the model."""

    name: str
    size: Sequence[int]  # its height and width
    image: Tensor  # no larger than its pictures need
    result: Result  # any boxes go down to a score of 0, so that the threshold can move
    sample: Sample | None  # None for an upload
    warnings: Sequence[str] = ()  # about its pixels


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
        with warnings_heard() as self.notices:
            self.dataset = self._find_gallery(data)
        self.samples: list[Sample] = self.dataset.test
        self._min_score = None if model.default_threshold is None else 0
        self._recent: dict[str, _Answer] = {}
        self._test_results: list[Result] | None = None
        self._lock = threading.Lock()

    def _find_gallery(self, data: Data | None) -> Dataset:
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
        self._pictures(self._answer("noise", noise, None))
        with suppress(InputError):  # there may be no gallery
            self.show("0", None, pictures=True)

    def overview(self) -> Json:
        threshold = self._threshold(None)
        images = [{"name": each.file, "classes": sorted(set(each.names))} for each in self.samples]
        return {
            "id": self.id,
            "name": self.name,
            "kind": self.model.config.kind,
            "notices": self.notices,
            "threshold": None if threshold is None else round(threshold, 2),
            "images": images,
        }

    def thumbnail(self, index: int) -> bytes:
        sample = _require_present(self.samples[index])
        return _as_jpeg(read_picture(sample, drawing.thumbnail, self.model.pixel_range))

    def add_file(self, file: BinaryIO) -> str:
        key = secrets.token_hex(8) + "-upload"
        self._remember(key, self._read_and_answer(file, file.name, None))
        return key

    def show(self, key: str, threshold: float | None, pictures: bool) -> Json:
        """A photo's result at a threshold. Its `pictures` are the same at any threshold."""
        answer = self._recall(key)
        threshold = self._threshold(threshold)
        result = _above(answer.result, threshold)
        shown: Json = {"name": answer.name, "command": self._command(answer, threshold)}
        shown["warning"] = " ".join(answer.warnings)
        shown["headline"], shown["table"] = result.as_table()
        if result.objects is not None:
            shown["boxes"] = _as_boxes(result.objects)
        if answer.sample:
            [judgement] = self._assess([answer.sample], [answer.result], threshold).judgements
            shown["judgement"] = judgement._asdict()
        if pictures:
            shown |= self._pictures(answer)
        return shown

    def test_all(self, threshold: float | None) -> Iterator[Json]:
        """Report now and then how many images are done, and at last what `evaluate` would print."""
        try:
            if self._test_results is None:
                results = []
                samples = map(_require_present, self.samples)
                for result in self.model.stream(samples, self._min_score):
                    results.append(result.compact())
                    if len(results) % self.model.batch == 0:
                        yield {"done": len(results)}
                self._test_results = results
            report = self._assess(self.samples, self._test_results, self._threshold(threshold))
        except InputError as error:
            yield {"error": str(error)}
            return
        outcome: Json = {
            "figures": [piece.plain for piece in report.text if isinstance(piece, Text)],
            "right": [judgement.is_right for judgement in report.judgements],
            "counts": report.metrics.get("counts"),
        }
        verdicts = [result.verdict for result in report.results]
        if any(verdicts):
            outcome["verdicts"] = [str(label) for label, _ in filter(None, verdicts)]
            outcome["labels"] = [str(label) for label in self.model.classes]
        yield outcome

    def _threshold(self, asked: float | None) -> float | None:
        """The page has a threshold only where results can follow it without the model."""
        own = self.model.default_threshold
        return own if own is None or asked is None else asked

    def _assess(
        self, samples: list[Sample], results: list[Result], threshold: float | None
    ) -> Report:
        if not self.task.ranks:
            results = [_above(result, threshold) for result in results]
        return self.task.assess(self.model, self.dataset.but(test=samples), results, threshold)

    def _read_and_answer(self, picture: Picture, name: str, sample: Sample | None) -> _Answer:
        scaler = Scaler(self.model.pixel_range)
        answer = prepared(picture, lambda image: self._answer(name, image, sample), scaler.read)
        return answer._replace(warnings=scaler.warnings)

    def _answer(self, name: str, image: Tensor, sample: Sample | None) -> _Answer:
        [result] = self.model.answer_scaled([image], self._min_score)
        has_boxes = result.objects is not None
        kept = _shrunk(image, _PHOTO_SIDE) if has_boxes else self.model.prepare(image)
        return _Answer(name, image.shape[1:], kept, result.compact(), sample)

    def _remember(self, key: str, answer: _Answer) -> None:
        with self._lock:
            self._recent.pop(key, None)  # so that it becomes the newest
            self._recent[key] = answer
            if len(self._recent) > _REMEMBERED_PHOTOS:
                del self._recent[next(iter(self._recent))]

    def _recall(self, key: str) -> _Answer:
        with self._lock:
            answer = self._recent.get(key)
        if answer is None:
            if not key.isdecimal() or int(key) >= len(self.samples):
                raise InputError("That photo has been forgotten: choose it again.")
            sample = _require_present(self.samples[int(key)])
            answer = self._read_and_answer(sample, sample.file, sample)
        self._remember(key, answer)
        return answer

    def _command(self, answer: _Answer, threshold: float | None) -> str | None:
        """The command that gives the same result in a terminal."""
        if not self.arguments:
            return None
        model, *options = self.arguments
        file = str(answer.sample.path if answer.sample else Path(answer.name))
        if file.startswith("-"):
            file = f"./{file}"
        if threshold is not None:
            options += ["--threshold", f"{threshold:g}"]
        return shlex.join(["hoglbp", "predict", model, file, *options])

    def _pictures(self, answer: _Answer) -> Json:
        if answer.result.objects is None:
            return {"groups": _as_groups(self.model.explain(answer.image, answer.result))}
        # The page draws the boxes itself, so that it can zoom.
        no_boxes = answer.result.above(math.inf)
        explanation = self.model.explain(_shrunk(answer.image, _EXPLAINED_SIDE), no_boxes)
        explanation.pop("Boxes", None)
        height, width = answer.size
        photo = {"url": _as_data_url(to_pil(answer.image)), "width": width, "height": height}
        return {"photo": photo, "groups": _as_groups(explanation)}


def _require_present(sample: Sample) -> Sample:
    if not Path(sample.root).is_dir():
        raise InputError(
            f"The data is no longer at {sample.root}: put it back, or start hoglbp view "
            "again with --data."
        )
    return sample


def _above(result: Result, threshold: float | None) -> Result:
    return result if threshold is None else result.above(threshold)


def _shrunk(image: Tensor, side: int) -> Tensor:
    zoom = min(side / max(image.shape[1:]), 1)
    height, width = (max(round(length * zoom), 1) for length in image.shape[1:])
    return resize(image, (height, width))


def _as_boxes(result: Objects) -> list[Json]:
    rows = zip(result["boxes"].tolist(), result["scores"].tolist(), result.labels, strict=True)
    boxes = []
    for corners, score, label in rows:
        name, colour = str(result.classes[label]), drawing.class_colour(label)
        boxes.append({"corners": corners, "score": f"{score:.3f}", "name": name, "colour": colour})
    return boxes


def _as_groups(explanation: Explanation) -> list[Json]:
    groups = []
    for title, pictures in explanation.items():
        listed = [{"caption": text, "url": _as_data_url(each)} for text, each in pictures.items()]
        groups.append({"title": title, "pictures": listed})
    return groups


def _as_jpeg(picture: Image.Image) -> bytes:
    """JPEG is many times quicker to write than PNG."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue()


def _as_data_url(picture: Image.Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(_as_jpeg(picture)).decode()
