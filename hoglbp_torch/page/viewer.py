"""What the page shows, as plain values. All results and pictures come from the model."""

import base64
import io
import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import torch
from PIL import Image
from rich.text import Text
from torch import Tensor

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.data.inputs import prepared
from hoglbp_torch.data.layout import Data
from hoglbp_torch.features.resize import resize
from hoglbp_torch.pictures import drawing
from hoglbp_torch.runs.configs import task_of
from hoglbp_torch.runs.evaluation import find_test_data
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.result import Objects

_LONGEST_SIDE, _REMEMBERED = 1200, 16


class Viewer:
    def __init__(self, model: Model, name: str, data: Data | None = None) -> None:
        self.model: Any = model
        self.name, self.notice, self.task = name, "", task_of(model.config.kind)
        self._threshold = 0 if self.task.ranks else None
        self.dataset: Dataset = Dataset("", [], [])
        try:
            if data or (model.data and model.data.test):
                self.dataset = find_test_data(model, name, data)
        except InputError as error:
            if data:
                raise
            self.notice = f"There is no gallery, because {error}. Your own photos still work."
        if self.dataset.synthetic:
            self.notice = "These images are synthetic, and say nothing about accuracy on photos."
        self.samples = self.dataset.test
        self._recent: dict[str, tuple[Tensor, Objects, float]] = {}  # for the slider
        self._lock = threading.Lock()

    def warm_up(self) -> None:
        """Load the kernels now, so that the first click is as quick as the others."""
        noise = torch.randint(256, (3, 200, 200), generator=torch.Generator(), dtype=torch.uint8)
        self._show(*self._answer(noise))
        if self.samples:
            with suppress(InputError):
                self.test_one(0)

    def overview(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.model.config.kind,
            "notice": self.notice,
            "images": [sample.file for sample in self.samples],
        }

    def thumbnail(self, index: int) -> Image.Image:
        return read_picture(self.samples[index], drawing.thumbnail)

    def test_one(self, index: int) -> dict[str, Any]:
        sample = self.samples[index]
        image, result = prepared(sample, self._answer)
        [right] = self.task.assess(
            self.model, self.dataset.but(test=[sample]), [result], None
        ).right
        return self._show(image, result) | {"right": right, "truth": sample.truth}

    def try_file(self, file: BinaryIO) -> dict[str, Any]:
        return self._show(*prepared(file, self._answer))

    def show_again(self, key: str, threshold: float) -> dict[str, Any]:
        if not (recent := self._recent.get(key)):
            raise InputError("That result has been forgotten: choose the image again.")
        image, result, zoom = recent
        return self._describe(image, result.above(threshold), zoom)

    def test_all(self) -> Iterator[dict[str, Any]]:
        """How many images are done, now and then; at last the figures that `evaluate` prints."""
        results = []
        try:
            for result in self.model.stream(self.samples, self._threshold):
                results.append(result)
                if len(results) % self.model.batch == 0:
                    yield {"done": len(results)}
            report = self.task.assess(self.model, self.dataset, results, None)
        except InputError as error:
            yield {"error": str(error)}
        else:
            figures = [each.plain for each in report.text if isinstance(each, Text)]
            yield {"figures": figures, "right": report.right}

    def _answer(self, image: Tensor) -> tuple[Tensor, Any]:
        return image, self.model([image], self._threshold)[0]

    def _show(self, image: Tensor, result: Any) -> dict[str, Any]:
        """Positions are drawn on a copy no larger than a screen, and reported as they are."""
        zoom = min(_LONGEST_SIDE / max(image.shape[1:]), 1) if isinstance(result, Objects) else 1
        height, width = (max(round(side * zoom), 1) for side in image.shape[1:])
        image = resize(image, (height, width))
        if not self.task.ranks:
            return self._describe(image, result, zoom)
        key, threshold = secrets.token_hex(8), self.model.threshold
        with self._lock:
            self._recent = dict(
                [*self._recent.items(), (key, (image, result, zoom))][-_REMEMBERED:]
            )
        shown = self._describe(image, result.above(threshold), zoom)
        return shown | {"key": key, "threshold": threshold}

    def _describe(self, image: Tensor, result: Any, zoom: float) -> dict[str, Any]:
        headline, rows = result.as_table()
        explanation = self.model.explain(image, result.scaled(zoom) if zoom < 1 else result)
        groups = [
            {
                "title": title,
                "pictures": [[text, _data_address(each)] for text, each in pictures.items()],
            }
            for title, pictures in explanation.items()
        ]
        return {"headline": headline, "table": rows, "groups": groups}


def encoded(picture: Image.Image) -> tuple[bytes, str]:
    """A picture's file and media type. JPEG is many times quicker to write than PNG."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue(), "image/jpeg"


def _data_address(picture: Image.Image) -> str:
    data, kind = encoded(picture)
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
