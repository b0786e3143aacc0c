"""Boxes as the files that labelling tools open. Each follows the rules of its reader here."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from hoglbp_torch.core.text import printable


class Found(NamedTuple):
    """The boxes in one image, which is called `name` in the file."""

    name: str
    width: int
    height: int
    boxes: list[list[float]]
    labels: list[str]
    scores: list[float]

    def each(self) -> Iterable[tuple[list[float], str, float]]:
        return zip(self.boxes, self.labels, self.scores, strict=True)


def as_yolo(found: Found, numbers: dict[str, int]) -> str:
    rows = []
    for (x1, y1, x2, y2), label, _ in found.each():
        across, down = ((x1 + x2) / 2, x2 - x1), ((y1 + y2) / 2, y2 - y1)
        shares = (
            f"{x / found.width:.6f} {y / found.height:.6f}"
            for x, y in zip(across, down, strict=True)
        )
        rows.append(f"{numbers[label]} {' '.join(shares)}\n")
    return "".join(rows)


def as_voc(found: Found) -> str:
    """Its corners are whole pixels."""
    root = ElementTree.Element("annotation")
    size = {"width": found.width, "height": found.height, "depth": 3}
    _add(root, {"filename": found.name.rpartition("/")[2], "size": size, "segmented": 0})
    for corners, label, _ in found.each():
        x1, y1, x2, y2 = map(round, corners)
        bounds = {"xmin": x1 + 1, "ymin": y1 + 1, "xmax": max(x2, x1 + 1), "ymax": max(y2, y1 + 1)}
        flags = {"pose": "Unspecified", "truncated": 0, "difficult": 0}
        _add(root, {"object": {"name": label, **flags, "bndbox": bounds}})
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def _add(parent: ElementTree.Element, fields: dict[str, Any]) -> None:
    for tag, value in fields.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, dict):
            _add(child, value)
        else:
            child.text = printable(value)


def as_labelme(found: Found) -> str:
    shapes: list[dict] = [
        {
            **{"label": label, "points": [corners[:2], corners[2:]], "shape_type": "rectangle"},
            **{"group_id": None, "flags": {}, "description": f"model-labelled, score {score:.2f}"},
        }
        for corners, label, score in found.each()
    ]
    image = {"imagePath": found.name, "imageData": None}
    size = {"imageHeight": found.height, "imageWidth": found.width}
    return json.dumps({"version": "5.5.0", "flags": {}, "shapes": shapes} | image | size, indent=1)


def as_coco(everything: Sequence[Found], classes: Sequence[str]) -> str:
    numbers = {name: number for number, name in enumerate(classes, start=1)}
    images: list[dict] = []
    annotations: list[dict] = []
    for number, found in enumerate(everything, start=1):
        images.append(
            {"id": number, "file_name": found.name, "width": found.width, "height": found.height}
        )
        for (x1, y1, x2, y2), label, score in found.each():
            width, height = round(x2 - x1, 2), round(y2 - y1, 2)
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": numbers[label]}
            place = {"bbox": [x1, y1, width, height], "area": round(width * height, 2)}
            annotations.append(ids | place | {"iscrowd": 0, "segmentation": [], "score": score})
    return json.dumps(
        {
            "info": {"description": "model-labelled by hoglbp-torch"},
            "licenses": [],
            "categories": [
                {"id": k, "name": name, "supercategory": ""} for name, k in numbers.items()
            ],
            "images": images,
            "annotations": annotations,
        }
    )
