"""A model that learns from 16-bit images keeps their range, and uses it for every kind of input."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import hoglbp_torch as hl
from hoglbp_torch.page.viewer import Viewer
from tests.helpers import bin_photo, figure_scene, noise, portrait, write_deep_video

LEVELS = {"cool": 29_000, "mild": 29_300, "warm": 29_600}
SETTINGS = {"feature": "colour-histogram", "learner": "ridge", "size": (24, 24)}


def field(level, seed=0):
    """At its own contrast, every one of these would look the same."""
    return level + noise(24, 24, seed=seed).numpy().astype(np.uint16)


def thermal(image):
    """H x W x C, in a narrow band."""
    return 29_000 + 2 * image.permute(1, 2, 0).numpy().astype(np.uint16)


def labels(results):
    return [result["label"] for result in results]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("thermal")
    for name, level in LEVELS.items():
        for seed, part in enumerate(["train"] * 4 + ["test"]):
            (root / part / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(field(level, level + seed)).save(root / part / name / f"{seed}.png")
    Image.fromarray(field(29_900)).save(root / "test/warm/warmer.png")
    return root


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    return hl.train(folder, out=tmp_path_factory.mktemp("run"), settings=SETTINGS)


def test_the_range_comes_from_the_training_images_and_is_kept_and_said(run, folder):
    assert run.metrics["accuracy"] == 1
    assert run.model.pixel_range[:2] == pytest.approx((29_000, 29_855), abs=3)
    assert hl.load(run.folder).pixel_range == run.model.pixel_range
    assert f"{run.model.pixel_range} is taken for black to white" in str(hl.inspect(folder))


def test_every_kind_of_input_is_read_with_it(run, tmp_path, caplog):
    fields = np.stack([field(level) for level in [*LEVELS.values(), 29_000, 29_000]])
    tifffile.imwrite(tmp_path / "stack.tif", fields, photometric="minisblack")
    Image.fromarray(fields[0]).save(tmp_path / "cool.png")
    video = write_deep_video(tmp_path / "a.mkv", fields[:1])
    in_memory = fields, torch.from_numpy(fields)[:, None], [*fields.astype(np.float32)]
    for inputs in tmp_path / "stack.tif", *in_memory, [*map(Image.fromarray, fields)]:
        assert labels(run.model.predict(inputs)) == [*LEVELS, "cool", "cool"]
    scores = [
        each["score"] for each in run.model.predict([fields[0], tmp_path / "cool.png", video])
    ]
    assert scores == pytest.approx([scores[0]] * 3)
    run.model.draw(fields[0]), run.model.explain(fields[0])
    assert not caplog.messages


def test_features_share_one_range(run, folder, tmp_path):
    files = hl.write_features([folder / "train"], tmp_path / "a.npy", model=run)
    images = torch.stack([hl.read_image(file, run.model.pixel_range) for file in files])
    assert np.load(tmp_path / "a.npy") == pytest.approx(run.model.features(images).numpy())

    hl.write_features([folder / "train"], tmp_path / "b.npy", feature="colour-histogram")
    assert np.load(tmp_path / "b.npy") == pytest.approx(np.load(tmp_path / "a.npy"))

    sklearn = pytest.importorskip("hoglbp_torch.compat.sklearn")
    transformer = sklearn.FeatureTransformer(hl.ColourHistogram()).fit(files)
    assert transformer.transform(files[:1])[0] == pytest.approx(np.load(tmp_path / "a.npy")[0])


def test_a_training_image_is_recognised_in_a_test(run, folder, tmp_path):
    data = shutil.copytree(folder / "test", tmp_path / "data")
    shutil.copy(folder / "train/cool/0.png", data / "cool/copy.png")
    assert "cool/copy.png" not in [each.file for each in hl.evaluate(run, data).samples]


def test_the_page_uses_it_and_shows_the_warning(run, tmp_path):
    viewer = Viewer(run.model, "thermal")
    assert all(viewer.show(key, None, pictures=False)["judgement"]["is_right"] for key in "012")
    cool, warm = (np.mean(Image.open(io.BytesIO(viewer.thumbnail(index)))) for index in (0, 2))
    assert warm - cool == pytest.approx(600 / 855 * 255, abs=5)
    Image.fromarray(field(7000)).save(tmp_path / "a.png")
    with (tmp_path / "a.png").open("rb") as file:
        shown = viewer.show(viewer.add_file(file), None, pictures=False)
    assert "far outside the training images'" in shown["warning"]


def test_an_exported_file_takes_the_cameras_own_values(run, tmp_path, caplog):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(hl.export(run, tmp_path / "a.onnx"))
    stated = json.loads(session.get_modelmeta().custom_metadata_map["pixel_range"])
    assert stated == [*run.model.pixel_range[:2]]
    for levels in map(field, LEVELS.values()):
        [scores] = session.run(None, {"image": np.dstack([levels] * 3).astype(np.float32)})
        assert scores == pytest.approx(run.model([levels])[0]["outputs"].numpy(), abs=1e-3)
    assert "8 bits" not in caplog.text


def test_a_video_outside_the_range_gets_one_warning(run, tmp_path, caplog):
    run.model.predict(write_deep_video(tmp_path / "a.mkv", [field(29_000), *[field(7000)] * 3]))
    [warning] = caplog.messages
    assert "a.mkv, frame 1: its pixels run from 7,00" in warning


def test_boxes_are_named_at_the_classifiers_own_range(run, tmp_path):
    grey = thermal(portrait())[..., 1] - 29_000
    frames = [level + grey // 2 for level in (29_000, 29_600)]
    Image.fromarray(frames[1]).save(tmp_path / "a.png")
    inputs = [write_deep_video(tmp_path / "a.mkv", frames[:1]), tmp_path / "a.png"]
    results = hl.predict_files("face", inputs, classify=run.model, classify_threshold=0)
    assert [result.names for result in results] == [["cool"], ["warm"]]


def test_a_detector_learns_and_finds_as_it_would_from_8_bits():
    images, boxes = zip(*(figure_scene(seed, (110, 90), (70,)) for seed in range(3)), strict=True)
    for image in images:
        image[:, :3, :3], image[:, -3:, -3:] = 0, 255
    plain = hl.Detector("template").fit(images, boxes)
    deep = hl.Detector("template").fit([*map(thermal, images)], boxes)
    assert deep.pixel_range[:2] == (29_000, 29_510)
    dim = images[0] // 2
    assert deep([thermal(dim)], 0)[0]["scores"].equal(plain([dim], 0)[0]["scores"])


def test_a_locator_sees_a_colour_alike_whatever_else_is_in_view():
    photos, masks = zip(*(bin_photo(seed, [3], zoom=0.4) for seed in range(3)), strict=True)
    config = hl.read_config("barrel", {"colour.components": 1, "colour.backgrounds": 2})
    model = hl.Locator(config).fit([*map(thermal, photos)], masks)
    photo = thermal(photos[0])
    photo[:10, :10] = 60_000  # the sun
    assert model.pixel_range.high < 30_000
    assert len(model([photo])[0]["boxes"]) == 1
    assert (model.mask(photo) == masks[0]).mean() > 0.98


def test_an_older_model_scales_as_it_did_and_says_so(caplog):
    saved = Path(__file__).parent / "saved/format-3"
    [result] = hl.load(saved / "deep.safetensors").predict(saved / "deep.png")
    assert result["score"] == pytest.approx(json.loads((saved / "deep.json").read_text())["score"])
    assert "train it again" in caplog.text


@pytest.mark.parametrize("name", ["face", "pedestrian"])
def test_a_shipped_model_takes_each_images_own_contrast(name):
    assert hl.load(name).pixel_range is None
