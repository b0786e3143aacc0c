"""Text files with a line for each box or image: `boxes.txt`, and OpenCV's lists."""

import re
from collections import defaultdict

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import (
    Entry,
    from_extent,
    from_inclusive,
    number,
    numbered_lines,
)
from hoglbp_torch.data.listing import IMAGE_SUFFIXES, is_image

_ENDINGS = "|".join(map(re.escape, IMAGE_SUFFIXES))
_NAME_FIRST = re.compile(rf'"?(.+(?:{_ENDINGS}))"?(?:[\s,;]+(.*))?', re.IGNORECASE)
_BOX_LINE = re.compile(r'"?(.+?)"?' + r"[\s,;]+([^\s,;]+)" * 4 + r"[\s,;]*")


def name_and_words(line: str) -> tuple[str, list[str]]:
    """The image that a line starts with, or "", and what follows. A name may hold spaces."""
    fields = _NAME_FIRST.fullmatch(line.strip()[:100_000])
    if not fields:
        return "", []
    return fields[1], [word for word in re.split(r"[\s;]+|,\s", fields[2] or "") if word]


def read_box_lines(text: str) -> list[Entry]:
    """Lines of `name xmin ymin xmax ymax`, 1-based and inclusive. A name alone has no object."""
    marks: dict[str, list[Annotation]] = defaultdict(list)
    for place, line in numbered_lines(text):
        if is_image(name := line.strip('",;')):
            marks.setdefault(name, [])
            continue
        fields = _BOX_LINE.fullmatch(line)
        has_a_number_too_many = fields and re.search(r"\.[a-zA-Z]{3,4}[\s,;]+[-\d.]", fields[1])
        if not fields or has_a_number_too_many:
            raise InputError(f"{place} must be name xmin ymin xmax ymax")
        name, *words = fields.groups()
        if words[0].lower() not in ("xmin", "x1"):  # a header
            named = zip(words, ("xmin", "ymin", "xmax", "ymax"), strict=True)
            box = [number(word, f"{field} on {place}") for word, field in named]
            marks[name].append(Annotation("", from_inclusive(box)))
    return [Entry(found, name) for name, found in marks.items()]


def is_opencv_line(line: str) -> bool:
    _, words = name_and_words(line)
    return len(words) >= 5 and words[0].isdecimal() and len(words) == 1 + 4 * int(words[0])


def read_opencv_list(text: str) -> list[Entry]:
    """Lines of a name, a count, and so many boxes of x, y, width and height."""
    entries = []
    for place, line in numbered_lines(text):
        name, words = name_and_words(line)
        count, *values = [number(word, place) for word in words] or [-1]
        if len(values) != 4 * count:
            raise InputError(f"{place} must be a name, a count, and so many of x y width height")
        boxes = (values[start : start + 4] for start in range(0, len(values), 4))
        entries.append(Entry([Annotation("", from_extent(box)) for box in boxes], name))
    return entries


def read_background_list(text: str) -> list[Entry]:
    """OpenCV's `bg.txt`: a line for each image that shows no object."""
    return [Entry([], line.strip('"')) for _, line in numbered_lines(text)]
