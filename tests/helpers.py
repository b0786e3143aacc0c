"""Generated inputs that several tests use."""

import numpy as np
import pytest
import torch
from PIL import Image

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def noise(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).integers(0, 256, shape, np.uint8))


def hard_images(height, width):
    """Images that provoke rounding, wrap-around and division by zero, by name."""
    dice = np.random.default_rng(height * width)
    colours = dice.integers(0, 256, (400_000, 3))
    ties = colours[colours @ [299, 587, 114] % 1000 == 500]
    ys, xs = np.mgrid[:height, :width]
    images = {
        "random": dice.integers(0, 256, (3, height, width)),
        "grey": dice.integers(0, 256, (1, height, width)),
        "flat": np.full((3, height, width), 77),
        "saturated": 255 * dice.integers(0, 2, (3, height, width)),
        "grey ties": dice.choice(ties, (height, width)).transpose(2, 0, 1),
        "faint": dice.integers(100, 103, (1, height, width)),  # equal neighbours, halves
        "diagonal": ((xs + ys) // 4)[None] % 256,
        "other diagonal": ((xs - ys) // 4)[None] % 256,
        "stripes": (ys // 3 % 2 * 200)[None],  # exactly 90°, the edge between two bins
    }
    return {name: torch.from_numpy(image.astype(np.uint8)) for name, image in images.items()}


def write_images(folder, count=3, seed=0, size=(160, 96), upright=True, suffix=".png"):
    """Noisy stripes, upright or level: two classes that any learner can tell apart."""
    folder.mkdir(parents=True, exist_ok=True)
    dice = np.random.default_rng([seed, upright])
    for number in range(1, count + 1):
        stripes = np.mgrid[: size[0], : size[1]][int(upright)] // 5 % 2 * 150
        pixels = (stripes + dice.integers(0, 60, size)).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}{suffix}")
    return folder
