"""Split samples so that each group stays whole, and each class is divided as evenly as it can be.

A group may hold several classes, as one person shows several expressions. No split takes all of a
class away from training. Groups are taken in the order of their first samples, or else shuffled
by a `seed`.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

NO_FOLD = -1  # of a group that is never held out, because training would then lack a class

Keys = Sequence[Hashable]  # one for each sample


def group_hold_out(labels: Keys, groups: Keys, share: float, seed: int | None) -> list[bool]:
    """Whether each sample is held out. The last groups are, up to about `share` of each class."""
    sizes = Counter(labels)
    waiting = _class_counts(labels, groups, seed)[::-1]
    held: Counter[Hashable] = Counter()
    chosen = set()

    def take(group: Hashable, counts: Counter) -> None:
        if not _completes_a_class(held, counts, sizes):
            chosen.add(group)
            held.update(counts)

    def error(label: Hashable, more: int) -> float:
        """The squared distance of a class's held share from the wanted one."""
        return ((held[label] + more) / sizes[label] - share) ** 2

    for group, counts in waiting:
        gain = sum(error(label, 0) - error(label, counts[label]) for label in counts)
        if gain > 0:
            take(group, counts)
    # A class whose groups are all far larger than the share is tested on its smallest.
    for group, counts in sorted(waiting, key=lambda pair: pair[1].total()):
        if not any(held[label] for label in counts):
            take(group, counts)
    return [group in chosen for group in groups]


def group_folds(labels: Keys, groups: Keys, folds: int, seed: int | None) -> list[int]:
    """Each sample's fold, from 0, or else `NO_FOLD`.

    The largest group goes first, and each goes to the fold that has the least of its classes.
    """
    sizes = Counter(labels)
    contents: list[Counter[Hashable]] = [Counter() for _ in range(folds)]
    totals = [0] * folds
    fold_of = {}
    waiting = _class_counts(labels, groups, seed)
    for group, counts in sorted(waiting, key=lambda pair: -pair[1].total()):
        choices = []
        for fold, held in enumerate(contents):
            if not _completes_a_class(held, counts, sizes):
                overlap = sum(held[label] * counts[label] / sizes[label] ** 2 for label in counts)
                choices.append((overlap, totals[fold], fold))
        if choices:
            *_, fold = min(choices)
            fold_of[group] = fold
            contents[fold].update(counts)
            totals[fold] += counts.total()
    return [fold_of.get(group, NO_FOLD) for group in groups]


def _class_counts(labels: Keys, groups: Keys, seed: int | None) -> list[tuple[Hashable, Counter]]:
    """Each group, with how many samples it has of each class."""
    counts: dict[Hashable, Counter] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        counts[group][label] += 1
    pairs = list(counts.items())
    if seed is not None:
        random.Random(seed).shuffle(pairs)
    return pairs


def _completes_a_class(held: Counter, more: Counter, sizes: Counter) -> bool:
    return any(held[label] + count == sizes[label] for label, count in more.items())
