from itertools import combinations

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hoglbp_torch import Detector, InputError, load, read_config, save
from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.templates import bank as templates
from hoglbp_torch.detect.templates.photo import Photo
from hoglbp_torch.detect.templates.sheets import cut_tiles, pack
from tests.helpers import assert_same_boxes_reloaded_on_threads, figure_scene, needs_cuda, noise

SCENES = [figure_scene(seed, heights=(70 + 5 * seed, 140 - 5 * seed)) for seed in range(10)]
IMAGES, BOXES = map(list, zip(*SCENES, strict=True))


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
        box.iou(box.as_boxes(r["boxes"]), box.as_boxes(s[1]))
        for r, s in zip(results, scenes, strict=True)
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
    assert_close(defined["scores"].cpu(), compiled["scores"], rtol=0, atol=0.02)


@needs_cuda
def test_trains_on_cuda():
    assert_finds(trained(device="cuda"), *SCENES[0])


def test_search_settings_choose_the_sizes():
    model, (image, boxes) = trained(), figure_scene(100, (260, 420), (60, 200))
    assert_finds(model.search(smallest=130, scale_step=0.9), image, boxes[1:])
    assert_finds(model.search(smallest=50, largest=90), image, boxes[:1])
    every, coarse = (
        model.network[0].scan(Photo(image, "auto"), model.search(step=step).config, 50, 90, -2)
        for step in (1, 2)
    )
    assert 0 < len(coarse[0]) < len(every[0]) / 3
    with pytest.raises(InputError, match="smallest must be at least"):
        model.search(smallest=2)


def test_cutting_a_large_image_into_tiles_loses_nothing(model, monkeypatch):
    monkeypatch.setattr(templates, "_TILE_SIDE", 64)
    monkeypatch.setattr(templates, "_SHEET_PIXELS", 50_000)
    assert_finds(model, *figure_scene(100, (260, 420), (60, 120, 200)))


@pytest.mark.parametrize("step", [1, 3])
def test_packed_tiles_neither_overlap_nor_leave_their_sheet(step):
    tiles = cut_tiles((700, 1900), [4 / 0.85**level for level in range(22)], (14, 7), (3, 2), 90)
    sheets = list(pack(tiles, 30_000, step))
    assert sorted(tile for sheet in sheets for tile in sheet.tiles) == sorted(tiles)
    for sheet in sheets:
        places = [
            [x, y, x + t.columns, y + t.rows]
            for t, (y, x) in zip(sheet.tiles, sheet.corners, strict=True)
        ]
        assert all(x2 <= sheet.columns and y2 <= sheet.rows for _, _, x2, y2 in places)
        assert not any(
            box.iou(box.as_boxes(a), box.as_boxes(b)) for a, b in combinations(places, 2)
        )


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
    lying = [[[y1, x1, y2, x2] for x1, y1, x2, y2 in boxes] for boxes in BOXES]
    model = trained(images=IMAGES + [image.mT for image in IMAGES], boxes=BOXES + lying)
    image, [[x1, y1, x2, y2]] = figure_scene(100)
    for result, truth in zip(
        model([image, image.mT]), ([x1, y1, x2, y2], [y1, x1, y2, x2]), strict=True
    ):
        assert box.iou(box.as_boxes(result["boxes"][:1]), box.as_boxes(truth)) > 0.7


def test_each_class_gets_its_own_templates():
    lying = [[[y1, x1, y2, x2] for x1, y1, x2, y2 in boxes] for boxes in BOXES]
    labels = [["standing"] * 2] * 10 + [["lying"] * 2] * 10
    model = trained(
        images=IMAGES + [each.mT for each in IMAGES], boxes=BOXES + lying, labels=labels
    )
    image = figure_scene(100)[0]
    assert [result.names for result in model([image, image.mT])] == [["standing"], ["lying"]]
    assert [maps.shape[:2] for maps in model.network(image[None])] == [(1, 1), (1, 1)]
