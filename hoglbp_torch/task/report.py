"""How a model did on a set of images, in the forms that the screen, files and TensorBoard need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.core.text import counted_noun, line, plain_text, table
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.task.ranking import FALSE_ALARM, IGNORED
from hoglbp_torch.task.result import Result

MOST_LISTED = 50  # of more test images, only the first few mistakes are listed
_MOST_MISTAKES = 10

# The metrics that count doubtful test images, which a report has only if there are any.
REMARKS = {
    "possible_copies": "Scored, but possibly copies of training images",
    "unusable": "Not scored, as missing or unusable",
}

MISMEASURED = "mismeasured"  # the state of a right box with a wrong measurement, such as a distance
_STATES = {FALSE_ALARM: "false", IGNORED: "ignored"}


class Judgement(NamedTuple):
    """What was right and wrong in one image."""

    summary: str
    is_right: bool
    states: Sequence[str] = ()  # of each box found: "right", "false", "ignored" or MISMEASURED
    missed: Sequence[tuple[list[float], str]] = ()  # the box and class of each object not found
    corrections: Mapping[int, str] = {}  # each mismeasured row's true figure

    @classmethod
    def of_boxes(cls, matches: NDArray, missed: Sequence[tuple[list[float], str]]) -> "Judgement":
        """The judgement of boxes that `ranking.match` has matched."""
        states = [_STATES.get(match, "right") for match in matches.tolist()]
        right, false = states.count("right"), states.count("false")
        summary = f"{right} of {counted_noun(right + len(missed), 'object')} found"
        if missed:
            summary += f", {len(missed)} missed"
        if false:
            summary += f", {false} false"
        return cls(summary, not missed and not false, states, missed)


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
    judgements: list[Judgement]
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

    def add_remarks(self, **counts: int) -> None:
        """Put any of the `REMARKS` that apply into the metrics and the text."""
        for key, count in counts.items():
            if count:
                self.metrics[key] = count
                self.text.append(line(f"{REMARKS[key]}: {counted_noun(count, 'image')}"))

    def __str__(self) -> str:
        return plain_text(self.text)

    def __repr__(self) -> str:
        return f"<Report {self.metrics}>"


@dataclass(repr=False)
class Review:
    """What the folds of a cross-validation show together. Printing it gives the command's text.

    Attributes:
        doubtful: a row for each image whose label the model disputes, the firmest first.
        metrics: for a classifier, `calibration_error`.
        plots: charts and pictures, by name.
    """

    doubtful: list[dict[str, Any]]
    metrics: dict[str, float]
    text: list[RenderableType]
    plots: dict[str, Image.Image]

    def __str__(self) -> str:
        return plain_text(self.text)


def image_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], right: Sequence[bool], labels: int = 1
) -> list[RenderableType]:
    """A row for each test image if they are few, and otherwise for the first few mistakes."""
    if len(rows) <= MOST_LISTED:
        return [table(header, rows, labels), ""]
    mistakes = [row for row, is_right in zip(rows, right, strict=True) if not is_right]
    if not mistakes:
        return []
    more = len(mistakes) - _MOST_MISTAKES
    footnote = f"And {more:,} more; evaluate --csv FILE saves every image's outcome."
    header = ["Mistake", *header[1:]]
    return [table(header, mistakes[:_MOST_MISTAKES], labels, footnote if more > 0 else None), ""]
