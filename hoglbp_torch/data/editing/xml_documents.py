"""Pascal VOC's, CVAT's and imglab's files, for editing. An entry is an object's element."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.editing.document import (
    CHECKED,
    Document,
    Entry,
    Subject,
    as_corner_and_size,
    as_inclusive,
    rounded,
    spliced,
)
from hoglbp_torch.data.formats.readers import read_cvat, read_imglab, read_voc
from hoglbp_torch.data.formats.records import ImageRecord, class_name
from hoglbp_torch.data.marks import MARK_FIELD
from hoglbp_torch.data.paths import file_name

# All that comes before the root element, such as a style sheet. The parser would drop it.
_PROLOG = re.compile(r"(\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*", re.DOTALL)
_ENCODING = re.compile(r"""encoding\s*=\s*["'][^"']*["']""")


def _parsed(text: str) -> Element:
    builder = ElementTree.TreeBuilder(insert_comments=True, insert_pis=True)
    return ElementTree.fromstring(text.lstrip(), ElementTree.XMLParser(target=builder))


def _written(element: Element) -> str:
    return ElementTree.tostring(element, "unicode").strip()


def _set_text(parent: Element, path: str, value: object) -> None:
    for tag in path.split("/"):
        child = parent.find(tag)
        parent = SubElement(parent, tag) if child is None else child
    parent.text = str(value)


def _with_texts(entry: Entry, texts: dict[str, object]) -> Entry:
    element = _parsed(entry)
    for path, value in texts.items():
        _set_text(element, path, value)
    return _written(element)


def _with_attributes(entry: Entry, names: Sequence[str], values: Sequence[object]) -> Entry:
    element = _parsed(entry)
    element.attrib.update(zip(names, map(str, values), strict=True))
    return _written(element)


class _XmlDocument(Document):
    """Each image has an element, and some of its children are the objects."""

    object_tags: ClassVar[tuple[str, ...]]

    def __init__(self, text: str) -> None:
        prolog = _PROLOG.match(text)
        self.prolog = _ENCODING.sub('encoding="utf-8"', prolog[0] if prolog else "", count=1)
        self.root = _parsed(text)

    @abstractmethod
    def _find(self, subject: Subject) -> Element | None:
        """The image's element, if the file has one."""

    @abstractmethod
    def _new_image(self, subject: Subject) -> Element: ...

    @abstractmethod
    def _add(self, image: Element) -> None: ...

    @abstractmethod
    def _read(self, image: Element) -> ImageRecord: ...

    def _image_for(self, subject: Subject) -> Element:
        image = self._find(subject)
        return self._new_image(subject) if image is None else image

    def _children(self, image: Element, entries: Sequence[Entry]) -> list[Element]:
        return spliced(image, lambda child: child.tag in self.object_tags, map(_parsed, entries))

    def lists(self, subject: Subject) -> bool:
        return self._find(subject) is not None

    def entries(self, subject: Subject) -> list[Entry]:
        children = self._image_for(subject)
        return [_written(child) for child in children if child.tag in self.object_tags]

    def record(self, subject: Subject, entries: Sequence[Entry]) -> ImageRecord:
        image = self._image_for(subject)
        copy = Element(image.tag, image.attrib)
        copy.extend(self._children(image, entries))
        return self._read(copy)

    def replace(self, subject: Subject, entries: Sequence[Entry]) -> None:
        image = self._find(subject)
        if image is None:
            image = self._new_image(subject)
            self._add(image)
        image[:] = self._children(image, entries)

    def text(self) -> str:
        ElementTree.indent(self.root)
        return f"{self.prolog}{_written(self.root)}\n"


class VocDocument(_XmlDocument):
    object_tags = ("object",)

    def __init__(self, text: str) -> None:
        super().__init__(text or "<annotation/>")

    def _find(self, subject: Subject) -> Element | None:
        return self.root if len(self.root) else None

    def _new_image(self, subject: Subject) -> Element:
        image = Element("annotation", {MARK_FIELD: CHECKED})
        _set_text(image, "filename", file_name(subject.name))
        for side, length in ("width", subject.width), ("height", subject.height), ("depth", 3):
            _set_text(image, f"size/{side}", length)
        return image

    def _add(self, image: Element) -> None:
        self.root = image

    def _read(self, image: Element) -> ImageRecord:
        return read_voc(image)[0]

    def new_entry(self, subject: Subject) -> Entry:
        fields = {"name": "", "pose": "Unspecified", "truncated": 0, "difficult": 0}
        return _with_texts("<object/>", fields)

    def renamed(self, entry: Entry, label: str) -> Entry:
        return _with_texts(entry, {"name": label})

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        paths = (f"bndbox/{tag}" for tag in ("xmin", "ymin", "xmax", "ymax"))
        moved = _parsed(_with_texts(entry, dict(zip(paths, as_inclusive(box), strict=True))))
        if moved.find("robndbox") is not None:
            raise InputError("a rotated box cannot be moved here: delete it, and draw another")
        return _written(moved)


class CvatDocument(_XmlDocument):
    object_tags = ("box", "ellipse", "polygon", "mask")

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if self.root.find("track") is not None:
            raise InputError("it holds a video's tracks: export it as CVAT for images")

    def _find(self, subject: Subject) -> Element | None:
        images = self.root.iterfind("image")
        return next((image for image in images if image.get("name") == subject.name), None)

    def _new_image(self, subject: Subject) -> Element:
        ids = (image.get("id", "") for image in self.root.iterfind("image"))
        number = max((int(each) for each in ids if each.isdecimal()), default=-1) + 1
        size = {"width": str(subject.width), "height": str(subject.height)}
        return Element("image", {"id": str(number), "name": subject.name, **size})

    def _add(self, image: Element) -> None:
        self.root.append(image)

    def _read(self, image: Element) -> ImageRecord:
        root = Element("annotations")
        root.append(image)
        return read_cvat(root)[0]

    def classes(self) -> list[str]:
        return [class_name(name.text) for name in self.root.iterfind("meta//labels/label/name")]

    def new_entry(self, subject: Subject) -> Entry:
        return '<box occluded="0" z_order="0"/>'

    def renamed(self, entry: Entry, label: str) -> Entry:
        labels = self.root.find("meta//labels")
        if labels is not None and label not in (each.findtext("name") for each in labels):
            _set_text(SubElement(labels, "label"), "name", label)
        return _with_attributes(entry, ["label"], [label])

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        return _with_attributes(entry, ["xtl", "ytl", "xbr", "ybr"], rounded(box))


class ImglabDocument(_XmlDocument):
    object_tags = ("box",)

    def _find(self, subject: Subject) -> Element | None:
        images = self.root.iterfind("images/image")
        return next((image for image in images if image.get("file") == subject.name), None)

    def _new_image(self, subject: Subject) -> Element:
        return Element("image", {"file": subject.name})

    def _add(self, image: Element) -> None:
        self.root.findall("images")[-1].append(image)

    def _read(self, image: Element) -> ImageRecord:
        root = Element("dataset")
        SubElement(root, "images").append(image)
        return read_imglab(root)[0]

    def new_entry(self, subject: Subject) -> Entry:
        return "<box/>"

    def renamed(self, entry: Entry, label: str) -> Entry:
        return _with_texts(entry, {"label": label}) if label else entry

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        values = as_corner_and_size(rounded(box, digits=0))
        return _with_attributes(entry, ["left", "top", "width", "height"], values)
