import json

import pytest
import safetensors
import safetensors.torch
import torch

from hoglbp_torch import Classifier, InputError, load, read_config, save
from hoglbp_torch.data.images import to_pil
from tests.helpers import needs_cuda, noise

IMAGES = noise(6, 3, 40, 32)


@pytest.fixture
def model():
    settings = {"size": [32, 32], "hog.bins": 6, "hog.cell": 5, "perceptron.hidden": 8}
    model = Classifier(read_config("human", settings), ["no", "yes"], positive="yes")
    return model.fit(IMAGES, ["no", "yes"] * 3)


def scores(results):
    return [result["score"] for result in results]


def test_takes_tensors_arrays_and_pil_images(model):
    expected = scores(model(IMAGES))
    arrays = IMAGES.permute(0, 2, 3, 1).numpy()
    for images in list(IMAGES), IMAGES / 255, arrays, list(arrays), map(to_pil, IMAGES):
        assert scores(model(images)) == expected
    assert model([]) == model(IMAGES[:0]) == []


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (torch.full((1, 3, 32, 32), torch.nan), "NaN"),
        (IMAGES.float(), r"range \[0, 1\]"),
        (IMAGES / 255 - 0.5, r"range \[0, 1\]"),
        (IMAGES.permute(0, 2, 3, 1), "permute"),
        (to_pil(IMAGES[0]), r"\[image\]"),
        (["a.png"], "a.png: No such file"),
        (noise(3, 32, 32).numpy(), "one colour image or three"),
        (noise(1, 3, 8, 8), "too small"),
    ],
)
def test_wrong_pixels_are_refused(model, images, message):
    with pytest.raises(InputError, match=message):
        model(images)


@pytest.mark.parametrize(
    ("output", "threshold", "label"),
    [(0.61, None, "yes"), (0.59, None, "borderline"), (0.39, None, "no"), (0.45, 0.4, "yes")],
)
def test_verdicts(model, output, threshold, label):
    model.learner[2].weight.data.zero_()
    model.learner[2].bias.data.fill_(torch.tensor(output).logit())
    assert model(IMAGES[:1], threshold)[0]["label"] == label


def test_a_saved_model_is_complete(model, tmp_path):
    save(model, tmp_path / "m")
    assert load(tmp_path / "m").config == model.config
    assert scores(load(tmp_path / "m")(IMAGES)) == scores(model(IMAGES))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"0.6", b"0.7", 1),
        lambda data: safetensors.torch.save({"weight": torch.ones(1)}),
    ],
)
def test_a_damaged_file_is_refused(model, tmp_path, damage):
    save(model, tmp_path / "m")
    (tmp_path / "m").write_bytes(damage((tmp_path / "m").read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "m")


def test_a_newer_format_is_refused(tmp_path):
    safetensors.torch.save_file({}, tmp_path / "m", {"hoglbp": json.dumps({"format": 99})})
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        load(tmp_path / "m")


@needs_cuda
def test_cuda_matches_the_cpu(model):
    expected = scores(model(IMAGES))
    assert scores(model.cuda()(IMAGES.cuda())) == pytest.approx(expected, abs=1e-4)
