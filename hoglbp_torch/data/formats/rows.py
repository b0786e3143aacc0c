"""CSV with a header and a row for each box, as Roboflow and TensorFlow's tools write it."""

import re
from collections.abc import Collection

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import Entry, declared_size, flag, from_extent, number
from hoglbp_torch.data.table import find_header, read_table

_IMAGE = (
    *("filename", "image", "imagepath", "imagename", "imagefile", "filepath", "file", "path"),
    *("imageid", "frame", "name"),
)
_CLASS = ("class", "classname", "label", "labelname", "category", "categoryname", "name", "classid")
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_EXTENTS = (("bboxx", "bboxy", "bboxwidth", "bboxheight"), ("left", "top", "width", "height"))
_SUBSET = ("split", "subset", "set", "part")


def _first(titles: Collection[str], options: Collection[str], but: str = "") -> str:
    return next((each for each in options if each in titles and each != but), "")


def _box_columns(titles: Collection[str]) -> tuple[str, ...]:
    return next((each for each in _CORNERS + _EXTENTS if set(each) <= set(titles)), ())


def find_box_header(text: str) -> tuple[str, int] | None:
    return find_header(text, lambda titles: _first(titles, _IMAGE) and _box_columns(titles))


def read_rows(text: str) -> list[Entry]:
    """Positions are pixel edges from 0, or shares of the image if none is above 1."""
    rows = list(read_table(text, *find_box_header(text) or (",", 0)))
    if not rows:
        return []
    titles = rows[0][1]
    image, columns, subset = _first(titles, _IMAGE), _box_columns(titles), _first(titles, _SUBSET)
    label = _first(titles, _CLASS, but=image) or _unknown_class_column(rows, {image, subset})
    sides = ("width", "height") if columns in _CORNERS else ("imagewidth", "imageheight")

    entries: dict[str, Entry] = {}
    for count, row in rows:
        if not row[image]:
            raise InputError(f"row {count} names no image")
        if row[image] not in entries:
            size = declared_size(*map(row.get, sides))
            entries[row[image]] = Entry([], row[image], size, subset=row.get(subset, ""))
        if any(row[column] for column in columns):  # or else the image shows no object
            box = [number(row[column] or None, f"{column} in row {count}") for column in columns]
            is_crowd = flag(row.get("iscrowd") or row.get("isgroupof"))
            box = box if columns in _CORNERS else from_extent(box)
            mark = Annotation(
                row.get(label, ""), box, is_crowd or flag(row.get("difficult")), is_crowd
            )
            entries[row[image]].marks.append(mark)

    is_relative = all(max(mark.box) <= 1.01 for each in entries.values() for mark in each.marks)
    for entry in entries.values():
        entry.relative = is_relative
    return list(entries.values())


def _unknown_class_column(rows: list[tuple[int, dict[str, str]]], known: set[str]) -> str:
    """The one column of words, such as `cell_type`. Passing it over would merge the classes."""
    worded = [
        title
        for title, cell in rows[0][1].items()
        if title not in known and re.search(r"[^\W\d]", cell) and not _is_figure(cell)
    ]
    if len(worded) > 1:
        raise InputError(f"which of {' and '.join(worded)} holds the classes? Name it class")
    return worded[0] if worded else ""


def _is_figure(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+\d.,]+e[-+]?\d+|true|false", cell, re.IGNORECASE))
