"""Run a serial kernel on torch's own threads.

Numba's thread pools abort after `fork` or under concurrent calls. A pool of our own would fight
torch's for the cores, since torch's threads spin for a while after every operator. So work goes
through `torch_parallel_for`, which is part of torch's stable C interface.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import torch

_Share = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_LIBRARY = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}.get(
    sys.platform, "libtorch_cpu.so"
)
_parallel_for = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / _LIBRARY)).torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _Share, ctypes.c_void_p]

_FIRST_PROCESS = os.getpid()  # torch's threads do not survive a fork
_LEAST_PIXELS = 25_000  # less work than this is done before another thread has started


class _Thread(threading.local):
    is_worker = False


_this_thread = _Thread()


def work_alone() -> None:
    """Keep this thread's kernels on it: it is one of a pool that fills the cores already."""
    _this_thread.is_worker = True


def spread(work: Callable[..., None], items: int, pixels: int, *arguments: object) -> None:
    """Call `work(*arguments, start, stop)` on shares of `range(items)`, which hold `pixels`."""
    if pixels < 2 * _LEAST_PIXELS or os.getpid() != _FIRST_PROCESS or _this_thread.is_worker:
        work(*arguments, 0, items)
        return
    done: list[int] = []
    errors: list[BaseException] = []

    def share(start: int, stop: int, _: int) -> None:
        try:
            work(*arguments, start, stop)
            done.append(stop - start)
        except BaseException as error:  # it cannot pass through torch's C++
            errors.append(error)

    _parallel_for(0, items, max(1, items * _LEAST_PIXELS // pixels), _Share(share), None)
    if sum(done) < items:  # without an error, a signal arrived just before the `try`
        raise errors[0] if errors else KeyboardInterrupt
