import json
from pathlib import Path

import pytest

from hoglbp_torch.data.convert import to_pil
from tests.helpers import figure_scene


def test_from_annotations_to_drawn_boxes(hoglbp):
    Path("data/images").mkdir(parents=True)
    lines = ["0.png 30 30 31 31"]
    for seed in range(12):
        image, boxes = figure_scene(seed, heights=(80, 120))
        to_pil(image).save(f"data/images/{seed}.png")
        lines += [f"{seed}.png {x1 + 1} {y1 + 1} {x2} {y2}" for x1, y1, x2, y2 in boxes]
    Path("data/boxes.txt").write_text("\n".join(lines))

    said = hoglbp(
        "train", "--data", "data", "--split", "ordered", "--no-mirror", "--out", "run"
    ).err
    assert "detector config" in said
    assert "tiny (1): images/0.png" in said
    assert {"templates", "precision-recall", "miss-rate"} <= {
        file.stem for file in Path("run/plots").iterdir()
    }
    figures = json.loads(hoglbp("evaluate", "run", "--json").out)
    assert (figures["count"], figures["average_precision"]) == (2, 1)

    def predict(*options):
        return json.loads(hoglbp("predict", "run", "data/images/11.png", "--json", *options).out)

    assert len(predict("--draw", "drawn")["boxes"]) == 2 < len(predict("--threshold", 0)["scores"])
    assert predict("--smallest", 190) == {"image": "data/images/11.png", "boxes": [], "scores": []}
    assert Path("drawn/11.png").exists()


def test_shipped_pedestrian_model_on_inria(hoglbp, data):
    figures = json.loads(
        hoglbp("evaluate", "pedestrian", "--data", data / "pedestrians", "--json").out
    )
    assert figures["count"] == 288
    assert figures["log_average_miss_rate"] <= 0.16


@pytest.mark.parametrize(("name", "least"), [("face", 0.94), ("face-classic", 0.91)])
def test_faces_on_cmu_and_mit(hoglbp, data, name, least):
    if name != "face":
        hoglbp("train", "--config", name, "--data", data / "faces", "--out", name)
    figures = json.loads(hoglbp("evaluate", name, "--data", data / "faces", "--json").out)
    assert figures["count"] == 130
    assert figures["average_precision"] >= least
