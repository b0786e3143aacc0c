"""A reader for each annotation format but YOLO's: first JSON, then XML, then plain text and CSV."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, Self, TypeVar
from xml.etree.ElementTree import Element

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.dataset import Annotation, Outline
from hoglbp_torch.data.encoded_masks import EncodedMask
from hoglbp_torch.data.formats.records import (
    ImageRecord,
    bounds,
    class_name,
    ellipse,
    from_centre,
    from_corner,
    from_inclusive,
    merge_groups,
    numbered_lines,
    parse_flag,
    parse_number,
    parse_size,
    polygon,
    rotated_box,
)
from hoglbp_torch.data.marks import MARK_FIELD, mark_in
from hoglbp_torch.data.paths import IMAGE_SUFFIX_PATTERN, is_image
from hoglbp_torch.data.table import as_title, find_header, read_table

Json = dict[str, Any]
T = TypeVar("T")

_NAME_AND_REST = re.compile(rf'"?(.+{IMAGE_SUFFIX_PATTERN})"?(?:[\s,;]+(.*))?', re.IGNORECASE)
_NAME_AND_FOUR_WORDS = re.compile(r'"?(.+?)"?' + r"[\s,;]+([^\s,;]+)" * 4 + r"[\s,;]*")
_NUMBER_AFTER_EXTENSION = re.compile(r"\.[a-zA-Z]{3,4}[\s,;]+[-\d.]")
_POINT = r"\(\s*([^,()]+),\s*([^,()]+)\)"
_PASCAL_BOX = re.compile(rf'Bounding box for object \d+ "(.*)".*:\s*{_POINT}\s*-\s*{_POINT}')

# The titles that a CSV file's columns may have, in order of preference.
_IMAGE_TITLES = (
    *("filename", "image", "imagepath", "imagename", "imagefile", "filepath", "file", "path"),
    *("imageid", "frame", "name"),
)
_CLASS_TITLES = (
    *("class", "classname", "label", "labelname", "category", "categoryname", "name", "classid"),
)
_SUBSET_TITLES = ("split", "subset", "set", "part")
_MARK_TITLE = as_title(MARK_FIELD)
_TWO_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_CORNER_AND_SIZE = (
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("left", "top", "width", "height"),
)
_LETTER = re.compile(r"[^\W\d]")
_NOT_WORD = re.compile(r"[-+\d.,]+e[-+]?\d+|true|false", re.IGNORECASE)  # though it has letters


def read_coco(content: Json) -> list[ImageRecord]:
    labels = _by_id(content, "categories", lambda category: class_name(category["name"]))
    records = _by_id(content, "images", _coco_image)
    has_only_crowds = all(parse_flag(item.get("iscrowd")) for item in content["annotations"])
    for item in content["annotations"]:
        image, category = str(item["image_id"]), str(item["category_id"])
        place = f"annotation {item.get('id', '')}"
        if image not in records:
            raise InputError(f"{place} has image_id {image}, which is not listed")
        if category not in labels:
            raise InputError(f"{place} has category_id {category}, which is not listed")
        annotation = _coco_object(item, labels[category], place)
        is_crowd = _is_crowd(item, has_only_crowds)
        if is_crowd or parse_flag(item.get("ignore")):
            annotation = annotation._replace(ignore=True, is_crowd=is_crowd)
        records[image].annotations.append(annotation)
    return list(records.values())


def _is_crowd(item: Json, has_only_crowds: bool) -> bool:
    """COCO gave only its crowds a mask, so some tools set `iscrowd` on every mask that is painted.

    CVAT is one, and it is known by the `attributes` that it adds.
    """
    if isinstance(item.get("segmentation"), dict):
        if isinstance(attributes := item.get("attributes"), dict):
            return parse_flag(attributes.get("is_crowd") or attributes.get("iscrowd"))
        if has_only_crowds:
            return False
    return parse_flag(item.get("iscrowd"))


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
    size = parse_size(image.get("width"), image.get("height"))
    return ImageRecord([], name, size, mark=mark_in(image.get(MARK_FIELD)))


def _coco_object(item: Json, label: str, place: str) -> Annotation:
    segmentation = item.get("segmentation")
    outlines, masks = [], []
    if isinstance(segmentation, dict) and segmentation.get("counts"):
        masks.append(_coco_mask(segmentation))
    elif isinstance(segmentation, list):
        for piece in segmentation:
            if isinstance(piece, list) and len(piece) >= 6 and len(piece) % 2 == 0:
                outlines.append([parse_number(each, f"segmentation of {place}") for each in piece])
    if outlines and not item.get("bbox"):
        return polygon(label, *outlines)
    if masks and not item.get("bbox"):
        return Annotation(label, masks[0].bounds(), masks=masks)
    if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
        raise InputError(f"bbox of {place} must be four numbers")
    box = from_corner(*[parse_number(value, f"bbox of {place}") for value in item["bbox"]])
    attributes = item.get("attributes")  # CVAT adds these
    if isinstance(attributes, dict) and attributes.get("rotation") and not (outlines or masks):
        return rotated_box(label, box, parse_number(attributes["rotation"], f"rotation of {place}"))
    return Annotation(label, box, outlines=outlines, masks=masks)


def _coco_mask(segmentation: Json) -> EncodedMask:
    counts, size = segmentation["counts"], segmentation["size"]
    box = [0, 0, *(parse_number(side, "a mask's size") for side in size[::-1])]
    if len(box) != 4:
        raise InputError("a mask's size must be its height and width")
    if isinstance(counts, str):
        return EncodedMask("packed columns", counts, box)
    return EncodedMask("columns", " ".join(map(str, counts)), box)


def read_labelme(content: Json) -> list[ImageRecord]:
    objects, skipped = [], []
    for shape in content["shapes"]:
        kind = shape.get("shape_type") or "polygon"
        points = [parse_number(each, "a point") for point in shape["points"] for each in point[:2]]
        label = class_name(shape["label"])
        if kind in ("point", "points", "line", "linestrip"):
            skipped.append(kind)
            continue
        annotation = _labelme_shape(label, kind, points)
        if kind == "mask" and shape.get("mask"):
            mask = EncodedMask("png", str(shape["mask"]), annotation.box)
            annotation = annotation._replace(masks=[mask])
        if label == "__ignore__":
            annotation = annotation._replace(label="", ignore=True, is_crowd=True)
        elif parse_flag(shape.get("difficult")):
            annotation = annotation._replace(ignore=True)
        objects.append((shape.get("group_id"), annotation))
    name = str(content.get("imagePath") or "")
    size = parse_size(content.get("imageWidth"), content.get("imageHeight"))
    fields = [content.get(MARK_FIELD), *(shape.get("description") for shape in content["shapes"])]
    mark = next(filter(None, map(mark_in, fields)), None)
    # The flag is LabelMe's own, and X-AnyLabeling has a field.
    if mark and ((content.get("flags") or {}).get("checked") or content.get("checked")):
        mark = mark.as_checked()
    return [ImageRecord(merge_groups(objects), name, size, skipped_shapes=skipped, mark=mark)]


def _labelme_shape(label: str, kind: str, points: Outline) -> Annotation:
    if len(points) < 4 or len(points) % 2:
        raise InputError(f"the {kind} {label!r} has too few points")
    if kind == "rectangle":  # its corners come in the order in which they were dragged
        return Annotation(label, bounds(points))
    if kind == "mask":
        return Annotation(label, from_inclusive(bounds(points), origin=0))
    if kind == "circle":  # its points are its centre and one on its rim
        diameter = 2 * math.dist(points[:2], points[2:4])
        return ellipse(label, from_centre(points[0], points[1], diameter, diameter))
    if kind in ("polygon", "oriented_rectangle", "rotation", "quadrilateral"):
        return polygon(label, points)
    raise InputError(f"the shape_type {kind!r} is not known: draw a rectangle or a polygon")


def read_voc(root: Element) -> list[ImageRecord]:
    objects = [item for item in root.findall("object") if not parse_flag(item.findtext("deleted"))]
    size = parse_size(root.findtext("size/width"), root.findtext("size/height"))
    name = root.findtext("filename", "").strip()
    mark = mark_in(root.get(MARK_FIELD))
    if mark and parse_flag(root.get("verified")):  # labelImg's word for it
        mark = mark.as_checked()
    return [ImageRecord(list(map(_voc_object, objects)), name, size, mark=mark)]


def _voc_object(item: Element) -> Annotation:
    label = class_name(item.findtext("name"))
    rotated, corners = item.find("robndbox"), item.find("bndbox")
    outline = [value for pt in item.findall("polygon/pt") for value in _child_numbers(pt, "x", "y")]
    if rotated is not None:  # roLabelImg writes these
        *centre_and_size, radians = _child_numbers(rotated, "cx", "cy", "w", "h", "angle")
        annotation = rotated_box(label, from_centre(*centre_and_size), math.degrees(radians))
    elif corners is not None:
        box = from_inclusive(_child_numbers(corners, "xmin", "ymin", "xmax", "ymax"))
        degrees = 0.0
        for attribute in item.iter("attribute"):  # CVAT adds these
            if attribute.findtext("name") == "rotation":
                [degrees] = _child_numbers(attribute, "value")
        annotation = rotated_box(label, box, degrees)
        if outline:
            annotation = annotation._replace(outlines=[outline])
    elif outline:  # the LabelMe web tool writes these
        annotation = polygon(label, outline)
    else:
        raise InputError(f"the object {label!r} has no <bndbox>")
    is_difficult = parse_flag(item.findtext("difficult"))
    return annotation._replace(ignore=True) if is_difficult else annotation


def read_cvat(root: Element) -> list[ImageRecord]:
    """Read the images, and the video frames in which a track has a shape."""
    records = []
    for image in root.iterfind("image"):
        record = _cvat_record(image.get("name", ""), [(shape, shape) for shape in image])
        record.size = parse_size(image.get("width"), image.get("height"))
        record.subset = image.get("subset", "")
        records.append(record)

    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if not parse_flag(shape.get("outside")):
                frames[int(parse_number(shape.get("frame"), "frame"))].append((track, shape))
    return records + [_cvat_record(f"frame_{frame:06}", frames[frame]) for frame in frames]


def _cvat_record(name: str, elements: list[tuple[Element, Element]]) -> ImageRecord:
    """Each shape follows the element that has its label, which is its track or itself."""
    objects, skipped = [], []
    for owner, shape in elements:
        if annotation := _cvat_shape(class_name(owner.get("label")), shape):
            objects.append((owner.get("group_id"), annotation))
        else:
            skipped.append(shape.tag)
    return ImageRecord(merge_groups(objects), name, skipped_shapes=skipped)


def _cvat_shape(label: str, shape: Element) -> Annotation | None:
    degrees = parse_number(shape.get("rotation", 0), "rotation")
    if shape.tag == "box":
        return rotated_box(label, _attribute_numbers(shape, "xtl", "ytl", "xbr", "ybr"), degrees)
    if shape.tag == "ellipse":
        x, y, x_radius, y_radius = _attribute_numbers(shape, "cx", "cy", "rx", "ry")
        return ellipse(label, from_centre(x, y, 2 * x_radius, 2 * y_radius), degrees)
    if shape.tag == "mask":
        box, runs = _box_of(shape), shape.get("rle")
        return Annotation(label, box, masks=[EncodedMask("rows", runs, box)] if runs else [])
    if shape.tag == "polygon":
        words = shape.get("points", "").replace(";", ",").split(",")
        if len(words) < 6 or len(words) % 2:
            raise InputError("a polygon needs three or more points of x,y")
        return polygon(label, [parse_number(word, "a polygon's point") for word in words])
    return None


def read_imglab(root: Element) -> list[ImageRecord]:
    records = []
    for image in root.iterfind("images/image"):
        annotations = []
        for box in image.iterfind("box"):
            label = class_name(box.findtext("label"))
            annotations.append(Annotation(label, _box_of(box), parse_flag(box.get("ignore"))))
        size = parse_size(image.get("width"), image.get("height"))
        records.append(ImageRecord(annotations, image.get("file", ""), size))
    return records


def _box_of(element: Element) -> list[float]:
    return from_corner(*_attribute_numbers(element, "left", "top", "width", "height"))


def _attribute_numbers(element: Element, *names: str) -> list[float]:
    return [parse_number(element.get(name), f"{name} of a {element.tag}") for name in names]


def _child_numbers(element: Element, *tags: str) -> list[float]:
    return [parse_number(element.findtext(tag), f"<{tag}>") for tag in tags]


def name_and_words(line: str) -> tuple[str, list[str]]:
    """The image that starts a line, or "", and the words that follow. A name may hold spaces."""
    match = _NAME_AND_REST.fullmatch(line.strip()[:100_000])
    name, rest = match.groups(default="") if match else ("", "")
    return name, [word for word in re.split(r"[\s;]+|,\s", rest) if word]


def read_box_lines(text: str) -> list[ImageRecord]:
    """Read lines of `name xmin ymin xmax ymax`, 1-based and inclusive. A name alone has no box."""
    images: dict[str, list[Annotation]] = defaultdict(list)
    for place, line in numbered_lines(text):
        name = line.strip('",;')
        if is_image(name):
            images.setdefault(name, [])
            continue
        match = _NAME_AND_FOUR_WORDS.fullmatch(line)
        if not match or _NUMBER_AFTER_EXTENSION.search(match[1]):  # there are five numbers
            raise InputError(f"{place} must be name xmin ymin xmax ymax")
        name, *words = match.groups()
        if words[0].lower() in ("xmin", "x1"):  # the line is a header
            continue
        fields = zip(("xmin", "ymin", "xmax", "ymax"), words, strict=True)
        corners = [parse_number(word, f"{field} on {place}") for field, word in fields]
        images[name].append(Annotation("", from_inclusive(corners)))
    return [ImageRecord(annotations, name) for name, annotations in images.items()]


def read_opencv_list(text: str) -> list[ImageRecord]:
    """Read lines of a name, a count, and that many boxes of x, y, width and height."""
    records = []
    for place, line in numbered_lines(text):
        name, words = name_and_words(line)
        numbers = [parse_number(word, place) for word in words]
        if not numbers or len(numbers) != 1 + 4 * numbers[0]:
            raise InputError(f"{place} must be a name, a count, and so many of x y width height")
        boxes = [from_corner(*numbers[start : start + 4]) for start in range(1, len(numbers), 4)]
        records.append(ImageRecord([Annotation("", box) for box in boxes], name))
    return records


def read_background_list(text: str) -> list[ImageRecord]:
    """Read OpenCV's `bg.txt`, which has a line for each image that shows no object."""
    return [ImageRecord([], line.strip('"')) for _, line in numbered_lines(text)]


def read_pascal_text(text: str) -> list[ImageRecord]:
    """Read the format of INRIA and Penn-Fudan. A comment gives the top left pixel's position."""
    top_left = re.search(rf"Top left pixel co-?ordinates\s*:\s*{_POINT}", text)
    origin = parse_number(top_left[1], "the top left pixel") if top_left else 1
    annotations = []
    for place, line in numbered_lines(text):
        if line.startswith("Bounding box"):
            if not (match := _PASCAL_BOX.match(line)):
                raise InputError(f"{place} must end in (Xmin, Ymin) - (Xmax, Ymax)")
            label, *words = match.groups()
            corners = [parse_number(word, f"a corner on {place}") for word in words]
            annotations.append(Annotation(label, from_inclusive(corners, origin)))

    name = re.search(r'Image filename\s*:\s*"(.*)"', text)
    sides = re.search(r"Image size.*:\s*(\d+) x (\d+)", text)
    size = parse_size(*sides.groups()) if sides else None
    return [ImageRecord(annotations, name[1] if name else "", size)]


def find_box_header(text: str) -> tuple[str, int] | None:
    """Find a CSV header that has a column for the image and four for a box."""
    return find_header(text, lambda row: bool(_column(row, _IMAGE_TITLES) and _box_columns(row)))


class BoxColumns(NamedTuple):
    """The titles under which a CSV file has each thing. One that it lacks may be ""."""

    image: str
    subset: str
    label: str
    box: tuple[str, ...]
    width: str  # of the image
    height: str

    @classmethod
    def of(cls, rows: Iterable[dict[str, str]]) -> Self:
        """The columns of a table, as its first row with a box shows them."""
        for row in rows:
            box = _box_columns(row)
            if any(row[column] for column in box):
                break
        image, subset = _column(row, _IMAGE_TITLES), _column(row, _SUBSET_TITLES)
        label = _column(row.keys() - {image}, _CLASS_TITLES) or _word_column(row, {image, subset})
        size = ("width", "height") if box in _TWO_CORNERS else ("imagewidth", "imageheight")
        return cls(image, subset, label, box, *size)

    @property
    def has_corners(self) -> bool:
        return self.box in _TWO_CORNERS


def read_csv(text: str) -> list[ImageRecord]:
    """Read a row for each box, as Roboflow and TensorFlow's tools write them.

    Positions are pixel edges from 0, or fractions of the image if none is above 1.
    """
    header = find_box_header(text)
    rows = dict(read_table(text, *header)) if header else {}
    if not rows:
        return []
    titles = BoxColumns.of(rows.values())
    image, subset, label, columns, width, height = titles

    records: dict[str, ImageRecord] = {}
    for number, row in rows.items():
        name = row[image]
        if not name:
            raise InputError(f"row {number} names no image")
        if name not in records:
            size = parse_size(row.get(width), row.get(height))
            records[name] = ImageRecord([], name, size, row.get(subset, ""))
        records[name].mark = records[name].mark or mark_in(row.get(_MARK_TITLE))
        if any(row[column] for column in columns):  # otherwise the image shows no object
            values = [parse_number(row[key] or None, f"{key} in row {number}") for key in columns]
            box = values if titles.has_corners else from_corner(*values)
            is_crowd = parse_flag(row.get("iscrowd") or row.get("isgroupof"))
            ignore = is_crowd or parse_flag(row.get("difficult"))
            records[name].annotations.append(Annotation(row.get(label, ""), box, ignore, is_crowd))

    boxes = (each.box for record in records.values() for each in record.annotations)
    is_relative = all(max(box) <= 1.01 for box in boxes)  # rounding can pass 1 a little
    for record in records.values():
        record.is_relative = is_relative
    return list(records.values())


def _column(titles: Collection[str], options: tuple[str, ...]) -> str:
    """The first of the options that is among the titles, or ""."""
    return next((option for option in options if option in titles), "")


def _box_columns(titles: Collection[str]) -> tuple[str, ...]:
    return next((four for four in _TWO_CORNERS + _CORNER_AND_SIZE if set(four) <= set(titles)), ())


def _word_column(row: dict[str, str], known: set[str]) -> str:
    """The one other column of words, such as `cell_type`. To skip it would merge the classes."""
    lettered = [title for title in row if title not in known and _LETTER.search(row[title])]
    titles = [title for title in lettered if not _NOT_WORD.fullmatch(row[title])]
    if len(titles) > 1:
        raise InputError(f"which of {' and '.join(titles)} holds the classes? Name it class")
    return titles[0] if titles else ""
