"""Set a network's limits from the distances of good parts that were held out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.defects.defect_network import DefectNetwork

_POWER = 8  # of the mean that gives a place's tolerance, so that its worst parts count most
_GLARING = 2  # times the usual peak; more than this counts no further towards a tolerance
_HIGH = 0.9  # up to this quantile, held-out parts are trusted to be good
# The whole image is checked only for gross faults, such as a missing part or another material.
_IMAGE_MARGIN, _LEAST_IMAGE_LIMIT = 2, 5


class Trial(NamedTuple):
    """One fold, tried on a network that has not seen it. Each part is followed by its copy."""

    distances: Tensor  # these two are as `DefectNetwork.distances` gives them
    image_distances: Tensor
    shifts: Tensor


def calibrate(network: DefectNetwork, trials: Sequence[Trial], false_alarms: float) -> list[float]:
    """Set the network's limits, and give each part's largest distance in units of its limit."""
    images = torch.cat([trial.image_distances for trial in trials]).flatten().cpu().numpy()
    image_limit = max(_IMAGE_MARGIN * float(np.quantile(images, _HIGH)), _LEAST_IMAGE_LIMIT)
    network.image_limit.fill_(image_limit)

    means = torch.cat([trial.distances.mean(dim=(2, 3)) for trial in trials])
    network.usual.copy_(means.median(dim=0).values.clamp(min=1))
    combined = [network.combined(trial.distances) for trial in trials]

    peaks = []
    for number, trial in enumerate(trials):
        # A part must not help to set the tolerances by which it is measured.
        tolerances = _tolerances(combined[:number] + combined[number + 1 :])
        peaks.append(network.as_map(combined[number] / tolerances, trial.shifts).amax(dim=(1, 2)))
    as_taken, disturbed = torch.cat(peaks).cpu().numpy().reshape(-1, 2).T

    # Most disturbed copies must pass too, and nothing that is nearer than the usual cell may fail.
    limit = max(upper_limit(as_taken, false_alarms), float(np.quantile(disturbed, _HIGH)), 1)
    network.limits.copy_(limit * _tolerances(combined))
    return np.maximum(as_taken / limit, images[::2] / image_limit).tolist()


def _tolerances(distances: list[Tensor]) -> Tensor:
    """How far beyond the usual distance good parts go at each place, as at a ragged edge."""
    cells = torch.cat(distances)
    most = _GLARING * cells.amax(dim=(1, 2)).median()  # or one faulty part would blind a place
    powers = cells.minimum(most).pow(_POWER).mean(dim=0, keepdim=True)
    smooth = functional.avg_pool2d(powers, 3, stride=1, padding=1, count_include_pad=False)
    return smooth[0].pow(1 / _POWER).clamp(min=1)


def upper_limit(values: NDArray, share: float) -> float:
    """The value that about this share of new ones will exceed.

    With enough values, it is the one of the right rank. But they may be too few, and the highest
    may be of faulty parts. So it is at most what a Pareto tail through the lower values gives,
    with a margin that shrinks as they grow in number.
    """
    count = len(values)
    median, high = np.quantile(values.clip(min=1e-6), [0.5, _HIGH]).tolist()
    steps = math.log((1 - _HIGH) / share) / math.log(0.5 / (1 - _HIGH))
    extrapolated = high * (high / median) ** steps * (1 + 1 / count)
    rank = math.ceil((count + 1) * (1 - share))
    if rank > count:
        return extrapolated
    return min(extrapolated, float(np.sort(values)[rank - 1]))
