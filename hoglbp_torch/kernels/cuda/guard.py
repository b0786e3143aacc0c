"""Use a Triton kernel only where it compiles and agrees with its definition."""

import pkgutil
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

_TOLERANCE = 5e-3  # of the definition's norm, since its convolutions may round to 10 bits


class GuardedKernel:
    """A function with a definition's arguments and result, which never depends on Triton working.

    Its first call with each setting runs the definition too. If they differ, or the kernel fails
    to compile, the definition takes over.

    Args:
        name: "module:function", in this package.
        mutated: the positions of the arguments that both change in place.
    """

    def __init__(
        self, name: str, definition: Callable[..., Tensor], mutated: Sequence[int]
    ) -> None:
        self.name, self.definition, self.mutated = name, definition, mutated
        self.checked: set[tuple] = set()

    @cached_property
    def kernel(self) -> Callable[..., Tensor | None] | None:
        if not find_spec("triton"):  # torch comes without it on Windows
            return None
        try:
            return pkgutil.resolve_name(f"{__package__}.{self.name}")
        except Exception as error:
            self._give_up(f"cannot be loaded ({error})")
            return None

    def __call__(self, *arguments: Any) -> Tensor:
        first = arguments[0][0] if isinstance(arguments[0], list) else arguments[0]
        settings = first.device, *(each for each in arguments if _is_setting(each))
        with torch.cuda.device_of(first):  # Triton launches on the current device
            if self.kernel and settings not in self.checked:
                return self._check(arguments, settings)
            result = self._launch(arguments)
        return self.definition(*arguments) if result is None else result

    def _launch(self, arguments: Sequence[Any]) -> Tensor | None:
        try:
            return self.kernel(*arguments) if self.kernel else None
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton's own errors, or the C compiler's for its launcher
            self._give_up(f"cannot be compiled ({str(error).strip().splitlines()[-1:]})")
            return None

    def _check(self, arguments: Sequence[Any], settings: tuple) -> Tensor:
        """Run both. A sound kernel's result is given, so that the first call equals later ones."""
        if settings[0].type == "cuda" and torch.cuda.is_current_stream_capturing():
            return self.definition(*arguments)  # nothing can be compared while a graph is recorded
        copies = list(arguments)
        for position in self.mutated:
            copies[position] = arguments[position].clone()
        result = self._launch(copies)
        wanted = self.definition(*arguments)
        if result is None:
            return wanted

        pairs = [(result, wanted), *((copies[at], arguments[at]) for at in self.mutated)]
        if not all(own.isfinite().all() for _, own in pairs):  # bad input says nothing of a kernel
            return wanted
        if not all(_agrees(*pair) for pair in pairs):
            self._give_up("differs from its definition here")
            return wanted
        if wanted.any():  # a blank image proves too little
            self.checked.add(settings)
        for position in self.mutated:
            arguments[position].copy_(copies[position])
        return result

    def _give_up(self, reason: str) -> None:
        self.kernel = None
        warnings.warn(f"the GPU kernel {self.name} {reason}, so hoglbp is slower", stacklevel=2)


def _is_setting(argument: object) -> bool:
    return not isinstance(argument, Tensor | list)


def _agrees(result: Tensor, wanted: Tensor) -> bool:
    if result.shape != wanted.shape:
        return False
    return bool((result.float() - wanted.float()).norm() <= _TOLERANCE * wanted.float().norm())
