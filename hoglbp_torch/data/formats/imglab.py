"""The XML of dlib's imglab."""

from xml.etree.ElementTree import Element

from hoglbp_torch.data.boxed import Annotation
from hoglbp_torch.data.formats.entry import Entry, declared_size, flag, from_extent, number


def read_imglab(root: Element) -> list[Entry]:
    return [
        Entry(
            [_mark(item) for item in image.iterfind("box")],
            image.get("file", ""),
            declared_size(image.get("width"), image.get("height")),
        )
        for image in root.iterfind("images/image")
    ]


def _mark(item: Element) -> Annotation:
    box = [number(item.get(name), name) for name in ("left", "top", "width", "height")]
    return Annotation(
        (item.findtext("label") or "").strip(), from_extent(box), flag(item.get("ignore"))
    )
