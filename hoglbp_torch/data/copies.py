"""Tell from their fingerprints which images are copies of known ones.

A copy's sketch differs from its original's no more than compression would make it. That also
holds for two photos of a part in a fixture, so the grain decides between those. A copy shares its
original's grain, and a new photo has a grain of its own. Heavy compression wipes the grain out,
and then nothing tells which of the two an image is.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.data.fingerprints import GRAIN_BITS

_QUERIES_AT_A_TIME = 256
_CLEAR_LEAD = 2.5  # in standard deviations of a count of bits
_WIPED = 0.85  # compression that scrambles the grain leaves less than this share of its strength
_TINT_TOLERANCE = 4  # times the sketch's, since compression is harder on colour

# Compression of flat, saturated colours can move a sketch by a few tolerances, and a crude way of
# resizing or of making grey by more. So can a video's next frame, so such a copy is never certain.
_COMPRESSION_REACH, _CONVERSION_REACH = 2.5, 6


class Copies(NamedTuple):
    """For each image, whether it is a copy, and else whether that cannot be told."""

    certain: NDArray
    possible: NDArray


def find_copies(queries: NDArray, known: NDArray) -> Copies:
    certain = np.isin(queries["digest"], known["digest"])
    possible = np.zeros_like(certain)
    known = distinct(known)
    if not len(queries) or not len(known):
        return Copies(certain, possible)

    neighbours = nearest_sketches(queries, known)
    nearest = known[neighbours[:, 0]]
    is_suspect = ~certain & (_gaps(queries, nearest) < _reach(queries, nearest))
    grains = np.ascontiguousarray(known["grain"]).view(np.uint64)
    for row in np.flatnonzero(is_suspect):
        flips = np.bitwise_count(grains ^ queries["grain"][row].view(np.uint64)).sum(axis=1)
        certain[row], possible[row] = _judge(queries[row], known, flips, neighbours[row])
    return Copies(certain, possible)


def _judge(
    query: NDArray, known: NDArray, flips: NDArray, neighbours: NDArray
) -> tuple[bool, bool]:
    """Whether one suspect is certainly a copy, and else whether it is possibly one.

    `flips` counts the bits in which its grain differs from each known image's.
    """
    nearest, runner_up = known[neighbours[0]], known[neighbours[-1]]
    if not _shares_grain(query, nearest, flips.min()):
        is_wiped = query["strength"] <= _WIPED * nearest["strength"]
        return False, bool(is_wiped and _gaps(query, nearest) < _COMPRESSION_REACH)

    # Photos of one textured scene all share their grain, so the original must also stand out.
    is_near = bool(_gaps(query, nearest) < 1)
    if _has_clear_leader(flips):
        original = known[flips.argmin()]
    elif _gaps(query, runner_up) > _CONVERSION_REACH:
        original = nearest
    else:
        return False, is_near
    gap = _gaps(query, original)
    if gap < 1:
        return True, False
    return False, is_near or bool(gap < _reach(query, original))


def distinct(known: NDArray) -> NDArray:
    return known[np.unique(known["digest"], return_index=True)[1]]


def nearest_sketches(queries: NDArray, known: NDArray) -> NDArray:
    """For each query, the two known images with the nearest sketches, or else the only one."""
    count = min(len(known), 2)
    sketches = torch.from_numpy(known["sketch"].astype(np.float32))
    batches = torch.from_numpy(queries["sketch"].astype(np.float32)).split(_QUERIES_AT_A_TIME)
    found = [torch.cdist(batch, sketches).topk(count, largest=False).indices for batch in batches]
    return torch.cat(found).numpy()


def distances(first: NDArray, second: NDArray) -> NDArray:
    return np.linalg.norm(first.astype(np.float32) - second, axis=-1)


def _gaps(queries: NDArray, others: NDArray) -> NDArray:
    """How far each pair is apart, where 1 is the most that compression would explain."""
    # In grey levels. A small image has fewer pixels to average the errors over.
    tolerance = 0.2 + 55 / _smaller_sides(queries, others)
    have_colour = _has_colour(queries) & _has_colour(others)
    tints = have_colour * distances(queries["tint"], others["tint"]) / _TINT_TOLERANCE
    return np.maximum(distances(queries["sketch"], others["sketch"]), tints) / tolerance


def _reach(queries: NDArray, others: NDArray) -> NDArray:
    """The gap within which each query may be a copy of the other image."""
    is_resized = queries["side"] != others["side"]
    is_greyed = _has_colour(queries) != _has_colour(others)
    return np.where(is_resized | is_greyed, _CONVERSION_REACH, _COMPRESSION_REACH)


def _shares_grain(query: NDArray, other: NDArray, flips: int) -> bool:
    """Unrelated noise flips half of the bits. Compression flips fewer, except in a tiny image."""
    most = 0.3 + 6 / _smaller_sides(query, other)
    return bool(query["grain"].any() and flips < most * GRAIN_BITS)


def _has_clear_leader(flips: NDArray) -> bool:
    """Whether the known image with the fewest flipped bits leads by more than chance."""
    best, runner_up = np.partition(np.append(flips, GRAIN_BITS / 2), 1)[:2].tolist()
    return runner_up - best > _CLEAR_LEAD * runner_up**0.5


def _smaller_sides(queries: NDArray, others: NDArray) -> NDArray:
    return np.minimum(queries["side"], others["side"]).astype(np.float32)


def _has_colour(fingerprints: NDArray) -> NDArray:
    return np.count_nonzero(fingerprints["tint"], axis=-1) > 0
