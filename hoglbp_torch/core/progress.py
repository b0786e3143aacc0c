"""How long work reports on itself, without knowing who listens."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

A = TypeVar("A")

# Messages go to this logger: what happens at INFO, and what the user should know at WARNING.
log = logging.getLogger("hoglbp_torch")


class Progress(Protocol):
    def __call__(self, task: str, done: int, total: int, **figures: float) -> None:
        """`done` of at most `total` steps are over; `figures` are this step's measurements."""


def silent(task: str, done: int, total: int, **figures: float) -> None:
    """The `Progress` that tells no one."""


def counted(items: Iterable[A], total: int, task: str, progress: Progress) -> Iterator[A]:
    """The items, each reported as done when the next is asked for."""
    for done, item in enumerate(items, start=1):
        yield item
        progress(task, done, total)


def both(first: Progress, second: Progress) -> Progress:
    def tell(task: str, done: int, total: int, **figures: float) -> None:
        first(task, done, total, **figures)
        second(task, done, total, **figures)

    return tell


@contextmanager
def warnings_heard() -> Iterator[list[str]]:
    """Gives a list, which fills with the warnings that are logged inside the block."""
    heard: list[str] = []

    def listen(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            heard.append(record.getMessage())
        return True

    log.addFilter(listen)
    try:
        yield heard
    finally:
        log.removeFilter(listen)
