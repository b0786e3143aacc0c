"""LabelMe's JSON, which AnyLabeling writes too."""

import math
from typing import Any

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import (
    Entry,
    bounds,
    class_name,
    declared_size,
    ellipse,
    flag,
    grouped,
    number,
    outlined,
)


def read_labelme(content: dict[str, Any]) -> list[Entry]:
    marks, skipped = [], []
    for shape in content["shapes"]:
        kind = shape.get("shape_type") or "polygon"
        points = [number(value, "a point") for point in shape["points"] for value in point[:2]]
        if mark := _mark(class_name(shape["label"]), kind, points):
            if mark.label == "__ignore__":
                mark = mark._replace(label="", ignore=True, is_crowd=True)
            mark = mark._replace(ignore=True) if flag(shape.get("difficult")) else mark
            marks.append((shape.get("group_id"), mark))
        else:
            skipped.append(kind)
    size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
    return [Entry(grouped(marks), str(content.get("imagePath") or ""), size, skipped=skipped)]


def _mark(label: str, kind: str, points: list[float]) -> Annotation | None:
    if kind in ("point", "points", "line", "linestrip"):
        return None
    if len(points) < 4 or len(points) % 2:
        raise InputError(f"the {kind} {label!r} has too few points")
    if kind == "rectangle":  # its corners come in the order that they were dragged
        return Annotation(label, bounds(points))
    if kind == "mask":  # its first and last pixels
        x1, y1, x2, y2 = bounds(points)
        return Annotation(label, [x1, y1, x2 + 1, y2 + 1])
    if kind == "circle":  # its centre, and a point on its rim
        (x, y), radius = points[:2], math.dist(points[:2], points[2:4])
        return ellipse(label, [x - radius, y - radius, x + radius, y + radius])
    if kind in ("polygon", "oriented_rectangle", "rotation", "quadrilateral"):
        return outlined(label, points)
    raise InputError(f"the shape_type {kind!r} is not known: draw a rectangle or a polygon")
