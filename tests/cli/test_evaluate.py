"""What `evaluate` leaves out and says so, and how much it prints."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hoglbp_torch as hl
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.old_fingerprints import OLD_FINGERPRINT, old_fingerprint
from hoglbp_torch.page.viewer import Viewer
from tests.helpers import noise, write_bins

SAVED = Path(__file__).parents[1] / "models/saved/format-3"


def write_classes(root, classes, count, seed=0):
    for number, image in enumerate(noise(classes * count, 1, 48, 48, seed=seed)):
        folder = root / f"class{number % classes}"
        folder.mkdir(parents=True, exist_ok=True)
        to_pil(image).save(folder / f"{number}.png")
    return root


def fitted(root):
    model = hl.Classifier(feature="thumbnail", learner="ridge", settings={"size": (16, 16)})
    return model.fit(hl.read_dataset(root).train)


def test_missing_and_damaged_test_images_are_counted_and_the_rest_are_scored(hoglbp, stripes):
    run = hl.train(stripes, feature="thumbnail", learner="ridge", size=(16, 16))
    missing, damaged, *_ = run.report.samples
    missing.path.unlink()
    assert len(Viewer(run.model, "run").samples) == 3
    damaged.path.write_text("not a picture")
    outcome = hoglbp("evaluate")
    assert "Not scored, as missing or unusable: 2 images" in outcome.out
    assert f"{missing.file} is gone" in outcome.err
    assert f"{damaged.file} is damaged" in outcome.err
    for options, unusable in ([], 2), (["--data", stripes], 1):
        figures = json.loads(hoglbp("evaluate", *options, "--json").out)
        assert (figures["count"], figures["unusable"]) == (2, unusable)
    for sample in run.report.samples:
        sample.path.write_text("not a picture")
    hoglbp("evaluate", fails="is damaged")


def test_a_detector_and_a_locator_are_scored_without_a_damaged_image(tmp_path):
    bins = write_bins(tmp_path / "bins")
    (bins / "masks/2.png").write_text("not a picture")
    scenes = tmp_path / "scenes"
    scenes.mkdir()
    shutil.copy(SAVED / "scene.png", scenes / "a.png")
    (scenes / "b.png").write_text("not a picture")
    (scenes / "boxes.txt").write_text("a.png 10 10 50 50\nb.png 10 10 50 50\n")
    for name, folder, count in ("locator", bins, 5), ("template", scenes, 1):
        report = hl.evaluate(SAVED / f"{name}.safetensors", folder, include_seen=True)
        assert (report.metrics["count"], report.metrics["unusable"]) == (count, 1)
    with pytest.raises(hl.InputError, match=r"b\.png is damaged"):
        hl.train(scenes, out=tmp_path / "run")


@pytest.mark.parametrize("is_old", [False, True])
def test_a_saved_model_leaves_copies_out_and_owns_up_to_doubts(tmp_path, caplog, is_old):
    train = write_classes(tmp_path / "train", 2, 3)
    scene = noise(1, 48, 48, seed=9) // 2
    twins = [to_pil(noise(1, 48, 48, seed=seed) // 64 + scene) for seed in range(3)]
    twins[0].save(train / "class0/twin0.png")
    twins[1].save(train / "class0/twin1.png")
    model = fitted(train)
    if is_old:
        records = [old_fingerprint(hl.read_image(file)) for file in train.glob("*/*")]
        model.seen = np.array(records, OLD_FINGERPRINT)
    hl.save(model, tmp_path / "model")

    test = write_classes(tmp_path / "test", 2, 1, seed=1)
    Image.open(train / "class1/1.png").save(test / "class1/copy.jpg", quality=90)
    twins[2].save(test / "class0/twin.png")
    report = hl.evaluate(tmp_path / "model", test)
    assert (report.metrics["count"], report.metrics["possible_copies"]) == (3, 1)
    assert "trained on (1): class1/copy.jpg" in caplog.text
    assert "may be copies (1): class0/twin.png" in caplog.text
    assert "possibly copies of training images: 1 image" in str(report)
    assert ("earlier release" in caplog.text) == is_old


def test_many_mistakes_and_classes_fit_a_screen(tmp_path):
    model = fitted(write_classes(tmp_path / "train", 30, 1))
    test = write_classes(tmp_path / "test", 30, 2, seed=1)
    report = hl.evaluate(model, test, csv=tmp_path / "all.csv")
    assert len(str(report).splitlines()) <= 32
    assert f"And {len(report.mistakes) - 10} more" in str(report)
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 1 + 60
