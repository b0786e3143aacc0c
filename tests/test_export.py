"""Exported files, run by onnxruntime."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from skimage import data as samples
from torch.onnx._internal.exporter._registration import ONNXRegistry

import hoglbp_torch as hl
from hoglbp_torch.core.boxes import iou
from hoglbp_torch.features.resize import resize
from tests.helpers import figure_scene, hard_images, noise
from tests.made_parts import plate, spotted

SAVED = Path(__file__).parent / "models/saved"
LAYERS = [
    *("Grey", "Sobel", "HOGLBP", "FHOG", "DenseSIFT", "Steerable", "PooledLBP"),
    *("RotationInvariantLBP", "ColourHistogram", "Thumbnail", "Lab", "YCbCr"),
]
# Two scales take every path that three do, and the classifiers below have three.
SETTINGS = {"PooledLBP": {"scales": 2}, "RotationInvariantLBP": {"scales": 1}}


@pytest.fixture(autouse=True, scope="module")
def _one_registry():
    """Torch would parse all of its ONNX operators again for each file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ONNXRegistry, "from_torchlib", staticmethod(cache(ONNXRegistry.from_torchlib))
        )
        yield


def run(file, pixels):
    session = onnxruntime.InferenceSession(file)
    return session.run(None, {session.get_inputs()[0].name: np.ascontiguousarray(pixels)})


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_alone_with_a_free_batch_size(tmp_path, name):
    layer = getattr(hl, name)(**SETTINGS.get(name, {}))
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
    source, pixels, search, options = name, samples.astronaut(), {}, []
    if name != "face":
        source = SAVED / f"format-2/{name}.safetensors"
        pixels = hl.read_image(SAVED / "format-2/scene.png").permute(1, 2, 0).numpy()
    if name == "template":  # each level of the pyramid takes time to trace
        search, options = {"scale_step": 0.6}, ["--scale-step", 0.6]
    hoglbp("export", source, "--out", "a.onnx", "--size", *pixels.shape[:2], *options)
    boxes, scores, labels = run("a.onnx", pixels)
    [result] = hl.load(source).search(**search)([pixels])
    assert len(boxes) == len(result["boxes"]) > 0
    assert iou(boxes, result["boxes"].numpy()).diagonal().min() > 0.95
    assert scores == pytest.approx(result["scores"], abs=0.02)
    assert labels.tolist() == result["labels"].tolist()
    assert run("a.onnx", pixels * 0)[0].shape == (0, 4)
    assert {node.domain for node in onnx.load("a.onnx").graph.node} == {""}
    assert str(Path(hl.__file__).parent).encode() not in Path("a.onnx").read_bytes()


def test_a_defect_finder_takes_any_size(tmp_path):
    model = hl.load(SAVED / "format-5/fixed-parts.safetensors")
    file = hl.export(model, tmp_path / "a.onnx")
    for image in plate(100, shift=(4, -3)), resize(spotted(plate(101)), (150, 201)):
        score, scores = run(file, image.permute(1, 2, 0).numpy())
        [result] = model([image])
        assert score == pytest.approx(result["score"], abs=0.01)
        np.testing.assert_allclose(scores, result["map"], atol=0.03)


def test_only_slices_of_different_axes_are_joined(tmp_path):
    class Crops(torch.nn.Module):
        def forward(self, images):
            return images[:, :, 1:6, 2::2].float() - images[:, :, 2:, :3].narrow(-2, 1, 5).float()

    images = noise(2, 3, 9, 8)
    file = hl.export(Crops(), tmp_path / "a.onnx", (9, 8))
    np.testing.assert_array_equal(run(file, images.numpy())[0], Crops()(images))
    assert [node.op_type for node in onnx.load(file).graph.node].count("Slice") == 3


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
