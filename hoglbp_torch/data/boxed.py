"""A true box, and an image that has some."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.data.dataset import Sample

Outline = list[float]  # x, y, x, y, ...


class Annotation(NamedTuple):
    """One true box, all the way from a label file to training and scoring."""

    label: str  # "" in a format without classes
    box: list[float]  # x1, y1, x2, y2
    ignore: bool = False  # it is neither an object nor background
    is_crowd: bool = False  # it is ignored because it holds many objects
    outlines: Sequence[Outline] = ()


class Boxed(Sample):
    """A scene with its true boxes, or a crop that is one object."""

    annotations: list[Annotation] = []
    is_crop: bool = False

    @property
    def boxes(self) -> list[list[float]]:
        """The box of each object."""
        return [each.box for each in self.annotations if not each.ignore]

    @property
    def labels(self) -> list[str]:
        """The class of each object."""
        return [each.label for each in self.annotations if not each.ignore]

    @property
    def ignored(self) -> list[list[float]]:
        """The regions that are neither objects nor background."""
        return [each.box for each in self.annotations if each.ignore]

    @property
    def names(self) -> list[str]:
        return self.labels

    @property
    def truth(self) -> str:
        return f"{counted_noun(len(self.boxes), 'object')} marked"

    def renamed(self, classes: Mapping[str, str]) -> Self:
        """A copy with the boxes of these classes alone, under their new names.

        An ignored region without a class applies to every class, so it stays.
        """
        kept = []
        for annotation in self.annotations:
            if annotation.label in classes:
                kept.append(annotation._replace(label=classes[annotation.label]))
            elif annotation.ignore and not annotation.label:
                kept.append(annotation)
        return replace(self, annotations=kept)

    def as_listed(self) -> dict[str, Any]:
        ignored = [each for each in self.annotations if each.ignore]
        return {
            "boxes": self.boxes,
            "labels": self.labels,
            "ignored": self.ignored,
            "ignored_labels": [each.label for each in ignored],
            "crowds": [each.is_crowd for each in ignored],
            "is_crop": self.is_crop,
            "file": self.file,
            "part": self.part,
        }

    @classmethod
    def from_listed(cls, row: dict[str, Any]) -> Self:
        """Read a row of a run folder's listing. Older run folders lack some of its fields."""
        boxes, regions = row.get("boxes", []), row.get("ignored", [])
        labels = row.get("labels") or [""] * len(boxes)
        region_labels = row.get("ignored_labels") or [""] * len(regions)
        crowds = row.get("crowds") or [True] * len(regions)

        annotations = [Annotation(label, box) for label, box in zip(labels, boxes, strict=True)]
        for label, box, is_crowd in zip(region_labels, regions, crowds, strict=True):
            annotations.append(Annotation(label, box, ignore=True, is_crowd=is_crowd))
        return super().from_listed(row | {"annotations": annotations})
