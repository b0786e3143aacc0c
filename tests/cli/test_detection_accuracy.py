"""The detectors' accuracy on public data."""

import json

import pytest

from hoglbp_torch import Detector, evaluate, read_dataset, train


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
    said = hoglbp("evaluate", "pedestrian", "--data", data / "pedestrians", "--json")
    figures = json.loads(said.out)
    assert figures["count"] == 288
    assert figures["log_average_miss_rate"] <= 0.09


def test_shipped_face_model_on_cmu_and_mit(data):
    figures = evaluate("face", data / "faces").metrics
    assert figures["count"] == 130
    assert figures["average_precision"] >= 0.955


def test_face_classic_on_cmu_and_mit(data, tmp_path):
    figures = train(data / "faces", "face-classic", out=tmp_path).metrics
    assert figures["count"] == 130
    assert figures["average_precision"] >= 0.91
