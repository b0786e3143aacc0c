"""Divide a data set into the training and the test images of one run."""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.group_splits import NO_FOLD, group_folds, group_hold_out
from hoglbp_torch.core.settings import Config
from hoglbp_torch.core.text import count_notes, counted_noun
from hoglbp_torch.data.dataset import Dataset, S, file_digest
from hoglbp_torch.data.groups import checked_matches, sample_groups
from hoglbp_torch.data.screening import without_trained_groups

Twins = list[int]  # the indices of identical samples, which stay on one side of a split
Stratum = list[Twins]


def split(
    dataset: Dataset[S],
    config: Config,
    stratum: Callable[[S], Hashable],
    contents: Mapping[str, Hashable] | None = None,
    learnt: Collection[str] = (),
) -> Dataset[S]:
    """The data for one run, which tests on a fold, the test part or a held-out share.

    The samples of each `stratum` are divided in the same proportion. Each of the config's groups
    stays on one side. Without groups, files with equal `contents` do, which by default are their
    bytes. The result's notes say how the data was divided. `learnt` has the digests of files that
    the model already knows, and these stay in training with their groups.
    """
    samples = dataset.train + dataset.test
    notes = _describe_groups(config.groups, samples) if config.groups else []
    if not config.folds and (dataset.test or not config.test_share):
        return _with_own_test(dataset.but(notes=notes), config.groups)

    keys: Sequence[Hashable] = sample_groups(samples, config.groups) or [
        contents[each.file] if contents else file_digest(each.path) for each in samples
    ]
    keyed = list(zip(samples, keys, strict=True))
    learnt_keys = {key for sample, key in keyed if learnt and file_digest(sample.path) in learnt}

    # A model's own labels would flatter it, so only checked samples are divided.
    divided = [(sample, key) for sample, key in keyed if sample.is_checked]
    divided = [(sample, key) for sample, key in divided if key not in learnt_keys]
    checked, checked_keys = [sample for sample, _ in divided], [key for _, key in divided]
    labels = list(map(stratum, checked))
    seed = config.seed if config.split == "random" else None
    if config.groups and checked:
        held, untested = _held_groups(labels, checked_keys, config, seed)
        if untested:
            files = [checked[index].file for index in untested]
            notes += count_notes({"In no fold, because training would then lack a class": files})
    else:
        held = _held_samples(strata(labels, checked_keys, seed), config)

    held_keys = {checked_keys[index] for index in held}
    train = [sample for sample, key in keyed if key not in held_keys]
    test = [checked[index] for index in sorted(held)]
    if not config.folds:
        notes.append(_describe_share(config, len(test), len(checked), len(samples)))
    if learnt_keys:
        notes.append("The images that the earlier model learnt from stay in training.")
    return dataset.but(train=train, test=test, notes=notes)


def _describe_share(config: Config, held: int, checked: int, total: int) -> str:
    if not held:
        which = "images" if checked == total else "checked images"
        return f"There are too few {which} to hold any out for a test."
    share = f"{config.test_share:.0%} of each class"
    if config.groups:
        share = f"{held / checked:.0%} of it, in whole groups,"
    return f"The data has no test part, so {share} is held out ({config.split} split)."


def _describe_groups(pattern: str, samples: Sequence[S]) -> list[str]:
    """Lines by which a user can check the pattern."""
    files = [sample.file for sample in samples]
    matches = checked_matches(pattern, files)
    names = list(dict.fromkeys(filter(None, matches)))
    if len(names) == len(files) > 1:
        raise InputError(
            f"--groups '{pattern}' gives each image a group of its own, as {names[0]}: "
            "match only the part of the path that a group shares"
        )
    listed = ", ".join(names[:5]) + (" and others" if len(names) > 5 else "")
    notes = [f"The paths give {counted_noun(len(names), 'group')}: {listed}."]
    if strays := [file for file, match in zip(files, matches, strict=True) if match is None]:
        notes += count_notes({"Not matched by --groups, so each is a group by itself": strays})
    return notes


def _with_own_test(dataset: Dataset[S], pattern: str | None) -> Dataset[S]:
    if not pattern or not dataset.test:
        return dataset
    kept = without_trained_groups(dataset, dataset.train, pattern)
    if not kept.test:
        raise InputError(
            "every group in the data's test part is in its training part too: "
            "add --folds 5 to divide all the images afresh"
        )
    return kept


def _held_groups(
    labels: Sequence[Hashable], groups: Sequence[Hashable], config: Config, seed: int | None
) -> tuple[set[int], list[int]]:
    """The indices in the config's fold or test share, and those that no fold tests."""
    untested = []
    if config.folds:
        folds = group_folds(labels, groups, config.folds, seed)
        is_held = [each == (config.fold or 1) - 1 for each in folds]
        untested = [index for index, each in enumerate(folds) if each == NO_FOLD]
        filled = len(set(folds) - {NO_FOLD})
        if 0 < filled < config.folds:
            raise InputError(
                f"--folds {config.folds} needs as many groups to hold out, and --groups gives "
                f"{filled}: lower --folds, or change the pattern"
            )
    else:
        is_held = group_hold_out(labels, groups, config.test_share, seed)
    if not any(is_held):
        raise InputError(
            f"each group of --groups '{config.groups}' has all the images of some class, so none "
            "can be held out: match the person, the video or the part, and not the class"
        )
    return {index for index, held in enumerate(is_held) if held}, untested


def _held_samples(strata: list[Stratum], config: Config) -> set[int]:
    if config.folds:
        return fold(strata, config.fold or 1, config.folds)
    return hold_out(strata, config.test_share)


def strata(
    labels: Sequence[Hashable], contents: Sequence[Hashable], seed: int | None
) -> list[Stratum]:
    """For each label, its sets of identical samples. They are shuffled if there is a `seed`."""
    by_content: dict[Hashable, Twins] = defaultdict(list)
    for index, content in enumerate(contents):
        by_content[content].append(index)
    by_label: dict[Hashable, Stratum] = defaultdict(list)
    for twins in by_content.values():
        by_label[labels[twins[0]]].append(twins)
    if seed is not None:
        rng = random.Random(seed)
        for stratum in by_label.values():
            rng.shuffle(stratum)
    return list(by_label.values())


def hold_out(strata: list[Stratum], share: float) -> set[int]:
    """The indices in the last `share` of each stratum: at least one image, but never them all."""
    held: set[int] = set()
    for stratum in strata:
        count = min(max(int(share * len(stratum) + 0.5), 1), len(stratum) - 1)
        held.update(*stratum[len(stratum) - count :])
    return held


def fold(strata: list[Stratum], number: int, folds: int) -> set[int]:
    """The indices in fold `number`, counted from 1. A stratum's only image is never held out."""
    held: set[int] = set()
    for offset, stratum in enumerate(each for each in strata if len(each) > 1):
        piece = number - 1
        if len(stratum) < folds:  # small strata take turns, so that they do not miss the same folds
            piece = (piece + offset) % folds
        held.update(*stratum[piece * len(stratum) // folds : (piece + 1) * len(stratum) // folds])
    return held
