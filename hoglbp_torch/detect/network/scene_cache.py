"""The decoded scenes from which training windows are cut."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate, cycle
from random import Random
from typing import NamedTuple

from numpy.typing import NDArray

from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.warp import Mipmap

_LEAST_PIXELS_A_STEP, _MOST_PIXELS_A_STEP = 50_000, 1_500_000  # decoded to replace older scenes


class CachedScene(NamedTuple):
    scene: Scene
    mipmap: Mipmap
    reduction: int  # the scene is so many times as wide as the mipmap
    weights: NDArray  # how often each box is to be chosen
    total_weight: float


class SceneCache:
    """Holds about `capacity` bytes of decoded scenes.

    When they do not all fit, the oldest is replaced by the next on disk. The pace is set so that
    each scene is loaded about twice in `steps` steps.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        load: Callable[[Scene], CachedScene],
        capacity: int,
        steps: int,
        rng: Random,
    ) -> None:
        self.load = load
        self.rng = rng
        self.free_bytes = capacity
        self.entries: deque[CachedScene] = deque()
        order = rng.sample(list(scenes), len(scenes))
        for entry in read_ahead(load, order):
            self._add(entry)
            if self.free_bytes < 0 and len(self) > 1:
                break
        self._sum_weights()

        self.holds_all = len(self) == len(order)
        self.waiting = cycle(order[len(self) :] + order[: len(self)])
        pixels = sum(scene.size[0] * scene.size[1] for scene in order)
        self.pace = min(max(2 * pixels // steps, _LEAST_PIXELS_A_STEP), _MOST_PIXELS_A_STEP)
        self.pixels_due = 0

    def __len__(self) -> int:
        return len(self.entries)

    def advance(self) -> None:
        """Replace one training step's share of the scenes."""
        if self.holds_all:
            return
        self.pixels_due += self.pace
        while self.pixels_due > 0:
            scene = next(self.waiting)
            self.pixels_due -= scene.size[0] * scene.size[1]
            self._add(self.load(scene))
            while self.free_bytes < 0 and len(self) > 2:
                self.free_bytes += self.entries.popleft().mipmap.size_in_bytes
            self._sum_weights()

    def random_scene(self) -> CachedScene:
        return self.rng.choice(self.entries)

    def random_object(self) -> tuple[CachedScene, NDArray]:
        """A scene and one of its boxes, chosen by the boxes' weights."""
        [entry] = self.rng.choices(self.entries, cum_weights=self.cumulative_weights)
        [index] = self.rng.choices(range(len(entry.weights)), entry.weights.tolist())
        return entry, entry.scene.boxes[index]

    def _add(self, entry: CachedScene) -> None:
        self.entries.append(entry)
        self.free_bytes -= entry.mipmap.size_in_bytes

    def _sum_weights(self) -> None:
        self.cumulative_weights = list(accumulate(entry.total_weight for entry in self.entries))
