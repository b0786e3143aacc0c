"""The devices that models run on."""

import torch

from hoglbp_torch.core.errors import InputError

Device = str | torch.device


def check_device(name: Device) -> torch.device:
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f"device must be cpu, cuda or cuda:N, not {str(name)!r}")
    if kind == "cuda" and int(index or 0) >= (gpus := torch.cuda.device_count()):
        raise InputError(f"device {name} is not available (torch sees {gpus} CUDA GPUs): use cpu")
    return torch.device(name)
