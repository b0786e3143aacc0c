"""One photo's result as plain JSON values: its table, its boxes, and the model's pictures."""

import base64
import io
import math
from typing import NamedTuple

from PIL import Image
from torch import Tensor

from hoglbp_torch.data.images import to_pil
from hoglbp_torch.features.resize import resize
from hoglbp_torch.page.serving import Json
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.cases import find_misnamed
from hoglbp_torch.task.model import Explanation, Model
from hoglbp_torch.task.report import Judgement
from hoglbp_torch.task.result import Objects, Result

_PHOTO_SIDE, _EXPLAINED_SIDE = 2400, 1000  # the most pixels that are worth showing


class _ShownBox(NamedTuple):
    corners: list[float]
    name: str
    tag: str
    cells: dict[str, str]  # its row of the table, by column
    colour: str | None = None  # of its class
    centroid: list[float] | None = None
    state: str | None = None  # if it was judged

    @property
    def is_mistake(self) -> bool:
        return self.state not in (None, "right", "ignored")


def shown_result(result: Result, judgement: Judgement | None) -> Json:
    """Any boxes are in the order of the table's rows, with the mistakes first."""
    headline, table = result.as_table()
    shown: Json = {"headline": headline, "table": table}
    if judgement is not None:
        shown["judgement"] = {"summary": judgement.summary, "is_right": judgement.is_right}
    if result.objects is None:
        return shown

    boxes = _found_boxes(result.objects, table)
    if judgement is not None:
        boxes = _judged_boxes(boxes, judgement, find_misnamed(result.objects, judgement))
    header = list(dict.fromkeys(title for box in boxes for title in box.cells))
    header.sort(key=lambda title: title == "Judged")
    boxes.sort(key=lambda box: not box.is_mistake)
    rows = [[box.cells.get(title, "") for title in header] for box in boxes]
    shown["table"] = [header, *rows] if rows else []
    shown["boxes"] = [box._asdict() | {"is_mistake": box.is_mistake} for box in boxes]
    return shown


def _found_boxes(objects: Objects, table: list[list[str]]) -> list[_ShownBox]:
    corners, figures, centroids = objects["boxes"].tolist(), objects.figures, objects.centroids
    boxes = []
    for row, label in enumerate(objects.labels):
        name = str(objects.classes[label])
        cells = dict(zip(table[0], table[row + 1], strict=True))
        tag, colour = f"{name} {figures[row]}", drawing.class_colour(label)
        boxes.append(_ShownBox(corners[row], name, tag, cells, colour, centroids[row]))
    return boxes


def _judged_boxes(
    found: list[_ShownBox], judgement: Judgement, misnamed: dict[int, int]
) -> list[_ShownBox]:
    """The boxes that were found, with their states, and then the objects that were missed."""
    boxes = []
    for row, (box, state) in enumerate(zip(found, judgement.states, strict=True)):
        judged, tag = state, box.tag
        if row in misnamed:
            _, truth = judgement.missed[misnamed[row]]
            judged += f": it is {truth}"
        if row in judgement.corrections:
            judged += f": it is {judgement.corrections[row]}"
            tag += f", not {judgement.corrections[row]}"
        boxes.append(box._replace(state=state, tag=tag, cells=box.cells | {"Judged": judged}))

    called = {missed_row: found[row].name for row, missed_row in misnamed.items()}
    for row, (corners, name) in enumerate(judgement.missed):
        judged = f"missed: called {called[row]}" if row in called else "missed"
        cells = {"Box": str([round(each) for each in corners]), "Class": name, "Judged": judged}
        boxes.append(_ShownBox(corners, name, f"missed {name}", cells, state="missed"))
    return boxes


def shown_pictures(model: Model, image: Tensor, result: Result) -> Json:
    """The pictures are the same at any threshold."""
    if result.objects is None:
        return {"groups": _as_groups(model.explain(image, result))}
    photo = _shrunk(image, _PHOTO_SIDE)
    explained = _shrunk(photo, _EXPLAINED_SIDE) if model.can_explain_shrunk else image
    # The page draws the boxes itself, so that it can zoom.
    explanation = model.explain(explained, result.above(math.inf))
    explanation.pop("Boxes", None)
    height, width = image.shape[1:]
    return {
        "photo": {"url": _as_data_url(to_pil(photo)), "width": width, "height": height},
        "groups": _as_groups(explanation),
    }


def _shrunk(image: Tensor, side: int) -> Tensor:
    zoom = min(side / max(image.shape[1:]), 1)
    height, width = (max(round(length * zoom), 1) for length in image.shape[1:])
    return resize(image, (height, width))


def _as_groups(explanation: Explanation) -> list[Json]:
    groups = []
    for title, pictures in explanation.items():
        listed = [{"caption": text, "url": _as_data_url(each)} for text, each in pictures.items()]
        groups.append({"title": title, "pictures": listed})
    return groups


def as_jpeg(picture: Image.Image) -> bytes:
    """JPEG is many times quicker to write than PNG."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue()


def _as_data_url(picture: Image.Image) -> str:
    picture.thumbnail((_PHOTO_SIDE, _PHOTO_SIDE), Image.Resampling.BILINEAR)
    return "data:image/jpeg;base64," + base64.b64encode(as_jpeg(picture)).decode()
