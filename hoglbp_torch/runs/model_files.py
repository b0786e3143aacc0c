"""Save and open models. A file is safetensors, with the settings in its header, and no code."""

import json
import zlib
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from hoglbp_torch.core.devices import Device, check_device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.fingerprints import FINGERPRINT
from hoglbp_torch.data.old_fingerprints import OLD_FINGERPRINT
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.runs.folders import MODEL_FILE, newest_run
from hoglbp_torch.runs.migrations import FORMAT, migrated
from hoglbp_torch.runs.sweeps import Run, Sweep
from hoglbp_torch.runs.tasks import config_from, task_of
from hoglbp_torch.task.model import Model

ModelSource = Model | Run | str | Path  # a string is a path, or the name of a shipped model

_SHIPPED = Path(__file__).parents[1] / "pretrained"
# The tensor that holds the training images' fingerprints. Its name says of which kind they are.
_SEEN = {FINGERPRINT: "fingerprints", OLD_FINGERPRINT: "seen"}
_HEADER_KEY = "hoglbp"  # a single key, since safetensors writes several in no fixed order


def save(model: Model, path: str | Path) -> None:
    """Write a model to a file, whole or not at all."""
    model.require_fitted()
    tensors = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in model.state_dict().items()
    }
    if model.seen is not None:
        tensors[_SEEN[model.seen.dtype]] = torch.from_numpy(model.seen.copy().view(np.uint8))
    header = {"format": FORMAT, "config": model.config.settings(), "facts": model.facts()}
    header["pixel_range"] = model.pixel_range
    if str(_rebuilt(header, "the model", model.backend).network) != str(model.network):
        raise InputError(
            "this model has a module of your own, and a model file holds no code: list its class "
            "in hoglbp_torch.FEATURES or LEARNERS and give it by name, or use torch.save"
        )
    header["checksum"] = _checksum(header, tensors)
    with atomic_file(Path(path)) as file:
        file.write(safetensors.torch.save(tensors, {_HEADER_KEY: json.dumps(header)}))


def load(source: str | Path, device: Device = "cpu", backend: Backend = "auto") -> Model:
    """Open the model in a run folder or a model file, or a shipped one by its name.

    Args:
        device: "cpu", "cuda", "cuda:N", "mps", or "auto" for the best that is there.
        backend: "torch" turns the compiled kernels off.
    """
    path = find_model(source)
    device = check_device(device)
    header, tensors = migrated(*_read(path))
    model = _rebuilt(header, path, backend)
    for kind, name in _SEEN.items():
        if name in tensors:
            model.seen = tensors.pop(name).numpy().view(kind)
    model.load_state_dict(tensors)
    if path.name == MODEL_FILE:
        model.run_folder = path.parent.absolute()
    return model.to(device).eval()


def model_source(model: ModelSource | Sweep | None) -> Model | str | Path:
    """A model in memory, or else where it is saved. None stands for the newest run."""
    if model is None:
        return newest_run()
    return model.folder if isinstance(model, Run | Sweep) else model


def open_model(
    source: ModelSource,
    device: Device = "cpu",
    backend: Backend = "auto",
    search: Mapping[str, float | None] | None = None,
) -> Model:
    """The model, with any `search` settings. One that is already in memory stays on its device."""
    if isinstance(source, Run):
        source = source.model
    model = source if isinstance(source, Model) else load(source, device, backend)
    changes = {name: value for name, value in (search or {}).items() if value is not None}
    return copy(model).search(**changes) if changes else model  # the caller's stays as it was


def is_saved(source: ModelSource) -> bool:
    """Whether `open_model` would load a model of its own, which may then be moved."""
    return not isinstance(source, Model | Run)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A file's header and tensors, once it is known to be whole and not too new."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header = json.loads(metadata[_HEADER_KEY])
        is_newer = header["format"] > FORMAT
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a hoglbp model ({error}): copy or train it again"
        ) from None
    if is_newer:
        raise InputError(
            f"{path} has model format {header['format']}, and this release reads up to {FORMAT}: "
            "upgrade hoglbp-torch"
        )
    checksum = header.pop("checksum", None)
    if checksum != _checksum(header, tensors):
        raise InputError(f"{path} is damaged (its checksum is wrong): copy or train it again")
    return header, tensors


def _rebuilt(header: dict[str, Any], origin: object, backend: Backend) -> Model:
    """The model that a header describes, without its weights."""
    config = config_from(header["config"], origin)
    model = task_of(config.kind).model(config, backend=backend)
    model.restore(header["facts"])
    scale = header.get("pixel_range")
    model.pixel_range = PixelRange(*scale) if isinstance(scale, list) else scale
    return model


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.safetensors"))


def find_model(source: str | Path) -> Path:
    path = _SHIPPED / f"{source}.safetensors" if source in shipped_names() else Path(source)
    if not path.exists():
        shipped = ", ".join(shipped_names())
        raise InputError(
            f"no model at {source}: give a run folder, a model file, or one of {shipped}"
        )
    if not path.is_dir():
        return path
    if not (path / MODEL_FILE).exists():
        inner = ", ".join(str(file.parent) for file in sorted(path.glob(f"*/{MODEL_FILE}"))[-8:])
        remedy = f"choose one of {inner}" if inner else "its training may not have finished"
        raise InputError(f"{path} holds no {MODEL_FILE}: {remedy}")
    return path / MODEL_FILE


def _checksum(header: dict[str, Any], tensors: dict[str, Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{list(tensor.shape)}{tensor.dtype}".encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
