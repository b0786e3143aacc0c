"""Hold samples out, and weigh them, so that uneven classes and near copies mislead less."""

import torch
from torch import Tensor

_EVEN = 1.5  # classes within this ratio of each other are treated as the same size


def class_weights(labels: Tensor) -> Tensor | None:
    """A weight for each sample under which all classes count alike; None if they nearly do."""
    counts = labels.bincount()
    present = counts[counts > 0]
    if present.max() < _EVEN * present.min():
        return None
    return len(labels) / (len(present) * counts[labels])


def places_in_class(labels: Tensor) -> Tensor:
    """For each sample, how many of its class come before it."""
    counts, order = labels.bincount(), labels.argsort(stable=True)
    starts = counts.cumsum(dim=0) - counts
    places = torch.arange(len(labels), device=labels.device) - starts[labels[order]]
    return torch.empty_like(labels).scatter_(0, order, places)


def ordered_folds(labels: Tensor, folds: int) -> Tensor:
    """Each sample's fold. Neighbouring files are often near copies, so they stay together."""
    counts = labels.bincount()[labels]
    runs = places_in_class(labels) * counts.clamp(max=folds) // counts
    return (runs + labels * (counts < folds)) % folds  # small classes take turns


def fold_rows(labels: Tensor, folds: int) -> list[Tensor]:
    """The samples in each of the `ordered_folds` that has any."""
    numbers = ordered_folds(labels, folds)
    folds_rows = numbers.argsort(stable=True).split(numbers.bincount().tolist())
    return [rows for rows in folds_rows if len(rows)]


def spread_sample(labels: Tensor, most: int, most_classes: int | None = None) -> Tensor:
    """About `most` rows, in order. The classes get equal quotas, spread through their samples."""
    counts = labels.bincount()
    if most_classes and (counts > 0).sum() > most_classes:
        counts[counts.argsort(descending=True, stable=True)[most_classes:]] = 0
    quotas = torch.arange(1, most + 1, device=labels.device)
    totals = counts[:, None].minimum(quotas).sum(dim=0)
    quota = max(int((totals <= most).sum()), 1)
    kept = counts.clamp(max=quota)[labels]
    places, sizes = places_in_class(labels), labels.bincount()[labels]
    return ((places + 1) * kept // sizes > places * kept // sizes).nonzero()[:, 0]


def balanced_accuracy(answers: Tensor, labels: Tensor) -> float:
    """The mean over the classes of each one's share of right answers."""
    counts = labels.bincount()
    right = labels[answers == labels].bincount(minlength=len(counts))
    return (right[counts > 0] / counts[counts > 0]).mean().item()
