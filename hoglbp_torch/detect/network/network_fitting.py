"""Train the network, by autograd on batches of windows."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hoglbp_torch.core.devices import upload, without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.detect.augmentation import WindowAugmenter
from hoglbp_torch.detect.detector_config import NetworkSettings
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.network.grid_perceptron import CellFeatures, GridPerceptron
from hoglbp_torch.detect.network.loss import losses, targets_of
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.windows import View, WindowCutter
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.muon import Muon
from hoglbp_torch.pictures import drawing

_PIXELS_A_STEP = 200_000  # so that a step takes as long whatever the windows' size
_LEAST_BATCH = 7
_BOX_LOSS_WEIGHT = 2
_WEIGHT_DECAY = 0.08
_WARM_UP_STEPS = 30
_DECAY_SHARE = 0.7  # of the steps, over which the learning rate falls to nothing
_STEPS_A_REPORT = 25
_WINDOWS_A_HARD_ONE = 25  # at most one window in so many is remembered as a hard negative
_HARD_SCORE = 0.2  # the least score of a false alarm that is worth remembering
_DIVERGED = 1e4  # no sound loss or weight is as large

# The pictures of how training goes.
_PICTURES, _SCENES_A_PICTURE = 4, 4
_PICTURE_THRESHOLD = 0.4
_MOST_SEARCHED_SIDE, _CARD_SIDE = 2000, 480


def train_network(
    method: Method,
    features: CellFeatures,
    perceptron: GridPerceptron,
    scales: Scales,
    scenes: Sequence[Scene],
    job: TrainingJob,
) -> None:
    """Train the perceptron of a `method`, in place."""
    config, device = job.config, job.device
    steps = _step_count(config.network, sum(len(scene.objects) for scene in scenes))
    cutter = WindowCutter(scenes, scales, config, steps, job.backend)
    augment = WindowAugmenter(config.augment, cutter.side, config.seed, device)
    batch = max(round(_PIXELS_A_STEP / cutter.side**2), _LEAST_BATCH)

    perceptron.begin_training(torch.Generator().manual_seed(config.seed))
    optimisers = _optimisers(perceptron, config.network.learning_rate)
    recent_losses: list[Tensor] = []  # these stay on the device until the next report
    recent_views: list[View] = []
    for step in range(1, steps + 1):
        windows = cutter.batch(batch)
        targets = targets_of(windows, scales, config.complete_boxes, device)
        pixels = torch.from_numpy(np.stack([window.pixels for window in windows]))
        images = augment(upload(pixels, device))
        with torch.enable_grad(), without_autocast(device):
            loss = losses(perceptron(features(images)), targets, scales)
            (loss.score + _BOX_LOSS_WEIGHT * loss.box).backward()
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = optimiser.defaults["lr"] * _schedule(step, steps)
            optimiser.step()
            optimiser.zero_grad()

        recent_losses.append(torch.hstack(loss).detach())
        recent_views += [window.view for window in windows]
        if step % _STEPS_A_REPORT == 0 or step == steps:
            score, box, false_alarms = torch.stack(recent_losses).cpu().split([1, 1, batch], dim=1)
            _require_sound(score + box, config.network)
            figures = {"score_loss": score.mean().item(), "box_loss": box.mean().item()}
            job.progress("Training", step, steps, **figures)
            worst = false_alarms.flatten().topk(len(recent_views) // _WINDOWS_A_HARD_ONE)
            hard = worst.indices[worst.values > _HARD_SCORE].tolist()
            cutter.hard_negatives.extend(recent_views[index] for index in hard)
            recent_losses.clear()
            recent_views.clear()
        if job.on_picture and step * _PICTURES % steps < _PICTURES:  # at even intervals
            job.on_picture("training-scenes", _boxes_so_far(method, scenes, job), step)

    perceptron.end_training()
    _require_sound(torch.cat([each.flatten() for each in perceptron.parameters()]), config.network)


def _step_count(settings: NetworkSettings, boxes: int) -> int:
    usual = settings.steps
    if usual == "auto":  # 600 steps for twenty boxes, and slowly more from there
        usual = round(np.clip(600 * (boxes / 20) ** 0.4, 500, 3000))
    return max(round(usual * settings.effort), 1)


def _schedule(step: int, steps: int) -> float:
    """The share of the learning rate: a short rise, a plateau, and a long fall to nothing."""
    return min(step / _WARM_UP_STEPS, 1, (1 - (step - 1) / steps) / _DECAY_SHARE)


def _optimisers(perceptron: GridPerceptron, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the convolutions' filters, and Adam for all other weights."""
    filters = [layer.filters for layer in perceptron.layers()]
    others = [each for each in perceptron.parameters() if each.ndim < 4]
    can_fuse = others[0].is_cpu or others[0].is_cuda
    return [
        Muon(filters, rate, _WEIGHT_DECAY),
        torch.optim.AdamW(others, rate / 6, betas=(0.9, 0.99), weight_decay=0, fused=can_fuse),
    ]


def _require_sound(values: Tensor, settings: NetworkSettings) -> None:
    if not (values.abs() < _DIVERGED).all():
        raise InputError(
            f"training diverged: lower network.learning_rate from {settings.learning_rate:g}"
        )


@torch.no_grad()
def _boxes_so_far(method: Method, scenes: Sequence[Scene], job: TrainingJob) -> Image.Image:
    """A picture of what the network finds in a few training scenes."""
    annotated = [scene for scene in scenes if scene.objects]
    cards = []
    method.eval()
    for scene in annotated[:: len(annotated) // _SCENES_A_PICTURE + 1]:
        image = scene.read()[:, :_MOST_SEARCHED_SIDE, :_MOST_SEARCHED_SIDE]
        found = method.propose(image[None].to(job.device), job.config, 0, None)
        found = found.suppressed_on_host(job.config, len(job.classes))
        result = found.as_result(0, _PICTURE_THRESHOLD, job.classes)
        zoom = _CARD_SIDE / max(image.shape[1:])
        height, width = (max(round(side * zoom), 1) for side in image.shape[1:])
        cards.append(result.scaled(zoom).draw(resize(image, (height, width))))
    method.train()
    return drawing.sheet(cards, columns=2)
