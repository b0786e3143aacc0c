"""Runs, and sweeps of them: every combination of some settings, over several seeds or folds."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import RenderableType

from hoglbp_torch.core.configs import override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Config
from hoglbp_torch.core.text import plain_text, table
from hoglbp_torch.task.model import Model
from hoglbp_torch.task.report import REMARKS, Report, Review


@dataclass(repr=False)
class Run:
    """A trained model and its folder. Printing it gives the command's text.

    Attributes:
        model: the trained model.
        metrics: the figures of training and testing, as in the folder's `metrics.json`.
        folder: where it is saved.
        report: how it did on the test images, if there were any.
        experiment: in a sweep, the name of its settings.
    """

    model: Model
    metrics: dict[str, Any]
    folder: Path
    report: Report | None
    text: list[RenderableType]
    experiment: str = ""

    def __str__(self) -> str:
        return plain_text(self.text) or repr(self)

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.metrics}>"


@dataclass
class Sweep:
    """Several runs, which you can loop over or take by name. Printing it gives their table.

    Attributes:
        runs: each run by the name of its folder, such as "hoglbp-400".
        folder: the folder that holds theirs.
        review: for a classifier's `folds`, its doubtful labels and the calibration of its scores.
    """

    runs: dict[str, Run]
    folder: Path
    review: Review | None = None

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each run's metrics, by its name."""
        return {name: run.metrics for name, run in self.runs.items()}

    @property
    def text(self) -> list[RenderableType]:
        comparison = comparison_table([(run.experiment, run.metrics) for run in self])
        return [comparison, "", *self.review.text] if self.review else [comparison]

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs.values())

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, key: str | int) -> Run:
        return self.runs[key] if isinstance(key, str) else list(self)[key]

    def __str__(self) -> str:
        return plain_text(self.text)


class Trial(NamedTuple):
    """One model to train. The trials of an experiment differ only in their seed or fold."""

    experiment: str
    name: str
    config: Config


def plan_trials(config: Config, choices: Mapping[str, Any], repeats: int) -> list[Trial]:
    """A trial for each combination of `choices`, in which a setting has one value or a list."""
    choices = {
        key: values if isinstance(values, list | tuple | range) else [values]
        for key, values in choices.items()
    }
    if empty := [key for key, values in choices.items() if not values]:
        raise InputError(f"{empty[0]} has an empty list of values")
    learners = choices.get("learner", [config.settings().get("learner")])
    if "perceptron.hidden" in choices and "perceptron" not in learners:
        raise InputError("--hidden is for a classifier's perceptron: add --learner perceptron")

    trials = {}  # by name, since other learners come up once for each hidden size
    for values in product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        if chosen.get("learner", learners[0]) != "perceptron":
            chosen.pop("perceptron.hidden", None)
        for repetition in _repetitions(config, repeats):
            experiment = [str(value) for value in chosen.values()]
            numbers = [f"{key}-{number}" for key, number in repetition.items()]
            name = "-".join(experiment + numbers)
            trials[name] = Trial("-".join(experiment), name, override(config, chosen | repetition))
    return list(trials.values())


def _repetitions(config: Config, repeats: int) -> list[dict[str, int]]:
    """The seed and the fold of each trial of an experiment, where those vary."""
    varied = {}
    if repeats > 1:
        varied["seed"] = range(config.seed, config.seed + repeats)
    if config.folds and not config.fold:
        varied["fold"] = range(1, config.folds + 1)
    return [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]


def experiment_of(trial: str) -> str:
    """A trial's name without its seed and its fold."""
    return re.sub(r"(^|-)(seed-\d+-fold|seed|fold)-\d+$", "", trial)


def comparison_table(trials: Sequence[tuple[str, dict[str, Any]]]) -> RenderableType:
    """A line for each experiment. `trials` has each trial's experiment and its metrics."""
    items = [item for _, metrics in trials for item in metrics.items()]
    columns = dict.fromkeys(key for key, value in items if not isinstance(value, bool | dict))
    lines = []
    for experiment in dict.fromkeys(name for name, _ in trials):
        own = [metrics for name, metrics in trials if name == experiment]
        own = [dict.fromkeys(REMARKS, 0) | metrics for metrics in own]
        figures = [_summary(key, [metrics.get(key) for metrics in own]) for key in columns]
        lines.append([experiment or "all", *figures])
    titles = [key.replace("_", " ").capitalize() for key in columns]
    return table(["Experiment", *titles], lines)


def _summary(metric: str, values: Sequence[float | None]) -> str:
    """The mean of a metric's values, with their standard deviation if they differ."""
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    if isinstance(known[0], int):
        form = ",.0f"
    elif metric.endswith(("error", "mae", "average_precision", "loss", "auroc")):
        form = ".4f"
    else:
        form = ".1%"

    mean = format(statistics.mean(known), form)
    return mean if len(set(known)) == 1 else f"{mean} ± {statistics.stdev(known):{form}}"
