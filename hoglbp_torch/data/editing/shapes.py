"""A photo's labels as a user edits them, and how two versions of them compare."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from hoglbp_torch.core import boxes as box

_SAME_OBJECT = 0.3  # as the IoU of two boxes
_ROUNDING = 0.51  # pixels; some formats keep only whole ones


class Shape(msgspec.Struct, frozen=True, omit_defaults=True):
    """A box with its class or, with no box, the class of a whole photo."""

    label: str
    box: tuple[float, ...] = ()  # x1, y1, x2, y2 in the upright photo
    source: str = ""  # the entry of a label file that it came from, with its other fields
    is_outline: bool = False  # the box only encloses it, so it cannot be moved
    is_ignored: bool = False  # it is neither an object nor background
    score: float | None = None  # of a proposal

    def overlap(self, other: "Shape") -> float:
        if not self.box or not other.box:
            return 1
        return float(box.iou(np.array([self.box]), np.array([other.box]))[0, 0])

    def is_like(self, other: "Shape") -> bool:
        """Whether they would look the same once saved, however their files spell them."""
        if (self.label, self.is_ignored) != (other.label, other.is_ignored):
            return False
        return all(abs(a - b) <= _ROUNDING for a, b in zip(self.box, other.box, strict=False))


class Labels(msgspec.Struct):
    """All that is known of one photo."""

    shapes: list[Shape] = []  # those that a user has made or checked
    proposals: list[Shape] = []  # a model's, which still wait for that
    offered: list[Shape] | None = None  # the proposals as they were first shown, if any were
    is_done: bool = False  # a user has said that the shapes are complete


def overlaps(shapes: Sequence[Shape], others: Sequence[Shape]) -> np.ndarray:
    """The IoU of each pair. Labels of a whole photo overlap fully."""
    if not all(each.box for each in (*shapes, *others)):
        return np.ones((len(shapes), len(others)))
    return box.iou(*(box.as_boxes([each.box for each in own]) for own in (shapes, others)))


def count_corrections(offered: Sequence[Shape], final: Sequence[Shape], iou: float = 0.99) -> int:
    """How many boxes must be drawn, deleted, renamed or moved to turn `offered` into `final`.

    A box that overlaps its final place by `iou` counts as not moved.
    """
    shared = overlaps(offered, final)
    pairs = sorted(
        zip(*np.nonzero(shared >= _SAME_OBJECT), strict=True), key=lambda at: -shared[at]
    )
    old, new, changed = set(), set(), 0
    for row, column in pairs:
        if row not in old and column not in new:
            old.add(row)
            new.add(column)
            changed += offered[row].label != final[column].label or shared[row, column] < iou
    deleted, drawn = len(offered) - len(old), len(final) - len(new)
    return int(changed + deleted + drawn)


def merged(base: Sequence[Shape], ours: Sequence[Shape], theirs: Sequence[Shape]) -> list[Shape]:
    """Two edits of `base` together. A box that each changed in its own way is kept twice."""
    partners, added = _paired(base, theirs)
    removed = [old for old, new in zip(base, partners, strict=True) if new is None]
    _, kept = _paired(removed + added, ours)

    # They may also have changed fields that only an entry holds.
    sources = {old.source: new.source for old, new in zip(base, partners, strict=True) if new}
    sources.pop("", None)
    return [replace(each, source=sources.get(each.source, each.source)) for each in kept] + added


def are_alike(shapes: Sequence[Shape], others: Sequence[Shape]) -> bool:
    _, left_over = _paired(shapes, others)
    return len(shapes) == len(others) and not left_over


def _paired(
    shapes: Sequence[Shape], others: Sequence[Shape]
) -> tuple[list[Shape | None], list[Shape]]:
    """For each shape, one of the others that is like it, if any is. And the others left over."""
    partners, left_over = [], list(others)
    for shape in shapes:
        partner = next(filter(shape.is_like, left_over), None)
        partners.append(partner)
        if partner:
            left_over.remove(partner)
    return partners, left_over
