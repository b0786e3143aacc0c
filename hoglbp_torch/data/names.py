"""Class labels, and what a folder's name tells: its part of the data, its class and its polarity.

The parts are train, validation and test. The polarities are positive and negative.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.paths import natural_order

Label = str | int
L = TypeVar("L", bound=Label)

_PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing", "tests"], "test"),
    **dict.fromkeys(["val", "valid", "validation", "eval", "evaluation", "holdout"], "validation"),
}
_POLARITIES = {
    **dict.fromkeys(["pos", "positive", "positives"], "positive"),
    **dict.fromkeys(["neg", "negative", "negatives"], "negative"),
}
_FILLERS = {"image", "images", "img", "imgs", "data", "set", "samples", "examples", "pictures"}
_NEGATIONS = ("no", "non", "not", "without")


def plain_labels(labels: Iterable[object]) -> list[Label]:
    """Convert a list, an array or a tensor of names or whole numbers to Python's own types."""
    if isinstance(labels, str):
        raise InputError(f"give a list with a label for each image, not {labels!r}")
    plain = []
    for label in map(_to_python, _to_python(labels)):
        if isinstance(label, float) and label.is_integer():
            label = int(label)
        if not isinstance(label, str | int):
            raise InputError(f"a label must be a name or a whole number, not {label!r}")
        plain.append(label)
    if len({isinstance(label, str) for label in plain}) > 1:
        raise InputError("the labels mix names and numbers: use one or the other")
    return plain


def _to_python(value: object) -> Any:
    """The arrays and scalars of NumPy, torch and pandas share `tolist`, but no base class."""
    return value.tolist() if hasattr(value, "tolist") else value


def in_order(labels: Iterable[L]) -> list[L]:
    """The distinct labels, with 2 before 10."""
    return sorted(set(labels), key=lambda one: natural_order(one) if isinstance(one, str) else one)


def words(name: str) -> list[str]:
    """Split a name: `TrainingImages (Pos)` gives training, images and pos. `1-2` stays whole."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", unicodedata.normalize("NFC", name))
    spaced = re.sub(r"\b(train|test)(ing)?(?=set|data|ima?g|pos|neg)", r"\1 ", spaced.casefold())
    return re.findall(r"(?:\d[-_.](?=\d)|[^\s_\-.,()\[\]])+", spaced)


@lru_cache(maxsize=4096)
def part_of(name: str) -> str | None:
    """The part that a word of the name stands for, if any does."""
    return next((_PARTS[word] for word in words(name) if word in _PARTS), None)


@lru_cache(maxsize=4096)
def part_in(path: str) -> str | None:
    """The part of the innermost name in a relative path that has one."""
    return next((part_of(name) for name in reversed(path.split("/")) if part_of(name)), None)


def is_part_name(name: str) -> bool:
    """Whether the name gives a part and no class, as `Test images` and `train2017` do."""
    rest = without_part(name)
    return part_of(name) is not None and (not rest or rest.isdecimal())


def without_part(name: str) -> str:
    """The words that are left to name a class: `Test images (no human)` gives no-human."""
    return "-".join(word for word in words(name) if word not in _PARTS and word not in _FILLERS)


def polarity_of(name: str) -> str | None:
    """The polarity of a name that gives no other class, such as `Test images (Pos)`."""
    return _POLARITIES.get(without_part(name))


@lru_cache(maxsize=4096)
def polarity_in(folder: str) -> str | None:
    """The polarity of the outermost name in a relative path that has one."""
    return next((polarity_of(name) for name in folder.split("/") if polarity_of(name)), None)


def positive_of(pair: Sequence[str], usual: str) -> str | None:
    """The positive one of two classes, if their names tell, or if one is the `usual` positive."""
    for name, other in (pair, pair[::-1]):
        has_polarity = polarity_of(name) == "positive" or polarity_of(other) == "negative"
        is_negated = any(_stem(other) == negation + _stem(name) for negation in _NEGATIONS)
        if has_polarity or is_negated or find_name(usual, [name]):
            return name
    return None


def find_name(name: str, names: Sequence[str]) -> str | None:
    """Find `name` in `names`, or else the only one that differs from it in spelling alone."""
    if name in names:
        return name
    for simplified in (str, _without_separators, _stem):
        alike = [other for other in names if simplified(other) == simplified(name)]
        if len(alike) == 1:
            return alike[0]
    return None


def _without_separators(name: str) -> str:
    return "".join(words(name))


def _stem(name: str) -> str:
    """The name without separators or a plural's s, and with "no" for any negation."""
    pieces = words(name)
    if len(pieces) > 1 and pieces[0] in _NEGATIONS:
        pieces[0] = "no"
    return "".join(pieces).removesuffix("s")
