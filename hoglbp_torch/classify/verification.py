"""Tell whether an image shows the very individual that a class's exemplars show.

A classifier only says which class is likeliest, and a stranger's face is not unlike its training
images. So a name needs a close match, which is also much closer than any other class's.
"""

import torch
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.classify.exemplars import Exemplars
from hoglbp_torch.classify.region_descriptor import (
    BORDER,
    SHAPE_LENGTH,
    SIDE,
    regions_of,
    squared_distances,
)

# A class's limit is `_LIMIT` times this power of the distance from the nearest other class, so a
# new class can only tighten it. They were chosen on half of the people of LFW and of ORL.
_RIVAL_POWER = 1 / 3
_LIMIT = 0.295
_FARTHEST_RIVAL = 0.315  # a class that is farther than the usual stranger loosens nothing
_TEXTURE_WEIGHT = 0.4  # in a squared distance, where the shape has 1
_LEAST_DISTANCE = 0.1  # of a region, so that one which is blank in both images proves little

_LEAST_FOR_A_KIND = 50  # images
_MOST_TRIED = 60


class Verifier:
    """Compares images with the exemplars, region by region."""

    def __init__(self, exemplars: Exemplars) -> None:
        self.descriptor, self.labels = exemplars.descriptor, exemplars.labels
        self.regions = _comparable(regions_of(exemplars.vectors))

    def confirms(self, image: Tensor, label: int) -> bool:
        """Whether a C x H x W uint8 image matches the class of this number."""
        distances = self._class_distances(image.to(self.labels.device)).tolist()
        own = distances.pop(label)
        rival = min(*distances, _FARTHEST_RIVAL)
        return own < _LIMIT * rival**_RIVAL_POWER

    def _class_distances(self, image: Tensor) -> Tensor:
        """The geometric mean over the regions of each one's best match in the class."""
        squares = _shifted(self.descriptor.bordered(image[None]))
        views = _comparable(self.descriptor.regions(squares))
        distances = squared_distances(views, self.regions).amin(dim=1)  # regions x exemplars
        nearest = distances.new_empty(len(distances), int(self.labels[-1]) + 1)
        places = self.labels.expand_as(distances)
        nearest.scatter_reduce_(1, places, distances, "amin", include_self=False)
        return nearest.clamp(min=_LEAST_DISTANCE).log().mean(dim=0).exp()


def _shifted(bordered: Tensor) -> Tensor:
    """The square in 3 x 5 places, since no two boxes are framed alike, and things turn aside."""
    widened = functional.pad(bordered, (BORDER, BORDER, 0, 0), mode="replicate")
    return widened.unfold(2, SIDE, BORDER).unfold(3, SIDE, BORDER).reshape(-1, 1, SIDE, SIDE)


def _comparable(regions: Tensor) -> Tensor:
    """N x regions x D to regions x N x D. The roots keep one strong edge from deciding."""
    shapes = functional.normalize(regions[..., :SHAPE_LENGTH].sqrt(), dim=2)
    textures = functional.normalize(regions[..., SHAPE_LENGTH:], dim=2) * _TEXTURE_WEIGHT**0.5
    return torch.cat([shapes, textures], dim=2).transpose(0, 1).contiguous()


def are_kinds(exemplars: Exemplars, crops: Crops, labels: Tensor) -> bool:
    """Whether the classes are kinds of thing, rather than individuals.

    They are if they have many training images, of which most would not be confirmed.
    """
    if labels.bincount().median() < _LEAST_FOR_A_KIND:
        return False
    rows = range(0, len(labels), len(labels) // _MOST_TRIED + 1)
    images = crops.take(rows).pixels().to(labels.device)
    confirmed = map(Verifier(exemplars).confirms, images, labels[:: rows.step].tolist())
    return sum(confirmed) < len(rows) / 2
