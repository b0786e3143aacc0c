"""Recognise an image under another name or in another format, without keeping its pixels."""

import hashlib
import zlib
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_GRID = 8  # cells along each side of an image
_SKETCH_LENGTH = 24
_QUERIES_AT_A_TIME = 256
_RUNNER_UP_RATIO = 3  # a copy is this many times nearer to its original than to any other image

# The digest is a checksum of the exact pixels, and the side is the square root of their number.
# The sketch is a random projection of the grid's mean colours. It is too short to draw the image
# from, but it preserves the distances between grids.
FINGERPRINT = np.dtype([("digest", "<u8"), ("side", "<f2"), ("sketch", "<f2", _SKETCH_LENGTH)])


def fingerprint(image: Tensor) -> tuple[int, float, NDArray]:
    """The fields of `FINGERPRINT` for a uint8 C x H x W image."""
    pixels = np.ascontiguousarray(image.cpu().numpy())
    channels, height, width = pixels.shape
    if channels == 3 and _is_grey(pixels[:, ::16]) and _is_grey(pixels):  # a few rows go first
        pixels = pixels[:1]
    digest = zlib.crc32(pixels.data, width) << 32 | zlib.adler32(pixels.data)

    bands = _bands(height)
    sums = np.stack([pixels[:, rows].sum(axis=1, dtype=np.uint32) for rows in bands], axis=1)
    counts = np.array([[rows.stop - rows.start] for rows in bands], np.float32)
    cell_means = (sums / counts).astype(np.float32) @ _averaging_matrix(width) - 128
    grid = np.broadcast_to(cell_means, (3, _GRID, _GRID)).reshape(-1)
    return digest, (height * width) ** 0.5, grid @ _projection()


def as_fingerprints(records: Sequence[tuple]) -> NDArray:
    return np.array(records, FINGERPRINT)


def originals(queries: NDArray, known: NDArray) -> NDArray:
    """For each query, the index of the known image that it is a copy of, or else -1.

    A copy has the same pixels. Or it differs no more than compression would make it, and is far
    nearer than any other image. That last rule keeps a fixed camera's frames from being copies.
    """
    digests, indices = np.unique(known["digest"], return_index=True)
    if not len(digests):
        return np.full(len(queries), -1)
    places = np.searchsorted(digests, queries["digest"]).clip(max=len(digests) - 1)
    found = np.where(digests[places] == queries["digest"], indices[places], -1)
    if len(digests) < 2:
        return found

    sketches = torch.from_numpy(known["sketch"][indices].astype(np.float32))
    for start in range(0, len(queries), _QUERIES_AT_A_TIME):
        rows = slice(start, start + _QUERIES_AT_A_TIME)
        batch = torch.from_numpy(queries["sketch"][rows].astype(np.float32))
        two_nearest = torch.cdist(batch, sketches).topk(2, largest=False).indices
        # The two distances are computed again, because cdist is imprecise near 0.
        nearest, runner_up = (sketches[two_nearest] - batch[:, None]).norm(dim=2).numpy().T
        # The tolerance is in grey levels. A small image has fewer pixels to average noise over.
        tolerance = 0.35 + (55 / queries["side"][rows]) ** 2
        is_copy = (nearest > 0) & (nearest < tolerance) & (nearest < runner_up / _RUNNER_UP_RATIO)
        found[rows] = np.where((found[rows] < 0) & is_copy, indices[two_nearest[:, 0]], found[rows])
    return found


def _is_grey(pixels: NDArray) -> bool:
    return bool((pixels[:1] == pixels[1:]).all())


@cache
def _bands(side: int) -> list[slice]:
    """The pixels of each of the grid's rows or columns. None is empty."""
    starts = [band * side // _GRID for band in range(_GRID + 1)]
    return [slice(start, max(end, start + 1)) for start, end in pairwise(starts)]


@cache
def _averaging_matrix(side: int) -> NDArray:
    weights = np.zeros((side, _GRID), np.float32)
    for band, columns in enumerate(_bands(side)):
        weights[columns, band] = 1 / (columns.stop - columns.start)
    return weights


@cache
def _projection() -> NDArray:
    """Random signs. They come from a hash, because a generator may change between releases."""
    inputs = 3 * _GRID * _GRID
    size = inputs * _SKETCH_LENGTH
    bits = np.array([hashlib.sha256(b"%d" % index).digest()[0] % 2 for index in range(size)])
    return (2 * bits - 1).reshape(inputs, _SKETCH_LENGTH).astype(np.float32) / size**0.5
