"""Objects that the labels give several classes, as a cap may be both `cap` and `cracked`."""

from collections import Counter
from collections.abc import Sequence
from itertools import count, permutations

import numpy as np

from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.scenes import Scene

SAME_OBJECT = 0.7  # the IoU at which boxes of two classes are taken for one object
_LEAST_SHARED = 0.05  # of the rarer class's boxes; fewer are slips in the labels
_CHUNK = 256  # boxes that are compared with their neighbours at a time

# A number for each class. Classes of one number are rivals: an object has only one of them.
RivalGroups = tuple[int, ...]


def class_sets(scene: Scene) -> list[tuple[int, ...]]:
    """For each of a scene's boxes, the numbers of all the classes that its object has."""
    sets = [{label} for label in scene.labels.tolist()]
    if len(set(scene.labels)) > 1:
        middles = box.centres(scene.boxes)[:, 0]
        order = middles.argsort()
        for chunk in np.split(order, range(_CHUNK, len(order), _CHUNK)):
            boxes = scene.boxes[chunk]
            first, last = middles[order].searchsorted([boxes[:, 0].min(), boxes[:, 2].max()])
            near = order[first:last]
            for row, column in np.argwhere(box.iou(boxes, scene.boxes[near]) >= SAME_OBJECT):
                sets[chunk[row]].add(int(scene.labels[near[column]]))
    return [tuple(sorted(each)) for each in sets]


def rival_groups(scenes: Sequence[Scene], classes: int) -> RivalGroups:
    """Put each class in the first group that has no class with which it shares objects."""
    boxes = Counter(label for scene in scenes for label in scene.labels.tolist())
    sets = (each for scene in scenes for each in class_sets(scene))
    pairs = Counter(pair for each in sets for pair in permutations(each, 2))

    def are_partners(label: int, other: int) -> bool:
        objects = pairs[label, other] / 2  # each was counted for both of its boxes
        return objects > _LEAST_SHARED * min(boxes[label], boxes[other])

    groups: list[int] = []
    for label in range(classes):
        taken = {groups[other] for other in range(label) if are_partners(label, other)}
        groups.append(next(group for group in count() if group not in taken))
    return tuple(groups)
