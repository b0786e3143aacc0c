"""Score a detector's boxes against the true ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace
from rich.console import RenderableType

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import count_notes, line, table
from hoglbp_torch.data import names
from hoglbp_torch.data.boxed import Annotation, Boxed
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector import Detector
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.tally import Tally, tally
from hoglbp_torch.task.ranking import IGNORED
from hoglbp_torch.task.report import Judgement, Report


def test_set(
    model: Detector, dataset: Dataset[Boxed], chosen: Sequence[str], threshold: float | None
) -> Dataset[Boxed]:
    """The test images with the boxes of the model's classes, or of the `chosen` among them."""
    classes = [str(name) for name in model.classes]
    present = list(dict.fromkeys(name for each in dataset.test for name in each.labels if name))
    wanted = [names.find_name(name, present or classes) or name for name in chosen]
    known = {label: names.find_name(label, classes) for label in wanted or present}
    if len(classes) == 1:  # it may well go by another name here
        if wanted or (len(present) == 1 and not model.config.classes):
            known = dict.fromkeys(wanted or present, classes[0])
        known[""] = classes[0]

    strangers = [label for label, name in known.items() if name is None]
    test = checked_boxes(dataset.test, {k: name for k, name in known.items() if name}, model.config)
    if wanted and strangers:
        raise InputError(f"the model knows {', '.join(classes[:30])}, but not {strangers[0]}")
    if not any(sample.boxes for sample in test):
        remedy = f": give --class with one of {', '.join(present[:30])}" if present else ""
        missing = ", ".join((wanted or classes)[:30])
        raise InputError(f"the images in {dataset.root} have no boxes of {missing}{remedy}")
    if strangers:
        log.warning(f"The model does not know {', '.join(strangers)}, so those are not scored.")
    scored = [name for name in classes if name in known.values()] if wanted else []
    return dataset.but(test=test, scored=scored)


def checked_boxes(
    samples: Sequence[Boxed], classes: dict[str, str], config: DetectorConfig
) -> list[Boxed]:
    """Read each image, give a crop its box, and drop true boxes that nothing could match."""
    checked, skipped = [], defaultdict(list)
    sizes = read_ahead(lambda sample: read_image(sample).shape[1:], samples)
    for sample, (height, width) in zip(samples, sizes, strict=True):
        if sample.is_crop:
            middle = box.central(height, width, config.crop_fill)[0].tolist()
            sample = replace(sample, annotations=[Annotation("", middle)], is_crop=False)
        sample = sample.renamed(classes)
        boxes, labels = box.as_boxes(sample.boxes), np.array(sample.labels, str)
        faults = box.faults(boxes, height, width, np.unique(labels, return_inverse=True)[1])
        for fault in faults[faults != ""]:
            skipped[f"Test boxes skipped as {fault}"].append(sample.file)
        annotations = [each for each in sample.annotations if each.ignore]
        inside = box.clipped(boxes, height, width).tolist()
        for index, (label, fault) in enumerate(zip(sample.labels, faults, strict=True)):
            if not fault:
                annotations.append(Annotation(label, inside[index]))
            elif fault == "inverted":
                annotations.append(Annotation(label, boxes[index].tolist(), ignore=True))
        checked.append(replace(sample, annotations=annotations))
    for note in count_notes(skipped):
        log.warning(note)
    return checked


def assess(
    model: Detector, dataset: Dataset[Boxed], results: Sequence[Detections], threshold: float | None
) -> Report:
    """`results` hold every box down to a score of 0. Means are over the classes that have boxes."""
    threshold = model.threshold if threshold is None else threshold
    classes = dataset.scored or [str(name) for name in model.classes]
    tallies = tally(classes, dataset.test, results, model.config.scoring)
    tested = [each for each in tallies if each.objects]
    precisions = {each.name: each.curve.average_precision() for each in tested}

    def mean(values: list[float]) -> float | None:
        return float(np.mean(values)) if values else None

    metrics: dict[str, Any] = {
        "count": len(results),
        "average_precision": mean(list(precisions.values())),
        "coco_average_precision": mean([each.coco_average_precision() for each in tested]),
        "log_average_miss_rate": mean([each.curve.log_average_miss_rate() for each in tested]),
        "classes": {name: precisions.get(name) for name in classes},
        "counts": {each.name: each.counts(threshold) for each in tallies},
    }

    missed = Counter(case.image for each in tallies for case in each.misses(threshold))
    false = Counter(case.image for each in tallies for case in each.false_alarms(threshold))
    rows = [
        {"objects": len(sample.boxes), "missed": missed[index], "false": false[index]}
        for index, sample in enumerate(dataset.test)
    ]
    right = [not row["missed"] and not row["false"] for row in rows]
    ranking = [(True, case.score) for each in tallies for case in each.objects]
    ranking += [(False, case.score) for each in tallies for case in each.alarms]
    text = _text(metrics, threshold, model.config.scoring.iou) if tested else []
    reported = [result.above(threshold) for result in results]
    plots = partial(_plots, tallies, dataset.test, threshold)
    judged = _judgements(tallies, reported, threshold)
    return Report(metrics, dataset.test, reported, right, rows, text, plots, judged, ranking)


def _judgements(tallies: list[Tally], reported: Sequence[Any], threshold: float) -> list[Judgement]:
    missed = defaultdict(list)
    for case in (case for each in tallies for case in each.misses(threshold)):
        missed[case.image].append((case.box.tolist(), case.name))
    judged = []
    for index, result in enumerate(reported):
        names, matches = np.array([*map(str, result.names)]), np.full(len(result.names), IGNORED)
        for each in tallies:
            own = np.flatnonzero(names == each.name) if len(names) else names.astype(int)
            matches[own] = each.matches[index][: len(own)]  # the best come first
        judged.append(Judgement.of_boxes(matches, missed[index]))
    return judged


def _text(metrics: dict[str, Any], threshold: float, iou: float) -> list[RenderableType]:
    counts, several = metrics["counts"], len(metrics["counts"]) > 1
    true, found, right = (
        sum(each[key] for each in counts.values()) for key in ("true", "found", "right")
    )
    rows = [
        [name, "no test boxes" if value is None else f"{value:.4f}", *counts[name].values()]
        for name, value in metrics["classes"].items()
    ]
    classes: list[RenderableType] = [
        table(["Class", "Average precision", "True", "Found", "Right"], rows),
        "",
    ]
    title = "Mean average precision" if several else "Average precision"
    return [
        *(classes if several else []),
        line(f"{title}: {metrics['average_precision']:.4f} (IoU {iou:g})"),
        line(
            f"COCO's average precision: {metrics['coco_average_precision']:.4f} (IoU 0.5 to 0.95)"
        ),
        line(f"Log-average miss rate: {metrics['log_average_miss_rate']:.1%}"),
        line(
            f"At the threshold of {threshold:.2f}: {right:,} of {true:,} objects found, "
            f"with {found - right:,} false alarms in {metrics['count']:,} images"
        ),
    ]


def _plots(tallies: list[Tally], samples: Sequence[Boxed], threshold: float) -> dict[str, Any]:
    from hoglbp_torch.detect import detector_charts as charts  # matplotlib is slow to import

    return charts.evaluation_plots(tallies, samples, threshold)
