"""Training windows: squares cut from the scenes at random scales and tilts, with their boxes."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.network import perspective
from hoglbp_torch.detect.network.grid_perceptron import COARSE
from hoglbp_torch.detect.network.pool import Loaded, Pool
from hoglbp_torch.detect.network.scales import SPAN, Scales, size_of
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.warp import Mipmap, halved

_BACKGROUND_SHARE, _HARD_SHARE = 0.15, 0.15  # of all windows
_CROP_SHARE = 0.7  # of the pasted objects, if there are both crops and scenes
_ROOM = 280_000_000, 60_000_000, 100_000_000  # bytes for scenes with boxes, crops, and empty scenes


class View(NamedTuple):
    """Where a window is cut."""

    loaded: Loaded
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
    """Most windows lie around an object, and rare classes get more than their share."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        scales: Scales,
        config: DetectorConfig,
        steps: int,
        backend: Backend,
    ) -> None:
        self.scales, self.augment, self.backend = scales, config.augment, backend
        self.channels, self.rng = 3 if config.network.colour else 1, Random(config.seed)
        self.class_weights = (
            np.bincount(np.concatenate([each.labels for each in scenes])).clip(1) ** -0.7
        )
        groups = (
            [scene for scene in scenes if len(scene.boxes) and not scene.is_crop],
            [scene for scene in scenes if len(scene.boxes) and scene.is_crop],
            [scene for scene in scenes if not len(scene.boxes) and not scene.is_crop],
        )
        self.marked, self.crops, self.empty = (
            Pool(group, self._load, room, steps, self.rng)
            for group, room in zip(groups, _ROOM, strict=True)
        )
        self.empty_share = len(groups[2]) / (len(groups[0]) + len(groups[2]))
        self.hard: deque[View] = deque(maxlen=64)  # where it saw objects that are not there

        boxes = np.vstack([scene.boxes for scene in scenes])
        longest = scales.high * np.percentile(box.sizes(boxes).max(axis=1) / size_of(boxes), 75)
        self.side = int(np.clip(round(1.3 * longest / COARSE), 6, 12)) * COARSE

    def _load(self, scene: Scene) -> Loaded:
        image, shrunk = scene.read()[None], 1
        if self.channels == 1 and image.shape[1] == 3:
            image = as_grey(image, backend=self.backend)
        # Finer detail than this is never seen.
        while 4 * shrunk * self.scales.zoom <= 1.5 and not scene.is_crop:
            image, shrunk = halved(image, backend=self.backend), 2 * shrunk
        weights = self.class_weights[scene.labels]
        return Loaded(scene, Mipmap(image[0], self.backend), shrunk, weights, float(weights.sum()))

    def batch(self, count: int) -> list[Window]:
        for pool in self.marked, self.crops, self.empty:
            pool.advance()
        return [self._window() for _ in range(count)]

    def _window(self) -> Window:
        rng, chance = self.rng, self.rng.random()
        if chance < _HARD_SHARE and self.hard:
            loaded, x, y, zoom = rng.choice(self.hard)
            view = View(loaded, x, y, zoom * rng.uniform(0.85, 1.15))
        elif chance < _HARD_SHARE + _BACKGROUND_SHARE or not self.marked:
            view = self._anywhere()
        else:
            view = self._around(*self.marked.any_object())

        window = self._cut(view, self.side, self.side)
        if self.empty and rng.random() < 0.6:
            self._surround(window)
        for _ in range(2):
            if rng.random() < (self.augment.paste if self.marked else 0.7):
                self._paste(window)
        if rng.random() < 0.2:
            self._hide_a_part(window)
        return window

    def _surround(self, window: Window) -> None:
        """Put background round a small scene, since black would teach nothing."""
        x1, y1, x2, y2 = window.frame
        scene = window.pixels[:, y1:y2, x1:x2]
        if scene.size < 0.8 * window.pixels.size:
            window.pixels = self._cut(self._anywhere(self.empty), self.side, self.side).pixels
            window.pixels[:, y1:y2, x1:x2] = scene

    def _anywhere(self, pool: Pool | None = None) -> View:
        """At any level of the pyramid, or now and then enlarged, as a blurred photo is."""
        rng = self.rng
        pool = pool or (self.empty if rng.random() < self.empty_share else self.marked)
        loaded = pool.any_scene()
        height, width = loaded.scene.size
        most = 1.3 * self.scales.zoom
        least = min(self.scales.high / max(height, width), most)
        zoom = most * (least / most) ** rng.random() ** 1.5
        if rng.random() < 0.15:
            zoom = most * rng.uniform(1, 4)
        return self._in_frame(View(loaded, rng.uniform(0, width), rng.uniform(0, height), zoom))

    def _around(self, loaded: Loaded, corners: NDArray) -> View:
        """With the object anywhere in the window, perhaps cut by its edge."""
        zoom, (x1, y1, x2, y2) = self._zoom_for(corners), corners.tolist()
        reach = self.side / 2 / zoom
        x = (x1 + x2) / 2 + self.rng.uniform(-1, 1) * max(reach - 0.3 * (x2 - x1), 0)
        y = (y1 + y2) / 2 + self.rng.uniform(-1, 1) * max(reach - 0.3 * (y2 - y1), 0)
        return self._in_frame(View(loaded, x, y, zoom))

    def _zoom_for(self, corners: NDArray) -> float:
        """One that brings this box to any size in the network's range."""
        wanted = self.scales.low / 1.1 * (1.2 * SPAN) ** self.rng.random()
        return wanted / float(size_of(corners[None])[0])

    def _in_frame(self, view: View) -> View:
        """Moved so that little of it is wasted outside the scene."""
        (height, width), reach = view.loaded.scene.size, (self.side / 2 - 12) / view.zoom

        def inside(centre: float, length: int) -> float:
            return min(max(centre, min(reach, length - reach)), max(reach, length - reach))

        return view._replace(x=inside(view.x, width), y=inside(view.y, height))

    def _cut(self, view: View, height: int, width: int) -> Window:
        rng, augment, scene = self.rng, self.augment, view.loaded.scene
        angle = math.radians(rng.triangular(-1, 1) * augment.rotation)
        stretch = math.exp(rng.uniform(-0.5, 0.5) * augment.stretch)
        across = view.zoom * stretch * (rng.choice((-1, 1)) if augment.mirror else 1)
        down, cos, sin = view.zoom / stretch, math.cos(angle), math.sin(angle)

        # From the scene to the window, and back.
        forth = np.array([[cos * across, -sin * down], [sin * across, cos * down]])
        back = np.array([[cos / across, sin / across], [-sin / down, cos / down]])
        centre, middle = np.array([view.x, view.y]), np.array([width / 2, height / 2])
        window_map = np.column_stack([back, centre - back @ middle]) / view.loaded.shrunk
        is_tipped = augment.perspective and rng.random() < augment.perspective
        taper = rng.uniform(-0.2, 0.9) / self.side if is_tipped else 0
        pixels = np.empty((self.channels, height, width), np.uint8)
        strips = perspective.strips(window_map, height, width, taper)
        pixels[:] = view.loaded.image.mosaic(*strips, (height, width)).numpy()

        # A tilted object's box is taken as that of the ellipse inside it.
        marks = np.vstack([scene.boxes, scene.ignored, [0, 0, *scene.size[::-1]]])
        centres = (box.centres(marks) - centre) @ forth.T
        moved = box.around(centres, np.sqrt(box.sizes(marks) ** 2 @ (forth * forth).T))
        moved = perspective.tapered(moved, taper) + middle[[0, 1, 0, 1]]
        x1, y1, x2, y2 = frame = moved[-1].round().clip(0).astype(int).tolist()
        if not scene.is_crop:  # beyond the scene it is black, as on a pyramid's sheet
            pixels[:, :y1] = pixels[:, y2:] = pixels[:, :, :x1] = pixels[:, :, x2:] = 0
        count = len(scene.boxes)
        return Window(pixels, moved[:count], scene.labels, moved[count:-1], view, frame)

    def _paste(self, window: Window) -> None:
        """Blend in an object from elsewhere. Some patches are background, so a seam is no clue."""
        rng = self.rng
        from_crops = self.crops and (not self.marked or rng.random() < _CROP_SHARE)
        loaded, corners = (self.crops if from_crops else self.marked).any_object()
        zoom, (x1, y1, x2, y2) = self._zoom_for(corners), corners.tolist()
        rim = 2 + min(x2 - x1, y2 - y1) * zoom * rng.uniform(0.03, 0.15 if from_crops else 0.4)
        width, height = (
            min(round(side * zoom + 2 * rim), self.side) for side in (x2 - x1, y2 - y1)
        )
        place = self._free_place(window, height, width, most_hidden=0.25)
        if place is None:
            return

        view = View(loaded, (x1 + x2) / 2, (y1 + y2) / 2, zoom)
        patch = self._cut(self._anywhere() if rng.random() < 0.25 else view, height, width)
        left, top = place[0, :2].astype(int)
        under = window.pixels[:, top : top + height, left : left + width]
        share = _fade(height, rim)[:, None] * _fade(width, rim)
        under[:] = under + share * (patch.pixels - under.astype(np.float32))

        boxes, ignored = (each + place[0, [0, 1, 0, 1]] for each in (patch.boxes, patch.ignored))
        shown = box.share_inside(boxes, place)[:, 0]
        unsure = np.vstack([ignored, boxes[(shown > 0.3) & (shown <= 0.7)]])
        unsure = box.regions(unsure.clip(place[0, [0, 1, 0, 1]], place[0, [2, 3, 2, 3]]))
        window.boxes = np.vstack([window.boxes, boxes[shown > 0.7]])
        window.labels = np.append(window.labels, patch.labels[shown > 0.7])
        window.ignored = np.vstack([window.ignored, unsure])

    def _hide_a_part(self, window: Window) -> None:
        height, width = (round(self.rng.uniform(0.2, 0.8) * self.scales.middle) for _ in range(2))
        place = self._free_place(window, min(height, self.side), min(width, self.side), 0.4)
        if place is not None:
            x1, y1, x2, y2 = place[0].astype(int)
            for channel in window.pixels:
                channel[y1:y2, x1:x2] = self.rng.randrange(256)

    def _free_place(
        self, window: Window, height: int, width: int, most_hidden: float
    ) -> NDArray | None:
        """A random box of this size, unless it would hide too much of an object."""
        left, top = self.rng.randint(0, self.side - width), self.rng.randint(0, self.side - height)
        place = np.array([[left, top, left + width, top + height]], float)
        is_free = box.share_inside(window.boxes, place).max(initial=0) <= most_hidden
        return place if is_free else None


def _fade(length: int, rim: float) -> NDArray:
    """From 0 at both ends to 1 at `rim` pixels from them."""
    centres = np.arange(0.5, length, dtype=np.float32)
    return np.minimum(np.minimum(centres, centres[::-1]) / np.float32(rim), 1)


def as_batch(windows: Sequence[Window]) -> torch.Tensor:
    return torch.from_numpy(np.stack([window.pixels for window in windows]))
