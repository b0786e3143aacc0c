"""Where training windows are cut: around objects, anywhere, and where the network was wrong."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.detect.network.draws import Categorical, Draws
from hoglbp_torch.detect.network.scales import Scales, size_of
from hoglbp_torch.detect.network.scene_cache import SceneCache

_HARD_SHARE = 0.15  # of the windows, which are cut where the network saw what is not there
_BACKGROUND_SHARE = 0.15  # of the windows, which are cut anywhere
_ENLARGED_SHARE = 0.15  # of the background, which is made to look like a blurred photo
_CROP_SHARE = 0.7  # of the pasted objects, if there are both crops and scenes
_RARITY_POWER = 0.7  # at 1, all classes would be chosen equally often
_MOST_ZOOM = 1.3  # of a view, over that of the pyramid's first level
_BEYOND_RANGE = 1.1  # objects are shown this much smaller and larger than the network's range
_OVERHANG = 12  # the pixels of a window that may lie outside its scene

_HARD_NEGATIVES = 64  # so many are remembered
_WINDOWS_A_HARD_ONE = 25  # at most one window in so many becomes one
_HARD_SCORE = 0.2  # the least score of a false alarm that is worth remembering


class Views(NamedTuple):
    scenes: Tensor  # N: their numbers in the cache
    centres: Tensor  # N x 2, in the scenes' pixels
    zooms: Tensor  # N

    def at(self, rows: Tensor) -> "Views":
        return Views(self.scenes[rows], self.centres[rows], self.zooms[rows])

    def where(self, is_kept: Tensor, others: "Views") -> "Views":
        return Views(
            self.scenes.where(is_kept, others.scenes),
            self.centres.where(is_kept[:, None], others.centres),
            self.zooms.where(is_kept, others.zooms),
        )


class HardNegatives:
    """The views that gave the latest false alarms, newest first."""

    def __init__(self, device: torch.device) -> None:
        self.is_real = torch.zeros(_HARD_NEGATIVES, dtype=torch.bool, device=device)
        zooms = torch.ones(_HARD_NEGATIVES, dtype=torch.float32, device=device)
        self.views = Views(self.is_real.long(), zooms.new_zeros(_HARD_NEGATIVES, 2), zooms)

    def remember(self, views: Views, false_alarms: Tensor) -> None:
        """Keep the worst of some views. `false_alarms` has the highest wrong score in each."""
        scores, worst = false_alarms.topk(max(len(false_alarms) // _WINDOWS_A_HARD_ONE, 1))
        is_real = torch.cat([scores > _HARD_SCORE, self.is_real])
        kept = is_real.byte().argsort(descending=True, stable=True)[:_HARD_NEGATIVES]
        self.is_real.copy_(is_real[kept])
        for old, new in zip(self.views, views.at(worst), strict=True):
            old.copy_(torch.cat([new, old])[kept])

    def sample(self, draws: Draws, count: int) -> tuple[Views, Tensor]:
        """Some of the views at slightly other zooms, and whether each is real."""
        rows = draws.below(self.is_real.sum(), count)
        views = self.views.at(rows)
        zooms = views.zooms * draws.uniform(0.85, 1.15, count)
        return views._replace(zooms=zooms), self.is_real[rows]


class ViewChooser:
    """Chooses random views of the scenes that the cache holds. Rare classes are favoured."""

    def __init__(self, cache: SceneCache, scales: Scales, side: int) -> None:
        self.cache, self.table = cache, cache.table
        self.scales, self.side = scales, side
        self.hard_negatives = HardNegatives(cache.device)

        self.is_crop = np.array([scene.is_crop for scene in cache.scenes])
        self.is_empty = np.array([not scene.objects for scene in cache.scenes])
        self.is_annotated = ~self.is_crop & ~self.is_empty
        labels = self.table.host_labels
        class_weights = np.bincount(labels[labels >= 0]).clip(1) ** -_RARITY_POWER
        self.box_weights = np.where(labels >= 0, class_weights[labels.clip(0)], 0)

        self.objects = Categorical(len(labels), cache.device)
        self.pasted_objects = Categorical(len(labels), cache.device)
        self.whole_scenes = Categorical(len(cache.scenes), cache.device)
        self.empty_scenes = Categorical(len(cache.scenes), cache.device)
        self.follow_cache()

    def follow_cache(self) -> None:
        """Weigh the choices anew, after the cache has replaced scenes."""
        is_held, owners = self.cache.is_held, self.table.host_owners
        in_scenes = _normalised(self.box_weights * (is_held & self.is_annotated)[owners])
        in_crops = _normalised(self.box_weights * (is_held & self.is_crop)[owners])
        self.objects.weigh(in_scenes)
        self.pasted_objects.weigh(_CROP_SHARE * in_crops + (1 - _CROP_SHARE) * in_scenes)

        # A group's share follows the number of its scenes, however many of them are held.
        annotated = _normalised(is_held & self.is_annotated) * self.is_annotated.sum()
        empty = _normalised(is_held & self.is_empty) * self.is_empty.sum()
        self.whole_scenes.weigh(annotated + empty)
        self.empty_scenes.weigh(empty)

    def for_windows(self, draws: Draws, count: int) -> Views:
        chance = draws.shares(count)
        views = self.anywhere(self.whole_scenes, draws, count)
        if self.is_annotated.any():
            is_background = chance < _HARD_SHARE + _BACKGROUND_SHARE
            views = views.where(is_background, self._around_objects(draws, count))
        hard, is_real = self.hard_negatives.sample(draws, count)
        is_hard = (chance < _HARD_SHARE) & is_real & self.cache.device_is_held[hard.scenes]
        return hard.where(is_hard, views)

    def anywhere(self, among: Categorical, draws: Draws, count: int) -> Views:
        """Views at any level of the pyramid."""
        scenes = among.sample(draws, count)
        sizes = self.table.sizes[scenes].float()
        most = _MOST_ZOOM * self.scales.zoom
        least = (self.scales.last / sizes.amax(dim=1)).clamp(max=most)
        depths = draws.shares(count) ** 1.5  # large levels have more places
        zooms = most * (least / most) ** depths
        enlarged = most * draws.uniform(1, 4, count)
        zooms = enlarged.where(draws.chance(_ENLARGED_SHARE, count), zooms)
        return self._in_frame(Views(scenes, draws.shares(count, 2) * sizes, zooms))

    def on_objects(self, among: Categorical, draws: Draws, count: int) -> tuple[Views, Tensor]:
        """Views with an object in the middle, and its width and height in the view's pixels.

        The object has any size in the network's range, or a little outside it. A small one is not
        enlarged much further than a search would, since that would teach that blurs are objects.
        """
        rows = among.sample(draws, count)
        boxes = self.table.boxes[rows]
        sizes, scales = size_of(boxes), self.scales
        least = scales.low / _BEYOND_RANGE
        most = (sizes * _MOST_ZOOM * scales.zoom).clamp(scales.last, scales.high) * _BEYOND_RANGE
        zooms = least * (most / least) ** draws.shares(count) / sizes
        views = Views(self.table.owners[rows], box.centres(boxes), zooms)
        return views, box.sizes(boxes) * zooms[:, None]

    def _around_objects(self, draws: Draws, count: int) -> Views:
        """Views with an object anywhere in them, perhaps cut by the edge."""
        views, sides = self.on_objects(self.objects, draws, count)
        reach = (self.side / 2 - 0.3 * sides).clamp(min=0) / views.zooms[:, None]
        centres = views.centres + draws.uniform(-1, 1, count, 2) * reach
        return self._in_frame(views._replace(centres=centres))

    def _in_frame(self, views: Views) -> Views:
        """Move views so that little of their windows lies outside the scenes."""
        near = (self.side / 2 - _OVERHANG) / views.zooms[:, None]
        far = self.table.sizes[views.scenes] - near
        return views._replace(centres=views.centres.clamp(near.minimum(far), near.maximum(far)))


def _normalised(weights: NDArray) -> NDArray:
    return weights / (weights.sum() or 1)
