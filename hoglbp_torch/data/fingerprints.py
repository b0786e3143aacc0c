"""Know an image again, under another name or saved in another format, without keeping it."""

import hashlib
import zlib
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_GRID, _SKETCH = 8, 24
_QUERIES_AT_A_TIME = 256

# The digest is of the exact pixels. The sketch is a few fixed mixtures of the mean colours on a
# coarse grid: too few to draw the image from, but distances between sketches are those between
# the grids.
FINGERPRINT = np.dtype([("digest", "<u8"), ("side", "<f2"), ("sketch", "<f2", _SKETCH)])


def fingerprint(image: Tensor) -> tuple[int, float, NDArray]:
    """One record of a uint8 C x H x W image."""
    pixels = np.ascontiguousarray(image.cpu().numpy())
    _, height, width = pixels.shape
    if len(pixels) == 3 and _is_grey(pixels[:, ::16]) and _is_grey(pixels):
        pixels = pixels[:1]
    digest = zlib.crc32(pixels.data, width) << 32 | zlib.adler32(pixels.data)
    sums = np.stack([pixels[:, rows].sum(axis=1, dtype=np.uint32) for rows in _bands(height)], 1)
    counts = np.array([[rows.stop - rows.start] for rows in _bands(height)], np.float32)
    means = (sums / counts).astype(np.float32) @ _averages(width) - 128
    grid = np.broadcast_to(means, (3, _GRID, _GRID)).reshape(-1)
    return digest, (height * width) ** 0.5, grid @ _mixtures()


def as_fingerprints(records: Sequence[tuple]) -> NDArray:
    return np.array(records, FINGERPRINT)


def _is_grey(pixels: NDArray) -> bool:
    return bool((pixels[:1] == pixels[1:]).all())


@cache
def _bands(side: int) -> list[slice]:
    starts = [band * side // _GRID for band in range(_GRID + 1)]
    return [slice(start, max(end, start + 1)) for start, end in pairwise(starts)]


@cache
def _averages(side: int) -> NDArray:
    weights = np.zeros((side, _GRID), np.float32)
    for band, columns in enumerate(_bands(side)):
        weights[columns, band] = 1 / (columns.stop - columns.start)
    return weights


@cache
def _mixtures() -> NDArray:
    """Signs from a checksum, since a random generator's numbers may change between releases."""
    count = 3 * _GRID * _GRID
    signs = [
        hashlib.sha256(b"%d" % index).digest()[0] % 2 * 2 - 1 for index in range(count * _SKETCH)
    ]
    return np.reshape(signs, (count, _SKETCH)).astype(np.float32) / (count * _SKETCH) ** 0.5


def originals(queries: NDArray, known: NDArray) -> NDArray:
    """For each query, the index of the known image that it is a copy of, or else -1.

    A copy has the same pixels. Or it is as near as compression leaves an image, and far nearer than
    any other is, which neighbouring frames from a fixed camera are not.
    """
    digests, firsts = np.unique(known["digest"], return_index=True)
    if not len(digests):
        return np.full(len(queries), -1)
    places = np.searchsorted(digests, queries["digest"]).clip(max=len(digests) - 1)
    found = np.where(digests[places] == queries["digest"], firsts[places], -1)
    if len(digests) < 2:
        return found

    sketches = torch.from_numpy(known["sketch"][firsts].astype(np.float32))
    for start in range(0, len(queries), _QUERIES_AT_A_TIME):
        rows = slice(start, start + _QUERIES_AT_A_TIME)
        own = torch.from_numpy(queries["sketch"][rows].astype(np.float32))
        pair = torch.cdist(own, sketches).topk(2, largest=False).indices
        nearest, second = (sketches[pair] - own[:, None]).norm(dim=2).numpy().T
        # In grey levels. A small image has fewer pixels in which noise can average out.
        tolerance = 0.35 + (55 / queries["side"][rows]) ** 2
        is_copy = (nearest > 0) & (nearest < tolerance) & (nearest < second / 3)
        found[rows] = np.where((found[rows] < 0) & is_copy, firsts[pair[:, 0]], found[rows])
    return found
