"""Every job takes its model in the same forms. This module turns each of them into a model."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path

from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.runs.folders import newest_run
from hoglbp_torch.runs.model_files import load
from hoglbp_torch.runs.sweeps import Run, Sweep
from hoglbp_torch.task.model import Model

# A string is a path, or the name of a shipped model.
ModelSource = Model | Run | str | Path


def model_source(model: ModelSource | Sweep | None) -> Model | str | Path:
    """A model in memory, or else where it is saved. None stands for the newest run."""
    if model is None:
        return newest_run()
    if isinstance(model, Run | Sweep):
        return model.folder
    return model


def open_model(
    source: ModelSource,
    device: Device = "cpu",
    backend: Backend = "auto",
    search: Mapping[str, float | None] | None = None,
) -> Model:
    """The model, with any `search` settings. One that is already in memory stays on its device."""
    if isinstance(source, Run):
        model = source.model
    elif isinstance(source, Model):
        model = source
    else:
        model = load(source, device, backend)

    changes = {name: value for name, value in (search or {}).items() if value is not None}
    if changes:
        return copy(model).search(**changes)  # the caller's model stays as it was
    return model
