"""Train the shipped detectors, and check `face` on FDDB scenes that it has not seen."""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.detection import FACES, HEADER, compare, dlib_faces, ours, scenes_in
from benchmarks.timing import duration, hoglbp, print_table
from hoglbp_torch import Detector, read_config, read_image


def run(data: Path) -> None:
    rows = []
    for name, folder in ("pedestrian", "pedestrians"), ("face", "faces"), ("face-classic", "faces"):
        out = Path(tempfile.gettempdir(), "hoglbp-benchmark", name)  # kept, to be shipped
        shutil.rmtree(out, ignore_errors=True)
        done = hoglbp("train", "--config", name, "--data", data / folder, "--out", out)
        figures = json.loads((out / "metrics.json").read_text())
        size = (out / "model.safetensors").stat().st_size / 1e6
        cost = duration(done.seconds), f"{done.gigabytes:.1f} GB", f"{size:.2f} MB"
        scores = f"{figures['average_precision']:.3f}", f"{figures['log_average_miss_rate']:.1%}"
        rows.append([f"`{name}`", *cost, *scores])
    header = ["Config", "Training and testing", "Memory", "Model", "Average precision", "Miss rate"]
    print_table("Training the detectors", header, rows)

    scenes = scenes_in(data / "faces", "train")
    known, unseen = scenes[: len(scenes) * 4 // 5], scenes[len(scenes) * 4 // 5 :]
    crops, empty = (
        [*map(read_image, sorted(data.glob(f"faces/train/{name}/*")))]
        for name in ("positives", "negatives")
    )
    model = Detector(read_config("face")).fit(
        [scene.image for scene in known] + empty,
        [scene.boxes for scene in known] + [[]] * len(empty),
        crops=crops,
    )
    rivals = {"`face`, trained without them": ours(model), "dlib": dlib_faces}
    print_table(
        f"The last fifth of FDDB, {len(unseen)} scenes", HEADER, compare(rivals, unseen, FACES)
    )
