"""The plain text formats besides YOLO's: `boxes.txt`, OpenCV's lists, PASCAL text and CSV."""

import re
from collections import defaultdict
from collections.abc import Collection

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.records import (
    ImageRecord,
    from_corner,
    from_inclusive,
    numbered_lines,
    parse_flag,
    parse_number,
    parse_size,
)
from hoglbp_torch.data.paths import IMAGE_SUFFIX_PATTERN, is_image
from hoglbp_torch.data.table import Header, find_header, read_table

_NAME_AND_REST = re.compile(rf'"?(.+{IMAGE_SUFFIX_PATTERN})"?(?:[\s,;]+(.*))?', re.IGNORECASE)
_NAME_AND_FOUR_WORDS = re.compile(r'"?(.+?)"?' + r"[\s,;]+([^\s,;]+)" * 4 + r"[\s,;]*")
_NUMBER_AFTER_EXTENSION = re.compile(r"\.[a-zA-Z]{3,4}[\s,;]+[-\d.]")
_POINT = r"\(\s*([^,()]+),\s*([^,()]+)\)"
_PASCAL_BOX = re.compile(rf'Bounding box for object \d+ "(.*)".*:\s*{_POINT}\s*-\s*{_POINT}')

# The titles that a CSV file's columns may have, in order of preference.
_IMAGE_TITLES = (
    *("filename", "image", "imagepath", "imagename", "imagefile", "filepath", "file", "path"),
    *("imageid", "frame", "name"),
)
_CLASS_TITLES = (
    *("class", "classname", "label", "labelname", "category", "categoryname", "name", "classid"),
)
_SUBSET_TITLES = ("split", "subset", "set", "part")
_TWO_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_CORNER_AND_SIZE = (
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("left", "top", "width", "height"),
)
_LARGEST_FRACTION = 1.01  # rounding can take a fraction of the image a little past 1
_LETTER = re.compile(r"[^\W\d]")
_NUMBER_OR_FLAG = re.compile(r"[-+\d.,]+e[-+]?\d+|true|false", re.IGNORECASE)


def name_and_words(line: str) -> tuple[str, list[str]]:
    """The image that starts a line, or "", and the words that follow. A name may hold spaces."""
    match = _NAME_AND_REST.fullmatch(line.strip()[:100_000])
    if not match:
        return "", []
    name, rest = match.groups(default="")
    return name, [word for word in re.split(r"[\s;]+|,\s", rest) if word]


def read_box_lines(text: str) -> list[ImageRecord]:
    """Read lines of `name xmin ymin xmax ymax`, 1-based and inclusive. A name alone has no box."""
    images: dict[str, list[Annotation]] = defaultdict(list)
    for place, line in numbered_lines(text):
        name = line.strip('",;')
        if is_image(name):
            images.setdefault(name, [])
            continue
        match = _NAME_AND_FOUR_WORDS.fullmatch(line)
        if not match or _NUMBER_AFTER_EXTENSION.search(match[1]):  # there are five numbers
            raise InputError(f"{place} must be name xmin ymin xmax ymax")
        name, *words = match.groups()
        if words[0].lower() in ("xmin", "x1"):  # the line is a header
            continue
        fields = zip(("xmin", "ymin", "xmax", "ymax"), words, strict=True)
        corners = [parse_number(word, f"{field} on {place}") for field, word in fields]
        images[name].append(Annotation("", from_inclusive(*corners)))
    return [ImageRecord(annotations, name) for name, annotations in images.items()]


def read_opencv_list(text: str) -> list[ImageRecord]:
    """Read lines of a name, a count, and that many boxes of x, y, width and height."""
    records = []
    for place, line in numbered_lines(text):
        name, words = name_and_words(line)
        numbers = [parse_number(word, place) for word in words]
        if not numbers or len(numbers) != 1 + 4 * numbers[0]:
            raise InputError(f"{place} must be a name, a count, and so many of x y width height")
        boxes = [from_corner(*numbers[start : start + 4]) for start in range(1, len(numbers), 4)]
        records.append(ImageRecord([Annotation("", box) for box in boxes], name))
    return records


def read_background_list(text: str) -> list[ImageRecord]:
    """Read OpenCV's `bg.txt`, which has a line for each image that shows no object."""
    return [ImageRecord([], line.strip('"')) for _, line in numbered_lines(text)]


def read_pascal_text(text: str) -> list[ImageRecord]:
    """Read the format of INRIA and Penn-Fudan. A comment gives the top left pixel's position."""
    top_left = re.search(rf"Top left pixel co-?ordinates\s*:\s*{_POINT}", text)
    origin = parse_number(top_left[1], "the top left pixel") if top_left else 1
    annotations = []
    for place, line in numbered_lines(text):
        if line.startswith("Bounding box"):
            match = _PASCAL_BOX.match(line)
            if not match:
                raise InputError(f"{place} must end in (Xmin, Ymin) - (Xmax, Ymax)")
            label, *words = match.groups()
            x1, y1, x2, y2 = [parse_number(word, f"a corner on {place}") for word in words]
            annotations.append(Annotation(label, from_inclusive(x1, y1, x2, y2, origin)))

    name = re.search(r'Image filename\s*:\s*"(.*)"', text)
    sides = re.search(r"Image size.*:\s*(\d+) x (\d+)", text)
    size = parse_size(*sides.groups()) if sides else None
    return [ImageRecord(annotations, name[1] if name else "", size)]


def find_box_header(text: str) -> Header | None:
    """Find a CSV header that has a column for the image and four for a box."""
    return find_header(text, lambda row: bool(_column(row, _IMAGE_TITLES) and _box_columns(row)))


def read_csv(text: str) -> list[ImageRecord]:
    """Read a row for each box, as Roboflow and TensorFlow's tools write them.

    Positions are pixel edges from 0, or fractions of the image if none is above 1.
    """
    header = find_box_header(text)
    rows = dict(read_table(text, header)) if header else {}
    if not rows:
        return []
    first = next(iter(rows.values()))
    image, subset = _column(first, _IMAGE_TITLES), _column(first, _SUBSET_TITLES)
    label = _column(first.keys() - {image}, _CLASS_TITLES) or _word_column(first, {image, subset})
    columns = _box_columns(first)
    has_corners = columns in _TWO_CORNERS
    width, height = ("width", "height") if has_corners else ("imagewidth", "imageheight")

    records: dict[str, ImageRecord] = {}
    for number, row in rows.items():
        name = row[image]
        if not name:
            raise InputError(f"row {number} names no image")
        if name not in records:
            size = parse_size(row.get(width), row.get(height))
            records[name] = ImageRecord([], name, size, row.get(subset, ""))
        if any(row[column] for column in columns):  # otherwise the image shows no object
            values = [parse_number(row[key] or None, f"{key} in row {number}") for key in columns]
            box = values if has_corners else from_corner(*values)
            is_crowd = parse_flag(row.get("iscrowd") or row.get("isgroupof"))
            ignore = is_crowd or parse_flag(row.get("difficult"))
            records[name].annotations.append(Annotation(row.get(label, ""), box, ignore, is_crowd))

    boxes = (each.box for record in records.values() for each in record.annotations)
    is_relative = all(max(box) <= _LARGEST_FRACTION for box in boxes)
    for record in records.values():
        record.is_relative = is_relative
    return list(records.values())


def _column(titles: Collection[str], options: tuple[str, ...]) -> str:
    """The first of the options that is among the titles, or ""."""
    return next((option for option in options if option in titles), "")


def _box_columns(titles: Collection[str]) -> tuple[str, ...]:
    return next((four for four in _TWO_CORNERS + _CORNER_AND_SIZE if set(four) <= set(titles)), ())


def _word_column(row: dict[str, str], known: set[str]) -> str:
    """The one other column of words, such as `cell_type`. To skip it would merge the classes."""
    titles = [
        title
        for title, cell in row.items()
        if title not in known and _LETTER.search(cell) and not _NUMBER_OR_FLAG.fullmatch(cell)
    ]
    if len(titles) > 1:
        raise InputError(f"which of {' and '.join(titles)} holds the classes? Name it class")
    return titles[0] if titles else ""
