"""Samples with their true answers, and data sets of them."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.text import counted_noun
from hoglbp_torch.data.encoded_masks import EncodedMask

PARTS = ("train", "validation", "test")
LISTING = "data.json"  # the file in which a run folder lists its data

Outline = list[float]  # x, y, x, y, ...


class Sample(msgspec.Struct, kw_only=True):
    """One image of a data set. It can be used wherever a path can."""

    file: str  # relative to the root
    root: str = ""  # set by its data set
    part: str | None = None  # "train", "validation" or "test", if the data has a split of its own
    is_checked: bool = True  # False if a model labelled it, and nobody has changed or confirmed it

    def __fspath__(self) -> str:
        return f"{self.root}/{self.file}"

    @property
    def path(self) -> Path:
        return Path(self)

    @property
    def names(self) -> list[str]:
        """The classes that the image shows."""
        return []

    @property
    def truth(self) -> str:
        """The right answer, in a few words."""
        return ""

    def as_listed(self) -> dict[str, Any]:
        """The sample's row in a run folder's listing."""
        row = msgspec.to_builtins(self)
        del row["root"]
        return row

    @classmethod
    def from_listed(cls, row: dict[str, Any]) -> Self:
        return msgspec.convert(row, cls)


class Annotation(NamedTuple):
    """One true box, all the way from a label file to training and scoring."""

    label: str  # "" in a format without classes
    box: list[float]  # x1, y1, x2, y2
    ignore: bool = False  # it is neither an object nor background
    is_crowd: bool = False  # it is ignored because it holds many objects
    outlines: Sequence[Outline] = ()
    masks: Sequence[EncodedMask] = ()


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
        return msgspec.structs.replace(self, annotations=kept)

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
            "is_checked": self.is_checked,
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


S = TypeVar("S", bound=Sample)


class Dataset(msgspec.Struct, Generic[S]):
    """Lists of labelled files. Without a test part of its own, all are in `train`.

    Attributes:
        root: the data folder.
        train, test: samples. Each has a `path`, and a `label`, `boxes` and `labels`, or a `mask`.
            A model-labelled one has `is_checked` false, and is never in `test`.
        kind: the model that the data suits: "classifier", "detector", "locator" or
            "defect-finder".
        format: the format that the labels were read from.
        left_out: for each reason, the files that are not used.
        notes: a line for each of those reasons, and for anything else that you should know.
    """

    root: str
    train: list[S]
    test: list[S]
    kind: str = "classifier"
    format: str = ""
    left_out: dict[str, list[str]] = {}
    synthetic: bool = False
    notes: list[str] = []
    scored: list[str] = []  # the classes that testing is confined to, if any
    possible_copies: list[str] = []  # the test files that may be copies of training images
    trained_on: list[str] = []  # the training files' digests, which survive renaming

    def __post_init__(self) -> None:
        self.move_to(self.root)

    def __repr__(self) -> str:
        counts = f"{len(self.train):,} training and {len(self.test):,} test images"
        return f"<Dataset for a {self.kind}: {counts} in {self.root}>"

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.train + self.test for name in each.names))

    @property
    def summary(self) -> str:
        """One line on what was read."""
        samples = self.train + self.test
        parts = Counter(sample.part for sample in samples if sample.part)
        text = f"Read {counted_noun(len(samples), 'image')}"
        if parts:
            text += f" ({', '.join(f'{parts[part]:,} {part}' for part in PARTS if part in parts)})"
        text += f" from {self.format}"
        if len(self.classes) > 1:
            text += f", in {len(self.classes):,} classes"
        return f"{text}."

    def move_to(self, root: str) -> None:
        """Look for the files under another folder."""
        self.root = root
        for sample in self.train + self.test:
            sample.root = root

    def but(self, **changes: Any) -> "Dataset":
        """A copy with some fields replaced."""
        return Dataset(**msgspec.structs.asdict(self) | changes)

    def for_scoring(self) -> "Dataset[S]":
        """The data with its test part to score or, if it has none, all of its checked images."""
        checked = [sample for sample in self.test or self.train if sample.is_checked]
        if not checked:
            raise InputError(
                f"all the labels in {self.root} are model-labelled, so they cannot score a model: "
                "correct them, or run hoglbp confirm on those that are right"
            )
        return self.but(test=checked)

    def save(self, folder: Path) -> None:
        listing = msgspec.structs.asdict(self)
        listing["train"] = [sample.as_listed() for sample in self.train]
        listing["test"] = [sample.as_listed() for sample in self.test]
        with atomic_file(folder / LISTING) as file:
            file.write(json.dumps(listing, indent=1).encode())


def read_listing(folder: Path, sample: type[Sample]) -> Dataset | None:
    """The data that a run folder lists, if it has a listing. `sample` is the samples' class."""
    path = folder / LISTING
    if not path.exists():
        return None
    try:
        listing = json.loads(path.read_bytes())
        train = [sample.from_listed(row) for row in listing["train"]]
        test = [sample.from_listed(row) for row in listing["test"]]
        rest = msgspec.convert(listing | {"train": [], "test": []}, Dataset)
        return rest.but(train=train, test=test)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        remedy = "give --data with the model file alone"
        raise InputError(f"{path} is damaged ({error}): {remedy}") from None


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
