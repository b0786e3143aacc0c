"""Class labels as callers give them."""

from collections.abc import Iterable
from typing import Any, TypeVar

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.paths import natural_order

Label = str | int
L = TypeVar("L", bound=Label)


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
    return sorted(
        set(labels), key=lambda each: natural_order(each) if isinstance(each, str) else each
    )
