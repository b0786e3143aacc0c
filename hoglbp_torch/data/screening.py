"""Leave out of a test the images that would flatter a model or that cannot be used, and say so."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import TypeVar

from numpy.typing import NDArray

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.core.text import count_notes
from hoglbp_torch.data.copies import Copies, find_copies
from hoglbp_torch.data.dataset import Dataset, S, Sample
from hoglbp_torch.data.groups import sample_groups
from hoglbp_torch.data.streams import read_ahead

A = TypeVar("A")

# The reasons in a data set's `left_out`.
UNUSABLE = "Test images that are missing or cannot be used"
_COPIES = "Test images that were trained on"
_SAME_GROUP = "Test images of a group that was trained on"

_POSSIBLE_COPIES = "Scored, though so like training images that they may be copies"
_MOST_ERRORS = 5  # that are quoted


def without_seen(dataset: Dataset[S], fingerprints: NDArray, seen: NDArray) -> Dataset[S]:
    """Leave out the test images whose `fingerprints` show them to be copies of those `seen`."""
    return without_copies(dataset, find_copies(fingerprints, seen))


def without_copies(dataset: Dataset[S], copies: Copies) -> Dataset[S]:
    """Leave out the certain copies. The possible ones stay in the test, and are named."""
    possible = [sample.file for sample in compress(dataset.test, copies.possible)]
    dataset = _without(dataset, copies.certain, _COPIES)
    if possible:
        log.warning(*count_notes({_POSSIBLE_COPIES: possible}))
    return dataset.but(possible_copies=possible)


def without_trained_groups(
    dataset: Dataset[S], trained: Sequence[Sample], pattern: str
) -> Dataset[S]:
    groups = sample_groups([*trained, *dataset.test], pattern) or []
    known = set(groups[: len(trained)])
    return _without(dataset, [group in known for group in groups[len(trained) :]], _SAME_GROUP)


def without_missing(dataset: Dataset[S]) -> Dataset[S]:
    """Leave out the test images that are no longer there. This reads none of the others."""
    outcomes = (
        None if sample.path.is_file() else InputError(f"{sample.path} is gone: put it back")
        for sample in dataset.test
    )
    return without_unusable(dataset, outcomes)[0]


def read_test(dataset: Dataset[S], read: Callable[[S], A]) -> tuple[Dataset[S], list[A]]:
    """Call `read` on each test sample, and leave out those that it refuses."""

    def attempt(sample: S) -> A | InputError:
        try:
            return read(sample)
        except InputError as error:
            return error

    return without_unusable(dataset, read_ahead(attempt, dataset.test, batch=8))


def without_unusable(
    dataset: Dataset[S], outcomes: Iterable[A | InputError]
) -> tuple[Dataset[S], list[A]]:
    """Leave out each test sample whose outcome is an error. Also gives the others' outcomes."""
    outcomes = list(outcomes)
    errors = [each for each in outcomes if isinstance(each, InputError)]
    values = [each for each in outcomes if not isinstance(each, InputError)]
    if errors and not values:
        raise errors[0]
    for error in errors[:_MOST_ERRORS]:
        log.warning(error)
    dataset = _without(dataset, [isinstance(each, InputError) for each in outcomes], UNUSABLE)
    # Data without a test part is scored whole, and then lists its samples in both parts.
    unusable = set(dataset.left_out.get(UNUSABLE, []))
    return dataset.but(train=[each for each in dataset.train if each.file not in unusable]), values


def _without(dataset: Dataset[S], is_dropped: Iterable[bool], reason: str) -> Dataset[S]:
    kept, dropped = [], []
    for sample, drop in zip(dataset.test, is_dropped, strict=True):
        if drop:
            dropped.append(sample.file)
        else:
            kept.append(sample)
    if not dropped:
        return dataset
    log.warning(*count_notes({f"Left out of the test: {reason.removeprefix('Test ')}": dropped}))
    all_dropped = dataset.left_out.get(reason, []) + dropped
    return dataset.but(test=kept, left_out=dataset.left_out | {reason: all_dropped})
