"""Train, score and use detectors from the command line."""

import json
from collections import Counter
from pathlib import Path

import pytest
from PIL.PngImagePlugin import PngImageFile
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hoglbp_torch import load, read_image
from hoglbp_torch.data.images import to_pil
from tests.helpers import figure_scene, shape_scene


def test_from_annotations_to_drawn_boxes(hoglbp):
    Path("data/images").mkdir(parents=True)
    lines = ["0.png 30 30 31 31"]
    for seed in range(12):
        image, boxes = figure_scene(seed, heights=(80, 120))
        to_pil(image).save(f"data/images/{seed}.png")
        lines += [f"{seed}.png {x1 + 1} {y1 + 1} {x2} {y2}" for x1, y1, x2, y2 in boxes]
    Path("data/boxes.txt").write_text("\n".join(lines))

    options = "--split", "ordered", "--no-mirror", "--config", "template"
    said = hoglbp("train", "--data", "data", *options, "--out", "run").err
    assert "tiny (1): images/0.png" in said
    assert {"templates", "precision-recall", "miss-rate"} <= {
        file.stem for file in Path("run/plots").iterdir()
    }
    figures = json.loads(hoglbp("evaluate", "run", "--json").out)
    assert (figures["count"], figures["average_precision"]) == (2, 1)

    def predict(*options):
        return json.loads(hoglbp("predict", "run", "data/images/11.png", "--json", *options).out)

    assert len(predict("--draw", "drawn")["boxes"]) == 2 < len(predict("--threshold", 0)["scores"])
    assert predict("--smallest", 190) == {
        "image": "data/images/11.png",
        "boxes": [],
        "scores": [],
        "labels": [],
    }
    assert Path("drawn/11.png").exists()


@pytest.fixture
def shapes(hoglbp):
    """YOLO's layout. One class has a single box, and none in the test part."""
    Path("shapes").mkdir()
    Path("shapes/classes.txt").write_text("ring\ncross\nspeck")
    for part, seeds in ("train", range(10)), ("test", range(10, 14)):
        Path("shapes", part).mkdir()
        for seed in seeds:
            image, boxes = shape_scene(seed, ["ring", "cross"])
            to_pil(image).save(f"shapes/{part}/{seed}.png")
            if seed == 0:
                boxes.append([0, 0, 30, 30])
            rows = [
                f"{label} {(x1 + x2) / 400} {(y1 + y2) / 320} {(x2 - x1) / 200} {(y2 - y1) / 160}"
                for label, (x1, y1, x2, y2) in enumerate(boxes)
            ]
            Path(f"shapes/{part}/{seed}.txt").write_text("\n".join(rows))
    return "shapes"


def test_all_classes_are_learnt_scored_and_named(hoglbp, shapes):
    trained = hoglbp("train", "--data", shapes, "--effort", 0.5, "--out", "run")
    assert "detector config" in trained.err
    assert "speck (1)" in trained.err
    assert "no test boxes" in trained.out
    figures = json.loads(hoglbp("evaluate", "run", "--json").out)
    assert figures["classes"] == {"cross": 1, "ring": 1, "speck": None}
    assert figures["counts"]["ring"] == {"true": 4, "found": 4, "right": 4}
    assert 0.5 < figures["coco_average_precision"] < figures["average_precision"] == 1

    one = json.loads(hoglbp("evaluate", "run", "--json", "--class", "Ring", "--threshold", 1).out)
    assert one["counts"] == {"ring": {"true": 4, "found": 0, "right": 0}}
    hoglbp("evaluate", "run", "--class", "square", fails="but not square")
    line = json.loads(hoglbp("predict", "run", "shapes/test/10.png", "--json").out)
    from_left_to_right = sorted(zip(line["boxes"], line["labels"], strict=True))
    assert [name for _, name in from_left_to_right] == ["ring", "cross"]

    events = EventAccumulator("run", {"images": 0}).Reload()
    losses = events.Scalars("train/score_loss")
    assert losses[-1].value < losses[0].value
    assert len(events.Images("training-scenes")) == 4


@pytest.mark.parametrize("chosen", [["cross"], ["cross", "ring"]])
def test_class_takes_one_or_several(hoglbp, shapes, chosen):
    hoglbp("train", "--config", "template", "--data", shapes, "--class", *chosen, "--out", "run")
    for other_data in [], ["--data", shapes]:
        figures = json.loads(hoglbp("evaluate", "run", "--json", *other_data).out)
        assert figures["classes"] == dict.fromkeys(chosen, 1)
    hoglbp("train", "--data", shapes, "--class", "square", fails="some of cross, ring, speck")


def test_training_that_diverges_saves_nothing(hoglbp, shapes):
    hoglbp("train", "--data", shapes, "--set", "network.learning_rate=1e4", fails="diverged")
    assert not list(Path("runs").glob("*"))


def test_training_decodes_a_small_set_once_and_its_test_part_twice(hoglbp, shapes, monkeypatch):
    opened = Counter()
    decode = PngImageFile.load

    def counted_load(picture):
        if picture.tile:  # its pixels have not been decoded yet
            opened[picture.size] += 1
        return decode(picture)

    for file in Path("shapes/test").glob("*.png"):  # so that its size tells a test image
        to_pil(read_image(file)[:, :, 1:]).save(file)
    monkeypatch.setattr(PngImageFile, "load", counted_load)
    monkeypatch.setattr("hoglbp_torch.detect.detector_scoring._plots", lambda *_: {})
    hoglbp("train", "--data", shapes, "--set", "network.steps=4", "--out", "run")
    assert (opened[200, 160], opened[199, 160]) == (10, 2 * 4)
    assert "[template]" not in Path("run/config.toml").read_text()


def test_a_damaged_test_image_stops_the_run_before_training(hoglbp, shapes):
    file = Path("shapes/test/12.png")
    file.write_bytes(file.read_bytes()[:5000])
    assert "Training on" not in hoglbp("train", "--data", shapes, fails="12.png").err


def test_a_copy_of_a_training_image_is_left_out_of_the_test(hoglbp, shapes):
    for suffix in ".png", ".txt":
        Path(f"shapes/test/copy{suffix}").write_bytes(Path(f"shapes/train/3{suffix}").read_bytes())
    said = hoglbp("train", "--config", "template", "--data", shapes, "--class", "ring")
    assert "images that were trained on (1): test/copy.png" in said.err
    assert "in 4 images" in said.out


def test_crops_take_the_name_of_the_only_class_in_the_test_part(hoglbp):
    for folder in "train/positives", "train/negatives", "test/images":
        Path("data", folder).mkdir(parents=True)
    for seed in range(10):
        image, [corners] = figure_scene(seed, heights=(80 + 4 * seed,))
        to_pil(image).crop(corners).save(f"data/train/positives/{seed}.png")
        to_pil(figure_scene(20 + seed, heights=())[0]).save(f"data/train/negatives/{seed}.png")

    def add_test_scene(seed, label):
        image, [[x1, y1, x2, y2]] = figure_scene(seed)
        to_pil(image).save(f"data/test/images/{seed}.png")
        shape = {"label": label, "shape_type": "rectangle", "points": [[x1, y1], [x2, y2]]}
        labelme = {"imagePath": f"{seed}.png", "shapes": [shape]}
        Path(f"data/test/images/{seed}.json").write_text(json.dumps(labelme))

    add_test_scene(100, "figure")
    add_test_scene(101, "figure")
    train = "train", "--config", "template", "--data", "data"
    assert "not scored" not in hoglbp(*train, "--out", "run").err
    assert load("run").classes == ["figure"]
    assert json.loads(Path("run/metrics.json").read_text())["classes"] == {"figure": 1}

    add_test_scene(102, "other")
    hoglbp(*train, fails="could be of any of figure, other")
    hoglbp(*train, "--class", "figure", "--out", "chosen")
    assert json.loads(Path("chosen/metrics.json").read_text())["counts"]["figure"]["true"] == 2
