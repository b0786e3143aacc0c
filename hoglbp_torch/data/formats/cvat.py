"""CVAT's XML, for images and for video frames."""

from collections import defaultdict
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import (
    Entry,
    declared_size,
    ellipse,
    flag,
    from_extent,
    grouped,
    number,
    outlined,
    turned_box,
)


def read_cvat(root: Element) -> list[Entry]:
    entries = []
    for image in root.iterfind("image"):
        entry = _entry(image.get("name", ""), [(shape, shape) for shape in image])
        entry.size = declared_size(image.get("width"), image.get("height"))
        entry.subset = image.get("subset", "")
        entries.append(entry)

    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if not flag(shape.get("outside")):
                frames[int(number(shape.get("frame"), "frame"))].append((track, shape))
    return entries + [_entry(f"frame_{frame:06}", shapes) for frame, shapes in frames.items()]


def _entry(name: str, shapes: Iterable[tuple[Element, Element]]) -> Entry:
    """Each shape comes with the element that has its label: itself, or its track."""
    marks, skipped = [], []
    for owner, shape in shapes:
        if mark := _mark(owner.get("label", "").strip(), shape):
            marks.append((owner.get("group_id"), mark))
        else:
            skipped.append(shape.tag)
    return Entry(grouped(marks), name, skipped=skipped)


def _mark(label: str, shape: Element) -> Annotation | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), f"{name} of a {shape.tag}") for name in names]

    degrees = number(shape.get("rotation", 0), "rotation")
    match shape.tag:
        case "box":
            return turned_box(label, numbers("xtl", "ytl", "xbr", "ybr"), degrees)
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return ellipse(label, [x - across, y - down, x + across, y + down], degrees)
        case "mask":
            return Annotation(label, from_extent(numbers("left", "top", "width", "height")))
        case "polygon":
            words = shape.get("points", "").replace(";", ",").split(",")
            if len(words) < 6 or len(words) % 2:
                raise InputError("a polygon needs three or more points of x,y")
            return outlined(label, [number(word, "a polygon's point") for word in words])
    return None
