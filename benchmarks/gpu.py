"""A device beside this machine's CPU, on generated data: `python -m benchmarks.gpu`."""

import argparse
import random
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

import hoglbp_torch as hl
from benchmarks.timing import THREADS, duration, once, print_table, seconds
from hoglbp_torch.core.devices import check_device
from hoglbp_torch.data.images import from_pil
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


def rates(device: torch.device, scale: float) -> Iterator[list[str]]:
    """Images a second. They are on each device already, but for the last row's."""
    crops = drawn(64, (160, 96), 120)[0].repeat(max(round(64 * scale), 1), 1, 1, 1)
    photos = drawn(max(round(64 * scale), 2), (480, 640), 200)[0]
    jobs = {
        "HOG-LBP of 160x96 crops": (lambda backend: hl.HOGLBP(backend=backend), crops),
        "Dense SIFT of those": (lambda backend: hl.DenseSIFT(backend=backend), crops[:512]),
        "`face` on 640x480": (lambda backend: hl.load("face", backend=backend), photos),
        "`face`, from the host": (lambda backend: hl.load("face", backend=backend), photos),
    }
    for name, (make, images) in jobs.items():
        row = [name]
        for place, backend in (device, "torch"), (CPU, "auto"), (CPU, "torch"):
            module = make(backend).to(place)
            batch = images if "host" in name else images.to(place)
            row.append(_rate(module, batch, place))
        yield row

    if find_spec("kornia"):
        from kornia.feature import DenseSIFTDescriptor

        peer, grey = DenseSIFTDescriptor(spatial_bin_size=6, stride=3), hl.Grey()(crops[:512])
        on_device = _rate(peer.to(device), grey.to(device), device)
        yield ["kornia's dense SIFT", on_device, "", _rate(peer.cpu(), grey, CPU)]


@torch.no_grad()
def _rate(module: Callable, batch: Tensor, device: torch.device) -> str:
    return f"{len(batch) / seconds(finished(lambda: module(batch), device)):,.0f}"


def trainings(device: torch.device, scale: float) -> Iterator[list[str]]:
    crops, marks = drawn(max(round(2400 * scale), 20), (160, 96), 120)
    scenes, boxes = drawn(40, (240, 320), 90)
    short = hl.read_config("detector", {"network.effort": scale})
    jobs = {
        "The main job": (hl.Classifier, "human", crops, [*map(len, marks)]),
        "`auto`": (hl.Classifier, "auto", crops, [*map(len, marks)]),
        "A detector": (hl.Detector, short, scenes, boxes),
    }
    for name, (kind, config, *data) in jobs.items():
        times = []
        for place in device, CPU:
            fit = finished(lambda: kind(config).to(place).fit(*data), place)  # noqa: B023
            times.append(min(once(fit)[0] for _ in range(2)))
        yield [name, *map(duration, times), f"{times[1] / times[0]:.1f}x"]


def profile(device: torch.device) -> str:
    """Where `face` spends its time, which says what is worth fusing."""
    model, photos = hl.load("face", device, "torch"), drawn(16, (480, 640), 200)[0].to(device)
    model(photos)
    with torch.profiler.profile() as recorded:
        finished(lambda: model(photos), device)()
    order = "self_cpu_time_total" if device == CPU else "self_device_time_total"
    return recorded.key_averages().table(sort_by=order, row_limit=15)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="auto", help="cuda, mps, or cpu to try the command")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the usual work")
    options = parser.parse_args()
    chosen = check_device(options.device)
    title = torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else str(chosen)
    print(f"{title}, beside {THREADS} CPU threads")
    header = ["Work", "Device", "CPU, kernels", "CPU, eager torch"]
    print_table("Images a second", header, rates(chosen, options.scale))
    print_table("`fit`", ["Model", "Device", "CPU", "Speed-up"], trainings(chosen, options.scale))
    print(f"\n```text\n{profile(chosen)}```")
