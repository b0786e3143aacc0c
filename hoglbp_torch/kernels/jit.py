"""Compile Numba kernels. They are serial and release the GIL; `threads.spread` shares them out."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from hoglbp_torch.kernels.small_jobs import is_numba_skipped

CAN_COMPILE = False
if not is_numba_skipped():
    try:
        import numba

        CAN_COMPILE = not numba.config.DISABLE_JIT
    except (ImportError, OSError) as error:  # as when NumPy is newer than Numba allows
        warnings.warn(f"Numba cannot be loaded, so hoglbp is slower: {error}", stacklevel=1)

Kernel = Callable[..., Any]
f32 = np.float32
i16, u16 = np.int16, np.uint16
i32 = np.int32
at = np.uint64  # an offset, which Numba need not test for wrap-around

# No "afn" or "arcp": exact roundings rely on a true square root and true division.
_FAST_MATHS = {
    "strict": False,
    "finite": {"contract", "nsz", "nnan"},
    "reordered": {"contract", "nsz", "reassoc"},
}
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def _prepare_for_cache(function: Kernel, settings: tuple) -> None:
    """Name a closure after its settings, and check that the next process will find it.

    Numba files a kernel under a hash of what its closure holds. A compiled function or a set
    hashes differently in each process, so its holder would be compiled again every time.
    """
    function.__qualname__ = "_".join([function.__name__, *map(str, settings)])
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if not _is_plain(cell.cell_contents):
            raise TypeError(
                f"{function.__name__} could not be cached, since its closure holds {name}: "
                "define that at the top of the module"
            )


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | type | np.generic | np.ndarray)


def kernel(*settings: object, maths: str = "finite") -> Callable[[Kernel], Kernel]:
    """Compile a function on its first call, and cache the result on disk.

    A closure passes the `settings` that it is specialised on. They become part of its name, so
    that processes compiling different variants at once never share a cache file. `maths` is
    "strict" for IEEE arithmetic, "finite" where no NaN can occur, or "reordered" to let sums
    vectorise.
    """

    def decorate(function: Kernel) -> Kernel:
        if not CAN_COMPILE:
            return function
        _prepare_for_cache(function, settings)
        compiled = numba.njit(fastmath=_FAST_MATHS[maths], **_OPTIONS)(function)
        with suppress(RuntimeError):  # neither the package's folder nor the user's is writable
            compiled.enable_caching()
        return compiled

    return decorate


def callback(*settings: object) -> Callable[[Kernel], Any]:
    """As `kernel`, for a C function of `start`, `stop` and a pointer to whole numbers."""

    def decorate(function: Kernel) -> Any:
        _prepare_for_cache(function, settings)
        signature = numba.void(numba.int64, numba.int64, numba.types.CPointer(numba.int64))
        options = {"fastmath": _FAST_MATHS["finite"], "error_model": "numpy"}
        with suppress(RuntimeError):
            return numba.cfunc(signature, cache=True, **options)(function)
        return numba.cfunc(signature, **options)(function)

    return decorate


def inline(function: Kernel) -> Kernel:
    """A step of a kernel, pasted into its caller so that the caller's settings stay constants."""
    return numba.njit(inline="always", **_OPTIONS)(function) if CAN_COMPILE else function
