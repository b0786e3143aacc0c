import gc
import random
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
import torch

import hoglbp_torch as hl
from hoglbp_torch.task.result import Objects
from hoglbp_torch.task.tracking.hindsight import Hindsight
from hoglbp_torch.task.tracking.track import Track
from hoglbp_torch.task.tracking.tracker import Tracking

RED, BLUE = (200, 40, 40), (40, 40, 200)
MIDDLE = 300, 0, 300, 200
SQUARE = 200, 0, 400, 0, 400, 200, 200, 200


class Found(NamedTuple):
    """A box of 40 x 80 pixels around (x, y), in a picture of 600 x 200."""

    x: float
    score: float = 0.9
    label: str = "cat"
    colour: tuple = RED
    y: float = 100


def as_frame(found, time, has_image=False):
    boxes = [[each.x - 20, each.y - 40, each.x + 20, each.y + 40] for each in found]
    frame = {"boxes": boxes, "time": time}
    frame |= {"scores": [each.score for each in found], "labels": [each.label for each in found]}
    if has_image:
        frame["image"] = torch.full((3, 200, 600), 120, dtype=torch.uint8)
        for each, (x1, y1, x2, y2) in zip(found, np.int_(boxes).clip(0), strict=True):
            frame["image"][:, y1:y2, x1:x2] = torch.tensor(each.colour)[:, None, None]
    return frame


def follow(frames, interval=0.1, has_images=False, lines=(), zones=(), **settings):
    """Track some frames, each of which is a list of `Found`."""
    given = (as_frame(each, k * interval, has_images) for k, each in enumerate(frames))
    return list(hl.Tracker(**settings).follow(given, lines, zones))


def walk(*places, step=10):
    """One object's frames, from each x to the next."""
    legs = pairwise(places)
    return [
        [Found(x)] for start, end in legs for x in range(start, end, step * np.sign(end - start))
    ]


def ids(results):
    return [result["ids"].tolist() for result in results]


def events(results):
    return [event for result in results for event in result.events]


def test_an_id_holds_through_weak_boxes_and_a_gap_is_filled_in():
    scores = [0.9] * 5 + [0.3] * 10 + [0] * 10 + [0.9] * 5
    frames = [[Found(50 + 9 * k, score)] if score else [] for k, score in enumerate(scores)]
    results = follow(frames)
    assert ids(results) == [[1]] * 30
    assert [result["scores"].item() for result in results] == pytest.approx(scores)
    assert [result["boxes"][0, 0].item() for result in results] == pytest.approx(range(30, 300, 9))
    assert results[-1].tracked == {"cat": 1}
    assert ids(follow(frames, delay=0)) == [[1] if score else [] for score in scores]


@pytest.mark.parametrize("interval", [1 / 60, 0.1, 60])
@pytest.mark.parametrize("widths", [0, 0.3, 0.8, 1.5, 3])
def test_an_object_is_counted_once_at_any_speed_and_frame_rate(widths, interval):
    rng = random.Random(0)
    frames = [[Found(40 * widths * k + rng.gauss(0, 1.5))] for k in range(9)]
    assert ids(follow(frames, interval)) == [[1]] * 9


def test_identical_parts_on_a_fast_belt_keep_their_own_ids():
    places = [[60 * k - 250 * part for part in range(6)] for k in range(32)]
    frames = [[Found(x) for x in own if 20 <= x <= 580] for own in places]
    expected = [[part + 1 for part, x in enumerate(own) if 20 <= x <= 580] for own in places]
    assert ids(follow(frames, has_images=True)) == expected


def test_the_next_in_line_is_not_the_one_that_vanished_ahead():
    results = follow((walk(100, 300) + [[]] * 10) * 3, has_images=True)
    assert results[-1].tracked == {"cat": 3}


def test_a_fast_object_that_bounces_keeps_its_id():
    assert follow(walk(60, 420, 60, step=60), has_images=True)[-1].tracked == {"cat": 1}


def test_how_long_a_gap_may_be_depends_on_what_the_object_was_doing():
    def count(frames, **settings):
        return follow(frames, has_images=True, **settings)[-1].tracked["cat"]

    standing = [[Found(300)]] * 5
    assert count(standing + [[]] * 50 + standing) == 1
    assert count(standing + [[]] * 50 + standing, max_gap=2) == 2
    assert count(standing + [[]] * 50 + [[Found(300, colour=BLUE)]] * 5) == 2
    assert count(walk(480, 590) + [[]] * 8 + walk(580, 480)) == 2  # it had left the picture


def test_looks_tell_two_apart_that_meet_and_turn_back():
    frames = []
    for k in range(-15, 16):
        if abs(k) > 2:
            frames.append([Found(300 - 8 * abs(k)), Found(300 + 8 * abs(k), colour=BLUE)])
        else:
            frames.append([])
    assert ids(follow(frames, has_images=True))[-1] == [1, 2]
    assert ids(follow(frames))[-1] == [2, 1]  # by motion alone, they have passed each other


def test_a_part_of_an_object_and_then_its_whole_are_one_object():
    boxes = [[100, 20, 130, 80]] * 4 + [[90, 10, 190, 200]] * 4
    assert ids(hl.Tracker().follow({"boxes": [each]} for each in boxes)) == [[1]] * 8


def test_flickers_and_weak_boxes_are_not_counted():
    weak, flicker = Found(50, 0.3), Found(200)
    assert not any(ids(follow([[weak, flicker] if k % 10 == 0 else [weak] for k in range(40)])))
    assert not any(ids(follow([[flicker]] * 4 + [[]] * 40, interval=1 / 30)))


@pytest.mark.parametrize("seed", range(5))
def test_two_that_cross_keep_their_ids(seed):
    rng = random.Random(seed)
    frames = []
    for k in range(30):
        near = Found(8 * k + rng.gauss(0, 1), 0.9)
        far = Found(244 - 8 * k + rng.gauss(0, 1), 0.8)
        is_hidden = abs(near.x - far.x) <= 20
        frames.append([near] if is_hidden else [near, far])
    assert ids(follow(frames)) == [[1, 2]] * 30


def test_an_object_keeps_its_class_and_each_class_is_counted():
    frames = [
        [Found(50, label="dog" if k == 6 else "cat"), Found(200, 0.9, "dog")] for k in range(12)
    ]
    results = follow(frames)
    assert {tuple(result.names) for result in results} == {("cat", "dog")}
    assert results[-1].tracked == {"cat": 1, "dog": 1}


def test_a_name_is_settled_over_the_frames_and_has_its_own_score():
    said = [(1, 0.6), (1, 0.6), *[(0, 0.9)] * 8]

    def name(number, result):
        label, score = said[number]
        named = result.but(labels=torch.tensor([label]), label_scores=torch.tensor([score]))
        named.classes = ["Ada", "unknown"]
        return named

    found = hl.Detections(boxes=torch.tensor([[0.0, 0, 40, 40]]), scores=torch.tensor([0.55]))
    tracking = Tracking.of(True, (), ())
    hindsight = Hindsight(tracking.limits(0.5), tracking.places, name)
    results = [result for _, result in hindsight.follow((k, found, None) for k in range(10))]
    assert {result.as_text() for result in results} == {"#1 Ada [0, 0, 40, 40] (0.720)"}
    assert results[-1].tracked == {"Ada": 1}


def test_update_answers_at_once_for_any_boxes():
    tracker = hl.Tracker()
    given = [
        tracker.update([[500, 0, 540, 40], [5 * k, 0, 5 * k + 40, 40]], [0.1, 1]) for k in range(4)
    ]
    assert [each.tolist() for each in given] == [[0, 0], [0, 0], [0, 1], [0, 1]]
    assert tracker.update(np.zeros((0, 4)), torch.zeros(0), []).tolist() == []
    assert tracker.update([[9, 9, 9, 9]]).tolist() == [0]


def test_labels_that_are_numbers_stay_those_numbers():
    *_, last = hl.Tracker().follow([{"boxes": [[0, 0, 9, 9]], "labels": torch.tensor([7])}] * 3)
    assert (last["labels"].tolist(), last.tracked) == ([7], {7: 1})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: hl.Tracker(max_gap=-1), "max_gap = -1"),
        (lambda: hl.Tracker().update([[0, 0, 9]]), "K x 4"),
        (lambda: hl.Tracker().update([[0, 0, 9, 9]], [1, 1]), "one score"),
        (lambda: follow([[], []], interval=-1), "rising times"),
        (lambda: list(hl.Tracker().follow([[[0, 0, 9, 9]]])), "as a dictionary"),
        (lambda: follow([], lines=MIDDLE), "a list of lines"),
        (lambda: follow([], lines=["5,5,5,5"]), "two different ends"),
        (lambda: follow([], lines=["5,5,x,5"]), "numbers in pairs"),
        (lambda: follow([], lines=["0.5,0,0.5,1"]), "give pixels"),
        (lambda: follow([], zones=["0,0,50,50"]), "three or more corners"),
        (lambda: follow([[]], has_images=True, lines=["900,0,900,99"]), "600 pixels wide"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(hl.InputError, match=message):
        mistake()


def test_results_wait_only_while_something_is_undecided():
    taken = []

    def frames():
        for k in range(20):
            taken.append(k)
            yield as_frame([Found(50 + 5 * k)], k / 10)

    assert [taken[-1] - each.frame for each in hl.Tracker().follow(frames())] == [2, 1, *[0] * 18]


def test_ended_objects_are_forgotten():
    frames = (walk(150, 450, step=50) + [[]] * 4) * 40
    given = (as_frame(each, k) for k, each in enumerate(frames))
    for result in hl.Tracker(max_gap=0).follow(given, [MIDDLE], [SQUARE]):
        if result.frame == 390:
            kinds = [type(each) for each in gc.get_objects()]
    assert result.lines[0]["crossings"] == {"left": {}, "right": {"cat": 40}}
    assert kinds.count(Track) < 10
    assert kinds.count(Objects) < 20


def test_crossings_have_a_class_a_direction_and_a_time():
    frames = [[Found(105 + 10 * k), Found(520 - 10 * k, 0.9, "dog", y=250)] for k in range(40)]
    for line in (300, 0, 300, 400), [(300, 400), (300, 0)]:
        results = follow(frames, lines=[line])
        assert results[-1].lines[0]["crossings"] == {"left": {"dog": 1}, "right": {"cat": 1}}
        assert [(each["id"], each["direction"], each["time"]) for each in events(results)] == [
            (1, "right", 1.95),
            (2, "left", 2.2),
        ]
    short, level = follow(frames, lines=[MIDDLE, "0,150,600,160"])[-1].lines
    assert short["crossings"] == {"left": {}, "right": {"cat": 1}}  # the dog passes its end
    assert level["crossings"] == {"up": {}, "down": {}}


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ((200, *[315, 285] * 6, 400), ["right"]),  # it loiters, and goes on
        ((200, *[315, 285] * 6, 200), []),
        ((200, 400, 200), ["right", "left"]),
        ((200, 315), ["right"]),  # the video ends just after it has crossed
        ((295, 310, 295, 310), []),  # it never came from anywhere
    ],
)
def test_loitering_on_a_line_counts_once(places, expected):
    results = follow(walk(*places, step=5), lines=[MIDDLE])
    assert [event["direction"] for event in events(results)] == expected


def test_a_zone_counts_and_times_its_visitors():
    frames = [[Found(105 + 10 * k), Found(300, 0.9, "dog", y=190)] for k in range(45)]
    results = follow(frames, zones=[SQUARE])
    inside = [result.zones[0]["inside"].get("cat", 0) for result in results]
    assert inside == [0] * 10 + [1] * 20 + [0] * 15
    assert results[20].zones[0]["seconds"] == {1: 1.05, 2: 2.0}
    assert [(each["event"], each["class"], each.get("seconds")) for each in events(results)] == [
        ("enter", "dog", None),
        ("enter", "cat", None),
        ("leave", "cat", 2.0),
        ("stay", "dog", 4.4),
    ]
    assert results[-1].zones[0]["mean_seconds"] == {"cat": 2.0, "dog": 4.4}


def test_a_zone_may_be_concave_and_its_border_does_not_multiply_visits():
    notched = 200, 0, 280, 0, 280, 150, 320, 150, 320, 0, 400, 0, 400, 200, 200, 200
    results = follow(walk(152, 212, 192, 212, 452, step=2), zones=[notched])
    assert [event["event"] for event in events(results)] == ["enter", "leave"] * 2
    assert results[-1].zones[0]["visitors"] == {"cat": 1}


def test_frames_without_times_get_no_seconds():
    frames = [as_frame(each, None) for each in walk(105, 505)]
    results = list(hl.Tracker().follow(frames, [MIDDLE], [SQUARE]))
    assert [(each["frame"], each["time"]) for each in events(results)] == [
        (frame, None) for frame in (10, 20, 29)
    ]
    assert results[-1].zones[0]["mean_seconds"] == {"cat": None}
