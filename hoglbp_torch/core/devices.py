"""The devices that models run on, and how to work on one without waiting for it."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, wraps

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._subclasses import FakeTensor

from hoglbp_torch.core.errors import InputError

Device = str | torch.device

_STEPS_BETWEEN_CHECKS = 8
_held_tables: ContextVar[dict[tuple, Tensor] | None] = ContextVar("held_tables", default=None)


def check_device(name: Device) -> torch.device:
    """`auto` is the first of CUDA, Apple's MPS and the CPU that is there."""
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda", "mps") or not (index or "0").isdecimal():
        raise InputError(f"device must be cpu, cuda, cuda:N, mps or auto, not {str(name)!r}")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        gpus = torch.cuda.device_count()
        raise InputError(f"device {name} is not available (torch sees {gpus} CUDA GPUs): use cpu")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise InputError("device mps is not available (it needs a Mac with Apple's GPU): use cpu")
    return torch.device(name)


def runs_on_cpu(tensor: Tensor) -> bool:
    """Whether a CPU's shortcuts apply. An exported graph must not have them."""
    return tensor.is_cpu and not torch.compiler.is_exporting()


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """As `tensor.to(device)`, but on CUDA it does not wait for the work that is queued."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def has_settled(flags: Tensor, step: int) -> bool:
    """Whether all flags are true. Asking a GPU stalls it, so it is asked only now and then."""
    if not flags.is_cpu and step % _STEPS_BETWEEN_CHECKS != _STEPS_BETWEEN_CHECKS - 1:
        return False
    return bool(flags.all())


def without_autocast(device: torch.device) -> AbstractContextManager:
    if torch.compiler.is_exporting() or not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, enabled=False)


def constant(make: Callable[..., NDArray]) -> Callable[..., Tensor]:
    """Turn `make(*settings)` into `table(like, *settings)`: a tensor on the device of `like`.

    It is made and uploaded once, and so must never be changed.
    """

    @lru_cache(maxsize=160)
    def cached(device: torch.device, kind: type, *settings: Hashable) -> Tensor:
        with torch.inference_mode(False):  # or autograd could never use it
            return upload(torch.from_numpy(make(*settings)), device)

    def as_plain_values(*settings: Hashable) -> tuple:
        tensor = torch.from_numpy(make(*settings))
        return tuple(tensor.flatten().tolist()), tuple(tensor.shape), tensor.dtype

    # `torch.compiler.assume_constant_result` sets this mark, but takes a second to import.
    vars(as_plain_values)["_dynamo_marked_constant"] = True

    @wraps(make)
    def table(like: Tensor, *settings: Hashable) -> Tensor:
        if torch.compiler.is_dynamo_compiling():
            numbers, shape, dtype = as_plain_values(*settings)
            return torch.tensor(numbers, dtype=dtype, device=like.device).view(shape)
        is_traced = torch.compiler.is_compiling() or isinstance(like, FakeTensor)
        if is_traced or torch._C._are_functorch_transforms_active():
            # A tensor that is made in a trace must not outlive it, so it is not cached.
            values = torch.from_numpy(make(*settings).copy())  # traces as one step, not as four
            return values if like.is_cpu else values.to(like.device)
        held = _held_tables.get()
        if held is None:
            return cached(like.device, type(like), *settings)
        key = make, like.device, *settings
        if key not in held:
            held[key] = cached(like.device, type(like), *settings)
        return held[key]

    return table


@contextmanager
def holding_tables(held: dict[tuple, Tensor]) -> Iterator[None]:
    """Keep every `constant` that is used within this in `held`, whatever its cache drops."""
    before = _held_tables.set(held)
    try:
        yield
    finally:
        _held_tables.reset(before)
