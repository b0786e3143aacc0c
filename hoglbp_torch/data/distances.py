"""`distances.csv`: how far away each photo's objects are."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.names import part_in
from hoglbp_torch.data.table import find_header, read_table
from hoglbp_torch.data.tree import file_name, folded, folder_of, stem_of, with_slashes

_NAME = re.compile("image|file|filename|name|photo")
_DISTANCE = re.compile("(metres|meters|distance|depth)(m|metres|meters)?")


class Row(NamedTuple):
    folder: str
    distance: float


def read_distances(path: str | Path) -> dict[str, list[Row]]:
    """Each photo's distances, by its folded file name. What is not a number becomes NaN."""
    text, distances = read_text(path), defaultdict(list)
    with naming(path):
        header = find_header(
            text,
            lambda titles: all(any(map(each.fullmatch, titles)) for each in (_NAME, _DISTANCE)),
        )
        if not header:
            raise InputError("it needs a header row with the columns image and metres")
        for _, row in read_table(text, *header):
            name, value = (row[next(filter(each.fullmatch, row))] for each in (_NAME, _DISTANCE))
            number = re.fullmatch(r"(\+?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*m?", value, re.IGNORECASE)
            photo = folded(with_slashes(name))
            distance = float(number[1].replace(",", ".")) if number else math.nan
            distances[file_name(photo)].append(Row(folder_of(photo), distance))
    return distances


def distances_of(rows: dict[str, list[Row]], photo: str) -> list[float]:
    """A row may leave out the extension, and any of the folders."""
    photo = folded(photo)
    own = {*folder_of(photo).split("/")}
    for key in file_name(photo), stem_of(photo):
        near = [
            row for row in rows.get(key, []) if part_in(row.folder) in (None, *map(part_in, own))
        ]
        if near := [row for row in near if {*row.folder.split("/")} <= own | {""}] or near:
            return [row.distance for row in near]
    return []
