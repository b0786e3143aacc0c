"""Choose between a primitive's torch definition and its compiled kernel for a CPU or CUDA."""

import math
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, update_wrapper
from inspect import signature
from typing import Any, TypeGuard, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd import forward_ad

from hoglbp_torch.core.settings import Backend
from hoglbp_torch.kernels import cuda
from hoglbp_torch.kernels.cuda.guard import GuardedKernel

Module = TypeVar("Module", bound=nn.Module)

# A definition works on so many values at a time.
_CPU_CHUNK = 2**20  # few enough for the cache
_GPU_CHUNK = 2**25  # few enough to bound the memory
_CACHE_LINE = 64  # bytes

# These kernels serve even uncompiled, since their definitions compare every box with every other.
_PLAIN_PYTHON = {"suppression_kernels"}


def is_differentiated(tensor: Tensor) -> bool:
    """Whether a derivative may be wanted: backward, forward, or through `torch.func`."""
    if not tensor.is_floating_point():
        return False
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    if torch._C._are_functorch_transforms_active():
        return True
    is_forward_mode = forward_ad._current_level >= 0  # is far quicker to ask than the tensor
    return is_forward_mode and forward_ad.unpack_dual(tensor).tangent is not None


def suits_kernel(*arguments: object, on_cuda: bool = False) -> bool:
    """Whether every tensor among these is on the CPU, or else CUDA, and needs no derivative."""
    for argument in arguments:
        if type(argument) in (int, str, float, bool):  # asking whether these are tensors is slower
            continue
        if isinstance(argument, list) and not suits_kernel(*argument, on_cuda=on_cuda):
            return False
        if isinstance(argument, Tensor):
            is_there = argument.is_cuda if on_cuda else argument.is_cpu
            if not is_there or is_differentiated(argument):
                return False
    return True


def _is_recorded(tensor: Tensor) -> bool:
    """Whether torch is tracing or transforming this call, and so must see it as an operator."""
    return bool(
        torch.compiler.is_compiling()
        or type(tensor) is not Tensor
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def is_untouched(module: nn.Module, kind: type[Module]) -> TypeGuard[Module]:
    """Whether a kernel may stand in for a module: it is not replaced, and has no hook to call."""
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return type(module) is kind and not hooks


@cache
def find_kernel(name: str) -> Callable | None:
    """The kernel "module:function" of this package, or None if it needs Numba and has none."""
    from hoglbp_torch.kernels.jit import CAN_COMPILE

    module, _, _ = name.partition(":")
    can_run = CAN_COMPILE or module in _PLAIN_PYTHON
    return pkgutil.resolve_name(f"{__package__}.{name}") if can_run else None


def kernel_for(name: str, tensor: Tensor, backend: Backend) -> Callable | None:
    """The kernel, if it may take this tensor. This is for work that cannot be a `Primitive`."""
    if backend != "auto" or not tensor.is_cpu or _is_recorded(tensor) or is_differentiated(tensor):
        return None
    return find_kernel(name)


class Primitive:
    """A torch function that has kernels of the same name and arguments.

    They are registered as a torch operator, so that compiled graphs keep their speed. A kernel
    gives None for arguments that it was not written for, and the definition then takes over.
    """

    def __init__(
        self,
        definition: Callable[..., Tensor],
        module: str | None,
        batched: bool,
        mutates: Sequence[str],
    ) -> None:
        update_wrapper(self, definition)
        self.definition, self.batched = definition, batched
        name = definition.__name__

        def on_cpu(*arguments: Any) -> Tensor:
            kernel = find_kernel(f"{module}:{name}") if module else None
            result = kernel(*arguments) if kernel else None
            return self._by_definition(*arguments) if result is None else torch.from_numpy(result)

        self.on_cpu = on_cpu  # calling it directly saves microseconds, which count on one crop
        self.on_cuda: Callable[..., Tensor] = self._by_definition
        if name in cuda.MODULES:
            positions = [list(signature(definition).parameters).index(each) for each in mutates]
            triton_name = f"{cuda.MODULES[name]}:{name}"
            self.on_cuda = GuardedKernel(triton_name, self._by_definition, positions)

        schema = torch.library.infer_schema(definition, mutates_args=mutates)
        torch.library.define(f"hoglbp::{name}", schema)
        torch.library.impl(f"hoglbp::{name}", "cpu", on_cpu)
        torch.library.impl(f"hoglbp::{name}", "cuda", self.on_cuda)
        torch.library.impl(f"hoglbp::{name}", "meta", definition)
        self.operator = getattr(torch.ops.hoglbp, name).default

    def __call__(self, *arguments: Any, backend: Backend = "auto") -> Tensor:
        if backend != "auto":
            return self._by_definition(*arguments)
        if suits_kernel(*arguments):
            kernel = self.on_cpu
        elif suits_kernel(*arguments, on_cuda=True):
            kernel = self.on_cuda
        else:
            return self._by_definition(*arguments)

        first = arguments[0]
        if not _is_recorded(first[0] if isinstance(first, list) else first):
            return kernel(*arguments)
        if torch.compiler.is_exporting():  # other runtimes know only torch's operators
            return self._by_definition(*arguments)
        return self.operator(*arguments)

    def _by_definition(self, batch: Any, *settings: Any) -> Tensor:
        if not self.batched or torch.compiler.is_compiling():
            return self.definition(batch, *settings)
        values = _CPU_CHUNK if batch.is_cpu else _GPU_CHUNK
        step = max(1, values // batch.shape[1:].numel())
        if len(batch) <= step:
            return self.definition(batch, *settings)
        return torch.cat([self.definition(chunk, *settings) for chunk in batch.split(step)])


def with_kernel(
    module: str | None, batched: bool = True, mutates: Sequence[str] = ()
) -> Callable[[Callable[..., Tensor]], Primitive]:
    """Give a torch function its fast forms. Callers may add `backend="torch"` to turn them off.

    Args:
        module: the file in `kernels/` that has its CPU kernel, if any. `kernels/cuda/` has a
            table of those for CUDA.
        batched: the torch function may be given the first argument a few items at a time.
        mutates: the arguments that it changes in place.
    """
    return lambda definition: Primitive(definition, module, batched, mutates)


def new_output(*shape: int, dtype: type = np.float32) -> NDArray:
    """An empty array that starts on a cache line.

    NumPy, unlike torch, asks the system for huge pages, which fill much more quickly.
    """
    size = math.prod(shape)
    if size < 10_000:  # aligning so few values would take longer than it saves
        return np.empty(shape, dtype)
    memory = np.empty(size * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    address = torch.from_numpy(memory).data_ptr()
    return np.ndarray(shape, dtype, memory, offset=-address % _CACHE_LINE)


def fits(tensor: Tensor, *sides: int | None, dtype: torch.dtype = torch.float32) -> bool:
    """Whether a tensor has this dtype and these sides; None is any. Kernels check no index."""
    if tensor.dtype != dtype or tensor.ndim != len(sides):
        return False
    if sides.count(None) == len(sides):  # a shortcut for the usual case
        return True
    return all(side in (None, actual) for side, actual in zip(sides, tensor.shape, strict=True))
