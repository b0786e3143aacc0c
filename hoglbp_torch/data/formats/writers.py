"""Write a model's boxes in the formats that labelling tools open, by the rules of the readers."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from hoglbp_torch.core.text import printable
from hoglbp_torch.data.dataset import Annotation, Outline
from hoglbp_torch.data.formats.records import content_of
from hoglbp_torch.data.marks import MARK_FIELD, SEAL, Kind, Mark, digest
from hoglbp_torch.data.paths import file_name

_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Found(NamedTuple):
    """The objects that a model found in one image. Each has one outline or none."""

    name: str  # what the file calls the image
    path: str  # from the file's folder, which tells the image from its namesakes
    width: int
    height: int
    objects: list[Annotation]
    scores: list[float]

    def each(self) -> Iterable[tuple[Annotation, float]]:
        return zip(self.objects, self.scores, strict=True)

    @property
    def mark(self) -> Mark:
        return Mark(Kind.MODEL_LABELLED, digest(self.path), content_of(self.objects))


def _points(outline: Outline) -> list[tuple[float, float]]:
    return list(zip(outline[::2], outline[1::2], strict=True))


def as_yolo(found: Found, numbers: Mapping[str, int]) -> str:
    """A row for each object. `numbers` gives the number of each class."""
    rows = []
    for each in found.objects:
        x1, y1, x2, y2 = each.box
        if each.outlines:
            pairs = _points(each.outlines[0])
        else:
            pairs = [((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)]
        fractions = (f"{x / found.width:.6f} {y / found.height:.6f}" for x, y in pairs)
        rows.append(f"{numbers[each.label]} {' '.join(fractions)}\n")
    return "".join(rows)


def as_voc(found: Found) -> str:
    """The corners are rounded to whole pixels, and are 1-based and inclusive."""
    found = found._replace(objects=list(map(_on_whole_pixels, found.objects)))
    root = ElementTree.Element("annotation", {MARK_FIELD: f"{found.mark} {SEAL}"})
    size = {"width": found.width, "height": found.height, "depth": 3}
    _add_elements(root, {"filename": file_name(found.name), "size": size, "segmented": 0})
    for each in found.objects:
        x1, y1, x2, y2 = each.box
        corners = {"xmin": x1 + 1, "ymin": y1 + 1, "xmax": x2, "ymax": y2}
        flags = {"pose": "Unspecified", "truncated": 0, "difficult": 0}
        element = ElementTree.SubElement(root, "object")
        _add_elements(element, {"name": each.label, **flags, "bndbox": corners})
        for outline in each.outlines:
            polygon = ElementTree.SubElement(element, "polygon")
            for x, y in _points(outline):
                _add_elements(polygon, {"pt": {"x": x, "y": y}})
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def _on_whole_pixels(annotation: Annotation) -> Annotation:
    x1, y1, x2, y2 = map(round, annotation.box)
    return annotation._replace(box=[x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)])


def _add_elements(parent: ElementTree.Element, fields: Mapping[str, object]) -> None:
    for tag, value in fields.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, dict):
            _add_elements(child, value)
        else:
            child.text = _NOT_IN_XML.sub(lambda match: printable(match[0]), str(value))


def as_labelme(found: Found) -> str:
    """LabelMe shows the flag `checked` as a box to tick.

    Each shape's description repeats the mark, for a tool that drops the fields it does not know.
    """
    mark = found.mark
    shapes: list[dict] = []
    for each, score in found.each():
        if each.outlines:
            kind, points = "polygon", _points(each.outlines[0])
        else:
            kind, points = "rectangle", _points(each.box)
        shape = {"label": each.label, "points": points, "shape_type": kind}
        description = f"score {score:.2f}, {mark}"
        shapes.append({**shape, "group_id": None, "flags": {}, "description": description})
    about = {"version": "5.5.0", MARK_FIELD: f"{mark} {SEAL}", "flags": {"checked": False}}
    image = {"imagePath": found.name, "imageData": None}
    size = {"imageHeight": found.height, "imageWidth": found.width}
    return json.dumps({**about, "shapes": shapes, **image, **size}, indent=1)


def as_coco(everything: Sequence[Found], classes: Sequence[str]) -> str:
    """Ids start at 1, because CVAT takes the class 0 for none."""
    ids = {name: number for number, name in enumerate(classes, start=1)}
    images = []
    annotations: list[dict] = []
    for image_id, found in enumerate(everything, start=1):
        image = {"id": image_id, "file_name": found.name, MARK_FIELD: str(found.mark)}
        images.append(image | {"width": found.width, "height": found.height})
        for each, score in found.each():
            links = {"image_id": image_id, "category_id": ids[each.label]}
            rest = {"iscrowd": 0, "score": score}
            annotations.append({"id": len(annotations) + 1, **links, **_coco_shape(each), **rest})
    info = {"description": "model-labelled by hoglbp-torch", MARK_FIELD: SEAL}
    categories = [{"id": ids[name], "name": name, "supercategory": ""} for name in ids]
    lists = {"categories": categories, "images": images, "annotations": annotations}
    return json.dumps({"info": info, "licenses": [], **lists})


def _coco_shape(annotation: Annotation) -> dict[str, object]:
    x1, y1, x2, y2 = annotation.box
    width, height = round(x2 - x1, 2), round(y2 - y1, 2)
    area = _area(annotation.outlines[0]) if annotation.outlines else width * height
    outlines = list(annotation.outlines)
    return {"bbox": [x1, y1, width, height], "area": round(area, 2), "segmentation": outlines}


def _area(outline: Outline) -> float:
    """The shoelace formula."""
    points = _points(outline)
    edges = zip(points, points[1:] + points[:1], strict=True)
    return abs(sum(x * v - u * y for (x, y), (u, v) in edges)) / 2
