"""Models as earlier releases saved them, made from generated data. Never save these again."""

import json
from pathlib import Path

import pytest

from hoglbp_torch import HOG, HOGLBP, LBP, Classifier, load, save
from tests.helpers import noise

FILES = sorted(Path(__file__).parent.glob("saved/format-*/*.safetensors"))


def leaves(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]


def test_every_kind_has_a_saved_model():
    kinds = {load(file).config.kind for file in FILES}
    assert kinds == {"classifier", "detector", "locator", "defect-finder"}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_it_opens_and_predicts_as_it_did(file, tmp_path):
    model, expected = load(file), json.loads(file.with_suffix(".json").read_text())
    save(model, tmp_path / "again")
    assert load(tmp_path / "again").config == model.config
    [result] = load(tmp_path / "again")([file.with_name(expected.pop("image"))])
    answer = result.as_json()
    for got, wanted in zip(
        leaves([answer[key] for key in expected]), leaves(expected), strict=True
    ):
        assert got == (wanted if isinstance(wanted, str) else pytest.approx(wanted, 2e-3, 2e-3))


@pytest.mark.parametrize(
    "layer",
    [
        HOG(preset="opencv"),
        HOG(block=3, preset="scikit-image", norm="l1"),
        HOG(cell=(8, 4)),
        HOG(signed=True, stride=(4, 8), window="auto", clip=0.3, norm="l2-hys", colour=True),
        LBP(radius=2, points=12, mapping="invariant-uniform"),
        HOGLBP(HOG(gamma=True), LBP(preset="scikit-image")),
    ],
)
def test_a_variant_that_was_given_as_a_layer_is_saved_whole(layer, tmp_path):
    images = noise(8, 3, 32, 32)
    model = Classifier(feature=layer, learner="svm").fit(images, [0, 1] * 4)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").features(images).equal(layer(images))
