"""YOLO's label files. A row has a class number, and then positions as fractions of the image.

The positions are a box (centre and size), an outline, or a pose (a box and then keypoints).
"""

import re
from collections.abc import Iterable, Mapping
from itertools import combinations, pairwise
from typing import NamedTuple

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.records import (
    ImageRecord,
    bounds,
    from_centre,
    numbered_lines,
    parse_number,
    polygon,
)

STARTS_WITH_ROW = re.compile(r"\s*(#.*\s+)*\d+([.,]0*)?(e\+00)?([ \t]+[-+.,\deE]+){4,}[ \t]*(\n|$)")

_LARGEST_FRACTION = 1.5  # a box may reach past the image's edge, but more than this means pixels
# These limit the work of telling poses from outlines.
_SAMPLED_ROWS, _SAMPLED_CORNERS = 200, 30
_IMAGE_MARGIN = 0.05  # a pose's box may pass the image's edge by this fraction of the image
_BOX_MARGIN = 0.15  # a keypoint may pass its box's edge by this fraction of the box


class Row(NamedTuple):
    place: str  # its line, for messages
    class_number: float
    values: list[float]


def read_rows(text: str) -> list[Row]:
    rows = []
    for place, line in numbered_lines(text):
        numbers = [parse_number(word, place) for word in line.split()]
        rows.append(Row(place, numbers[0], numbers[1:]))
    return rows


def as_record(rows: list[Row], class_names: Mapping[int, str], is_pose: bool) -> ImageRecord:
    annotations = []
    for place, number, values in rows:
        if len(values) < 4 or not number.is_integer() or number < 0:
            raise InputError(f"{place} must be a class number, x, y, width and height")
        if class_names and number not in class_names:
            raise InputError(f"{place} has the class {number:g}, which has no name in the list")
        if max(values[:4]) > _LARGEST_FRACTION:
            raise InputError(f"{place} is in pixels, but YOLO's numbers run from 0 to 1")
        label = class_names.get(int(number)) or str(int(number))
        has_track_id = len(values) == 5 and values[4].is_integer()
        has_keypoints = len(values) > 5 and is_pose
        if len(values) == 4 or has_track_id or has_keypoints:
            annotations.append(Annotation(label, from_centre(*values[:4])))
        elif len(values) % 2 == 0:
            annotations.append(polygon(label, values))
        else:
            raise InputError(
                f"{place} has a number too many, as a prediction with its confidence does: "
                "if these are true labels, save them without it"
            )
    return ImageRecord(annotations, is_relative=True)


def are_poses(rows: Iterable[Row]) -> bool:
    """Whether the rows that are longer than a box are poses, and not outlines."""
    long_rows = [row.values for row in rows if len(row.values) > 5]
    if len(set(map(len, long_rows))) != 1:  # every object's pose has the same keypoints
        return False
    sample = long_rows[:: len(long_rows) // _SAMPLED_ROWS + 1]
    keypoint_values = len(sample[0]) - 4
    # A keypoint may have a third number, which is its visibility: 0, 1 or 2.
    if keypoint_values % 3 == 0 and all(set(values[6::3]) <= {0, 1, 2} for values in sample):
        return True
    if keypoint_values % 2 or sum(map(_could_be_pose, sample)) < 0.8 * len(sample):
        return False
    bad_outline_share = sum(map(_is_bad_outline, sample)) / len(sample)
    if 0.1 < bad_outline_share < 0.5:
        raise InputError(
            "its rows could be outlines or keypoints: in data.yaml, give kpt_shape for keypoints, "
            "or task: segment for outlines"
        )
    return bad_outline_share >= 0.5


def _could_be_pose(values: list[float]) -> bool:
    """Whether the first four numbers make a box that is in the image and holds the other points."""
    x1, y1, x2, y2 = from_centre(*values[:4])
    if min(x1, y1, 1 - x2, 1 - y2) <= -_IMAGE_MARGIN:
        return False
    margin = _BOX_MARGIN * max(values[2:4])
    visible = [(x, y) for x, y in zip(values[4::2], values[5::2], strict=True) if x > 0 and y > 0]
    return all(
        x1 - margin <= x <= x2 + margin and y1 - margin <= y <= y2 + margin for x, y in visible
    )


def _is_bad_outline(values: list[float]) -> bool:
    """Read as an outline, a pose crosses itself, or has a spike where its size is a corner."""
    x1, y1, x2, y2 = bounds(values[:2] + values[4:])
    x, y = values[2:4]
    if max(x1 - x, x - x2, y1 - y, y - y2) > max(x2 - x1, y2 - y1):
        return True
    corners = list(map(complex, values[::2], values[1::2]))
    if len(corners) <= _SAMPLED_CORNERS:
        edges = pairwise([*corners, corners[0]])
    else:
        edges = pairwise(corners[:_SAMPLED_CORNERS])
    pairs = combinations(edges, 2)
    return any(_separates(*one, *other) and _separates(*other, *one) for one, other in pairs)


def _separates(start: complex, end: complex, one: complex, other: complex) -> bool:
    """Whether two points lie on opposite sides of the line from `start` to `end`."""
    along = (end - start).conjugate()
    return ((one - start) * along).imag * ((other - start) * along).imag < -1e-12
