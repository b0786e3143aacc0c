"""Five annotation formats, each read by its own conventions into 0-based pixel boxes."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text


class Mark(NamedTuple):
    label: str  # "" in a format without classes
    box: list[float]
    ignore: bool = False


@dataclass
class Entry:
    """What one annotation file says about one image."""

    source: Path
    names: list[str]  # what the image may be called, the surest first
    marks: list[Mark]
    size: tuple[float, float] | None = None  # the declared width and height
    relative: bool = False  # boxes are in shares of the image's sides

    @property
    def has_own_file(self) -> bool:
        """As in VOC and YOLO, where a file's name is its image's and says nothing of its part."""
        return self.names[0] == f"{self.source.stem}.*"


def read_xml(path: Path) -> list[Entry]:
    """Pascal VOC or dlib's imglab. Any other XML gives nothing."""
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from None
    if root.tag == "annotation":
        return [_voc(path, root)]
    return [_imglab(path, image) for image in root.iterfind("images/image")]


def _voc(path: Path, root: ElementTree.Element) -> Entry:
    """Corners are 1-based and inclusive. The file's own name outranks `<filename>`."""
    marks = []
    for item in root.iterfind("object"):
        corners = ("xmin", "ymin", "xmax", "ymax")
        box = [_number(item.findtext(f"bndbox/{name}"), path, f"<{name}>") for name in corners]
        label = (item.findtext("name") or "").strip()
        marks.append(Mark(label, _from_inclusive(box), _flag(item.findtext("difficult"))))
    size = _size(root.findtext("size/width"), root.findtext("size/height"), path)
    return Entry(path, [f"{path.stem}.*", (root.findtext("filename") or "").strip()], marks, size)


def _imglab(path: Path, image: ElementTree.Element) -> Entry:
    marks = []
    for item in image.iterfind("box"):
        box = [_number(item.get(name), path, name) for name in ("left", "top", "width", "height")]
        label = (item.findtext("label") or "").strip()
        marks.append(Mark(label, _from_extent(box), _flag(item.get("ignore"))))
    size = _size(image.get("width"), image.get("height"), path)
    return Entry(path, [image.get("file", "")], marks, size)


def read_coco(path: Path) -> list[Entry]:
    """Any other JSON gives nothing."""
    try:
        content = json.loads(read_text(path))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not (isinstance(content, dict) and {"images", "annotations"} <= set(content)):
        return []
    try:
        labels = {str(each["id"]): str(each["name"]).strip() for each in content["categories"]}
        entries = {
            str(each["id"]): Entry(
                path,
                [str(each["file_name"])],
                [],
                _size(each.get("width"), each.get("height"), path),
            )
            for each in content["images"]
        }
        for item in content["annotations"]:
            image = str(item["image_id"])
            category = str(item["category_id"])
            field = f"annotation {item.get('id', '')}"
            if image not in entries or category not in labels:
                unknown = f"category_id {category}" if image in entries else f"image_id {image}"
                raise InputError(f"{path}: {field} has {unknown}, which is not listed")
            if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
                raise InputError(f"{path}: bbox of {field} must be four numbers")
            box = _from_extent([_number(value, path, f"bbox of {field}") for value in item["bbox"]])
            ignore = _flag(item.get("iscrowd")) or _flag(item.get("ignore"))
            entries[image].marks.append(Mark(labels[category], box, ignore))
    except KeyError as error:
        raise InputError(f"{path}: the field {error} is missing") from None
    except (TypeError, AttributeError):
        raise InputError(f"{path}: images, annotations and categories must list objects") from None
    return list(entries.values())


def read_yolo(path: Path, labels: Mapping[int, str], keypoints: bool) -> Entry:
    """Lines of a class number and a centre and size, or an outline, in shares of the image."""
    marks = []
    for place, line in _lines(path):
        number, *values = (_number(word, path, place) for word in line.split())
        if len(values) < 4 or number != int(number) or (labels and number not in labels):
            raise InputError(f"{path}: {place} must be a known class number, x, y, width, height")
        if len(values) >= 6 and len(values) % 2 == 0 and max(values) < 2 and not keypoints:
            xs, ys = values[:-1:2], values[1::2]
            box = [min(xs), min(ys), max(xs), max(ys)]
        else:
            x, y, width, height = values[:4]
            box = _from_extent([x - width / 2, y - height / 2, width, height])
        if max(values[:4]) > 5:
            raise InputError(f"{path}: {place} is in pixels, but YOLO's numbers run from 0 to 1")
        marks.append(Mark(labels.get(int(number), str(int(number))), box))
    return Entry(path, [f"{path.stem}.*"], marks, relative=True)


BOX_LINE = re.compile(r'"?(.+?)"?' + r"[\s,;]+([^\s,;]+)" * 4 + r"[\s,;]*")


def read_box_lines(path: Path) -> list[Entry]:
    """Lines of `name xmin ymin xmax ymax`, 1-based and inclusive. A name may hold spaces."""
    marks = defaultdict(list)
    for place, line in _lines(path):
        fields = BOX_LINE.fullmatch(line)
        if not fields or re.search(
            r"\.[a-zA-Z]{3,4}[\s,;]+[-\d.]+$", fields[1]
        ):  # a number too many
            raise InputError(f"{path}: {place} must be name xmin ymin xmax ymax")
        name, *words = fields.groups()
        if words[0].lower() not in ("xmin", "x1"):  # a header
            named = zip(words, ("xmin", "ymin", "xmax", "ymax"), strict=True)
            box = [_number(word, path, f"{field} on {place}") for word, field in named]
            marks[name].append(Mark("", _from_inclusive(box)))
    return [
        Entry(path, [name, f"{name}.*", f"{Path(name).stem}.*"], found)
        for name, found in marks.items()
    ]


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if line.strip(" \t,;") and not line.lstrip().startswith("#"):
            yield f"line {number}", line.strip()


def _number(text: Any, path: Path, field: str) -> float:
    try:
        if math.isfinite(value := float(str(text).replace(",", "."))):
            return value
    except ValueError:
        pass
    raise InputError(
        f"{path}: {field} {'is missing' if text is None else f'is not a number: {text!r}'}"
    )


def _flag(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def _size(width: Any, height: Any, path: Path) -> tuple[float, float] | None:
    size = _number(width or 0, path, "width"), _number(height or 0, path, "height")
    return size if all(size) else None


def _from_inclusive(box: Sequence[float]) -> list[float]:
    return [box[0] - 1, box[1] - 1, box[2], box[3]]


def _from_extent(box: Sequence[float]) -> list[float]:
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]
