"""Run a serial kernel on torch's own threads.

Numba's thread pools abort after `fork` or under concurrent calls. A pool of our own would fight
torch's for the cores, since torch's threads spin for a while after every operator. So work goes
through `torch_parallel_for`, which is part of torch's stable C interface.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray

Item = TypeVar("Item")
Result = TypeVar("Result")

_Share = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_LEAST_PIXELS = 25_000  # less work than this is done before another thread has started


def _find_parallel_for() -> Callable[..., int] | None:
    """Ask the loader, which knows where torch's library is. Without it, kernels use one thread."""
    # Windows finds a loaded library by its name. Other systems search what a library depends on.
    library = "torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__
    try:
        function = ctypes.CDLL(library).torch_parallel_for
    except (OSError, AttributeError):
        return None
    number, pointer = ctypes.c_int64, ctypes.c_void_p
    function.argtypes = [number, number, number, pointer, pointer]  # start, stop, grain, work, job
    return function


_parallel_for = _find_parallel_for()
_is_worker = ContextVar("is_worker", default=False)  # each thread has its own


def work_alone() -> None:
    """Keep this thread's kernels on it: it is one of a pool that fills the cores already."""
    _is_worker.set(True)


def spread(work: Callable[..., None], items: int, pixels: int, *arguments: object) -> None:
    """Call `work(*arguments, start, stop)` on shares of `range(items)`.

    `pixels` measures the whole job, so that a small one stays on this thread.
    """
    if pixels < 2 * _LEAST_PIXELS or _is_worker.get() or not _parallel_for:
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

    least_items = max(1, items * _LEAST_PIXELS // pixels)
    _parallel_for(0, items, least_items, _Share(share), None)
    if errors:
        raise errors[0]
    if sum(done) < items:  # a signal arrived just before the `try`
        raise KeyboardInterrupt


def fill(out: NDArray, work: Callable, bands: int, pixels: int, *arguments: object) -> NDArray:
    """Return `out` after a kernel has written it. Each item of the batch has so many `bands`."""
    spread(work, len(out) * bands, pixels, *arguments, out)
    return out


def spread_callback(work: Any, items: int, job: Sequence[int]) -> None:
    """As `spread`, for a `jit.callback`, which reads its arguments from `job`.

    No thread has to wait for Python's lock, which matters for work of under a millisecond.
    """
    numbers = (ctypes.c_int64 * len(job))(*job)
    if _is_worker.get() or not _parallel_for:
        work.ctypes(0, items, numbers)
    else:
        _parallel_for(0, items, 1, work.address, numbers)


def map_on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], pixels: int
) -> list[Result]:
    """Do a few jobs that each call several kernels. A thread that is free takes the next.

    `pixels` measures the largest job. Jobs that are too few to share evenly are done in turn, if
    they are large enough for each kernel to `spread` over all the threads.
    """
    threads = torch.get_num_threads()
    if len(items) == 1 or (len(items) < 2 * threads and pixels >= threads * _LEAST_PIXELS):
        return [work(item) for item in items]
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    def take_turns(*_: int) -> None:
        before = _is_worker.set(True)
        try:
            for index in waiting:
                results[index] = work(items[index])
        finally:
            _is_worker.reset(before)

    spread(take_turns, len(items), len(items) * _LEAST_PIXELS)
    return [results[index] for index in range(len(items))]
