"""LabelMe's and COCO's files, for editing. An entry is an object's JSON."""

import json
from collections.abc import Sequence
from itertools import count

from hoglbp_torch.data.editing.document import (
    CHECKED,
    Document,
    Entry,
    Subject,
    as_corner_and_size,
    rounded,
    spliced,
)
from hoglbp_torch.data.formats.readers import Json, read_coco, read_labelme
from hoglbp_torch.data.formats.records import ImageRecord, class_name
from hoglbp_torch.data.marks import MARK_FIELD


def _with(entry: Entry, **fields: object) -> Entry:
    return json.dumps(json.loads(entry) | fields)


class LabelMeDocument(Document):
    def __init__(self, text: str) -> None:
        self.content: Json = json.loads(text) if text else {}

    def _content_for(self, subject: Subject) -> Json:
        return self.content or {
            "version": "5.5.0",
            MARK_FIELD: CHECKED,
            "flags": {},
            "shapes": [],
            "imagePath": subject.name,
            "imageData": None,
            "imageHeight": subject.height,
            "imageWidth": subject.width,
        }

    def lists(self, subject: Subject) -> bool:
        return bool(self.content)

    def entries(self, subject: Subject) -> list[Entry]:
        return [json.dumps(shape) for shape in self._content_for(subject)["shapes"]]

    def record(self, subject: Subject, entries: Sequence[Entry]) -> ImageRecord:
        shapes = [json.loads(entry) for entry in entries]
        return read_labelme(self._content_for(subject) | {"shapes": shapes})[0]

    def new_entry(self, subject: Subject) -> Entry:
        shape: Json = {"label": "", "points": [], "group_id": None, "description": ""}
        return json.dumps(shape | {"shape_type": "rectangle", "flags": {}})

    def renamed(self, entry: Entry, label: str) -> Entry:
        return _with(entry, label=label)

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        x1, y1, x2, y2 = rounded(box)
        if len(json.loads(entry)["points"]) == 4:  # as X-AnyLabeling writes a rectangle
            return _with(entry, points=[[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
        return _with(entry, points=[[x1, y1], [x2, y2]])

    def replace(self, subject: Subject, entries: Sequence[Entry]) -> None:
        shapes = [json.loads(entry) for entry in entries]
        self.content = self._content_for(subject) | {"shapes": shapes}

    def text(self) -> str:
        return json.dumps(self.content, indent=2, ensure_ascii=False)


class CocoDocument(Document):
    def __init__(self, text: str) -> None:
        self.content: Json = json.loads(text)
        self._images = {str(image["file_name"]): image for image in self.content["images"]}

    def _image_for(self, subject: Subject) -> Json:
        if subject.name in self._images:
            return self._images[subject.name]
        image = {"id": _next_id(self.content["images"]), "file_name": subject.name}
        return image | {"width": subject.width, "height": subject.height, MARK_FIELD: CHECKED}

    def lists(self, subject: Subject) -> bool:
        return subject.name in self._images

    def classes(self) -> list[str]:
        """Roboflow lists the classes' parent among them."""
        categories = self.content["categories"]
        parents = {
            each.get("supercategory")
            for each in categories
            if each.get("supercategory") != each["name"]
        }
        return [class_name(each["name"]) for each in categories if each["name"] not in parents]

    def entries(self, subject: Subject) -> list[Entry]:
        image_id = str(self._image_for(subject)["id"])
        objects = self.content["annotations"]
        return [json.dumps(each) for each in objects if str(each["image_id"]) == image_id]

    def record(self, subject: Subject, entries: Sequence[Entry]) -> ImageRecord:
        image = self._image_for(subject)
        objects = [json.loads(entry) | {"image_id": image["id"]} for entry in entries]
        return read_coco(self.content | {"images": [image], "annotations": objects})[0]

    def new_entry(self, subject: Subject) -> Entry:
        return json.dumps({"id": None, "image_id": None, "iscrowd": 0, "segmentation": []})

    def renamed(self, entry: Entry, label: str) -> Entry:
        categories = self.content["categories"]
        ids = {class_name(each["name"]): each["id"] for each in categories}
        if label not in ids:
            ids[label] = _next_id(categories)
            categories.append({"id": ids[label], "name": label, "supercategory": ""})
        return _with(entry, category_id=ids[label])

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        bbox = rounded(as_corner_and_size(box))
        return _with(entry, bbox=bbox, area=round(bbox[2] * bbox[3], 2))

    def replace(self, subject: Subject, entries: Sequence[Entry]) -> None:
        image = self._image_for(subject)
        if subject.name not in self._images:
            self._images[subject.name] = image
            self.content["images"].append(image)

        def is_own(item: Json) -> bool:
            return str(item["image_id"]) == str(image["id"])

        old = self.content["annotations"]
        new = [json.loads(entry) | {"image_id": image["id"]} for entry in entries]
        others = [each for each in old if not is_own(each)]
        # An object that comes back by undo may find its id taken.
        taken = {None, *(each.get("id") for each in others)}
        free_ids = count(_next_id(others + new))
        for each in new:
            if each.get("id") in taken:
                each["id"] = next(free_ids)
            taken.add(each["id"])
        self.content["annotations"] = spliced(old, is_own, new)

    def text(self) -> str:
        return json.dumps(self.content, ensure_ascii=False)  # indenting takes ten times as long


def _next_id(items: list[Json]) -> int:
    ids = (str(item.get("id")) for item in items)
    return max((int(each) for each in ids if each.isdecimal()), default=0) + 1
