"""From a kind of model to its task, and from a user's options to a config."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from hoglbp_torch.core.configs import override, parse_config, read_settings
from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.core.settings import Config
from hoglbp_torch.task.protocol import Task

_PACKAGES = {"classifier": "classify", "detector": "detect", "locator": "locate"}

# Options that stand for one setting.
_OPTIONS = {
    "test_share": "test_share",
    "split": "split",
    "folds": "folds",
    "seed": "seed",
    "size": "size",
    "positive": "positive",
    "classes": "classes",
    "smallest": "smallest",
    "largest": "largest",
    "step": "step",
    "scale_step": "scale_step",
    "learning_rate": "perceptron.learning_rate",
    "tolerance": "perceptron.tolerance",
    "max_epochs": "perceptron.max_epochs",
    "mirror": "augment.mirror",
    "effort": "network.effort",
}


def task_of(kind: str) -> Task:
    """A task is imported on first use, so that none waits for what the others need."""
    return import_module(f"hoglbp_torch.{_PACKAGES[kind]}.{kind}_task").TASK


def read_config(source: str | Path = "human", overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a config by its name, or from a TOML file.

    Args:
        overrides: settings to change, under keys such as "perceptron.hidden".
    """
    config = config_from(read_settings(source), source)
    return override(config, overrides) if overrides else config


def config_from(settings: Mapping[str, Any], origin: object) -> Config:
    require_choice(f"{origin}: kind", str(settings["kind"]), _PACKAGES)
    return parse_config(task_of(settings["kind"]).config, settings, origin)


def as_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that these options stand for. An option that is None was not given."""
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise InputError(
            f"there is no option {unknown[0]}: give one of {', '.join(_OPTIONS)}, or put any "
            'setting in settings={"hog.cell": 4}'
        )
    given = {_OPTIONS[name]: value for name, value in options.items() if value is not None}
    if isinstance(given.get("classes"), str):
        given["classes"] = [given["classes"]]
    return given
