"""What a detector works out from its labels: safe changes, shared boxes and missing boxes."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from hoglbp_torch import Detector, load, read_config, save
from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.data.images import from_pil
from hoglbp_torch.detect.network.completion import _additions
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.detect.shared_boxes import class_sets, rival_groups
from hoglbp_torch.detect.symmetry import with_safe_changes
from tests.helpers import shape_scene

ARROW = [(8, 26), (34, 26), (34, 12), (56, 32), (34, 52), (34, 38), (8, 38)]
ELL = [(16, 10), (26, 10), (26, 44), (50, 44), (50, 54), (16, 54)]
POST = [(24, 6), (40, 6), (40, 58), (24, 58)]
SMALL = {"network.widths": [16, 24, 32], "network.steps": 200}


def scenes_of(kinds, count=24):
    """Each kind is a name, a polygon, whether that is mirrored, and a range of angles."""
    rng, scenes = np.random.default_rng(0), []
    for name, polygon, is_mirrored, angles in kinds * count:
        picture = Image.new("L", (64, 64))
        ImageDraw.Draw(picture).polygon(
            [(64 - x if is_mirrored else x, y) for x, y in polygon], 150
        )
        picture = picture.rotate(rng.uniform(*angles), Image.Resampling.BICUBIC)
        image = from_pil(picture) + torch.from_numpy(rng.integers(30, 50, (64, 64), np.uint8))
        classes = list(dict.fromkeys(kind[0] for kind in kinds))
        scenes.append(Scene(image.clone, (64, 64), [Annotation(name, [4, 4, 60, 60])], classes))
    return scenes


UPRIGHT, ANY_ANGLE = (-2, 2), (0, 360)


@pytest.mark.parametrize(
    ("kinds", "count", "mirror", "rotation", "turn"),
    [
        ([("left", ARROW, True, UPRIGHT), ("right", ARROW, False, UPRIGHT)], 2, False, 10, False),
        ([("right", ARROW, False, UPRIGHT)], 12, False, 10, False),
        ([("arrow", ARROW, True, UPRIGHT), ("arrow", ARROW, False, UPRIGHT)], 12, True, 10, False),
        ([("J", ELL, True, ANY_ANGLE), ("L", ELL, False, ANY_ANGLE)], 48, False, 10, False),
        ([("post", POST, False, ANY_ANGLE)], 48, True, 10, True),
        ([("post", POST, False, ANY_ANGLE)], 4, True, 10, False),  # too few to tell
        ([("true", POST, False, UPRIGHT), ("bent", POST, False, (8, 12))], 12, False, 0, False),
    ],
)
def test_the_objects_decide_which_changes_are_safe(kinds, count, mirror, rotation, turn):
    chosen = with_safe_changes(read_config("detector"), scenes_of(kinds, count), "auto").augment
    assert (chosen.mirror, chosen.rotation, chosen.turn) == (mirror, rotation, turn)


def test_a_change_that_was_asked_for_is_made():
    scenes = scenes_of([("right", ARROW, False, UPRIGHT)])
    config = read_config("detector", {"augment.mirror": True, "augment.turn": True})
    chosen = with_safe_changes(config, scenes, "auto").augment
    assert (chosen.mirror, chosen.turn) == (True, True)


def boxed(*objects, classes="abcd"):
    """A scene of 10 x 10 boxes, each given as its class and its left edge."""
    annotations = [Annotation(name, [x, 0, x + 10, 10]) for name, x in objects]
    return Scene(None, (10, 100_000), annotations, list(classes))


def test_classes_that_share_objects_are_no_rivals_unless_that_is_a_slip():
    scene = boxed(("a", 0), ("c", 1), ("b", 20), ("d", 20), ("b", 40), ("c", 40), ("a", 45))
    assert class_sets(scene) == [(0, 2), (0, 2), (1, 3), (1, 3), (1, 2), (1, 2), (0,)]
    assert rival_groups([scene], 4) == (0, 0, 1, 1)

    many = [("ab"[number % 2], 20 * number) for number in range(1000)]
    assert class_sets(boxed(*many, ("b", 12_000))).count((0, 1)) == 2
    assert rival_groups([boxed(*many, ("b", 12_000))], 2) == (0, 0)


def test_a_box_with_two_classes_gets_both_back(tmp_path):
    def scene(seed):
        image, [ring, cross] = shape_scene(seed, ["ring", "cross"])
        return image, [ring, cross, cross], ["part", "part", "cracked"]

    model = Detector(read_config("detector", SMALL)).fit(*zip(*map(scene, range(10)), strict=True))
    save(model, tmp_path / "model")
    for backend in "auto", "torch":
        for result in load(tmp_path / "model", backend=backend)([scene(100)[0], scene(101)[0]]):
            assert result.counts == {"part": 2, "cracked": 1}


def test_as_many_boxes_are_added_as_seem_to_be_missing():
    """Of 40 objects every other one is marked, and 40 false alarms score less than they do."""
    scene = boxed(*(("a", 40 * number) for number in range(20)), classes="a")
    boxes = torch.tensor([[[20.0 * number, 0, 20 * number + 10, 10] for number in range(80)]])
    found = Proposals(boxes, torch.linspace(1, 0.1, 80)[None], torch.zeros(1, 80).long(), None)
    [additions] = _additions([scene], [found])
    added = [each.box[0] for each in additions if not each.ignore]
    assert added == [20 + 40 * number for number in range(len(added))]
    assert 15 <= len(added) <= 20 <= len(additions) <= 26


def test_counts_hold_with_half_the_boxes_missing():
    images, boxes = zip(*(shape_scene(seed, ["ring"] * 4) for seed in range(12)), strict=True)
    halves = [own[seed % 2 :: 2] for seed, own in enumerate(boxes)]
    model = Detector(read_config("detector", SMALL | {"complete_boxes": False})).fit(images, halves)
    for seed in range(100, 105):
        image, truth = shape_scene(seed, ["ring"] * 4)
        overlaps = box.iou(box.as_boxes(model([image])[0]["boxes"]), box.as_boxes(truth))
        assert len(overlaps) == 4
        assert overlaps.max(axis=0).min() > 0.5
