"""The JSON formats: COCO's, and LabelMe's, which AnyLabeling writes too."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation, Outline
from hoglbp_torch.data.formats.records import (
    ImageRecord,
    bounds,
    class_name,
    ellipse,
    from_centre,
    from_corner,
    from_inclusive,
    merge_groups,
    parse_flag,
    parse_number,
    parse_size,
    polygon,
    rotated_box,
)

Json = dict[str, Any]
T = TypeVar("T")


def read_coco(content: Json) -> list[ImageRecord]:
    labels = _by_id(content, "categories", lambda category: class_name(category["name"]))
    records = _by_id(content, "images", _coco_image)
    for item in content["annotations"]:
        image, category = str(item["image_id"]), str(item["category_id"])
        place = f"annotation {item.get('id', '')}"
        if image not in records:
            raise InputError(f"{place} has image_id {image}, which is not listed")
        if category not in labels:
            raise InputError(f"{place} has category_id {category}, which is not listed")
        annotation = _coco_object(item, labels[category], place)
        is_crowd = parse_flag(item.get("iscrowd"))
        if is_crowd or parse_flag(item.get("ignore")):
            annotation = annotation._replace(ignore=True, is_crowd=is_crowd)
        records[image].annotations.append(annotation)
    return list(records.values())


def _by_id(content: Json, key: str, read: Callable[[Json], T]) -> dict[str, T]:
    """Read one of COCO's lists. Files that were joined by hand often use an id twice."""
    found: dict[str, T] = {}
    for item in content[key]:
        value = read(item)
        if found.setdefault(str(item["id"]), value) != value:
            raise InputError(f"two {key} have the id {item['id']}: give each an id of its own")
    return found


def _coco_image(image: Json) -> ImageRecord:
    name = str(image["file_name"])
    return ImageRecord([], name, parse_size(image.get("width"), image.get("height")))


def _coco_object(item: Json, label: str, place: str) -> Annotation:
    outlines = []
    if isinstance(item.get("segmentation"), list):  # otherwise it is a run-length code
        for piece in item["segmentation"]:
            if isinstance(piece, list) and len(piece) >= 6 and len(piece) % 2 == 0:
                outlines.append([parse_number(each, f"segmentation of {place}") for each in piece])
    if outlines and not item.get("bbox"):
        return polygon(label, *outlines)
    if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
        raise InputError(f"bbox of {place} must be four numbers")
    box = from_corner(*[parse_number(value, f"bbox of {place}") for value in item["bbox"]])
    attributes = item.get("attributes")  # CVAT adds these
    if isinstance(attributes, dict) and attributes.get("rotation") and not outlines:
        return rotated_box(label, box, parse_number(attributes["rotation"], f"rotation of {place}"))
    return Annotation(label, box, outlines=outlines)


def read_labelme(content: Json) -> list[ImageRecord]:
    shapes, skipped = [], []
    for shape in content["shapes"]:
        kind = shape.get("shape_type") or "polygon"
        points = [parse_number(each, "a point") for point in shape["points"] for each in point[:2]]
        label = class_name(shape["label"])
        if kind in ("point", "points", "line", "linestrip"):
            skipped.append(kind)
            continue
        annotation = _labelme_shape(label, kind, points)
        if label == "__ignore__":
            annotation = annotation._replace(label="", ignore=True, is_crowd=True)
        elif parse_flag(shape.get("difficult")):
            annotation = annotation._replace(ignore=True)
        shapes.append((shape.get("group_id"), annotation))
    name = str(content.get("imagePath") or "")
    size = parse_size(content.get("imageWidth"), content.get("imageHeight"))
    return [ImageRecord(merge_groups(shapes), name, size, skipped_shapes=skipped)]


def _labelme_shape(label: str, kind: str, points: Outline) -> Annotation:
    if len(points) < 4 or len(points) % 2:
        raise InputError(f"the {kind} {label!r} has too few points")
    if kind == "rectangle":  # its corners come in the order in which they were dragged
        return Annotation(label, bounds(points))
    if kind == "mask":
        x1, y1, x2, y2 = bounds(points)
        return Annotation(label, from_inclusive(x1, y1, x2, y2, origin=0))
    if kind == "circle":  # its points are its centre and one on its rim
        diameter = 2 * math.dist(points[:2], points[2:4])
        return ellipse(label, from_centre(points[0], points[1], diameter, diameter))
    if kind in ("polygon", "oriented_rectangle", "rotation", "quadrilateral"):
        return polygon(label, points)
    raise InputError(f"the shape_type {kind!r} is not known: draw a rectangle or a polygon")
