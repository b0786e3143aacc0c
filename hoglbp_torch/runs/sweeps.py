"""Sweeps: every combination of some settings, perhaps repeated over seeds and folds."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from rich.console import RenderableType

from hoglbp_torch.core.configs import override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Config
from hoglbp_torch.core.text import spread_text, table


class Trial(NamedTuple):
    """One model to train. The trials of an experiment differ only in their seed or fold."""

    experiment: str
    name: str
    config: Any


def plan(config: Config, choices: dict[str, Any], repeats: int) -> list[Trial]:
    """A trial for each combination of `choices`, in which a setting has one value or a list."""
    choices = {
        key: list(values) if isinstance(values, list | tuple | range) else [values]
        for key, values in choices.items()
        if values is not None
    }
    if empty := [key for key, values in choices.items() if not values]:
        raise InputError(f"{empty[0]} has an empty list of values")
    learners = choices.get("learner", [getattr(config, "learner", None)])
    if "perceptron.hidden" in choices and "perceptron" not in learners:
        raise InputError("--hidden is for a classifier's perceptron: add --learner perceptron")

    variations: dict[str, dict] = {"": {}}
    if config.folds and not config.fold:
        variations = {f"fold-{number}": {"fold": number} for number in range(1, config.folds + 1)}
    if repeats > 1:
        variations = {
            _named(f"seed-{seed}", name): each | {"seed": seed}
            for seed in range(config.seed, config.seed + repeats)
            for name, each in variations.items()
        }

    trials = {}
    for values in product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        if chosen.get("learner", learners[0]) != "perceptron":
            chosen.pop("perceptron.hidden", None)
        experiment = _named(*chosen.values())
        for variation, changes in variations.items():
            name = _named(experiment, variation)
            trials[name] = Trial(experiment, name, override(config, chosen | changes))
    return list(trials.values())


def _named(*pieces: object) -> str:
    return "-".join(str(piece) for piece in pieces if piece != "")


def comparison(rows: Sequence[tuple[str, dict[str, Any]]]) -> RenderableType:
    """A line for each experiment, from its trials' metrics: their mean and standard deviation."""
    columns = [key for _, metrics in rows for key in metrics if _is_figure(metrics[key])]
    columns = list(dict.fromkeys(columns))
    lines = []
    for experiment in dict.fromkeys(name for name, _ in rows):
        trials = [metrics for name, metrics in rows if name == experiment]
        figures = [spread_text(key, [each.get(key) for each in trials]) for key in columns]
        lines.append([experiment or "all", *figures])
    return table(["Experiment", *(key.replace("_", " ").capitalize() for key in columns)], lines)


def _is_figure(value: object) -> bool:
    return not isinstance(value, bool | dict)
