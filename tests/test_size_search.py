import pytest
import torch

import hoglbp_torch as hl
from hoglbp_torch.task.size_search import Heights, SizeSearch
from tests.helpers import noise, portrait

USUAL = 80


def searched(scene, frames, may_skip=True, score=0.7, is_moving=True, unscaled=48):
    """The heights that each frame's result has, and the cost of all in usual searches.

    `scene` gives the heights of a frame's objects. A search finds all that it reaches.
    """
    costs, results = [], []

    def search(images, threshold, least):
        costs.append((USUAL / least) ** 2)
        heights = [height for height in scene(len(results)) if height >= least]
        boxes = [[10.0 * k, 0, 10 * k + 9, height] for k, height in enumerate(heights)]
        scores = torch.full([len(boxes)], score)
        return [
            hl.Detections(boxes=torch.tensor(boxes).view(-1, 4), scores=scores).above(threshold)
        ]

    sizes = SizeSearch(search, Heights(USUAL, unscaled), 0.5, may_skip, None)
    for number in range(frames):
        [result] = sizes([noise(1, 16, 120, seed=number * is_moving)], 0.5)
        results.append(result["boxes"][:, 3].tolist())
    return results, sum(costs) / frames


def test_small_objects_are_found_from_the_first_frames():
    assert searched(lambda _: [50, 55, 60], 5)[0] == [[50, 55, 60]] * 5
    assert searched(lambda _: [50], 5)[0][2:] == [[50]] * 3


def test_a_video_that_starts_empty_is_checked_cheaply():
    assert searched(lambda _: [], 400)[1] < 1.12
    results, _ = searched(lambda frame: [50] * (frame >= 300), 400)
    assert results[345:] == [[50]] * 55


def test_what_is_small_and_still_lowers_the_search_only_if_it_is_certain():
    results, cost = searched(lambda _: [50], 400, is_moving=False)
    assert not any(results)
    assert cost < 1.2
    assert searched(lambda _: [50], 5, score=0.9, is_moving=False)[0][-1] == [50]


def test_one_far_object_in_a_crowd_does_not_multiply_the_cost():
    assert searched(lambda frame: [120] * 8 + [42] * (frame > 50), 400)[1] < 1.2


def test_sizes_that_never_occur_are_skipped_until_they_do():
    assert searched(lambda _: [250], 400)[1] < 0.6
    assert searched(lambda _: [250], 400, may_skip=False)[1] >= 1
    results, _ = searched(lambda frame: [250] + [90] * (frame >= 101), 200)
    assert results[104:] == [[250, 90]] * 96


def test_a_slight_enlargement_is_left_out_of_tracking_until_it_pays():
    assert searched(lambda _: [120], 400, unscaled=100)[1] < 0.8
    assert searched(lambda _: [120], 400, unscaled=100, may_skip=False)[1] >= 1
    assert searched(lambda _: [90], 5, unscaled=100)[0][2:] == [[90]] * 3


@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_detector_suits_a_video_unless_smallest_was_given(is_chosen):
    face = hl.load("face")
    [height] = face([portrait()])[0]["boxes"].view(2, 2).diff(dim=0)[:, 1].tolist()
    face.config = hl.read_config("face", {"smallest": round(1.6 * height)})
    if is_chosen:
        face.search(smallest=face.smallest)
    frames = [portrait(8 * k) for k in range(5)]
    assert not len(face.predict(frames)[-1]["boxes"])  # as photos
    assert len(face.predict(frames, fps=10)[-1]["boxes"]) == (0 if is_chosen else 1)
    assert face.smallest == round(1.6 * height)
