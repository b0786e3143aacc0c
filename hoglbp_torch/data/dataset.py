"""A data set as lists of files, and how to hold part of it out."""

import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Config
from hoglbp_torch.core.text import count_notes, counted_noun
from hoglbp_torch.data.tree import Tree

PARTS = ("train", "validation", "test")
LISTING = "data.json"  # in a run folder


class Sample(msgspec.Struct, kw_only=True):
    """One image of a data set. It serves wherever a path does."""

    file: str  # relative to the root
    root: str = ""  # set by its data set
    part: str | None = None  # "train", "validation" or "test", if the data has a split of its own

    def __fspath__(self) -> str:
        return f"{self.root}/{self.file}"

    @property
    def path(self) -> Path:
        return Path(self)

    @property
    def names(self) -> list[str]:
        """The classes that it shows."""
        return []

    @property
    def truth(self) -> str:
        """The right answer, in a few words."""
        return ""

    def as_listed(self) -> dict[str, Any]:
        """Its row in a run folder's listing."""
        row = msgspec.to_builtins(self)
        del row["root"]
        return row

    @classmethod
    def from_listed(cls, row: dict[str, Any]) -> Self:
        return msgspec.convert(row, cls)


S = TypeVar("S", bound=Sample)


class Dataset(msgspec.Struct, Generic[S]):
    """Lists of labelled files. Without a test part of its own, all are in `train`.

    Attributes:
        root: the folder.
        train, test: samples. Each has a `path`, and a `label`, `boxes` and `labels`, or a `mask`.
        kind: the model that it suits: "classifier", "detector" or "locator".
        format: what its labels were read from.
        left_out: for each reason, the files that are not used.
        notes: those in brief, and whatever else you should know about how it was read.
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
    trained_on: list[str] = []  # the training files' digests, to know them under other names

    def __post_init__(self) -> None:
        self.move_to(self.root)

    @staticmethod
    def of(tree: Tree, train: list[S], test: list[S], kind: str, format: str) -> "Dataset[S]":
        left_out = {reason: files for reason, files in tree.left_out.items() if files}
        return Dataset(tree.real_root, train, test, kind, format, left_out, notes=tree.notes())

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
        split = ", ".join(f"{parts[part]:,} {part}" for part in PARTS if part in parts)
        classes = f", in {len(self.classes):,} classes" * (len(self.classes) > 1)
        images = counted_noun(len(samples), "image") + f" ({split})" * bool(split)
        return f"Read {images} from {self.format}{classes}."

    def move_to(self, root: str) -> None:
        """Look for the files under another folder."""
        self.root = root
        for sample in self.train + self.test:
            sample.root = root

    def but(self, **changes: Any) -> "Dataset":
        """A copy with some fields replaced."""
        return Dataset(**msgspec.structs.asdict(self) | changes)

    def without_copies(self, is_copy: Sequence[bool]) -> "Dataset[S]":
        """Without the test images that were trained on, which would flatter any model."""
        copies = [sample.file for sample, drop in zip(self.test, is_copy, strict=True) if drop]
        if copies:
            log.warning(*count_notes({"Left out of the test: images that were trained on": copies}))
        return self.but(
            test=[each for each, drop in zip(self.test, is_copy, strict=True) if not drop]
        )

    def save(self, folder: Path) -> None:
        listing = msgspec.structs.asdict(self)
        listing["train"] = [sample.as_listed() for sample in self.train]
        listing["test"] = [sample.as_listed() for sample in self.test]
        with atomic_file(folder / LISTING) as file:
            file.write(json.dumps(listing, indent=1).encode())

    def split(
        self,
        config: Config,
        stratum: Callable[[S], Hashable],
        contents: Mapping[str, Hashable] | None = None,
    ) -> "Dataset[S]":
        """The data as one run uses it: a fold, or the given test part, or a share held out.

        Each stratum is divided alike. Files with equal `contents`, by default their bytes, stay on
        one side.
        """
        if not config.folds and (self.test or not config.test_share):
            return self.but(notes=[])
        samples = self.train + self.test
        keys = [contents[s.file] if contents else file_digest(s.path) for s in samples]
        seed = config.seed if config.split == "random" else None
        groups = strata([*map(stratum, samples)], keys, seed)
        if config.folds:
            held, notes = fold(groups, config.fold or 1, config.folds), []
        else:
            held = hold_out(groups, config.test_share)
            share = f"{config.test_share:.0%} of each class"
            notes = [f"The data has no test part, so {share} is held out ({config.split} split)."]
            notes = notes if held else ["There are too few images to hold any out for a test."]
        train = [sample for index, sample in enumerate(samples) if index not in held]
        return self.but(train=train, test=[samples[index] for index in sorted(held)], notes=notes)


def read_listing(folder: Path, sample: type[Sample]) -> Dataset | None:
    """The training and test files that a run folder lists, if it does."""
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
        raise InputError(
            f"{path} is damaged ({error}): give --data with the model file alone"
        ) from None


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def strata(
    labels: Sequence[Hashable], contents: Sequence[Hashable], seed: int | None
) -> list[list[list[int]]]:
    """For each label, its groups of identical samples: in order, or shuffled by `seed`."""
    copies: dict[Hashable, list[int]] = defaultdict(list)
    for index, content in enumerate(contents):
        copies[content].append(index)
    by_label: dict[Hashable, list[list[int]]] = defaultdict(list)
    for group in copies.values():
        by_label[labels[group[0]]].append(group)
    if seed is not None:
        shuffler = random.Random(seed)
        for groups in by_label.values():
            shuffler.shuffle(groups)
    return list(by_label.values())


def hold_out(classes: list[list[list[int]]], share: float) -> set[int]:
    """The last `share` of each stratum: at least one group, but never its only one."""
    held: set[int] = set()
    for groups in classes if share else []:
        count = min(max(int(share * len(groups) + 0.5), 1), len(groups) - 1)
        held.update(index for group in groups[len(groups) - count :] for index in group)
    return held


def fold(classes: list[list[list[int]]], number: int, folds: int) -> set[int]:
    """Run `number`, from 1, of so many equal runs of each stratum that has two groups or more."""
    held: set[int] = set()
    for offset, groups in enumerate(groups for groups in classes if len(groups) > 1):
        turn = (number - 1 + offset * (len(groups) < folds)) % folds  # small strata take turns
        chosen = groups[turn * len(groups) // folds : (turn + 1) * len(groups) // folds]
        held.update(index for group in chosen for index in group)
    return held
