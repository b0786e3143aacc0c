"""`predict --format` and `--crop`."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from globox import AnnotationSet
from pycocotools.coco import COCO

from hoglbp_torch import confirm, inspect, load, read_image
from hoglbp_torch.data.images import to_pil
from tests.helpers import portrait

OUT = {"coco": "annotations.json", "csv": "annotations.csv", "yolo": "", "voc": "", "labelme": ""}
OTHER_READERS = {
    "coco": lambda root: AnnotationSet.from_coco(root / "annotations.json"),
    "yolo": lambda root: AnnotationSet.from_yolo_v5(
        root, image_folder=root, image_extension=".png"
    ),
    "voc": AnnotationSet.from_pascal_voc,
    "labelme": AnnotationSet.from_labelme,
}


@pytest.fixture
def photos(tmp_path):
    """With one face, two and none."""
    (tmp_path / "photos").mkdir()
    images = {"one": portrait(), "twö b": torch.cat([portrait(9), portrait(50)], 2)}
    for name, image in (images | {"none": portrait() * 0}).items():
        to_pil(image).save(tmp_path / f"photos/{name}.png")
    return tmp_path / "photos"


def write(hoglbp, format, photos, model="face", **expecting):
    out = photos / OUT[format]
    return hoglbp("predict", model, photos, "--format", format, "--out", out, **expecting)


def found(photos):
    return {Path(each.source).name: each["boxes"].numpy() for each in load("face").predict(photos)}


def assert_same(boxes, expected, tolerance):
    assert {name: len(own) for name, own in boxes.items()} == {
        "one.png": 1,
        "twö b.png": 2,
        "none.png": 0,
    }
    for name, own in boxes.items():
        difference = np.reshape(sorted(map(list, own)), (-1, 4)) - np.reshape(
            sorted(expected[name].tolist()), (-1, 4)
        )
        assert np.abs(difference).max(initial=0) <= tolerance


@pytest.mark.parametrize("format", OUT)
def test_labels_read_back_here(hoglbp, photos, format):
    write(hoglbp, format, photos)
    confirm(photos)
    dataset = inspect(photos).dataset
    scenes = [*dataset.train, *dataset.test]
    assert {name for scene in scenes for name in scene.names} == {"face"}
    boxes = {scene.file: scene.boxes for scene in scenes}
    assert_same(boxes, found(photos), 0.5 if format == "voc" else 0.011)


@pytest.mark.parametrize("format", OTHER_READERS)
def test_labels_open_in_globox(hoglbp, photos, format):
    write(hoglbp, format, photos)
    (photos / "classes.txt").unlink(missing_ok=True)  # it would take this for an image's labels
    read = OTHER_READERS[format](photos)
    boxes = {each.image_id: [box.ltrb for box in each.boxes] for each in read}
    assert_same(boxes, found(photos), 1.5 if format == "voc" else 0.011)  # it keeps VOC's 1-base


def test_coco_opens_in_its_own_tools_and_csv_in_pythons(hoglbp, photos):
    write(hoglbp, "coco", photos)
    coco = COCO(photos / "annotations.json")
    assert len(coco.getAnnIds(catIds=coco.getCatIds(catNms=["face"]))) == 3

    write(hoglbp, "csv", photos)
    boxes = {}
    for row in csv.DictReader((photos / "annotations.csv").read_text("utf-8-sig").splitlines()):
        corners = [float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax") if row[key]]
        boxes.setdefault(row["filename"], []).extend([corners] if corners else [])
    assert_same(boxes, found(photos), 0.011)


@pytest.mark.parametrize("name", ["one.txt", "one.xml", "one.json"])
def test_a_corrected_file_stays_and_the_rest_are_written(hoglbp, photos, name):
    (photos / name).write_text("corrected")
    format = {".txt": "yolo", ".xml": "voc", ".json": "labelme"}[Path(name).suffix]
    assert name in write(hoglbp, format, photos).err
    assert (photos / name).read_text() == "corrected"
    assert (photos / name.replace("one", "none")).exists()


@pytest.mark.parametrize("format", ["coco", "csv"])
def test_a_file_for_all_is_never_replaced(hoglbp, photos, format):
    (photos / OUT[format]).write_text("corrected")
    assert not write(hoglbp, format, photos, fails="never replaced").out
    assert (photos / OUT[format]).read_text() == "corrected"


def test_yolo_rows_use_the_numbers_of_the_project(hoglbp, photos):
    Path("set/labels").mkdir(parents=True)
    photos.rename("set/images")
    command = "predict", "face", "set/images", "--format", "yolo", "--out", "set/labels"
    Path("set/data.yaml").write_text("train: images\nnames: [hand, foot]")
    hoglbp(*command, fails="does not list the class face")
    Path("set/data.yaml").write_text("train: images\nnames: [hand, foot, face]")
    hoglbp(*command)
    assert Path("set/labels/one.txt").read_text().startswith("2 ")


def test_two_images_cannot_share_a_label_file(hoglbp, photos):
    to_pil(portrait()).save(photos / "one.jpg")
    write(hoglbp, "voc", photos, fails="would share")


def test_names_stay_text_in_a_spreadsheet(hoglbp, stripes):
    (stripes / "fence").rename(stripes / "=1+1")
    (stripes / "=1+1/1.png").rename("@sum.png")
    hoglbp("train", "--data", stripes, "--positive", "=1+1", "--out", "run")
    hoglbp("predict", "run", "./@sum.png", "--format", "csv", "--out", "out.csv")
    [row] = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert (row["filename"], row["class"]) == ("'@sum.png", "'=1+1")
    hoglbp("predict", "run", stripes, "--format", "yolo", "--out", "x", fails="give --format csv")


def test_crops_are_the_boxes_pixels_and_replace_nothing(hoglbp, photos):
    Path("crops/face").mkdir(parents=True)
    Path("crops/face/one-1.png").write_text("mine")
    for _ in range(2):
        hoglbp("predict", "face", photos, "--crop", "crops")
    assert Path("crops/face/one-1.png").read_text() == "mine"
    assert len([*Path("crops/face").iterdir()]) == 4
    x1, y1, x2, y2 = found(photos)["one.png"][0].round().astype(int)
    assert read_image("crops/face/one-1-2.png").equal(portrait()[:, y1:y2, x1:x2])
