"""Write boxes in the formats that labelling tools open, by the same rules as the readers."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from hoglbp_torch.core.text import printable


class Found(NamedTuple):
    """The boxes that a model found in one image, which is called `name` in the file."""

    name: str
    width: int
    height: int
    boxes: list[list[float]]
    labels: list[str]
    scores: list[float]

    def each(self) -> Iterable[tuple[list[float], str, float]]:
        """Each object's box, label and score."""
        return zip(self.boxes, self.labels, self.scores, strict=True)


def as_yolo(found: Found, numbers: dict[str, int]) -> str:
    """A row for each box. `numbers` gives the number of each class."""
    rows = []
    for (x1, y1, x2, y2), label, _ in found.each():
        x, width = (x1 + x2) / 2 / found.width, (x2 - x1) / found.width
        y, height = (y1 + y2) / 2 / found.height, (y2 - y1) / found.height
        rows.append(f"{numbers[label]} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n")
    return "".join(rows)


def as_voc(found: Found) -> str:
    """The corners are rounded to whole pixels, and are 1-based and inclusive."""
    root = ElementTree.Element("annotation")
    size = {"width": found.width, "height": found.height, "depth": 3}
    _add_elements(root, {"filename": found.name.rpartition("/")[2], "size": size, "segmented": 0})
    for box, label, _ in found.each():
        x1, y1, x2, y2 = map(round, box)
        corners = {"xmin": x1 + 1, "ymin": y1 + 1, "xmax": max(x2, x1 + 1), "ymax": max(y2, y1 + 1)}
        flags = {"pose": "Unspecified", "truncated": 0, "difficult": 0}
        _add_elements(root, {"object": {"name": label, **flags, "bndbox": corners}})
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def _add_elements(parent: ElementTree.Element, fields: Mapping[str, object]) -> None:
    for tag, value in fields.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, dict):
            _add_elements(child, value)
        else:
            child.text = printable(value)


def as_labelme(found: Found) -> str:
    shapes: list[dict] = []
    for box, label, score in found.each():
        shape = {"label": label, "points": [box[:2], box[2:]], "shape_type": "rectangle"}
        description = f"model-labelled, score {score:.2f}"
        shapes.append({**shape, "group_id": None, "flags": {}, "description": description})
    image = {"imagePath": found.name, "imageData": None}
    size = {"imageHeight": found.height, "imageWidth": found.width}
    return json.dumps({"version": "5.5.0", "flags": {}, "shapes": shapes} | image | size, indent=1)


def as_coco(everything: Sequence[Found], classes: Sequence[str]) -> str:
    ids = {name: number for number, name in enumerate(classes, start=1)}
    images = []
    annotations: list[dict] = []
    for image_id, found in enumerate(everything, start=1):
        size = {"width": found.width, "height": found.height}
        images.append({"id": image_id, "file_name": found.name, **size})
        for (x1, y1, x2, y2), label, score in found.each():
            width, height = round(x2 - x1, 2), round(y2 - y1, 2)
            links = {"id": len(annotations) + 1, "image_id": image_id, "category_id": ids[label]}
            shape = {"bbox": [x1, y1, width, height], "area": round(width * height, 2)}
            annotations.append({**links, **shape, "iscrowd": 0, "segmentation": [], "score": score})
    about = {"info": {"description": "model-labelled by hoglbp-torch"}, "licenses": []}
    categories = [{"id": ids[name], "name": name, "supercategory": ""} for name in ids]
    lists = {"categories": categories, "images": images, "annotations": annotations}
    return json.dumps({**about, **lists})
