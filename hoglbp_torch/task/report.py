"""How a model did on a set of images, in the forms that the screen, files and TensorBoard need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.core.text import plain_text
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.task.result import Result


@dataclass(repr=False)
class Report:
    """The outcome of `evaluate`. Printing it gives the command's text.

    Attributes:
        metrics: the figures, as `hoglbp evaluate --json` prints them.
        samples: the images that were scored.
        results: the model's result for each.
        right: for each, whether the model made no mistake on it.
        rows: for each, its row of the `--csv` file, by column.
    """

    metrics: dict[str, Any]
    samples: Sequence[Sample]
    results: Sequence[Result]
    right: list[bool]
    rows: list[dict[str, Any]]
    text: list[RenderableType]
    draw_plots: Callable[[], dict[str, Image.Image]]
    ranking: list[tuple[bool, float]] = field(default_factory=list)  # truth and score, for PR

    @property
    def mistakes(self) -> list[tuple[Any, Result]]:
        """The sample and the result of each image with a mistake."""
        cases = zip(self.samples, self.results, self.right, strict=True)
        return [(sample, result) for sample, result, right in cases if not right]

    @cached_property
    def plots(self) -> dict[str, Image.Image]:
        """Charts and the worst mistakes, by name. They are drawn when first asked for."""
        return self.draw_plots()

    def __str__(self) -> str:
        return plain_text(self.text)

    def __repr__(self) -> str:
        return f"<Report {self.metrics}>"
