"""Score a detector's boxes against the true ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace
from PIL import Image
from rich.console import RenderableType

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import count_notes, line, table
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Annotation, Boxed, Dataset
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.data.screening import read_test
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector import Detector
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.matching import ClassMatches, match_results
from hoglbp_torch.detect.scenes import MOST_LISTED, crop_annotation
from hoglbp_torch.task.ranking import IGNORED
from hoglbp_torch.task.report import Judgement, Report
from hoglbp_torch.task.result import Objects


def test_set(
    model: Detector, dataset: Dataset[Boxed], chosen: Sequence[str], threshold: float | None
) -> Dataset[Boxed]:
    """The test images with the boxes of the model's classes, or of the `chosen` among them."""
    classes = [str(name) for name in model.classes]
    present = list(dict.fromkeys(name for each in dataset.test for name in each.labels if name))
    wanted = [names.find_name(name, present or classes) or name for name in chosen]
    found = {label: names.find_name(label, classes) for label in wanted or present}
    if len(classes) == 1:  # the model's only class may well go by another name in this data
        if wanted or (len(present) == 1 and not model.config.classes):
            found = dict.fromkeys(found, classes[0])
        found[""] = classes[0]
    class_of = {label: name for label, name in found.items() if name}
    unknown = [label for label in found if label not in class_of]
    if wanted and unknown:
        listed = ", ".join(classes[:MOST_LISTED])
        raise InputError(f"the model knows {listed}, but not {unknown[0]}")

    dataset, sizes = read_test(dataset, lambda sample: read_image(sample).shape[1:])
    test = checked_boxes(dataset.test, sizes, class_of, model.config)
    if not any(sample.boxes for sample in test):
        missing = ", ".join((wanted or classes)[:MOST_LISTED])
        remedy = f": give --class with one of {', '.join(present[:MOST_LISTED])}" if present else ""
        raise InputError(f"the images in {dataset.root} have no boxes of {missing}{remedy}")
    if unknown:
        log.warning(f"The model does not know {', '.join(unknown)}, so those are not scored.")
    scored = [name for name in classes if name in class_of.values()] if wanted else []
    return dataset.but(test=test, scored=scored)


def checked_boxes(
    samples: Sequence[Boxed],
    sizes: Sequence[Sequence[int]],
    class_of: Mapping[str, str],
    config: DetectorConfig,
) -> list[Boxed]:
    """Give each crop its box, name the classes, and drop true boxes that nothing could match."""
    checked = []
    skipped = defaultdict(list)
    for sample, (height, width) in zip(samples, sizes, strict=True):
        if sample.is_crop:
            annotations = [crop_annotation((height, width), config)]
            sample = replace(sample, annotations=annotations, is_crop=False)
        sample = sample.renamed(class_of)
        boxes = box.as_boxes(sample.boxes)
        _, numbers = np.unique(np.array(sample.labels, str), return_inverse=True)
        faults = box.faults(boxes, height, width, numbers)
        clipped = box.clipped(boxes, height, width).tolist()

        annotations = [each for each in sample.annotations if each.ignore]
        for index, (label, fault) in enumerate(zip(sample.labels, faults, strict=True)):
            if not fault:
                annotations.append(Annotation(label, clipped[index]))
                continue
            skipped[f"Test boxes skipped as {fault}"].append(sample.file)
            if fault == "inverted":  # an object is probably there, so finding it is no mistake
                annotations.append(Annotation(label, boxes[index].tolist(), ignore=True))
        checked.append(replace(sample, annotations=annotations))
    for note in count_notes(skipped):
        log.warning(note)
    return checked


def assess(
    model: Detector, dataset: Dataset[Boxed], results: Sequence[Detections], threshold: float | None
) -> Report:
    """Report on results that hold every box down to a score of 0."""
    threshold = model.threshold if threshold is None else threshold
    classes = dataset.scored or [str(name) for name in model.classes]
    by_class = match_results(classes, dataset.test, results, model.config.scoring)
    tested = [each for each in by_class if each.objects]  # the means are over these
    precisions = {each.name: each.curve.average_precision() for each in tested}
    metrics: dict[str, Any] = {
        "count": len(results),
        "average_precision": _mean(list(precisions.values())),
        "coco_average_precision": _mean([each.coco_average_precision() for each in tested]),
        "log_average_miss_rate": _mean([each.curve.log_average_miss_rate() for each in tested]),
        "classes": {name: precisions.get(name) for name in classes},
        "counts": {each.name: each.counts(threshold) for each in by_class},
    }

    reported = [result.above(threshold) for result in results]
    judgements = _judgements(by_class, reported, threshold)
    rows = [
        {"objects": len(each.boxes), "missed": len(own.missed), "false": own.states.count("false")}
        for each, own in zip(dataset.test, judgements, strict=True)
    ]
    right = [judgement.is_right for judgement in judgements]
    ranking = [(True, case.score) for each in by_class for case in each.objects]
    ranking += [(False, case.score) for each in by_class for case in each.alarms]
    text = _text(metrics, threshold, model.config.scoring.iou) if tested else []
    plots = partial(_plots, by_class, dataset.test, threshold, model.pixel_range)
    return Report(metrics, dataset.test, reported, right, rows, text, plots, judgements, ranking)


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _judgements(
    by_class: list[ClassMatches], reported: Sequence[Objects], threshold: float
) -> list[Judgement]:
    missed = defaultdict(list)
    for each in by_class:
        for case in each.misses(threshold):
            missed[case.image].append((case.box.tolist(), case.name))

    judgements = []
    for image, result in enumerate(reported):
        found_names = np.array([str(name) for name in result.names], object)
        matches = np.full(len(found_names), IGNORED)
        for each in by_class:
            rows = np.flatnonzero(found_names == each.name)
            matches[rows] = each.matches[image][: len(rows)]  # the reported boxes come first
        judgements.append(Judgement.of_boxes(matches, missed[image]))
    return judgements


def _text(metrics: dict[str, Any], threshold: float, iou: float) -> list[RenderableType]:
    counts = metrics["counts"]
    text: list[RenderableType] = []
    title = "Average precision"
    if len(counts) > 1:
        rows = [
            [name, "no test boxes" if value is None else f"{value:.4f}", *counts[name].values()]
            for name, value in metrics["classes"].items()
        ]
        text += [table(["Class", title, "True", "Found", "Right"], rows), ""]
        title = "Mean average precision"

    total = {key: sum(each[key] for each in counts.values()) for key in ("true", "found", "right")}
    lines = [
        f"{title}: {metrics['average_precision']:.4f} (IoU {iou:g})",
        f"COCO's average precision: {metrics['coco_average_precision']:.4f} (IoU 0.5 to 0.95)",
        f"Log-average miss rate: {metrics['log_average_miss_rate']:.1%}",
        f"At the threshold of {threshold:.2f}: {total['right']:,} of {total['true']:,} objects "
        f"found, with {total['found'] - total['right']:,} false alarms "
        f"in {metrics['count']:,} images",
    ]
    return [*text, *map(line, lines)]


def _plots(
    by_class: list[ClassMatches], samples: Sequence[Boxed], threshold: float, scale: Scale
) -> dict[str, Image.Image]:
    from hoglbp_torch.detect import detector_charts  # matplotlib is slow to import

    return detector_charts.evaluation_plots(by_class, samples, threshold, scale)
