"""Python does all that the commands do."""

import csv
import json
import logging
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.testing import assert_close

import hoglbp_torch as hl
from tests.helpers import write_images


def test_train_gives_the_model_and_the_figures_of_the_command(hoglbp, stripes, capsys):
    printed = hoglbp(
        "train", "--data", stripes, "--feature", "hoglbp", "--hidden", 20, "--out", "a"
    ).out
    state = torch.get_rng_state()
    run = hl.train(stripes, feature="hoglbp", hidden=20, out="b")
    assert capsys.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), state)
    assert (
        Path("a/model.safetensors").read_bytes() == (run.folder / "model.safetensors").read_bytes()
    )
    assert run.metrics == json.loads(Path("a/metrics.json").read_text())
    assert str(run) == printed.rstrip()
    assert hl.evaluate(run.model).metrics == json.loads(hoglbp("evaluate", "a", "--json").out)


def test_fit_on_the_samples_of_a_run_makes_the_same_model(hoglbp, stripes):
    run = hl.train(hl.read_dataset(stripes), hidden=8)
    again = hl.Classifier(run.model.config).fit(run.model.data.train)
    assert_close(again.state_dict(), run.model.state_dict(), rtol=0, atol=0)
    assert (again.classes, again.positive) == (["no-fence", "fence"], "fence")


def test_a_report_lists_mistakes_draws_plots_and_leaves_training_images_out(
    hoglbp, stripes, caplog
):
    model = hl.train(stripes, hidden=8).model
    write_images(stripes / "fence/misfiled", 1, seed=9, upright=False)
    with caplog.at_level(logging.WARNING):
        report = hl.evaluate(model, stripes)
    assert "trained on (16)" in caplog.text
    [(sample, result)] = report.mistakes
    assert (sample.path, result["label"]) == (stripes / "fence/misfiled/1.png", "no-fence")
    assert report.metrics["accuracy"] == 4 / 5
    assert {"confusion", "mistakes"} <= set(report.plots)
    assert hl.evaluate(model, stripes, threshold=0).metrics["accuracy"] == 3 / 5


def test_a_sweep_is_compared_image_by_image(hoglbp, stripes):
    (stripes / "fence").rename(stripes / "=fence")
    sweep = hl.train(stripes, feature=["hog", "lbp"], hidden=[4, 8], positive="=fence", out="grid")
    names = ["hog-4", "hog-8", "lbp-4", "lbp-8"]
    assert list(sweep.runs) == list(hl.evaluate(sweep).metrics) == names

    lines = hoglbp("evaluate", "grid", "--csv", "outputs.csv").out.splitlines()
    with Path("outputs.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["true class"]) == (4, "'=fence")
    for name in names:
        score = sweep[name].model.predict(stripes / rows[0]["image"][1:])[0]["score"]
        assert float(rows[0][f"{name} output"]) == pytest.approx(score, abs=1e-5)
        assert f"{score:.4f}" in lines[2]

    hoglbp("evaluate", "grid/hog-4", "--csv", "outputs.csv")
    Path("mine.csv").write_text("image,metres\n")
    hoglbp("evaluate", "grid", "--csv", "mine.csv", fails="not an earlier result")


def test_predict_takes_a_path_a_folder_an_image_or_a_list(hoglbp, stripes):
    model, file = hl.train(stripes, hidden=8).model, stripes / "fence/2.png"
    [result] = model.predict(file)
    for given in (
        str(file),
        Image.open(file),
        np.array(Image.open(file)),
        hl.read_image(file),
        [file],
    ):
        assert [each["score"] for each in model.predict(given)] == [result["score"]]
    several = model.predict([stripes / "fence", hl.read_image(file)])
    assert [each.source for each in several][1::9] == [str(file), None]
    assert hl.draw(file, pickle.loads(pickle.dumps(result))).height > 160
    assert "HOG" in model.explain(file)["What the model sees"]
    with pytest.raises(hl.InputError, match=r"absent\.png does not exist"):
        model.predict("absent.png")


def test_an_unknown_option_is_named(hoglbp, stripes):
    with pytest.raises(hl.InputError, match="no option epochs"):
        hl.train(stripes, epochs=3)


@pytest.fixture
def files(stripes):
    return sorted(stripes.glob("*/*.png"))  # ten with a fence, and then ten without


@pytest.mark.parametrize(
    ("labels", "classes", "positive"),
    [
        (np.repeat([1, 0], 10), [0, 1], 1),
        (torch.tensor([7] * 10 + [3] * 10), [3, 7], None),
        (np.repeat(["fence", "no fence"], 10), ["no fence", "fence"], "fence"),
        ([True] * 10 + [False] * 10, [False, True], True),
    ],
)
def test_classes_are_found_in_the_labels(files, tmp_path, labels, classes, positive):
    hl.save(hl.Classifier(learner="svm").fit(files, labels), tmp_path / "model")
    model = hl.load(tmp_path / "model")
    assert (model.classes, model.positive) == (classes, positive)
    assert [result["label"] for result in model.predict(files)] == list(labels)


def test_class_0_may_be_the_positive_one(files):
    model = hl.Classifier(positive=0, learner="svm").fit(files, [0] * 10 + [1] * 10)
    [result] = model.predict(files[0], threshold=0.5)
    assert (result["label"], result["score"] > 0.5) == (0, True)


class NearestMean(nn.Module):
    def fit(self, vectors, labels):
        self.means = torch.stack([vectors[labels == k].mean(dim=0) for k in labels.unique()])

    def forward(self, vectors):
        return -torch.cdist(vectors, self.means)


@pytest.mark.parametrize(
    "learner", ["svm", NearestMean(), NearestMean, LogisticRegression(), hl.LinearSVM]
)
def test_any_feature_module_with_any_learner(files, tmp_path, learner):
    feature = nn.Sequential(nn.Conv2d(3, 2, 5, stride=5), nn.BatchNorm2d(2))
    model = hl.Classifier(feature=feature, learner=learner).fit(files, [1] * 10 + [0] * 10)
    results = model.predict(files)
    assert [result["label"] for result in results] == [1] * 10 + [0] * 10
    assert all(0 <= result["score"] <= 1 for result in results)
    with pytest.raises(hl.InputError, match="module of your own"):
        hl.save(model, tmp_path / "model")


def test_our_own_modules_are_saved_with_their_settings_unless_they_were_changed(files, tmp_path):
    feature, learner = hl.HOGLBP(hl.HOG(cell=16), hl.LBP(block=32)), hl.Perceptron(2505, 6, seed=0)
    model = hl.Classifier(feature=feature, learner=learner).fit(files, [1] * 10 + [0] * 10)
    hl.save(model, tmp_path / "model")
    assert_close(hl.load(tmp_path / "model")(files)[0]["outputs"], model(files)[0]["outputs"])
    assert_close(learner.state_dict(), hl.Perceptron(2505, 6, seed=0).state_dict())
    model.learner[1] = nn.Tanh()
    with pytest.raises(hl.InputError, match="module of your own"):
        hl.save(model, tmp_path / "model")


def test_the_network_is_tensors_in_and_out(files):
    model = hl.Classifier(feature="hog", learner="svm").fit(files, [1] * 10 + [0] * 10)
    images = torch.stack([hl.read_image(file) for file in files])
    assert_close(model.network(images), torch.stack([each["outputs"] for each in model(images)]))
    larger = (images / 255).repeat(1, 1, 2, 2).requires_grad_()
    model.network(larger).sum().backward()
    assert larger.grad.any()


def test_a_second_fit_starts_afresh_and_a_failed_one_changes_nothing(files):
    config = hl.read_config("human", {"perceptron.hidden": 4})
    twice = hl.Classifier(config).fit(files, list("abcd") * 5).fit(files, [1] * 10 + [0] * 10)
    with pytest.raises(hl.InputError, match="two or more"):
        twice.fit(files, [5] * 20)
    once = hl.Classifier(config).fit(files, [1] * 10 + [0] * 10)
    assert (twice.config, twice.classes) == (config, [0, 1])
    assert_close(twice.state_dict(), once.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("kind", [hl.Classifier, hl.Detector, hl.Locator])
def test_an_unfitted_model_refuses(kind, files, tmp_path):
    model = kind()
    for call in (
        lambda: model(files),
        lambda: model.predict(files),
        lambda: model.explain(files[0]),
        lambda: hl.evaluate(model, tmp_path),
        lambda: hl.save(model, tmp_path / "model"),
    ):
        with pytest.raises(hl.InputError, match="call fit first"):
            call()


def test_a_config_of_another_kind_is_refused():
    with pytest.raises(hl.InputError, match="config of a locator, not of a detector"):
        hl.Detector("barrel")
