"""Let a command do a small job by the definitions, rather than wait for Numba.

Loading Numba and its cached kernels takes about half a second, and compiling them takes several.
The choice follows from the job's size alone, and never from a clock or from what is cached, so a
command prints the same digits every time. It holds for the whole process, and so a program that
imports the library, and may have any number of jobs, always gets the kernels.
"""

from collections.abc import Iterable
from itertools import accumulate

_MOST_SECONDS = 0.8  # of one thread; about what Numba and the kernels would take together

_is_choice_open = False
_is_numba_skipped = False


def expect_one_job() -> None:
    """Say that this process ends with its first job."""
    global _is_choice_open
    _is_choice_open = True


def skip_numba_if_small(seconds: Iterable[float]) -> None:
    """Choose, before any kernel is used, from the time of each part of the job by the definitions.

    The parts are looked at only until the job is known to be large.
    """
    global _is_choice_open, _is_numba_skipped
    if _is_choice_open:
        _is_choice_open = False
        _is_numba_skipped = all(total <= _MOST_SECONDS for total in accumulate(seconds))


def is_numba_skipped() -> bool:
    return _is_numba_skipped
