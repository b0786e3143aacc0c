"""Generated parts, good and faulty."""

import numpy as np
import torch
from PIL import Image, ImageDraw

from hoglbp_torch.data.images import from_pil, to_pil

SIZE = 96, 128
SPOT = 72, 38, 84, 50  # where `spotted` marks a part


def photographed(picture, seed):
    grain = np.random.default_rng(seed).normal(0, 2, SIZE)
    return (from_pil(picture) + torch.from_numpy(grain)).round().clamp(0, 255).byte()


def plate(seed, shift=(0, 0), holes=(36, 60, 92)):
    """A plate with a row of holes, which a fixture holds to within a pixel."""
    x, y = np.random.default_rng(seed).integers(-1, 2, 2) + shift
    picture = Image.new("RGB", SIZE[::-1], (40, 45, 50))
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((16 + x, 14 + y, 112 + x, 82 + y), 10, (190, 170, 110))
    for left in holes:
        pen.ellipse((left + x - 6, 60 + y, left + x + 6, 72 + y), (40, 45, 50))
    return photographed(picture, seed)


def cloth(seed):
    """A weave, of which each photo shows another piece."""
    y, x = np.mgrid[: SIZE[0], : SIZE[1]] + np.random.default_rng(seed).uniform(0, 99, (2, 1, 1))
    rng = np.random.default_rng([seed, 1])
    weave = 130 + 25 * np.sin(x * 0.9) + 25 * np.sin(y * 0.7) + rng.normal(0, 8, SIZE)
    return photographed(Image.fromarray(weave.astype(np.uint8)), seed)


def washer(seed):
    """A ring that lies anywhere on a belt."""
    x, y = np.random.default_rng(seed).integers(0, [88, 56])
    picture = Image.new("RGB", SIZE[::-1], (110, 120, 110))
    ImageDraw.Draw(picture).ellipse((x, y, x + 40, y + 40), outline=(200, 200, 210), width=12)
    return photographed(picture, seed)


def spotted(image):
    x1, y1, x2, y2 = SPOT
    image = image.clone()
    image[:, y1:y2, x1:x2] //= 4
    return image


def write_parts(root, good=24):
    """Plates in MVTec's layout. Four good ones and three with a spot are for testing."""
    mask = torch.zeros(1, *SIZE, dtype=torch.uint8)
    mask[:, SPOT[1] : SPOT[3], SPOT[0] : SPOT[2]] = 255
    files = {f"train/good/{seed}.png": plate(seed) for seed in range(good)}
    files |= {f"test/good/{number}.png": plate(100 + number) for number in range(4)}
    files |= {f"test/spot/{number}.png": spotted(plate(200 + number)) for number in range(3)}
    files |= {f"ground_truth/spot/{number}_mask.png": mask for number in range(3)}
    for name, image in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        to_pil(image).save(root / name, compress_level=1)
    return root
