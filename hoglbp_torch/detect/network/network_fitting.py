"""Train the network, by autograd on batches of windows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.devices import upload, without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.detect.candidates import Candidates
from hoglbp_torch.detect.detections import Detections
from hoglbp_torch.detect.detector_config import DetectorConfig, NetworkSettings
from hoglbp_torch.detect.network.grid_perceptron import GridPerceptron
from hoglbp_torch.detect.network.lighting import Lighting
from hoglbp_torch.detect.network.loss import losses, targets_of
from hoglbp_torch.detect.network.scales import choose_scales
from hoglbp_torch.detect.network.scanner import Scanner
from hoglbp_torch.detect.network.thresholds import calibrate
from hoglbp_torch.detect.network.windows import View, WindowCutter, as_batch
from hoglbp_torch.detect.scenes import Scene, with_background
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.muon import Muon
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.protocol import OnPicture

_PIXELS_A_STEP = 200_000  # so that a step takes as long whatever the windows' size
_STEPS_A_REPORT, _PICTURES = 25, 4
_WEIGHT_DECAY = 0.08


def fit_network(
    config: DetectorConfig,
    scenes: list[Scene],
    classes: list[Any],
    device: torch.device,
    backend: Backend,
    progress: Progress,
    on_picture: OnPicture | None,
) -> Scanner:
    scales = choose_scales(config, scenes)
    scanner = Scanner(config, len(classes), scales, backend).to(device)
    if config.smallest != "auto" and config.smallest < scanner.least_height:
        raise InputError(f"smallest must be at least {math.ceil(scanner.least_height)} pixels")
    steps = _steps(config.network, sum(len(scene.boxes) for scene in scenes))
    scenes = with_background(scenes, config.seed)
    cutter = WindowCutter(scenes, scales, config, steps, backend)
    lighting = Lighting(config.augment, cutter.side, config.seed, device)
    count = max(round(_PIXELS_A_STEP / cutter.side**2), 7)

    scanner.perceptron.begin_training(torch.Generator().manual_seed(config.seed))
    optimisers = _optimisers(scanner.perceptron, config.network.learning_rate)
    recent: list[Tensor] = []
    views: list[View] = []
    for step in range(1, steps + 1):
        windows = cutter.batch(count)
        targets = targets_of(windows, scales, config.complete_boxes, device)
        images = lighting(upload(as_batch(windows), device))
        with torch.enable_grad(), without_autocast(device):
            loss = losses(scanner, scanner.outputs(images), targets)
            (loss.score + 2 * loss.box).backward()
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = optimiser.defaults["lr"] * _rate(step, steps)
            optimiser.step()
            optimiser.zero_grad()

        recent.append(torch.hstack(loss).detach())
        views += [window.view for window in windows]
        if step % _STEPS_A_REPORT == 0 or step == steps:
            table = torch.stack(recent).cpu()
            score, box, false_alarms = table[:, 0], table[:, 1], table[:, 2:]
            _require_sound(score + box, config)
            progress(
                "Training", step, steps, score_loss=score.mean().item(), box_loss=box.mean().item()
            )
            worst = false_alarms.flatten().topk(len(views) // 25)
            cutter.hard.extend(views[index] for index in worst.indices[worst.values > 0.2].tolist())
            recent, views = [], []
        if on_picture and step * _PICTURES % steps < _PICTURES:
            on_picture("training-scenes", _samples(scanner, scenes, classes, config), step)

    scanner.perceptron.end_training()
    _require_sound(torch.cat([each.flatten() for each in scanner.parameters()]), config)
    calibrate(scanner.eval(), scenes, config, progress)
    return scanner


def _steps(settings: NetworkSettings, boxes: int) -> int:
    usual = settings.steps
    if usual == "auto":
        usual = round(np.clip(600 * (boxes / 20) ** 0.4, 500, 3000))
    return max(round(usual * settings.effort), 1)


def _rate(step: int, steps: int) -> float:
    """The share of the learning rate: a short rise, a plateau, and a long fall to nothing."""
    return min(step / 30, 1, (1 - (step - 1) / steps) / 0.7)


def _optimisers(perceptron: GridPerceptron, rate: float) -> list[torch.optim.Optimizer]:
    filters = [layer.filters for layer in perceptron.layers()]
    rest = [each for each in perceptron.parameters() if each.ndim < 4]
    is_fused = rest[0].is_cpu or rest[0].is_cuda
    return [
        Muon(filters, rate, _WEIGHT_DECAY),
        torch.optim.AdamW(rest, rate / 6, betas=(0.9, 0.99), weight_decay=0, fused=is_fused),
    ]


def _require_sound(values: Tensor, config: DetectorConfig) -> None:
    if not (values.abs() < 1e4).all():
        rate = config.network.learning_rate
        raise InputError(f"training diverged: lower network.learning_rate from {rate:g}")


@torch.no_grad()
def _samples(
    scanner: Scanner, scenes: Sequence[Scene], classes: list[Any], config: DetectorConfig
) -> Image.Image:
    """What the network finds so far in a few training scenes."""
    marked = [scene for scene in scenes if len(scene.boxes)]
    device, cards = scanner.perceptron.bias.device, []
    scanner.eval()
    for scene in marked[:: len(marked) // 4 + 1]:
        image = scene.read()[:, :2000, :2000]
        found = Candidates.of(scanner.propose(image[None].to(device), config))
        result = Detections(
            zip(found._fields, map(torch.from_numpy, found.suppressed(config)), strict=True)
        )
        result.classes, zoom = classes, 480 / max(image.shape[1:])
        height, width = (max(round(side * zoom), 1) for side in image.shape[1:])
        cards.append(result.above(0.4).scaled(zoom).draw(resize(image, (height, width))))
    scanner.train()
    return drawing.sheet(cards, columns=2)
