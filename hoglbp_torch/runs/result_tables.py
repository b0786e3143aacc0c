"""Save results as CSV: one table of boxes or verdicts, and one of crossings and visits."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from hoglbp_torch.core.progress import log
from hoglbp_torch.data.marks import MARK_FIELD, SEAL, Kind, Mark, own_file
from hoglbp_torch.data.table import as_csv
from hoglbp_torch.task.result import Result

Row = dict[str, Any]

_EVENT_COLUMNS = (
    *("filename", "frame", "time", "clock", "event", "line", "zone", "id", "class"),
    *("direction", "seconds", MARK_FIELD),
)


class _Table:
    """Its first row gives its columns."""

    def __init__(self, file: BinaryIO, is_streamed: bool) -> None:
        self._file, self._is_streamed = file, is_streamed
        self._columns: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not self._columns

    def add(self, rows: Sequence[Row]) -> None:
        if rows and self.is_empty:
            self._columns = list(rows[0])
            self._file.write(as_csv([self._columns]))
            if not self._is_streamed:  # a seal lets a later run replace the file
                rows[0][MARK_FIELD] += f" {SEAL}"
        self._file.write(as_csv([map(row.get, self._columns) for row in rows], is_start=False))
        if self._is_streamed:
            self._file.flush()


@contextmanager
def result_tables(
    out: Path, rows_of: Callable[[Result], list[Row]], has_events: bool, is_streamed: bool
) -> Iterator[Callable[[Result], None]]:
    """Gives a function that takes each result. The tables are written as they grow.

    A stream cannot be read again. So its tables replace nothing, and have their names at once.
    """
    paths = _free_paths(out, has_events) if is_streamed else _paths(out, has_events)
    names = " and ".join(map(str, paths))
    with ExitStack() as stack:
        opener = _new_file if is_streamed else own_file
        table, *event_tables = (_Table(stack.enter_context(opener(p)), is_streamed) for p in paths)

        def add(result: Result) -> None:
            if is_streamed and table.is_empty:
                log.info(f"Saving the results in {names}.")
            rows = rows_of(result)
            table.add(rows)
            if event_tables and result.objects is not None:
                video = {"filename": rows[0]["filename"]}
                event_tables[0].add([_event_row(video | each) for each in result.objects.events])

        try:
            yield add
        finally:
            if event_tables and event_tables[0].is_empty and not table.is_empty:
                event_tables[0].add([_event_row({})])
    if not is_streamed:
        log.info(f"Saved the results in {names}.")


def _paths(out: Path, has_events: bool) -> list[Path]:
    return [out, out.with_stem(f"{out.stem}-events")] if has_events else [out]


def _free_paths(out: Path, has_events: bool) -> list[Path]:
    """The first of NAME.csv, NAME-2.csv, ... that is free."""
    stems = (out.stem if number == 1 else f"{out.stem}-{number}" for number in count(1))
    choices = (_paths(out.with_stem(stem), has_events) for stem in stems)
    return next(paths for paths in choices if not any(map(os.path.lexists, paths)))


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        try:
            yield file
        finally:
            if file.tell() == 0:  # the stream could not be opened
                file.close()
                path.unlink()


def _event_row(cells: Row) -> Row:
    return dict.fromkeys(_EVENT_COLUMNS) | cells | {MARK_FIELD: str(Mark(Kind.RESULTS))}
