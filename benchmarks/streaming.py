"""Run `features` and `predict` on many files: speed beside OpenCV, and memory as the list grows."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import duration, hoglbp, on_threads, print_table, seconds, versus
from hoglbp_torch.cli import main


def run(data: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        speeds = [_speed(data / folder, scratch) for folder in ("people", "barrels/train/images")]
        header = ["Files", "Ours", "OpenCV", "Speed-up"]
        print_table("From JPEG files to a HOG file", header, speeds)
        print_table("More images", ["Command", "Images", "Time", "Memory"], _memory(data, scratch))


def _speed(folder: Path, scratch: Path) -> list[str]:
    files = sorted(folder.rglob("*.jpg"))
    height, width = (side // 8 * 8 for side in cv2.imread(files[0]).shape[:2])
    block, cell, bins = (16, 16), (8, 8), 9
    hog = cv2.HOGDescriptor((width, height), block, cell, cell, bins)
    command = ["features", str(folder), "--feature", "hog", "--out", str(scratch / "ours.npy")]

    def ours() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            assert main(command) == 0

    def opencv() -> None:
        vectors = on_threads(lambda file: hog.compute(cv2.imread(file)), files)
        np.save(scratch / "opencv.npy", vectors)

    times = versus(seconds(ours, budget=2), seconds(opencv, budget=2))
    return [f"{len(files):,} of {width}x{height}", *times]


def _memory(data: Path, scratch: Path) -> Iterator[list[str]]:
    hoglbp("train", "--config", "human", "--data", data / "course", "--out", scratch / "run")
    commands = {"predict": [scratch / "run"], "features": ["--feature", "lbp", "--out", "a.npy"]}
    crops = sorted(data.glob("people/*/*/*.jpg"))
    for count in 1000, 100_000:
        folder = scratch / str(count)
        folder.mkdir()
        for number, crop in enumerate(islice(cycle(crops), count)):
            (folder / f"{number}.jpg").symlink_to(crop)
        for name, arguments in commands.items():
            done = hoglbp(name, *arguments, folder)
            yield [f"`{name}`", f"{count:,}", duration(done.seconds), f"{done.gigabytes:.2f} GB"]
