"""Score a classifier's results against the true classes."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.console import RenderableType
from torch.nn import functional

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.verdict import BORDERLINE, UNKNOWN, UNLIKE, Verdict
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import count_notes, line, table
from hoglbp_torch.data.classes import Labelled, match_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.learners.perceptron import Perceptron
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.report import Judgement, Report, image_table
from hoglbp_torch.task.result import Result

_MOST_CLASSES = 10  # in a table
_MOST_DRAWN = 32

Pairs = list[tuple[Labelled, Verdict]]


def test_set(
    model: Classifier, dataset: Dataset[Labelled], chosen: Sequence[str], threshold: float | None
) -> Dataset:
    """The test images under the model's spelling of their classes.

    If the model can answer "unknown", a class that it does not know is a stranger's.
    """
    if chosen:
        raise InputError("--class is for detectors, and this is a classifier")
    classes = [str(name) for name in model.classes]
    has_positive = model.positive is not None
    stranger = UNKNOWN if _may_refuse(model, threshold) else None
    test = match_classes(dataset.test, classes, has_positive, stranger)

    pairs = zip(dataset.test, test, strict=True)
    if strangers := [old.label for old, new in pairs if old.label != new.label == UNKNOWN]:
        remark = f"Images of other classes than the model's, which should be {UNKNOWN}"
        log.warning(*count_notes({remark: strangers}))
    return dataset.but(test=test)


def _may_refuse(model: Classifier, threshold: float | None) -> bool:
    return model.refuses or (threshold is not None and model.positive is None)


def assess(
    model: Classifier, dataset: Dataset, results: Sequence[Verdict], threshold: float | None
) -> Report:
    """Score the results. A borderline or an unknown answer is a mistake, but for a stranger."""
    samples: Sequence[Labelled] = dataset.test
    pairs = list(zip(samples, results, strict=True))
    right = [_is_right(*pair) for pair in pairs]
    confusion = _Confusion(model, pairs)
    accuracy, balanced = sum(right) / len(right), confusion.balanced_accuracy()
    metrics = {"count": len(samples), "accuracy": accuracy, "balanced_accuracy": balanced}

    text = _image_table(pairs, right)
    if dataset.synthetic:
        text.append(line(f"Synthetic check: {sum(right)} of {len(right)} drawings told apart"))
    else:
        text.append(line(f"Accuracy: {accuracy:.1%} ({sum(right):,} of {len(right):,})"))
        if f"{balanced:.1%}" != f"{accuracy:.1%}":
            text.append(line(f"Balanced accuracy: {balanced:.1%} (the mean over the classes)"))

    if _may_refuse(model, threshold):
        _add_refusals(metrics, text, pairs)
    elif unlike := sum(result.is_unlike for _, result in pairs):
        metrics["unlike"] = unlike
        text.append(line(f"Named, but {UNLIKE}: {unlike:,} of {len(pairs):,}"))

    # Other learners' scores for many classes are not meant to reach 0 and 1.
    if model.positive is not None or isinstance(model.learner, Perceptron):
        outputs = torch.stack([result["outputs"] for result in results])
        targets = functional.one_hot(torch.tensor(confusion.truths), len(confusion.classes))
        targets = targets[:, : len(model.classes)][:, -outputs.shape[1] :]
        metrics["mean_error"] = (targets - outputs).abs().mean().item()
        text.append(line(f"Mean error: {metrics['mean_error']:.4f}"))
    text += ["", confusion.as_table()]

    rows = [
        {"true class": sample.label, "verdict": result["label"], "output": result["score"]}
        for sample, result in pairs
    ]
    plots = partial(_plots, confusion, pairs, model.pixel_range)
    judged = [Judgement(sample.truth, ok) for sample, ok in zip(samples, right, strict=True)]
    report = Report(metrics, samples, results, right, rows, text, plots, judged)
    if model.positive is not None:
        positive = str(model.positive)
        report.ranking = [(sample.label == positive, result["score"]) for sample, result in pairs]
    return report


def _add_refusals(metrics: dict[str, float], text: list[RenderableType], pairs: Pairs) -> None:
    """Count the answers of "unknown", for the model's own classes and for strangers apart."""
    known = [pair for pair in pairs if pair[0].label != UNKNOWN]
    named = [pair for pair in known if pair[1]["label"] != UNKNOWN]
    if known:
        metrics["refused"] = 1 - len(named) / len(known)
    if len(named) < len(known):
        refused = len(known) - len(named)
        remark = f"Of known classes, but called {UNKNOWN}: {refused:,} of {len(known):,}"
        if named:
            accuracy = sum(_is_right(*pair) for pair in named) / len(named)
            remark += f"; accuracy on the others: {accuracy:.1%}"
        text.append(line(remark))

    if strangers := [_is_right(*pair) for pair in pairs if pair[0].label == UNKNOWN]:
        metrics["strangers_refused"] = sum(strangers) / len(strangers)
        text.append(line(f"Strangers called {UNKNOWN}: {sum(strangers):,} of {len(strangers):,}"))


class _Confusion:
    """The confusion matrix, with a row for each true class and a column for each verdict."""

    def __init__(self, model: Classifier, pairs: Pairs) -> None:
        names = [str(name) for name in model.classes] + [sample.label for sample, _ in pairs]
        self.classes = list(dict.fromkeys(names))
        if model.borderline:
            names.append(BORDERLINE)
        names += [UNKNOWN for _, result in pairs if result["label"] == UNKNOWN]
        self.verdicts = list(dict.fromkeys(names))

        numbers = {name: number for number, name in enumerate(self.verdicts)}
        self.truths = [numbers[sample.label] for sample, _ in pairs]
        answers = [numbers[str(result["label"])] for _, result in pairs]
        self.counts = np.zeros((len(self.classes), len(self.verdicts)), int)
        np.add.at(self.counts, (self.truths, answers), 1)

    def balanced_accuracy(self) -> float:
        sizes = self.counts.sum(axis=1)
        return float(np.mean(self.counts.diagonal()[sizes > 0] / sizes[sizes > 0]))

    def as_table(self) -> RenderableType:
        """The whole matrix if it fits a screen, and otherwise the worst classes' usual mistakes."""
        sizes = self.counts.sum(axis=1)
        recalls = self.counts.diagonal() / sizes.clip(min=1)
        shares = [f"{each:.1%}" if size else "-" for each, size in zip(recalls, sizes, strict=True)]
        if len(self.verdicts) <= _MOST_CLASSES:
            lines = zip(self.classes, self.counts, shares, strict=True)
            rows = [[name, *counts, share] for name, counts, share in lines]
            return table(["True \\ verdict", *self.verdicts, "Right"], rows)

        tested = [number for number in np.argsort(recalls, kind="stable") if sizes[number]]
        rows = []
        for number in tested[:_MOST_CLASSES]:
            mistakes = self.counts[number].copy()
            mistakes[number] = 0
            usual = (
                f"{self.verdicts[mistakes.argmax()]} ({mistakes.max()})" if mistakes.any() else ""
            )
            rows.append([self.classes[number], sizes[number], usual, shares[number]])
        footnote = (
            f"The worst {len(rows)} of {len(tested):,} classes."
            if len(tested) > len(rows)
            else None
        )
        return table(["Class", "Images", "Most taken for", "Right"], rows, footnote=footnote)


def _is_right(sample: Labelled, result: Result) -> bool:
    return sample.label == str(result["label"])


def _image_table(pairs: Pairs, right: list[bool]) -> list[RenderableType]:
    rows = []
    for (sample, result), is_right in zip(pairs, right, strict=True):
        score, remark = f"{result['score']:.4f}", "" if is_right else "wrong"
        rows.append([sample.file, sample.label, result["label"], score, remark])
    return image_table(["Image", "True class", "Verdict", "Output", ""], rows, right, labels=3)


def _plots(confusion: _Confusion, pairs: Pairs, scale: Scale) -> dict[str, Image.Image]:
    from hoglbp_torch.pictures.charts import confusion_chart  # matplotlib is slow to import

    spread = pairs[:: math.ceil(len(pairs) / _MOST_DRAWN)]
    wrong = [pair for pair in pairs if not _is_right(*pair)][:_MOST_DRAWN]
    plots = {"confusion": confusion_chart(confusion.counts, confusion.classes, confusion.verdicts)}
    for name, chosen in ("verdicts", spread), ("mistakes", wrong):
        if cards := [_card(*pair, scale) for pair in chosen]:
            plots[name] = drawing.sheet(cards, columns=5 if len(cards) <= 10 else 8)
    return plots


def _card(sample: Labelled, result: Result, scale: Scale) -> Image.Image:
    verdict = f"says {result['label']}"
    if result["label"] != UNKNOWN:
        verdict += f" ({result['score']:.2f})"
    lines = [Path(sample.file).name, f"is {sample.label}", verdict]
    colour = drawing.RIGHT if _is_right(sample, result) else drawing.WRONG
    return drawing.captioned(read_picture(sample, drawing.thumbnail, scale), lines, colour)
