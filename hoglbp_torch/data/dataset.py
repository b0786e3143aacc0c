"""A data set as lists of files, and how to hold part of it out."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from hoglbp_torch.config import CommonSettings


class Sample(msgspec.Struct):
    file: str  # relative to the data set's root


A = TypeVar("A")
S = TypeVar("S", bound=Sample)


class Dataset(msgspec.Struct, Generic[S]):
    root: str
    train: list[S]
    test: list[S]
    synthetic: bool = False
    notes: list[str] = []  # what the user should know about how the data was read
    trained_on: list[str] = []  # the training files' digests, to know them under other names

    def path(self, sample: Sample) -> Path:
        return Path(self.root, sample.file)

    def split(
        self,
        labels: Sequence[Hashable],
        config: CommonSettings,
        contents: Sequence[Hashable] | None = None,
    ) -> set[int]:
        """Move a share of each label's samples from `train` to `test`, and return their places.

        Samples with equal `contents`, by default their files' bytes, stay on one side.
        """
        if not config.test_share:
            return set()
        contents = contents or [file_digest(self.path(sample)) for sample in self.train]
        groups = strata(labels, contents, config.seed if config.split == "random" else None)
        held = hold_out(groups, config.test_share)
        self.train, self.test = divide(self.train, held)
        self.notes.append(
            f"The data has no test part, so {config.test_share:.0%} of each class is held out "
            f"({config.split} split)."
        )
        return held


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


def divide(items: Sequence[A], held: set[int]) -> tuple[list[A], list[A]]:
    """The items that are not held out, and those that are."""
    return [item for i, item in enumerate(items) if i not in held], [items[i] for i in sorted(held)]
