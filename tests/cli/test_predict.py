import json
from pathlib import Path

import pytest

from hoglbp_torch import load, read_image
from tests.helpers import write_images


@pytest.fixture
def run(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--hidden", 8, "--out", "run")
    return "run"


def test_json_follows_the_inputs_and_agrees_with_the_model(hoglbp, run):
    output = hoglbp("predict", run, "stripes/no-fence/3.png", "stripes/fence", "--json").out
    lines = [json.loads(line) for line in output.splitlines()]
    files = ["stripes/no-fence/3.png"] + [f"stripes/fence/{number}.png" for number in range(1, 11)]
    assert [line["image"] for line in lines] == files
    assert [line["label"] for line in lines] == ["no-fence"] + ["fence"] * 10
    assert lines[0]["score"] == pytest.approx(load(run)([read_image(files[0])])[0]["score"])


def test_a_damaged_file_is_reported_and_the_rest_finished(hoglbp, run):
    Path("stripes/fence/5.png").write_bytes(b"\x89PNG")
    outcome = hoglbp("predict", run, "stripes/fence", fails="5.png is damaged")
    assert len(outcome.out.splitlines()) == 9


def test_drawings_overwrite_neither_inputs_nor_each_other(hoglbp, run):
    a, b = write_images(Path("a"), 1), write_images(Path("b"), 1, suffix=".jpg")
    before = (a / "1.png").read_bytes()
    hoglbp("predict", run, a, b, "--draw", a)
    assert (a / "1.png").read_bytes() == before
    assert sorted(path.name for path in a.iterdir()) == ["1-2.png", "1-3.png", "1.png"]


def test_a_drawing_replaces_only_an_earlier_drawing(hoglbp, run):
    before = Path("stripes/fence/1.png").read_bytes()
    for _ in range(2):
        hoglbp("predict", run, write_images(Path("query"), 1), "--draw", "stripes/fence")
    assert Path("stripes/fence/1.png").read_bytes() == before
    assert [path.name for path in Path("stripes/fence").glob("*-*")] == ["1-2.png"]


def test_a_truncated_model_is_named(hoglbp, run):
    model = Path("run/model.safetensors")
    model.write_bytes(model.read_bytes()[:5000])
    hoglbp("predict", run, "stripes", fails="model.safetensors is truncated")
    hoglbp("evaluate", run, fails="model.safetensors is truncated")
