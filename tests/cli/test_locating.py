import json
from pathlib import Path

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import write_bins


@pytest.fixture
def bins(tmp_path):
    return write_bins(tmp_path / "bins")


def test_from_masks_to_depths(hoglbp, bins):
    assert "barrel config" in hoglbp("train", "--data", bins, "--out", "run").err
    figures = json.loads(hoglbp("evaluate", "--json", "run").out)
    assert (figures["precision"], figures["recall"]) == (1, 1)
    assert figures["depth_mae"] < 0.2
    line = json.loads(
        hoglbp("predict", "run", bins / "images/3.png", "--json", "--draw", "out").out
    )
    assert list(line) == ["image", "boxes", "scores", "centroids", "depths"]
    assert line["depths"] == pytest.approx([3], abs=0.1)
    tags = EventAccumulator("run").Reload().Tags()
    assert {"colours-lab", "colours-ycbcr", "depth", "located"} <= set(tags["images"])
    assert "train/log_likelihood_of_object" in tags["scalars"]


def test_without_distances_depths_are_null(hoglbp, bins):
    (bins / "distances.csv").unlink()
    hoglbp("train", "--data", bins, "--out", "run")
    assert (
        json.loads(hoglbp("predict", "run", bins / "images/3.png", "--json").out)["depths"] is None
    )
    assert json.loads(hoglbp("evaluate", "run", "--json").out)["depth_mae"] is None


def speck(path):
    picture = Image.new("L", (400, 300))
    picture.paste(255, (0, 0, 3, 3))
    picture.save(path)


def distance(text):
    return lambda path: path.write_text(path.read_text().replace("3.png,3", text))


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("masks/3.png", Path.unlink, "has no mask"),
        ("masks/3.png", lambda path: Image.new("L", (40, 30)).save(path), "the mask is 40 x 30"),
        ("masks/3.png", speck, "too few for the mixture"),
        ("images/3.png", lambda path: Image.open(path).convert("L").save(path), "grey"),
        ("distances.csv", distance(""), "is missing"),
        ("distances.csv", distance("3.png,0"), "not a number above 0"),
        ("distances.csv", distance("3.png,far"), "not a number above 0"),
        ("distances.csv", distance("3.png,3,5"), "too many cells"),
    ],
)
def test_bad_data_names_the_file(hoglbp, bins, file, spoil, message):
    spoil(bins / file)
    assert "3.png" in hoglbp("train", "--data", bins, fails=message).err


def test_barrels(hoglbp, data):
    hoglbp("train", "--data", data / "barrels", "--out", "run")
    figures = json.loads(hoglbp("evaluate", "run", "--json").out)
    assert min(figures["precision"], figures["recall"]) >= 0.94
    assert figures["depth_mae"] <= 0.4
