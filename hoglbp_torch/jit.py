"""Compile Numba kernels, and spread them over threads.

Kernels are serial and release the GIL. Numba's own thread pools are not used, because each of
them aborts either after `fork` or under concurrent calls.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import torch

Kernel = Callable[..., Any]

# No "afn" or "arcp": exact roundings rely on a true square root and true division.
_LIBERTIES = {
    "strict": False,
    "finite": {"contract", "nsz", "nnan"},
    "reordered": {"contract", "nsz", "reassoc"},
}
_OPTIONS = {"nogil": True, "error_model": "numpy"}

# Waking a thread takes about as long as a kernel spends on this many pixels.
_PIXELS_PER_THREAD = 100_000


def kernel(*settings: object, maths: str = "finite") -> Callable[[Kernel], Kernel]:
    """Compile a function on its first call, and cache the result on disk.

    A closure passes the `settings` that it is specialised on. They become part of its name, so
    that processes compiling different variants at once never share a cache file. `maths` is
    "strict" for IEEE arithmetic, "finite" where no NaN can occur, or "reordered" to let sums
    vectorise.
    """

    def compile_(function: Kernel) -> Kernel:
        function.__qualname__ = "_".join([function.__name__, *map(str, settings)])
        return numba.njit(cache=True, fastmath=_LIBERTIES[maths], **_OPTIONS)(function)

    return compile_


def inline(function: Kernel) -> Kernel:
    """A step of a kernel, pasted into its caller so that the caller's settings stay constants."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def spread(work: Kernel, items: int, pixels: int, *arguments: object) -> None:
    """Call `work(*arguments, start, stop)` on shares of `range(items)`, on torch's thread count."""
    threads = max(1, min(torch.get_num_threads(), items, pixels // _PIXELS_PER_THREAD))
    edges = [items * share // threads for share in range(threads + 1)]
    others = [
        _pool(os.getpid()).submit(work, *arguments, edges[share], edges[share + 1])
        for share in range(1, threads)
    ]
    work(*arguments, 0, edges[1])
    for other in others:
        other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="hoglbp")
