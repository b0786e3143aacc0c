"""Train the network by autograd on batches of windows, and then choose its thresholds."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core.devices import upload, without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.detect.augmentation import WindowAugmenter
from hoglbp_torch.detect.detector_config import NetworkSettings, ScoringSettings
from hoglbp_torch.detect.matching import match_in_scenes, propose_in_scenes
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.network.grid_perceptron import GridPerceptron
from hoglbp_torch.detect.network.loss import losses, targets_of
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.windows import View, WindowCutter
from hoglbp_torch.detect.proposals import Proposals
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.muon import Muon
from hoglbp_torch.pictures import drawing
from hoglbp_torch.task.ranking import FALSE_ALARM

_PIXELS_A_STEP = 200_000  # so that a step takes as long whatever the windows' size
_BOX_LOSS_WEIGHT = 2
_WARM_UP_STEPS = 30
_DECAY_SHARE = 0.7  # of the steps, over which the learning rate falls to nothing
_STEPS_A_REPORT = 25
_WINDOWS_A_HARD_ONE = 25  # at most one window in so many is remembered as a hard negative
_HARD_SCORE = 0.2  # the least score of a false alarm that is worth remembering
_PICTURES, _SCENES_A_PICTURE, _CARD_SIDE = 4, 4, 480  # the pictures of how training goes

_THRESHOLDS = np.arange(0.1, 0.75, 0.01)
_USUAL = 0.42  # suits new photos, where the training scenes leave the choice open
_REACHES = (0.4, 0.3, 0.2, 0.15, 0.1, 0.05)  # how far a threshold's logit may move in each round
_LOOSE_MATCH = ScoringSettings(iou=0.3)  # only counts matter here, so a box need not be exact
_MOST_PIXELS = 100_000_000  # in the scenes on which thresholds are chosen


def train_network(
    method: Method, features: nn.Module, network: GridPerceptron, scales: Scales, job: TrainingJob
) -> None:
    """Train the `network` of a `method`, in place."""
    config, device = job.config, job.device
    steps = _step_count(config.network, sum(len(scene.objects) for scene in job.scenes))
    cutter = WindowCutter(job, scales, steps)
    augment = WindowAugmenter(config.augment, cutter.side, config.seed, device)
    batch = max(round(_PIXELS_A_STEP / cutter.side**2), 7)

    network.begin_training(torch.Generator().manual_seed(config.seed))
    optimisers = _optimisers(network, config.network.learning_rate)
    recent_losses: list[Tensor] = []  # these stay on the device until the next report
    recent_views: list[View] = []
    for step in range(1, steps + 1):
        windows = cutter.batch(batch)
        targets = targets_of(windows, scales, config.complete_boxes, device)
        pixels = torch.from_numpy(np.stack([window.pixels for window in windows]))
        images = augment(upload(pixels, device))
        with torch.enable_grad(), without_autocast(device):
            loss = losses(network(features(images)), targets, scales)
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
            job.on_picture("training-scenes", _boxes_so_far(method, job), step)

    network.end_training()
    _require_sound(torch.cat([each.flatten() for each in network.parameters()]), config.network)


def _step_count(settings: NetworkSettings, boxes: int) -> int:
    usual = settings.steps
    if usual == "auto":  # 600 steps for twenty boxes, and slowly more from there
        usual = round(np.clip(600 * (boxes / 20) ** 0.4, 500, 3000))
    return max(round(usual * settings.effort), 1)


def _schedule(step: int, steps: int) -> float:
    """The share of the learning rate: a short rise, a plateau, and a long fall to nothing."""
    return min(step / _WARM_UP_STEPS, 1, (1 - (step - 1) / steps) / _DECAY_SHARE)


def _optimisers(network: GridPerceptron, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the convolutions' filters, and Adam for all other weights."""
    filters = [layer.filters for layer in network.layers()]
    others = [each for each in network.parameters() if each.ndim < 4]
    can_fuse = others[0].is_cpu or others[0].is_cuda
    return [
        Muon(filters, rate, weight_decay=0.08),
        torch.optim.AdamW(others, rate / 6, betas=(0.9, 0.99), weight_decay=0, fused=can_fuse),
    ]


def _require_sound(values: Tensor, settings: NetworkSettings) -> None:
    if not (values.abs() < 1e4).all():  # no sound loss or weight is as large
        rate = settings.learning_rate
        raise InputError(f"training diverged: lower network.learning_rate from {rate:g}")


@torch.no_grad()
def _boxes_so_far(method: Method, job: TrainingJob) -> Image.Image:
    """A picture of what the network finds in a few training scenes."""
    annotated = [scene for scene in job.scenes if scene.objects]
    cards = []
    method.eval()
    for scene in annotated[:: len(annotated) // _SCENES_A_PICTURE + 1]:
        image = scene.read()[:, :2000, :2000]  # a part of a huge scene will do
        found = method.propose(image[None].to(job.device), job.config, 0, None)
        found = found.suppressed_on_host(job.config, len(job.classes))
        result = found.as_result(0, threshold=0.4, classes=job.classes)
        zoom = _CARD_SIDE / max(image.shape[1:])
        height, width = (max(round(side * zoom), 1) for side in image.shape[1:])
        cards.append(result.scaled(zoom).draw(resize(image, (height, width))))
    method.train()
    return drawing.sheet(cards, columns=2)


def choose_thresholds(method: Method, scales: Scales, job: TrainingJob) -> NDArray:
    """For each class, the logit at which its boxes give the right counts in the training scenes."""
    whole = [scene for scene in job.scenes if not scene.is_crop]
    np.random.default_rng(job.config.seed).shuffle(whole)
    pixels = np.cumsum([math.prod(scene.size) * max(scales.zoom, 1) ** 2 for scene in whole])
    scenes = whole[: np.searchsorted(pixels, _MOST_PIXELS) + 1]
    proposed = [each.of_image(0, _THRESHOLDS[0]) for each in propose_in_scenes(method, scenes, job)]

    # A threshold also changes which class wins an object, so several classes move in small steps.
    logits = np.full(len(job.classes), _logit(_USUAL))
    reaches = _REACHES if len(logits) > 1 else (math.inf,)
    for reach in reaches:
        best = _best_thresholds(proposed, scenes, logits, job)
        logits += (_logit(best) - logits).clip(-reach, reach)
    return logits


def _best_thresholds(
    proposed: list[Proposals], scenes: list[Scene], logits: NDArray, job: TrainingJob
) -> NDArray:
    """Each class's best threshold, while the classes compete with their logits less `logits`."""

    def shifted(found: Proposals) -> Proposals:
        lowered = found.scores.logit(eps=1e-7) - torch.from_numpy(logits)[found.labels]
        return found._replace(scores=lowered.sigmoid().float())

    competing = map(shifted, proposed)
    scores, labels, matches = match_in_scenes(competing, scenes, job, _LOOSE_MATCH, math.inf)
    true_labels = np.concatenate([scene.labels for scene in scenes])
    best = []
    for label, logit in enumerate(logits):
        is_own = labels == label
        is_above = _logit(scores[is_own, None]) + logit >= _logit(_THRESHOLDS)
        objects = np.count_nonzero(true_labels == label)
        misses = objects - is_above[matches[is_own] >= 0].sum(axis=0)
        alarms = is_above[matches[is_own] == FALSE_ALARM].sum(axis=0)

        mistakes = misses + alarms + 2 * np.abs(misses - alarms)  # a wrong count weighs double
        pull_to_usual = (10 + objects / 4) * np.abs(_THRESHOLDS - _USUAL)
        best.append(_THRESHOLDS[(mistakes + pull_to_usual).argmin()])
    return np.array(best)


def _logit(scores: NDArray | float) -> NDArray:
    scores = np.clip(scores, 1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores))
