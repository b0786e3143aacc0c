"""Train one model or several, test each, and save it as a run."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from hoglbp_torch.core.configs import override
from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.progress import Progress, both, log, silent
from hoglbp_torch.core.settings import Backend, Config, checked, flattened, up_to
from hoglbp_torch.core.text import line
from hoglbp_torch.data.dataset import file_digest
from hoglbp_torch.data.layout import Data, read_dataset
from hoglbp_torch.data.synthetic import write_sample
from hoglbp_torch.runs import folders
from hoglbp_torch.runs.board import Board
from hoglbp_torch.runs.device_choice import device_for
from hoglbp_torch.runs.evaluation import save_table
from hoglbp_torch.runs.gallery import save_drawing
from hoglbp_torch.runs.model_files import ModelSource, open_model, save
from hoglbp_torch.runs.sweeps import Run, Sweep, Trial, plan_trials
from hoglbp_torch.runs.tasks import as_settings, read_config, task_of
from hoglbp_torch.task.protocol import Task, Trainer
from hoglbp_torch.task.report import Review

_DOUBTFUL = "doubtful-labels.csv"
_SYNTHETIC = (
    "No --data was given, so this run uses a synthetic sample of drawn figures.",
    "It shows that everything works, and says nothing about accuracy on photos.",
    "For real images, put them in DIR/human and DIR/no-human, and add --data DIR.",
)


@checked
def train(
    data: Data | None = None,
    config: Config | str | Path | None = None,
    *,
    out: str | Path | None = None,
    start: ModelSource | None = None,
    feature: str | Sequence[str] | None = None,
    learner: str | Sequence[str] | None = None,
    hidden: int | Sequence[int] | None = None,
    repeats: Annotated[int, up_to(1000)] = 1,
    settings: Mapping[str, Any] | None = None,
    device: Device = "cpu",
    backend: Backend = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Run | Sweep:
    """Do what `hoglbp train` does. Gives a `Run`, or a `Sweep` if there are several.

    Args:
        data: a folder, or a result of `read_dataset`. Without it, a synthetic sample is used.
        config: a config's name or file, or a result of `read_config`. By default, the data decides.
        out: the run folder. By default it is a new one in `runs/`.
        start: a detector to go on from, as `--from` gives it: a model, a run, or what `load` takes.
        feature: a classifier's feature. A list runs each.
        learner: a classifier's learner. A list runs each.
        hidden: the perceptron's hidden units. A list runs each.
        repeats: run with so many seeds.
        settings: any settings to change, as in `{"hog.cell": 4}`.
        device: "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if the job is long enough.
        backend: "torch" turns the compiled kernels off.
        progress: called as `progress(task, done, total, **figures)`.
        options: the command's other options, such as `max_epochs=50`, `folds=5` or `mirror=False`.
    """
    changes = dict(settings or {}) | as_settings(options)
    choices = {"feature": feature, "learner": learner, "perceptron.hidden": hidden}
    choices = {key: values for key, values in choices.items() if values is not None}

    dataset = None
    if config is None and data is not None:
        dataset = read_dataset(data)
        name, defaults = task_of(dataset.kind).choose_config(dataset, flattened(changes) | choices)
        base = read_config(name, defaults)
    elif isinstance(config, Config):
        name, base = config.kind, config
    else:
        source = config or "human"
        name, base = Path(source).stem, read_config(source)
    chosen = override(base, changes)
    trials = plan_trials(chosen, choices, repeats)
    device_for(device)  # refuses a wrong name before anything is written
    task = task_of(chosen.kind)
    make_trainer = task.trainer if start is None else _going_on(task, chosen.kind, start)

    if dataset:
        log.info(f"Using the {name} config, which suits this data's layout.")
    elif data is not None:
        dataset = read_dataset(data, chosen.kind)
    elif chosen.kind != "classifier":
        raise InputError(f"the {name} config needs your images: give --data DIR")

    with ExitStack() as claims:
        folder, places = _claim(claims, out, name, trials)
        if dataset is None:
            write_sample(folder / folders.SAMPLE)
            dataset = read_dataset(folder / folders.SAMPLE, "classifier")
            dataset = dataset.but(synthetic=True, notes=list(_SYNTHETIC))
        for note in dataset.notes:
            log.warning(note)
        if dataset.test and not chosen.folds and "test_share" in changes:
            log.warning(
                "The data has its own test part, which is kept, so --test-share is not used."
            )

        configs = [trial.config for trial in trials]
        work = sum(task.work(dataset, each) * (each.folds or 1) for each in configs)
        trainer = make_trainer(dataset, configs, device_for(device, work), backend)
        if not dataset.synthetic:
            log.info(dataset.summary)
        runs = {}
        for trial, place in zip(trials, places, strict=True):
            if len(trials) > 1:
                log.info(f"Experiment {trial.name}")
            runs[trial.name] = _run(trainer, trial, place, progress)
    log.info(f"Saved in {folder}. To see the curves: tensorboard --logdir {out or folders.RUNS}")
    if len(runs) == 1:
        return runs[trials[0].name]
    return Sweep(runs, folder, _review(list(runs.values()), folder) if chosen.folds else None)


def _going_on(task: Task, kind: str, start: ModelSource) -> Callable[..., Trainer]:
    """What makes a task's trainer, if its models are to go on from `start`."""
    trainer_from = task.trainer_from
    if trainer_from is None:
        raise InputError(f"a {kind} is always trained afresh: leave out --from")
    return partial(trainer_from, start=open_model(start))


def _review(runs: list[Run], folder: Path) -> Review | None:
    """Review the folds of the experiment with the fewest mistakes, and save what that shows."""
    model, reports = runs[0].model, defaultdict(list)
    for run in runs:
        if run.report:
            reports[run.experiment].append(run.report)
    task = task_of(model.config.kind)
    if not task.review or not reports:
        return None
    best = min(reports, key=lambda name: sum(len(each.mistakes) for each in reports[name]))
    review = task.review(next(run.model for run in runs if run.experiment == best), reports[best])
    if len(reports) > 1:
        review.text.insert(0, line(f"Of these, {best} makes the fewest mistakes."))

    for name, picture in review.plots.items():
        save_drawing(picture, folder / folders.PLOTS / f"{name}.png")
    if review.doubtful:
        save_table(folder / _DOUBTFUL, review.doubtful)
        log.info(f"{folder / _DOUBTFUL} lists every doubtful label, and plots/ shows the first.")
    return review


def _claim(
    claims: ExitStack, out: str | Path | None, name: str, trials: list[Trial]
) -> tuple[Path, list[Path]]:
    """Take the run's folder and each trial's, until `claims` closes. A failed run is removed."""
    folder = Path(out) if out else folders.fresh_folder(name)
    if not out or not folder.exists():  # a folder that the user made stays
        claims.callback(folders.remove_if_empty, folder)
    places = [folder]
    if len(trials) > 1:
        folders.require_free(folder)
        claims.callback(folders.clear_unfinished, folder)
        places = [folder / trial.name for trial in trials]
    for trial, place in zip(trials, places, strict=True):
        claims.enter_context(folders.claimed(place, trial.config))
    return folder, places


def _run(trainer: Trainer, trial: Trial, folder: Path, progress: Progress) -> Run:
    """Train, test and save one model."""
    with closing(Board(folder)) as board:
        trained = trainer.train(trial.config, both(progress, board), board.add_picture)
        model = trained.model
        metrics, plots = dict(trained.metrics), dict(trained.plots)
        digests = [file_digest(sample.path) for sample in trained.dataset.train]
        dataset = trained.dataset.but(trained_on=digests)

        report = None
        if dataset.test:
            report = task_of(trial.config.kind).report(model, dataset, trained.results, None)
            metrics |= report.metrics
            plots |= report.plots
            if dataset.synthetic:
                metrics["synthetic_check"] = metrics.pop("accuracy")
                del metrics["balanced_accuracy"]
            if report.ranking:
                board.add_ranking(report.ranking)

        for name, picture in plots.items():
            path = folder / folders.PLOTS / f"{name}.png"
            save_drawing(picture, path)
            board.add_png(name, path.read_bytes(), picture.size)
        board.add_outcome(model.config.settings(), metrics)

    dataset.save(folder)
    files = trained.files | {folders.METRICS: json.dumps(metrics, indent=1).encode()}
    for name, content in files.items():
        with atomic_file(folder / name) as file:
            file.write(content)
    save(model, folder / folders.MODEL_FILE)  # last, so a folder that has a model is complete
    folders.remember(folder)
    model.run_folder = folder.absolute()
    text = trained.text + (report.text if report else [])
    return Run(model, metrics, folder, report, text, trial.experiment)
