"""Small annotated data sets. Unless a test says otherwise, a 200 x 100 image has a cat at CAT."""

import json

from PIL import Image

CAT = [10, 20, 50, 80]
IMAGE = None  # stands for a blank image among the texts of files
_YOLO_ROWS = "1 0.15 0.5 0.2 0.6\n0 0.8 0.8 0.1 0.1\n"

TEXT_STYLES = {
    "utf-8": {},
    "windows": {"encoding": "utf-8-sig", "newline": "\r\n"},
    "utf-16": {"encoding": "utf-16"},
}


def write(root, files, encoding="utf-8", newline="\n"):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is IMAGE:
            Image.new("RGB", (200, 100)).save(root / name)
        else:
            (root / name).write_text(text, encoding, newline=newline)
    return root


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


def shape(kind, points, label="cat", group=None):
    return {"label": label, "shape_type": kind, "points": points, "group_id": group}


def labelme(*shapes, image="a.jpg"):
    return json.dumps({"shapes": shapes, "imagePath": image, "imageWidth": 200, "imageHeight": 100})


def cvat(shapes):
    image = f'<image name="a.jpg" width="200" height="100">{shapes}</image>'
    return f"<annotations><version>1.1</version>{image}</annotations>"


def pascal(origin, corners):
    return (
        f"# PASCAL Annotation Version 1.00\n# Top left pixel co-ordinates : ({origin}, {origin})\n"
        "Image size (X x Y x C) : 200 x 100 x 3\n"
        f'Bounding box for object 1 "cat" (Xmin, Ymin) - (Xmax, Ymax) : {corners}\n'
    )


# Each tool's layout, with `a` to train on and `b` to test on.
LAYOUTS = {
    "voc": {
        "VOC2007/JPEGImages/a.jpg": IMAGE,
        "VOC2007/JPEGImages/b.jpg": IMAGE,
        "VOC2007/SegmentationClass/a.png": IMAGE,
        "VOC2007/Annotations/a.xml": voc(),
        "VOC2007/Annotations/b.xml": voc(size=(0, 0)),
        "VOC2007/ImageSets/Main/trainval.txt": "a\n",
        "VOC2007/ImageSets/Main/test.txt": "b\n",
        "VOC2007/ImageSets/Main/cat_test.txt": "a -1\n",
    },
    "labelImg": {
        "train/a.JPG": IMAGE,
        "train/a.xml": voc(),
        "test/b.png": IMAGE,
        "test/b.xml": voc(),
    },
    "coco": {
        "train2017/a.jpg": IMAGE,
        "val2017/b.jpg": IMAGE,
        "annotations/instances_train2017.json": coco("a.jpg"),
        "annotations/instances_val2017.json": coco("b.jpg"),
    },
    "ultralytics": {
        "data.yaml": "names:\n  0: dog\n  1: cat\n",
        "images/train/a.jpg": IMAGE,
        "images/val/b.jpg": IMAGE,
        "labels/train/a.txt": _YOLO_ROWS,
        "labels/val/a.txt": "0 0.5 0.5 0.5 0.5",  # its image is gone
        "runs/detect/train/train_batch0.jpg": IMAGE,
        "labels/val/b.txt": "1 0.05 0.2 0.25 0.2 0.25 0.8",
    },
    "darknet": {
        "coco.names": "person\nbicycle\n",
        "dog.jpg": IMAGE,
        "obj.names": "dog\ncat\n",
        "train.txt": "data/obj/a.jpg\n",
        "valid.txt": "data/obj/b.jpg\n",
        "obj/a.jpg": IMAGE,
        "obj/a.txt": _YOLO_ROWS,
        "obj/b.jpg": IMAGE,
        "obj/b.txt": _YOLO_ROWS,
    },
    "imglab": {
        "a.jpg": IMAGE,
        "b.jpg": IMAGE,
        "training.xml": imglab("a.jpg"),
        "testing.xml": imglab("b.jpg"),
    },
    "lines": {
        "train/images/my a.jpg": IMAGE,
        "train/boxes.txt": "my a.jpg 11 21 50 80\n\n",
        "test/images/b.jpg": IMAGE,
        "test/boxes.txt": "b.jpg\t11.0\t21\t50\t80",
    },
}
