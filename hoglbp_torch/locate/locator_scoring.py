"""Score a colour locator against true masks and distances."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.text import line, table
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.masks import Masked
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.locate.examples import read_checked
from hoglbp_torch.locate.located import Located
from hoglbp_torch.locate.locator import Locator
from hoglbp_torch.locate.meaning import with_one_class
from hoglbp_torch.locate.regions import true_objects
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.ranking import match
from hoglbp_torch.task.report import Judgement, Report

_MOST_DRAWN = 24
_FAR_OFF = 0.3  # of the distance


def test_set(
    model: Locator, dataset: Dataset[Masked], chosen: Sequence[str], threshold: float | None
) -> Dataset:
    """The data with one class as the object, once each test photo and mask has been checked."""
    return checked(with_one_class(dataset, chosen or model.config.classes))


def checked(dataset: Dataset[Masked]) -> Dataset[Masked]:
    for _ in read_ahead(
        lambda sample: read_checked(sample, sample, sample.distances), dataset.test
    ):
        pass
    return dataset


def assess(
    model: Locator, dataset: Dataset[Masked], results: Sequence[Located], threshold: float | None
) -> Report:
    """A box is right at an IoU of 0.5. Depth error is over the objects that were found."""
    rows, right, errors, judged = [], [], [], []
    objects = boxes = hits = 0
    for sample, result in zip(dataset.test, results, strict=True):
        depths = sorted(sample.distances or [])
        truth = true_objects(sample.read_mask(), len(depths) or None).boxes
        matched = match(box.as_boxes(result["boxes"]), truth, np.empty((0, 4)), 0.5)
        pairs = [
            (depths[k], found)
            for k, found in zip(matched, result["depths"].tolist(), strict=True)
            if 0 <= k < len(depths) and result.has_depths
        ]
        errors += [abs(found - true) for true, found in pairs]
        missed = [
            (each, result.classes[0]) for k, each in enumerate(truth.tolist()) if k not in matched
        ]
        judged.append(_with_depths(Judgement.of_boxes(matched, missed), pairs))
        found = int((matched >= 0).sum())
        objects, boxes, hits = objects + len(truth), boxes + len(matched), hits + found
        right.append(found == len(truth) == len(matched))
        compared = ", ".join(f"{estimate:.2f} for {true:g}" for true, estimate in pairs)
        rows.append([sample.file, f"{found} of {len(truth)}", len(matched) - found, compared])

    precision, recall = hits / boxes if boxes else 1.0, hits / objects if objects else 1.0
    depth_error = float(np.mean(errors)) if errors else None
    shown = [row for row, ok in zip(rows, right, strict=True) if len(rows) <= 50 or not ok]
    text: list[RenderableType] = [
        table(["Photo", "Found", "False boxes", "Depth (m)"], shown),
        "",
        line(f"Recall: {recall:.1%} ({hits:,} of {objects:,} objects)"),
        line(f"Precision: {precision:.1%} ({hits:,} of {boxes:,} boxes)" if boxes else "No boxes"),
        *([line(f"Mean depth error: {depth_error:.2f} m")] if errors else []),
    ]

    def pictures() -> dict[str, Image.Image]:
        cards = []
        for index in np.argsort(right, kind="stable")[:_MOST_DRAWN]:  # mistakes first
            sample, colour = dataset.test[index], drawing.RIGHT if right[index] else drawing.WRONG
            picture = drawing.fitted(model.draw(sample, results[index], letters=35), 400)
            cards.append(drawing.captioned(picture, [sample.path.name], colour))
        return {"located": drawing.sheet(cards, columns=4)}

    figures = {
        "count": len(results),
        "precision": precision,
        "recall": recall,
        "depth_mae": depth_error,
    }
    outcomes = [dict(zip(("found", "false boxes", "depth"), row[1:], strict=True)) for row in rows]
    return Report(figures, dataset.test, results, right, outcomes, text, pictures, judged)


def _with_depths(judged: Judgement, pairs: Sequence[tuple[float, float]]) -> Judgement:
    """Each pair is a measured distance and the model's."""
    remarks = [
        f"{found:.1f} m for {true:g} m, {abs(found - true):.1f} m off" for true, found in pairs
    ]
    is_near = all(abs(found - true) <= _FAR_OFF * true for true, found in pairs)
    return judged._replace(
        summary="; ".join([judged.summary, *remarks]), is_right=judged.is_right and is_near
    )
