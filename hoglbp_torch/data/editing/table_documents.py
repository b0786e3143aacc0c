"""CSV files and `boxes.txt`, for editing. An entry is a row."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.editing.document import (
    Document,
    Entry,
    Subject,
    as_corner_and_size,
    as_inclusive,
    require_no_class,
    rounded,
    spliced,
)
from hoglbp_torch.data.formats.readers import BoxColumns, find_box_header, read_box_lines, read_csv
from hoglbp_torch.data.formats.records import ImageRecord
from hoglbp_torch.data.table import as_cell, as_title, plain_cell, read_table

Row = list[str]

_ABOUT_AN_OBJECT = "score", "difficult", "iscrowd", "isgroupof"


class CsvDocument(Document):
    """An image that shows nothing has one row, without a box."""

    def __init__(self, text: str) -> None:
        header, records = find_box_header(text), read_csv(text)
        if not header or not records:
            raise InputError("it no longer has a table of boxes")
        self.delimiter, rows_above = header
        self.is_relative = records[0].is_relative
        rows = list(csv.reader(io.StringIO(text), delimiter=self.delimiter, skipinitialspace=True))
        self.head, self.rows = rows[: rows_above + 1], rows[rows_above + 1 :]
        self.titles = [as_title(cell) for cell in self.head[-1]]
        self.columns = BoxColumns.of(row for _, row in read_table(text, *header))

    def _cell(self, row: Row, title: str) -> str:
        index = self.titles.index(title)
        return plain_cell(row[index]) if index < len(row) else ""

    def _with(self, entry: Entry, cells: Mapping[str, object]) -> Entry:
        row = json.loads(entry)
        row += [""] * (len(self.titles) - len(row))
        for title, value in cells.items():
            if title and title in self.titles:
                row[self.titles.index(title)] = str(as_cell(value))
        return json.dumps(row)

    def _is_about(self, row: Row, subject: Subject) -> bool:
        return self._cell(row, self.columns.image) == subject.name

    def _has_box(self, row: Row) -> bool:
        return any(self._cell(row, title) for title in self.columns.box)

    def lists(self, subject: Subject) -> bool:
        return any(self._is_about(row, subject) for row in self.rows)

    def entries(self, subject: Subject) -> list[Entry]:
        own = (row for row in self.rows if self._is_about(row, subject))
        return [json.dumps(row) for row in own if self._has_box(row)]

    def record(self, subject: Subject, entries: Sequence[Entry]) -> ImageRecord:
        # Only the whole file can tell which column has the classes, and what its numbers mean.
        label = self.columns.label
        titles = ["class" if title and title == label else title for title in self.titles]
        header = titles if label else [*titles, "class"]
        [record] = read_csv(self._written([header, *self._rows_for(subject, entries)]))
        record.is_relative = self.is_relative
        return record

    def _rows_for(self, subject: Subject, entries: Sequence[Entry]) -> list[Row]:
        return [json.loads(entry) for entry in entries or [self.new_entry(subject)]]

    def new_entry(self, subject: Subject) -> Entry:
        """It repeats the cells that are about the image."""
        columns = self.columns
        own = next((row for row in self.rows if self._is_about(row, subject)), None)
        if own:
            return self._with("[]", {title: self._cell(own, title) for title in self._image_titles})
        size = {columns.width: subject.width, columns.height: subject.height}
        return self._with("[]", {columns.image: subject.name, **size})

    @cached_property
    def _image_titles(self) -> set[str]:
        """The known columns that are about images, and any in which each image's rows agree."""
        columns = self.columns
        neighbours = [
            (row, other)
            for row, other in pairwise(self.rows)
            if self._cell(row, columns.image) == self._cell(other, columns.image)
        ]
        shared = {
            title
            for title in self.titles
            if neighbours
            and all(self._cell(a, title) == self._cell(b, title) for a, b in neighbours)
        }
        known = {columns.image, columns.subset, columns.width, columns.height} & set(self.titles)
        return known | (shared - {*columns.box, columns.label, *_ABOUT_AN_OBJECT})

    def renamed(self, entry: Entry, label: str) -> Entry:
        if not self.columns.label:
            require_no_class(label)
        return self._with(entry, {self.columns.label: label})

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        values = box if self.columns.has_corners else as_corner_and_size(box)
        values = rounded(values, digits=6 if self.is_relative else 2)
        return self._with(entry, dict(zip(self.columns.box, values, strict=True)))

    def replace(self, subject: Subject, entries: Sequence[Entry]) -> None:
        rows = self._rows_for(subject, entries)
        self.rows = spliced(self.rows, lambda row: self._is_about(row, subject), rows)

    def _written(self, rows: list[Row]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter, lineterminator="\n").writerows(rows)
        return text.getvalue()

    def text(self) -> str:
        text = self._written(self.head + self.rows)
        rows = read_table(text, self.delimiter, len(self.head) - 1)
        label = BoxColumns.of(row for _, row in rows).label
        if label != self.columns.label and any(map(self._has_box, self.rows)):
            raise InputError("it would be unclear which column holds the classes: name that class")
        return text


class BoxLinesDocument(Document):
    """An image that shows nothing has a line with its name alone."""

    def __init__(self, text: str) -> None:
        self.lines = [_line_with_name(line) for line in text.splitlines()]

    def lists(self, subject: Subject) -> bool:
        return any(name == subject.name for name, _ in self.lines)

    def entries(self, subject: Subject) -> list[Entry]:
        own = (line for name, line in self.lines if name == subject.name)
        return [line for line in own if read_box_lines(line)[0].annotations]

    def record(self, subject: Subject, entries: Sequence[Entry]) -> ImageRecord:
        return read_box_lines("\n".join(entries))[0] if entries else ImageRecord([], subject.name)

    def new_entry(self, subject: Subject) -> Entry:
        return f"{subject.name} 1 1 1 1"

    def renamed(self, entry: Entry, label: str) -> Entry:
        require_no_class(label)
        return entry

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        name, _ = _line_with_name(entry)
        return " ".join([name, *map(str, as_inclusive(box))])

    def replace(self, subject: Subject, entries: Sequence[Entry]) -> None:
        lines = [(subject.name, line) for line in entries or [subject.name]]
        self.lines = spliced(self.lines, lambda line: line[0] == subject.name, lines)

    def text(self) -> str:
        return "".join(f"{line}\n" for _, line in self.lines)


def _line_with_name(line: str) -> tuple[str, str]:
    """The image that a line is about, or "" for a comment or a header, and the line."""
    records = read_box_lines(line)
    return records[0].name if records else "", line
