"""Every public layer and command, small and large, cold and warm, on inputs not tuned to."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import skimage.data
import torch

import hoglbp_torch
from benchmarks.timing import duration, hoglbp, print_table, seconds
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.features.resize import resize

_LAYERS = (
    "Grey",
    "Sobel",
    "HOG",
    "LBP",
    "HOGLBP",
    "FHOG",
    "PooledLBP",
    "Steerable",
    "DenseSIFT",
    "RotationInvariantLBP",
    "ColourHistogram",
    "Thumbnail",
    "Lab",
    "YCbCr",
)


def run(data: Path) -> None:
    photo = as_image(skimage.data.astronaut())
    small, large = resize(photo, (75, 101)), photo.repeat(1, 4, 5)
    inputs = small[None], small.repeat(500, 1, 1, 1), large[None]
    header = ["Layer", "One 101x75", "500 of them", "2560x2048", "500, with gradients"]
    print_table("Every layer", header, _layers(inputs))
    with tempfile.TemporaryDirectory() as name:
        for stem, image in ("small", photo), ("middle", photo.repeat(1, 3, 4)), ("large", large):
            to_pil(image).save(f"{name}/{stem}.jpg")
        print_table("Every command", ["Command", "Cold", "Warm"], _commands(Path(name), data))


def _layers(inputs: tuple[torch.Tensor, ...]) -> Iterator[list]:
    floats = (inputs[1] / 255).requires_grad_()
    for name in _LAYERS:
        layer = getattr(hoglbp_torch, name)()
        times = [duration(seconds(partial(layer, images), 0.2)) for images in inputs]
        learns = layer(floats[:1]).requires_grad
        backward = (
            seconds(lambda layer=layer: layer(floats).sum().backward(), 0) if learns else None
        )
        yield [f"`{name}`", *times, duration(backward) if backward else "-"]


def _commands(root: Path, data: Path) -> Iterator[list]:
    """A cold run has no compiled kernels on disk, as after installation."""
    hoglbp("train", "--out", root / "run")
    commands = {
        "`--help`": ["--help"],
        "`train`, synthetic sample": ["train"],
        "`train`, `building`": ["train", "--config", "building", "--data", data / "buildings"],
        "`evaluate`": ["evaluate", root / "run"],
        "`predict`, classifier": ["predict", root / "run", root / "small.jpg"],
        "`predict face`, 512x512": ["predict", "face", root / "small.jpg"],
        "`predict face`, 2048x1536": ["predict", "face", root / "middle.jpg"],
        "`predict face`, 2560x2048": ["predict", "face", root / "large.jpg"],
        "`predict pedestrian`, 2560x2048": ["predict", "pedestrian", root / "large.jpg"],
        "`features`, 512x512": ["features", root / "small.jpg", "--out", "a.npy"],
        "`features`, 2560x2048, as text": ["features", root / "large.jpg", "--out", "a.txt"],
    }
    for number, (name, command) in enumerate(commands.items()):
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(root / f"kernels-{number}")):
            cold, warm = hoglbp(*command), hoglbp(*command, repeats=3)
            yield [name, duration(cold.seconds), duration(warm.seconds)]
