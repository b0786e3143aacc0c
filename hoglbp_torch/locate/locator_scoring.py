"""Score a colour locator against true masks and distances."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict
from PIL import Image
from rich.console import RenderableType
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.text import line, table
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.locate.located import Located
from hoglbp_torch.locate.locator import Locator
from hoglbp_torch.locate.locator_fitting import match_objects
from hoglbp_torch.locate.mask_classes import with_one_class
from hoglbp_torch.locate.regions import true_objects
from hoglbp_torch.locate.training_photos import read_checked
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.report import Judgement, Report

_MAX_LISTED = 50  # of more photos than this, only those with mistakes are listed
_MAX_DRAWN = 24
_MAX_DEPTH_ERROR = 0.3  # as a share of the distance; the page calls a larger error wrong


class CheckedPhoto(Masked):
    """A test photo that has been checked. It keeps its true boxes, so scoring reads no mask."""

    true_boxes: list[list[float]] = []

    def as_listed(self) -> dict[str, Any]:
        row = super().as_listed()
        del row["true_boxes"]  # the mask may be redrawn before the next test
        return row


class _Outcome(NamedTuple):
    """How a locator did on one photo."""

    objects: int
    found: int
    false_boxes: int
    depths: list[tuple[float, float]]  # the true and the estimated depth of each object found
    judgement: Judgement


def check_photo(sample: Masked) -> tuple[CheckedPhoto, Tensor]:
    """Read a test photo and its mask, and return the sample with its true boxes, and its image."""
    image, mask = read_checked(sample, sample, sample.distances)
    boxes = true_objects(mask, len(sample.distances or [])).boxes.tolist()
    return CheckedPhoto(**asdict(sample) | {"true_boxes": boxes}), image


def test_set(
    model: Locator, dataset: Dataset[Masked], chosen: Sequence[str], threshold: float | None
) -> Dataset:
    """The data with one class as the object, once each test photo and mask has been checked."""
    dataset = with_one_class(dataset, chosen or model.config.classes)
    return dataset.but(test=[sample for sample, _ in read_ahead(check_photo, dataset.test)])


def assess(
    model: Locator,
    dataset: Dataset[CheckedPhoto],
    results: Sequence[Located],
    threshold: float | None,
) -> Report:
    """A box is right at an IoU of 0.5. Depth error is over the objects that were found."""
    samples = dataset.test
    outcomes = [_judge(sample, result) for sample, result in zip(samples, results, strict=True)]
    objects = sum(outcome.objects for outcome in outcomes)
    found = sum(outcome.found for outcome in outcomes)
    boxes = found + sum(outcome.false_boxes for outcome in outcomes)
    errors = [abs(estimate - true) for outcome in outcomes for true, estimate in outcome.depths]
    metrics = {
        "count": len(results),
        "precision": found / boxes if boxes else 1.0,
        "recall": found / objects if objects else 1.0,
        "depth_mae": float(np.mean(errors)) if errors else None,
    }

    right = [outcome.found == outcome.objects and not outcome.false_boxes for outcome in outcomes]
    rows = [_as_row(outcome) for outcome in outcomes]
    listed = [
        [sample.file, *row.values()]
        for sample, row, is_right in zip(samples, rows, right, strict=True)
        if len(rows) <= _MAX_LISTED or not is_right
    ]
    precision = f"Precision: {metrics['precision']:.1%} ({found:,} of {boxes:,} boxes)"
    text: list[RenderableType] = [
        table(["Photo", "Found", "False boxes", "Depth (m)"], listed),
        "",
        line(f"Recall: {metrics['recall']:.1%} ({found:,} of {objects:,} objects)"),
        line(precision if boxes else "No boxes"),
    ]
    if errors:
        text.append(line(f"Mean depth error: {metrics['depth_mae']:.2f} m"))
    plots = partial(_draw_results, model, samples, results, right)
    judgements = [outcome.judgement for outcome in outcomes]
    return Report(metrics, samples, results, right, rows, text, plots, judgements)


def _judge(sample: CheckedPhoto, result: Located) -> _Outcome:
    truth = sample.true_boxes
    matches = match_objects(box.as_boxes(result["boxes"]), box.as_boxes(truth))
    name = str(result.classes[0])
    missed = [(corners, name) for row, corners in enumerate(truth) if row not in matches]
    judgement = Judgement.of_boxes(matches, missed)

    distances = sorted(sample.distances or [])  # nearest first, as the true boxes are
    depths = []
    for row, estimate in zip(matches, result["depths"].tolist(), strict=True):
        if result.has_depths and 0 <= row < len(distances):
            true = distances[row]
            depths.append((true, estimate))
            error = abs(estimate - true)
            judgement = judgement._replace(
                summary=f"{judgement.summary}; {estimate:.1f} m for {true:g} m, {error:.1f} m off",
                is_right=judgement.is_right and error <= _MAX_DEPTH_ERROR * true,
            )
    found = len(truth) - len(missed)
    return _Outcome(len(truth), found, len(matches) - found, depths, judgement)


def _as_row(outcome: _Outcome) -> dict[str, Any]:
    return {
        "found": f"{outcome.found} of {outcome.objects}",
        "false boxes": outcome.false_boxes,
        "depth": ", ".join(f"{estimate:.2f} for {true:g}" for true, estimate in outcome.depths),
    }


def _draw_results(
    model: Locator, samples: Sequence[Masked], results: Sequence[Located], right: list[bool]
) -> dict[str, Image.Image]:
    cards = []
    for index in np.argsort(right, kind="stable")[:_MAX_DRAWN]:  # mistakes first
        picture = drawing.fitted(model.draw(samples[index], results[index], letters=35), 400)
        colour = drawing.RIGHT if right[index] else drawing.WRONG
        cards.append(drawing.captioned(picture, [samples[index].path.name], colour))
    return {"located": drawing.sheet(cards, columns=4)}
