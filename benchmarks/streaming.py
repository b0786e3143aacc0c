"""`features` and `predict` on many files: speed beside OpenCV, and memory as the list grows."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import duration, hoglbp, on_threads, print_table, seconds, versus
from hoglbp_torch.cli import main


def run(data: Path) -> None:
    print_table(
        "From JPEG files to a HOG file", ["Files", "Ours", "OpenCV", "Speed-up"], _speeds(data)
    )
    print_table("More images", ["Command", "Images", "Time", "Memory"], _memories(data))


def _speeds(data: Path) -> Iterator[list]:
    for folder in data / "people", data / "barrels/train/images":
        files = sorted(folder.rglob("*.jpg"))
        height, width = (side // 8 * 8 for side in cv2.imread(files[0]).shape[:2])
        hog = cv2.HOGDescriptor((width, height), (16, 16), (8, 8), (8, 8), 9)
        with tempfile.TemporaryDirectory() as out:

            def ours(folder: Path = folder) -> None:
                with (
                    contextlib.redirect_stdout(io.StringIO()),
                    contextlib.redirect_stderr(io.StringIO()),
                ):
                    assert not main(
                        ["features", str(folder), "--feature", "hog", "--out", f"{out}/a.npy"]
                    )

            def peer(files: list = files, hog: cv2.HOGDescriptor = hog) -> None:
                np.save(
                    f"{out}/b.npy", on_threads(lambda file: hog.compute(cv2.imread(file)), files)
                )

            yield [
                f"{len(files):,} of {width}x{height}",
                *versus(seconds(ours, 2), seconds(peer, 2)),
            ]


def _memories(data: Path) -> Iterator[list]:
    with tempfile.TemporaryDirectory() as name:
        root, crops = Path(name), sorted(data.glob("people/*/*/*.jpg"))
        hoglbp("train", "--config", "human", "--data", data / "course", "--out", root / "run")
        for count in 1000, 100_000:
            (folder := root / str(count)).mkdir()
            for number, crop in enumerate(islice(cycle(crops), count)):
                (folder / f"{number}.jpg").symlink_to(crop)
            for command in (
                ("predict", root / "run"),
                ("features", "--feature", "lbp", "--out", "a.npy"),
            ):
                done = hoglbp(*command, folder)
                yield [
                    f"`{command[0]}`",
                    f"{count:,}",
                    duration(done.seconds),
                    f"{done.gigabytes:.2f} GB",
                ]
