"""The detector's usual method, the network."""

import random
from copy import copy
from itertools import combinations

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image, ImageDraw
from torch.testing import assert_close

from hoglbp_torch import Detector, InputError, draw, load, read_config, save
from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.configs import as_toml
from hoglbp_torch.data.images import from_pil, to_pil
from hoglbp_torch.detect.network import scanner
from hoglbp_torch.detect.network.grid_perceptron import rectified_convolution
from hoglbp_torch.features.cells import described_cells
from hoglbp_torch.pictures import drawing
from tests.helpers import assert_same_boxes_reloaded_on_threads, needs_cuda, noise, shape_scene

# Crosses are rare.
LABELS = [["ring", "cross" if seed % 4 == 0 else "ring", "ring"] for seed in range(12)]
IMAGES, BOXES = map(list, zip(*map(shape_scene, range(12), LABELS), strict=True))
SMALL = {"network.widths": [16, 24, 32], "network.steps": 250}


def trained(settings=None, device="cpu", **data):
    data = {"images": IMAGES, "boxes": BOXES, "labels": LABELS} | data
    return Detector(read_config("detector", SMALL | (settings or {}))).to(device).fit(**data)


@pytest.fixture(scope="module")
def model():
    return trained()


def assert_finds(model, image, boxes, least=0.5):
    [result] = model([image])
    overlaps = box.iou(box.as_boxes(result["boxes"]), box.as_boxes(boxes))
    assert len(overlaps) == len(boxes)
    assert overlaps.max(axis=0).min() > least
    return [result.names[index] for index in overlaps.argmax(axis=0)]


def test_every_class_is_found_with_the_right_counts(model):
    assert model.classes == ["cross", "ring"]
    for seed in range(100, 110):
        kinds = ["cross", "ring", "cross"]
        assert assert_finds(model, *shape_scene(seed, kinds)) == kinds


def test_objects_that_fill_the_image_are_cut_by_it_or_crowd_it(model):
    assert_finds(model, *shape_scene(100, ["ring"], (300, 300), (290, 295)))
    image, [[x1, y1, x2, y2]] = shape_scene(101, ["ring"])
    left = round(x1 + 0.3 * (x2 - x1))
    assert_finds(model, image[:, :, left:], [[0, y1, x2 - left, y2]])
    crowd = shape_scene(102, ["ring"], (32, 32), (28, 29))[0].repeat(1, 20, 25)
    assert model([crowd])[0].counts == {"ring": 500}


@pytest.mark.parametrize("kind", ["speck", "scratch"])
def test_tiny_and_thin_objects_are_learnt(kind):
    def scene(seed):
        rng = random.Random(seed)
        picture = to_pil(noise(1, 150, 200, seed=seed) // 8 + 150)
        boxes = []
        for slot in range(2):
            width, height = (5, 5) if kind == "speck" else (rng.randint(50, 90), 3)
            x, y = rng.randint(5, 100), rng.randint(10, 60) + 75 * slot
            ImageDraw.Draw(picture).rectangle((x, y, x + width - 1, y + height - 1), (70, 70, 70))
            boxes.append([x, y, x + width, y + height])
        return from_pil(picture), boxes

    images, boxes = zip(*map(scene, range(10)), strict=True)
    # As long as the shortest default training: with less, rounding decides the outcome.
    model = trained({"network.steps": 500}, images=images, boxes=boxes, labels=None)
    for seed in range(100, 104):
        assert assert_finds(model, *scene(seed), least=0.4) == ["object"] * 2


@pytest.mark.parametrize(
    "image", [noise(3, 1, 1), noise(1, 3, 900), torch.full((3, 300, 300), 0.5)]
)
def test_a_small_or_blank_image_gives_no_boxes(model, image):
    [result] = model([image])
    assert [each.shape for each in result.values()] == [(0, 4), (0,), (0,)]


def test_reloaded_and_shared_among_threads_it_gives_identical_boxes(model, tmp_path):
    assert_same_boxes_reloaded_on_threads(model, IMAGES, tmp_path / "model")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_torch_back_end_and_a_batch_agree(model, tmp_path, device):
    save(model, tmp_path / "model")
    defined = load(tmp_path / "model", device, "torch")
    assert defined.batch >= 3
    for got, wanted in zip(defined(IMAGES[:3]), model(IMAGES[:3]), strict=True):
        assert len(got["scores"]) == 3
        assert_close(got["scores"].cpu(), wanted["scores"], rtol=0, atol=0.02)


def test_its_network_is_tensors_in_and_out(model):
    images = (torch.stack(IMAGES[:2])[..., :150, :199] / 255).requires_grad_()
    maps = model.network(images)
    assert maps.shape == (2, 2 + 4, 19, 25)
    maps.sum().backward()
    assert images.grad.any()
    model.zero_grad()


@needs_cuda
def test_trains_on_cuda():
    model = trained(device="cuda")
    for seed in range(100, 104):
        kinds = ["cross", "ring", "cross"]
        assert assert_finds(model, *shape_scene(seed, kinds)) == kinds


def test_search_settings_choose_the_sizes(model):
    small, large = (shape_scene(100, ["ring"], sides=(side, side)) for side in (30, 140))
    image, moved = torch.cat([small[0], large[0]], dim=2), np.add(large[1], [200, 0, 200, 0])
    searching = copy(model)
    assert_finds(searching.search(smallest=100, scale_step=0.8), image, moved)
    assert_finds(searching.search(smallest=24, largest=60), image, small[1])
    for wrong, message in ({"smallest": 2}, "at least"), ({"step": 2}, "for templates"):
        with pytest.raises(InputError, match=message):
            searching.search(**wrong)


def test_cutting_a_large_image_into_tiles_loses_nothing(model, monkeypatch):
    image, boxes = shape_scene(100, ["ring", "cross"] * 5, (300, 600))
    monkeypatch.setattr(scanner, "_TILE_SIDE", 100)
    monkeypatch.setattr(scanner, "_SMALL_LEVEL", 20_000)
    assert assert_finds(model, image, boxes) == ["ring", "cross"] * 5


@pytest.mark.parametrize("seed", range(20))
def test_sheets_hold_every_level_once_without_overlap(seed):
    rng = np.random.default_rng(seed)
    size, zooms = rng.integers(20, 2500, 2).tolist(), 1.3 * rng.uniform(0.5, 0.9) ** np.arange(8)
    covered = dict.fromkeys(1 / zooms, 0)
    for sheet in scanner.lay_out(size, zooms):
        places = [[tile.left, tile.top, tile.right, tile.bottom] for tile in sheet.tiles]
        assert not any(box.iou(*box.as_boxes(pair)[:, None]) for pair in combinations(places, 2))
        for tile in sheet.tiles:
            covered[tile.scale] += len(tile.rows.own) * len(tile.columns.own)
    for zoom in zooms:
        assert covered[1 / zoom] == max(round(size[0] * zoom), 1) * max(round(size[1] * zoom), 1)


@pytest.mark.parametrize(
    ("config", "key", "value", "remedy"),
    [
        ("detector", "template.C", 1, "--config template"),
        ("detector", "step", 2, "raise smallest"),
        ("template", "network.effort", 2, "--config detector"),
        ("template", "caution", 0.2, "--config detector"),
        ("template", "augment.paste", 0.5, "--config detector"),
    ],
)
def test_a_setting_of_the_other_method_is_refused_and_never_listed(config, key, value, remedy):
    with pytest.raises(InputError, match=f"{key} is for .*{remedy}"):
        read_config(config, {key: value})
    assert key not in read_config(config).settings()
    assert f"\n{key.rpartition('.')[2]} =" not in as_toml(read_config(config)).decode()


def test_a_config_may_list_the_defaults_of_the_other_method(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text('kind = "detector"\nstep = 1\n[template]\nC = 0.004\nsize = "auto"')
    assert read_config(file) == read_config("detector")
    file.write_text(
        'kind = "detector"\nmethod = "template"\ncaution = 0.0\n[network]\nwidths = [24, 48, 64]'
    )
    assert read_config(file) == read_config("detector", {"method": "template"})


def test_a_seed_fixes_the_model_and_a_second_fit_starts_afresh():
    state, brief = torch.get_rng_state(), {"network.steps": 10}
    once = trained(brief)
    twice = trained(
        brief, images=[IMAGES[0].repeat(1, 2, 2)], boxes=[[[0, 0, 300, 200]]], labels=[[7]]
    )
    assert twice.classes == [7]
    twice.fit(IMAGES, BOXES, LABELS)
    assert_close(twice.state_dict(), once.state_dict(), rtol=0, atol=0)
    assert (twice.facts(), twice.config) == (once.facts(), read_config("detector", SMALL | brief))
    assert torch.equal(torch.get_rng_state(), state)


def test_bad_boxes_are_counted_and_do_no_harm():
    bad = [[5, 5, 7, 7], [9, 9, 9, 30], [40, 40, 10, 10], BOXES[0][0], [900, 0, 950, 90]]
    model = trained(boxes=[BOXES[0] + bad, *BOXES[1:]], labels=None)
    reasons = "tiny", "empty", "inverted", "repeated", "outside the image"
    assert model.skipped_ == {reason: [0] for reason in reasons}
    assert_finds(model, *shape_scene(100, ["ring"]))


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, {"boxes": [[[9, 9, 9, 30]]] * 12, "labels": None}, "12 empty"),
        ({}, {"labels": [["ring"]] * 12}, "image 0 has 3 boxes but 1 labels"),
        ({}, {"boxes": BOXES[:3]}, "for each of the 12 images"),
        ({}, {"crops": IMAGES[:1]}, "could be of any of cross, ring"),
        ({"classes": ["square"]}, {}, "no box is of the class square"),
        ({"network.learning_rate": 1e4}, {}, "diverged"),
    ],
)
def test_what_cannot_be_learnt_is_refused(settings, data, message):
    with pytest.raises(InputError, match=message):
        trained(settings, **data)


@pytest.mark.parametrize("backgrounds", [0, 6])
def test_trains_from_crops(backgrounds):
    crops = [shape_scene(seed, ["ring"], (40, 40), (38, 40))[0] for seed in range(12)]
    empty = [shape_scene(seed, [])[0] for seed in range(backgrounds)]
    image, boxes = shape_scene(100, ["ring"])
    model = trained(images=empty, boxes=[[]] * backgrounds, labels=None, crops=crops)
    assert box.iou(box.as_boxes(model([image], 0)[0]["boxes"][:1]), box.as_boxes(boxes)) > 0.5


@pytest.mark.parametrize("seed", range(8))
def test_its_kernels_agree_with_their_definitions(seed):
    rng = np.random.default_rng(seed)
    side, inputs, units = 1 + seed % 2 * 2, int(rng.integers(1, 40)), 8 * int(rng.integers(1, 14))
    maps = noise(2, *rng.integers(1, 30, 2), inputs, seed=seed) / 255
    weights = noise(side, side, inputs, units) / 255 - 0.5, noise(units) / 255 - 0.5
    arguments = maps, *weights, *rng.integers(1, 3, 2).tolist()
    assert_close(
        rectified_convolution(*arguments),
        rectified_convolution(*arguments, backend="torch"),
        rtol=0,
        atol=1e-4,
    )

    arguments = noise(2, 1 + seed % 2 * 2, *rng.integers(4, 50, 2)), noise(3, 3) / 25_500
    assert_close(
        described_cells(*arguments), described_cells(*arguments, backend="torch"), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize(("size", "dilation"), [((13, 17), 1), ((21, 9), 2), ((1, 200), 3)])
def test_a_wide_layer_searches_by_its_kernel_as_by_its_definition(size, dilation):
    weights = noise(3, 3, 24, 48) / 255 - 0.5, noise(48) / 255 - 0.5
    arguments = noise(2, *size, 24) / 255, *weights, 1, dilation
    wanted = rectified_convolution(*arguments, backend="torch")
    assert_close(rectified_convolution(*arguments), wanted, rtol=0, atol=2e-4)


def test_cells_tell_a_faint_mark_from_a_strong_one():
    images = torch.full((3, 1, 32, 32), 100, dtype=torch.uint8)
    images[1, :, 13:15, 13:15], images[2, :, 13:15, 13:15] = 104, 180
    flat, faint, strong = described_cells(images, torch.zeros(3, 3))[:, 3, 3]
    assert_close(faint[:29], strong[:29], rtol=0, atol=1e-3)  # HOG alone cannot
    assert_close(flat, torch.zeros(40))
    assert (faint[32:39] < strong[32:39]).all()
    assert faint[34] == pytest.approx(3 / (3 + 6) / 2)  # its brightest pixel is 3 above its mean


def test_a_drawing_has_a_colour_for_each_class_and_tags_hide_no_crowd(model):
    image = shape_scene(100, ["cross", "ring"])[0]
    colours = {
        f"#{r:02x}{g:02x}{b:02x}"
        for _, (r, g, b) in draw(image, model([image])[0]).getcolors(10**6)
    }
    assert {drawing.class_colour(0), drawing.class_colour(1)} <= colours

    picture = Image.new("RGB", (300, 300))
    crowd = [[x, y, x + 30, y + 30] for x in range(0, 300, 30) for y in range(0, 300, 30)]
    assert drawing.draw_boxes(picture, crowd, ["face 0.99"] * 100) == 100
    assert not np.array(picture).reshape(10, 30, 10, 30, 3)[:, 4:-4, :, 4:-4].any()


def test_the_shipped_face_model_finds_the_astronaut_upright_and_tilted():
    model = load("face")
    picture = Image.fromarray(skimage.data.astronaut())
    face = [[175, 70, 275, 170]]
    assert_finds(model, picture, face, least=model.config.scoring.iou)
    for tilt in -20, 20:
        [result] = model([picture.rotate(tilt, Image.Resampling.BILINEAR, center=(225, 120))])
        overlap = box.iou(box.as_boxes(result["boxes"][:1]), box.as_boxes(face))
        assert overlap > model.config.scoring.iou


def test_every_face_in_a_crowd_is_found():
    head = Image.fromarray(skimage.data.astronaut()[30:210, 135:315]).resize((60, 60))
    assert len(load("face")([np.tile(head, (12, 14, 1))])[0]["boxes"]) == 12 * 14


@pytest.mark.parametrize("name", ["face", "pedestrian"])
def test_a_shipped_model_has_the_settings_of_its_config_and_sees_nothing_in_coffee(name):
    model = load(name)
    assert model.config == read_config(name)
    assert not len(model([skimage.data.coffee()])[0]["boxes"])


def test_enlarging_a_photo_to_a_phones_size_adds_no_faces():
    picture = Image.fromarray(skimage.data.astronaut()).resize(
        (3024, 3024), Image.Resampling.BICUBIC
    )
    assert_finds(load("face"), picture, np.multiply([[175, 70, 275, 170]], 3024 / 512), 0.3)
