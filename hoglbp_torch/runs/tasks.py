"""From a kind of model to its task, and from a user's options to a config."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from hoglbp_torch.core.configs import override, parse_config, read_settings
from hoglbp_torch.core.errors import InputError, require_choice
from hoglbp_torch.core.settings import Config
from hoglbp_torch.task.protocol import Task

# For each kind of model, the module that has its `TASK`.
_TASKS = {
    "classifier": "classify.classifier_task",
    "detector": "detect.detector_task",
    "locator": "locate.locator_task",
    "defect-finder": "defects.defect_task",
}

# The settings that `train` has options for. An option is named without its setting's table.
_DATA = "test_share", "split", "folds", "groups", "seed", "size", "positive", "classes"
_SEARCH = "smallest", "largest", "step", "scale_step"
_PERCEPTRON = "perceptron.learning_rate", "perceptron.tolerance", "perceptron.max_epochs"
_SETTINGS = *_DATA, *_SEARCH, *_PERCEPTRON, "augment.mirror", "network.effort"
_OPTIONS = {setting.rpartition(".")[2]: setting for setting in _SETTINGS}


def task_of(kind: str) -> Task:
    """A task is imported on first use, so that none waits for what the others need."""
    return import_module(f"hoglbp_torch.{_TASKS[kind]}").TASK


def read_config(source: str | Path = "human", overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a config by its name, or from a TOML file.

    Args:
        overrides: settings to change, under keys such as "perceptron.hidden".
    """
    config = config_from(read_settings(source), source)
    return override(config, overrides) if overrides else config


def config_from(settings: Mapping[str, Any], origin: object) -> Config:
    require_choice(f"{origin}: kind", str(settings["kind"]), _TASKS)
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
