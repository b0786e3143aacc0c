"""A device beside this machine's CPU: `python -m benchmarks.gpu`."""

import argparse
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import hoglbp_torch as hl
from benchmarks.timing import THREADS, duration, hoglbp, once, print_table, seconds, versus
from hoglbp_torch.core.devices import check_device
from hoglbp_torch.data.images import from_pil, read_image
from hoglbp_torch.data.synthetic import draw_background, draw_figure

CPU = torch.device("cpu")


def drawn(count: int, size: tuple[int, int], tall: int) -> tuple[Tensor, list[list[list[float]]]]:
    """Scenes, of which every other has a figure, and their boxes."""
    rng, (height, width) = random.Random(0), size
    images, boxes = [], []
    for number in range(count):
        picture = draw_background(rng, width, height)
        x, top = width * rng.uniform(0.4, 0.6), rng.uniform(0, height - tall)
        if number % 2:
            draw_figure(rng, picture, x, top, tall)
        images.append(from_pil(picture))
        boxes.append([[x - tall / 5, top, x + tall / 5, top + tall]] * (number % 2))
    return torch.stack(images), boxes


def finished(work: Callable[[], Any], device: torch.device) -> Callable[[], None]:
    def call() -> None:
        work()
        if device != CPU:
            torch.accelerator.synchronize(device)

    return call


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    torch.set_num_threads(count)
    yield
    torch.set_num_threads(THREADS)


def rates(device: torch.device, scale: float) -> Iterator[list[str]]:
    """Images a second. They are on each device already, unless a row says otherwise."""
    crops = drawn(64, (160, 96), 120)[0].repeat(max(round(64 * scale), 1), 1, 1, 1)
    photos = drawn(max(round(64 * scale), 2), (480, 640), 200)[0]
    face, pedestrian = partial(hl.load, "face"), partial(hl.load, "pedestrian")
    jobs: dict[str, tuple[Callable, Tensor]] = {
        f"HOG-LBP of {len(crops):,} crops": (hl.HOGLBP, crops),
        "HOG-LBP of one crop": (hl.HOGLBP, crops[:1]),
        f"FHOG of {len(crops):,} crops": (hl.FHOG, crops),
        f"Dense SIFT of {len(crops[:512])} crops": (hl.DenseSIFT, crops[:512]),
        f"`face`, {len(photos)} photos": (face, photos),
        "The same, from the host": (face, photos),
        "`face`, one photo": (face, photos[:1]),
        f"`pedestrian`, {len(photos)} photos": (pedestrian, photos),
    }
    for name, (make, images) in jobs.items():
        row = [name]
        for place, backend in (device, "auto"), (device, "torch"), (CPU, "auto"):
            batch = images if "host" in name else images.to(place)
            row.append(_rate(make(backend=backend).to(place), batch, place))
        yield row

    if find_spec("kornia"):
        from kornia.feature import DenseSIFTDescriptor

        peer, grey = DenseSIFTDescriptor(spatial_bin_size=6, stride=3), hl.Grey()(crops[:512])
        on_device = _rate(peer.to(device), grey.to(device), device)
        yield ["kornia's dense SIFT", "", on_device, _rate(peer.cpu(), grey, CPU)]


@torch.no_grad()
def _rate(module: Callable, batch: Tensor, device: torch.device) -> str:
    call = finished(lambda: module(batch), device)
    for _ in range(3):  # a detector records its graph in these
        call()
    return f"{len(batch) / seconds(call, budget=0.2):,.0f}"


def training_jobs(data: Path | None, scale: float) -> dict[str, tuple]:
    """Each job's model, config and arguments for `fit`: on real data, or else on drawings."""
    detector = hl.read_config("detector", {"network.effort": scale})
    if data is None:
        crops, boxes = drawn(max(round(2400 * scale), 20), (160, 96), 120)
        labels = [len(own) for own in boxes]
        return {
            "The main job": (hl.Classifier, "human", crops, labels),
            "`auto`": (hl.Classifier, "auto", crops, labels),
            "A detector": (hl.Detector, detector, *drawn(40, (240, 320), 90)),
        }
    people, chess = (hl.read_dataset(data / name).train for name in ("people", "chess"))
    in_memory = [read_image(sample) for sample in people], [sample.label for sample in people]
    return {
        "The main job on `people`, from memory": (hl.Classifier, "human", *in_memory),
        "The same, from files": (hl.Classifier, "human", people),
        "`auto` on `people`, from memory": (hl.Classifier, "auto", *in_memory),
        "A detector on `chess`, from files": (hl.Detector, detector, chess),
    }


def trainings(device: torch.device, data: Path | None, scale: float) -> Iterator[list[str]]:
    for name, (kind, config, *arguments) in training_jobs(data, scale).items():
        times = []
        for place in device, CPU:
            fit = finished(lambda: kind(config).to(place).fit(*arguments), place)  # noqa: B023
            with cpu_threads(min(THREADS, 2)):
                elapsed = once(fit)[0]
                if place != CPU or elapsed < 10:  # the first call also loads code
                    elapsed = min(elapsed, once(fit)[0])
            times.append(elapsed)
        yield [name, *versus(*times)]


def commands(device: torch.device, data: Path) -> Iterator[list[str]]:
    """Whole commands, with start-up. Their kernels must be in the caches already."""
    photos = data / "chess" / "train" / "images"
    main_job = "train", "--feature", "hoglbp", "--hidden", 400, "--data"
    jobs = {
        "`predict face`, one photo": ("predict", "face", min(photos.iterdir())),
        "`predict face`, 20,200 photos": ("predict", "face", *[photos] * 100),
        "The main job on `people`": (*main_job, data / "people"),
        "`train` on `chess`": ("train", "--data", data / "chess"),
    }
    for name, arguments in jobs.items():
        runs = [hoglbp(*arguments, "--device", place) for place in (device, CPU, "auto")]
        yield [name, *(duration(run.seconds) for run in runs)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="auto", help="cuda, mps, or cpu to try the command")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the usual work")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    chosen, folder = check_device(options.device), options.data and options.data.resolve()
    title = torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else str(chosen)
    print(f"{title}, beside {THREADS} CPU threads")
    header = ["Work", "Device", "Device, eager torch", "CPU"]
    print_table("Images a second", header, rates(chosen, options.scale))
    header = ["Model", "Device", "CPU", "Speed-up"]
    print_table("`fit`, with two CPU threads", header, trainings(chosen, folder, options.scale))
    if folder:
        print_table("Commands", ["Command", "Device", "CPU", "`auto`"], commands(chosen, folder))
