"""Which photo to label next: one that the model is unsure of, and that is unlike those done."""

import random
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.features.fhog import FHOG
from hoglbp_torch.features.resize import resize

_CANDIDATES = 48  # so many photos are weighed at a time, however many the folder has
_REMEMBERED_LOOKS = 500  # of the photos that are done
_SIZE, _CELL = (64, 64), 8


def look_of(image: Tensor) -> NDArray:
    """A unit vector for a photo's layout and colours."""
    small = resize(image.expand(3, -1, -1), _SIZE)[None]
    layout = functional.normalize(FHOG(_CELL).cells(small).flatten(1))
    colours = functional.normalize(functional.adaptive_avg_pool2d(small.float(), 4).flatten(1))
    return np.hstack([layout[0], colours[0]]) / 2**0.5


class Agenda:
    """Keeps a shortlist of photos, which moves through the folder at random."""

    def __init__(self, photos: Sequence[str]) -> None:
        self._shuffled = random.Random(0).sample(list(photos), len(photos))
        self._turn = 0
        self._shortlist: dict[str, tuple[float, NDArray]] = {}  # each one's doubt and look
        self._done_looks: dict[str, NDArray] = {}

    def to_weigh(self, taken: Collection[str], count: int) -> list[str]:
        """The next photos in turn that are not `taken`."""
        chosen: list[str] = []
        for _ in self._shuffled:
            photo = self._shuffled[self._turn % len(self._shuffled)]
            self._turn += 1
            if photo not in taken:
                chosen.append(photo)
            if len(chosen) == count:
                break
        return chosen

    def weigh(self, photo: str, doubt: float, look: NDArray) -> None:
        self._shortlist.pop(photo, None)
        self._shortlist[photo] = doubt, look
        _keep_newest(self._shortlist, _CANDIDATES)

    def note_done(self, photo: str, look: NDArray) -> None:
        self._done_looks[photo] = look
        _keep_newest(self._done_looks, _REMEMBERED_LOOKS)

    def best(self, taken: Collection[str]) -> str | None:
        """The photo whose ranks by doubt and by novelty have the highest sum."""
        photos = [photo for photo in self._shortlist if photo not in taken]
        if not photos:
            return next((photo for photo in self._shuffled if photo not in taken), None)
        doubts, looks = zip(*(self._shortlist[photo] for photo in photos), strict=True)
        known = [look for photo, (_, look) in self._shortlist.items() if photo in taken]
        known += self._done_looks.values()
        likeness = (np.array(looks) @ np.array(known).T).max(axis=1) if known else doubts
        return photos[int((_ranks(doubts) - _ranks(likeness)).argmax())]


def _ranks(values: Iterable[float]) -> NDArray:
    return np.argsort(np.argsort(list(values)))


def _keep_newest(items: dict, most: int) -> None:
    while len(items) > most:
        del items[next(iter(items))]
