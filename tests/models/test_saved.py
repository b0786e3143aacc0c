"""Models as earlier releases saved them, made from generated data. Never save these again."""

import json
from pathlib import Path

import pytest

from hoglbp_torch import load, read_image
from hoglbp_torch.cli.jobs import job_for

FILES = sorted(Path(__file__).parent.glob("saved/format-*/*.safetensors"))


def leaves(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]


def test_every_kind_has_a_saved_model():
    assert {load(file).config.kind for file in FILES} == {"classifier", "detector", "locator"}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_it_opens_and_predicts_as_it_did(file):
    model, expected = load(file), json.loads(file.with_suffix(".json").read_text())
    [result] = model([read_image(file.with_name(expected.pop("image")))])
    answer = job_for(model).as_json(result)
    for got, wanted in zip(
        leaves([answer[key] for key in expected]), leaves(expected), strict=True
    ):
        assert got == (wanted if isinstance(wanted, str) else pytest.approx(wanted, 2e-3, 2e-3))
