"""Find out from a video how small its objects are, and search it for those.

A search takes four times as long for objects of half the height. So now and then one frame is
probed for smaller objects, and the others are searched only for the sizes that have been seen.
"""

import math
from collections import deque
from collections.abc import Sequence
from heapq import nsmallest
from typing import Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import log
from hoglbp_torch.task.region_search import Search
from hoglbp_torch.task.result import ObjectsT

_MARGIN = 1.3  # an object gets its full score from so many times the least height of the search
_MOST_ENLARGED = 3  # an image that is enlarged further has too little detail
_LEAST_PIXELS = 10  # and so has an object that is lower than this
_PROBE_INTERVAL = 40  # frames; a probe for half the height then adds a tenth to the time

# Small false alarms are common, but they are seldom sure, and they do not move. So a probe's box is
# a sighting only if its score is so far from the threshold towards 1, and its pixels have changed.
_SURE, _CERTAIN = 0.25, 0.6  # a certain box needs no change
_LEAST_CHANGE = 0.25  # of its pixels, as a share of their contrast
_FOLLOW_UPS = 1, 1, 2, 4  # frames until the next probe
_SIGHTINGS_NEEDED, _PROBES_KEPT = 3, 12
_PRICE = 0.1  # a search of twice the time must find this share more objects

_CHECK_INTERVAL = 4  # frames; while small sizes are skipped, one of so many is searched for all
_FRAMES_TO_LEARN = 10  # with objects, before any size is skipped
_FRAMES_COUNTED = 500
_FRAMES_REMEMBERED = 5000  # with objects; a size that none of them has shown is given up


class Heights(NamedTuple):
    """Least heights of a model's search, in pixels."""

    usual: int
    unscaled: float  # that at which an image is searched at its own size


class SizeSearch(Generic[ObjectsT]):
    """A `Search` for the frames of one video, which chooses its own least height.

    Args:
        threshold: the score from which a box is an object.
        may_skip: whether a new small object may go unseen for a few frames, for speed.
    """

    def __init__(
        self,
        search: Search[ObjectsT],
        heights: Heights,
        threshold: float,
        may_skip: bool,
        name: str | None,
    ) -> None:
        # A slight enlargement only raises the smallest objects' scores, and a tracker follows
        # low scores too. So it is left out, until a probe shows that it pays.
        if may_skip and heights.usual < heights.unscaled <= _MARGIN * heights.usual:
            heights = heights._replace(usual=round(heights.unscaled))
        self._search, self._heights, self._threshold = search, heights, threshold
        self._may_skip, self._name = may_skip, name or "The video"
        self.height = heights.usual
        self._frames = 0
        self._next_probe, self._probes_in_a_row = 0, 0
        self._probed: Tensor | None = None  # the last probe's image
        self._sightings: deque[list[float]] = deque(maxlen=_PROBES_KEPT)  # heights, by probe
        self._least_heights: deque[float] = deque(maxlen=_FRAMES_REMEMBERED)  # by frame
        self._counts: deque[int] = deque(maxlen=_FRAMES_COUNTED)  # of objects, by frame

    def __call__(
        self, images: Sequence[Tensor], least_score: float, height: int | None = None
    ) -> Sequence[ObjectsT]:
        for image in images:
            if self._frames >= self._next_probe:
                self._probe(image)
            self._frames += 1
        is_check = self._frames % _CHECK_INTERVAL == 0
        chosen = min(self.height, self._heights.usual) if is_check else self.height
        results = self._search(images, least_score, height or chosen)
        for result in results:
            self._learn(result)
        return results

    def _probe(self, image: Tensor) -> None:
        """Look for objects that are too small for the search, and lower it if that pays."""
        height, unscaled = min(self.height, self._heights.usual), self._heights.unscaled
        # A probe goes down to half the height, or further if the image need not be enlarged.
        floor = max(unscaled / _MOST_ENLARGED, _LEAST_PIXELS)
        depth = math.ceil(max(min(height / 2, max(unscaled, height / 4)), floor))
        boxes, scores = self._missed(image, height, depth)
        sightings = [
            corners[3] - corners[1]
            for corners, score in zip(boxes, scores, strict=True)
            if score >= self._score_at(_CERTAIN) or _has_changed(image, self._probed, corners)
        ]
        self._probed = image
        self._sightings.append(sightings)
        if lower := self._worthwhile_height(height, depth):
            self.height = lower
            for probe in self._sightings:
                probe[:] = [each for each in probe if each < _MARGIN * lower]
            self._least_heights.extend([lower] * _SIGHTINGS_NEEDED)
            log.info(f"{self._name} has small objects: searching from {lower} pixels.")

        # A box is followed up in the next few frames. The wait after that makes up for their cost.
        self._probes_in_a_row += 1
        is_open = len(boxes) > 0 or (self._probes_in_a_row > 1 and any(self._sightings))
        if is_open and self._probes_in_a_row <= len(_FOLLOW_UPS):
            self._next_probe += _FOLLOW_UPS[self._probes_in_a_row - 1]
        else:
            self._next_probe += self._probes_in_a_row * _PROBE_INTERVAL
            self._probes_in_a_row = 0

    def _missed(self, image: Tensor, height: int, depth: int) -> tuple[NDArray, NDArray]:
        """The sure boxes and scores that a search from `depth` adds to one from `height`."""
        if depth >= height:
            return np.zeros((0, 4)), np.zeros(0)
        [deep] = self._search([image], self._score_at(_SURE), depth)
        boxes, scores = deep["boxes"].numpy(), deep["scores"].numpy()
        is_missed = box.sizes(boxes)[:, 1] < _MARGIN * height
        if is_missed.any():
            [usual] = self._search([image], self._score_at(_SURE), height)
            is_missed &= (box.share_inside(boxes, usual["boxes"].numpy()) < 0.5).all(axis=1)
        return boxes[is_missed], scores[is_missed]

    def _worthwhile_height(self, height: int, depth: int) -> int | None:
        """The height whose gain in objects most outweighs its cost in time, if any does."""
        seen = np.sort([each for probe in self._sightings for each in probe])[::-1]
        served = np.arange(1, len(seen) + 1)  # by a search that reaches each of them
        heights = np.maximum(seen // _MARGIN, depth)
        found = np.mean(self._counts or 0) * len(self._sightings)
        values = served - _PRICE * ((height / heights) ** 2 - 1) * found
        values[(served < _SIGHTINGS_NEEDED) | (heights >= height)] = 0
        if not (values > 0).any():
            return None
        return int(heights[values.argmax()])

    def _score_at(self, share: float) -> float:
        return self._threshold + share * (1 - self._threshold)

    def _learn(self, result: ObjectsT) -> None:
        """Skip the sizes that do not occur, and take them up again as soon as they do."""
        heights = box.sizes(result["boxes"].numpy())[result["scores"].numpy() >= self._threshold, 1]
        self._counts.append(len(heights))
        if not len(heights):
            return
        self._least_heights.append(float(heights.min()))
        usual = self._heights.usual
        if self.height > usual:
            self.height = min(self.height, self._enough_for(self._least_heights[-1]))
        if self._frames % _FRAMES_TO_LEARN == 0 and len(self._least_heights) >= _FRAMES_TO_LEARN:
            least = nsmallest(_SIGHTINGS_NEEDED, self._least_heights)[-1]
            if least >= _MARGIN * usual:
                self.height = self._enough_for(least)

    def _enough_for(self, least: float) -> int:
        """The usual height, or twice that, which leaves out just the pyramid's largest levels."""
        usual = self._heights.usual
        return 2 * usual if self._may_skip and least >= _MARGIN * 2 * usual else usual


def _has_changed(image: Tensor, earlier: Tensor | None, corners: NDArray) -> bool:
    """Whether a box's pixels differ from the earlier ones, by more than their brightness."""
    if earlier is None or earlier.shape != image.shape:
        return True
    x1, y1, x2, y2 = np.r_[np.floor(corners[:2]), np.ceil(corners[2:])].astype(int)
    now, before = (each.numpy()[:, y1:y2, x1:x2].astype(float) for each in (image, earlier))
    return bool(now.size and (now - before).std() > _LEAST_CHANGE * now.std())
