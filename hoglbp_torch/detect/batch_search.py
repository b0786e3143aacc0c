"""Search batches of images on a device, and bring their boxes to the host in one transfer."""

import threading
from typing import NamedTuple, Self

from torch import Tensor

from hoglbp_torch.core.graphs import Replay, recordable_state
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.method import Method
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.shared_boxes import RivalGroups

_EAGER_CALLS = 3  # recording costs about as much as these, so it waits until a size has lasted


class Search(NamedTuple):
    """All of detection as tensor operators."""

    method: Method
    config: DetectorConfig
    rivals: RivalGroups
    threshold: float
    capacity: int | None  # boxes for each image, before suppression
    backend: Backend

    def find(self, images: Tensor) -> Proposals:
        found = self.method.propose(images, self.config, self.threshold, self.capacity)
        found = found.ranked(self.capacity).suppressed(self.config, self.rivals, self.backend)
        return found.clipped(*images.shape[2:])

    def find_as_table(self, images: Tensor) -> Tensor:
        return self.find(images).as_table()


class RepeatedSearch:
    """Replays a search as a CUDA graph, for as long as it and the images' shape stay the same."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # a graph has one set of buffers for all threads
        self._key: tuple = ()
        self._replay: Replay[Tensor] | None = None

    def find(self, search: Search, images: Tensor) -> Proposals:
        """What the search finds, on the host."""
        state = recordable_state(search.method)
        if state is None:
            return search.find(images).on_host()
        key = search, images.shape, images.device, state
        with self._lock:
            if self._replay is None or key != self._key:
                self._key, self._replay = key, Replay(search.find_as_table, _EAGER_CALLS)
            return Proposals.from_table(self._replay(images).cpu())

    def forget(self) -> None:
        self._key, self._replay = (), None

    def __reduce__(self) -> tuple[type[Self], tuple]:
        """A copy starts afresh, since a graph belongs to one model's tensors in one process."""
        return type(self), ()
