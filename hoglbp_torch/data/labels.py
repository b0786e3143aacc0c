"""Labels as callers give them."""

from collections.abc import Iterable
from typing import Any

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.listing import natural_order

Label = str | int


def plain_labels(labels: Any) -> list[Label]:
    """Names or whole numbers as Python's own types, from a list, an array or a tensor."""
    if isinstance(labels, str):
        raise InputError(f"give a list with a label for each image, not {labels!r}")
    plain = []
    for label in labels.tolist() if hasattr(labels, "tolist") else labels:
        label = label.tolist() if hasattr(label, "tolist") else label
        if isinstance(label, float) and label.is_integer():
            label = int(label)
        if not isinstance(label, str | int):
            raise InputError(f"a label must be a name or a whole number, not {label!r}")
        plain.append(label)
    if len({isinstance(label, str) for label in plain}) > 1:
        raise InputError("the labels mix names and numbers: use one or the other")
    return plain


def in_order(labels: Iterable[Any]) -> list[Any]:
    """The distinct labels, with 2 before 10."""
    return sorted(set(labels), key=lambda x: natural_order(x) if isinstance(x, str) else x)
