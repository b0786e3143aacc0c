"""The record that every format is read into, and the parsing and geometry that readers share."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import printable
from hoglbp_torch.data.dataset import Annotation, Outline
from hoglbp_torch.data.marks import Kind, Mark, digest
from hoglbp_torch.data.paths import folded

Size = tuple[float, float]  # width, height

_MAYBE_THOUSANDS = re.compile(r"\s*[1-9]\d{0,2},\d{3}\s*")  # 1,024 could be 1024 or 1.024
_ELLIPSE_POINTS = 64


class Format(NamedTuple):
    name: str
    read: Callable[[Any], list["ImageRecord"]] | None = None  # takes text, parsed JSON or XML
    is_per_image: bool = False  # each image has a file of its own


UNKNOWN = Format("an unknown format")


@dataclass(slots=True)
class ImageRecord:
    """The annotations of one image in one file."""

    annotations: list[Annotation]
    name: str = ""  # the image's path, as the file gives it
    size: Size | None = None  # the image's size, if the file gives it
    subset: str = ""  # the image's part of the data, if the file gives it
    is_relative: bool = False  # positions are fractions of the image's sides
    skipped_shapes: list[str] = field(default_factory=list)  # the type of each shape without area
    mark: Mark | None = None  # if this package wrote the record
    file: str = ""  # this and `format` are set when the record is indexed
    format: Format = UNKNOWN
    mark_file: str = ""  # the file that holds the mark, if it is another

    @property
    def place(self) -> str:
        """Where a user finds the record."""
        return self.file if self.format.is_per_image else f"{self.name} in {self.file}"

    @property
    def is_model_labelled(self) -> bool:
        """Whether a model made the record, and nobody has changed or confirmed it."""
        return self.mark is not None and self.mark.kind is Kind.MODEL_LABELLED


def content_of(annotations: Iterable[Annotation]) -> str:
    """A digest of an image's objects. It is the same however a tool orders or spells them."""
    objects = []
    for each in annotations:
        positions = [[round(100 * value) for value in own] for own in (each.box, *each.outlines)]
        objects.append(f"{folded(printable(each.label.strip()))} {each.ignore} {positions}")
    return digest("\n".join(sorted(objects)))


def class_name(value: object) -> str:
    """A missing name or JSON's null gives "", and not "None"."""
    return "" if value is None else str(value).strip()


def parse_number(text: Any, place: str) -> float:
    """A finite number, with a decimal point or comma. An error names the `place` in the file."""
    try:
        value = float(text)
    except (TypeError, ValueError):
        if text is None:
            raise InputError(f"{place} is missing") from None
        if _MAYBE_THOUSANDS.fullmatch(str(text)):
            raise InputError(f"{place} is {text!r}: write it with a point or no comma") from None
        try:
            value = float(str(text).replace(",", "."))
        except ValueError:
            value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place} is not a number: {text!r}")
    return value


def parse_flag(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def parse_size(width: object, height: object) -> Size | None:
    """None if a side is missing or 0, as some tools write it."""
    size = parse_number(width or 0, "width"), parse_number(height or 0, "height")
    return size if all(size) else None


def numbered_lines(text: str) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank or a comment, after its place, such as "line 3"."""
    for number, line in enumerate(text.splitlines(), start=1):
        if line.strip(" \t,;") and not line.lstrip().startswith("#"):
            yield f"line {number}", line.strip()


def from_inclusive(corners: list[float], origin: float = 1) -> list[float]:
    """The box with these first and last pixels, where pixels are counted from `origin`."""
    x1, y1, x2, y2 = corners
    return [x1 - origin, y1 - origin, x2 + 1 - origin, y2 + 1 - origin]


def from_corner(x: float, y: float, width: float, height: float) -> list[float]:
    return [x, y, x + width, y + height]


def from_centre(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def bounds(points: Outline) -> list[float]:
    xs, ys = points[::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def polygon(label: str, *outlines: Outline) -> Annotation:
    """An object with an outline for each of its pieces. Its box encloses them all."""
    points = [value for outline in outlines for value in outline]
    return Annotation(label, bounds(points), outlines=outlines)


def rotated_box(label: str, box: list[float], degrees: float) -> Annotation:
    """A box that is rotated clockwise about its centre."""
    if degrees % 180 == 0:
        return Annotation(label, box)
    return polygon(label, _fitted([(-1, -1), (1, -1), (1, 1), (-1, 1)], box, degrees))


def ellipse(label: str, box: list[float], degrees: float = 0) -> Annotation:
    """The ellipse that fills a box, rotated clockwise about its centre."""
    angles = (step * math.tau / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS))
    circle = [(math.cos(angle), math.sin(angle)) for angle in angles]
    return polygon(label, _fitted(circle, box, degrees))


def _fitted(shape: Sequence[tuple[float, float]], box: list[float], degrees: float) -> Outline:
    """Stretch a shape that spans -1 to 1 over a box, and rotate it. A point is x + iy."""
    x1, y1, x2, y2 = box
    centre = complex(x1 + x2, y1 + y2) / 2
    rotation = 1j ** (degrees / 90)
    points = (centre + rotation * complex(x * (x2 - x1), y * (y2 - y1)) / 2 for x, y in shape)
    return [value for point in points for value in (point.real, point.imag)]


def merge_groups(shapes: Iterable[tuple[object, Annotation]]) -> list[Annotation]:
    """Merge the pieces that share a class and a group id. Each shape follows its id, or None."""
    objects: dict[object, Annotation] = {}
    for index, (group, shape) in enumerate(shapes):
        is_piece = group is not None and (shape.outlines or shape.masks)
        key = (str(group), shape.label) if is_piece else index
        if earlier := objects.get(key):
            outlines, masks = [*earlier.outlines, *shape.outlines], [*earlier.masks, *shape.masks]
            box = bounds(earlier.box + shape.box)
            shape = Annotation(shape.label, box, outlines=outlines, masks=masks)
        objects[key] = shape
    return list(objects.values())
