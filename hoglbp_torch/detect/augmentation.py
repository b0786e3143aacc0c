"""Random changes to whole training scenes.

The templates search whole scenes for their own mistakes, so `varied_scene` changes a whole scene.
Blurring their windows instead is as accurate but slower, since a shrunk scene is quick to search.
The network learns from small windows, and changes those.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from hoglbp_torch.core import boxes as box
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.detect.detector_config import AugmentSettings
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.resize import resize

_FLIPPED_SHARES = {1: 0.3, 2: 0.5}  # of the empty scenes, along the rows' and the columns' axes
_COLLAGES, _PATCHES_A_SIDE, _PATCH_SIDE = 40, 8, 48


def varied_scene(
    scene: Scene, settings: AugmentSettings, smallest: float, rng: Generator
) -> tuple[Tensor, Scene]:
    """A random variation of a scene's image, and the scene with its boxes moved to suit."""
    image = scene.read()
    if scene.objects and rng.random() < settings.shrink:
        # Distant objects are blurred once they are enlarged to fill a window.
        zoom = smallest * rng.uniform(0.9, 1.6) / box.sizes(scene.boxes)[:, 1].min()
        height, width = (max(round(side * min(zoom, 1)), 1) for side in scene.size)
        scale = np.tile([width / scene.size[1], height / scene.size[0]], 2)
        moved = [each._replace(box=(scale * each.box).tolist()) for each in scene.annotations]
        scene = replace(scene, size=(height, width), annotations=moved)
        image = resize(image, scene.size)
    if settings.mirror and not scene.objects and not len(scene.ignored):
        # Background stays background whichever way up it is, and looks new to a template.
        image = image.flip(
            [axis for axis, share in _FLIPPED_SHARES.items() if rng.random() < share]
        )
    if rng.random() < 0.1:  # so that templates which see colour do not depend on it
        image = as_grey(image[None])[0]
    if rng.random() < settings.posterise:  # a few flat tones, as in harsh light or a print
        quantiles = rng.uniform(0.1, 0.8, rng.integers(1, 4))
        edges = np.quantile(image.numpy()[:, ::3, ::3], quantiles)
        tones = (np.arange(256)[:, None] > edges).mean(axis=1) * 200 + 30
        image = torch.from_numpy(tones.astype(np.uint8)[image.numpy()])
    if rng.random() < settings.noise:  # as from a small sensor in dim light
        grain = rng.standard_normal(image.shape[1:], np.float32) * rng.uniform(2, 12)
        pixels = image.numpy() * np.float32(rng.uniform(0.6, 1.1)) + grain
        image = torch.from_numpy(pixels.clip(0, 255).astype(np.uint8))
    return image, scene


def with_background(scenes: list[Scene], seed: int) -> list[Scene]:
    """If all the scenes are crops, add collages of their quarters, each turned at random."""
    if not all(scene.is_crop for scene in scenes):
        return scenes
    rng = np.random.default_rng(seed)

    def patch() -> Tensor:
        image = resize(scenes[int(rng.integers(len(scenes)))].read(), (2 * _PATCH_SIDE,) * 2)
        top, left = rng.integers(2, size=2) * _PATCH_SIDE
        quarter = image[:, top : top + _PATCH_SIDE, left : left + _PATCH_SIDE].expand(3, -1, -1)
        return quarter.rot90(int(rng.integers(4)), (1, 2))

    def collage() -> Scene:
        side = range(_PATCHES_A_SIDE)
        image = torch.cat([torch.cat([patch() for _ in side], dim=2) for _ in side], dim=1)
        size = image.shape[1], image.shape[2]
        return Scene(partial(as_image, image), size, classes=scenes[0].classes)

    return scenes + [collage() for _ in range(_COLLAGES)]
