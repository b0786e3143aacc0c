"""What the page shows, as plain values. All results and pictures come from the model's job."""

import base64
import io
import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import torch
from msgspec.structs import replace
from PIL import Image
from rich.text import Text
from torch import Tensor

from hoglbp_torch.cli.evaluate import find_test_data
from hoglbp_torch.cli.jobs import Job
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_picture, read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.resize import resize
from hoglbp_torch.models.base import Result
from hoglbp_torch.report import drawing

_LONGEST_SIDE, _REMEMBERED = 1200, 16


class Viewer:
    def __init__(self, job: Job, name: str, root: Path | None = None) -> None:
        self.job, self.name, self.notice = job, name, ""
        self.dataset: Dataset = Dataset("", [], [])
        try:
            if root or (job.recorded and job.recorded.test):
                self.dataset = find_test_data(job, name, root)
        except InputError as error:
            if root:
                raise
            self.notice = f"There is no gallery, because {error}. Your own photos still work."
        if self.dataset.synthetic:
            self.notice = "These images are synthetic, and say nothing about accuracy on photos."
        self.samples = self.dataset.test
        self._recent: dict[str, tuple[Tensor, Result]] = {}  # for the slider
        self._lock = threading.Lock()

    def warm_up(self) -> None:
        """Load the kernels now, so that the first click is as quick as the others."""
        noise = torch.randint(256, (3, 200, 200), generator=torch.Generator(), dtype=torch.uint8)
        self._show(noise, self._answer(noise))
        if self.samples:
            with suppress(InputError):
                self.test_one(0)

    def overview(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.job.model.config.kind,
            "notice": self.notice,
            "images": [sample.file for sample in self.samples],
        }

    def thumbnail(self, index: int) -> Image.Image:
        return read_picture(self.dataset.path(self.samples[index]), drawing.thumbnail)

    def test_one(self, index: int) -> dict[str, Any]:
        sample = self.samples[index]
        image, result = read_prepared(
            self.dataset.path(sample), lambda image: (image, self._answer(image))
        )
        [right] = self.job.assess(replace(self.dataset, test=[sample]), [result]).right
        return self._show(image, result) | {"right": right, "truth": self.job.truth(sample)}

    def try_file(self, file: BinaryIO) -> dict[str, Any]:
        return self._show(*read_prepared(file, lambda image: (image, self._answer(image))))

    def show_again(self, key: str, threshold: float) -> dict[str, Any]:
        if not (recent := self._recent.get(key)):
            raise InputError("That result has been forgotten: choose the image again.")
        return self._describe(*recent, threshold)

    def test_all(self) -> Iterator[dict[str, Any]]:
        """How many images are done, now and then; at last the figures that `evaluate` prints."""
        results = []
        try:
            for result in self.job.test(self.dataset):
                results.append(result)
                if len(results) % self.job.batch == 0:
                    yield {"done": len(results)}
            report = self.job.assess(self.dataset, results)
        except InputError as error:
            yield {"error": str(error)}
        else:
            yield {
                "figures": [each.plain for each in report.text if isinstance(each, Text)],
                "right": report.right,
            }

    def _answer(self, image: Tensor) -> Result:
        return self.job.model([image], threshold=self.job.test_threshold)[0]

    def _show(self, image: Tensor, result: Result) -> dict[str, Any]:
        """Positions are drawn on a copy no larger than a screen, and reported as they are."""
        if (zoom := _LONGEST_SIDE / max(image.shape[1:])) < 1 and "boxes" in result:
            height, width = (max(round(side * zoom), 1) for side in image.shape[1:])
            image, result = resize(image, (height, width)), result | {"zoom": zoom}
        if self.job.test_threshold is None:
            return self._describe(image, result, None)
        key, threshold = secrets.token_hex(8), self.job.model.config.threshold
        with self._lock:
            self._recent = dict([*self._recent.items(), (key, (image, result))][-_REMEMBERED:])
        return self._describe(image, result, threshold) | {"key": key, "threshold": threshold}

    def _describe(self, image: Tensor, result: Result, threshold: float | None) -> dict[str, Any]:
        zoom, result = result.get("zoom", 1), {k: v for k, v in result.items() if k != "zoom"}
        if threshold is not None:
            result = {key: values[result["scores"] >= threshold] for key, values in result.items()}
        drawn = {k: v * zoom if k in ("boxes", "centroids") else v for k, v in result.items()}
        headline, rows = self.job.as_table(result)
        return {
            "headline": headline,
            "table": rows,
            "groups": [
                {
                    "title": title,
                    "pictures": [
                        [caption, _data_address(picture)] for caption, picture in pictures.items()
                    ],
                }
                for title, pictures in self.job.explain(image, drawn).items()
                if pictures
            ],
        }


def encoded(picture: Image.Image) -> tuple[bytes, str]:
    """A picture's file and media type. JPEG is many times quicker to write than PNG."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue(), "image/jpeg"


def _data_address(picture: Image.Image) -> str:
    data, kind = encoded(picture)
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
