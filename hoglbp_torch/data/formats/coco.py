"""COCO's JSON for objects."""

from collections.abc import Callable
from typing import Any

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import (
    Entry,
    class_name,
    declared_size,
    flag,
    from_extent,
    number,
    outlined,
    turned_box,
)


def read_coco(content: dict[str, Any]) -> list[Entry]:
    labels = _by_id(content["categories"], "categories", lambda each: class_name(each["name"]))
    entries = _by_id(content["images"], "images", _entry)
    for item in content["annotations"]:
        image, category = str(item["image_id"]), str(item["category_id"])
        place = f"annotation {item.get('id', '')}"
        if image not in entries or category not in labels:
            unknown = f"category_id {category}" if image in entries else f"image_id {image}"
            raise InputError(f"{place} has {unknown}, which is not listed")
        mark, is_crowd = _mark(item, labels[category], place), flag(item.get("iscrowd"))
        if is_crowd or flag(item.get("ignore")):
            mark = mark._replace(ignore=True, is_crowd=is_crowd)
        entries[image].marks.append(mark)
    return list(entries.values())


def _by_id(items: list[dict], kind: str, read: Callable[[dict], Any]) -> dict[str, Any]:
    """Files that were joined by hand often number two things alike."""
    found: dict[str, Any] = {}
    for item in items:
        value = read(item)
        if found.setdefault(str(item["id"]), value) != value:
            raise InputError(f"two {kind} have the id {item['id']}: give each an id of its own")
    return found


def _entry(image: dict) -> Entry:
    return Entry(
        [], str(image["file_name"]), declared_size(image.get("width"), image.get("height"))
    )


def _mark(item: dict, label: str, place: str) -> Annotation:
    pieces = item.get("segmentation")
    pieces = pieces if isinstance(pieces, list) else []  # or else a run-length code
    outlines = [
        [number(value, f"segmentation of {place}") for value in piece]
        for piece in pieces
        if isinstance(piece, list) and len(piece) >= 6 and len(piece) % 2 == 0
    ]
    if outlines and not item.get("bbox"):
        return outlined(label, *outlines)
    if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
        raise InputError(f"bbox of {place} must be four numbers")
    box = from_extent([number(value, f"bbox of {place}") for value in item["bbox"]])
    attributes = item.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation") and not outlines:  # CVAT's
        return turned_box(label, box, number(attributes["rotation"], f"rotation of {place}"))
    return Annotation(label, box, outlines=outlines)
