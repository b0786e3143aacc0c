"""A run's TensorBoard log."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams


class Board:
    """The writer of one run's log. It is also a `Progress`: each figure becomes a curve."""

    def __init__(self, folder: Path) -> None:
        self.writer = SummaryWriter(str(folder), flush_secs=5)
        self.steps: Counter[str] = Counter()

    def __call__(self, task: str, done: int, total: int, **figures: float) -> None:
        for name, value in figures.items():
            self.steps[name] += 1
            tag = name.replace("_", "/", 1) if name.startswith("test_") else f"train/{name}"
            self.writer.add_scalar(tag, value, self.steps[name])

    def add_picture(self, name: str, picture: Image.Image, step: int = 0) -> None:
        file = io.BytesIO()
        picture.save(file, "PNG", compress_level=1)
        self.add_png(name, file.getvalue(), picture.size, step)

    def add_png(self, name: str, png: bytes, size: tuple[int, int], step: int = 0) -> None:
        """Log a picture as it was saved; `add_image` would compress it again, slowly."""
        image = Summary.Image(width=size[0], height=size[1], encoded_image_string=png)
        summary = Summary(value=[Summary.Value(tag=name, image=image)])
        assert self.writer.file_writer
        self.writer.file_writer.add_summary(summary, step)

    def add_ranking(self, ranking: Sequence[tuple[bool, float]]) -> None:
        truths, scores = map(np.array, zip(*ranking, strict=True))
        self.writer.add_pr_curve("test/precision_recall", truths, scores)

    def add_outcome(self, settings: Mapping[str, Any], metrics: Mapping[str, Any]) -> None:
        """One row of the HParams table. `add_hparams` would log it as a second run."""
        numbers = {key: each for key, each in settings.items() if isinstance(each, int | float)}
        columns = {key: str(each) for key, each in settings.items()} | numbers
        figures = {
            f"final/{key}": each for key, each in metrics.items() if isinstance(each, int | float)
        }
        assert self.writer.file_writer
        for summary in hparams(columns, figures):
            self.writer.file_writer.add_summary(summary)
        for name, value in figures.items():
            self.writer.add_scalar(name, value)

    def close(self) -> None:
        self.writer.close()
