"""CSV tables, as spreadsheets save and open them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest

from hoglbp_torch.core.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ESCAPED_STARTS = tuple(f"'{start}" for start in _FORMULA_STARTS)
_SEARCHED_ROWS, _SEARCHED_CHARACTERS = 20, 50_000  # for the header, which may follow a title


def find_header(text: str, is_header: Callable[[list[str]], bool]) -> tuple[str, int] | None:
    """The delimiter, and the number of rows above the row whose titles satisfy `is_header`."""
    for delimiter in ";\t,|":
        rows = islice(_rows(text[:_SEARCHED_CHARACTERS], delimiter), _SEARCHED_ROWS)
        for index, row in enumerate(rows):
            if is_header(_as_titles(row)):
                return delimiter, index
    return None


def read_table(text: str, delimiter: str, rows_above: int) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the number of each row below the header, and its cells by their titles."""
    rows = islice(_rows(text, delimiter), rows_above, None)
    titles = _as_titles(next(rows))
    while not titles[-1]:
        titles.pop()
    for number, row in enumerate(rows, start=rows_above + 2):
        if any(row[len(titles) :]):
            raise InputError(f"row {number} ({row[0]}) has too many cells; write 2.5, not 2,5")
        if any(row) and _as_titles(row[:2]) != titles[:2]:  # joined files repeat the header
            yield number, dict(zip_longest(titles, row[: len(titles)], fillvalue=""))


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    try:
        for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True):
            yield [plain_cell(cell) for cell in row]
    except csv.Error as error:
        raise InputError(f"it is not a plain table: {error}") from None


def plain_cell(cell: str) -> str:
    """The text that `as_cell` was given."""
    cell = cell.strip()
    return cell[1:] if cell.startswith(_ESCAPED_STARTS) else cell


def _as_titles(cells: list[str]) -> list[str]:
    return list(map(as_title, cells))


def as_title(cell: str) -> str:
    """Titles are compared in lower case, and without punctuation."""
    return re.sub(r"[\W_]+", "", cell.casefold())


def as_csv(rows: Iterable[Iterable[object]], is_start: bool = True) -> bytes:
    """Encode rows. The start of a file gets a byte-order mark, which tells Excel it is UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(map(as_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig" if is_start else "utf-8", "backslashreplace")


def as_cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 6)
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # a spreadsheet would run the name as a formula
    return value
