"""Hold samples out and weigh them, and calibrate a learner's outputs on those held out."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.group_splits import NO_FOLD, group_folds, group_hold_out

NEVER = -1e4  # the logit of an answer that is never given
_STRANGER_WEIGHT = 0.1  # of a sample of no known class, where one of a known class weighs 1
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


class Folds(NamedTuple):
    rows: list[Tensor]  # the samples in each fold that has any
    is_tested: Tensor  # for each sample, whether its class is still known once its fold is out


def make_folds(labels: Tensor, folds: int, groups: Tensor | None) -> Folds:
    """Folds of whole `groups` or, without those, of neighbouring samples."""
    if groups is None:
        numbers = ordered_folds(labels, folds)
        rows = numbers.argsort(stable=True).split(numbers.bincount().tolist())
        is_tested = labels.bincount()[labels] > 1
    else:
        numbers = labels.new_tensor(group_folds(labels.tolist(), groups.tolist(), folds, seed=None))
        rows = [(numbers == fold).nonzero()[:, 0] for fold in range(folds)]
        is_tested = numbers != NO_FOLD
    return Folds([each for each in rows if len(each)], is_tested)


def last_samples(labels: Tensor, most: int, groups: Tensor | None) -> Tensor:
    """Whether each sample is among the last of its class. About `most` are, in whole groups."""
    if groups is not None:
        share = most / len(labels)
        is_held = group_hold_out(labels.tolist(), groups.tolist(), share, seed=None)
        return torch.tensor(is_held, device=labels.device)
    counts = labels.bincount()[labels]
    spared = (counts * most // len(labels)).clamp(min=1) * (counts > 1)
    return places_in_class(labels) >= counts - spared


def spread_sample(labels: Tensor, most: int, most_classes: int | None = None) -> Tensor:
    """About `most` rows, in order. The classes get equal quotas, spread through their samples."""
    counts = labels.bincount()
    if most_classes and (counts > 0).sum() > most_classes:
        counts[counts.argsort(descending=True, stable=True)[most_classes:]] = 0
    quotas = torch.arange(1, most + 1, device=labels.device)
    totals = counts[:, None].minimum(quotas).sum(dim=0)
    quota = max(int((totals <= most).sum()), 1)
    return evenly_sampled(labels, counts.clamp(max=quota)[labels])


def evenly_sampled(labels: Tensor, quota: int | Tensor) -> Tensor:
    """Up to `quota` rows of each class, spread through it. A tensor has the quota at each row."""
    places, sizes = places_in_class(labels), labels.bincount()[labels]
    return ((places + 1) * quota // sizes > places * quota // sizes).nonzero()[:, 0]


def balanced_accuracy(answers: Tensor, labels: Tensor) -> float:
    """The mean over the classes of each one's share of right answers."""
    counts = labels.bincount()
    right = labels[answers == labels].bincount(minlength=len(counts))
    return (right[counts > 0] / counts[counts > 0]).mean().item()


class Calibration(NamedTuple):
    """A class's logit is `gain * output + shift`."""

    gain: float
    shifts: Tensor  # these favour the rare classes, whose outputs run low on new samples
    none: float  # the logit of "none of these classes"

    def logits(self, outputs: Tensor) -> Tensor:
        return self.gain * outputs + self.shifts


def rarities(counts: Tensor) -> Tensor:
    """How far each class's log size is below the mean of them all."""
    logs = counts.clamp(min=1).log()
    return logs.mean() - logs


def calibrate(outputs: Tensor, labels: Tensor, counts: Tensor, usual_gain: float) -> Calibration:
    """Fit a softmax to held-out N x classes outputs by maximum likelihood, with classes balanced.

    With three or more classes, each sample is used twice: once as itself, and once as a stranger,
    with its own class struck out. `counts` are the classes' sizes in training.
    """
    classes = len(counts)
    rarity = rarities(counts).cpu().double()
    outputs, labels = outputs.cpu().double(), labels.cpu()
    weights = len(labels) / (len(labels.unique()) * labels.bincount()[labels].double())

    own = outputs.gather(1, labels[:, None])[:, 0]
    lead = (weights * (own - outputs.mean(dim=1))).mean() * classes / (classes - 1)

    # Each answer's logit is a sum of three terms, with a last answer for "none".
    terms = outputs.new_zeros(len(labels), classes + 1, 3)
    terms[:, :-1, 0] = usual_gain * outputs
    terms[:, :-1, 1] = rarity
    terms[:, -1, 2] = 1
    barred = torch.zeros(terms.shape[:2], dtype=torch.bool)
    if classes == 2:
        barred[:, -1] = True
    else:
        terms = terms.repeat(2, 1, 1)
        barred = torch.cat([barred, functional.one_hot(labels, classes + 1) > 0])
        labels = torch.cat([labels, torch.full_like(labels, classes)])
        weights = torch.cat([weights, _STRANGER_WEIGHT * weights])

    gain, shift, none = _best_factors(terms, barred, labels, weights).tolist()
    gain = usual_gain * max(gain, 0.1)

    # A few samples are more like each other than like new ones, so even held out they flatter.
    doubt = counts.cpu().clamp(min=4) ** -0.5
    shifts = shift * rarity + gain * lead * (doubt - doubt.mean())
    return Calibration(gain, shifts.float().to(counts.device), none if classes > 2 else NEVER)


def _best_factors(terms: Tensor, barred: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Newton's method. A prior keeps the factors finite when no held-out answer is wrong."""
    usual = torch.tensor([1.0, 0, 0], dtype=terms.dtype)
    stiffness = torch.tensor([1.0, 0.3, 0.01], dtype=terms.dtype)
    right = terms[torch.arange(len(labels)), labels]
    factors = usual.clone()
    for _ in range(40):
        shares = (terms @ factors).masked_fill(barred, -torch.inf).softmax(dim=1)
        expected = (shares[:, None] @ terms)[:, 0]
        spread = (terms - expected[:, None]) * (shares * weights[:, None]).sqrt()[..., None]
        curvature = spread.flatten(0, 1).T @ spread.flatten(0, 1) + stiffness.diag()
        slope = weights @ (right - expected) - stiffness * (factors - usual)
        step = torch.linalg.solve(curvature, slope)
        factors += step / (step.norm() + 1)  # damped, since the first steps can overshoot
        if step.norm() < 0.01:
            break
    return factors
