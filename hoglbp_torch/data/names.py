"""What a folder's name says: which part of the data it is, and whether it is a yes or a no."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing", "tests"], "test"),
    **dict.fromkeys(["val", "valid", "validation", "eval", "evaluation", "holdout"], "validation"),
}
_SIGNS = {
    **dict.fromkeys(["pos", "positive", "positives"], True),
    **dict.fromkeys(["neg", "negative", "negatives"], False),
}
_FILLERS = {"image", "images", "img", "imgs", "data", "set", "samples", "examples", "pictures"}
_NEGATIONS = ("no", "non", "not", "without")


def words(name: str) -> list[str]:
    """`TrainingImages (Pos)` gives training, images, pos."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", unicodedata.normalize("NFC", name))
    spaced = re.sub(r"\b(train|test)(ing)?(?=set|data|ima?g|pos|neg)", r"\1 ", spaced.casefold())
    return re.findall(r"(?:\d[-_.](?=\d)|[^\s_\-.,()\[\]])+", spaced)


@lru_cache(maxsize=4096)
def part_of(name: str) -> str | None:
    """One of train, test and validation, if the name holds such a word."""
    return next((_PARTS[word] for word in words(name) if word in _PARTS), None)


@lru_cache(maxsize=4096)
def part_in(path: str) -> str | None:
    """The part that a relative path's innermost such folder or file names."""
    return next(filter(None, map(part_of, path.split("/")[::-1])), None)


@lru_cache(maxsize=4096)
def sign_in(folder: str) -> bool | None:
    """Whether a relative path leads through `positives/` or `negatives/`."""
    return next((sign for sign in map(sign_of, folder.split("/")) if sign is not None), None)


def is_bare(name: str) -> bool:
    """Whether a name gives a part and no more: `train`, `Test images`, `train2017`."""
    rest = without_part(name)
    return bool(part_of(name)) and (not rest or rest.isdecimal())


def without_part(name: str) -> str:
    """What is left of `Test images (no human)` to name a class: no-human."""
    return "-".join(word for word in words(name) if word not in _PARTS and word not in _FILLERS)


def sign_of(name: str) -> bool | None:
    """True for a name that says no more than "positive", and False for "negative"."""
    return _SIGNS.get(without_part(name))


def denies(name: str, other: str) -> bool:
    """Whether `name` is `other` with a no, non or not in front."""
    return _stem(name) in [negation + _stem(other) for negation in _NEGATIONS]


def positive_of(pair: Sequence[str], usual: str) -> str | None:
    """Of two classes, the one that means yes, if their names tell or one is the `usual` yes."""
    for yes, no in pair, pair[::-1]:
        if denies(no, yes) or sign_of(yes) is True or sign_of(no) is False:
            return yes
        if find_name(usual, [yes]):
            return yes
    return None


def find_name(name: str, names: Sequence[str]) -> str | None:
    """`name` in `names`: as it stands, or else the only one that differs in spelling alone."""
    if name in names:
        return name
    for spelling in str, _squeeze, _stem:
        alike = [other for other in names if spelling(other) == spelling(name)]
        if len(alike) == 1:
            return alike[0]
    return None


def _squeeze(name: str) -> str:
    return "".join(words(name))


def _stem(name: str) -> str:
    """Also without a plural's s, and with one word for every negation."""
    first, *rest = words(name) or [""]
    return "".join(["no" if first in _NEGATIONS and rest else first, *rest]).removesuffix("s")
