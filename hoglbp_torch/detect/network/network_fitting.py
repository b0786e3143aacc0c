"""Train the network by autograd on batches of windows.

Training goes in rounds of a few steps. A round's windows and targets are all made at once, which
spreads the cost of calling each operator. On CUDA, both that and a step are replayed as graphs.
"""

import torch
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.core.devices import upload, without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.graphs import Replay
from hoglbp_torch.detect.detector_config import NetworkSettings
from hoglbp_torch.detect.method import Method, TrainingJob
from hoglbp_torch.detect.network.draws import Draws
from hoglbp_torch.detect.network.grid_perceptron import GridPerceptron
from hoglbp_torch.detect.network.loss import losses
from hoglbp_torch.detect.network.photometry import WindowAugmenter
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.scene_cache import SceneCache
from hoglbp_torch.detect.network.schedule import Schedule
from hoglbp_torch.detect.network.targets import Targets, targets_of
from hoglbp_torch.detect.network.views import ViewChooser, Views
from hoglbp_torch.detect.network.windows import WindowCutter, window_side
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.muon import Muon
from hoglbp_torch.pictures import drawing

_PIXELS_A_STEP = 200_000  # so that a step takes as long whatever the windows' size
_STEPS_A_ROUND = 25
_BOXES_A_ROUND = 1_000_000  # in the windows' scenes; crowded scenes make rounds shorter
_DRAWS_A_WINDOW = 176  # more random numbers than any settings need

_BATCHES_TO_RESUME = 4  # on which the normalisation is measured, to go on from earlier weights
_BOX_LOSS_WEIGHT = 2
_WEIGHT_DECAY = 0.08
_PICTURES, _SCENES_A_PICTURE, _CARD_SIDE = 4, 4, 480  # the pictures of how training goes


class Rounds:
    """Makes the windows and targets for `steps` steps at a time, each of `batch` windows."""

    def __init__(self, job: TrainingJob, scales: Scales, all_steps: int) -> None:
        self.job, self.scales = job, scales
        self.generator = torch.Generator().manual_seed(job.config.seed)
        side = window_side(job, scales)
        self.cache = SceneCache(job, scales, all_steps)
        self.chooser = ViewChooser(self.cache, scales, side)
        self.cutter = WindowCutter(job, self.chooser)
        self.augmenter = WindowAugmenter(job, side, self.generator)

        self.batch = max(round(_PIXELS_A_STEP / side**2), 7)
        affordable = max(_BOXES_A_ROUND // (self.batch * self.cache.table.most_boxes), 1)
        self.steps = min(_STEPS_A_ROUND, affordable, all_steps)

    def draw(self) -> Tensor:
        """A round's random numbers."""
        count = self.steps * self.batch * _DRAWS_A_WINDOW
        supply = torch.rand(count, generator=self.generator, dtype=torch.float32)
        return upload(supply, self.job.device)

    def make(self, supply: Tensor) -> tuple[Views, Tensor, Targets]:
        draws = Draws(supply)
        views = self.chooser.for_windows(draws, self.steps * self.batch)
        windows = self.cutter(views, draws)
        targets = targets_of(windows, self.scales, self.job.config.complete_boxes)
        return views, self.augmenter(windows.pixels, draws), targets

    def advance(self, views: Views, targets: Targets, false_alarms: Tensor) -> None:
        """After a round, keep its hard negatives and replace some scenes."""
        # In a window with objects, a false alarm is too often a true object that has no box.
        has_objects = targets.strengths.flatten(1).any(dim=1)
        self.chooser.hard_negatives.remember(views, false_alarms.masked_fill(has_objects, 0))
        if not self.cache.holds_all:
            self.cache.advance(self.steps)
            self.chooser.follow_cache()


def train_network(
    method: Method, features: nn.Module, network: GridPerceptron, scales: Scales, job: TrainingJob
) -> None:
    """Train the `network` of a `method`, in place."""
    settings, device = job.config.network, job.device
    boxes = sum(len(scene.objects) for scene in job.scenes)
    schedule = Schedule(settings, boxes, goes_on=job.start is not None)
    rounds = Rounds(job, scales, schedule.steps)
    if job.start:
        with without_autocast(device):
            _, images, _ = rounds.make(rounds.draw())
            network.resume_training(features(images[: _BATCHES_TO_RESUME * rounds.batch]))
    else:
        network.begin_training(rounds.generator)
    class_sets = rounds.cache.table.class_sets
    optimiser = Muon(*network.learnt_weights(), _WEIGHT_DECAY)

    def learn(rate: Tensor, images: Tensor, *targets: Tensor) -> Tensor:
        """One step. Gives its two losses, and then each window's worst false alarm."""
        with torch.enable_grad():
            loss = losses(network(features(images)), Targets(*targets), class_sets, scales)
            loss.score.add(loss.box, alpha=_BOX_LOSS_WEIGHT).backward()
        optimiser.step(rate)
        return torch.hstack([each.detach() for each in loss])

    make_round, take_step = Replay(rounds.make), Replay(learn, eager_calls=2)
    done = 0
    while done < schedule.steps:
        steps = schedule.steps
        last = min(done + rounds.steps, steps)
        rates = [schedule.rate(step) for step in range(done + 1, last + 1)]
        device_rates = upload(torch.tensor(rates, dtype=torch.float32), device)
        with without_autocast(device):
            views, images, targets = make_round(rounds.draw())
            batches = [each.split(rounds.batch) for each in (images, *targets)]
            arguments = zip(device_rates, *batches, strict=False)  # the last round may be short
            results = torch.stack([take_step(*each).clone() for each in arguments])
        if last < steps:
            rounds.advance(views, targets, results[:, 2:].flatten())

        both_losses = results[:, :2].cpu()  # the only wait for the device
        _require_sound(both_losses, settings)
        score_loss, box_loss = both_losses.mean(dim=0).tolist()
        job.progress("Training", last, steps, score_loss=score_loss, box_loss=box_loss)
        if job.on_picture and last * _PICTURES // steps > done * _PICTURES // steps:
            job.on_picture("training-scenes", _boxes_so_far(method, job), last)
        schedule.note(last, box_loss)
        done = last

    network.end_training()
    _require_sound(torch.cat([each.flatten() for each in network.parameters()]), settings)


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
        found = found.suppressed_on_host(job.config, job.rivals)
        [result] = found.as_results(threshold=0.4, classes=job.classes)
        zoom = _CARD_SIDE / max(image.shape[1:])
        height, width = (max(round(side * zoom), 1) for side in image.shape[1:])
        cards.append(result.scaled(zoom).draw(resize(image, (height, width))))
    method.train()
    return drawing.sheet(cards, columns=2)
