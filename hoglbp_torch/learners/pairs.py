"""One two-class problem for each pair of classes, laid out so that all are trained together."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import constant
from hoglbp_torch.core.errors import InputError

_MOST_VALUES = 200_000_000


@constant
def class_pairs(classes: int) -> NDArray:
    """2 x P: each pair's lower class, which is its positive one, and its higher class."""
    return np.array(np.triu_indices(classes, 1))


def require_room(classes: int, values_per_pair: int) -> None:
    if classes * (classes - 1) // 2 * values_per_pair > _MOST_VALUES:
        raise InputError(
            f"a model for each pair of {classes:,} classes is too large for this data: "
            "use ridge or svm"
        )


def pair_samples(labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """P x M sample numbers and their signs. A pair with fewer samples is padded with sign 0."""
    counts = labels.bincount(minlength=classes)
    longest = int(counts.topk(2).values.sum())
    require_room(classes, 8 * longest)
    starts, order = counts.cumsum(dim=0) - counts, labels.argsort(stable=True)
    first, second = class_pairs(labels, classes)[:, :, None]
    places = torch.arange(longest, device=labels.device)
    beyond = places - counts[first]
    rows = torch.where(beyond < 0, starts[first] + places, starts[second] + beyond)
    signs = torch.where(beyond < 0, 1.0, -1.0) * (beyond < counts[second])
    return order[rows.clamp(max=len(order) - 1)], signs


def vote(margins: Tensor, classes: int) -> Tensor:
    """N x P margins to N x classes scores in 0 to 1: votes won, with ties broken by margin."""
    first, second = class_pairs(margins, classes)[:, None].expand(-1, margins.shape[0], -1).unbind()
    zeros, won = margins.new_zeros(margins.shape[0], classes), (margins > 0).to(margins.dtype)
    votes = zeros.scatter_add(1, first, won).scatter_add(1, second, 1 - won)
    lead = zeros.scatter_add(1, first, margins).scatter_add(1, second, -margins) / (classes - 1)
    return (votes + 0.5 + lead / (2 + 2 * lead.abs())) / classes
