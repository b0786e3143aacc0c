"""Keep forked workers from hanging.

GNU OpenMP, which runs torch's threads on Linux, believes that its threads survive a fork. The
child's first parallel operator then waits for them for ever.
"""

import ctypes
import os
import sys
from contextlib import suppress


def protect_forks() -> None:
    if sys.platform != "linux":
        return
    os.register_at_fork(before=_stop_threads)
    # In a worker that has been forked already it is too late to stop them, so it does without.
    if "torch" in sys.modules and _is_forked_worker():
        sys.modules["torch"].set_num_threads(1)


def _stop_threads() -> None:
    """The 1 is `omp_pause_soft`, so the next parallel operator starts them again."""
    if extension := sys.modules.get("torch._C"):
        with suppress(AttributeError):  # this torch was built without OpenMP
            ctypes.CDLL(extension.__file__).omp_pause_resource_all(1)


def _is_forked_worker() -> bool:
    import multiprocessing

    is_worker = multiprocessing.parent_process() is not None
    return is_worker and multiprocessing.get_start_method() == "fork"
