"""Model files: safetensors, with every setting in the header. Loading one never runs code."""

import json
import zlib
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from hoglbp_torch.config import parse_config
from hoglbp_torch.errors import InputError
from hoglbp_torch.files import atomic_file
from hoglbp_torch.models.base import Model, model_class
from hoglbp_torch.primitive import Backend

FORMAT = 1
MODEL_FILE = "model.safetensors"
_SHIPPED = Path(__file__).parents[1] / "pretrained"
_HEADER_KEY = "hoglbp"  # a single key, since safetensors writes several in no fixed order


def save(model: Model, path: str | Path) -> None:
    """Write a model to a file, whole or not at all."""
    tensors = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in model.state_dict().items()
    }
    header = {"format": FORMAT, "config": msgspec.to_builtins(model.config), "facts": model.facts()}
    header["checksum"] = _checksum(header, tensors)
    with atomic_file(Path(path)) as file:
        file.write(safetensors.torch.save(tensors, {_HEADER_KEY: json.dumps(header)}))


def load(source: str | Path, device: str | torch.device = "cpu", backend: Backend = "auto") -> Any:
    """Open the model in a run folder or a model file, or a shipped one by its name."""
    path, device = find_model(source), check_device(device)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header = json.loads(metadata[_HEADER_KEY])
        newer, checksum = header["format"] > FORMAT, header.pop("checksum", None)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a hoglbp model ({error}): copy or train it again"
        ) from None
    if newer:
        raise InputError(
            f"{path} has model format {header['format']}, and this release reads up to {FORMAT}: "
            "upgrade hoglbp-torch"
        )
    if checksum != _checksum(header, tensors):
        raise InputError(f"{path} is damaged (its checksum is wrong): copy or train it again")
    config = parse_config(header["config"], str(path))
    model = model_class(config.kind)(config, **header["facts"], backend=backend)
    model.load_state_dict(tensors)
    return model.to(device).eval()


def _shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.safetensors"))


def find_model(source: str | Path) -> Path:
    path = _SHIPPED / f"{source}.safetensors" if source in _shipped_names() else Path(source)
    if not path.exists():
        shipped = ", ".join(_shipped_names())
        raise InputError(
            f"no model at {source}: give a run folder, a model file, or one of {shipped}"
        )
    if path.is_dir() and not (path / MODEL_FILE).exists():
        inner = ", ".join(str(file.parent) for file in sorted(path.glob(f"*/{MODEL_FILE}"))[-8:])
        remedy = f"choose one of {inner}" if inner else "its training may not have finished"
        raise InputError(f"{path} holds no {MODEL_FILE}: {remedy}")
    return path / MODEL_FILE if path.is_dir() else path


def check_device(name: str | torch.device) -> torch.device:
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f"device must be cpu, cuda or cuda:N, not {str(name)!r}")
    if kind == "cuda" and int(index or 0) >= (gpus := torch.cuda.device_count()):
        raise InputError(f"device {name} is not available (torch sees {gpus} CUDA GPUs): use cpu")
    return torch.device(name)


def _checksum(header: dict[str, Any], tensors: dict[str, Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{list(tensor.shape)}{tensor.dtype}".encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
