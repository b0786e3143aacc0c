"""Score a defect finder on good and faulty parts: its ranking, its verdicts and its maps."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import line, printable, table
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_image, to_pil
from hoglbp_torch.data.names import in_order
from hoglbp_torch.data.parts import Inspected
from hoglbp_torch.data.screening import read_test
from hoglbp_torch.defects.defect_finder import DefectFinder
from hoglbp_torch.defects.findings import AT_THE_LIMIT, DEFECT, Findings
from hoglbp_torch.pictures import charts, drawing
from hoglbp_torch.task.report import Judgement, Report, image_table

_LEVELS = 10_000  # into which pixels' scores are counted, so that no pixel need be kept
_MOST_DRAWN = 24


def test_set(
    model: DefectFinder, dataset: Dataset[Inspected], chosen: Sequence[str], threshold: float | None
) -> Dataset:
    """The data once each test part's mask has been checked."""
    if chosen:
        raise InputError("--class is for objects: a defect finder scores every kind of defect")
    return read_test(dataset, Inspected.read_mask)[0]


def assess(
    model: DefectFinder,
    dataset: Dataset[Inspected],
    results: Sequence[Findings],
    threshold: float | None,
) -> Report:
    samples = dataset.test
    judgements = []
    pixels = np.zeros((2, _LEVELS))  # how many good and how many faulty ones have each score
    for sample, result in zip(samples, results, strict=True):
        mask = sample.read_mask()
        judgements.append(_judge(sample, result, mask))
        if sample.is_good or mask is not None:
            pixels += _pixel_counts(result, mask)

    right = [judgement.is_right for judgement in judgements]
    is_faulty = np.array([not sample.is_good for sample in samples])
    is_wrong = ~np.array(right)
    scores = np.array([result["score"] for result in results])
    metrics: dict[str, Any] = {
        "count": len(samples),
        "image_auroc": image_auroc(scores, is_faulty),
        "pixel_auroc": auroc(*pixels),
        "good": int((~is_faulty).sum()),
        "false_alarms": int((is_wrong & ~is_faulty).sum()),
        "faulty": int(is_faulty.sum()),
        "misses": int((is_wrong & is_faulty).sum()),
    }
    rows = [
        {"true class": sample.label, "verdict": result["label"], "output": result["score"]}
        for sample, result in zip(samples, results, strict=True)
    ]
    listed = [
        [sample.file, sample.label, result["label"], f"{result['score']:.3f}"]
        for sample, result in zip(samples, results, strict=True)
    ]
    text = image_table(["Image", "Truth", "Verdict", "Score"], listed, right, labels=3)
    text += _table_of_kinds(samples, results) + _figures(metrics)
    plots = partial(_plots, model, samples, results, right, threshold)
    ranking = list(zip(is_faulty.tolist(), scores.tolist(), strict=True)) if is_faulty.any() else []
    return Report(metrics, samples, results, right, rows, text, plots, judgements, ranking)


def image_auroc(scores: NDArray, is_faulty: NDArray) -> float | None:
    distinct, ranks = np.unique(scores, return_inverse=True)
    good, faulty = (
        np.bincount(ranks[own], minlength=len(distinct)) for own in (~is_faulty, is_faulty)
    )
    return auroc(good, faulty)


def auroc(good: NDArray, faulty: NDArray) -> float | None:
    """From counts at rising scores, the chance that a faulty one outscores a good one.

    A tie counts as half. Without both kinds, there is no such figure.
    """
    pairs = good.sum() * faulty.sum()
    return float(faulty @ (good.cumsum() - good / 2) / pairs) if pairs else None


def _pixel_counts(result: Findings, mask: NDArray | None) -> NDArray:
    levels = (result.scores_at(result.size).numpy() * (_LEVELS - 1)).astype(np.intp)
    if mask is not None:
        levels += _LEVELS * mask
    return np.bincount(levels.ravel(), minlength=2 * _LEVELS).reshape(2, _LEVELS)


def _judge(sample: Inspected, result: Findings, mask: NDArray | None) -> Judgement:
    """The verdict decides. A box is right if it holds some of the mask."""
    states = []
    for x1, y1, x2, y2 in result["boxes"].round().int().tolist():
        if mask is not None:
            states.append("right" if mask[y1:y2, x1:x2].any() else "false")
        else:
            states.append("false" if sample.is_good else "ignored")
    missed = []
    if mask is not None and mask.any() and "right" not in states:
        y, x = np.nonzero(mask)
        corners = np.array([x.min(), y.min(), x.max() + 1, y.max() + 1], float).tolist()
        missed.append((corners, sample.label))
    is_right = (result["label"] == DEFECT) != sample.is_good
    return Judgement(sample.truth, is_right, states, missed)


def _table_of_kinds(
    samples: Sequence[Inspected], results: Sequence[Findings]
) -> list[RenderableType]:
    rows = []
    for kind in in_order(sample.label for sample in samples):
        own = [
            result for sample, result in zip(samples, results, strict=True) if sample.label == kind
        ]
        rejected = sum(result["label"] == DEFECT for result in own)
        rows.append([kind, f"{len(own):,}", f"{len(own) - rejected:,}", f"{rejected:,}"])
    return [table(["Class", "Images", "Passed", "Rejected"], rows), ""]


def _figures(metrics: dict[str, Any]) -> list[RenderableType]:
    lines = []
    for key, title in ("image_auroc", "Image AUROC"), ("pixel_auroc", "Pixel AUROC"):
        if metrics[key] is not None:
            lines.append(f"{title}: {metrics[key]:.4f}")
    for key, title, kind in (
        ("false_alarms", "False alarms", "good"),
        ("misses", "Misses", "faulty"),
    ):
        wrong, count = metrics[key], metrics[kind]
        if count:
            lines.append(f"{title}: {wrong / count:.1%} ({wrong:,} of {count:,} {kind} parts)")
    if not metrics["faulty"]:
        lines.append(
            "No faulty part was tested: put some in test/KIND to learn how many are caught."
        )
    return list(map(line, lines))


def score_chart(scores: Mapping[str, Sequence[float]], threshold: float | None) -> Image.Image:
    """A row of dots for each class, beside the threshold."""
    axes = charts.new_chart("score", "", size=(6, 1.6 + 0.4 * len(scores)))
    for row, own in enumerate(scores.values()):
        spread = np.linspace(-0.25, 0.25, len(own) + 2)[1:-1]  # so that the dots hide few others
        axes.scatter(own, row + spread, s=12, color=drawing.ACCENT, alpha=0.6, linewidths=0)
    names = [drawing.shortened(printable(name), 20) for name in scores]
    axes.set_yticks(range(len(scores)), names, parse_math=False)
    axes.axvline(AT_THE_LIMIT if threshold is None else threshold, color=drawing.WRONG)
    axes.figure.figure.set_layout_engine("tight")  # this makes room for long names
    return charts.rendered(axes)


def _plots(
    model: DefectFinder,
    samples: Sequence[Inspected],
    results: Sequence[Findings],
    right: list[bool],
    threshold: float | None,
) -> dict[str, Image.Image]:
    scores: dict[str, list[float]] = {kind: [] for kind in in_order(each.label for each in samples)}
    for sample, result in zip(samples, results, strict=True):
        scores[sample.label].append(result["score"])

    mistakes = [index for index, is_right in enumerate(right) if not is_right]
    others = [index for index, is_right in enumerate(right) if is_right]
    cards = []
    for index in _some(mistakes) + _some(others):
        sample, result = samples[index], results[index]
        picture = result.marked(drawing.fitted(to_pil(read_image(sample, model.pixel_range)), 256))
        lines = [f"{sample.label}/{sample.path.name}", result.as_table()[0]]
        cards.append(
            drawing.captioned(picture, lines, drawing.RIGHT if right[index] else drawing.WRONG)
        )
    return {"scores": score_chart(scores, threshold), "heat-maps": drawing.sheet(cards, columns=6)}


def _some(indices: list[int]) -> list[int]:
    """Up to half a sheet, from all over the list."""
    return indices[:: math.ceil(2 * len(indices) / _MOST_DRAWN) or 1]
