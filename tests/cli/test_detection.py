import json
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hoglbp_torch import Detector, evaluate, read_dataset
from hoglbp_torch.data.convert import to_pil
from tests.helpers import figure_scene, shape_scene


def test_from_annotations_to_drawn_boxes(hoglbp):
    Path("data/images").mkdir(parents=True)
    lines = ["0.png 30 30 31 31"]
    for seed in range(12):
        image, boxes = figure_scene(seed, heights=(80, 120))
        to_pil(image).save(f"data/images/{seed}.png")
        lines += [f"{seed}.png {x1 + 1} {y1 + 1} {x2} {y2}" for x1, y1, x2, y2 in boxes]
    Path("data/boxes.txt").write_text("\n".join(lines))

    said = hoglbp(
        "train",
        "--data",
        "data",
        "--split",
        "ordered",
        "--no-mirror",
        "--config",
        "template",
        "--out",
        "run",
    ).err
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
            rows = [
                f"{k} {(x1 + x2) / 400} {(y1 + y2) / 320} {(x2 - x1) / 200} {(y2 - y1) / 160}"
                for k, (x1, y1, x2, y2) in enumerate(boxes + [[0, 0, 30, 30]] * (seed == 0))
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
    assert [name for _, name in sorted(zip(line["boxes"], line["labels"], strict=True))] == [
        "ring",
        "cross",
    ]

    events = EventAccumulator("run", {"images": 0}).Reload()
    assert (
        events.Scalars("train/score_loss")[-1].value < events.Scalars("train/score_loss")[0].value
    )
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


def test_chess_from_twenty_photos(data):
    chess = read_dataset(data / "chess")
    model = Detector().fit([each for each in chess.train if each.file.startswith("train/")][:20])
    metrics = evaluate(model, chess).metrics
    assert metrics["average_precision"] >= 0.94
    for name, counts in metrics["counts"].items():
        assert counts["found"] == pytest.approx(counts["true"], rel=0.4), name


def test_shipped_pedestrian_model_on_inria(hoglbp, data):
    figures = json.loads(
        hoglbp("evaluate", "pedestrian", "--data", data / "pedestrians", "--json").out
    )
    assert figures["count"] == 288
    assert figures["log_average_miss_rate"] <= 0.09


@pytest.mark.parametrize(("name", "least"), [("face", 0.955), ("face-classic", 0.91)])
def test_faces_on_cmu_and_mit(hoglbp, data, name, least):
    if name != "face":
        hoglbp("train", "--config", name, "--data", data / "faces", "--out", name)
    figures = json.loads(hoglbp("evaluate", name, "--data", data / "faces", "--json").out)
    assert figures["count"] == 130
    assert figures["average_precision"] >= least
