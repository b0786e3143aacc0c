"""What is read, what is left out, and what is kept out of a test."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.data.annotated import CAT, LAYOUTS, write
from tests.helpers import write_bins, write_images


def json_lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_it_lists_parts_boxes_and_what_is_left_out(hoglbp, tmp_path):
    data = write(tmp_path / "cats", LAYOUTS["ultralytics"])
    rows = json_lines(hoglbp("inspect", data, "--json"))
    assert [(Path(row["image"]).name, row["part"]) for row in rows] == [
        ("a.jpg", "train"),
        ("b.jpg", "val"),
    ]
    assert (rows[1]["boxes"], rows[1]["labels"]) == ([CAT], ["cat"])
    text = hoglbp("inspect", data, "--draw", "cats/drawn").out
    assert all(part in text for part in ("from YOLO", "40 x 60", "labels/val/a.txt"))
    assert Image.open("cats/drawn/b.png").getpixel((10, 50)) != (0, 0, 0)
    assert json_lines(hoglbp("inspect", data, "--json")) == rows


def test_class_folders_and_masks(hoglbp, stripes, tmp_path):
    first = json_lines(hoglbp("inspect", stripes, "--json"))[0]
    assert first == {"image": str(stripes / "fence/1.png"), "part": None, "label": "fence"}
    first = json_lines(hoglbp("inspect", write_bins(tmp_path / "bins"), "--json"))[0]
    assert first["boxes"] == [[150, 75, 250, 225]]


@pytest.mark.parametrize(
    ("name", "counts"),
    [("blood", (205, 87, 72)), ("chess", (202, 58, 29)), ("faces", (8688, 0, 130))],
)
def test_the_public_sets(hoglbp, data, name, counts):
    parts = [row["part"] for row in json_lines(hoglbp("inspect", data / name, "--json"))]
    assert tuple(map(parts.count, ("train", "val", "test"))) == counts


def test_our_own_output_is_never_a_class(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 10, "--out", stripes / "run")
    hoglbp("predict", stripes / "run", stripes / "fence", "--draw", stripes / "out")
    hoglbp("evaluate", stripes / "run", "--draw", stripes / "fence/charts")
    assert len(json_lines(hoglbp("inspect", stripes, "--json"))) == 20


def test_training_images_are_left_out_of_every_test(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 10, "--out", "run")
    shutil.copy("run/model.safetensors", "bare.safetensors")
    for file in stripes.glob("*/*.png"):
        copy = Path("again", file.parent.name, f"{file.stem}.jpg")
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.open(file).convert("RGB").save(copy, quality=95)
    outcome = hoglbp("evaluate", "bare.safetensors", "--data", "again", "--json")
    assert json_lines(outcome)[0]["count"] == 4
    assert "trained on (16)" in outcome.err
    everything = hoglbp("evaluate", "run", "--data", "again", "--json", "--include-seen")
    assert json_lines(everything)[0]["count"] == 20


def test_a_test_part_loses_its_copies_of_training_images(hoglbp, tmp_path):
    write_bins(tmp_path / "bins/train")
    write_bins(tmp_path / "bins/test")
    assert "trained on (6)" in hoglbp("train", "--data", "bins", "--out", "run").err
    assert "count" not in json.loads(Path("run/metrics.json").read_text())
    hoglbp("evaluate", "run", "--data", "bins", fails="trained on every one")


@pytest.mark.parametrize(
    ("folders", "label"),
    [("positive|negative", "positive"), ("Training images (Pos)|Training images (Neg)", "human")],
)
def test_only_folders_named_for_both_part_and_polarity_are_called_human(
    hoglbp, tmp_path, folders, label
):
    yes, no = (tmp_path / "d" / name for name in folders.split("|"))
    write_images(yes, 6)
    write_images(no, 6, upright=False)
    hoglbp("train", "--data", "d", "--hidden", 10, "--out", "run")
    assert json_lines(hoglbp("predict", "run", yes / "1.png", "--json"))[0]["label"] == label


def test_a_bare_evaluate_takes_the_last_run_wherever_it_is(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 10)
    hoglbp("train", "--data", stripes, "--hidden", 10, "--out", "mine")
    assert "mine" in hoglbp("evaluate").err


def test_a_drawing_replaces_only_that_of_the_same_photo(hoglbp, stripes):
    for folder in "fence", "no-fence", "fence":
        hoglbp("predict", "face", stripes / folder / "1.png", "--draw", "out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["1-2.png", "1.png"]


def test_photos_without_labels_get_advice_on_labelling(hoglbp):
    write_images(Path("loose/photos"), 2)
    for options in ["loose/photos"], ["loose"], ["loose", "--config", "detector"]:
        hoglbp("train", "--data", *options, fails="draw boxes on about twenty objects")
    hoglbp("train", "--data", "loose", "--config", "barrel", fails="outline the object")
    assert "sort them into a folder for each" in hoglbp("inspect", "loose").out
