"""The screen: results on standard output, messages and progress on standard error."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console, RenderableType

from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.text import printable
from hoglbp_torch.data.sources import message_without_secrets

_SECONDS_BETWEEN_LINES = 5


def say(*messages: str) -> None:
    for message in messages:
        print(printable(message_without_secrets(message)), file=sys.stderr)


def show(*results: RenderableType) -> None:
    console = Console(width=None if sys.stdout.isatty() else 1000)  # a file needs no wrapping
    for result in results:
        console.print(result)


def is_worker() -> bool:
    """Whether `torchrun` started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def messages_shown() -> Iterator[None]:
    """Print all that the library logs."""
    handler, level = _Messages(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def progress_display(bar: bool = True) -> Iterator[Progress]:
    """A bar on a terminal, and in a log an occasional line."""
    if not (bar and sys.stderr.isatty()) or is_worker():
        yield _ProgressLines()
        return
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    )
    bar_id = display.add_task("Starting", total=None)

    def update(task: str, done: int, total: int, **figures: float) -> None:
        described = _described(task, figures)
        display.update(bar_id, description=described, completed=done, total=total or None)

    with display:
        yield update


class _ProgressLines:
    def __init__(self) -> None:
        self.last = time.monotonic()

    def __call__(self, task: str, done: int, total: int, **figures: float) -> None:
        if time.monotonic() - self.last >= _SECONDS_BETWEEN_LINES:
            self.last = time.monotonic()
            of_total = f" of {total:,}" if total else ""  # a stream has none
            say(f"{_described(task, figures)}: {done:,}{of_total}")


def _described(task: str, figures: dict[str, float]) -> str:
    details = (f"{name.replace('_', ' ')} {value:.4f}" for name, value in figures.items())
    return ", ".join([task, *details])
