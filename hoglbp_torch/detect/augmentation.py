"""Random changes to training images.

The network learns from small windows, so `WindowAugmenter` changes a whole batch of those at once.
The templates search whole scenes for their own mistakes, so `varied_scene` changes a whole scene.
Blurring their windows instead is as accurate but slower, since a shrunk scene is quick to search.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.devices import upload
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.detect.detector_config import AugmentSettings
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.features.resize import resize

_GRAIN_OFFSETS = 2**20  # the places in the supply of noise at which a batch may start
_FLIPPED_SHARES = {1: 0.3, 2: 0.5}  # of the empty scenes, along the rows' and the columns' axes
_STRIP_HEIGHT = 2  # so few rows that one affine map is exact enough for them
_COLLAGES, _PATCHES_A_SIDE, _PATCH_SIDE = 40, 8, 48


class WindowAugmenter:
    """Changes the sharpness, tones, colour, light and grain of windows, on their device.

    Its random numbers come from the CPU, so that a seed means the same on any device.
    """

    def __init__(
        self, settings: AugmentSettings, side: int, seed: int, device: torch.device
    ) -> None:
        self.settings, self.device = settings, device
        self.generator = torch.Generator().manual_seed(seed)
        # Fresh noise for every pixel would cost more than the network, so windows share a supply.
        supply = _GRAIN_OFFSETS + 64 * side * side  # no batch has as many as 64 windows
        self.grain = torch.randn(supply, generator=self.generator).to(device)

    def __call__(self, windows: Tensor) -> Tensor:
        """Takes and gives N x C x H x W uint8. The windows must be in random order already."""
        pixels = windows.float()
        self._blur(pixels)
        for index in self._some(self.settings.posterise, len(pixels)).tolist():
            pixels[index] = self._posterised(pixels[index])
        if pixels.shape[1] == 3 and self.settings.recolour:
            self._mix_channels(pixels)
        pixels = self._relit(pixels)
        self._add_grain(pixels)
        return pixels.clamp_(0, 255).to(torch.uint8)

    def _blur(self, pixels: Tensor) -> None:
        """Shrink and enlarge the first few windows, so that they look distant."""
        if count := self._how_many(self.settings.shrink, len(pixels)):
            side = round(pixels.shape[2] * float(self._uniform(0.35, 0.9)))
            small = functional.interpolate(pixels[:count], side, mode="bilinear", antialias=True)
            pixels[:count] = functional.interpolate(small, pixels.shape[2:], mode="bilinear")

    def _posterised(self, pixels: Tensor) -> Tensor:
        """A window as a few flat tones, as in a print, or as dark lines, as in a drawing.

        Each pixel is compared with its surroundings, since one threshold would wipe objects out.
        """
        is_drawing = self._uniform(0, 1) < 0.4
        reach = 2 if is_drawing else 6
        around = functional.avg_pool2d(pixels, 2 * reach + 1, 1, reach, count_include_pad=False)
        if is_drawing:
            return 230 - 200 * ((around - pixels - self._uniform(1, 5)) / 6).clamp(0, 1)
        return 130 + 100 * ((pixels - around) / self._uniform(6, 20) + 0.6).round().clamp(-1, 1)

    def _mix_channels(self, pixels: Tensor) -> None:
        rows = self._some(self.settings.recolour, len(pixels))
        mixing = upload(self._uniform(0, 4, len(rows), 3, 3).softmax(dim=2), self.device)
        rows = upload(rows, self.device)
        pixels[rows] = (mixing @ pixels[rows].flatten(2)).view(-1, *pixels.shape[1:])

    def _relit(self, pixels: Tensor) -> Tensor:
        """Bend the mid-tones, then change the contrast, the brightness and each channel's gain."""
        count, channels = pixels.shape[:2]
        bend = self._uniform(-0.55, 0.55, count, 1, 1, 1)
        contrast = self._uniform(-0.5, 0.25, count, 1, 1, 1).exp()
        gain = self._uniform(-0.08, 0.08, count, channels, 1, 1).exp()
        shift = (128 * (1 - contrast) + self._uniform(-30, 30, count, 1, 1, 1)) * gain
        # Together these make one quadratic of each pixel's value.
        terms = torch.stack([shift, (1 + bend) * contrast * gain, bend * contrast * gain / -255])
        constant, linear, square = upload(terms, self.device)
        return torch.addcmul(constant, pixels, torch.addcmul(linear, pixels, square))

    def _add_grain(self, pixels: Tensor) -> None:
        """Add noise to the last few windows."""
        if count := self._how_many(self.settings.noise, len(pixels)):
            height, width = pixels.shape[2:]
            start = int(torch.randint(_GRAIN_OFFSETS, (), generator=self.generator))
            grain = self.grain[start : start + count * height * width].view(count, 1, height, width)
            strengths = self._uniform(0.5, 2.3, count, 1, 1, 1).exp()
            pixels[-count:].addcmul_(grain, upload(strengths, self.device))

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(low, high, generator=self.generator)

    def _how_many(self, share: float, count: int) -> int:
        """A share of a count, rounded at random."""
        return min(int(share * count + self._uniform(0, 1)), count)

    def _some(self, share: float, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator)[: self._how_many(share, count)]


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


def tapered_strips(
    window_map: NDArray, height: int, width: int, taper: float
) -> tuple[NDArray, NDArray]:
    """The maps and places with which `Mipmap.mosaic` paints a window as if seen from above.

    Measured from the window's middle, the point (x, y) moves to (x, y) / (1 + taper * y).
    """
    if not taper:
        return window_map[None], np.array([[0, 0, height, width]])
    tops = np.arange(0, height, _STRIP_HEIGHT)
    places = np.array([[top, 0, min(_STRIP_HEIGHT, height - top), width] for top in tops.tolist()])

    # These maps take a point of each strip to the plain window.
    below_middle = tops - height / 2
    shrink = 1 / (1 - taper * below_middle)
    to_plain = np.tile(np.eye(3), (len(tops), 1, 1))
    to_plain[:, 0, 0], to_plain[:, 0, 2] = shrink, width / 2 * (1 - shrink)
    to_plain[:, 1, 1], to_plain[:, 1, 2] = shrink**2, height / 2 + below_middle * shrink
    return window_map @ to_plain, places


def tapered_boxes(boxes: NDArray, taper: float) -> NDArray:
    """Where `tapered_strips` moves boxes that are measured from the window's middle."""
    if not taper:
        return boxes
    top, bottom = boxes[:, 1], boxes[:, 3]
    rows = np.column_stack([(top + bottom) / 2, top, (top + bottom) / 2, bottom])
    return boxes / (1 + taper * rows).clip(min=0.2)
