"""Score ids and counts against true tracks, beside a public ByteTrack that gets the same boxes.

This needs the packages `trackers` and `trackeval`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import supervision
import trackers
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from trackeval.metrics import CLEAR, Identity

import hoglbp_torch as hl
from benchmarks import crowds
from benchmarks.timing import print_table
from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.video import read_frames

_ASPECT, _LEAST_IOU = 0.41, 0.5
_LEAST_SCORE = 0.1  # of the boxes that every tracker gets
_HEADER = ["Tracker", "IDF1", "IDF1 by TrackEval", "Id switches", "Counted", "Left", "Right"]


class Tagged(NamedTuple):
    """One frame's objects."""

    ids: list[int]
    boxes: NDArray


class Clip(NamedTuple):
    shots: list[tuple[Any, float]]  # images and their times
    truth: list[Tagged]
    middle: float  # the x of a line down the picture's middle


def run(data: Path) -> None:
    model = hl.load("pedestrian")
    print_table("crossing.mp4", _HEADER, _compared(model, [_crossing(data)]))
    clips = (_simulated(data, seed) for seed in crowds.HELD_OUT)
    print_table("Simulated crowds", _HEADER, _compared(model, clips))


def _crossing(data: Path) -> Clip:
    shots = [(frame.image, frame.time) for frame in read_frames(data / "video/crossing.mp4")]
    table = np.loadtxt(data / "video/crossing.txt", delimiter=",")
    truth = []
    for number in range(1, len(shots) + 1):
        rows = table[table[:, 0] == number]
        boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
        truth.append(Tagged(rows[:, 1].astype(int).tolist(), boxes))
    return Clip(shots, truth, shots[0][0].shape[2] / 2)


def _simulated(data: Path, seed: int) -> Clip:
    shots = list(crowds.simulate(data, seed))
    truth = [Tagged(shot.ids, shot.boxes) for shot in shots]
    return Clip([(shot.image, shot.time) for shot in shots], truth, crowds.WIDTH / 2)


def _compared(model: hl.Detector, clips: Iterable[Clip]) -> Iterator[list[object]]:
    totals: dict[str, Counter] = {}
    for clip in clips:
        line = [clip.middle, -1e4, clip.middle, 1e4]
        whole = model.predict(clip.shots, lines=[line])
        found = model.predict(clip.shots, _LEAST_SCORE)
        frames = [
            {**result, "image": image, "time": time}
            for result, (image, time) in zip(found, clip.shots, strict=True)
        ]
        ours = partial(_followed, frames, model.threshold)
        tracks = {
            "True tracks": clip.truth,
            "`predict --line`, with no other option": list(map(_tagged, whole)),
            "`Tracker.follow`": ours(),
            "with no boxes for hidden objects (`delay=0`)": ours(delay=0),
            "with no looks": _followed(
                [each | {"image": None} for each in frames], model.threshold
            ),
            "`Tracker.update`, which never waits": _updated(frames, model.threshold),
            "ByteTrack, with its defaults": _byte_tracked(frames),
            "ByteTrack, at the model's threshold": _byte_tracked(
                frames,
                track_activation_threshold=model.threshold,
                high_conf_det_threshold=model.threshold,
            ),
        }
        for index, (name, tagged) in enumerate(tracks.items()):
            figures = _figures(clip.truth, tagged) | _steps_across(tagged, clip.middle)
            if index == 1:  # the product's own count
                crossings = whole[-1].lines[0]["crossings"]
                figures |= {way: sum(counts.values()) for way, counts in crossings.items()}
            totals.setdefault(name, Counter()).update(figures)
    for name, total in totals.items():
        scores = (f"{2 * total[key] / total['boxes']:.3f}" for key in ("right ids", "IDTP"))
        yield [name, *scores, *(total[key] for key in ("IDSW", "ids", "left", "right"))]


def _tagged(result: dict) -> Tagged:
    return Tagged(result["ids"].tolist(), result["boxes"].numpy())


def _followed(frames: Sequence[dict], threshold: float, **settings: float) -> list[Tagged]:
    return list(map(_tagged, hl.Tracker(threshold, **settings).follow(frames)))


def _updated(frames: Sequence[dict], threshold: float) -> list[Tagged]:
    tracker, tagged = hl.Tracker(threshold), []
    for frame in frames:
        ids = tracker.update(**frame)
        tagged.append(_tagged({"ids": ids[ids > 0], "boxes": frame["boxes"][ids > 0]}))
    return tagged


def _byte_tracked(frames: Sequence[dict], **settings: float) -> list[Tagged]:
    rate = (len(frames) - 1) / frames[-1]["time"]
    tracker, tagged = trackers.ByteTrackTracker(frame_rate=rate, **settings), []
    for frame in frames:
        found = supervision.Detections(frame["boxes"].numpy(), confidence=frame["scores"].numpy())
        tracked = tracker.update(found)
        has_id = tracked.tracker_id >= 0
        tagged.append(Tagged(tracked.tracker_id[has_id].tolist(), tracked.xyxy[has_id]))
    return tagged


def _figures(truth: Sequence[Tagged], found: Sequence[Tagged]) -> dict[str, int]:
    """The counts behind IDF1 (Ristani et al. 2016), by this file and by TrackEval."""
    overlaps = [
        box.iou(box.with_aspect(true.boxes, _ASPECT), box.with_aspect(own.boxes, _ASPECT))
        for true, own in zip(truth, found, strict=True)
    ]
    (true_ids, true_count), (own_ids, own_count) = _renumbered(truth), _renumbered(found)
    shared_frames = np.zeros((true_count, own_count))
    for rows, columns, overlap in zip(true_ids, own_ids, overlaps, strict=True):
        shared_frames[np.ix_(rows, columns)] += overlap >= _LEAST_IOU
    right = shared_frames[linear_sum_assignment(shared_frames, maximize=True)].sum()

    sequence = {
        "num_timesteps": len(truth),
        "similarity_scores": overlaps,
        **{"gt_ids": true_ids, "num_gt_ids": true_count, "num_gt_dets": sum(map(len, true_ids))},
        **{"tracker_ids": own_ids, "num_tracker_ids": own_count},
        "num_tracker_dets": sum(map(len, own_ids)),
    }
    config = {"THRESHOLD": _LEAST_IOU, "PRINT_CONFIG": False}
    return {
        "right ids": int(right),
        "boxes": sequence["num_gt_dets"] + sequence["num_tracker_dets"],
        "ids": own_count,
        "IDTP": int(Identity(config).eval_sequence(sequence)["IDTP"]),
        "IDSW": int(CLEAR(config).eval_sequence(sequence)["IDSW"]),
    }


def _renumbered(frames: Sequence[Tagged]) -> tuple[list[NDArray], int]:
    """Each frame's ids as numbers from 0, and how many there are."""
    ids = np.unique([number for frame in frames for number in frame.ids])
    return [np.searchsorted(ids, frame.ids) for frame in frames], len(ids)


def _steps_across(frames: Sequence[Tagged], x: float) -> dict[str, int]:
    """Every step of a centre from one side to the other, with no allowance for loitering."""
    steps, was_right = {"left": 0, "right": 0}, {}
    for frame in frames:
        for number, is_right in zip(frame.ids, box.centres(frame.boxes)[:, 0] > x, strict=True):
            if was_right.get(number, is_right) != is_right:
                steps["right" if is_right else "left"] += 1
            was_right[number] = is_right
    return steps
