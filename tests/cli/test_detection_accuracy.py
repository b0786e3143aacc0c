"""The detectors' accuracy on public data."""

import json

import pytest

from hoglbp_torch import Detector, evaluate, read_dataset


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


@pytest.mark.parametrize(("name", "least"), [("face", 0.955), ("face-classic", 0.91)])
def test_faces_on_cmu_and_mit(hoglbp, data, name, least):
    if name != "face":
        hoglbp("train", "--config", name, "--data", data / "faces", "--out", name)
    figures = json.loads(hoglbp("evaluate", name, "--data", data / "faces", "--json").out)
    assert figures["count"] == 130
    assert figures["average_precision"] >= least
