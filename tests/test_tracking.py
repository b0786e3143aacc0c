import random
from typing import NamedTuple

import pytest
import torch

from hoglbp_torch.task.result import Objects
from hoglbp_torch.task.tracking import Tracker


class Found(NamedTuple):
    """A box of 40 x 80 pixels."""

    x: float
    score: float
    label: int = 0


def follow(frames, interval=0.1):
    """Track some frames, each of which is a list of `Found`."""
    results = []
    for number, found in enumerate(frames):
        result = Objects(
            boxes=torch.tensor([[box.x, 0.0, box.x + 40, 80] for box in found]).view(-1, 4),
            scores=torch.tensor([box.score for box in found]),
            labels=torch.tensor([box.label for box in found], dtype=torch.long),
        )
        result.classes = ["cat", "dog"]
        result.frame, result.time = number, number * interval
        results.append(result)
    return [result for _, result in Tracker(0.5).follow(enumerate(results))]


def ids(results):
    return [result["ids"].tolist() for result in results]


def test_an_id_holds_through_weak_boxes_and_a_gap():
    scores = [0.9] * 5 + [0.3] * 10 + [0] * 10 + [0.9] * 5
    results = follow([[Found(9 * k, score)] if score else [] for k, score in enumerate(scores)])
    assert ids(results) == [[1] if score else [] for score in scores]
    assert results[-1].tracked == {"cat": 1}


def test_a_return_after_long_is_another_object():
    results = follow([[Found(0, 0.9)]] * 5 + [[]] * 30 + [[Found(0, 0.9)]] * 5)
    assert (ids(results)[0], ids(results)[-1], results[-1].tracked) == ([1], [2], {"cat": 2})


def test_flickers_and_weak_boxes_are_not_counted():
    weak, flicker = Found(0, 0.3), Found(200, 0.9)
    results = follow([[weak, flicker] if k % 10 == 0 else [weak] for k in range(40)])
    assert not any(ids(results))
    assert not any(results[-1].tracked.values())


@pytest.mark.parametrize("seed", range(5))
def test_two_that_cross_keep_their_ids(seed):
    rng = random.Random(seed)
    frames = []
    for k in range(30):
        near = Found(8 * k + rng.gauss(0, 1), 0.9)
        far = Found(244 - 8 * k + rng.gauss(0, 1), 0.8)
        is_hidden = abs(near.x - far.x) <= 20
        frames.append([near] if is_hidden else [near, far])
    assert ids(follow(frames)) == [[1, 2][: len(found)] for found in frames]


def test_an_object_keeps_its_class_and_each_class_is_counted():
    results = follow([[Found(0, 0.9, int(k == 6)), Found(200, 0.9, 1)] for k in range(12)])
    assert {tuple(result.names) for result in results} == {("cat", "dog")}
    assert results[-1].tracked == {"cat": 1, "dog": 1}


def test_a_time_lapse_is_tracked():
    assert ids(follow([[Found(3 * k, 0.9)] for k in range(8)], interval=60)) == [[1]] * 8
