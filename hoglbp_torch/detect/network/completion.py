"""Fill in the boxes that partly marked scenes lack.

Two quick detectors each search the half of the scenes that they did not learn from. They cannot
tell a marked object from an unmarked one. So the share of their surest boxes that are marked is
the share of all objects that are (Elkan and Noto 2008), and that says how many to add.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.configs import override
from hoglbp_torch.core.progress import log
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.detect.matching import propose_in_scenes
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Scene, SceneGroups
from hoglbp_torch.task.ranking import match

_EFFORT = 0.3  # of each quick detector, as a share of the last one's
_SUREST_SHARE = 0.6  # of the marked objects, that the surest boxes are to take in
_ADDED_SHARE = 0.85  # of the objects that seem to be missing
_DOUBTED_SHARE = 1.3  # boxes down to this many are neither objects nor background
_MATCHING_IOU = 0.4
_NO_REGIONS = np.empty((0, 4))


def with_missing_boxes(job: TrainingJob, train: Callable[[TrainingJob], Method]) -> TrainingJob:
    """A job whose scenes can be taken as fully marked."""
    annotated, crops, empty = SceneGroups.of(job.scenes)
    if not annotated:
        return job
    quick = override(job.config, {"network.effort": job.config.network.effort * _EFFORT})
    halves = [(annotated[0::2], empty[0::2]), (annotated[1::2], empty[1::2])]
    if len(annotated) == 1:
        halves = [(annotated, empty)]

    scenes: list[Scene] = []
    found: list[Proposals] = []
    for searched, learnt in zip(halves, reversed(halves), strict=True):
        half_job = replace(job, config=quick, scenes=[*learnt[0], *crops, *learnt[1]])
        method = train(replace(half_job, on_picture=None))
        scenes += [*searched[0], *searched[1]]
        for each in propose_in_scenes(method, [*searched[0], *searched[1]], job):
            found.append(each.with_second_guesses(job.config, job.rivals, "auto").ranked())

    additions = _additions(scenes, found)
    added = sum(not each.ignore for own in additions for each in own)
    log.info(f"It learns from {added:,} more boxes, which are model-labelled.")
    completed = [
        replace(scene, annotations=[*scene.annotations, *own])
        for scene, own in zip(scenes, additions, strict=True)
    ]
    config = override(job.config, {"complete_boxes": True})
    return replace(job, config=config, scenes=completed + crops)


def _additions(scenes: Sequence[Scene], found: Sequence[Proposals]) -> list[list[Annotation]]:
    """For each scene, the objects and the doubtful regions that it lacks."""
    owners = np.repeat(np.arange(len(scenes)), [each.scores.numel() for each in found])
    boxes, scores, labels = (np.concatenate([each[k][0] for each in found]) for k in range(3))
    kinds = [_marked_and_new(each, scene) for each, scene in zip(found, scenes, strict=True)]
    is_marked, is_new = np.concatenate(kinds, axis=1)
    has_objects = np.array([bool(scene.objects) for scene in scenes])[owners]
    counts = np.bincount(np.concatenate([scene.labels for scene in scenes]))

    additions: list[list[Annotation]] = [[] for _ in scenes]
    for label, marked in enumerate(counts):
        rows = np.flatnonzero((labels == label) & (is_marked | is_new))
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        missing = _missing_count(is_marked[rows], marked)
        for rank, row in enumerate(rows[is_new[rows]][: round(_DOUBTED_SHARE * missing)]):
            # A scene without boxes may be there to show what is not an object.
            is_sure = rank < _ADDED_SHARE * missing and has_objects[row]
            name = scenes[0].classes[label]
            additions[owners[row]].append(Annotation(name, boxes[row].tolist(), not is_sure))
    return additions


def _marked_and_new(found: Proposals, scene: Scene) -> NDArray:
    """2 x K: whether each ranked box is a marked object, and whether it is clear of them all."""
    boxes, labels = found.boxes[0].numpy(), found.labels[0].numpy()
    is_marked = np.zeros(len(boxes), bool)
    for label in np.unique(labels):
        truth = scene.boxes[scene.labels == label]
        is_own = labels == label
        is_marked[is_own] = match(boxes[is_own], truth, _NO_REGIONS, _MATCHING_IOU) >= 0
    overlaps = box.iou(boxes, np.vstack([scene.boxes, scene.ignored]))
    return np.stack([is_marked, overlaps.max(axis=1, initial=0) < _MATCHING_IOU])


def _missing_count(is_marked: NDArray, marked: int) -> float:
    """How many of a class's objects have no box, from which of its ranked boxes are marked."""
    hits = np.cumsum(is_marked)
    if not is_marked.any():
        return 0
    surest = np.searchsorted(hits, min(_SUREST_SHARE * marked, hits[-1]))
    marked_share = hits[surest] / (surest + 1)
    return marked / marked_share - marked
