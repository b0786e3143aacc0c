"""Pascal VOC's XML, and the text files of the PASCAL sets before it (INRIA, Penn-Fudan)."""

import math
import re
from xml.etree.ElementTree import Element

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import (
    Entry,
    declared_size,
    flag,
    from_inclusive,
    number,
    numbered_lines,
    outlined,
    turned_box,
)

_POINT = r"\(\s*([^,()]+),\s*([^,()]+)\)"
_BOX_LINE = re.compile(rf'Bounding box for object \d+ "(.*)".*:\s*{_POINT}\s*-\s*{_POINT}')


def read_voc(root: Element) -> list[Entry]:
    """Corners are 1-based and inclusive."""
    marks = [_mark(item) for item in root.findall("object") if not flag(item.findtext("deleted"))]
    sides = root.find("size")
    size = None if sides is None else declared_size(*map(sides.findtext, ("width", "height")))
    return [Entry(marks, (root.findtext("filename") or "").strip(), size)]


def _mark(item: Element) -> Annotation:
    label = (item.findtext("name") or "").strip()
    if (turned := item.find("robndbox")) is not None:  # roLabelImg's
        x, y, width, height, angle = _numbers(turned, "cx", "cy", "w", "h", "angle")
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        mark = turned_box(label, box, math.degrees(angle))
    elif (corners := item.find("bndbox")) is not None:
        box = from_inclusive(_numbers(corners, "xmin", "ymin", "xmax", "ymax"))
        degrees = 0.0
        for each in item.iter("attribute"):  # CVAT's
            if each.findtext("name") == "rotation":
                [degrees] = _numbers(each, "value")
        mark = turned_box(label, box, degrees)
    elif points := item.findall("polygon/pt"):  # the LabelMe web tool's
        mark = outlined(label, [value for point in points for value in _numbers(point, "x", "y")])
    else:
        raise InputError(f"the object {label!r} has no <bndbox>")
    return mark._replace(ignore=True) if flag(item.findtext("difficult")) else mark


def _numbers(parent: Element, *tags: str) -> list[float]:
    return [number(parent.findtext(tag), f"<{tag}>") for tag in tags]


def read_pascal_text(text: str) -> list[Entry]:
    """Corners are inclusive, and a comment says what the top left pixel is called."""
    start = re.search(rf"Top left pixel co-?ordinates\s*:\s*{_POINT}", text)
    origin = number(start[1], "the top left pixel") if start else 1
    marks = []
    for place, line in numbered_lines(text):
        if line.startswith("Bounding box"):
            if not (fields := _BOX_LINE.match(line)):
                raise InputError(f"{place} must end in (Xmin, Ymin) - (Xmax, Ymax)")
            corners = [number(word, f"a corner on {place}") for word in fields.groups()[1:]]
            marks.append(Annotation(fields[1], from_inclusive(corners, origin)))

    name = re.search(r'Image filename\s*:\s*"(.*)"', text)
    size = re.search(r"Image size.*:\s*(\d+) x (\d+)", text)
    return [Entry(marks, name[1] if name else "", declared_size(*size.groups()) if size else None)]
