"""Search only those parts of a frame that have changed, or that held an object.

A fixed camera's picture is mostly the same from frame to frame. So its idle rows and columns are
cut out, and what remains is searched as one smaller image.
"""

from collections import deque
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.warp import halved
from hoglbp_torch.task.result import Objects, ObjectsT

FoundT = TypeVar("FoundT", bound=Objects, covariant=True)

_HALVINGS = 3
_CELL = 2**_HALVINGS  # pixels; frames are compared by the means of such squares
_CHANGE_SHARE = 0.2  # of the frame's contrast, by which a cell must change
_LEAST_CHANGE, _MOST_CHANGE = 3, 10  # but within these levels
_MARGIN, _BOX_MARGIN = 24, 0.25  # of context: in pixels, and at least this share of a box's side
_FRAMES_WATCHED = 3  # for which a box's place is searched
_WHOLE_INTERVAL = 13  # frames, between searches of the whole picture
_MOST_KEPT = 0.8  # of the picture; cutting out less would not pay


class Search(Protocol[FoundT]):
    def __call__(
        self, images: Sequence[Tensor], least_score: float, height: int | None = None
    ) -> Sequence[FoundT]:
        """The objects in some images, from a least height in pixels or else from its own."""


class RegionSearch(Generic[ObjectsT]):
    """A `Search` for the frames of one video, one at a time. A frame may be searched again.

    Args:
        threshold: a box of this score must be whole, or else the whole frame is searched.
    """

    def __init__(self, search: Search[ObjectsT], threshold: float, backend: Backend) -> None:
        self._search, self._threshold, self._backend = search, threshold, backend
        self._frames = 0
        self._image = torch.zeros(0)
        self._cells = np.zeros(0, np.int16)
        self._boxes: deque[list[NDArray]] = deque(maxlen=_FRAMES_WATCHED + 1)  # by frame and search
        self._kept: tuple[NDArray, NDArray] | None = None  # columns and rows, unless all are
        self._nothing: ObjectsT | None = None  # a result without boxes

    def __call__(
        self, images: Sequence[Tensor], least_score: float, height: int | None = None
    ) -> Sequence[ObjectsT]:
        [image] = images
        if image is not self._image:
            self._advance(image)
        result = self._in_kept_part(least_score, height)
        if result is None:
            [result] = self._search(images, least_score, height)
            self._nothing = result.take([])
        self._boxes[-1].append(result["boxes"].numpy())
        return [result]

    def _advance(self, image: Tensor) -> None:
        small = image[None]
        for _ in range(_HALVINGS):
            small = halved(small, backend=self._backend)
        cells = small[0].numpy().astype(np.int16)
        is_due = self._frames % _WHOLE_INTERVAL == 0 or image.shape != self._image.shape
        self._boxes.append([])
        self._kept = None if is_due else self._wanted(cells, *image.shape[1:])
        self._image, self._cells = image, cells
        self._frames += 1

    def _wanted(self, cells: NDArray, height: int, width: int) -> tuple[NDArray, NDArray] | None:
        least_change = np.clip(_CHANGE_SHARE * cells.std(), _LEAST_CHANGE, _MOST_CHANGE)
        has_changed = (np.abs(cells - self._cells) > least_change).any(axis=0)
        boxes = np.vstack([np.zeros((0, 4)), *(each for own in self._boxes for each in own)])
        margins = np.maximum(_BOX_MARGIN * box.sizes(boxes), _MARGIN)
        starts, ends = boxes[:, :2] - margins, boxes[:, 2:] + margins
        columns = _covered(width, has_changed.any(axis=0), starts[:, 0], ends[:, 0])
        rows = _covered(height, has_changed.any(axis=1), starts[:, 1], ends[:, 1])
        return (columns, rows) if len(columns) * len(rows) < _MOST_KEPT * height * width else None

    def _in_kept_part(self, least_score: float, height: int | None) -> ObjectsT | None:
        """The result in the frame's own pixels, or None if the whole frame must be searched."""
        if self._kept is None or self._nothing is None:
            return None
        columns, rows = self._kept
        if not len(columns):
            return self._nothing.take([])
        part = self._image.numpy().take(rows, axis=1).take(columns, axis=2)
        [result] = self._search([torch.from_numpy(part)], least_score, height)

        boxes = result["boxes"].numpy()
        across, is_cut_across = _shifts(boxes[:, 0::2], columns, self._image.shape[2])
        down, is_cut_down = _shifts(boxes[:, 1::2], rows, self._image.shape[1])
        is_cut = torch.from_numpy(is_cut_across | is_cut_down)
        if (result["scores"][is_cut] >= self._threshold).any():
            return None
        shifts = torch.from_numpy(np.stack([across, down, across, down], axis=1))
        return result.but(boxes=result["boxes"] + shifts).take(~is_cut)


def _covered(length: int, has_changed: NDArray, starts: NDArray, ends: NDArray) -> NDArray:
    """Along one axis, the pixels of the cells that are near a change or within some spans."""
    places = (np.arange(len(has_changed)) + 0.5) * _CELL
    starts = np.append(starts, places[has_changed] - _MARGIN)
    ends = np.append(ends, places[has_changed] + _MARGIN)
    is_wanted = ((places >= starts[:, None]) & (places <= ends[:, None])).any(axis=0)
    return np.flatnonzero(is_wanted.repeat(_CELL)[:length])


def _shifts(spans: NDArray, kept: NDArray, length: int) -> tuple[NDArray, NDArray]:
    """Along one axis, each span's shift back into the frame, and whether it meets a cut."""
    # The pixels just beyond the frame stand at both ends, so that a cut there is seen too.
    shifts = np.concatenate([[-1], kept, [length]]) - np.arange(-1, len(kept) + 1)
    before = np.floor(spans[:, 0]).astype(int).clip(0, len(kept))
    after = np.ceil(spans[:, 1]).astype(int).clip(0, len(kept)) + 1
    return shifts[before], shifts[before] != shifts[after]
