"""Score a model, or every experiment of a sweep, on labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import RenderableType

from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log, silent
from hoglbp_torch.core.settings import Backend, Share, checked
from hoglbp_torch.core.text import plain_text, table
from hoglbp_torch.data.copies import Copies
from hoglbp_torch.data.dataset import Dataset, file_digest
from hoglbp_torch.data.fingerprints import FINGERPRINT, as_fingerprints, fingerprint
from hoglbp_torch.data.images import read_image
from hoglbp_torch.data.layout import Data, read_dataset
from hoglbp_torch.data.marks import MARK_FIELD, SEAL, Kind, Mark, own_file, require_replaceable
from hoglbp_torch.data.old_fingerprints import OLD_FINGERPRINT, find_old_copies, old_fingerprint
from hoglbp_torch.data.screening import (
    read_test,
    without_copies,
    without_missing,
    without_seen,
    without_trained_groups,
)
from hoglbp_torch.data.table import as_csv
from hoglbp_torch.kernels.small_jobs import skip_numba_if_small
from hoglbp_torch.runs import folders
from hoglbp_torch.runs.device_choice import device_for
from hoglbp_torch.runs.gallery import Gallery
from hoglbp_torch.runs.job_size import gpu_work, seconds_to_answer
from hoglbp_torch.runs.model_files import (
    ModelSource,
    is_saved,
    model_source,
    open_model,
    shipped_names,
)
from hoglbp_torch.runs.sweeps import Sweep, comparison_table, experiment_of
from hoglbp_torch.runs.tasks import task_of
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.report import MOST_LISTED, Report


class AllSeenError(InputError):
    """There is no image to test that the model was not trained on."""


@dataclass
class Comparison:
    """The outcome of `evaluate` on a sweep. Printing it gives the command's text.

    Attributes:
        reports: each experiment's `Report`, by the name of its folder.
    """

    reports: dict[str, Report]

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each experiment's metrics, by its name."""
        return {name: report.metrics for name, report in self.reports.items()}

    @property
    def text(self) -> list[RenderableType]:
        """Each experiment's figures. If they share a few images, each one's outcome comes first."""
        trials = [(experiment_of(name), metrics) for name, metrics in self.metrics.items()]
        files = {sample.file for report in self.reports.values() for sample in report.samples}
        are_repeats = any(experiment_of(name) != name for name in self.reports)
        if are_repeats or len(files) > MOST_LISTED:
            return [comparison_table(trials)]
        return [self._outcomes(), "* a mistake", "", comparison_table(trials)]

    def _outcomes(self) -> RenderableType:
        truths: dict[str, str] = {}
        cells: dict[tuple[str, str], str] = {}
        for name, report in self.reports.items():
            for sample, row, right in zip(report.samples, report.rows, report.right, strict=True):
                truths[sample.file] = row.get("true class", sample.truth)
                cells[sample.file, name] = _in_brief(row) + ("  " if right else " *")
        rows = [
            [file, truth, *(cells.get((file, name), "") for name in self.reports)]
            for file, truth in truths.items()
        ]
        return table(["Image", "Truth", *self.reports], rows, labels=2)

    def __str__(self) -> str:
        return plain_text(self.text)


@checked
def evaluate(
    model: ModelSource | Sweep | None = None,
    data: Data | None = None,
    *,
    threshold: Share | None = None,
    classes: str | Sequence[str] | None = None,
    include_seen: bool = False,
    csv: str | Path | None = None,
    draw: str | Path | None = None,
    device: Device = "cpu",
    backend: Backend = "auto",
    progress: Progress = silent,
    **search: float | None,
) -> Report | Comparison:
    """Do what `hoglbp evaluate` does. Gives a `Report`, or for a sweep a `Comparison`.

    Args:
        model: a model, a run, a sweep, or what `load` takes. By default it is the newest run.
        data: a folder, or a result of `read_dataset`: its test part if it has one, and otherwise
            all of it. By default, the run's own test images.
        threshold: the least score that counts, in place of the model's own rule.
        classes: for a detector or a locator, the classes to score.
        include_seen: also score images that the model was trained on, which flatters it.
        csv: a file in which to save each image's outcome.
        draw: a folder in which to save the charts and the worst mistakes.
        device: where to load the model.
        backend: "torch" turns the compiled kernels off.
        progress: called as `progress(task, done, total, **figures)`.
        search: a detector's `smallest`, `largest`, `step` or `scale_step`.
    """
    source = model_source(model)
    experiments = [] if isinstance(source, Model) else folders.experiments_in(Path(source))
    chosen = [classes] if isinstance(classes, str) else list(classes or [])
    if csv and Path(csv).suffix.lower() != ".csv":
        raise InputError(f"--csv {csv} must end in .csv")
    if csv:
        require_replaceable(Path(csv))

    reports: dict[str, Report] = {}
    files: set[str] = set()
    sources: dict[str, Model | str | Path] = {folder.name: folder for folder in experiments}
    for experiment, each in (sources or {"": source}).items():
        opened = open_model(each, device_for(device), backend, search)
        name = "the model" if isinstance(each, Model) else str(each)
        dataset = find_test_data(opened, name, data, chosen, threshold, include_seen)
        files.update(str(sample.path) for sample in dataset.train + dataset.test)
        if device == "auto" and is_saved(each):
            opened.to(device_for(device, gpu_work(opened, dataset.test)))
        # The first experiment stands for all of a sweep.
        skip_numba_if_small(seconds_to_answer(opened, dataset.test * max(len(sources), 1)))

        log.info(f"Scoring {name} on {len(dataset.test):,} images in {dataset.root}.")
        task = task_of(opened.config.kind)
        dataset, results = task.test(opened, dataset, threshold, progress)
        reports[experiment] = task.report(opened, dataset, results, threshold)
        if dataset.synthetic:
            log.warning(
                "These images are synthetic, so the figures say nothing about accuracy on photos."
            )
            reports[experiment].metrics["synthetic"] = True

    if csv:
        _save_csv(Path(csv), reports)
    if draw:
        _save_plots(Path(draw), reports, sorted(files))
    return Comparison(reports) if experiments else reports[""]


def find_test_data(
    model: Model,
    name: str,
    data: Data | None,
    classes: Sequence[str] = (),
    threshold: float | None = None,
    include_seen: bool = False,
) -> Dataset:
    """The run's own test images or, from `data`, the test part or else all unseen images."""
    model.require_fitted()
    task = task_of(model.config.kind)
    recorded = model.data
    if data is None:
        if recorded is None or not recorded.test:
            raise InputError(f"{name} has no test images of its own: give --data DIR")
        if not Path(recorded.root).is_dir():
            raise InputError(f"the data is no longer at {recorded.root}: give --data DIR")
        return task.test_set(model, without_missing(recorded), classes, threshold)

    dataset = read_dataset(data, model.config.kind)
    for note in dataset.notes:
        log.warning(note)
    is_own_data = recorded is not None and _is_same_data(recorded, dataset.root)
    if recorded and not Path(recorded.root).is_dir():  # so that matches are found where it now is
        recorded.move_to(dataset.root)
    dataset = dataset.for_scoring()
    if not include_seen:
        dataset = _unseen(model, name, dataset)
        if recorded and is_own_data and model.config.groups:
            dataset = without_trained_groups(dataset, recorded.train, model.config.groups)
    if not dataset.test:
        raise AllSeenError(
            f"{name} was trained on every one of these images: give others, "
            "or --include-seen to score them all the same"
        )
    return task.test_set(model, dataset, classes, threshold)


def _is_same_data(recorded: Dataset, root: str) -> bool:
    """Whether a folder is a run's own data, which may have been moved or copied there."""
    if recorded.root == root:
        return True
    first = Path(root, recorded.train[0].file)
    return first.is_file() and file_digest(first) in recorded.trained_on


def _unseen(model: Model, name: str, dataset: Dataset) -> Dataset:
    """The data without the test images that the model learnt from, as far as it can tell."""
    read = partial(read_image, pixel_range=model.pixel_range)
    if model.seen is not None and model.seen.dtype == FINGERPRINT:
        dataset, records = read_test(dataset, lambda sample: fingerprint(read(sample)))
        return without_seen(dataset, as_fingerprints(records), model.seen)

    too_old = f"{name} is from an earlier release, and cannot recognise"
    if model.seen is not None:
        log.warning(f"{too_old} all resized or grey copies of its training images.")
        dataset, records = read_test(dataset, lambda sample: old_fingerprint(read(sample)))
        copies = find_old_copies(np.array(records, OLD_FINGERPRINT), model.seen)
        return without_copies(dataset, copies)

    # Before format 3, only the run folder knew them, and only by their bytes.
    if model.data and (digests := set(model.data.trained_on)):
        log.warning(f"{too_old} training images that were saved again.")
        is_same = [
            each.path.is_file() and file_digest(each.path) in digests for each in dataset.test
        ]
        return without_copies(dataset, Copies(np.array(is_same), np.zeros(len(is_same), bool)))
    if name not in shipped_names():
        log.warning(f"{name} does not record its training images, so they cannot be left out.")
    return dataset


def _save_plots(folder: Path, reports: dict[str, Report], inputs: list[str]) -> None:
    plots = {
        f"{experiment}-{name}" if experiment else name: picture
        for experiment, report in reports.items()
        for name, picture in report.plots.items()
    }
    gallery = Gallery(folder, inputs, list(plots))
    for index, picture in enumerate(plots.values()):
        gallery.save(index, picture)


def _in_brief(row: dict[str, Any]) -> str:
    if "output" in row:
        return f"{row['verdict']} {row['output']:.4f}"
    return ", ".join(f"{value} {key}" for key, value in row.items() if value != "")


def _save_csv(path: Path, reports: dict[str, Report]) -> None:
    """A row for each image."""
    rows: dict[str, dict[str, Any]] = {}
    for name, report in reports.items():
        for sample, outcome, right in zip(report.samples, report.rows, report.right, strict=True):
            row = rows.setdefault(sample.file, {"image": sample.file})
            for key, value in (outcome | {"right": int(right)}).items():
                row[key if key == "true class" else f"{name} {key}".strip()] = value
    save_table(path, list(rows.values()))


def save_table(path: Path, rows: list[dict[str, Any]]) -> None:
    """Save rows as a CSV file. The first also has the file's mark."""
    columns = [*dict.fromkeys(key for row in rows for key in row), MARK_FIELD]
    rows = [rows[0] | {MARK_FIELD: f"{Mark(Kind.RESULTS)} {SEAL}"}, *rows[1:]]
    lines = [columns, *([row.get(key, "") for key in columns] for row in rows)]
    with own_file(path) as file:
        file.write(as_csv(lines))
