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
from hoglbp_torch.data.sample import write_sample
from hoglbp_torch.models.files import check_device
from hoglbp_torch.report.board import Board
from hoglbp_torch.report.report import Report
from hoglbp_torch.report.tables import figure_text, table

_SYNTHETIC = (
    "No --data was given, so this run uses a synthetic sample of drawn figures.",
    "It shows that everything works, and says nothing about accuracy on photos.",
    "For real images, put them in DIR/human and DIR/no-human, and add --data DIR.",
)


def run(options: Namespace) -> None:
    config_name = options.config or "human"
    experiments = _experiments(read_config(config_name, overrides(options)), options)
    first, *others = configs = list(experiments.values())
    device = check_device(options.device)
    folder = options.out or runs.fresh_folder(Path(config_name).stem)
    folders = {name: folder / name if others else folder for name in experiments}

    with ExitStack() as claims:
        if others:
            runs.require_free(folder)
            claims.callback(runs.remove_if_unused, folder)
        for name, config in experiments.items():
            claims.enter_context(runs.claimed(folders[name], config))
        root = options.data or folder / runs.SAMPLE
        if not options.data:
            say(*_SYNTHETIC)
            write_sample(root)
        with progress_display() as progress:
            trainer = job_class(first.kind).trainer(
                root, configs, device, options.backend, progress
            )
        dataset = trainer.dataset
        dataset.synthetic = not options.data
        dataset.trained_on = [file_digest(dataset.path(sample)) for sample in dataset.train]

        rows = {}
        for name, config in experiments.items():
            if others:
                say(f"Experiment {name}")
            rows[name], report = _run_experiment(trainer, config, folders[name])
    if others:
        show(_comparison(rows))
    elif report:
        show(*report.text)
    say(f"Saved in {folder}. To see the curves: tensorboard --logdir {options.out or runs.RUNS}")


def _experiments(config: Config, options: Namespace) -> dict[str, Config]:
    """A named config for each combination of the options that take several values."""
    choices = {
        "feature": options.feature,
        "learner": options.learner,
        "perceptron.hidden": options.hidden,
    }
    choices = {key: values for key, values in choices.items() if values}
    return {
        "-".join(map(str, values)): override(config, dict(zip(choices, values, strict=True)))
        for values in product(*choices.values())
    }


def _run_experiment(trainer: Trainer, config: Config, folder: Path) -> tuple[dict, Report | None]:
    """Train, test and save one model. Return its metrics and its report, if it was tested."""
    dataset = trainer.dataset
    with closing(Board(folder)) as board:
        with progress_display() as display:

            def progress(task: str, done: int, total: int, **figures: float) -> None:
                display(task, done, total, **figures)
                board(task, done, total, **figures)

            trained = trainer.train(config, progress)
        report = job_for(trained.model).assess(dataset, trained.results) if dataset.test else None
        figures = dict(report.figures) if report else {}
        if dataset.synthetic and report:
            figures["synthetic_check"] = figures.pop("accuracy")
        pictures = trained.pictures | (report.pictures() if report else {})
        for name, picture in pictures.items():
            board.add_picture(name, picture)
        if report and report.ranking:
            board.add_ranking(report.ranking)
        metrics = trained.figures | figures
        finals = {f"final/{name}": value for name, value in metrics.items() if value is not None}
        board.add_outcome(flat_settings(trained.model.config), finals)
    runs.write_run(folder, trained.model, dataset, metrics, pictures)
    return metrics, report


def _comparison(rows: dict[str, dict]) -> RenderableType:
    columns = list(dict.fromkeys(name for metrics in rows.values() for name in metrics))
    return table(
        ["Experiment", *(name.replace("_", " ").capitalize() for name in columns)],
        (
            [experiment, *(figure_text(name, metrics.get(name)) for name in columns)]
            for experiment, metrics in rows.items()
        ),
    )
