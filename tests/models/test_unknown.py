"""Images that are unlike a classifier's training images, and labels that it doubts."""

import csv
import json
import pickle
from pathlib import Path

import onnxruntime
import pytest
import torch
from torch.nn import functional

import hoglbp_torch as hl
from hoglbp_torch.compat.sklearn import ImageClassifier
from hoglbp_torch.data.images import to_pil
from tests.helpers import noise
from tests.models.test_auto import labels_of, patterns, write

# A small model that refuses as `auto` does.
QUICK = {"feature": "thumbnail", "learner": "ridge", "size": (40, 40)}
QUICK_OPTIONS = "--config", "auto", "--feature", "thumbnail"
UNRELATED = torch.cat([noise(2, 3, 40, 40), torch.full((1, 3, 40, 40), 200).byte()])


def quick(images, labels, **settings):
    return hl.Classifier("auto", settings=QUICK | settings).fit(images, labels)


def clean(classes, each, seed=0):
    return patterns(classes, each, seed, grain=0.03)


@pytest.mark.parametrize(("classes", "each"), [(2, 1), (2, 5), (12, 3)])
def test_auto_names_its_own_classes_and_nothing_else(classes, each):
    model = hl.Classifier().fit(*clean(range(classes), each))
    images, labels = clean(range(classes), 1, seed=1)
    assert labels_of(model(images)) == labels
    # With one image of each class, there is nothing to calibrate the scores on.
    assert ("%" in model(images)[0].as_table()[0]) == (each > 1)
    for result in model(UNRELATED):
        assert (result["label"], result["unlike"]) == ("unknown", True)
        assert "%" not in result.as_table()[0]


def test_a_threshold_adds_to_the_rule_unless_it_is_zero():
    model = quick(*clean(range(2), 4))
    assert labels_of(model(UNRELATED, threshold=0.1)) == ["unknown"] * 3
    assert "unknown" not in labels_of(model(UNRELATED, threshold=0))


def test_varied_classes_get_a_wider_limit_which_copies_do_not_tighten():
    images, labels = functional.interpolate(noise(8, 3, 3, 3), 40, mode="bilinear"), [0, 1] * 4
    once = quick(images, labels).network.exemplars.limit
    twice = quick(images.repeat(2, 1, 1, 1), labels * 2).network.exemplars.limit
    assert float(twice) == pytest.approx(float(once), rel=0.1)
    assert once > quick(*clean(range(2), 4)).network.exemplars.limit + 0.05


def test_the_file_does_not_grow_with_the_images(tmp_path):
    model = quick(*clean(range(2), 60))
    assert model.state_dict()["network.exemplars.codes"].nbytes < 65_000
    hl.save(model, tmp_path / "model")
    images = torch.cat([UNRELATED, (255 * clean(range(2), 1, 1)[0]).byte().expand(-1, 3, -1, -1)])
    assert labels_of(hl.load(tmp_path / "model")(images)) == ["unknown"] * 3 + [0, 1]


def test_a_pickle_holds_no_training_image():
    model = quick(*clean(range(2), 3))
    assert len(model.photos()) == 6
    assert pickle.loads(pickle.dumps(model)).photos() == []


def test_a_published_config_keeps_its_answer_and_says_what_is_unlike():
    images, labels = clean(range(3), 3)
    model = hl.Classifier("identity", settings={"size": (40, 40), "bow.words": 20})
    model.fit(images, labels)
    [own], [other] = model(clean([1], 1, seed=1)[0]), model(UNRELATED[:1])
    assert own.as_table()[0] == f"1 (score {own['score']:.3f})"
    assert other["label"] in labels
    assert "unlike the training images" in other.as_text()
    assert "unlike the training images" in other.as_table()[0]


def test_scikit_learn_always_gets_one_of_its_classes():
    images, labels = clean(range(2), 3)
    estimator = ImageClassifier("auto", settings=QUICK).fit(images, labels)
    assert set(estimator.predict(UNRELATED)) <= {0, 1}


def test_an_exported_file_refuses_too(tmp_path):
    model = quick(*clean(range(2), 3))
    session = onnxruntime.InferenceSession(hl.export(model, tmp_path / "a.onnx"))
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    own = (255 * clean([1], 1, seed=1)[0][0]).byte().expand(3, -1, -1)
    for image, name in (own, "1"), (UNRELATED[0], "unknown"):
        [scores] = session.run(None, {"image": image.permute(1, 2, 0).contiguous().numpy()})
        assert classes[scores.argmax()] == name


def test_evaluate_counts_refusals_and_strangers_apart(hoglbp, tmp_path):
    write(tmp_path / "known", *clean(range(3), 4))
    write(tmp_path / "mixed", *clean(range(3), 1, seed=1))
    write(tmp_path / "mixed", UNRELATED / 255, [0, "other", "other"])  # this replaces one of kind 0
    hoglbp("train", "--data", "known", *QUICK_OPTIONS, "--out", "run")
    outcome = hoglbp("evaluate", "run", "--data", "mixed")
    assert "called unknown: 1 of 3; accuracy on the others: 100.0%" in outcome.out
    assert "kind-other" in outcome.err
    metrics = hl.evaluate("run", "mixed").metrics
    assert metrics["accuracy"] == pytest.approx(4 / 5)
    assert (metrics["refused"], metrics["strangers_refused"]) == (pytest.approx(1 / 3), 1)
    assert hoglbp("predict", "run", "mixed/kind-other").out.count("unknown (unlike") == 2


def test_a_threshold_refuses_other_classes_that_look_alike(tmp_path):
    write(tmp_path / "mixed", *patterns(range(4, 12), 3, seed=1))
    images, labels = patterns(range(8), 8)
    model = hl.Classifier().fit(images, [f"kind-{label}" for label in labels])
    metrics = hl.evaluate(model, tmp_path / "mixed", threshold=0.8).metrics
    assert metrics["strangers_refused"] == metrics["accuracy"] == 1


def test_a_class_of_the_users_may_be_called_unknown(tmp_path):
    images, labels = clean(range(3), 3)
    model = quick(images, ["unknown" if label == 2 else f"kind-{label}" for label in labels])
    write(tmp_path, *clean(range(3), 1, seed=1))
    (tmp_path / "kind-2").rename(tmp_path / "unknown")
    to_pil(UNRELATED[0]).save(tmp_path / "unknown/noise.png")
    report = hl.evaluate(model, tmp_path)
    assert (report.metrics["accuracy"], report.metrics["refused"]) == (1, 0)
    assert [result["unlike"] for result in report.results] == [False, False, False, True]


def test_folds_rank_the_wrong_labels_first(tmp_path):
    images, labels = patterns(range(3), 9)
    labels[4], labels[22] = 1, 0
    write(tmp_path / "data", images, labels)
    sweep = hl.train(tmp_path / "data", "auto", feature="thumbnail", folds=2, out=tmp_path / "run")
    wrong = {("kind-1/4.png", "kind-0"), ("kind-0/22.png", "kind-2")}
    assert {(row["image"], row["taken for"]) for row in sweep.review.doubtful[:2]} == wrong
    saved = Path(tmp_path / "run/doubtful-labels.csv").read_text("utf-8-sig").splitlines()
    assert next(csv.DictReader(saved))["image"] == sweep.review.doubtful[0]["image"]
    assert "kind-1/4.png" in str(sweep)
    assert 0 < sweep.review.metrics["calibration_error"] < 0.3
    assert (tmp_path / "run/plots/calibration.png").exists()
