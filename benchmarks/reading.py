"""`hoglbp inspect` on 100,000 annotated images, as a whole process."""

import io
import json
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.timing import duration, hoglbp, print_table

_IMAGES, _BOXES = 100_000, 3
_VOC_OBJECT = (
    "<object><name>cat</name><difficult>0</difficult><bndbox><xmin>11</xmin><ymin>21</ymin>"
    "<xmax>50</xmax><ymax>80</ymax></bndbox></object>"
)


def write_set(root: Path, kind: str) -> None:
    photo = io.BytesIO()
    Image.new("RGB", (200, 100)).save(photo, "JPEG")
    for folder in "images", "labels":
        (root / folder).mkdir()
    for number in range(_IMAGES):
        (root / f"images/{number}.jpg").write_bytes(photo.getvalue())
        if kind == "YOLO":
            (root / f"labels/{number}.txt").write_text("0 0.15 0.5 0.2 0.6\n" * _BOXES)
        elif kind == "VOC":
            text = f"<annotation>{_VOC_OBJECT * _BOXES}</annotation>"
            (root / f"labels/{number}.xml").write_text(text)
    if kind == "COCO":
        size, box = {"width": 200, "height": 100}, {"category_id": 1, "bbox": [10, 20, 40, 60]}
        content = {
            "images": [{"id": n, "file_name": f"{n}.jpg"} | size for n in range(_IMAGES)],
            "annotations": [{"image_id": n // _BOXES} | box for n in range(_IMAGES * _BOXES)],
            "categories": [{"id": 1, "name": "cat"}],
        }
        (root / "labels/all.json").write_text(json.dumps(content))


def run(data: Path) -> None:
    rows = []
    for kind in "YOLO", "VOC", "COCO":
        with tempfile.TemporaryDirectory() as folder:
            write_set(Path(folder), kind)
            done = hoglbp("inspect", folder, "--json")
        listed = len(done.output.splitlines())
        rows.append([kind, f"{listed:,}", duration(done.seconds), f"{done.gigabytes:.1f} GB"])
    print_table("`hoglbp inspect --json`", ["Format", "Images listed", "Time", "Memory"], rows)
