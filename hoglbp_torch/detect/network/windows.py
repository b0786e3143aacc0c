"""Training windows: squares cut from the scenes at random scales and tilts, with their boxes."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, cycle
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.augmentation import tapered_boxes, tapered_strips
from hoglbp_torch.detect.method import TrainingJob
from hoglbp_torch.detect.network.grid_perceptron import COARSE
from hoglbp_torch.detect.network.scales import SIZE_RANGE, Scales, size_of
from hoglbp_torch.detect.pyramid import in_colours
from hoglbp_torch.detect.scenes import Scene, SceneGroups
from hoglbp_torch.features.warp import Mipmap, halved

_ANNOTATED_BYTES, _CROP_BYTES, _EMPTY_BYTES = 280_000_000, 60_000_000, 100_000_000  # in the caches
_LEAST_PACE, _MOST_PACE = 50_000, 1_500_000  # pixels decoded in a step, to replace older scenes
_RARITY_POWER = 0.7  # at 1, all classes would be chosen equally often

# The share of the windows that
_HARD_SHARE = 0.15  # are cut where the network saw an object that is not there,
_BACKGROUND_SHARE = 0.15  # are cut anywhere,
_SURROUNDED_SHARE = 0.6  # get background around their scene, if that is small,
_OCCLUDED_SHARE = 0.2  # and have a part painted over.

_PASTE_TRIES = 2
_CROPS_ONLY_PASTE = 0.7  # stands in for `augment.paste` if no scene has boxes
_CROP_SHARE = 0.7  # of the pasted objects, if there are both crops and scenes
_DECOY_SHARE = 0.25  # of the pasted patches, which show background so that a seam is no clue
_LEARNT_IF_PASTED, _IGNORED_IF_PASTED = 0.7, 0.3  # the share of a box that lies in its patch


class CachedScene(NamedTuple):
    scene: Scene
    mipmap: Mipmap
    reduction: int  # the scene is so many times as wide as the mipmap
    weights: NDArray  # how often each box is to be chosen
    total_weight: float


Loader = Callable[[Scene], CachedScene]


class SceneCache:
    """Holds about `capacity` bytes of decoded scenes.

    When they do not all fit, the oldest is replaced by the next on disk. The pace is set so that
    each scene is loaded about twice in `steps` steps.
    """

    def __init__(
        self, scenes: list[Scene], load: Loader, capacity: int, steps: int, rng: Random
    ) -> None:
        self.load, self.rng = load, rng
        self.free_bytes = capacity
        self.entries: deque[CachedScene] = deque()
        order = rng.sample(scenes, len(scenes))
        for entry in read_ahead(load, order):
            self._add(entry)
            if self.free_bytes < 0 and len(self) > 1:
                break
        self._sum_weights()

        self.holds_all = len(self) == len(order)
        self.waiting = cycle(order[len(self) :] + order[: len(self)])
        pixels = sum(math.prod(scene.size) for scene in order)
        self.pace = min(max(2 * pixels // steps, _LEAST_PACE), _MOST_PACE)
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
            self.pixels_due -= math.prod(scene.size)
            self._add(self.load(scene))
            while self.free_bytes < 0 and len(self) > 2:
                self.free_bytes += self.entries.popleft().mipmap.size_in_bytes
            self._sum_weights()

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


class View(NamedTuple):
    """Where a window is cut."""

    source: CachedScene
    x: float  # its centre, in the scene's pixels
    y: float
    zoom: float


@dataclass
class Window:
    pixels: NDArray  # C x height x width
    boxes: NDArray
    labels: NDArray
    ignored: NDArray
    view: View
    frame: list[int]  # the box that the scene fills


class WindowCutter:
    """Cuts random windows. Most lie around an object, and rare classes are favoured."""

    def __init__(self, job: TrainingJob, scales: Scales, steps: int) -> None:
        config, scenes = job.config, job.scenes
        self.scales, self.backend = scales, job.backend
        self.augment, self.colour = config.augment, config.network.colour
        self.rng = Random(config.seed)
        counts = np.bincount(np.concatenate([scene.labels for scene in scenes]))
        self.class_weights = counts.clip(1) ** -_RARITY_POWER

        groups = SceneGroups.of(scenes)
        self.annotated = SceneCache(groups.annotated, self._load, _ANNOTATED_BYTES, steps, self.rng)
        self.crops = SceneCache(groups.crops, self._load, _CROP_BYTES, steps, self.rng)
        self.empty = SceneCache(groups.empty, self._load, _EMPTY_BYTES, steps, self.rng)
        self.empty_share = len(groups.empty) / (len(groups.annotated) + len(groups.empty))
        self.hard_negatives: deque[View] = deque(maxlen=64)

        # A window holds a long object at the network's largest size, with some context.
        boxes = np.vstack([scene.boxes for scene in scenes])
        length = scales.high * np.percentile(box.sizes(boxes).max(axis=1) / size_of(boxes), 75)
        self.side = int(np.clip(round(1.3 * length / COARSE), 6, 12)) * COARSE

    def _load(self, scene: Scene) -> CachedScene:
        image = in_colours(scene.read()[None], self.colour, self.backend)
        reduction = 1
        while 4 * reduction * self.scales.zoom <= 1.5 and not scene.is_crop:
            image = halved(image, backend=self.backend)  # no window would show the lost detail
            reduction *= 2
        weights = self.class_weights[scene.labels]
        mipmap = Mipmap(image[0], self.backend)
        return CachedScene(scene, mipmap, reduction, weights, float(weights.sum()))

    def batch(self, count: int) -> list[Window]:
        for cache in self.annotated, self.crops, self.empty:
            cache.advance()
        return [self._window() for _ in range(count)]

    def _window(self) -> Window:
        rng = self.rng
        chance = rng.random()
        if chance < _HARD_SHARE and self.hard_negatives:
            view = rng.choice(self.hard_negatives)
            view = view._replace(zoom=view.zoom * rng.uniform(0.85, 1.15))
        elif chance < _HARD_SHARE + _BACKGROUND_SHARE or not self.annotated:
            view = self._anywhere()
        else:
            view = self._around(*self.annotated.random_object())

        window = self._cut(view, self.side, self.side)
        if self.empty and rng.random() < _SURROUNDED_SHARE:
            self._surround(window)
        for _ in range(_PASTE_TRIES):
            if rng.random() < (self.augment.paste if self.annotated else _CROPS_ONLY_PASTE):
                self._paste(window)
        if rng.random() < _OCCLUDED_SHARE:
            self._occlude(window)
        return window

    def _anywhere(self, only_empty: bool = False) -> View:
        """A view at any level of the pyramid. A few are enlarged, to look like blurred photos."""
        rng = self.rng
        cache = self.empty if only_empty or rng.random() < self.empty_share else self.annotated
        source = rng.choice(cache.entries)
        height, width = source.scene.size
        most = 1.3 * self.scales.zoom
        least = min(self.scales.high / max(height, width), most)
        zoom = most * (least / most) ** (rng.random() ** 1.5)  # large levels have more places
        if rng.random() < 0.15:
            zoom = most * rng.uniform(1, 4)
        return self._in_frame(View(source, rng.uniform(0, width), rng.uniform(0, height), zoom))

    def _around(self, source: CachedScene, corners: NDArray) -> View:
        """A view with this object anywhere in it, perhaps cut by its edge."""
        x1, y1, x2, y2 = corners.tolist()
        zoom = self._zoom_for(corners)
        reach = self.side / 2 / zoom
        x = (x1 + x2) / 2 + self.rng.uniform(-1, 1) * max(reach - 0.3 * (x2 - x1), 0)
        y = (y1 + y2) / 2 + self.rng.uniform(-1, 1) * max(reach - 0.3 * (y2 - y1), 0)
        return self._in_frame(View(source, x, y, zoom))

    def _zoom_for(self, corners: NDArray) -> float:
        """A zoom that brings this box to any size in the network's range, or a little outside."""
        wanted = self.scales.low / 1.1 * (1.2 * SIZE_RANGE) ** self.rng.random()
        return wanted / float(size_of(corners[None])[0])

    def _in_frame(self, view: View) -> View:
        """Move a view so that no more than 12 pixels of its window lie outside the scene."""
        height, width = view.source.scene.size
        reach = (self.side / 2 - 12) / view.zoom

        def inside(centre: float, length: int) -> float:
            low, high = sorted([reach, length - reach])
            return min(max(centre, low), high)

        return view._replace(x=inside(view.x, width), y=inside(view.y, height))

    def _cut(self, view: View, height: int, width: int) -> Window:
        """The window of a view, with a random tilt, stretch, mirroring and perspective."""
        rng, augment, scene = self.rng, self.augment, view.source.scene
        angle = math.radians(rng.triangular(-1, 1) * augment.rotation)
        stretch = math.exp(rng.uniform(-0.5, 0.5) * augment.stretch)
        across, down = view.zoom * stretch, view.zoom / stretch
        if augment.mirror:
            across *= rng.choice((-1, 1))
        taper = 0.0
        if augment.perspective and rng.random() < augment.perspective:
            taper = rng.uniform(-0.2, 0.9) / self.side

        cos, sin = math.cos(angle), math.sin(angle)
        to_window = np.array([[cos * across, -sin * down], [sin * across, cos * down]])
        to_scene = np.array([[cos / across, sin / across], [-sin / down, cos / down]])
        centre, middle = np.array([view.x, view.y]), np.array([width / 2, height / 2])
        window_map = np.column_stack([to_scene, centre - to_scene @ middle]) / view.source.reduction
        maps, places = tapered_strips(window_map, height, width, taper)
        pixels = np.empty((3 if self.colour else 1, height, width), np.uint8)
        pixels[:] = view.source.mipmap.mosaic(maps, places, (height, width)).numpy()

        # A tilted object's box is taken to be that of the ellipse inside it.
        boxes = np.vstack([scene.boxes, scene.ignored, [0, 0, *scene.size[::-1]]])
        centres = (box.centres(boxes) - centre) @ to_window.T
        moved = box.around(centres, np.sqrt(box.sizes(boxes) ** 2 @ (to_window**2).T))
        moved = tapered_boxes(moved, taper) + middle[[0, 1, 0, 1]]
        x1, y1, x2, y2 = frame = moved[-1].round().clip(0).astype(int).tolist()
        if not scene.is_crop:  # beyond the scene it is black, as on a pyramid's sheet
            pixels[:, :y1] = pixels[:, y2:] = pixels[:, :, :x1] = pixels[:, :, x2:] = 0
        count = len(scene.boxes)
        return Window(pixels, moved[:count], scene.labels, moved[count:-1], view, frame)

    def _surround(self, window: Window) -> None:
        """Put background around a small scene, since black would teach nothing."""
        x1, y1, x2, y2 = window.frame
        scene = window.pixels[:, y1:y2, x1:x2]
        if scene.size < 0.8 * window.pixels.size:
            window.pixels = self._cut(self._anywhere(only_empty=True), self.side, self.side).pixels
            window.pixels[:, y1:y2, x1:x2] = scene

    def _paste(self, window: Window) -> None:
        """Blend in a patch with an object from elsewhere."""
        rng = self.rng
        is_crop = len(self.crops) > 0 and (not self.annotated or rng.random() < _CROP_SHARE)
        source, corners = (self.crops if is_crop else self.annotated).random_object()
        x1, y1, x2, y2 = corners.tolist()
        zoom = self._zoom_for(corners)
        widest_rim = 0.15 if is_crop else 0.4  # a crop has little around its object
        rim = 2 + min(x2 - x1, y2 - y1) * zoom * rng.uniform(0.03, widest_rim)
        width = min(round((x2 - x1) * zoom + 2 * rim), self.side)
        height = min(round((y2 - y1) * zoom + 2 * rim), self.side)
        place = self._free_place(window, height, width, most_hidden=0.25)
        if place is None:
            return

        view = View(source, (x1 + x2) / 2, (y1 + y2) / 2, zoom)
        if rng.random() < _DECOY_SHARE:
            view = self._anywhere()
        patch = self._cut(view, height, width)
        left, top, right, bottom = place.tolist()
        under = window.pixels[:, top:bottom, left:right]
        opacity = _fade(height, rim)[:, None] * _fade(width, rim)
        under[:] = under + opacity * (patch.pixels - under.astype(np.float32))

        corner = np.array([left, top, left, top])
        boxes = patch.boxes + corner
        shown = box.share_inside(boxes, place[None])[:, 0]
        is_learnt = shown > _LEARNT_IF_PASTED
        is_ignored = (shown > _IGNORED_IF_PASTED) & ~is_learnt
        ignored = np.vstack([patch.ignored + corner, boxes[is_ignored]])
        ignored = box.regions(ignored.clip(corner, [right, bottom, right, bottom]))
        window.boxes = np.vstack([window.boxes, boxes[is_learnt]])
        window.labels = np.append(window.labels, patch.labels[is_learnt])
        window.ignored = np.vstack([window.ignored, ignored])

    def _occlude(self, window: Window) -> None:
        """Paint a rectangle of a random colour over a part of the window."""
        sides = (round(self.rng.uniform(0.2, 0.8) * self.scales.middle) for _ in range(2))
        height, width = (min(side, self.side) for side in sides)
        place = self._free_place(window, height, width, most_hidden=0.4)
        if place is not None:
            x1, y1, x2, y2 = place
            for channel in window.pixels:
                channel[y1:y2, x1:x2] = self.rng.randrange(256)

    def _free_place(
        self, window: Window, height: int, width: int, most_hidden: float
    ) -> NDArray | None:
        """A random box of this size, or None if that would hide too much of an object."""
        left = self.rng.randint(0, self.side - width)
        top = self.rng.randint(0, self.side - height)
        place = np.array([left, top, left + width, top + height])
        hidden = box.share_inside(window.boxes, place[None]).max(initial=0)
        return place if hidden <= most_hidden else None


def _fade(length: int, rim: float) -> NDArray:
    """A ramp from 0 at both ends to 1 at `rim` pixels from them."""
    centres = np.arange(0.5, length, dtype=np.float32)
    return np.minimum(np.minimum(centres, centres[::-1]) / np.float32(rim), 1)
