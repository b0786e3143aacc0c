"""Matching, the figures of a ranking, and suppression, on cases worked by hand."""

import numpy as np
import pytest
import torch
from torchvision.ops import nms

from hoglbp_torch.kernels.suppression_kernels import suppress
from hoglbp_torch.task.ranking import FALSE_ALARM, IGNORED, Curve, match, match_as_coco

NONE = np.empty((0, 4))


def test_a_true_box_is_taken_once_and_ignored_regions_excuse():
    found = np.array([[0.0, 0, 10, 10], [1, 0, 11, 10], [52, 52, 56, 56], [90, 0, 99, 9]])
    matches = match(found, found[:1], np.array([[50.0, 50, 80, 80]]), iou=0.5)
    assert matches.tolist() == [0, FALSE_ALARM, IGNORED, FALSE_ALARM]


def test_with_an_aspect_widths_do_not_matter_and_the_best_free_box_is_taken():
    truth = np.array([[0.0, 0, 100, 100], [55, 0, 65, 100]])
    found = np.array([[45.0, 0, 55, 100], [46, 0, 56, 100]])
    assert match(found, truth, NONE, iou=0.5, aspect=0.41).tolist() == [0, 1]


def test_figures_of_a_ranking_worked_by_hand():
    scores, matches = [np.array([0.9, 0.8, 0.7, 0.6])], [np.array([0, FALSE_ALARM, 1, 2])]
    curve = Curve.of(scores + [np.empty(0)] * 8, matches + [np.empty(0, int)] * 8, objects=4)
    assert curve.average_precision() == pytest.approx((1 + 0.75 + 0.75) / 4)
    assert curve.log_average_miss_rate() == pytest.approx(0.75 ** (5 / 9) * 0.25 ** (4 / 9))
    assert curve.best_threshold(floor=0.4) == pytest.approx(0.5)


def test_tied_scores_get_no_credit_for_their_order():
    assert Curve.of([np.ones(2)], [np.array([0, FALSE_ALARM])], 1).average_precision() == 0.5


@pytest.mark.parametrize("count", [0, 50, 5000])
def test_suppression_matches_torchvision(count):
    rng = np.random.default_rng(count)
    corners, scores = rng.uniform(-50, 900, (count, 2)), rng.random(count)
    boxes = np.hstack([corners, corners + rng.uniform(5, 200, (count, 2))])
    wanted = nms(torch.tensor(boxes), torch.tensor(scores), 0.3)
    assert suppress(boxes, scores, 0.3).tolist() == wanted.tolist()


def test_suppression_by_cover_and_by_centre():
    boxes = np.array([[0.0, 0, 100, 100], [10, 10, 20, 20], [89, 0, 109, 20]])
    scores = np.array([3.0, 2, 1])
    assert suppress(boxes, scores, 0.3).tolist() == [0, 1, 2]
    assert suppress(boxes, scores, 0.3, cover=0.65).tolist() == [0, 2]
    assert suppress(boxes, scores, 0.3, centres=True).tolist() == [0]


def test_each_protocol_has_its_own_rule_for_a_difficult_box():
    difficult = np.array([[0.0, 0, 100, 100]])
    found = np.array([[10.0, 10, 30, 30], [0, 0, 100, 90], [0, 0, 90, 100]])
    as_voc = match(found, NONE, NONE, 0.5, None, difficult)
    assert as_voc.tolist() == [FALSE_ALARM, IGNORED, IGNORED]
    assert match(found, NONE, difficult, 0.5).tolist() == [IGNORED] * 3  # as a crowd
    assert match(found, NONE, NONE, 0.5, 0.41, difficult).tolist() == [IGNORED] * 3
    [as_coco] = match_as_coco(found, NONE, NONE, difficult, [0.5])
    assert as_coco.tolist() == [FALSE_ALARM, IGNORED, FALSE_ALARM]
