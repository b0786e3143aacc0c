"""One interface for an operation that has a torch definition and a CPU kernel."""

import math
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.errors import require_choice

Backend = Literal["auto", "torch"]

# Values worked on at a time: few enough for a CPU's cache, or to bound a GPU's memory.
_CPU_CHUNK, _GPU_CHUNK = 2**19, 2**25


def check_backend(backend: Backend) -> Backend:
    require_choice("backend", backend, get_args(Backend))
    return backend


def cpu_operator(definition: Callable[..., Tensor], kernel: Callable[..., NDArray]) -> Callable:
    """Register `kernel` as a torch operator, so that compiled and traced graphs keep its speed.

    `definition` takes the same arguments, and tells those graphs the shape of the result.
    """
    name = f"hoglbp::{definition.__name__}"
    torch.library.define(name, torch.library.infer_schema(definition, mutates_args=()))
    torch.library.impl(name, "cpu", lambda *arguments: torch.from_numpy(kernel(*arguments)))
    torch.library.impl(name, "meta", definition)
    return getattr(torch.ops.hoglbp, definition.__name__).default


def suits_kernel(tensor: Tensor) -> bool:
    return tensor.is_cpu and not (tensor.requires_grad and torch.is_grad_enabled())


class Primitive:
    """Calls `kernel` for CPU tensors that need no gradient, and `definition` for all others.

    Both take a tensor and then the same settings. If that tensor is `batched`, the definition
    gets it a few items at a time.
    """

    def __init__(
        self,
        definition: Callable[..., Tensor],
        kernel: Callable[..., NDArray],
        batched: bool = True,
    ) -> None:
        self.definition, self.operator = definition, cpu_operator(definition, kernel)
        self.batched = batched

    def __call__(self, batch: Tensor, *settings: Any, backend: Backend = "auto") -> Tensor:
        if backend == "auto" and suits_kernel(batch):
            return self.operator(batch.detach(), *settings)
        if not self.batched or torch.compiler.is_compiling():
            return self.definition(batch, *settings)
        step = max(1, (_CPU_CHUNK if batch.is_cpu else _GPU_CHUNK) // batch.shape[1:].numel())
        return torch.cat([self.definition(chunk, *settings) for chunk in batch.split(step)])


def new_output(*shape: int, dtype: type = np.float32) -> NDArray:
    """An empty array that starts on a cache line.

    NumPy, unlike torch, asks the system for huge pages, which fill much more quickly.
    """
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-torch.from_numpy(memory).data_ptr() % 64)
