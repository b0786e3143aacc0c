"""Exported files, run by onnxruntime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from skimage import data as samples

import hoglbp_torch as hl
from hoglbp_torch.core.boxes import iou
from tests.helpers import figure_scene, hard_images

SAVED = Path(__file__).parent / "models/saved"
LAYERS = [
    *("Grey", "Sobel", "HOGLBP", "FHOG", "DenseSIFT", "Steerable", "PooledLBP"),
    *("RotationInvariantLBP", "ColourHistogram", "Thumbnail", "Lab", "YCbCr"),
]


def run(file, pixels):
    session = onnxruntime.InferenceSession(file)
    return session.run(None, {session.get_inputs()[0].name: np.ascontiguousarray(pixels)})


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_alone_with_a_free_batch_size(tmp_path, name):
    layer = getattr(hl, name)()
    images = torch.stack([each.expand(3, -1, -1) for each in hard_images(53, 43).values()])
    [features] = run(hl.export(layer, tmp_path / "a.onnx", (53, 43)), images.numpy())
    np.testing.assert_allclose(features, layer(images), atol=5e-4)


@pytest.mark.parametrize(
    "name",
    [
        *("format-2/auto", "format-2/uneven-svm", "format-1/hoglbp-perceptron"),
        *("format-1/pooled-lbp-bow-svm", "format-1/steerable-rbf-svm"),
    ],
)
def test_a_classifier_takes_any_size(tmp_path, name):
    model = hl.load(SAVED / f"{name}.safetensors")
    file = hl.export(model, tmp_path / "a.onnx")
    metadata = {each.key: json.loads(each.value) for each in onnx.load(file).metadata_props}
    assert metadata["classes"] == model.classes
    for size in (40, 50), (333, 210):
        pixels = figure_scene(0, size, (30,))[0].permute(1, 2, 0).numpy()
        [scores], [result] = run(file, pixels), model([pixels])
        assert scores.shape == (len(model.classes),)
        assert scores[-len(result["outputs"]) :] == pytest.approx(result["outputs"], abs=0.03)


@pytest.mark.parametrize("name", ["face", "network", "template"])
def test_a_detector_gives_the_librarys_boxes(hoglbp, name):
    source, pixels = name, samples.astronaut()
    if name != "face":
        source = SAVED / f"format-2/{name}.safetensors"
        pixels = hl.read_image(SAVED / "format-2/scene.png").permute(1, 2, 0).numpy()
    hoglbp("export", source, "--out", "a.onnx", "--size", *pixels.shape[:2])
    (boxes, scores, labels), [result] = run("a.onnx", pixels), hl.load(source)([pixels])
    assert len(boxes) == len(result["boxes"]) > 0
    assert iou(boxes, result["boxes"].numpy()).diagonal().min() > 0.95
    assert scores == pytest.approx(result["scores"], abs=0.02)
    assert labels.tolist() == result["labels"].tolist()
    assert run("a.onnx", pixels * 0)[0].shape == (0, 4)
    assert {node.domain for node in onnx.load("a.onnx").graph.node} == {""}
    assert str(Path(hl.__file__).parent).encode() not in Path("a.onnx").read_bytes()


def test_what_cannot_be_exported_is_named(hoglbp):
    hoglbp("export", SAVED / "format-2/locator.safetensors", "--out", "a.onnx", fails="a locator")
    hoglbp("export", SAVED / "format-1/detector.safetensors", "--out", "a.onnx", fails="verifier")
    Path("mine.onnx").write_text("precious")
    hoglbp("export", "face", "--out", "mine.onnx", fails="not an earlier export")
    assert [path.name for path in Path().iterdir()] == ["mine.onnx"]


def test_a_file_that_disagrees_is_not_written(tmp_path):
    class Fickle(torch.nn.Module):
        def forward(self, images):
            return images.float() * (2 if torch.compiler.is_exporting() else 1)

    with pytest.raises(hl.InputError, match="does not give the library's results"):
        hl.export(Fickle(), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())
