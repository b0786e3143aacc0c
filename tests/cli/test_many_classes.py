import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hoglbp_torch import FEATURES, LEARNERS, read_image
from hoglbp_torch.pictures import charts
from tests.helpers import noise

SMALL = "--size", 48, 48, "--set", "bow.words=20", "--set", "perceptron.hidden=16"
NAMES = "across", "down", "échecs"


def write_textures(root, count=12, seed=0, first=1):
    ys, xs = np.mgrid[:48, :48] // 2 % 2
    for index, (name, pattern) in enumerate(zip(NAMES, (ys, xs, ys ^ xs), strict=True)):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(first, first + count):
            grain = noise(48, 48, seed=[seed, index, number]).numpy() // 8
            Image.fromarray((pattern * 180 + grain).astype(np.uint8)).save(
                root / name / f"{number}.png"
            )
    return root


@pytest.fixture
def textures(tmp_path):
    return write_textures(tmp_path / "textures")


@pytest.fixture(autouse=True, scope="module")
def _each_chart_once():
    """Most of these many runs have the same confusion matrix, and drawing it is half their time."""
    draw, drawn = charts.confusion_chart, {}

    def remembered(counts, truths, verdicts):
        key = counts.tobytes(), *truths, *verdicts
        if key not in drawn:
            drawn[key] = draw(counts, truths, verdicts)
        return drawn[key].copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(charts, "confusion_chart", remembered)
        yield


def recorded(run, part):
    return [sample["file"] for sample in json.loads(Path(run, "data.json").read_text())[part]]


@pytest.mark.parametrize("config", ["building", "identity"])
def test_any_feature_with_any_learner(hoglbp, textures, config):
    grid = "--feature", *FEATURES, "--learner", *LEARNERS
    hoglbp("train", "--config", config, "--data", textures, *grid, *SMALL, "--out", "all")
    runs = sorted(Path("all").iterdir())
    assert len(runs) == len(FEATURES) * len(LEARNERS)
    for run in runs:
        accuracy = json.loads(hoglbp("evaluate", run, "--json").out)["accuracy"]
        # Two see no direction, and exact patterns differ from VLAD's words by noise alone.
        is_blind = run.name.startswith(("colour-histogram", "invariant-lbp", "vlad"))
        assert accuracy == 1 or is_blind, run


@pytest.mark.parametrize("config", ["building", "building-classic", "identity", "identity-classic"])
def test_changing_the_test_images_leaves_the_model_unchanged(hoglbp, textures, config):
    options = (
        "--config",
        config,
        "--data",
        textures,
        "--split",
        "ordered",
        "--test-share",
        0.25,
        *SMALL,
    )
    hoglbp("train", *options, "--out", "before")
    assert recorded("before", "test")[:3] == ["across/10.png", "across/11.png", "across/12.png"]
    write_textures(textures, count=3, seed=1, first=10)
    hoglbp("train", *options, "--out", "after")
    assert (
        Path("before/model.safetensors").read_bytes()
        == Path("after/model.safetensors").read_bytes()
    )


def test_folds_test_every_image_once_and_keep_copies_together(hoglbp, textures):
    Image.open(textures / "down/1.png").convert("RGB").save(textures / "down/copy.bmp")
    assert "100.0%" in hoglbp("train", "--data", textures, "--folds", 3, *SMALL, "--out", "cv").out
    tested = [recorded(f"cv/fold-{number}", "test") for number in (1, 2, 3)]
    assert len({file for files in tested for file in files}) == sum(map(len, tested)) == 37
    assert any({"down/1.png", "down/copy.bmp"} <= set(files) for files in tested)


def test_matches_are_listed_and_drawn_and_the_model_file_is_enough(hoglbp, textures):
    hoglbp("train", "--data", textures, "--test-share", 0, *SMALL, "--out", "run")
    assert len(recorded("run", "train")) == 36
    query = write_textures(Path("new"), 1, seed=5) / "échecs/1.png"
    line = json.loads(hoglbp("predict", "run", query, "--json", "--draw", "with").out)
    assert [match["label"] for match in line["matches"]][:1] == [line["label"]] == ["échecs"]
    shutil.copy("run/model.safetensors", "alone.safetensors")
    assert (
        "without training images"
        in hoglbp("predict", "alone.safetensors", query, "--draw", "without").err
    )
    assert read_image("with/1.png").shape[2] > 4 * read_image("without/1.png").shape[2]


@pytest.mark.parametrize("learner", LEARNERS)
def test_single_blank_and_odd_images_give_no_nan(hoglbp, textures, learner):
    (textures / "blank").mkdir()
    Image.new("RGB", (300, 20), "red").save(textures / "blank/1.png")
    options = "--learner", learner, *SMALL, "--set", "bow.words=2000"
    assert "not tested: blank" in hoglbp("train", "--data", textures, *options, "--out", "run").err
    line = json.loads(hoglbp("predict", "run", textures / "blank", "--json").out)
    assert all(0 <= match["score"] <= 1 for match in line["matches"])


@pytest.mark.parametrize("learner", LEARNERS)
def test_two_classes_with_any_learner(hoglbp, stripes, learner):
    hoglbp("train", "--data", stripes, "--feature", "hog", "--learner", learner, *SMALL)
    assert json.loads(hoglbp("evaluate", "--json").out)["accuracy"] == 1


def test_features_with_the_words_of_a_run(hoglbp, textures):
    hoglbp("train", "--config", "identity", "--data", textures, *SMALL, "--out", "run")
    hoglbp("features", textures, "--model", "run", "--out", "words.npy")
    np.testing.assert_allclose((np.load("words.npy") ** 2).sum(axis=1), np.ones(36), rtol=1e-5)


@pytest.mark.parametrize(
    ("config", "folder", "options", "least"),
    [
        ("building-classic", "buildings", ["--repeats", 5], 0.96),
        ("building", "buildings", ["--test-share", 0.5, "--repeats", 5], 0.995),
        ("building", "buildings", ["--test-share", 0.5, "--split", "ordered"], 0.94),
        ("identity-classic", "orl", [], 0.95),
        ("identity", "orl", ["--test-share", 0.1, "--split", "ordered"], 1),
        ("identity", "orl", ["--test-share", 0.5, "--split", "ordered"], 0.99),
    ],
)
def test_accuracy_on_real_images(hoglbp, data, config, folder, options, least):
    hoglbp("train", "--config", config, "--data", data / folder, *options, "--out", "run")
    accuracies = [
        json.loads(file.read_text())["accuracy"] for file in Path("run").rglob("metrics.json")
    ]
    assert np.mean(accuracies) >= least
