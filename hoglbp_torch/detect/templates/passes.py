"""Passes over the training scenes, and the windows that they leave behind."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.progress import Progress, counted
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.detector_config import DetectorConfig
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.detect.templates.photo import Photo
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.resize import resize

A = TypeVar("A")


@dataclass
class Visit:
    """One scene in one pass, with its own random numbers."""

    photo: Photo
    scene: Scene
    rng: Generator
    config: DetectorConfig

    def mirrored(self, count: int) -> NDArray:
        """Which of so many windows to mirror: every other one, or none."""
        return (np.arange(count) + self.rng.integers(2)) % 2 * self.config.augment.mirror

    def tilts(self, count: int) -> NDArray:
        return self.rng.triangular(-1, 0, 1, count) * self.config.augment.rotation

    def is_background(self, boxes: NDArray, overlap: float) -> NDArray:
        """Which boxes are safe negatives: no IoU of `overlap` with an object, and not ignored."""
        truth = self.scene.boxes
        clear = box.iou(boxes, truth).max(axis=1, initial=0) < overlap
        clear &= (box.share_inside(boxes, self.scene.ignored) < 0.3).all(axis=1)
        clear &= (box.iou(boxes, self.scene.ignored) < 0.2).all(axis=1)
        if len(truth) and not self.config.complete_boxes:  # only a part of an object is certain
            clear &= (box.share_inside(boxes, truth) > 0.7).any(axis=1)
        return clear


class Passes:
    """Goes through scenes on several threads. Results depend on the seed, not on the threads."""

    def __init__(
        self,
        config: DetectorConfig,
        photo: Callable[[Tensor], Photo],
        smallest: float,
        progress: Progress,
    ) -> None:
        self.config, self.photo, self.progress = config, photo, progress
        self.smallest = smallest
        self.seeds = np.random.default_rng(config.seed)

    def over(self, scenes: Sequence[Scene], task: str, work: Callable[[Visit], A]) -> Iterator[A]:
        """`work` on a fresh variation of each scene, in random order."""
        seed, order = int(self.seeds.integers(2**32)), self.seeds.permutation(len(scenes))

        @torch.no_grad()
        def visit(index: int) -> A:
            rng = np.random.default_rng([seed, index])
            image, scene = self._vary(scenes[index], rng)
            return work(Visit(self.photo(image), scene, rng, self.config))

        results = read_ahead(visit, order.tolist(), batch=1 + len(scenes) // 400)
        return counted(results, len(scenes), task, self.progress)

    def _vary(self, scene: Scene, rng: Generator) -> tuple[Tensor, Scene]:
        image, augment = scene.read().cpu(), self.config.augment
        if len(scene.boxes) and rng.random() < augment.shrink:
            # Distant objects are blurred once they are enlarged to fill a window.
            zoom = self.smallest * rng.uniform(0.9, 1.6) / box.sizes(scene.boxes)[:, 1].min()
            height, width = (max(round(side * min(zoom, 1)), 1) for side in image.shape[1:])
            scale = [width / image.shape[2], height / image.shape[1]] * 2
            scene = replace(scene, boxes=scene.boxes * scale, ignored=scene.ignored * scale)
            image = resize(image, (height, width))
        if not len(scene.boxes) + len(scene.ignored) and augment.mirror:
            # Background stays background whichever way up it is, and looks new to a template.
            image = image.flip([axis for axis, odds in [(1, 0.3), (2, 0.5)] if rng.random() < odds])
        if rng.random() < 0.1:  # so that a model which has seen colour does not depend on it
            image = as_grey(image[None])[0]
        if rng.random() < augment.posterise:  # a few flat tones, as in harsh light or a print
            edges = np.quantile(
                image.numpy()[:, ::3, ::3], rng.uniform(0.1, 0.8, rng.integers(1, 4))
            )
            tones = (np.arange(256)[:, None] > edges).mean(axis=1) * 200 + 30
            image = torch.from_numpy(tones.astype(np.uint8)[image.numpy()])
        if rng.random() < augment.noise:  # as from a small sensor in dim light, or from print
            grain = rng.standard_normal(image.shape[1:], np.float32) * rng.uniform(2, 12)
            pixels = image.numpy() * np.float32(rng.uniform(0.6, 1.1)) + grain
            image = torch.from_numpy(pixels.clip(0, 255).astype(np.uint8))
        return image, scene


class Store:
    """Training vectors and their targets, in memory that is set aside once."""

    def __init__(self, capacity: int, inputs: int, outputs: int) -> None:
        self._vectors = torch.empty(capacity, inputs)
        self._targets, self.count = torch.empty(capacity, outputs), 0

    @property
    def vectors(self) -> Tensor:
        return self._vectors[: self.count]

    @property
    def targets(self) -> Tensor:
        return self._targets[: self.count]

    @property
    def room(self) -> int:
        return len(self._vectors) - self.count

    def fill(self, batches: Iterator[tuple[Tensor, Tensor]], most: int | None = None) -> None:
        """Take vectors and targets until they run out, `most` are added, or there is no room."""
        end = self.count + min(self.room, self.room if most is None else most)
        for vectors, targets in batches:
            start, self.count = self.count, min(self.count + len(vectors), end)
            self._vectors[start : self.count] = vectors[: self.count - start]
            self._targets[start : self.count] = targets[: self.count - start]
            if self.count == end:
                break

    def keep(self, wanted: Tensor) -> None:
        """Drop the rows for which `wanted` is false, without a second copy of the rest."""
        rows, self.count = wanted.nonzero()[:, 0], 0
        self.fill((self._vectors[some], self._targets[some]) for some in rows.split(1024))
