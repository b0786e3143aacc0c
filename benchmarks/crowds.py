"""Simulated videos with true tracks: people from the training photos walk over a background.

The tracker's settings were chosen on the seeds in `TUNING`, and on nothing else.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
from numpy.typing import NDArray

from hoglbp_torch.core import boxes as box

TUNING, HELD_OUT = range(16), range(100, 108)
HEIGHT, WIDTH = 384, 640
_RATES = 5, 7, 10, 15, 25, 4, 8, 12  # frames a second, taken in turn
_SPRITE = 80, 160  # width and height
_MOST_SPRITES = 160


class Shot(NamedTuple):
    image: NDArray  # H x W x 3, RGB
    time: float
    ids: list[int]
    boxes: NDArray  # of everyone whose centre is in the picture, hidden or not


@cache
def _sprites(data: Path) -> list[NDArray]:
    """People who stand apart, cut out by GrabCut, as RGBA from 0 to 1. They are half as wide."""
    folder, sprites = data / "pedestrians/train", []
    cv2.setRNGSeed(0)
    for file in sorted((folder / "annotations").iterdir()):
        root = ElementTree.parse(file)
        boxes = np.array([[float(side.text) for side in each] for each in root.iter("bndbox")])
        is_alone = (box.iou(boxes, boxes) > 0).sum(axis=1) == 1
        for corners in boxes[is_alone & (box.sizes(boxes)[:, 1] > 140)][:1]:
            photo = cv2.imread(folder / "images" / root.findtext("filename"))[..., ::-1]
            height = round(corners[3] - corners[1])
            crop = cv2.getRectSubPix(photo, (height // 2, height), tuple(box.centres(corners)))
            crop = cv2.resize(crop, _SPRITE, interpolation=cv2.INTER_AREA)
            mask = np.full(crop.shape[:2], cv2.GC_PR_BGD, np.uint8)
            mask[:, :6] = mask[:, -6:] = mask[:18, :22] = mask[:18, -22:] = cv2.GC_BGD
            mask[24:156, 22:58] = mask[3:24, 32:48] = cv2.GC_PR_FGD
            mask[10:85, 37:43] = cv2.GC_FGD
            cv2.grabCut(crop, mask, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
            alpha = cv2.GaussianBlur(np.float32(mask % 2), (3, 3), 0)
            if alpha[130:].mean() > 0.15 and 0.25 < alpha.mean() < 0.55:  # legs, and no wall
                sprites.append(np.dstack([np.float32(crop) / 255, alpha]))
        if len(sprites) == _MOST_SPRITES:
            break
    return sprites


class _Walker:
    """Comes in at one side, visits a few places, may pause at each, and leaves."""

    def __init__(self, rng: np.random.Generator, number: int, sprite: NDArray, is_inside: bool):
        self.rng, self.id, self.sprite = rng, number, sprite
        self.feet = self._place() if is_inside else self._door()
        self.goals = [self._place() for _ in range(rng.integers(0, 4))] + [self._door()]
        self.pace = rng.uniform(0.5, 1.0) * (2 if rng.random() < 0.12 else 1)  # heights a second
        self.stature = rng.uniform(0.9, 1.1)
        self.velocity = self._wanted()
        self.pause, self.stride = 0.0, rng.uniform(0, 6)

    def _place(self) -> NDArray:
        return self.rng.uniform([60, 130], [WIDTH - 60, HEIGHT - 10])

    def _door(self) -> NDArray:
        return np.array([self.rng.choice([-50, WIDTH + 50]), self.rng.uniform(130, HEIGHT - 10)])

    @property
    def height(self) -> float:
        return self.stature * (45 + 0.2 * self.feet[1])

    def _wanted(self) -> NDArray:
        way = (self.goals[0] - self.feet) * [1, 2]  # the ground is foreshortened
        return way / (np.hypot(*way) + 1e-6) * [1, 0.5] * self.pace * self.height

    def join(self, friend: "_Walker") -> None:
        offset = self.rng.choice([-1, 1], 2) * self.rng.uniform([12, 4], [35, 16])
        self.feet, self.goals = friend.feet + offset, [goal + offset for goal in friend.goals]
        self.pace, self.velocity = friend.pace, friend.velocity.copy()

    def walk(self, seconds: float) -> None:
        self.pause -= seconds
        wanted = self._wanted() * (self.pause <= 0)
        self.velocity += (wanted - self.velocity) * (1 - np.exp(-seconds / 0.5))
        self.velocity += self.rng.normal(0, 0.06 * self.height * seconds**0.5, 2) * [1, 0.5]
        self.feet = self.feet + self.velocity * seconds
        self.stride += 7 * np.hypot(*self.velocity) / self.height * seconds
        if np.hypot(*(self.goals[0] - self.feet)) < 25:
            self.goals.pop(0)
            self.pause = self.rng.uniform(1, 6) * (self.rng.random() < 0.4)

    def paint(self, canvas: NDArray, light: NDArray) -> None:
        """The legs swing, the body turns with its way, and the light changes with the place."""
        width, height = _SPRITE
        columns, rows = np.meshgrid(np.arange(width, dtype="f4"), np.arange(height, dtype="f4"))
        spread = 1 + 0.45 * np.float32(np.sin(self.stride)) * (rows / height - 0.5).clip(0) * 2
        sprite = cv2.remap(self.sprite, (columns - width / 2) / spread + width / 2, rows, 1)
        heading = self.velocity[0] / (np.hypot(*self.velocity) + 1e-6)
        size = round(self.height * (0.5 - 0.07 * abs(heading))), round(self.height)
        sprite = cv2.resize(sprite[:, :: -1 if heading < 0 else 1], size, interpolation=3)
        x, y = self.feet.clip(0, [WIDTH - 1, HEIGHT - 1]).astype(int)
        sprite[..., :3] *= light[y, x] * np.linspace(1.15, 0.85, size[0])[:, None] ** heading
        left, top = round(self.feet[0] - size[0] / 2), round(self.feet[1] - size[1])
        area = canvas[max(top, 0) : max(top + size[1], 0), max(left, 0) : max(left + size[0], 0)]
        sprite = sprite[max(-top, 0) :, max(-left, 0) :][: len(area), : area.shape[1]]
        area += (sprite[..., :3] - area) * sprite[..., 3:]


def simulate(data: Path, seed: int, frames: int = 300) -> Iterator[Shot]:
    """In a third of the videos most clothes are dark, and so alike."""
    rng = np.random.default_rng(seed)
    rate, crowd = _RATES[seed % len(_RATES)], rng.integers(4, 10)
    sprites = [_sprites(data)[index].copy() for index in rng.permutation(len(_sprites(data)))]
    for sprite in sprites:
        if seed % 3 == 0 and rng.random() < 0.7:
            grey = sprite[24:, :, :3].mean(axis=2, keepdims=True)
            sprite[24:, :, :3] = 0.03 + 0.25 * grey + 0.12 * sprite[24:, :, :3]
    photo = cv2.imread(rng.choice(sorted((data / "pedestrians/train/negatives").iterdir())))
    background = np.float32(cv2.resize(photo[..., ::-1], (WIDTH, HEIGHT))) / 255 * 0.6 + 0.2
    light = cv2.resize(np.float32(rng.uniform(0.75, 1.2, (3, 5))), (WIDTH, HEIGHT))
    posts = rng.uniform([100, 220, 12], [WIDTH - 100, HEIGHT, 80], (2, 3)).astype(int)
    grain = np.float32(rng.normal(0, 0.012, (2 * HEIGHT, WIDTH, 1)))

    walkers: list[_Walker] = []
    last_id = 0
    for number in range(frames):
        while len(walkers) < crowd and (number == 0 or rng.random() < 0.5 / rate):
            last_id += 1
            walker = _Walker(rng, last_id, sprites[last_id], is_inside=number == 0)
            walkers.append(walker)
            if rng.random() < 0.3:
                last_id += 1
                walkers.append(_Walker(rng, last_id, sprites[last_id], is_inside=False))
                walkers[-1].join(walker)
        canvas = background.copy()
        for walker in sorted(walkers, key=lambda each: each.feet[1]):
            walker.paint(canvas, light)
            for x, foot, width in posts:
                if walker.feet[1] < foot:
                    canvas[foot - 150 : foot, x : x + width] = background[-150:, :width] * 0.7
        canvas = cv2.GaussianBlur(canvas, (0, 0), 0.7) + grain[rng.integers(HEIGHT) :][:HEIGHT]
        seen = [walker for walker in walkers if 0 < walker.feet[0] < WIDTH]
        heights = np.array([walker.height for walker in seen])[:, None]
        centres = np.reshape([walker.feet for walker in seen], (-1, 2)) - heights * [0, 0.5]
        image = np.uint8(canvas.clip(0, 1) * 255)
        boxes = box.around(centres, heights * [0.41, 1])
        yield Shot(image, number / rate, [walker.id for walker in seen], boxes)
        for walker in walkers:
            walker.walk(1 / rate)
        walkers = [walker for walker in walkers if walker.goals]
