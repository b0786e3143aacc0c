"""Every command on a folder of good parts."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

import hoglbp_torch as hl
from tests.browser import served, visit
from tests.helpers import write_video
from tests.made_parts import SPOT, plate, spotted, write_parts


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("data") / "parts")


@pytest.fixture(scope="module")
def run(parts):
    return hl.train(parts, out=parts.parent / "run")


def laid_out(root, files):
    """Empty files will do, since listing a data set opens no image."""
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return root


@pytest.mark.parametrize(
    ("folders", "kind"),
    [
        ("good", "defect-finder"),
        ("train/OK test/OK test/dent", "defect-finder"),
        ("train_normal test_normal test_dent", "defect-finder"),
        ("train/good/monday train/good/tuesday", "defect-finder"),
        ("good bad", "classifier"),
        ("train/good train/dent test/good", "classifier"),
        ("apple/good pear/good", "classifier"),
        ("not-good", "classifier"),
    ],
)
def test_only_a_lone_good_class_picks_defects(tmp_path, folders, kind):
    files = [f"{folder}/1.png" for folder in folders.split()]
    assert hl.read_dataset(laid_out(tmp_path, files)).kind == kind


@pytest.mark.parametrize(
    "labels",
    [
        {"1.png": "good", "more/2.png": "good"},
        {"line/1.png": "good", "NG/2.png": "NG"},
        {"ok/1.png": "good", "dent/2.png": "dent", "dent/2_mask.png": None, "3.png": None},
        {"train/pass/1.png": "good", "test/pass/1.png": "good", "test/dent/1.png": "dent"},
        {"train/1.png": "good", "test/dent/1.png": "dent", "test/2.png": None},
        {"masks/train/good/1.png": "good"},
    ],
)
def test_the_config_takes_any_folder(tmp_path, labels):
    dataset = hl.read_dataset(laid_out(tmp_path, labels), "defect-finder")
    read = {sample.file: sample.label for sample in dataset.train + dataset.test}
    assert read == {file: label for file, label in labels.items() if label}


def test_inspect_pairs_the_masks_and_outlines_them(hoglbp, parts):
    assert "Masks of defects: 3." in hoglbp("inspect", parts, "--draw", "drawn").out
    rows = [json.loads(line) for line in hoglbp("inspect", parts, "--json").out.splitlines()]
    assert len(rows) == 31
    assert rows[-1]["mask"] == f"{parts}/ground_truth/spot/2_mask.png"
    pixels = [
        Image.open(path).getpixel((SPOT[0] - 1, SPOT[1] + 5)) for path in Path("drawn").iterdir()
    ]
    assert sum(green > red + 80 for red, green, _ in pixels) == 3


def test_the_figures_are_right_and_evaluate_repeats_them(hoglbp, run):
    samples = run.model.data.test
    maps = np.stack([result["map"] for result in run.model(samples)])
    masks = [np.zeros(maps.shape[1:]) if each.is_good else each.read_mask() for each in samples]
    pixel_auroc = pytest.approx(roc_auc_score(np.ravel(masks), maps.ravel()), abs=1e-4)
    counts = {"count": 7, "good": 4, "false_alarms": 0, "faulty": 3, "misses": 0}
    assert run.metrics == counts | {"image_auroc": 1, "pixel_auroc": pixel_auroc}
    assert json.loads(hoglbp("evaluate", run.folder, "--json").out) == run.metrics
    assert "Misses: 100.0% (3 of 3" in hoglbp("evaluate", run.folder, "--threshold", 0.99).out
    assert "False alarms: 100.0% (4 of 4" in hoglbp("evaluate", run.folder, "--threshold", 0).out
    assert not any("map" in result for result in run.report.results)  # they would fill the memory


def test_faulty_parts_are_never_trained_on(hoglbp, parts):
    shutil.copytree(parts / "train/good", "mixed/ok")
    shutil.copytree(parts / "test/spot", "mixed/spot")
    run = hl.train("mixed", "defects", folds=2, settings={"fold": 1})
    assert [sample.label for sample in run.model.data.train] == ["good"] * 12
    assert (run.metrics["good"], run.metrics["faulty"], run.metrics["pixel_auroc"]) == (12, 3, None)
    with pytest.raises(hl.InputError, match="is not a good part"):
        hl.DefectFinder().fit(run.model.data.test)


def test_a_mask_of_another_size_is_named(hoglbp, parts, run):
    shutil.copytree(parts, "copy")
    Image.new("L", (9, 9)).save("copy/ground_truth/spot/1_mask.png")
    outcome = hoglbp("evaluate", run.folder, "--data", "copy", "--json")
    assert "1_mask.png is 9 wide and 9 high" in outcome.err
    assert json.loads(outcome.out)["unusable"] == 1


def test_predict_saves_drawings_crops_and_labels(hoglbp, parts, run):
    shutil.copytree(parts, "copy")
    saving = "--draw", "drawn", "--crop", "crops", "--format", "voc", "--out", "copy/test"
    lines = hoglbp("predict", run.folder, "copy/test", "--json", *saving).out.splitlines()
    good, *_, faulty = map(json.loads, lines)
    assert (good["label"], good["boxes"], faulty["label"]) == ("good", [], "defect")
    assert len([*Path("drawn").rglob("*.*")]) == 7
    assert len([*Path("crops/defect/spot").iterdir()]) == 3
    assert hl.read_dataset("copy/test", "detector").train[-1].boxes == faulty["boxes"]
    assert hl.read_dataset("copy").kind == "defect-finder"  # its own labels change nothing
    hoglbp("predict", run.folder, "copy/test", "--classify", run.folder, fails="--classify")


def test_each_frame_of_a_video_gets_a_row(hoglbp, run):
    frames = [plate(100), spotted(plate(101)), plate(102)]
    write_video("line.mkv", frames, codec="ffv1")
    hoglbp("predict", run.folder, "line.mkv", "--format", "csv", "--out", "a.csv", "--draw", "out")
    rows = list(csv.DictReader(Path("a.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [len(json.loads(row["boxes"])) > 0 for row in rows] == [
        row["class"] == "defect" for row in rows
    ]
    assert max(rows, key=lambda row: float(row["score"]))["frame"] == "1"
    assert len([*Path("out").iterdir()]) == 1


def test_the_page_has_a_verdict_boxes_a_heat_map_and_a_threshold(hoglbp, run, page):
    with served(run.folder) as address:
        visit(page, address)
        page.locator("#gallery button").last.click()
        expect(page.locator("#verdict")).to_have_text("Right: it is faulty (spot)")
        expect(page.locator("#boxes .right")).to_have_count(1)
        expect(page.locator("h3:has-text('Heat map') + div img")).to_have_count(1)
        page.click("#test-all")
        expect(page.locator("#confusion-table button")).to_have_text(["4", "3"])
        expect(page.locator("#confusion-table .mistake")).to_have_count(0)
        page.fill("#threshold", "0.99")
        expect(page.locator("#headline")).to_contain_text("good (")
        expect(page.locator("#boxes .missed")).to_have_count(1)
        expect(page.locator("#confusion-table .mistake")).to_have_text("3")
