import random

import pytest
import torch

from hoglbp_torch.task.result import Objects
from hoglbp_torch.task.tracking import Tracker


def follow(frames, interval=0.1):
    """Each frame is a list of `(x, score)` or `(x, score, label)`, for boxes of 40 x 80."""

    def result(number, found):
        made = Objects(
            boxes=torch.tensor([[x, 0.0, x + 40, 80] for x, *_ in found]).view(-1, 4),
            scores=torch.tensor([float(each[1]) for each in found]),
            labels=torch.tensor([(*each, 0)[2] for each in found], dtype=torch.long),
        )
        made.classes, made.frame, made.time = ["cat", "dog"], number, number * interval
        return number, made

    return [each for _, each in Tracker(0.5).follow(map(result, range(len(frames)), frames))]


def ids(results):
    return [result["ids"].tolist() for result in results]


def test_an_id_holds_through_weak_boxes_and_a_gap():
    scores = [0.9] * 5 + [0.3] * 10 + [0] * 10 + [0.9] * 5
    results = follow([[(9 * k, score)] if score else [] for k, score in enumerate(scores)])
    assert ids(results) == [[1] if score else [] for score in scores]
    assert results[-1].tracked == {"cat": 1}


def test_a_return_after_long_is_another_object():
    results = follow([[(0, 0.9)]] * 5 + [[]] * 30 + [[(0, 0.9)]] * 5)
    assert (ids(results)[0], ids(results)[-1], results[-1].tracked) == ([1], [2], {"cat": 2})


def test_flickers_and_weak_boxes_are_not_counted():
    results = follow([[(0, 0.3)] + [(200, 0.9)] * (k % 10 == 0) for k in range(40)])
    assert not any(ids(results))
    assert not any(results[-1].tracked.values())


@pytest.mark.parametrize("seed", range(5))
def test_two_that_cross_keep_their_ids(seed):
    rng = random.Random(seed)
    places = [(8 * k + rng.gauss(0, 1), 244 - 8 * k + rng.gauss(0, 1)) for k in range(30)]
    frames = [[(a, 0.9)] + [(b, 0.8)] * (abs(a - b) > 20) for a, b in places]
    assert ids(follow(frames)) == [[1, 2][: len(found)] for found in frames]


def test_an_object_keeps_its_class_and_each_class_is_counted():
    results = follow([[(0, 0.9, int(k == 6)), (200, 0.9, 1)] for k in range(12)])
    assert {tuple(result.names) for result in results} == {("cat", "dog")}
    assert results[-1].tracked == {"cat": 1, "dog": 1}


def test_a_time_lapse_is_tracked():
    assert ids(follow([[(3 * k, 0.9)] for k in range(8)], interval=60)) == [[1]] * 8
