"""Whole data sets for a detector, as each labelling tool lays them out."""

import json

import pytest
from PIL import ExifTags, Image

from hoglbp_torch import InputError, read_dataset
from hoglbp_torch.data.dataset import LISTING, Annotation, Boxed, read_listing
from tests.data.annotated import CAT, IMAGE, LAYOUTS, TEXT_STYLES, coco, imglab, voc, write

CATS = {"cat": "cat", "": "cat"}


def read_scenes(root):
    return read_dataset(root, "detector")


@pytest.mark.parametrize("style", TEXT_STYLES.values(), ids=TEXT_STYLES)
@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_each_tools_layout_gives_the_same_boxes(tmp_path, files, style):
    dataset = read_dataset(write(tmp_path, files, **style))
    [train], [test] = dataset.train, dataset.test
    assert train.file.lower().endswith("a.jpg")
    assert test.path.stem == "b"
    assert train.renamed(CATS).boxes == test.renamed(CATS).boxes == [CAT]
    assert dataset.kind == "detector"


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": voc(difficult=1)},
        {"c.json": coco("a.jpg", crowd=1)},
        {"d.xml": imglab("a.jpg", 1)},
    ],
)
def test_difficult_crowd_and_ignored_boxes_are_set_apart(tmp_path, files):
    [sample] = read_scenes(write(tmp_path, {"a.jpg": IMAGE, **files})).train
    sample = sample.renamed(CATS)
    assert (sample.boxes, sample.ignored) == ([], [CAT])


def test_an_empty_yolo_file_negatives_and_positives(tmp_path):
    files = {
        "images/a.jpg": IMAGE,
        "labels/a.txt": "",
        "negatives/n.jpg": IMAGE,
        "positives/p.jpg": IMAGE,
    }
    samples = read_scenes(write(tmp_path, files)).train
    assert [sample.boxes for sample in samples] == [[], [], []]
    assert [sample.file for sample in samples if sample.is_crop] == ["positives/p.jpg"]


def test_a_run_folders_listing_gives_the_same_data_again(tmp_path):
    dataset = read_scenes(write(tmp_path, {"a.jpg": IMAGE, "c.json": coco("a.jpg", crowd=1)}))
    dataset.save(tmp_path)
    [before], [after] = dataset.train, read_listing(tmp_path, Boxed).train
    assert sorted(after.annotations) == sorted(before.annotations)
    assert after.path == before.path


def test_an_older_listing_without_labels_opens(tmp_path):
    row = {"file": "a.jpg", "boxes": [CAT], "ignored": [[0, 0, 9, 9]]}
    (tmp_path / LISTING).write_text(json.dumps({"root": "cats", "train": [row], "test": []}))
    [sample] = read_listing(tmp_path, Boxed).train
    crowd = Annotation("", [0, 0, 9, 9], ignore=True, is_crowd=True)
    assert sample.annotations == [Annotation("", CAT), crowd]


@pytest.mark.parametrize(
    ("orientation", "upright"), [(6, [20, 10, 80, 50]), (8, [20, 150, 80, 190])]
)
def test_boxes_follow_an_exif_rotation_that_their_size_predates(tmp_path, orientation, upright):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg", exif=exif)
    for size, wanted in ((200, 100), upright), ((100, 200), CAT):
        assert read_scenes(write(tmp_path, {"a.xml": voc(size)})).train[0].boxes == [wanted]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": voc(xmin="left")}, "a.xml: <xmin> is not a number: 'left'"),
        ({"a.xml": voc(size=(400, 200))}, "400 x 200, but a.jpg is 200 x 100"),
        ({"a.xml": voc()[:-30]}, "a.xml: it is not valid XML"),
        ({"c.json": coco("a.jpg", category=4)}, "c.json: annotation 5 has category_id 4"),
        ({"c.json": coco("gone.jpg")}, "gone.jpg"),
        ({"a.txt": "0 30 50 40 60"}, "a.txt: line 1 is in pixels"),
        ({"boxes.txt": "a.jpg 1 2 3 4\na.jpg 1 nan 3 4"}, "boxes.txt: ymin on line 2"),
        ({"boxes.txt": "a.jpg 1 2 3 4 1"}, "boxes.txt: line 1 must be"),
        ({}, "neither box annotations"),
    ],
)
def test_junk_names_its_file_and_field(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_scenes(write(tmp_path, {"a.jpg": IMAGE, **files}))
