"""The known annotation formats, and how a file's format is told from its content."""

import json
import re
from xml.etree import ElementTree

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.formats import readers, yolo
from hoglbp_torch.data.formats.records import UNKNOWN, Format, ImageRecord, content_of
from hoglbp_torch.data.names import polarity_of
from hoglbp_torch.data.paths import file_name, stem_of

SUFFIXES = (
    *(".xml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv"),
    *(".txt", ".dat", ".lst", ".info", ".idl", ".odgt"),
)

VOC = Format("Pascal VOC", readers.read_voc, is_per_image=True)
CVAT = Format("CVAT", readers.read_cvat)
IMGLAB = Format("imglab", readers.read_imglab)
COCO = Format("COCO", readers.read_coco)
LABELME = Format("LabelMe", readers.read_labelme, is_per_image=True)
PASCAL_TEXT = Format("PASCAL text", readers.read_pascal_text, is_per_image=True)
CSV = Format("CSV", readers.read_csv)
BOX_LINES = Format("boxes.txt", readers.read_box_lines)
OPENCV = Format("OpenCV's list", readers.read_opencv_list)
BACKGROUND = Format("OpenCV's list", readers.read_background_list)
YOLO = Format("YOLO", is_per_image=True)  # it has no reader here: its files are read together
# These are known only so that they can be left out by name.
PREDICTIONS = Format("Predictions")
COCO_WITHOUT_OBJECTS = Format("COCO files that list no objects, such as captions")

_BY_ROOT_TAG = {"annotation": VOC, "annotations": CVAT, "dataset": IMGLAB}
_KNOWN_JSON_KEY = re.compile(r'"(images|annotations|categories|shapes|imagePath)"\s*:')
_OUR_PREDICTION = re.compile(r'\s*\{"image": .*"scores?": ')  # a line of `predict --json`
_POSITION_WORD = re.compile(
    r"(?<![a-z.])(b?box(es)?|bndbox|bounding_?box\w*|x_?min|x1|xtl|points|polygon\w*|regions?|"
    r"coordinates|rect\w*|segmentation|vertices|\w?_?cent(er|re)_?\w?|x\W{1,30}y|x\W[^a-z]{1,30}y)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(r"(?<![\w.])(-?\d+(\.\d+)?[ \t,;()\[\]\"]+){3}-?\d")
# A word that tells which tool wrote a file of an unknown format.
TOOLS_BY_KEYWORD = {
    "rectanglelabels": "Label Studio",
    "polygonlabels": "Label Studio",
    "shape_attributes": "VIA",
    "classTitle": "Supervisely",
    '"coordinates"': "Create ML",
    "boundingBox": "VoTT",
    "DontCare": "KITTI",
}
_SAMPLED_CHARACTERS, _SAMPLED_LINES = 20_000, 50  # the start of a text file tells its format


def read_records(file: str, text: str) -> tuple[Format, list[ImageRecord]]:
    """A file's format, and its records if that format has a reader."""
    if file.lower().endswith(".xml"):
        format, content = _parse_xml(text)
    elif file.lower().endswith((".json", ".jsonl", ".ndjson")):
        format, content = _parse_json(text)
    else:
        format, content = _text_format(file, text[:_SAMPLED_CHARACTERS]), text
    try:
        records = format.read(content) if format.read else []
    except KeyError as error:
        raise InputError(f"the field {error} is missing") from None
    except (TypeError, AttributeError):
        raise InputError(f"it does not have the form of {format.name}") from None
    for record in records:
        if record.mark and record.is_model_labelled:
            record.mark = record.mark.given(content_of(record.annotations))
    return format, records


def _parse_xml(text: str) -> tuple[Format, object]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        if re.search(r"<(annotations?|dataset)\b", text) or not text.strip():
            raise InputError(f"it is not valid XML: {error}") from None
        return UNKNOWN, None
    if root.tag == "annotations" and root.find("image") is None and root.find("track") is None:
        return UNKNOWN, None
    return _BY_ROOT_TAG.get(root.tag, UNKNOWN), root


def _parse_json(text: str) -> tuple[Format, object]:
    if _OUR_PREDICTION.match(text[:100_000]):
        return PREDICTIONS, None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        is_json_lines = "Extra data" in str(error)
        if _KNOWN_JSON_KEY.search(text) and not is_json_lines:
            raise InputError(f"it is not valid JSON: {error}") from None
        return UNKNOWN, None
    if {"image_id", "score"} <= _keys_of_first(content):  # COCO's results
        return PREDICTIONS, None
    if not isinstance(content, dict):
        return UNKNOWN, None
    if "shapes" in content and "imagePath" in content:
        return LABELME, content
    if "images" in content and "annotations" in content:
        keys = _keys_of_first(content["annotations"])
        is_other_task = "bbox" not in keys and ("caption" in keys or "segments_info" in keys)
        return COCO_WITHOUT_OBJECTS if is_other_task else COCO, content
    if "images" in content and "categories" in content:
        return COCO_WITHOUT_OBJECTS, None
    return UNKNOWN, None


def _keys_of_first(items: object) -> set[str]:
    """The keys of the first object in a JSON list. Anything else has none."""
    first = items[0] if isinstance(items, list) and items else None
    return set(first) if isinstance(first, dict) else set()


def _text_format(file: str, start: str) -> Format:
    if yolo.STARTS_WITH_ROW.match(start) and file.lower().endswith(".txt"):
        return YOLO
    if "PASCAL Annotation Version" in start or "Bounding box for object" in start:
        return PASCAL_TEXT
    if file_name(file).lower() == "boxes.txt":
        return BOX_LINES
    if readers.find_box_header(start):
        return CSV

    lines = map(readers.name_and_words, start.splitlines()[:_SAMPLED_LINES])
    rows = [words for name, words in lines if name]  # what follows each image's name
    if any(len(row) > 1 and row[0].isdecimal() and len(row) == 1 + 4 * int(row[0]) for row in rows):
        return OPENCV
    boxes = [list(map(int, row)) for row in rows if "".join(row).isdecimal()]
    if any(len(box) == 4 for box in boxes):
        # In a file that is not called boxes.txt, the numbers might be a corner and a size.
        are_corners = all(len(box) == 4 and box[0] < box[2] and box[1] < box[3] for box in boxes)
        return BOX_LINES if are_corners else UNKNOWN
    is_background = stem_of(file).lower() == "bg" or polarity_of(stem_of(file)) == "negative"
    return BACKGROUND if is_background and rows else UNKNOWN


def has_positions(file: str, text: str) -> bool:
    """Whether a file of an unknown format seems to give positions in an image."""
    if file.lower().endswith((".xml", "json", "jsonl", ".odgt")):
        return bool(_POSITION_WORD.search(text))
    header = text.lstrip()[:2000].partition("\n")[0]
    if file.lower().endswith((".csv", ".tsv")) and not _FOUR_NUMBERS.search(header):
        return bool(_POSITION_WORD.search(header))
    return bool(_FOUR_NUMBERS.search(text[:_SAMPLED_CHARACTERS]))
