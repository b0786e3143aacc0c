"""The feature layers against OpenCV and scikit-image."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import torch
from skimage.feature import local_binary_pattern
from torch import Tensor

from benchmarks.timing import duration, on_threads, print_table, seconds, versus
from hoglbp_torch import HOG, HOGLBP, LBP, read_image
from hoglbp_torch.features.resize import resize


def run(data: Path) -> None:
    files = sorted(data.glob("people/train/*/*.jpg"))[::2][:1024]
    crops = torch.stack([read_image(file) for file in files])
    photo = resize(read_image(data / "barrels/train/images/2.2.jpg"), (1080, 1920))[None]
    inputs = {"1 crop": crops[:1], "32 crops": crops[:32], "1,024 crops": crops, "1920x1080": photo}
    print_table("Layers", ["Layer", "Input", "Ours", "Peer", "Speed-up"], _rows(inputs))
    if torch.cuda.is_available():
        rows = ([name, duration(_on_cuda(images.cuda()))] for name, images in inputs.items())
        print_table(f"HOGLBP on {torch.cuda.get_device_name()}", ["Input", "Time"], rows)


def _rows(inputs: dict[str, Tensor]) -> Iterator[list[str]]:
    for name, images in inputs.items():
        height, width = images.shape[2:]
        peer = cv2.HOGDescriptor((width, height), (16, 16), (8, 8), (8, 8), 9)
        arrays = images.permute(0, 2, 3, 1).contiguous().numpy()
        assert peer.compute(arrays[0]).size == HOG()(images[:1]).numel()
        times = seconds(partial(HOG(), images)), seconds(partial(on_threads, peer.compute, arrays))
        yield ["`HOG`, OpenCV", name, *versus(*times)]
    peer = partial(local_binary_pattern, P=8, R=1, method="nri_uniform")
    for name, images in inputs.items():
        greys = [cv2.cvtColor(each.permute(1, 2, 0).numpy(), cv2.COLOR_RGB2GRAY) for each in images]
        times = seconds(partial(LBP(), images)), seconds(partial(on_threads, peer, greys))
        yield ["`LBP`, scikit-image", name, *versus(*times)]


def _on_cuda(images: Tensor) -> float:
    layer = HOGLBP()
    return seconds(lambda: (layer(images), torch.cuda.synchronize()))
