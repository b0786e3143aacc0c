"""Tell a file's format by its contents."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple
from xml.etree import ElementTree

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.formats import lines, rows, voc, yolo
from hoglbp_torch.data.formats.coco import read_coco
from hoglbp_torch.data.formats.cvat import read_cvat
from hoglbp_torch.data.formats.entry import Entry
from hoglbp_torch.data.formats.imglab import read_imglab
from hoglbp_torch.data.formats.labelme import read_labelme
from hoglbp_torch.data.tree import file_name, stem_of

SUFFIXES = (
    *(".xml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv"),
    *(".txt", ".dat", ".lst", ".info", ".idl", ".odgt"),
)


class Format(NamedTuple):
    name: str
    read: Callable[[Any], list[Entry]] | None = None  # None for what is known, and is not the truth
    by_stem: bool = False  # a file for each image, which has the image's name


VOC = Format("Pascal VOC", voc.read_voc, by_stem=True)
PASCAL = Format("PASCAL text", voc.read_pascal_text, by_stem=True)
YOLO = Format("YOLO", by_stem=True)  # its files are read together
COCO = Format("COCO", read_coco)
LABELME = Format("LabelMe", read_labelme)
CVAT = Format("CVAT", read_cvat)
IMGLAB = Format("imglab", read_imglab)
CSV = Format("CSV", rows.read_rows)
BOX_LINES = Format("boxes.txt", lines.read_box_lines)
OPENCV = Format("OpenCV's list", lines.read_opencv_list)
BACKGROUND = Format("OpenCV's list", lines.read_background_list)
PREDICTIONS = Format("Predictions")
NO_OBJECTS = Format("COCO files that list no objects, such as captions")

_XML = {"annotation": VOC, "annotations": CVAT, "dataset": IMGLAB}
_JSON_KEYS = re.compile(r'"(images|annotations|categories|shapes|imagePath)"\s*:')
_PLACE_WORDS = re.compile(
    r"(?<![a-z.])(b?box(es)?|bndbox|bounding_?box\w*|x_?min|x1|xtl|points|polygon\w*|regions?|"
    r"coordinates|rect\w*|segmentation|vertices|\w?_?cent(er|re)_?\w?|x\W{1,30}y|x\W[^a-z]{1,30}y)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(r"(?<![\w.])(-?\d+(\.\d+)?[ \t,;()\[\]\"]+){3}-?\d")
_OTHER_TOOLS = {
    "rectanglelabels": "Label Studio",
    "polygonlabels": "Label Studio",
    "shape_attributes": "VIA",
    "classTitle": "Supervisely",
    '"coordinates"': "Create ML",
    "boundingBox": "VoTT",
    "DontCare": "KITTI",
}


def identify(file: str, text: str) -> tuple[Format | None, Any]:
    """A file's format, if it is a known one, and its content as that format's reader takes it."""
    suffix = file.rpartition(".")[2].lower()
    if suffix == "xml":
        return _identify_xml(text)
    if "json" in suffix:
        return _identify_json(text)
    return _identify_text(file, text), text


def _identify_xml(text: str) -> tuple[Format | None, Any]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        if re.search(r"<(annotations?|dataset)\b", text) or not text.strip():
            raise InputError(f"it is not valid XML: {error}") from None
        return None, None
    if root.tag == "annotations" and root.find("image") is root.find("track") is None:
        return None, None
    return _XML.get(root.tag), root


def _identify_json(text: str) -> tuple[Format | None, Any]:
    if re.match(r'\s*\{"image": .*"scores?": ', text[:100_000]):  # from `predict --json`
        return PREDICTIONS, None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        if _JSON_KEYS.search(text) and "Extra data" not in str(error):
            raise InputError(f"it is not valid JSON: {error}") from None
        return None, None
    first = content[0] if isinstance(content, list) and content else None
    if isinstance(first, dict) and {"image_id", "score"} <= set(first):
        return PREDICTIONS, None
    if not isinstance(content, dict):
        return None, None
    if "shapes" in content and "imagePath" in content:
        return LABELME, content
    if "images" in content and ("annotations" in content or "categories" in content):
        items = content.get("annotations", [{"caption": ""}])
        keys = items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}
        is_other = ("caption" in keys or "segments_info" in keys) and "bbox" not in keys
        return NO_OBJECTS if is_other else COCO, content
    return None, None


def _identify_text(file: str, text: str) -> Format | None:
    start = text[:20_000]
    if yolo.STARTS_WITH_ROW.match(start) and file.lower().endswith(".txt"):
        return YOLO
    if "PASCAL Annotation Version" in start or "Bounding box for object" in start:
        return PASCAL
    if file_name(file).lower() == "boxes.txt":
        return BOX_LINES
    if rows.find_box_header(start):
        return CSV
    some = [line for line in start.splitlines()[:50] if line.strip()]
    if any(map(lines.is_opencv_line, some)):
        return OPENCV
    listed = [lines.name_and_words(line) for line in some]
    if any(len(words) == 4 and all(map(str.isdecimal, words)) for _, words in listed):
        boxes = [[*map(int, words)] for _, words in listed if "".join(words).isdecimal()]
        # Under another name than boxes.txt, the numbers might be a corner and a size.
        are_corners = all(len(b) == 4 and b[0] < b[2] and b[1] < b[3] for b in boxes)
        return BOX_LINES if are_corners else None
    is_background = stem_of(file).lower() == "bg" or names.sign_of(stem_of(file)) is False
    return BACKGROUND if is_background and any(name for name, _ in listed) else None


def gives_places(file: str, text: str) -> bool:
    """Whether a file of no known format seems to say where things are in an image."""
    if file.lower().endswith((".xml", "json", "jsonl", ".odgt")):
        return bool(_PLACE_WORDS.search(text[:1_000_000]))
    header = text.lstrip()[:2000].partition("\n")[0]
    if file.lower().endswith((".csv", ".tsv")) and not _FOUR_NUMBERS.search(header):
        return bool(_PLACE_WORDS.search(header))
    return bool(_FOUR_NUMBERS.search(text[:20_000]))


def likely_tool(text: str) -> str | None:
    return next((tool for sign, tool in _OTHER_TOOLS.items() if sign in text), None)
