"""Find out from the objects themselves whether mirroring, tilting and turning them is safe.

A sample of each class is described as it is, and after each change. A change is harmful if it
makes one class look like another, or makes a class look like nothing in the data.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.detector_config import USUAL_TILT, DetectorConfig
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.fhog import FHOG
from hoglbp_torch.features.warp import Mipmap, box_maps, turned

_SAMPLES_A_CLASS, _MOST_SAMPLES = 48, 2000
_SIZE, _CELL = (32, 32), 8  # of the patch that describes an object
_MARGIN = 1.1  # a patch's side over its object's longer one
_LEAST_EVIDENCE = 8  # objects of a class, before its habits count as more than chance
_SWAPPED_SHARE = 0.25  # of two classes' objects, that a harmful change makes look like each other
_HANDEDNESS = 0.5  # the change that mirroring makes to a whole class, over the class's variance
# For a quarter and a half turn, the share of the change that may be common to a class's objects.
_SHARED_BY_TURNS = 0.05, 0.012


class Looks(NamedTuple):
    """N objects' descriptions, as they are and after each change."""

    labels: Tensor
    plain: Tensor
    mirrored: Tensor
    tilted_left: Tensor
    tilted_right: Tensor
    sideways: Tensor
    upside_down: Tensor


def with_safe_changes(
    config: DetectorConfig, scenes: Sequence[Scene], backend: Backend
) -> DetectorConfig:
    """A copy of `config` in which the data has decided each change that was left to it."""
    asked = config.augment
    may_turn = asked.turn == "auto" and config.method == "network"
    if asked.mirror != "auto" and asked.rotation != "auto" and not may_turn:
        return config
    looks = _sample_looks(scenes, config.seed, backend)
    names = scenes[0].classes

    mirror, rotation = asked.mirror, asked.tilt
    if mirror == "auto":
        handed = _swapped(looks, looks.mirrored, looks.mirrored) or _one_handed(looks)
        mirror = not handed
        _explain("mirrored", handed, names)
    if asked.rotation == "auto":
        leaning = _swapped(looks, looks.tilted_left, looks.tilted_right)
        rotation = 0.0 if leaning else USUAL_TILT
        _explain("tilted", leaning, names)
    turn = asked.turn
    if may_turn:
        turn = mirror and rotation > 0 and _lie_any_way_up(looks)
        if turn:
            log.info("The objects lie any way up, so the images are also turned.")
    chosen = replace(asked, mirror=mirror, rotation=rotation, turn=turn)
    return replace(config, augment=chosen)


def _explain(change: str, labels: list[int], names: Sequence[str]) -> None:
    if labels:
        listed = " and ".join(names[label] for label in labels)
        log.info(f"The images are not {change}, since that could spoil the labels of {listed}.")


def _sample_looks(scenes: Sequence[Scene], seed: int, backend: Backend) -> Looks:
    quota = max(min(_SAMPLES_A_CLASS, _MOST_SAMPLES // len(scenes[0].classes)), 3)
    taken: Counter[int] = Counter()
    chosen: list[tuple[Scene, list[int]]] = []
    for index in np.random.default_rng(seed).permutation(len(scenes)):
        rows = []
        for row, label in enumerate(scenes[index].labels.tolist()):
            if taken[label] < quota:
                taken[label] += 1
                rows.append(row)
        if rows:
            chosen.append((scenes[index], rows))

    features = FHOG(_CELL, backend)

    def describe(choice: tuple[Scene, list[int]]) -> Tensor:
        scene, rows = choice
        boxes = scene.boxes[rows]
        sides = _MARGIN * box.sizes(boxes).max(axis=1, keepdims=True)
        maps = box_maps(box.around(box.centres(boxes), sides.repeat(2, axis=1)), _SIZE)
        angles = -USUAL_TILT, USUAL_TILT, 90, 180
        changes = [(False, 0.0), (True, 0.0), *((False, angle) for angle in angles)]
        changed = [turned(maps, _SIZE, np.array(mirror), angle) for mirror, angle in changes]
        patches = Mipmap(scene.read(), backend).windows(np.concatenate(changed), _SIZE)
        vectors = functional.normalize(features.cells(patches).flatten(1))
        return vectors.view(len(changes), len(rows), -1)

    labels = np.concatenate([scene.labels[rows] for scene, rows in chosen])
    return Looks(torch.from_numpy(labels), *torch.cat(list(read_ahead(describe, chosen)), dim=1))


def _swapped(looks: Looks, changed: Tensor, changed_back: Tensor) -> list[int]:
    """Two classes, if a change makes the first look like the second, and its opposite undoes it."""
    members = functional.one_hot(looks.labels).to(looks.plain)

    def confusions(vectors: Tensor) -> Tensor:
        """The share of each class's objects whose nearest other object is of each class."""
        nearest = (vectors @ looks.plain.T).fill_diagonal_(-1).argmax(dim=1)
        counts = members.sum(dim=0) + 2  # so that one mistake among a few counts for little
        return members.T @ members[nearest] / counts[:, None]

    usual = confusions(looks.plain)
    mutual = torch.minimum(confusions(changed) - usual, (confusions(changed_back) - usual).T)
    if mutual.fill_diagonal_(0).max() < _SWAPPED_SHARE:
        return []
    return sorted(divmod(int(mutual.argmax()), len(mutual)))


def _one_handed(looks: Looks) -> list[int]:
    """A class, if its objects all face one way.

    The scenes may well show those mirror images as background, such as the other way's arrows.
    """
    for label, rows in _well_known_classes(looks):
        plain = looks.plain[rows]
        variance = plain.var(dim=0).sum().clamp(min=0.1)  # identical objects show every speck
        if _shared_change(plain - looks.mirrored[rows]) > _HANDEDNESS * variance:
            return [label]
    return []


def _lie_any_way_up(looks: Looks) -> bool:
    """Whether turning changes no class in a way that its objects have in common."""
    classes = _well_known_classes(looks)
    for _, rows in classes:
        for turns, limit in zip((looks.sideways, looks.upside_down), _SHARED_BY_TURNS, strict=True):
            changes = looks.plain[rows] - turns[rows]
            if _shared_change(changes) > limit * changes.square().sum(dim=1).mean():
                return False
    return len(classes) == len(looks.labels.unique())


def _well_known_classes(looks: Looks) -> list[tuple[int, Tensor]]:
    """Each class that has enough objects, with a flag for each object."""
    classes = [(label, looks.labels == label) for label in looks.labels.unique().tolist()]
    return [(label, rows) for label, rows in classes if rows.sum() >= _LEAST_EVIDENCE]


def _shared_change(changes: Tensor) -> Tensor:
    """The squared length of the mean change, less what chance alone would give."""
    return changes.mean(dim=0).square().sum() - changes.var(dim=0).sum() / len(changes)
