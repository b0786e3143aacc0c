"""The pixels of as many training scenes as fit, on the device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core.devices import upload
from hoglbp_torch.data.streams import read_ahead
from hoglbp_torch.detect.method import TrainingJob
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.scene_table import SceneTable
from hoglbp_torch.detect.pyramid import in_colours
from hoglbp_torch.detect.scenes import Scene, SceneGroups
from hoglbp_torch.features.warp import LEVEL_BIAS, halved

_ANNOTATED_BYTES, _CROP_BYTES, _EMPTY_BYTES = 280_000_000, 60_000_000, 100_000_000
_LEAST_PACE, _MOST_PACE = 50_000, 1_500_000  # pixels decoded for a step, to replace older scenes


@dataclass
class _Ring:
    """The part of the cache that one group of scenes fills, over and over."""

    scenes: range
    room: range  # its bytes
    pace: int
    position: int  # the byte at which the next scene is to start
    loaded: int = 0  # how many scenes it has taken so far
    pixels_due: int = 0


class SceneCache:
    """Holds decoded scenes end to end in one tensor, each with its repeated halvings, or levels.

    Annotated scenes, crops and empty scenes each have a share of it. When a group does not fit, its
    oldest scene is replaced by the next on disk, at a pace that loads each about twice in `steps`.
    The tensors change only in place, so a CUDA graph may read them.
    """

    def __init__(self, job: TrainingJob, scales: Scales, steps: int) -> None:
        self.device, self.backend = job.device, job.backend
        self.channels = 3 if job.config.network.colour else 1
        # Large objects are seen shrunk, so no window would show the detail of the first levels.
        self.skipped_levels = max(math.floor(math.log2(0.75 / scales.zoom)), 0)

        rng = np.random.default_rng(job.config.seed)
        self.scenes: list[Scene] = []
        self.rings: list[_Ring] = []
        capacities = _ANNOTATED_BYTES, _CROP_BYTES, _EMPTY_BYTES
        for group, capacity in zip(SceneGroups.of(job.scenes), capacities, strict=True):
            if group:
                self._add_ring([group[i] for i in rng.permutation(len(group))], capacity, steps)
        self.table = SceneTable(self.scenes, self.device)
        level_ranges = np.array([self._level_range(scene) for scene in self.scenes])
        self.level_ranges = self._on_device(level_ranges)
        self.most_levels = int(level_ranges.max()) + 1

        self.pixels = torch.empty(self.rings[-1].room.stop, dtype=torch.uint8, device=self.device)
        # Each scene's first byte, and the bytes from one of its channels to the next.
        self.addresses = np.zeros((len(self.scenes), 2), np.int64)
        self.stops = np.zeros(len(self.scenes), np.int64)  # 0 for a scene that is not held
        for ring in self.rings:
            self._fill(ring)
        self.device_addresses = self._on_device(self.addresses)
        self.device_is_held = self._on_device(self.is_held)
        self.holds_all = bool(self.is_held.all())

    @property
    def is_held(self) -> NDArray:
        return self.stops > 0

    def advance(self, steps: int) -> None:
        """Replace so many training steps' share of the scenes."""
        for ring in self.rings:
            due = self._due(ring, steps)
            for index, levels in zip(due, read_ahead(self._decode, due), strict=True):
                self._store(ring, index, levels)
        self.device_addresses.copy_(self._on_device(self.addresses))
        self.device_is_held.copy_(self._on_device(self.is_held))

    def sources(self, scenes: Tensor, zooms: Tensor) -> tuple[Tensor, Tensor]:
        """The level of each scene that suits a zoom: its source for `blended`, and its own zoom."""
        first, last = self.level_ranges[scenes].unbind(1)
        level = (LEVEL_BIAS - zooms.log2()).long().clamp(first, last)

        numbers = torch.arange(self.most_levels, device=self.device)
        sizes = ((self.table.sizes[scenes, None] - 1) >> numbers[:, None]) + 1  # N x levels x 2
        is_earlier = (numbers >= first[:, None]) & (numbers < level[:, None])
        offset = (sizes[..., 0] * sizes[..., 1] * is_earlier).sum(dim=1)
        width, height = (sizes * (numbers == level[:, None])[..., None]).sum(dim=1).unbind(1)
        start, channel_step = self.device_addresses[scenes].unbind(1)
        return torch.stack([start + offset, channel_step, height, width], dim=1), (-level).exp2()

    def _add_ring(self, group: list[Scene], capacity: int, steps: int) -> None:
        lengths = [self._most_bytes(scene) for scene in group]
        capacity = min(max(capacity, 2 * max(lengths)), sum(lengths))
        pixels = sum(math.prod(scene.size) for scene in group)
        pace = min(max(2 * pixels // steps, _LEAST_PACE), _MOST_PACE)
        start = self.rings[-1].room.stop if self.rings else 0
        scenes = range(len(self.scenes), len(self.scenes) + len(group))
        self.rings.append(_Ring(scenes, range(start, start + capacity), pace, position=start))
        self.scenes += group

    def _on_device(self, array: NDArray) -> Tensor:
        return upload(torch.from_numpy(array), self.device)

    def _level_range(self, scene: Scene) -> tuple[int, int]:
        """The first level that is kept, and the last, which is a single pixel."""
        last = (max(scene.size) - 1).bit_length()
        return (0 if scene.is_crop else min(self.skipped_levels, last)), last

    def _most_bytes(self, scene: Scene) -> int:
        """What a scene takes, unless it turns out to be grey."""
        first, last = self._level_range(scene)
        height, width = scene.size
        scales = (2**level for level in range(first, last + 1))
        return self.channels * sum(math.ceil(height / by) * math.ceil(width / by) for by in scales)

    def _decode(self, index: int) -> Tensor:
        """C x L: a scene's levels, end to end."""
        scene = self.scenes[index]
        first, last = self._level_range(scene)
        levels = [in_colours(scene.read()[None], self.channels == 3, self.backend)]
        for _ in range(last):
            levels.append(halved(levels[-1], backend=self.backend))
        return torch.cat([level[0].flatten(1) for level in levels[first:]], dim=1)

    def _fill(self, ring: _Ring) -> None:
        for index, levels in zip(ring.scenes, read_ahead(self._decode, ring.scenes), strict=True):
            if ring.position + levels.numel() > ring.room.stop:
                break
            self._store(ring, index, levels)

    def _due(self, ring: _Ring, steps: int) -> list[int]:
        """The scenes to load next. They fill half the ring at most, so none replaces another."""
        if self.is_held[ring.scenes.start : ring.scenes.stop].all():
            return []
        due: list[int] = []
        free_bytes = len(ring.room) // 2
        ring.pixels_due = min(ring.pixels_due, 0) + steps * ring.pace
        while ring.pixels_due > 0:
            index = ring.scenes[(ring.loaded + len(due)) % len(ring.scenes)]
            free_bytes -= self._most_bytes(self.scenes[index])
            if free_bytes < 0:
                break
            due.append(index)
            ring.pixels_due -= math.prod(self.scenes[index].size)
        return due

    def _store(self, ring: _Ring, index: int, levels: Tensor) -> None:
        fits = ring.position + levels.numel() <= ring.room.stop
        start = ring.position if fits else ring.room.start
        stop = start + levels.numel()
        is_overwritten = (self.addresses[:, 0] < stop) & (self.stops > start)
        self.stops[is_overwritten] = 0

        self.pixels[start:stop] = upload(levels.flatten(), self.device)
        channel_step = levels.shape[1] if len(levels) > 1 else 0  # grey serves as each channel
        self.addresses[index], self.stops[index] = (start, channel_step), stop
        ring.position = stop
        ring.loaded += 1
