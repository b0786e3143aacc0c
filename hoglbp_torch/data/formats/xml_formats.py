"""The XML formats: Pascal VOC's, CVAT's, and that of dlib's imglab."""

import math
from collections import defaultdict
from xml.etree.ElementTree import Element

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.records import (
    ImageRecord,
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


def read_voc(root: Element) -> list[ImageRecord]:
    objects = [item for item in root.findall("object") if not parse_flag(item.findtext("deleted"))]
    record = ImageRecord(list(map(_voc_object, objects)), root.findtext("filename", "").strip())
    size = root.find("size")
    if size is not None:
        record.size = parse_size(size.findtext("width"), size.findtext("height"))
    return [record]


def _voc_object(item: Element) -> Annotation:
    label = class_name(item.findtext("name"))
    rotated, corners = item.find("robndbox"), item.find("bndbox")
    if rotated is not None:  # roLabelImg writes these
        *centre_and_size, radians = _child_numbers(rotated, "cx", "cy", "w", "h", "angle")
        annotation = rotated_box(label, from_centre(*centre_and_size), math.degrees(radians))
    elif corners is not None:
        box = from_inclusive(*_child_numbers(corners, "xmin", "ymin", "xmax", "ymax"))
        degrees = 0.0
        for attribute in item.iter("attribute"):  # CVAT adds these
            if attribute.findtext("name") == "rotation":
                [degrees] = _child_numbers(attribute, "value")
        annotation = rotated_box(label, box, degrees)
    elif item.find("polygon/pt") is not None:  # the LabelMe web tool writes these
        points = [_child_numbers(point, "x", "y") for point in item.findall("polygon/pt")]
        annotation = polygon(label, [value for point in points for value in point])
    else:
        raise InputError(f"the object {label!r} has no <bndbox>")
    if parse_flag(item.findtext("difficult")):
        return annotation._replace(ignore=True)
    return annotation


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


def _cvat_record(name: str, shapes: list[tuple[Element, Element]]) -> ImageRecord:
    """Each shape follows the element that has its label, which is its track or itself."""
    objects, skipped = [], []
    for owner, shape in shapes:
        annotation = _cvat_shape(class_name(owner.get("label")), shape)
        if annotation is None:
            skipped.append(shape.tag)
        else:
            objects.append((owner.get("group_id"), annotation))
    return ImageRecord(merge_groups(objects), name, skipped_shapes=skipped)


def _cvat_shape(label: str, shape: Element) -> Annotation | None:
    degrees = parse_number(shape.get("rotation", 0), "rotation")
    if shape.tag == "box":
        return rotated_box(label, _attribute_numbers(shape, "xtl", "ytl", "xbr", "ybr"), degrees)
    if shape.tag == "ellipse":
        x, y, x_radius, y_radius = _attribute_numbers(shape, "cx", "cy", "rx", "ry")
        return ellipse(label, from_centre(x, y, 2 * x_radius, 2 * y_radius), degrees)
    if shape.tag == "mask":
        return Annotation(label, _box_of(shape))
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
