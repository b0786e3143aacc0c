"""Fit a defect finder's network to good parts, and set its limit on parts that it has not seen.

The images are read as a stream. Their moments are summed for each of five folds, so a network can
be fitted to any four folds without reading them again, and be tried on the fifth.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.group_splits import group_folds
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.fingerprints import FINGERPRINT, fingerprint
from hoglbp_torch.data.inputs import Picture, as_image
from hoglbp_torch.data.pixel_range import Scale
from hoglbp_torch.data.streams import batched, read_ahead
from hoglbp_torch.defects.alignment import shifted
from hoglbp_torch.defects.calibration import Trial, calibrate
from hoglbp_torch.defects.cell_statistics import CELL, SCALES
from hoglbp_torch.defects.defect_config import DefectConfig, Placement
from hoglbp_torch.defects.defect_network import DefectNetwork
from hoglbp_torch.features.resize import resize

_FOLDS = 5
_RUNS = 25  # of neighbouring files, which are dealt to the folds in turn
_MOST_STUDIED = 32  # parts, which decide the size, the placement and the Gaussians' centres
_MOST_TRIED = 40  # parts of each fold, whose statistics stay in memory to set the limit
_BATCH_PIXELS, _LARGEST_BATCH = 2**19, 8

_USUAL_SIDE, _LEAST_SIDE = 256, 64
_SIDE_STEP = CELL * 2 ** (SCALES - 1)  # the side of the coarsest cells
_FIXED_SHARE = 0.7  # parts are fixed if a cell's place explains this much of its variance
_LOOSE_GAIN = 3  # in nats; they are loose if a mixture has so much less entropy
_LARGEST_SHIFT = 1 / 32  # of a side, in the disturbed copies


class Fitted(NamedTuple):
    network: DefectNetwork
    seen: NDArray  # each part's fingerprint
    held_out: dict[int, float]  # by a part's number, its distance in units of the limit


class Part(NamedTuple):
    number: int  # its place among the training images
    image: Tensor  # at the working size


class Batch(NamedTuple):
    """Some parts. In each tensor, a part is followed by its disturbed copy."""

    numbers: list[int]
    maps: list[Tensor]
    shifts: Tensor


class Fold(NamedTuple):
    moments: list[Tensor]  # of all its parts, for each of the network's `gaussians`
    sample: list[Batch]  # its first few parts


class Fitting:
    """One training of a network."""

    def __init__(
        self,
        config: DefectConfig,
        pictures: Sequence[Picture],
        scale: Scale,
        device: torch.device,
        backend: Backend,
    ) -> None:
        self.config, self.pictures, self.device, self.backend = config, pictures, device, backend
        self.read = partial(as_image, scale=scale)
        self.generator = torch.Generator().manual_seed(config.seed)
        self.seen = np.zeros(len(pictures), FINGERPRINT)
        self.studied = [pictures[index] for index in _spread(len(pictures), _MOST_STUDIED)]
        self.size = self._usual_size() if config.size == "auto" else config.size

    def run(self, groups: Sequence[int] | None, progress: Progress) -> Fitted:
        network = self._started_network()
        fold_of = _fold_numbers(len(self.pictures), groups)
        parts = self._distinct_parts(fold_of, progress)
        by_fold = groupby(parts, lambda part: fold_of[part.number])
        folds = [self._gather(network, own) for _, own in by_fold]
        if len(folds) < 2:
            raise InputError(
                "these are copies of one image, or all of one group, so none can be held out to "
                "set the threshold: give photos of more good parts"
            )

        trials = []
        for fold in folds:
            _fit(network, [other for other in folds if other is not fold])
            tried = [(*network.distances(batch.maps), batch.shifts) for batch in fold.sample]
            trials.append(Trial(*map(torch.cat, zip(*tried, strict=True))))
        _fit(network, folds)
        peaks = calibrate(network, trials, self.config.false_alarms)
        numbers = [number for fold in folds for batch in fold.sample for number in batch.numbers]
        return Fitted(network, self.seen, dict(zip(numbers, peaks, strict=True)))

    def _usual_size(self) -> tuple[int, int]:
        shapes = read_ahead(lambda picture: self.read(picture).shape[1:], self.studied)
        sides = np.median(list(shapes), axis=0)
        sides *= min(_USUAL_SIDE / math.sqrt(sides.prod()), 1)
        height, width = (max(round(side / _SIDE_STEP) * _SIDE_STEP, _LEAST_SIDE) for side in sides)
        return height, width

    def _resized(self, image: Tensor) -> Tensor:
        return resize(image.cpu(), self.size).expand(3, -1, -1)

    def _started_network(self) -> DefectNetwork:
        """A network of the right placement, with its template and its Gaussians' centres."""
        images = read_ahead(lambda picture: self._resized(self.read(picture)), self.studied)
        studied = upload(torch.stack(list(images)), self.device)
        placement = self.config.placement
        if placement == "auto":
            placement = self._choose_placement(studied)
        network, maps = self._describe_with(placement, studied)
        for gaussians, cells in zip(network.gaussians, maps, strict=True):
            gaussians.start(cells, self.config.seed)
        return network

    @property
    def _batch(self) -> int:
        return min(math.ceil(_BATCH_PIXELS / math.prod(self.size)), _LARGEST_BATCH)

    def _choose_placement(self, images: Tensor) -> Placement:
        """Parts are fixed if a cell's place tells what it looks like.

        Otherwise they are loose if their cells are of very different kinds, such as the part, its
        rim and the belt. A mixture then describes them far better than any place's Gaussian.
        """
        _, aligned = self._describe_with("fixed", images)
        if _place_share(aligned[:SCALES]) >= _FIXED_SHARE:
            return "fixed"
        network, (finest, *_) = self._describe_with("surface", images)
        by_place, mixed = (each.entropy(finest, self.config.seed) for each in network.gaussians[:2])
        return "loose" if by_place - mixed > _LOOSE_GAIN else "surface"

    def _describe_with(
        self, placement: Placement, images: Tensor
    ) -> tuple[DefectNetwork, list[Tensor]]:
        """A new network, with any template taken from these images, and their maps."""
        network = DefectNetwork(self.size, placement, self.config.components, self.backend)
        network.to(self.device)
        if network.alignment:
            network.alignment.fit(images)
        described = [network.describe(some)[0] for some in images.split(self._batch)]
        return network, [torch.cat(maps) for maps in zip(*described, strict=True)]

    def _distinct_parts(self, folds: Sequence[int], progress: Progress) -> Iterator[Part]:
        """The parts of each fold in turn, shuffled. A copy would make the limit too strict."""

        def read(number: int) -> Part:
            image = self.read(self.pictures[number])
            self.seen[number] = fingerprint(image)
            return Part(number, self._resized(image))

        order = torch.randperm(len(folds), generator=self.generator).tolist()
        order.sort(key=lambda number: folds[number])
        digests = set()
        for part in counted(read_ahead(read, order, batch=4), len(order), "Learning", progress):
            digest = self.seen[part.number]["digest"]
            if digest not in digests:
                digests.add(digest)
                yield part

    def _gather(self, network: DefectNetwork, parts: Iterable[Part]) -> Fold:
        moments: list[Tensor] = []
        sample: list[Batch] = []
        for some in batched(parts, self._batch):
            images = upload(torch.stack([part.image for part in some]), self.device)
            copies = self._disturbed(images)
            maps, shifts = network.describe(torch.stack([images, copies], dim=1).flatten(0, 1))
            pairs = zip(network.gaussians, maps, strict=True)
            more = [gaussians.moments(cells) for gaussians, cells in pairs]
            moments = list(map(torch.add, moments, more)) if moments else more
            if len(sample) * self._batch < _MOST_TRIED:
                sample.append(Batch([part.number for part in some], maps, shifts))
        return Fold(moments, sample)

    def _disturbed(self, images: Tensor) -> Tensor:
        """Copies that are darker or brighter, clipped as by a camera, and shifted a little."""
        draws = 2 * torch.rand(len(images), 3, generator=self.generator, dtype=torch.float32) - 1
        gains = self.config.exposure ** draws[:, 0].sign()
        shifts = (draws[:, 1:] * torch.tensor(self.size) * _LARGEST_SHIFT).round().long()
        exposed = images * upload(gains, self.device)[:, None, None, None]
        exposed = exposed.round_().clamp_(max=255).to(torch.uint8)
        return shifted(exposed, upload(shifts, self.device), backend=self.backend)


def _spread(count: int, most: int) -> list[int]:
    """At most so many indices, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _fold_numbers(count: int, groups: Sequence[int] | None) -> list[int]:
    """Each part's fold. Without groups, runs of neighbours stay together: they are often alike."""
    if groups is None:
        runs = min(count, _RUNS)
        return [number * runs // count % _FOLDS for number in range(count)]
    return group_folds([0] * count, groups, _FOLDS, seed=None)


def _place_share(maps: Sequence[Tensor]) -> float:
    """The share of the cells' variance that their places explain, as a mean over the scales."""
    within = torch.stack([cells.var(dim=0).sum(dim=0).mean() for cells in maps])
    total = torch.stack([cells.var(dim=(0, 2, 3)).sum() for cells in maps])
    return float(1 - (within / total).mean())


def _fit(network: DefectNetwork, folds: Sequence[Fold]) -> None:
    for number, gaussians in enumerate(network.gaussians):
        moments = [fold.moments[number] for fold in folds]
        gaussians.fit(reduce(torch.add, moments))
