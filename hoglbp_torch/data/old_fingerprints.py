"""The fingerprints in models of format 3. They have a rougher sketch, and no grain."""

import zlib
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.data.copies import Copies, distances, distinct, nearest_sketches
from hoglbp_torch.data.fingerprints import GRID, SKETCH_LENGTH, plain_pixels, projection

OLD_FINGERPRINT = np.dtype([("digest", "<u8"), ("side", "<f2"), ("sketch", "<f2", SKETCH_LENGTH)])

_RUNNER_UP_RATIO = 6  # a copy is this many times nearer to its original than to any other image


def old_fingerprint(image: Tensor) -> tuple:
    """The sketch is of the mean colours in a grid of whole pixels."""
    pixels = plain_pixels(image)
    _, height, width = pixels.shape
    bands = np.stack(
        [pixels[:, rows].mean(axis=1, dtype=np.float32) for rows in _cells(height)], axis=1
    )
    means = np.stack([bands[..., columns].mean(axis=2) for columns in _cells(width)], axis=2)
    grid = np.broadcast_to(means - 128, (3, GRID, GRID)).reshape(-1)
    digest = zlib.crc32(pixels.data, width) << 32 | zlib.adler32(pixels.data)
    return digest, (height * width) ** 0.5, grid @ projection(len(grid))


def find_old_copies(queries: NDArray, known: NDArray) -> Copies:
    """Without the grain, a near image is certain to be a copy only if no other is at all near."""
    certain = np.isin(queries["digest"], known["digest"])
    known = distinct(known)
    neighbours = known[nearest_sketches(queries, known)]
    gaps = distances(queries["sketch"][:, None], neighbours["sketch"])
    nearest, runner_up = gaps.min(axis=1), gaps.max(axis=1)

    is_near = nearest < 0.35 + (55 / queries["side"].astype(np.float32)) ** 2  # in grey levels
    is_alone = _RUNNER_UP_RATIO * nearest < runner_up
    certain |= is_near & is_alone & (nearest > 0)  # two patterns may have the very same means
    return Copies(certain, (is_near | is_alone) & ~certain)


@lru_cache(maxsize=256)
def _cells(side: int) -> list[slice]:
    """The pixels of each of the grid's rows or columns. None is empty."""
    starts = [cell * side // GRID for cell in range(GRID + 1)]
    return [slice(start, max(end, start + 1)) for start, end in pairwise(starts)]
