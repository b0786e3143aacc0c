"""The scenes that training has in memory. If not all fit, they take turns."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate, cycle
from random import Random
from typing import NamedTuple

from numpy.typing import NDArray

from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.warp import Mipmap

_LEAST_PIXELS_A_STEP, _MOST_PIXELS_A_STEP = 50_000, 1_500_000  # decoded to keep the turns going


class Loaded(NamedTuple):
    scene: Scene
    image: Mipmap
    shrunk: int  # how many times smaller than the scene its image is kept
    weights: NDArray  # how often each box is to be chosen
    weight: float  # their sum


class Pool:
    """Holds about `room` bytes of scenes, and has each come by twice or more in `steps` steps."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        load: Callable[[Scene], Loaded],
        room: int,
        steps: int,
        rng: Random,
    ) -> None:
        order = rng.sample(list(scenes), len(scenes))
        self.load, self.room, self.rng = load, room, rng
        self.loaded: deque[Loaded] = deque()
        for each in read_ahead(load, order):
            self._add(each)
            if self.room < 0 and len(self.loaded) > 1:
                break
        self._weigh()

        self.takes_turns = len(self.loaded) < len(order)
        self.waiting = cycle(order[len(self.loaded) :] + order[: len(self.loaded)])
        pixels = sum(scene.size[0] * scene.size[1] for scene in order)
        self.allowance = min(max(2 * pixels // steps, _LEAST_PIXELS_A_STEP), _MOST_PIXELS_A_STEP)
        self.credit = 0

    def __len__(self) -> int:
        return len(self.loaded)

    def advance(self) -> None:
        """Call this once in each step."""
        if not self.takes_turns:
            return
        self.credit += self.allowance
        while self.credit > 0:
            scene = next(self.waiting)
            self.credit -= scene.size[0] * scene.size[1]
            self._add(self.load(scene))
            while self.room < 0 and len(self.loaded) > 2:
                self.room += self.loaded.popleft().image.size_in_bytes
            self._weigh()

    def any_scene(self) -> Loaded:
        return self.rng.choice(self.loaded)

    def any_object(self) -> tuple[Loaded, NDArray]:
        """A scene and one of its boxes, by their weights."""
        [loaded] = self.rng.choices(self.loaded, cum_weights=self.totals)
        [index] = self.rng.choices(range(len(loaded.weights)), loaded.weights.tolist())
        return loaded, loaded.scene.boxes[index]

    def _add(self, loaded: Loaded) -> None:
        self.loaded.append(loaded)
        self.room -= loaded.image.size_in_bytes

    def _weigh(self) -> None:
        self.totals = list(accumulate(each.weight for each in self.loaded))
