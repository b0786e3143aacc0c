"""From a caller's labels to a classifier's classes."""

from collections.abc import Sequence
from typing import Any

from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.labels import Label, in_order, plain_labels


def find_classes(
    labels: Sequence[Label],
    classes: Sequence[Label] | None,
    positive: Label | None,
    config: ClassifierConfig,
) -> tuple[list[Label], Label | None]:
    """The classes in order and, of two, the positive one if that is known. It comes second."""
    present = in_order(plain_labels(labels))
    found: list[Any] = present if classes is None else plain_labels(classes)
    if len(found) < 2 or len(set(found)) < len(found):
        raise InputError(f"a classifier needs two or more distinct classes, not {found}")
    if odd := set(present) ^ set(found):
        raise InputError(f"labels and classes must hold the same names, but not {odd.pop()!r}")

    if positive is not None:
        [positive] = plain_labels([positive])
    elif classes is None and config.positive:
        spelt = names.find_name(config.positive, [str(label) for label in found])
        positive = next((label for label in found if str(label) == spelt), config.positive)
    elif classes is None and len(found) == 2:
        if isinstance(found[0], str):
            positive = names.positive_of(found, config.pos_neg_names[0])
        elif found in ([0, 1], [-1, 1]):
            positive = found[1]

    if positive is not None and (len(found) != 2 or positive not in found):
        raise InputError(f"the positive class, {positive!r}, must be one of exactly two: {found}")
    return sorted(found, key=lambda label: label == positive), positive
