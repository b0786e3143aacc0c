"""Tables, as spreadsheets save and open them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from hoglbp_torch.core.errors import InputError

_FORMULA = tuple("=+-@\t\r")
_TITLE_ROWS = 20


def find_header(text: str, is_header: Callable[[list[str]], object]) -> tuple[str, int] | None:
    """The delimiter, and the number of rows above the header."""
    for delimiter in ";\t,|":
        for above, row in enumerate(islice(_rows(text[:50_000], delimiter), _TITLE_ROWS)):
            if is_header([*map(_title, row)]):
                return delimiter, above
    return None


def read_table(text: str, delimiter: str, above: int) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's number, and its cells under their titles: in lower case, without punctuation."""
    rows = enumerate(islice(_rows(text, delimiter), above, None), start=above + 1)
    header = [*map(_title, next(rows)[1])]
    while not header[-1]:
        header.pop()
    for count, row in rows:
        if any(row[len(header) :]):
            raise InputError(f"row {count} ({row[0]}) has too many cells; write 2.5, not 2,5")
        if any(row) and [*map(_title, row[:2])] != header[:2]:  # joined files repeat the header
            yield count, dict(zip(header, row + [""] * len(header), strict=False))


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    try:
        for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True):
            cells = (cell.strip() for cell in row)
            yield [
                cell[1:] if cell[:1] == "'" and cell[1:2] in _FORMULA else cell for cell in cells
            ]
    except csv.Error as error:
        raise InputError(f"it is not a plain table: {error}") from None


def _title(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.casefold())


def as_csv(rows: Iterable[Iterable[Any]], is_start: bool = True) -> bytes:
    """Rows as a file. A name that a spreadsheet would take for a formula gets a ' in front."""
    text = io.StringIO()
    csv.writer(text).writerows([*map(_as_cell, cells)] for cells in rows)
    return text.getvalue().encode("utf-8-sig" if is_start else "utf-8", "backslashreplace")


def _as_cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 6) if value == value else ""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value
