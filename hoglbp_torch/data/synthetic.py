"""A small synthetic data set of drawn figures and backgrounds, for a first run without data."""

import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

_WIDTH, _HEIGHT = 96, 160


def write_sample(root: Path, train: int = 40, test: int = 10) -> None:
    """Draw `train` and `test` crops of each class into `root/{train,test}/{figure,no-figure}/`."""
    rng = random.Random(0)
    for part, count in ("train", train), ("test", test):
        for label in "figure", "no-figure":
            (root / part / label).mkdir(parents=True)
            for number in range(1, count + 1):
                crop = draw_background(rng, _WIDTH, _HEIGHT)
                if label == "figure":
                    x, top = rng.uniform(42, 54), rng.uniform(14, 24)
                    draw_figure(rng, crop, x, top, height=rng.uniform(112, 128))
                crop = crop.filter(ImageFilter.GaussianBlur(0.7))
                crop.save(root / part / label / f"{number}.png", compress_level=1)


def draw_background(rng: random.Random, width: int, height: int) -> Image.Image:
    """A light background, cluttered with shapes."""
    picture = Image.new("RGB", (width, height), _colour(rng, 130, 230))
    pen = ImageDraw.Draw(picture)
    shapes: list[Callable] = [pen.rectangle, pen.ellipse, pen.line]
    for _ in range(width * height // 1500):
        x, y = rng.uniform(-20, width), rng.uniform(-20, height)
        box = x, y, x + rng.uniform(6, 60), y + rng.uniform(6, 60)
        draw_shape = rng.choice(shapes)
        draw_shape(box, fill=_colour(rng, 80, 240), width=3)
    return picture


def draw_figure(
    rng: random.Random, picture: Image.Image, x: float, top: float, height: float
) -> None:
    """Draw a dark standing figure, centred on `x`."""
    pen = ImageDraw.Draw(picture)
    head = height / 8  # the unit of its proportions
    shirt, trousers = _colour(rng, 0, 110), _colour(rng, 0, 90)
    shoulders, hips = top + 1.4 * head, top + 4.2 * head
    for side in -head, head:
        foot, hand = x + side * rng.uniform(0.4, 1.2), x + side * rng.uniform(1.2, 1.7)
        pen.line((x + side * 0.4, hips, foot, top + height), trousers, round(0.7 * head))
        pen.line((x + side * 0.9, shoulders + 2, hand, hips), shirt, round(0.45 * head))
    pen.rounded_rectangle((x - 0.9 * head, shoulders, x + 0.9 * head, hips + 2), head / 3, shirt)
    pen.ellipse((x - 0.55 * head, top, x + 0.55 * head, shoulders), _colour(rng, 50, 130))


def _colour(rng: random.Random, low: int, high: int) -> tuple[int, int, int]:
    return rng.randint(low, high), rng.randint(low, high), rng.randint(low, high)
