"""A data set as lists of files, and how to hold part of it out."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from hoglbp_torch.config import CommonSettings


class Sample(msgspec.Struct):
    file: str  # relative to the data set's root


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
        config: CommonSettings,
        stratum: Callable[[S], Hashable],
        contents: Mapping[str, Hashable] | None = None,
    ) -> "Dataset[S]":
        """The data as one run uses it: a fold, or the given test part, or a share held out.

        Each stratum is divided alike. Files with equal `contents`, by default their bytes, stay on
        one side.
        """
        if not config.folds and (self.test or not config.test_share):
            return replace(self, notes=[])
        samples = self.train + self.test
        keys = [contents[s.file] if contents else file_digest(self.path(s)) for s in samples]
        seed = config.seed if config.split == "random" else None
        groups = strata([*map(stratum, samples)], keys, seed)
        if config.folds:
            held, notes = fold(groups, config.fold, config.folds), []
        else:
            held = hold_out(groups, config.test_share)
            share = f"{config.test_share:.0%} of each class"
            notes = [f"The data has no test part, so {share} is held out ({config.split} split)."]
            notes = notes if held else ["There are too few images to hold any out for a test."]
        train = [sample for index, sample in enumerate(samples) if index not in held]
        return replace(
            self, train=train, test=[samples[index] for index in sorted(held)], notes=notes
        )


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
