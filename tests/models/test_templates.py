"""The detector's published method, the templates."""

from collections import Counter
from copy import copy
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hoglbp_torch import Detector, InputError, load, read_config, read_image, save
from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.templates import linear_templates
from tests.helpers import assert_same_boxes_reloaded_on_threads, figure_scene, needs_cuda, noise

SCENES = [figure_scene(seed, heights=(70 + 5 * seed, 140 - 5 * seed)) for seed in range(10)]
IMAGES, BOXES = map(list, zip(*SCENES, strict=True))
LYING = [[[y1, x1, y2, x2] for x1, y1, x2, y2 in boxes] for boxes in BOXES]
BOTH_WAYS = {"images": IMAGES + [image.mT for image in IMAGES], "boxes": BOXES + LYING}


def trained(settings=None, device="cpu", **data):
    data = {"images": IMAGES, "boxes": BOXES} | data
    return Detector(read_config("template", settings)).to(device).fit(**data)


@pytest.fixture(scope="module")
def model():
    return trained()


def assert_finds(model, image, boxes, least=0.5):
    found = box.as_boxes(model([image])[0]["boxes"])
    assert len(found) == len(boxes)
    assert box.iou(found, box.as_boxes(boxes)).max(axis=0).min() > least


def test_twenty_boxes_make_a_useful_detector(model):
    scenes = [figure_scene(seed, (260, 420), (60, 120, 200)) for seed in range(100, 110)]
    results = model([image for image, _ in scenes])
    overlaps = [
        box.iou(box.as_boxes(result["boxes"]), box.as_boxes(boxes))
        for result, (_, boxes) in zip(results, scenes, strict=True)
    ]
    assert all((each.max(axis=0) > 0.5).all() for each in overlaps)
    assert sum(map(len, overlaps)) <= 33  # for 30 figures


def test_an_object_at_the_edge_is_found_and_clipped(model):
    image, [[x1, y1, x2, y2]] = figure_scene(100, heights=(120,))
    image = image[:, : round(y2) - 8, round(x1) + 3 :]
    [best] = model([image], threshold=0)[0]["boxes"][:1].double().numpy()
    assert box.iou(best[None], np.array([[0, y1, x2 - x1 - 3, image.shape[1]]])) > 0.6
    assert best[0] >= 0
    assert best[3] <= image.shape[1]


@pytest.mark.parametrize(
    "image", [noise(3, 1, 1), noise(1, 20, 900), torch.full((3, 300, 300), 0.5)]
)
def test_a_small_or_blank_image_gives_no_boxes(model, image):
    [result] = model([image], threshold=0)
    assert (result["boxes"].shape, result["scores"].shape) == ((0, 4), (0,))


def test_reloaded_and_shared_among_threads_it_gives_identical_boxes(model, tmp_path):
    assert_same_boxes_reloaded_on_threads(model, IMAGES, tmp_path / "model")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_torch_back_end_agrees(model, tmp_path, device):
    save(model, tmp_path / "model")
    [defined], [compiled] = load(tmp_path / "model", device, "torch")(IMAGES[:1]), model(IMAGES[:1])
    assert len(defined["scores"]) == 2
    assert_close(defined["scores"].cpu(), compiled["scores"], rtol=0, atol=0.02)


@needs_cuda
def test_trains_on_cuda():
    assert_finds(trained(device="cuda"), *SCENES[0])


def test_search_settings_choose_the_sizes(model):
    model = copy(model)
    image, boxes = figure_scene(100, (260, 420), (60, 200))
    assert_finds(model.search(smallest=130, scale_step=0.9), image, boxes[1:])
    assert_finds(model.search(smallest=50, largest=90), image, boxes[:1])

    def windows_above_the_floor(step):
        settings = {"smallest": 50, "largest": 90, "step": step, "template.floor": -2}
        found = model.network.propose(image[None], read_config("template", settings), 0, None)
        return found.scores.count_nonzero()

    assert 0 < windows_above_the_floor(step=2) < windows_above_the_floor(step=1) / 3
    with pytest.raises(InputError, match="smallest must be at least"):
        model.search(smallest=2)


def test_cutting_a_large_image_into_tiles_loses_nothing(model, monkeypatch):
    monkeypatch.setattr(linear_templates, "_TILE_SIDE", 64)
    monkeypatch.setattr(linear_templates, "_SHEET_PIXELS", 50_000)
    assert_finds(model, *figure_scene(100, (260, 420), (60, 120, 200)))


@pytest.mark.parametrize("step", [1, 3])
def test_packed_tiles_neither_overlap_nor_leave_their_sheet(step, monkeypatch):
    config = read_config("template", {"step": step, "scale_step": 0.85})
    templates = linear_templates.Templates(config.template, "auto", [[20, 48]], 4, smallest=48)

    def windows_of_each_level(sheets):
        counts = Counter()
        for tile in (tile for sheet in sheets for tile in sheet.tiles):
            counts[tile.scale] += len(tile.rows.own) * len(tile.columns.own)
        return counts

    monkeypatch.setattr(linear_templates, "_TILE_SIDE", 10**6)
    monkeypatch.setattr(linear_templates, "_SHEET_PIXELS", 10**9)
    [uncut] = templates.lay_out((700, 1900), config)
    monkeypatch.setattr(linear_templates, "_TILE_SIDE", 360)
    monkeypatch.setattr(linear_templates, "_SHEET_PIXELS", 480_000)
    sheets = list(templates.lay_out((700, 1900), config))
    assert len(sheets) > 5
    assert windows_of_each_level(sheets) == windows_of_each_level([uncut])
    for sheet in sheets:
        places = [[tile.left, tile.top, tile.right, tile.bottom] for tile in sheet.tiles]
        assert all(x2 <= sheet.width and y2 <= sheet.height for _, _, x2, y2 in places)
        assert not any(box.iou(*box.as_boxes(pair)[:, None]) for pair in combinations(places, 2))


def test_a_second_stage_gives_the_very_scores_of_the_first_release():
    folder = Path(__file__).parent / "saved/format-1"
    image = read_image(folder / "scene.png").repeat(1, 2, 2)
    [result] = load(folder / "detector.safetensors")([image])
    assert result["scores"].tolist() == pytest.approx([0.956, 0.9546, 0.95358, 0.94394], abs=2e-5)


def test_a_seed_fixes_the_model():
    first, second = (
        trained({"template.poses": 2}, images=IMAGES[:3], boxes=BOXES[:3]) for _ in range(2)
    )
    assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_bad_boxes_are_counted_and_do_no_harm():
    bad = [
        [5, 5, 7, 7],
        [9, 9, 9, 30],
        [40, 40, 10, 10],
        BOXES[0][0],
        [0, 0, 250, 12],
        [900, 0, 950, 90],
    ]
    model = trained(boxes=[BOXES[0] + bad, *BOXES[1:]])
    reasons = "tiny", "empty", "inverted", "repeated", "oddly shaped", "outside the image"
    assert model.skipped_ == {reason: [0] for reason in reasons}
    assert_finds(model, *figure_scene(100))
    with pytest.raises(InputError, match="1 empty"):
        trained(images=IMAGES[:1], boxes=[bad[1:2]])


@pytest.mark.parametrize("backgrounds", [0, 6])
def test_trains_from_crops(backgrounds):
    corners = [(image, map(round, each)) for image, boxes in SCENES for each in boxes]
    crops = [image[:, y1:y2, x1:x2] for image, (x1, y1, x2, y2) in corners]
    empty = [figure_scene(seed, heights=())[0] for seed in range(backgrounds)]
    image, boxes = figure_scene(100)
    [result] = trained(images=empty, boxes=[[]] * backgrounds, crops=crops)([image], threshold=0)
    assert box.iou(box.as_boxes(result["boxes"][:1]), box.as_boxes(boxes)) > 0.5


def test_two_shapes_get_a_template_each():
    model = trained(**BOTH_WAYS)
    image, [[x1, y1, x2, y2]] = figure_scene(100)
    for result, truth in zip(
        model([image, image.mT]), ([x1, y1, x2, y2], [y1, x1, y2, x2]), strict=True
    ):
        assert box.iou(box.as_boxes(result["boxes"][:1]), box.as_boxes(truth)) > 0.7


def test_each_class_gets_its_own_templates():
    labels = [["standing"] * 2] * 10 + [["lying"] * 2] * 10
    model = trained(**BOTH_WAYS, labels=labels)
    image = figure_scene(100)[0]
    assert [result.names for result in model([image, image.mT])] == [["standing"], ["lying"]]
    assert [maps.shape[:2] for maps in model.network(image[None])] == [(1, 1), (1, 1)]
