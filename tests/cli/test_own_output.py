"""What the commands write is never taken for a user's work, and never takes its place."""

import csv
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hoglbp_torch as hl
from hoglbp_torch.data.holding_out import split
from hoglbp_torch.data.images import to_pil
from tests.data.annotated import CAT, IMAGE, coco, labelme, shape, voc, write
from tests.helpers import write_video

FORMATS = "coco", "csv", "yolo", "voc", "labelme"
ROW = "0 0.15 0.5 0.2 0.6\n"
FOUND = [60.25, 10.5, 120.75, 70.0]


class Spotter(hl.BoxModel):
    """Finds a box of each class in any image that is not black, and takes no time over it."""

    threshold = 0.5

    def __init__(self, *classes):
        super().__init__(hl.read_config("detector"), "auto")
        self.classes = list(classes or ["cat"])
        self.network = torch.nn.Identity()

    def find_objects(self, images, threshold):
        results = []
        for image in images:
            labels = torch.arange(len(self.classes) if image.any() else 0)
            boxes = torch.tensor(FOUND) + labels[:, None]
            result = hl.Detections(boxes=boxes, scores=0.9 - labels / 100, labels=labels)
            result.classes = self.classes
            results.append(result)
        return results


def scene(seed):
    """A 200 x 100 image in which `Spotter` finds something."""
    blocks = np.random.default_rng(seed).integers(1, 256, (5, 10, 3), np.uint8)
    return Image.fromarray(blocks).resize((200, 100), Image.Resampling.NEAREST)


def add_scenes(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        scene(list(name.encode())).save(root / name)
    return root


def predict(root, model=None, **options):
    results = hl.predict_files(model or Spotter(), [root], **options)
    return [result.origin | result.as_json() for result in results]


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def checked(root):
    """For each image that training would use, whether it counts as checked."""
    dataset = hl.read_dataset(root)
    return {sample.file: sample.is_checked for sample in dataset.train + dataset.test}


def users_labels(root, config):
    return [row for row in hl.inspect(root, config).rows if row.get("checked", True)]


def write_masks(root):
    add_scenes(root, "images/a.png")
    (root / "masks").mkdir()
    Image.fromarray(np.pad(np.ones((60, 40), bool), [(20, 20), (10, 150)])).save(
        root / "masks/a.png"
    )


def write_clip(root):
    write_video(root / "a.mp4", [hl.read_image(add_scenes(root, "a.png") / "a.png")] * 2)
    (root / "a.png").unlink()


def labelled(files, *scenes):
    return lambda root: add_scenes(write(root, files), *scenes)


YOLO = {"labels/a.txt": ROW, "labels/b.txt": ""}, "images/a.jpg", "images/b.jpg", "images/c.jpg"
FOLDERS = {
    "unlabelled": labelled({"a.txt": "A cat.", "x/dark.png": IMAGE}, "a.png", "x/a.png"),
    "classes": labelled({}, "cat/a.png", "cat/b.png", "dog/a.png"),
    "nameless yolo": labelled(*YOLO),
    "yolo": labelled(YOLO[0] | {"data.yaml": "train: images\nnames: [dog, cat]"}, *YOLO[1:]),
    "labelImg": labelled({"x/a.txt": ROW, "x/classes.txt": "dog\ncat"}, "x/a.jpg", "y/a.jpg"),
    "voc": labelled({"a.xml": voc()}, "a.jpg", "b.jpg", "negatives/c.jpg"),
    "labelme": labelled(
        {"a.json": labelme(shape("rectangle", [CAT[:2], CAT[2:]]))}, "a.jpg", "b.jpg"
    ),
    "coco": labelled({"annotations.json": coco("a.jpg")}, "a.jpg", "b.jpg"),
    "csv": labelled({"annotations.csv": "image,x1,y1,x2,y2\na.jpg,60,10,121,70"}, "a.jpg", "b.jpg"),
    "masks": write_masks,
    "video": write_clip,
}


def commands(root, rng):
    """Every kind of output, in places that are drawn from the user's own folders and files."""
    places = [root, root / "out", *sorted(path for path in root.iterdir() if path.is_dir())]
    for format in FORMATS:
        options = {"format": format, "out": rng.choice([root, rng.choice(places)])}
        options |= {name: rng.choice(places) for name in ("draw", "crop") if rng.random() < 0.6}
        yield lambda options=options: predict(root, **options)
    for name in "a.txt", "b.txt", "a.npy":
        out, options = rng.choice(places) / name, {"draw": rng.choice([None, *places])}
        options |= {"feature": "hog", "size": (16, 16)}
        yield lambda out=out, options=options: hl.write_features([root], out, **options)


def outcome(command):
    try:
        return command()
    except hl.InputError as error:
        return str(error).partition(" Left out")[0]


@pytest.mark.parametrize("kind", FOLDERS)
def test_any_command_run_twice_gives_the_same_and_changes_nothing_of_the_users(tmp_path, kind):
    root = tmp_path / "data"
    root.mkdir()
    FOLDERS[kind](root)
    config = "auto" if kind in ("unlabelled", "classes") else None
    own_files, own_inputs = contents(root), predict(root)
    own_labels = outcome(lambda: users_labels(root, config))
    for command in commands(root, random.Random(kind)):  # their outputs pile up
        first, files = outcome(command), contents(root)
        assert outcome(command) == first
        assert contents(root) == files
        assert files.items() >= own_files.items()
        assert outcome(lambda: users_labels(root, config)) == own_labels
        assert predict(root) == own_inputs
    assert len(contents(root)) > len(own_files)


@pytest.fixture
def photos(tmp_path):
    return add_scenes(write(tmp_path / "photos", {"dark.png": IMAGE}), "a.png", "b.png")


def label_file(photos, format):
    names = {"coco": "annotations.json", "csv": "annotations.csv", "yolo": "a.txt", "voc": "a.xml"}
    return photos / names.get(format, "a.json")


def move_a_box(photos, format):
    """Change the first box of a.png, and leave all else as it is."""
    old, new = {"yolo": ("0.45", "0.46"), "voc": (">61<", ">65<")}.get(format, ("60.25", "65"))
    path = label_file(photos, format)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))


@pytest.mark.parametrize("format", FORMATS)
def test_labels_are_scored_only_once_they_are_changed_or_confirmed(photos, format):
    predict(photos, format=format, out=photos)
    assert checked(photos) == {"a.png": False, "b.png": False}  # and dark.png is not background
    with pytest.raises(hl.InputError, match="cannot score a model"):
        hl.evaluate("face", photos)

    move_a_box(photos, format)
    assert checked(photos) == {"a.png": True, "b.png": False}
    assert [sample.file for sample in hl.read_dataset(photos).for_scoring().test] == ["a.png"]
    assert "Checked images: 1. Model-labelled and unchecked: 1." in str(hl.inspect(photos))

    assert hl.confirm(photos, "dark.png") == [f"{photos}/dark.png"]
    assert checked(photos) == {"a.png": True, "b.png": False, "dark.png": True}
    assert hl.confirm(photos) == [f"{photos}/b.png"]
    assert all(checked(photos).values())


@pytest.mark.parametrize("format", FORMATS)
def test_a_new_model_replaces_only_the_labels_that_nobody_has_touched(photos, format):
    def labels():
        return [row["labels"] for row in hl.inspect(photos).rows]

    predict(photos, format=format, out=photos)
    predict(photos, Spotter("dog", "cat"), format=format, out=photos)
    assert labels() == [["dog", "cat"], ["dog", "cat"]]
    hl.confirm(photos, [photos / "a.png"])
    if format in ("coco", "csv"):
        with pytest.raises(hl.InputError, match="never replaced"):
            predict(photos, Spotter("owl"), format=format, out=photos)
    else:
        predict(photos, Spotter("cat"), format=format, out=photos)
        assert labels() == [["dog", "cat"], ["cat"]]


def test_saving_again_confirms_nothing_but_a_tools_own_tick_does(photos):
    predict(photos, format="labelme", out=photos)
    content = json.loads((photos / "a.json").read_text())
    content["shapes"][0]["points"].reverse()
    content["shapes"][0]["description"] = "Ask Ann."
    (photos / "a.json").write_text(json.dumps(content, sort_keys=True))
    predict(photos, format="labelme", out=photos)
    assert "Ask Ann." in (photos / "a.json").read_text()
    assert not checked(photos)["a.png"]
    (photos / "a.json").write_text(json.dumps(content | {"flags": {"checked": True}}))
    assert checked(photos)["a.png"]


def test_labelme_shapes_stay_unchecked_when_a_tool_drops_the_fields_it_does_not_know(photos):
    predict(photos, format="labelme", out=photos)
    move_a_box(photos, "labelme")
    for path in photos / "a.json", photos / "b.json":
        content = json.loads(path.read_text())
        del content["made_by"]
        path.write_text(json.dumps(content))
    assert checked(photos) == {"a.png": True, "b.png": False}
    hl.confirm(photos, "b.png")
    assert checked(photos) == {"a.png": True, "b.png": True}


def test_a_table_stays_unchecked_through_a_spreadsheet(photos):
    predict(photos, Spotter("cat", "=dog"), format="csv", out=photos)
    header, *rows = csv.reader((photos / "annotations.csv").read_text("utf-8-sig").splitlines())
    rows = [[cell.removesuffix(".0").replace(".25", ",25") for cell in row] for row in rows]
    with (photos / "annotations.csv").open("w", encoding="utf-16") as file:
        csv.writer(file, delimiter=";").writerows([header, *rows[::-1]])
    assert checked(photos) == {"a.png": False, "b.png": False}
    hl.confirm(photos, "b.png")
    assert checked(photos) == {"a.png": False, "b.png": True}


def test_yolo_labels_stay_unchecked_when_they_are_moved_into_parts(photos):
    predict(photos, format="yolo", out=photos)
    for stem, part in ("a", "train"), ("dark", "train"), ("b", "test"):
        (photos / part).mkdir(exist_ok=True)
        for file in photos.glob(f"{stem}.*"):
            file.rename(photos / part / file.name)
    assert checked(photos) == {"train/a.png": False}
    hl.confirm(photos, "test")
    assert checked(photos) == {"train/a.png": False, "test/b.png": True}
    assert hl.read_dataset(photos).classes == ["cat"]


@pytest.mark.parametrize("settings", [{"test_share": 0.5}, {"folds": 2, "fold": 1}])
def test_only_checked_images_are_held_out(tmp_path, settings):
    add_scenes(tmp_path, *(f"{number}.png" for number in range(12)))
    predict(tmp_path, format="voc", out=tmp_path)
    hl.confirm(tmp_path, [f"{number}.png" for number in range(4)])
    config = hl.read_config("detector", settings)
    dataset = split(hl.read_dataset(tmp_path), config, lambda _: 0)
    assert ([each.is_checked for each in dataset.test], len(dataset.train)) == ([True, True], 10)


def test_a_models_boxes_alone_train_nothing_until_the_command_confirms_them(hoglbp, photos):
    predict(photos, format="labelme", out=photos)
    hoglbp("train", "--data", photos, fails="are model-labelled")
    hoglbp("confirm", photos, "gone.png", fails="gone.png is not an image in")
    assert hoglbp("confirm", "photos", "photos/b.png").out.split() == ["photos/b.png"]
    assert checked(photos) == {"a.png": False, "b.png": True}


def test_confirming_a_folder_does_not_overrule_the_users_background(tmp_path):
    predict(add_scenes(tmp_path, "a.png", "negatives/b.png"), format="coco", out=tmp_path)
    assert hl.confirm(tmp_path) == [f"{tmp_path}/a.png"]
    assert [len(sample.boxes) for sample in hl.read_dataset(tmp_path).train] == [1, 0]


def test_two_runs_labels_are_confirmed_only_if_they_agree(photos):
    for format in FORMATS:
        predict(photos, format=format, out=photos)
    assert hl.confirm(photos, "a.png") == [f"{photos}/a.png"]
    predict(photos, Spotter("cat", "dog"), format="labelme", out=photos)
    before = contents(photos)
    with pytest.raises(hl.InputError, match=r"say different things about b\.png"):
        hl.confirm(photos)
    assert contents(photos) == before


def test_confirmed_labels_do_not_take_the_place_of_the_users_masks(tmp_path):
    write_masks(tmp_path)
    predict(tmp_path / "images", format="labelme", out=tmp_path / "images")
    hl.confirm(tmp_path)
    assert [sample.mask for sample in hl.read_dataset(tmp_path).train] == ["masks/a.png"]


@pytest.mark.parametrize("kind", ["classes", "video"])
def test_sorted_crops_are_not_read_beside_their_sources(tmp_path, kind):
    FOLDERS[kind](tmp_path)
    first = predict(tmp_path, crop=tmp_path / "crops")
    (tmp_path / "crops/cat").rename(tmp_path / "crops/tom")
    assert predict(tmp_path) == first


def test_a_folders_videos_are_tracked_beside_its_photos(tmp_path):
    write_clip(tmp_path)
    tracked = predict(tmp_path, track=True)
    assert predict(add_scenes(tmp_path, "cover.png"), track=True) == tracked
    assert len(Spotter().predict(tmp_path, track=True)) == len(tracked) == 2


@pytest.mark.parametrize("format", ["coco", "csv"])
def test_a_file_for_all_knows_its_images_from_their_namesakes(tmp_path, format):
    predict(add_scenes(tmp_path, "a.png", "new/a.png") / "new", format=format, out=tmp_path)
    assert checked(tmp_path) == {"new/a.png": False}


def test_a_table_of_results_leaves_class_folders_as_they_were(tmp_path):
    predict(add_scenes(tmp_path, "cat/a.png", "dog/a.png"), format="csv", out=tmp_path)
    assert hl.read_dataset(tmp_path).kind == "classifier"


ODD_NAMES = (
    "a/b",
    "a_b",
    "..",
    "CON",
    "猫" * 100,
    "猫" * 100 + "!",
    "<&\"'>",
    "a\u3000b\u2028c",
    "007",
)


@pytest.mark.parametrize("format", FORMATS)
def test_odd_names_read_back(tmp_path, format):
    files = [" #1, 50%.png", "night_classes.png", "readme.png", "x/ü.tar.png"]
    predict(add_scenes(tmp_path, *files), Spotter(*ODD_NAMES), format=format, out=tmp_path)
    samples = hl.read_dataset(tmp_path).train
    read = [(each.file, each.labels, each.is_checked) for each in samples]
    assert read == [(file, list(ODD_NAMES), False) for file in files]


def test_yolo_numbers_follow_each_folders_own_list(tmp_path):
    write(tmp_path, {"x/classes.txt": "dog\ncat", "y/classes.txt": "cat\ndog"})
    predict(add_scenes(tmp_path, "x/a.png", "y/a.png", "z/a.png"), format="yolo", out=tmp_path)
    for folder in tmp_path / "x", tmp_path / "y", tmp_path / "z":  # as labelImg reads them
        number = int((folder / "a.txt").read_text().split()[0])
        assert (folder / "classes.txt").read_text().split("\n")[number] == "cat"


def test_our_list_of_names_never_renames_a_users_class(tmp_path):
    add_scenes(write(tmp_path, {"done/a.txt": ROW.replace("0", "3", 1)}), "done/a.png", "new/a.png")
    predict(tmp_path / "new", format="yolo", out=tmp_path / "new")
    assert hl.read_dataset(tmp_path).classes == ["3"]  # an unchecked label adds no class
    hl.confirm(tmp_path)
    assert hl.read_dataset(tmp_path).classes == ["3", "cat"]

    add_scenes(tmp_path, "done/b.png")
    with pytest.raises(hl.InputError, match="no names for their numbers"):
        predict(tmp_path / "done", format="yolo", out=tmp_path / "done")
    predict(tmp_path / "done", Spotter("1"), format="yolo", out=tmp_path / "done")
    assert (tmp_path / "done/classes.txt").read_text().split() == ["0", "1", "2", "3"]
    write(tmp_path, {"data.yaml": "names: [ant, bee, cow, doe]"})
    assert hl.read_dataset(tmp_path).classes == ["doe", "cat"]
    hl.confirm(tmp_path)
    assert hl.read_dataset(tmp_path).classes == ["doe", "bee", "cat"]


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.npy", "a.txt", "a.png"])
def test_a_file_that_appears_during_a_run_stays(photos, tmp_path, name):
    out = tmp_path / name

    def intrude(*_):
        out.write_text("mine")

    runs = {
        "a.json": lambda: predict(photos, format="coco", out=out, progress=intrude),
        "a.csv": lambda: predict(photos, format="csv", out=out, progress=intrude),
        "a.png": lambda: predict(add_scenes(photos, "0.png"), draw=tmp_path, progress=intrude),
    }
    with pytest.raises(hl.InputError, match="never replaced"):
        runs.get(name, lambda: hl.write_features([photos], out, progress=intrude))()
    assert out.read_text() == "mine"


def test_a_feature_files_mark_is_invisible_to_programs(photos, tmp_path):
    for name in "x.txt", "x.npy":
        hl.write_features([photos], tmp_path / name, feature="hog", size=(16, 16))
    values = [float(line) for line in (tmp_path / "x.txt").read_text().splitlines()]
    vectors = np.load(tmp_path / "x.npy", mmap_mode="r")
    np.testing.assert_array_equal(np.float32(values), vectors.ravel())
    np.save(tmp_path / "mine.npy", vectors)
    with pytest.raises(hl.InputError, match="never replaced"):
        hl.write_features([photos], tmp_path / "mine.npy")


def test_a_pattern_leaves_out_earlier_results_but_one_can_be_named(photos):
    before = predict(photos, draw=photos / "out")
    predict(photos, draw=photos, format="csv", out=photos)
    results = hl.predict_files(Spotter(), sorted(photos.iterdir()))
    assert [result.source for result in results] == [row["image"] for row in before]
    assert len(predict(photos / "out/a.png")) == 1


def test_crops_keep_subfolders_and_each_class_has_a_folder(tmp_path):
    photos = add_scenes(tmp_path / "photos", "x/a.png", "y/a.png", f"{'é' * 125}.png")
    predict(photos, Spotter(*ODD_NAMES), crop=tmp_path / "crops")
    folders = list((tmp_path / "crops").iterdir())
    assert len(folders) == len(ODD_NAMES)
    assert {"_CON", "007"} < {folder.name for folder in folders}
    crops = {path.relative_to(tmp_path / "crops/007") for path in contents(tmp_path / "crops/007")}
    assert crops == {Path("x/a-9.png"), Path("y/a-9.png"), Path(f"{'é' * 100}-9.png")}


def test_crops_are_data_once_they_are_named_and_checked_once_they_are_sorted(photos):
    crops = photos / "crops"
    predict(photos, Spotter("cat", "dog"), crop=crops)
    assert (len(predict(photos)), len(predict(crops))) == (3, 4)
    assert not any(checked(crops).values())

    shutil.move(crops / "cat/a-1.png", crops / "dog")
    hl.confirm(crops / "cat")
    unchecked = [file for file, is_checked in checked(crops).items() if not is_checked]
    assert unchecked == ["dog/a-2.png", "dog/b-2.png"]
    assert to_pil(hl.read_image(crops / "cat/b-1.png")).size == (61, 60)
