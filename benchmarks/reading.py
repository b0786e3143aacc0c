"""Time `hoglbp inspect` on 100,000 annotated images, as a whole process."""

import io
import json
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.timing import duration, hoglbp, print_table

_IMAGES = 100_000
_BOXES = 3  # in each image
_VOC_OBJECT = (
    "<object><name>cat</name><difficult>0</difficult><bndbox><xmin>11</xmin><ymin>21</ymin>"
    "<xmax>50</xmax><ymax>80</ymax></bndbox></object>"
)


def run(data: Path) -> None:
    rows = []
    for name, write_labels in ("YOLO", _write_yolo), ("VOC", _write_voc), ("COCO", _write_coco):
        with tempfile.TemporaryDirectory() as root:
            for folder, write in ("images", _write_images), ("labels", write_labels):
                Path(root, folder).mkdir()
                write(Path(root, folder))
            done = hoglbp("inspect", root, "--json")
        listed = len(done.output.splitlines())
        rows.append([name, f"{listed:,}", duration(done.seconds), f"{done.gigabytes:.1f} GB"])
    print_table("`hoglbp inspect --json`", ["Format", "Images listed", "Time", "Memory"], rows)


def _write_images(folder: Path) -> None:
    photo = io.BytesIO()
    Image.new("RGB", (200, 100)).save(photo, "JPEG")
    for number in range(_IMAGES):
        (folder / f"{number}.jpg").write_bytes(photo.getvalue())


def _write_yolo(folder: Path) -> None:
    for number in range(_IMAGES):
        (folder / f"{number}.txt").write_text("0 0.15 0.5 0.2 0.6\n" * _BOXES)


def _write_voc(folder: Path) -> None:
    for number in range(_IMAGES):
        (folder / f"{number}.xml").write_text(f"<annotation>{_VOC_OBJECT * _BOXES}</annotation>")


def _write_coco(folder: Path) -> None:
    images, annotations = [], []
    for number in range(_IMAGES):
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 200, "height": 100})
        annotations += [{"image_id": number, "category_id": 1, "bbox": [10, 20, 40, 60]}] * _BOXES
    categories = [{"id": 1, "name": "cat"}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "all.json").write_text(json.dumps(content))
