"""The detectors' accuracy on public data."""

import json

import pytest
import torch
from PIL import Image, ImageOps
from torchvision.ops import box_iou

from hoglbp_torch import Detector, evaluate, load, read_dataset, train


def test_chess_from_twenty_photos(data):
    chess = read_dataset(data / "chess")
    model = Detector().fit([each for each in chess.train if each.file.startswith("train/")][:20])
    metrics = evaluate(model, chess).metrics
    assert metrics["average_precision"] >= 0.975
    # Over three seeds, the worst count is 23 for 20 pieces, and the worst total is 4% too high.
    counts = metrics["counts"]
    for name, own in counts.items():
        assert own["found"] == pytest.approx(own["true"], rel=0.2), name
    found, true = (sum(own[key] for own in counts.values()) for key in ("found", "true"))
    assert found == pytest.approx(true, rel=0.06)


def test_shipped_pedestrian_model_on_inria(hoglbp, data):
    # INRIA marks hardly anyone under 84 pixels, so such people would count as false alarms.
    options = "--data", data / "pedestrians", "--smallest", 84, "--json"
    figures = json.loads(hoglbp("evaluate", "pedestrian", *options).out)
    assert figures["count"] == 288
    assert figures["log_average_miss_rate"] <= 0.065


def test_shipped_pedestrian_model_finds_most_people_of_55_pixels(data):
    model = load("pedestrian")
    scenes = [each for each in read_dataset(data / "pedestrians").test if len(each.boxes) == 1]
    found = 0
    for scene in scenes[:50]:
        [[_, top, _, bottom]] = scene.boxes
        zoom = 55 / (bottom - top)
        [result] = model([ImageOps.scale(Image.open(scene.path), zoom)])
        found += (box_iou(result["boxes"], torch.tensor(scene.boxes) * zoom) > 0.4).any()
    assert found >= 30


def test_shipped_face_model_on_cmu_and_mit(data):
    figures = evaluate("face", data / "faces").metrics
    assert figures["count"] == 130
    assert figures["average_precision"] >= 0.96


def test_face_classic_on_cmu_and_mit(data, tmp_path):
    figures = train(data / "faces", "face-classic", out=tmp_path).metrics
    assert figures["count"] == 130
    assert figures["average_precision"] >= 0.91


def close_up(portrait, zoom):
    return portrait.crop((10, 20, 82, 104)).resize((72 * zoom, 84 * zoom))


def leaning(portrait, degrees):
    return ImageOps.expand(portrait, 60, 60).rotate(degrees, Image.Resampling.BICUBIC, fillcolor=60)


@pytest.mark.parametrize(
    ("change", "amount", "least"), [(close_up, 1, 19), (close_up, 6, 19), (leaning, 45, 19)]
)
def test_shipped_face_model_finds_close_ups_and_leaning_heads(data, change, amount, least):
    files = [data / f"orl/s{person}/1.pgm" for person in range(1, 21)]
    results = load("face")([change(Image.open(file), amount) for file in files])
    assert sum(len(result["boxes"]) == 1 for result in results) >= least
