"""What every format is read into, and the pieces that their readers share."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation, Outline

_THOUSANDS = re.compile(r"\s*[1-9]\d{0,2},\d{3}\s*")


@dataclass(slots=True)
class Entry:
    """What one annotation file says about one image."""

    marks: list[Annotation]
    name: str = ""  # the image's path, as the file gives it
    size: tuple[float, float] | None = None  # the declared width and height
    relative: bool = False  # positions are shares of the image's sides
    subset: str = ""  # the part of the data, if the file says
    skipped: list[str] = field(default_factory=list)  # the kinds of its shapes that have no area


def class_name(value: Any) -> str:
    """JSON's null is no name, and not one that reads "None"."""
    return "" if value is None else str(value).strip()


def number(text: Any, place: str) -> float:
    try:
        value = float(text)
    except (TypeError, ValueError):
        if _THOUSANDS.fullmatch(str(text)):
            raise InputError(
                f"{place} is {text!r}: write it with a point or with no comma"
            ) from None
        try:
            value = float(str(text).replace(",", "."))
        except ValueError:
            value = math.nan
    if not math.isfinite(value):
        raise InputError(
            f"{place} {'is missing' if text is None else f'is not a number: {text!r}'}"
        )
    return value


def flag(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def declared_size(width: Any, height: Any) -> tuple[float, float] | None:
    size = number(width or 0, "width"), number(height or 0, "height")
    return size if all(size) else None


def numbered_lines(text: str) -> Iterator[tuple[str, str]]:
    for count, line in enumerate(text.splitlines(), start=1):
        if line.strip(" \t,;") and not line.lstrip().startswith("#"):
            yield f"line {count}", line.strip()


def from_inclusive(box: Sequence[float], origin: float = 1) -> list[float]:
    """From the numbers of the first and last pixels, where the top left one has `origin`."""
    return [box[0] - origin, box[1] - origin, box[2] + 1 - origin, box[3] + 1 - origin]


def from_extent(box: Sequence[float]) -> list[float]:
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def bounds(points: Outline) -> list[float]:
    xs, ys = points[::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def outlined(label: str, *outlines: Outline) -> Annotation:
    return Annotation(
        label, bounds([value for each in outlines for value in each]), outlines=outlines
    )


def turned_box(label: str, box: Sequence[float], degrees: float) -> Annotation:
    """A box that is turned clockwise about its centre."""
    if not degrees % 180:
        return Annotation(label, list(box))
    return outlined(label, _turned([(-1, -1), (1, -1), (1, 1), (-1, 1)], box, degrees))


def ellipse(label: str, box: Sequence[float], degrees: float = 0) -> Annotation:
    """The ellipse that fills a box, turned clockwise about its centre."""
    angles = (step * math.tau / 64 for step in range(64))
    return outlined(label, _turned([(math.cos(a), math.sin(a)) for a in angles], box, degrees))


def _turned(shape: Iterable[tuple[float, float]], box: Sequence[float], degrees: float) -> Outline:
    """`shape` has points from -1 to 1 across the box."""
    x1, y1, x2, y2 = box
    middle, turn = complex(x1 + x2, y1 + y2) / 2, 1j ** (degrees / 90)
    points = (middle + turn * complex(x * (x2 - x1), y * (y2 - y1)) / 2 for x, y in shape)
    return [value for point in points for value in (point.real, point.imag)]


def grouped(marks: Iterable[tuple[Any, Annotation]]) -> list[Annotation]:
    """Outlines of one class with one group number are the pieces of one object."""
    objects: dict[Any, Annotation] = {}
    for index, (group, mark) in enumerate(marks):
        key = (str(group), mark.label) if group is not None and mark.outlines else index
        if key in objects:
            mark = outlined(mark.label, *objects[key].outlines, *mark.outlines)
        objects[key] = mark
    return list(objects.values())
