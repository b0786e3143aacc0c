"""What cross-validation shows of a data set's labels, and of a classifier's scores."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.network import for_each_class
from hoglbp_torch.core.text import count_notes, counted_noun, line, table
from hoglbp_torch.data.classes import Labelled
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.pictures import charts, drawing
from hoglbp_torch.task.report import Report, Review

_MOST_LISTED, _MOST_DRAWN = 10, 32
_EDGES = [0, 0.5, 0.7, 0.9, 0.99, 1]  # of the ranges of scores
_LEAST_SCORE = 1e-30  # keeps a logarithm finite


class Dispute(NamedTuple):
    """An image that was taken for another class while it was held out."""

    sample: Labelled
    answer: str
    score: float  # the answer's
    label_score: float

    @property
    def firmness(self) -> float:
        """The log odds of the answer against the label, which still differ near a score of 1."""
        return float(np.log(self.score / max(self.label_score, _LEAST_SCORE)))


class Bin(NamedTuple):
    """The answers whose scores lie in one range."""

    span: str
    size: int
    mean_score: float
    accuracy: float


def review(model: Classifier, reports: Sequence[Report]) -> Review:
    """`reports` are for the folds of one experiment, and `model` is any one fold's."""
    samples = [cast(Labelled, sample) for report in reports for sample in report.samples]
    results = [result for report in reports for result in report.results]
    scores = for_each_class(torch.stack([result["outputs"] for result in results])).double().numpy()
    classes = [str(name) for name in model.classes]
    labels = np.array(model.class_numbers([sample.label for sample in samples]))

    disputes = _disputes(samples, scores, classes)
    bins = _bins(scores.max(axis=1), scores.argmax(axis=1) == labels)
    text = _dispute_text(disputes, len({sample.file for sample in samples}))
    unlike = {each.file: None for each, own in zip(samples, results, strict=True) if own["unlike"]}
    if unlike:
        text += map(line, count_notes({"Unlike all the other images": list(unlike)}))
    text += ["", *_calibration_text(bins, model.network.has_probabilities)]

    means, accuracies = [each.mean_score for each in bins], [each.accuracy for each in bins]
    plots = {"calibration": charts.reliability_chart(means, accuracies)}
    if disputes:
        cards = [_card(each, model) for each in disputes[:_MOST_DRAWN]]
        plots["doubtful-labels"] = drawing.sheet(cards)
    return Review(list(map(_row, disputes)), {"calibration_error": _error(bins)}, text, plots)


def _disputes(samples: list[Labelled], scores: np.ndarray, classes: list[str]) -> list[Dispute]:
    """The firmest first. An image that was tested with several seeds has its mean scores."""
    rows = defaultdict(list)
    for row, sample in enumerate(samples):
        rows[sample.file].append(row)
    disputes = []
    for own in rows.values():
        sample, means = samples[own[0]], scores[own].mean(axis=0)
        best, label = means.argmax(), classes.index(sample.label)
        if means[best] > means[label]:
            disputes.append(Dispute(sample, classes[best], float(means[best]), float(means[label])))
    return sorted(disputes, key=lambda each: -each.firmness)


def _row(dispute: Dispute) -> dict[str, str | float]:
    return {
        "image": dispute.sample.file,
        "label": dispute.sample.label,
        "taken for": dispute.answer,
        "score": dispute.score,
        "label's score": dispute.label_score,
    }


def _dispute_text(disputes: list[Dispute], images: int) -> list[RenderableType]:
    if not disputes:
        return [line("No label is in doubt: each image was taken for its own class.")]
    rows = []
    for sample, answer, score, label_score in disputes[:_MOST_LISTED]:
        rows.append([sample.file, sample.label, answer, f"{score:.3f}", f"{label_score:.4f}"])
    count = f"{len(disputes):,} of {counted_noun(images, 'label')}"
    return [
        line(f"The model disputes {count}. Check the first, of which it is surest:"),
        table(["Image", "Label", "Taken for", "Score", "Label's score"], rows, labels=3),
    ]


def _card(dispute: Dispute, model: Classifier) -> Image.Image:
    sample = dispute.sample
    answer = f"says {dispute.answer} ({dispute.score:.2f})"
    lines = [Path(sample.file).name, f"labelled {sample.label}", answer]
    return drawing.captioned(read_picture(sample, drawing.thumbnail, model.pixel_range), lines)


def _bins(scores: np.ndarray, right: np.ndarray) -> list[Bin]:
    places = np.digitize(scores, _EDGES[1:-1])
    bins = []
    for place in np.unique(places):
        own, span = places == place, f"{_EDGES[place]:g} to {_EDGES[place + 1]:g}"
        bins.append(Bin(span, int(own.sum()), float(scores[own].mean()), float(right[own].mean())))
    return bins


def _error(bins: list[Bin]) -> float:
    """The expected calibration error: the mean gap between score and accuracy, over the answers."""
    gaps = [abs(each.mean_score - each.accuracy) for each in bins]
    return float(np.average(gaps, weights=[each.size for each in bins]))


def _calibration_text(bins: list[Bin], has_probabilities: bool) -> list[RenderableType]:
    rows = [
        [each.span, f"{each.size:,}", f"{each.mean_score:.3f}", f"{each.accuracy:.1%}"]
        for each in bins
    ]
    remark = f"Calibration error: {_error(bins):.3f} (the mean gap between score and share right)"
    if not has_probabilities:
        remark += "; this learner's scores only rank"
    return [table(["Best score", "Answers", "Mean score", "Right"], rows), line(remark)]
