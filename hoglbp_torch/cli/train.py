"""`hoglbp train`: one experiment or several, each tested and saved as a run."""

from argparse import Namespace
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path

from rich.console import RenderableType

from hoglbp_torch.cli import runs
from hoglbp_torch.cli.console import progress_display, say, show
from hoglbp_torch.cli.jobs import Trainer, job_class, job_for
from hoglbp_torch.cli.parser import overrides
from hoglbp_torch.config import Config, flat_settings, override, read_config
from hoglbp_torch.data.dataset import file_digest
from hoglbp_torch.data.layout import config_for_layout
from hoglbp_torch.data.sample import write_sample
from hoglbp_torch.errors import InputError
from hoglbp_torch.models.files import check_device
from hoglbp_torch.report.board import Board
from hoglbp_torch.report.report import Report
from hoglbp_torch.report.tables import spread_text, table

_SYNTHETIC = (
    "No --data was given, so this run uses a synthetic sample of drawn figures.",
    "It shows that everything works, and says nothing about accuracy on photos.",
    "For real images, put them in DIR/human and DIR/no-human, and add --data DIR.",
)


def run(options: Namespace) -> None:
    config_name = options.config or (config_for_layout(options.data) if options.data else "human")
    config = read_config(config_name, overrides(options))
    experiments = _experiments(config, options)
    configs = [config for trials in experiments.values() for config in trials.values()]
    device = check_device(options.device)
    if options.data and not options.config:
        say(f"Using the {config_name} config, which suits this data's layout.")
    elif not options.data and config.kind != "classifier":
        raise InputError(f"the {config_name} config needs your images: give --data DIR")
    folder = options.out or runs.fresh_folder(Path(config_name).stem)
    several = len(configs) > 1

    with ExitStack() as claims:
        if not options.out or not folder.exists():  # a folder that the user made stays
            claims.callback(runs.remove_if_empty, folder)
        if several:
            runs.require_free(folder)
            claims.callback(runs.clear_unfinished, folder)
        for name, trial in (pair for trials in experiments.values() for pair in trials.items()):
            claims.enter_context(runs.claimed(folder / name if several else folder, trial))
        root = options.data or folder / runs.SAMPLE
        if not options.data:
            say(*_SYNTHETIC)
            write_sample(root)
        with progress_display() as progress:
            trainer = job_class(config.kind).trainer(
                root, configs, device, options.backend, progress
            )

        if trainer.dataset.test and not config.folds and options.test_share is not None:
            say("The data has its own test part, which is kept, so --test-share is not used.")

        rows: dict[str, list[dict]] = {experiment: [] for experiment in experiments}
        for experiment, trials in experiments.items():
            for name, trial in trials.items():
                if several:
                    say(f"Experiment {name}")
                metrics, report = _run_trial(
                    trainer, trial, folder / name if several else folder, not options.data
                )
                rows[experiment].append(metrics)
    if several:
        show(_comparison(rows))
    elif report:
        show(*report.text)
    say(f"Saved in {folder}. To see the curves: tensorboard --logdir {options.out or runs.RUNS}")


def _experiments(config: Config, options: Namespace) -> dict[str, dict[str, Config]]:
    """For each combination of the options that take several values, its trials by folder name."""
    choices = {
        "feature": options.feature,
        "learner": options.learner,
        "perceptron.hidden": options.hidden,
    }
    choices = {key: values for key, values in choices.items() if values}
    trials: dict[str, dict] = {"": {}}
    if config.folds and not config.fold:
        trials = {f"fold-{number}": {"fold": number} for number in range(1, config.folds + 1)}
    if options.repeats > 1:
        seeds = range(config.seed, config.seed + options.repeats)
        trials = {
            _named(f"seed-{s}", name): each | {"seed": s}
            for s in seeds
            for name, each in trials.items()
        }
    learners = options.learner or [getattr(config, "learner", None)]
    if options.hidden and "perceptron" not in learners:
        raise InputError("--hidden is for a classifier's perceptron: add --learner perceptron")
    experiments = {}
    for values in product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        if chosen.get("learner", getattr(config, "learner", "perceptron")) != "perceptron":
            chosen.pop("perceptron.hidden", None)
        name = _named(*chosen.values())
        experiments[name] = {
            _named(name, key): override(config, chosen | trials[key]) for key in trials
        }
    return experiments


def _named(*pieces: object) -> str:
    return "-".join(str(piece) for piece in pieces if piece != "")


def _run_trial(
    trainer: Trainer, config: Config, folder: Path, synthetic: bool
) -> tuple[dict, Report | None]:
    """Train, test and save one model. Return its metrics and its report, if it was tested."""
    with closing(Board(folder)) as board:
        with progress_display() as display:

            def progress(task: str, done: int, total: int, **figures: float) -> None:
                display(task, done, total, **figures)
                board(task, done, total, **figures)

            trained = trainer.train(config, progress)
        dataset = trained.dataset
        dataset.synthetic = synthetic
        dataset.trained_on = [file_digest(dataset.path(sample)) for sample in dataset.train]
        report = job_for(trained.model).assess(dataset, trained.results) if dataset.test else None
        figures = dict(report.figures) if report else {}
        if synthetic and report:
            figures["synthetic_check"] = figures.pop("accuracy")
        pictures = trained.pictures | (report.pictures() if report else {})
        files = runs.write_pictures(folder, pictures)
        for name, picture in pictures.items():
            board.add_png(name, files[name], picture.size)
        if report and report.ranking:
            board.add_ranking(report.ranking)
        metrics = trained.figures | figures
        finals = {f"final/{name}": value for name, value in metrics.items() if value is not None}
        board.add_outcome(flat_settings(trained.model.config), finals)
    runs.write_run(folder, trained.model, dataset, metrics)
    return metrics, report


def _comparison(rows: dict[str, list[dict]]) -> RenderableType:
    """One line for each experiment, with the mean and standard deviation of repeated trials."""
    columns = list(
        dict.fromkeys(name for trials in rows.values() for each in trials for name in each)
    )
    return table(
        ["Experiment", *(name.replace("_", " ").capitalize() for name in columns)],
        (
            [
                experiment or "all",
                *(spread_text(name, [each.get(name) for each in trials]) for name in columns),
            ]
            for experiment, trials in rows.items()
        ),
    )
