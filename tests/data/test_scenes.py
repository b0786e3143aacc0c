"""Each layout holds a cat at [10, 20, 50, 80] in `a`, to train on, and in `b`, to test on."""

import json

import pytest
from PIL import Image

from hoglbp_torch import InputError, read_dataset

CAT = [10, 20, 50, 80]
CATS = {"cat": "cat", "": "cat"}
YOLO = "1 0.15 0.5 0.2 0.6\n0 0.8 0.8 0.1 0.1\n"


def read_scenes(root):
    return read_dataset(root, "detector")


def voc(size=(200, 100), xmin="11.0", difficult=0):
    corners = f"<xmin>{xmin}</xmin><ymin>21</ymin><xmax>50</xmax><ymax>80</ymax>"
    part = f"<part><name>cat</name><bndbox>{corners.replace('50', '20')}</bndbox></part>"
    return (
        f"<annotation><filename>wrong.jpg</filename><size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size><object>{part}<name>cat</name>"
        f"<difficult>{difficult}</difficult><bndbox>{corners}</bndbox></object></annotation>"
    )


def coco(name, crowd=0, category=17):
    box = {
        "id": 5,
        "image_id": 903,
        "category_id": category,
        "bbox": [10, 20, 40, 60],
        "iscrowd": crowd,
    }
    return json.dumps(
        {
            "images": [{"id": 903, "file_name": name, "width": 200, "height": 100}],
            "annotations": [box, box | {"category_id": 3, "bbox": [0, 0, 9, 9], "iscrowd": 0}],
            "categories": [{"id": 3, "name": "dog"}, {"id": 17, "name": "cat"}],
        }
    )


def imglab(name, ignore=0):
    box = f"<box top='20' left='10' width='40' height='60' ignore='{ignore}'/>"
    return f"<dataset><images><image file='{name}'>{box}</image></images></dataset>"


def write(root, files, encoding="utf-8", newline="\n"):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (200, 100)).save(root / name)
        else:
            (root / name).write_text(text, encoding, newline=newline)
    return root


LAYOUTS = {
    "voc": {
        "VOC2007/JPEGImages/a.jpg": None,
        "VOC2007/JPEGImages/b.jpg": None,
        "VOC2007/SegmentationClass/a.png": None,
        "VOC2007/Annotations/a.xml": voc(),
        "VOC2007/Annotations/b.xml": voc(size=(0, 0)),
        "VOC2007/ImageSets/Main/trainval.txt": "a\n",
        "VOC2007/ImageSets/Main/test.txt": "b\n",
        "VOC2007/ImageSets/Main/cat_test.txt": "a -1\n",
    },
    "labelImg": {
        "train/a.JPG": None,
        "train/a.xml": voc(),
        "test/b.png": None,
        "test/b.xml": voc(),
    },
    "coco": {
        "train2017/a.jpg": None,
        "val2017/b.jpg": None,
        "annotations/instances_train2017.json": coco("a.jpg"),
        "annotations/instances_val2017.json": coco("b.jpg"),
    },
    "ultralytics": {
        "data.yaml": "names:\n  0: dog\n  1: cat\n",
        "images/train/a.jpg": None,
        "images/val/b.jpg": None,
        "labels/train/a.txt": YOLO,
        "labels/val/a.txt": "0 0.5 0.5 0.5 0.5",  # its image is gone
        "runs/detect/train/train_batch0.jpg": None,
        "labels/val/b.txt": "1 0.05 0.2 0.25 0.2 0.25 0.8",
    },
    "darknet": {
        "coco.names": "person\nbicycle\n",
        "dog.jpg": None,
        "obj.names": "dog\ncat\n",
        "train.txt": "data/obj/a.jpg\n",
        "valid.txt": "data/obj/b.jpg\n",
        **{
            f"obj/{name}.{kind}": text
            for name in "ab"
            for kind, text in [("jpg", None), ("txt", YOLO)]
        },
    },
    "imglab": {
        "a.jpg": None,
        "b.jpg": None,
        "training.xml": imglab("a.jpg"),
        "testing.xml": imglab("b.jpg"),
    },
    "lines": {
        "train/images/my a.jpg": None,
        "train/boxes.txt": "my a.jpg 11 21 50 80\n\n",
        "test/images/b.jpg": None,
        "test/boxes.txt": "b.jpg\t11.0\t21\t50\t80",
    },
}


@pytest.mark.parametrize(
    "style", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}, {"encoding": "utf-16"}], ids=str
)
@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_each_tools_layout_gives_the_same_boxes(tmp_path, files, style):
    dataset = read_dataset(write(tmp_path, files, **style))
    [train], [test] = (
        [each.renamed(CATS) for each in part] for part in (dataset.train, dataset.test)
    )
    assert (train.file.lower()[-5:], test.file[-5]) == ("a.jpg", "b")
    assert train.boxes == test.boxes == [CAT]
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
    [sample] = read_scenes(write(tmp_path, {"a.jpg": None, **files})).train
    sample = sample.renamed(CATS)
    assert (sample.boxes, sample.ignored) == ([], [CAT])


def test_an_empty_yolo_file_negatives_and_positives(tmp_path):
    files = {
        "images/a.jpg": None,
        "labels/a.txt": "",
        "negatives/n.jpg": None,
        "positives/p.jpg": None,
    }
    samples = read_scenes(write(tmp_path, files)).train
    assert [(sample.boxes, sample.is_crop) for sample in samples] == [([], False)] * 2 + [
        ([], True)
    ]


@pytest.mark.parametrize(
    ("orientation", "upright"), [(6, [20, 10, 80, 50]), (8, [20, 150, 80, 190])]
)
def test_boxes_follow_an_exif_rotation_that_their_size_predates(tmp_path, orientation, upright):
    exif = Image.Exif()
    exif[0x0112] = orientation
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
        read_scenes(write(tmp_path, {"a.jpg": None, **files}))
