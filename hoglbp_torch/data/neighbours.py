"""Notice a random split that has parted the neighbouring frames of a recording.

Such frames are not copies, and are scored. But the model has seen nearly the same picture, so its
figures are higher than a new recording would give.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core.progress import log
from hoglbp_torch.core.settings import Config
from hoglbp_torch.data.copies import distances
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.paths import folder_of, natural_order

_MOST_STUDIED = 500  # test images
_NEAR = 0.5  # times the median distance to the folder's training images
# Among a few photos, some neighbours are alike by chance. Sets of photos reach a share of 0.25.
_LEAST_SHARE, _LEAST_COUNT = 0.4, 10


def warn_of_parted_frames(
    config: Config, train: Sequence[Sample], seen: NDArray, test: Sequence[Sample], tested: NDArray
) -> None:
    """`seen` and `tested` have a fingerprint for each sample of `train` and of `test`."""
    if config.groups or config.split != "random" or not test:
        return
    files = [sample.file for sample in (*train, *test)]
    parted = _have_a_near_neighbour(files, len(train), np.concatenate([seen, tested])["sketch"])
    if sum(parted) >= max(_LEAST_SHARE * len(parted), _LEAST_COUNT):
        log.warning(
            f"{np.mean(parted):.0%} of the test images are nearly the same as the training file "
            "next to them, as a video's frames are, so the figures may flatter the model: "
            "give --split ordered, or --groups to hold out whole recordings."
        )


def _have_a_near_neighbour(files: Sequence[str], trained: int, sketches: NDArray) -> list[bool]:
    """For some test files, whether the nearest training image in the folder lies next to it.

    The first `trained` files are the training part.
    """
    folders = defaultdict(list)
    for index, file in enumerate(files):
        folders[folder_of(file)].append(index)
    is_studied = np.zeros(len(files), bool)
    is_studied[trained :: (len(files) - trained) // _MOST_STUDIED + 1] = True

    parted = []
    for members in folders.values():
        rows = np.array(sorted(members, key=lambda index: natural_order(files[index])))
        training_places = np.flatnonzero(rows < trained)
        known = sketches[rows[training_places]]
        for place in np.flatnonzero(is_studied[rows]):
            gaps = distances(known, sketches[rows[place]])
            is_adjacent = len(gaps) > 0 and abs(training_places[gaps.argmin()] - place) == 1
            parted.append(bool(is_adjacent and gaps.min() < _NEAR * np.median(gaps)))
    return parted
