"""YOLO's text files: a row for each object, in shares of the image."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import Entry, bounds, number, numbered_lines, outlined

Row = list[float]  # the class's number, and then positions

STARTS_WITH_ROW = re.compile(r"\s*(#.*\s+)*\d+([.,]0*)?(e\+00)?([ \t]+[-+.,\deE]+){4,}[ \t]*(\n|$)")
_MOST_JUDGED = 200


def read_numbers(text: str) -> list[tuple[str, Row]]:
    return [
        (place, [number(word, place) for word in line.split()])
        for place, line in numbered_lines(text)
    ]


def read_yolo(rows: Sequence[tuple[str, Row]], labels: Mapping[int, str], is_pose: bool) -> Entry:
    """A row has a centre and a size, or an outline, or a centre and a size and then keypoints."""
    marks = []
    for place, (index, *values) in rows:
        if len(values) < 4 or index != int(index) or index < 0:
            raise InputError(f"{place} must be a class number, x, y, width and height")
        if labels and index not in labels:
            raise InputError(f"{place} has the class {index:g}, which has no name in the list")
        if max(values[:4]) > 1.5:
            raise InputError(f"{place} is in pixels, but YOLO's numbers run from 0 to 1")
        label = labels.get(int(index)) or str(int(index))
        has_track_id = len(values) == 5 and values[4].is_integer()
        if len(values) == 4 or has_track_id or (is_pose and len(values) > 5):
            marks.append(Annotation(label, _box(values)))
        elif len(values) % 2 == 0:
            marks.append(outlined(label, values))
        else:
            raise InputError(
                f"{place} has a number too many, as a prediction with its confidence does: "
                "if these are true labels, save them without it"
            )
    return Entry(marks, relative=True)


def _box(values: Sequence[float]) -> list[float]:
    x, y, width, height = values[:4]
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def hold_keypoints(rows: Sequence[Row]) -> bool:
    """Whether long rows are poses rather than outlines, where no YAML file says."""
    long = [row[1:] for row in rows if len(row) > 6]
    if len({len(values) for values in long}) != 1:  # a pose has the same points for every object
        return False
    long = long[:: len(long) // _MOST_JUDGED + 1]
    if (len(long[0]) - 4) % 3 == 0 and all({*values[6::3]} <= {0, 1, 2} for values in long):
        return True  # every third number says whether a point is visible
    if len(long[0]) % 2 or sum(map(_fits_its_box, long)) < 0.8 * len(long):
        return False
    odd = sum(map(_is_no_outline, long)) / len(long)
    if 0.1 < odd < 0.5:
        raise InputError(
            "its rows could be outlines or keypoints: in data.yaml, give kpt_shape for keypoints, "
            "or task: segment for outlines"
        )
    return odd >= 0.5


def _fits_its_box(values: Sequence[float]) -> bool:
    """Whether the first four numbers make a box in the image, around all the other points."""
    x1, y1, x2, y2 = _box(values)
    slack = 0.15 * max(values[2:4])
    points = [(x, y) for x, y in zip(values[4::2], values[5::2], strict=True) if x > 0 and y > 0]
    return min(x1, y1, 1 - x2, 1 - y2) > -0.05 and all(
        x1 - slack <= x <= x2 + slack and y1 - slack <= y <= y2 + slack for x, y in points
    )


def _is_no_outline(values: Sequence[float]) -> bool:
    """Read as an outline, a pose crosses itself, or has a spike at its width and height."""
    x1, y1, x2, y2 = bounds([*values[:2], *values[4:]])
    x, y = values[2:4]
    if max(x1 - x, x - x2, y1 - y, y - y2) > max(x2 - x1, y2 - y1):
        return True
    corners = [*map(complex, values[:60:2], values[1:60:2])]
    edges = zip(corners, corners[1:] + corners[: len(values) <= 60], strict=False)
    return any(_parts(*a, *b) and _parts(*b, *a) for a, b in combinations(edges, 2))


def _parts(start: complex, end: complex, one: complex, other: complex) -> bool:
    """Whether two points lie on opposite sides of a line."""
    along = (end - start).conjugate()
    return ((one - start) * along).imag * ((other - start) * along).imag < -1e-12
