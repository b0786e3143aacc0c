"""How far an image is from a classifier's training images, judged by a few of them."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.classify.region_descriptor import (
    LENGTH,
    REGIONS,
    RegionDescriptor,
    regions_of,
    squared_distances,
)
from hoglbp_torch.core.progress import silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.learners.validation import evenly_sampled

MOST_IN_A_CLASS = 10
_MOST_CANDIDATES, _MOST_CANDIDATES_IN_A_CLASS = 1500, 200
_MOST_HELD_OUT = 1000
_COPY_DISTANCE = 0.02  # an image that is nearer than this to an exemplar is not held out from it
_CODE_SCALE = 360  # a file has each value's root, times this, in a byte

# These and the descriptor's weights were chosen on the training parts of the public sets.
_VARIANCE_SHARE = 0.8  # of an exemplar's variance over its regions, which is taken off a distance
_LEAST_LIMIT = 0.66  # unrelated photos begin at about this distance, whatever the classes are
# Where the upper quartile of the held-out distances passes this one, the limit grows to suit.
_USUAL_QUARTILE, _LIMIT_GROWTH = 0.46, 3
# Enough of them also show their far end, which a stray photo or two among them does not move.
_LEAST_FOR_A_TAIL, _TAIL_MARGIN = 100, 0.1
_DOUBT_WEIGHT = 0.3  # what an answer with a probability of 0 adds to its image's distance
_USUAL_DOUBT = 0.05  # is added instead, if the scores only rank
# Among more classes than this, unrelated photos get such low scores that a little doubt is free.
_MANY_CLASSES, _FREE_DOUBT = 10, 0.08


class Exemplars(nn.Module):
    """The descriptors of up to ten typical images of each class, and a limit on the distance.

    An image's distance from an exemplar is the squared distance of their descriptors, less most
    of the exemplar's variance over its regions. Any unrelated image misses by that variance, so
    what is left has one scale for a plain texture and for a bold shape.

    Attributes:
        codes: M x D bytes, which are the descriptors as a file holds them.
        labels: each exemplar's class.
        limit: the distance from the nearest exemplar beyond which an image is unlike them all.
    """

    codes: Tensor
    labels: Tensor
    limit: Tensor
    vectors: Tensor
    offsets: Tensor

    def __init__(self, count: int, sees_colour: bool, backend: Backend) -> None:
        super().__init__()
        self.descriptor = RegionDescriptor(sees_colour, backend)
        self.register_buffer("codes", torch.zeros(count, LENGTH, dtype=torch.uint8))
        self.register_buffer("labels", torch.zeros(count, dtype=torch.long))
        self.register_buffer("limit", torch.tensor(_LEAST_LIMIT))
        self.register_buffer("vectors", None, persistent=False)
        self.register_buffer("offsets", None, persistent=False)

    def forward(self, images: Tensor, probabilities: Tensor | None = None) -> Tensor:
        """How far each image is beyond the limit. One that is within it gets a negative value.

        Args:
            probabilities: N x classes, if they are known. A doubtful answer must be nearer.
        """
        distances = self._distances(self.descriptor(images)).amin(dim=1)
        if probabilities is None:
            return distances + _USUAL_DOUBT - self.limit
        doubt = _DOUBT_WEIGHT * (1 - probabilities.amax(dim=1))
        free_doubt = _FREE_DOUBT * max(1 - _MANY_CLASSES / probabilities.shape[1], 0)
        return distances + doubt - free_doubt - self.limit

    def _distances(self, vectors: Tensor) -> Tensor:
        products = nn.functional.linear(-2 * vectors, self.vectors, self.offsets)
        return products + (vectors * vectors).sum(dim=1, keepdim=True)

    @classmethod
    def chosen_from(
        cls,
        crops: Crops,
        labels: Tensor,
        groups: Tensor | None,
        sees_colour: bool,
        backend: Backend,
    ) -> Self:
        """Choose the exemplars among training images, and set the limit on the others."""
        device, labels = labels.device, labels.cpu()
        quota = _MOST_CANDIDATES // len(labels.unique())
        quota = min(max(quota, MOST_IN_A_CLASS), _MOST_CANDIDATES_IN_A_CLASS)
        rows = evenly_sampled(labels, quota)
        descriptor = RegionDescriptor(sees_colour, backend)
        vectors = crops.take(rows.tolist()).described(descriptor, device, silent).cpu()
        labels = labels[rows]
        groups = rows if groups is None else groups.cpu()[rows]

        classes = labels.argsort(stable=True).split(labels.bincount().tolist())
        chosen = torch.cat([own[_medoids(vectors[own])] for own in classes])
        exemplars = cls(len(chosen), sees_colour, backend)
        exemplars.codes.copy_((vectors[chosen].sqrt() * _CODE_SCALE).round().clamp(max=255))
        exemplars.labels.copy_(labels[chosen])
        exemplars._decode()

        held = slice(None, None, len(rows) // _MOST_HELD_OUT + 1)
        exemplars._set_limit(vectors[held], labels[held], groups[held, None] == groups[chosen])
        return exemplars.to(device)

    def _set_limit(self, vectors: Tensor, labels: Tensor, is_same_group: Tensor) -> None:
        """Each image is held out from itself, its copies and its group."""
        is_barred = is_same_group | (squared_distances(vectors, self.vectors) < _COPY_DISTANCE)
        distances = self._distances(vectors).masked_fill(is_barred, torch.inf).amin(dim=1)
        is_tested = ((labels[:, None] == self.labels) & ~is_barred).any(dim=1)
        self.limit.fill_(_limit_for(distances[is_tested]))

    def facts(self) -> dict[str, Any]:
        """The arguments for one that can take its `state_dict()`."""
        return {"count": len(self.labels), "sees_colour": self.descriptor.sees_colour}

    def _decode(self) -> None:
        self.vectors = (self.codes / _CODE_SCALE).square()
        variances = regions_of(self.vectors).var(dim=1, correction=0).sum(dim=1) * REGIONS
        self.offsets = self.vectors.square().sum(dim=1) - _VARIANCE_SHARE * variances

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self._decode()


def _limit_for(held_out: Tensor) -> float:
    """The limit, from the distances of held-out images. There may be none."""
    limit = _LEAST_LIMIT
    if len(held_out):
        limit += _LIMIT_GROWTH * max(float(held_out.quantile(0.75)) - _USUAL_QUARTILE, 0)
    if len(held_out) >= _LEAST_FOR_A_TAIL:
        limit = max(limit, float(held_out.quantile(0.98)) + _TAIL_MARGIN)
    return limit


def _medoids(vectors: Tensor) -> list[int]:
    """The rows that best stand for all. Each in turn is the one that brings the rest nearest."""
    if len(vectors) <= MOST_IN_A_CLASS:
        return list(range(len(vectors)))
    distances = squared_distances(vectors, vectors)
    nearest = distances.amax(dim=0)
    chosen = []
    for _ in range(MOST_IN_A_CLASS):
        chosen.append(int(distances.minimum(nearest).square().sum(dim=1).argmin()))
        nearest = nearest.minimum(distances[chosen[-1]])
    return list(dict.fromkeys(chosen))
