"""What became of each object or image in a test, and which classes fared worst."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.names import in_order
from hoglbp_torch.task.ranking import match
from hoglbp_torch.task.report import MISMEASURED, Judgement
from hoglbp_torch.task.result import Objects, Result

_SAME_PLACE = 0.5  # the IoU from which a false box and a missed object are one mistake


class Fate(Enum):
    RIGHT = auto()
    MISCLASSIFIED = auto()  # an image with a wrong verdict
    MISNAMED = auto()  # an object whose box has another class
    MISMEASURED = auto()  # an object that was found, with a wrong measurement
    MISSED = auto()
    FALSE = auto()


class Case(NamedTuple):
    """One image's verdict, one true object, or one false box."""

    fate: Fate
    truth: str = ""  # a false box has none
    called: str = ""  # a missed object has none

    @property
    def is_mistake(self) -> bool:
        return self.fate is not Fate.RIGHT

    @property
    def is_confusion(self) -> bool:
        return self.fate in (Fate.MISCLASSIFIED, Fate.MISNAMED)

    @property
    def parts(self) -> list["Case"]:
        """As the classes' counts see it: a misnamed object is missed, and its box is false."""
        missed = Case(Fate.MISSED, truth=self.truth)
        if self.fate is Fate.MISNAMED:
            return [missed, Case(Fate.FALSE, called=self.called)]
        if self.fate is Fate.MISCLASSIFIED:
            return [missed]
        return [self]

    @property
    def classes(self) -> list[str]:
        """The classes that it counts for or against."""
        return [part.truth or part.called for part in self.parts]

    def __str__(self) -> str:
        match self.fate:
            case Fate.MISSED:
                return f"missed {self.truth}"
            case Fate.FALSE:
                return f"false {self.called}"
            case Fate.MISMEASURED:
                return f"{MISMEASURED} {self.truth}"
            case _:
                return f"{self.truth} was called {self.called}"


@dataclass
class ClassCounts:
    """How many of one class's cases had each fate."""

    name: str
    fates: Counter[Fate]

    @property
    def true(self) -> int:
        return self.fates.total() - self.fates[Fate.FALSE]

    @property
    def mistakes(self) -> int:
        return self.fates.total() - self.fates[Fate.RIGHT]

    @property
    def share_wrong(self) -> float:
        return self.mistakes / self.fates.total()


class Confusion(NamedTuple):
    """Two classes that were taken for each other, in the commoner direction."""

    truth: str
    called: str
    times: int
    times_reversed: int

    @property
    def total(self) -> int:
        return self.times + self.times_reversed


def cases_in(sample: Sample, result: Result, judgement: Judgement) -> list[Case]:
    """An image with a verdict is one case. Otherwise each object and each false box is one."""
    if result.verdict is not None:
        [truth], (label, _) = sample.names, result.verdict
        return [Case(Fate.RIGHT if judgement.is_right else Fate.MISCLASSIFIED, truth, str(label))]

    assert result.objects is not None
    misnamed = find_misnamed(result.objects, judgement)
    missed_names = [name for _, name in judgement.missed]
    cases = []
    for row, name in enumerate(map(str, result.objects.names)):
        state = judgement.states[row]
        if row in misnamed:
            cases.append(Case(Fate.MISNAMED, missed_names[misnamed[row]], name))
        elif state == "false":
            cases.append(Case(Fate.FALSE, called=name))
        elif state == MISMEASURED:
            cases.append(Case(Fate.MISMEASURED, name, name))
        elif state == "right":
            cases.append(Case(Fate.RIGHT, name, name))
    for row, name in enumerate(missed_names):
        if row not in misnamed.values():
            cases.append(Case(Fate.MISSED, truth=name))
    return cases


def find_misnamed(objects: Objects, judgement: Judgement) -> dict[int, int]:
    """For each false box on a missed object of another class, from its row to that object's."""
    false_rows = [row for row, state in enumerate(judgement.states) if state == "false"]
    if not false_rows or not judgement.missed:
        return {}
    false_boxes = box.as_boxes(objects["boxes"])[false_rows]
    missed_boxes = box.as_boxes([corners for corners, _ in judgement.missed])
    matches = match(false_boxes, missed_boxes, crowds=box.as_boxes([]), iou=_SAME_PLACE)

    names = objects.names
    misnamed = {}
    for row, missed_row in zip(false_rows, matches.tolist(), strict=True):
        if missed_row >= 0 and judgement.missed[missed_row][1] != str(names[row]):
            misnamed[row] = missed_row
    return misnamed


def count_classes(cases: Iterable[Case]) -> list[ClassCounts]:
    """Each class's counts. The largest share of mistakes comes first, and then the most."""
    fates: dict[str, Counter[Fate]] = defaultdict(Counter)
    for case in cases:
        for name, part in zip(case.classes, case.parts, strict=True):
            fates[name][part.fate] += 1
    classes = [ClassCounts(name, fates[name]) for name in in_order(fates)]
    return sorted(classes, key=lambda each: (-each.share_wrong, -each.mistakes))


def count_confusions(cases: Iterable[Case]) -> list[Confusion]:
    """Each pair of confused classes once, with both directions counted. The commonest is first."""
    times = Counter((case.truth, case.called) for case in cases if case.is_confusion)
    pairs: dict[frozenset[str], Confusion] = {}
    for (truth, called), count in times.most_common():
        confusion = Confusion(truth, called, count, times[called, truth])
        pairs.setdefault(frozenset([truth, called]), confusion)
    return sorted(pairs.values(), key=lambda confusion: -confusion.total)
