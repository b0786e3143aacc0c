"""Each format's own rules. Unless a test says otherwise, a cat is at [10, 20, 50, 80]."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools import mask as coco_masks

from hoglbp_torch import InputError, read_dataset
from hoglbp_torch.data import pairing
from tests.data.annotated import (
    CAT,
    IMAGE,
    TEXT_STYLES,
    coco,
    cvat,
    labelme,
    pascal,
    shape,
    voc,
    write,
)

ROW = "0 0.15 0.5 0.2 0.6"


def read(root, files, **style):
    return read_dataset(write(root, files, **style))


def boxes(dataset):
    return {sample.file: sample.boxes for sample in dataset.train + dataset.test}


def photos(folder, names):
    return {f"{folder}/{name}.jpg": IMAGE for name in names}


def labels(folder, names, row=ROW):
    return {f"{folder}/{name}.txt": row for name in names}


ONE_CAT = {
    "labelme dragged upward": ("a.json", labelme(shape("rectangle", [[50, 80], [10, 20]]))),
    "labelme polygon": ("a.json", labelme(shape("polygon", [[10, 20], [50, 40], [30, 80]]))),
    "labelme renamed": (
        "a.json",
        labelme(shape("rectangle", [CAT[:2], CAT[2:]]), image="C:\\x.jpg"),
    ),
    "labelme in two pieces": (
        "a.json",
        labelme(
            shape("polygon", [[10, 20], [20, 20], [20, 30]], group=1),
            shape("polygon", [[40, 70], [50, 70], [50, 80]], group=1),
            shape("point", [[3, 3]]),
        ),
    ),
    "cvat box": ("annotations.xml", cvat('<box label="cat" xtl="10" ytl="20" xbr="50" ybr="80"/>')),
    "cvat turned": (
        "annotations.xml",
        cvat('<box label="cat" xtl="0" ytl="30" xbr="60" ybr="70" rotation="90"/>'),
    ),
    "cvat ellipse": ("b.xml", cvat('<ellipse label="cat" cx="30" cy="50" rx="20" ry="30"/>')),
    "cvat polygon": ("b.xml", cvat('<polygon label="cat" points="10,20;50,40;30,80"/>')),
    "cvat mask": ("b.xml", cvat('<mask label="cat" left="10" top="20" width="40" height="60"/>')),
    "inria": ("annotations/a.txt", pascal(0, "(10, 20) - (49, 79)")),
    "penn-fudan": ("Annotation/a.txt", pascal(1, "(11, 21) - (50, 80)")),
    "opencv": ("info.dat", "a.jpg  1  10 20 40 60\n"),
    "tensorflow": (
        "labels.csv",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,10,20,50,80\n",
    ),
    "spreadsheet": (
        "labels.csv",
        "My cats\n\nImage;Cell type;X min;X max;Y min;Y max\na.jpg;cat;10,0;50;20;80\n;;;;;\n",
    ),
    "open images": ("b.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.05,0.25,0.2,0.8\n"),
    "yolo with a track": ("a.txt", f"{ROW} 7"),
    "yolo pose": ("a.txt", f"{ROW} 0.1 0.4 2 0.2 0.6 1"),
    "yolo flat pose": ("a.txt", f"{ROW} 0.1 0.4 0.2 0.4 0.1 0.7 0.2 0.7"),
    "yolo turned": ("a.txt", "0 0.15 0.2 0.25 0.5 0.15 0.8 0.05 0.5"),
}


@pytest.mark.parametrize("style", TEXT_STYLES.values(), ids=TEXT_STYLES)
@pytest.mark.parametrize(("name", "text"), ONE_CAT.values(), ids=ONE_CAT)
def test_every_shape_gives_its_bounds(tmp_path, name, text, style):
    [sample] = read(tmp_path, {"a.jpg": IMAGE, name: text}, **style).train
    assert sample.boxes == [CAT]
    # YOLO numbers its classes, and OpenCV's list has none.
    assert sample.labels == [{"a.txt": "0", "info.dat": ""}.get(name, "cat")]


def test_a_labelme_circle_is_its_centre_and_a_point_on_its_rim(tmp_path):
    files = {"a.jpg": IMAGE, "a.json": labelme(shape("circle", [[50, 50], [56, 58]]))}
    assert boxes(read(tmp_path, files)) == {"a.jpg": [[40, 40, 60, 60]]}


def test_a_null_label_is_no_name(tmp_path):
    text = labelme(shape("rectangle", [CAT[:2], CAT[2:]], label=None))
    assert read(tmp_path, {"a.jpg": IMAGE, "a.json": text}).train[0].labels == [""]


def test_cvat_tracks_annotate_frames(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="10" ytl="20" xbr="50" ybr="80"/>'
    track = f'<annotations><track label="cat">{box.format(0, 0)}{box.format(1, 1)}</track>'
    files = photos("images", ["frame_000000", "frame_000001"]) | {"a.xml": f"{track}</annotations>"}
    assert boxes(read(tmp_path, files)) == {"images/frame_000000.jpg": [CAT]}


def test_scenes_in_pos_are_not_crops(tmp_path):
    files = photos("Train/pos", "ab") | photos("Train/neg", "c")
    dataset = read(tmp_path, files | {"Train/annotations/a.txt": pascal(1, "(11, 21) - (50, 80)")})
    assert boxes(dataset) == {"Train/neg/c.jpg": [], "Train/pos/a.jpg": [CAT]}
    assert list(dataset.left_out.values()) == [["Train/pos/b.jpg"]]


def test_opencvs_list_of_background(tmp_path):
    files = photos("img", "ab") | {"info.dat": "img/a.jpg 1 10 20 40 60", "bg.txt": "img/b.jpg"}
    assert boxes(read(tmp_path, files)) == {"img/a.jpg": [CAT], "img/b.jpg": []}


def test_cocos_own_folder(tmp_path):
    captions = {"images": [], "annotations": [{"image_id": 903, "caption": "A cat."}]}
    files = photos("val2017", "a") | {
        "annotations/instances_val2017.json": coco("a.jpg"),
        "annotations/person_keypoints_val2017.json": coco("a.jpg", category=3),
        "annotations/my_captions.json": json.dumps(captions),
        "predictions.json": '[{"image_id": 903, "bbox": [1, 2, 3, 4], "score": 0.5}]',
    }
    dataset = read(tmp_path, files)
    assert [sample.labels for sample in dataset.test] == [["cat", "dog"]]
    assert sum(map(len, dataset.left_out.values())) == 3


@pytest.mark.parametrize("has_copy", [True, False])
def test_an_absolute_path_leads_to_a_copy_or_else_to_the_original(tmp_path, has_copy):
    write(tmp_path, photos("uploads", "a"))
    if has_copy:
        write(tmp_path, photos("data/images", "a"))
    [sample] = read(tmp_path / "data", {"c.json": coco(str(tmp_path / "uploads/a.jpg"))}).train
    assert sample.file == ("images/a.jpg" if has_copy else "../uploads/a.jpg")
    assert sample.path.is_file()


def test_a_label_belongs_to_the_twin_of_its_folder(tmp_path):
    files = photos("images/north", "ab") | photos("images/south", "ab")
    files |= labels("labels/north", "ab") | labels("labels/south", "a") | labels("labels/east", "b")
    dataset = read(tmp_path, files)
    assert [*boxes(dataset)] == ["images/north/a.jpg", "images/north/b.jpg", "images/south/a.jpg"]
    assert sorted(dataset.left_out.values()) == [["images/south/b.jpg"], ["labels/east/b.txt"]]


@pytest.mark.parametrize(
    "yaml",
    [
        "train: ../one/images\nval: ../two/images",
        "path: ../datasets/cats\ntrain: [one/images]\nval: two/images\ntest:",
        "train: D:\\cats\\one\\images\nval: /content/two/images/",
        "train: first.txt\nval: two/images",
    ],
)
def test_data_yaml_alone_says_what_is_used(tmp_path, yaml):
    files = {"data.yaml": f"{yaml}\nnames: [cat]", "first.txt": "./one/images/a.jpg"}
    for folder in "one", "two", "train":
        files |= photos(f"{folder}/images", "a") | labels(f"{folder}/labels", "a")
    files |= photos("runs/detect/predict", "a") | labels("runs/detect/predict/labels", "a")
    dataset = read(tmp_path, files)
    assert [(each.file, each.part) for each in dataset.train] == [("one/images/a.jpg", "train")]
    assert [(each.file, each.part) for each in dataset.test] == [("two/images/a.jpg", "validation")]
    assert sorted(dataset.left_out.values())[-2:] == [["runs"], ["train/images/a.jpg"]]


def test_data_yaml_may_be_named_and_may_lead_elsewhere(tmp_path):
    files = photos("cats/images/train", "a") | labels("cats/labels/train", "a")
    files["configs/cats.yaml"] = "path: ../cats\ntrain: images/train\nnames: [cat]"
    files["configs/dogs.yaml"] = "train: dogs\nnames: [dog]"
    [sample] = read_dataset(write(tmp_path, files) / "configs/cats.yaml").train
    assert (sample.boxes, sample.labels) == ([CAT], ["cat"])


def test_voc_lists_leave_the_rest_out_and_never_test_on_training_images(tmp_path):
    files = photos("JPEGImages", "abcd") | {f"Annotations/{name}.xml": voc() for name in "abcd"}
    files |= {"ImageSets/Main/train.txt": "a\nb\n", "ImageSets/Main/val.txt": "b\nc\n"}
    dataset = read(tmp_path, files | {"ImageSets/Segmentation/train.txt": "c\nd\n"})
    assert [sample.path.stem for sample in dataset.train] == ["a", "b"]
    assert [sample.path.stem for sample in dataset.test] == ["c"]


def test_class_folders_follow_lists_too(tmp_path):
    files = photos("images/cat", "12") | photos("images/dog", "123")
    dataset = read(tmp_path, files | {"train.txt": "cat/1\ndog/1", "test.txt": "dog/2.jpg 1"})
    assert [each.file for each in dataset.test] == ["images/dog/2.jpg"]
    assert [each.file for each in dataset.train] == ["images/cat/1.jpg", "images/dog/1.jpg"]


@pytest.mark.parametrize(("unlabelled", "used"), [(2, 22), (60, 20)])
@pytest.mark.parametrize("kind", ["yolo", "lines", "coco"])
def test_photos_that_are_not_labelled_yet_are_not_background(tmp_path, kind, unlabelled, used):
    listing = json.loads(coco("0.jpg"))
    listing["images"] = [{"id": n, "file_name": f"{n}.jpg"} for n in range(20 + unlabelled)]
    listing["annotations"] = [listing["annotations"][0] | {"image_id": n} for n in range(20)]
    files = {
        "yolo": labels("labels", range(20)) | {"data.yaml": "train: images\nnames: [cat]"},
        "lines": {"boxes.txt": "\n".join(f"{n}.jpg 11 21 50 80" for n in range(20))},
        "coco": {"c.json": json.dumps(listing)},
    }[kind]
    dataset = read(tmp_path, photos("images", range(20 + unlabelled)) | files)
    assert len(dataset.train) == used
    assert sum(map(len, dataset.left_out.values())) == 20 + unlabelled - used


def test_two_exports_that_agree_are_one(tmp_path):
    [sample] = read(tmp_path, {"a.jpg": IMAGE, "a.txt": ROW, "a.xml": voc()}).train
    assert (sample.boxes, sample.labels) == ([CAT], ["cat"])


def test_classes_that_differ_in_case_get_their_commonest_spelling(tmp_path):
    files = {"x/a.xml": voc().replace("cat", "Cat"), "x/b.xml": voc(), "x/c.xml": voc()}
    assert read(tmp_path, photos("x", "abc") | files).classes == ["cat"]


def test_side_files_that_annotate_nothing_leave_class_folders_alone(tmp_path):
    files = photos("cat", "a") | photos("dog", "b") | {"cat/a.txt": "A cat, in 2019."}
    files["dog/b.jpg.json"] = '{"title": "b.jpg", "geoData": {"latitude": 1.5}}'
    files["dog/GT.csv"] = "Filename;Width;Height;Roi.X1;Roi.Y1;ClassId\nb.jpg;200;100;5;6;1"
    assert read(tmp_path, files).classes == ["cat", "dog"]


CLASHING = json.loads(coco("a.jpg"))
CLASHING["images"].append({"id": 903, "file_name": "b.jpg"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"c.json": json.dumps(CLASHING)}, "two images have the id 903"),
        ({"x/a.xml": voc(), "x/a.txt": "0 0.5 0.5 0.1 0.1"}, "say different things about x/a.jpg"),
        ({"x/a.txt": f"{ROW} 0.83"}, "as a prediction with its confidence"),
        ({"x/a.txt": ROW, "x/b.txt": "cat 1 2 3 4"}, "b.txt: line 1 is not a number"),
        ({"x/a.txt": "Car 0.00 0 -1.58 587.01 173.33 614.12 200.12"}, "a.txt seems to annotate"),
        ({"v.json": '{"f": {"filename": "a.jpg", "regions": [{"shape_attributes": 1}]}}'}, "VIA"),
        ({"t.csv": "x/a.jpg,10,20,50,80,cat"}, "t.csv seems to annotate"),
        ({"t.csv": "image,x,y,w,h\na.jpg,1,2,3,4"}, "t.csv seems to annotate"),
        ({"t.csv": 'image,xmin,ymin,xmax,ymax\na.jpg,1,2,"1,024",4'}, "xmax in row 2 is '1,024'"),
        ({"x/a.json": labelme(shape("point", [[3, 3]]))}, "all of the kind point"),
        (labels("labels", ["a", "p", "q"]), "2 annotations in .* match no image"),
        ({"x/a.txt": ROW, "data.yaml": "train: gone\nnames: [cat]"}, "train is gone"),
        (
            {"x/a.txt": ROW, "data.yaml": "names: [cat, dog]", "x/classes.txt": "dog\ncat"},
            "number the classes differently",
        ),
    ],
)
def test_what_is_in_doubt_stops_the_run(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, photos("x", "ab") | photos("y", "c") | files)


def test_a_classifier_can_be_asked_for_whatever_lies_beside_the_photos(tmp_path):
    write(tmp_path, photos("x", "a") | photos("y", "c") | {"x/a.xml": "<annotation"})
    assert read_dataset(tmp_path, "classifier").classes == ["x", "y"]


def test_outlines_serve_the_locator(tmp_path):
    corners = [[10, 20], [50, 20], [50, 80], [10, 80]]
    write(tmp_path, {"a.jpg": IMAGE, "a.json": labelme(shape("polygon", corners))})
    [sample] = read_dataset(tmp_path, "locator").train
    assert list(Image.fromarray(sample.read_mask() > 0).getbbox()) == CAT


RING = np.zeros((100, 200), bool)
RING[20:80, 10:50] = True
RING[30:40, 15:30] = False


def runs(pixels):
    """The lengths of background and object by turns."""
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    return np.diff([0, *changes, len(pixels)]).tolist()


def coco_mask(counts, **fields):
    content = json.loads(coco("a.jpg"))
    mask = {"segmentation": {"counts": counts, "size": [100, 200]}}
    content["annotations"] = [content["annotations"][0] | mask | fields]
    return content


def painted_files():
    patch, png = RING[20:80, 10:50], io.BytesIO()
    Image.fromarray(patch.astype(np.uint8)).save(png, "PNG")
    code = {"mask": base64.b64encode(png.getvalue()).decode()}
    place = 'left="10" top="20" width="40" height="60"'
    packed = coco_masks.encode(np.asfortranarray(RING.astype(np.uint8)))["counts"].decode()
    return [
        ("a.json", labelme(shape("mask", [[10, 20], [49, 79]]) | code)),
        ("a.xml", cvat(f'<mask label="cat" {place} rle="{str(runs(patch.ravel()))[1:-1]}"/>')),
        ("c.json", json.dumps(coco_mask(runs(RING.T.ravel()), iscrowd=1))),
        ("c.json", json.dumps(coco_mask(packed, bbox=[]))),
    ]


@pytest.mark.parametrize(
    ("name", "text"), painted_files(), ids=["labelme", "cvat", "coco", "packed"]
)
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_painted_mask_is_read_to_the_pixel(tmp_path, name, text, is_turned):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if is_turned else 1
    Image.new("RGB", (200, 100)).save(write(tmp_path, {name: text}) / "a.jpg", exif=exif)
    [sample] = read_dataset(tmp_path, "locator").train
    sample = sample.from_listed(json.loads(json.dumps(sample.as_listed())) | {"root": sample.root})
    expected = np.rot90(RING, -1) if is_turned else RING
    np.testing.assert_array_equal(sample.read_mask(), expected)
    assert boxes(read_dataset(tmp_path)) == {"a.jpg": [list(Image.fromarray(expected).getbbox())]}


@pytest.mark.parametrize(
    ("fields", "is_crowd"),
    [
        ({}, True),
        ({"attributes": {"occluded": False}}, False),
        ({"attributes": {"is_crowd": 1}}, True),
    ],
)
def test_cvats_brush_is_no_crowd_but_cocos_own_is(tmp_path, fields, is_crowd):
    content = coco_mask(runs(RING.T.ravel()), iscrowd=1, **fields)
    content["annotations"].append(json.loads(coco("a.jpg"))["annotations"][1])
    [sample] = read(tmp_path, {"a.jpg": IMAGE, "c.json": json.dumps(content)}).train
    assert sample.ignored == ([CAT] if is_crowd else [])


def test_a_damaged_mask_names_its_photo(tmp_path):
    write(tmp_path, {"a.jpg": IMAGE, "c.json": json.dumps(coco_mask([5, 5]))})
    with pytest.raises(InputError, match=r"a\.jpg: an object's mask is damaged"):
        read_dataset(tmp_path, "locator").train[0].read_mask()


@pytest.mark.parametrize("folder", ["images/{}", "{}", "{}_images"])
def test_a_coco_file_belongs_to_the_folder_of_its_subset(tmp_path, folder):
    categories = {"day": 17, "day_2": 3, "Night shift": 17, "train_a": 3, "train_b": 17}
    files = {}
    for subset, category in categories.items():
        files |= photos(folder.format(subset), "a")
        files[f"annotations/instances_{subset}.json"] = coco("a.jpg", category=category)
    first_labels = {sample.file: sample.labels[0] for sample in read(tmp_path, files).train}
    names = {17: "cat", 3: "dog"}
    assert first_labels == {
        f"{folder.format(key)}/a.jpg": names[categories[key]] for key in categories
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels/d%C3%A9j%C3%A0%20vu.txt", ROW),
        ("labels/90fbb0c7__déjà vu.txt", ROW),
        ("result.json", coco("images\\1/90fbb0c7-déjà vu.jpg")),
        ("result.json", coco("/data/local-files/?d=d%C3%A9j%C3%A0%20vu.jpg")),
        ("result.json", coco("https://example.org/déjà vu.jpg?key=a/b")),
        ("license-plates.json", coco("déjà vu.jpg")),
    ],
)
def test_names_as_tools_write_them(tmp_path, name, text):
    dataset = read(tmp_path, photos("images", ["déjà vu", "other"]) | {name: text})
    assert [sample.boxes[0] for sample in dataset.train] == [CAT]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("{folder}/{stem}.txt", "2\n10 20\n50 80"),
        ("{folder}/{stem}.txt", "1.0e+01 2.0e+01 5.0e+01"),
        ("{folder}/{stem}.jpg.cat", "9 175 160 239 162"),
        ("{folder}/{stem}.json", "[[10, 20, 50, 80]]"),
        ("truth/gt_{stem}.txt", "10,20,50,20,50,80,10,80,cat"),
    ],
)
def test_files_of_unknown_numbers_never_make_folders_into_classes(tmp_path, name, text):
    files = photos("monday", "ab") | photos("tuesday", "cd")
    for folder, stem in (file.removesuffix(".jpg").split("/") for file in list(files)):
        files[name.format(folder=folder, stem=stem)] = text
    with pytest.raises(InputError, match="in a format that cannot be read"):
        read(tmp_path, files)
    assert read_dataset(tmp_path, "classifier").classes == ["monday", "tuesday"]


MANY_FOLDERS = {
    "beside": {"{}/a.jpg": IMAGE, "{}/a.txt": ROW, "{}/classes.txt": "cat"},
    "parallel": {"all/photos/{}/a.jpg": IMAGE, "all/truth/{}/a.xml": voc()},
    "by path": {"{}/images/a.jpg": IMAGE, "{}/c.json": coco("D:/old/a.jpg")},
    "by subset": {"images/{}/a.jpg": IMAGE, "annotations/instances_{}.json": coco("a.jpg")},
}


@pytest.mark.parametrize("layout", MANY_FOLDERS.values(), ids=MANY_FOLDERS)
def test_a_label_is_not_compared_with_all_of_many_namesakes(tmp_path, monkeypatch, layout):
    counts, best = [], pairing._best
    monkeypatch.setattr(
        pairing, "_best", lambda *given: counts.append(len(given[2])) or best(*given)
    )
    files = {name.format(f"s{n}"): text for n in range(12) for name, text in layout.items()}
    assert [sample.boxes[0] for sample in read(tmp_path, files).train] == [CAT] * 12
    assert max(counts) == 1
