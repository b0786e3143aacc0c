"""Score a classifier's results against the true classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.verdict import BORDERLINE, UNKNOWN
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import line, table
from hoglbp_torch.data.classes import Labelled, match_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.report import Judgement, Report
from hoglbp_torch.task.result import Result

_MOST_LISTED, _MOST_DRAWN, _MOST_COLUMNS = 50, 32, 10


def test_set(
    model: Classifier, dataset: Dataset[Labelled], chosen: Sequence[str], threshold: float | None
) -> Dataset:
    """The test images under the model's spelling of their classes.

    With a threshold, a class that the model does not know is a stranger's, and should be unknown.
    """
    if chosen:
        raise InputError("--class is for detectors, and this is a classifier")
    classes = [str(name) for name in model.classes]
    two_sided = model.positive is not None
    stranger = None if two_sided or threshold is None else UNKNOWN
    return dataset.but(test=match_classes(dataset.test, classes, two_sided, stranger))


def assess(
    model: Classifier,
    dataset: Dataset[Labelled],
    results: Sequence[Result],
    threshold: float | None,
) -> Report:
    """Accuracy, in which borderline is not correct; mean error; and the confusion matrix."""
    samples, known = dataset.test, [str(name) for name in model.classes]
    two_sided = model.positive is not None
    classes = list(dict.fromkeys(known + [sample.label for sample in samples]))
    others = [BORDERLINE] * model.has_borderline + [UNKNOWN] * (
        threshold is not None and not two_sided
    )
    verdicts = list(dict.fromkeys(classes + others))
    number = {name: index for index, name in enumerate(verdicts)}
    truth = [number[sample.label] for sample in samples]
    counts = np.zeros((len(classes), len(verdicts)), int)
    np.add.at(counts, (truth, [number[str(result["label"])] for result in results]), 1)
    sizes = counts.sum(axis=1)
    balanced = float(np.mean(counts.diagonal()[sizes > 0] / sizes[sizes > 0]))
    pairs = list(zip(samples, results, strict=True))
    right = [sample.label == str(result["label"]) for sample, result in pairs]
    accuracy = sum(right) / len(right)

    few = len(samples) <= _MOST_LISTED
    rows = [
        (sample.file, sample.label, result["label"], f"{result['score']:.4f}", "wrong" * (not ok))
        for (sample, result), ok in zip(pairs, right, strict=True)
        if few or not ok
    ]
    text: list[RenderableType] = []
    if rows:
        title = "Image" if few else "Mistake"
        text += [table([title, "True class", "Verdict", "Output", ""], rows, labels=3), ""]
    if dataset.synthetic:
        text.append(line(f"Synthetic check: {sum(right)} of {len(right)} drawings told apart"))
    else:
        text.append(line(f"Accuracy: {accuracy:.1%} ({sum(right):,} of {len(right):,})"))
    figures = {"count": len(samples), "accuracy": accuracy, "balanced_accuracy": balanced}
    if f"{balanced:.1%}" != f"{accuracy:.1%}" and not dataset.synthetic:
        text.append(line(f"Balanced accuracy: {balanced:.1%} (the mean over the classes)"))
    if len(classes) > len(known):
        refused, strangers = counts[-1, len(known)], sizes[-1]
        named, others_count = sum(right) - refused, len(samples) - strangers
        figures["strangers_refused"] = float(refused / strangers)
        text.append(
            line(
                f"Strangers called unknown: {refused:,} of {strangers:,}; "
                f"known images named: {named:,} of {others_count:,}"
            )
        )
    if two_sided or model.config.learner == "perceptron":  # votes are not meant to reach 0
        outputs = torch.stack([result["outputs"] for result in results])
        targets = torch.nn.functional.one_hot(torch.tensor(truth), len(classes))[:, : len(known)]
        figures["mean_error"] = (targets[:, -outputs.shape[1] :] - outputs).abs().mean().item()
        text.append(line(f"Mean error: {figures['mean_error']:.4f}"))
    text += ["", _confusion_table(counts, classes, verdicts)]

    def pictures() -> dict[str, Image.Image]:
        from hoglbp_torch.pictures.charts import confusion_chart

        wrong = [index for index, ok in enumerate(right) if not ok]
        spaced = range(0, len(samples), -(-len(samples) // _MOST_DRAWN))
        drawn = {"confusion": confusion_chart(counts, classes, verdicts)}
        for name, chosen in ("verdicts", spaced), ("mistakes", wrong[:_MOST_DRAWN]):
            if cards := [_card(samples[index], results[index]) for index in chosen]:
                drawn[name] = drawing.sheet(cards, columns=5 if len(cards) <= 10 else 8)
        return drawn

    ranking = [(sample.label == classes[1], result["score"]) for sample, result in pairs]
    outcomes = [
        {"true class": sample.label, "verdict": result["label"], "output": result["score"]}
        for sample, result in pairs
    ]
    judged = [Judgement(sample.truth, ok) for sample, ok in zip(samples, right, strict=True)]
    return Report(
        figures, samples, results, right, outcomes, text, pictures, judged, ranking * two_sided
    )


def _confusion_table(counts: NDArray, classes: list[str], verdicts: list[str]) -> RenderableType:
    """The whole matrix if it fits a screen, and otherwise each class's commonest mistake."""
    rows = []
    whole = len(verdicts) <= _MOST_COLUMNS
    for index, (name, row) in enumerate(zip(classes, counts, strict=True)):
        mistakes = np.where(np.arange(len(row)) == index, 0, row)
        commonest = f"{verdicts[mistakes.argmax()]} ({mistakes.max()})" if mistakes.any() else ""
        share = f"{row[index] / row.sum():.1%}" if row.any() else "-"
        rows.append([name, *(row if whole else [row.sum(), commonest]), share])
    columns = verdicts if whole else ["Images", "Most taken for"]
    return table(["True \\ verdict" if whole else "Class", *columns, "Right"], rows)


def _card(sample: Labelled, result: Result) -> Image.Image:
    picture = read_picture(sample, drawing.thumbnail)
    lines = [
        Path(sample.file).name,
        f"is {sample.label}",
        f"says {result['label']} ({result['score']:.2f})",
    ]
    right = sample.label == str(result["label"])
    return drawing.captioned(picture, lines, drawing.RIGHT if right else drawing.WRONG)
