"""The parts of the network's training: the cache, windows, targets, loss and optimiser."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hoglbp_torch import Detector, read_config
from hoglbp_torch.core import boxes as box
from hoglbp_torch.core.graphs import Replay
from hoglbp_torch.core.progress import silent
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.detect.method import TrainingJob
from hoglbp_torch.detect.network import scene_cache
from hoglbp_torch.detect.network.draws import Draws
from hoglbp_torch.detect.network.grid_perceptron import Layer
from hoglbp_torch.detect.network.loss import overlaps
from hoglbp_torch.detect.network.network_fitting import Rounds
from hoglbp_torch.detect.network.painting import blended
from hoglbp_torch.detect.network.photometry import relit
from hoglbp_torch.detect.network.scales import Scales
from hoglbp_torch.detect.network.scene_table import IGNORED, PADDING
from hoglbp_torch.detect.network.schedule import Schedule
from hoglbp_torch.detect.network.size_prior import SizePrior
from hoglbp_torch.detect.network.targets import targets_of
from hoglbp_torch.detect.network.views import HardNegatives, Views
from hoglbp_torch.detect.network.windows import Windows
from hoglbp_torch.detect.scenes import Scene
from hoglbp_torch.learners.muon import Muon
from tests.helpers import needs_cuda, noise, shape_scene
from tests.stand_in import DEVICE, counted

SCALES = Scales(low=24, smallest=24, tallness=1)
CLASSES = ["red", "green"]
USUAL_CHANGES = {"augment.mirror": True, "augment.rotation": 10, "augment.turn": False}
EVERY_CHANGE = {"augment.turn": True} | {
    f"augment.{name}": 0.5 for name in ("posterise", "perspective", "recolour")
}


def squares(corners, labels, size=(150, 200), side=30, ignored=(), is_crop=False):
    """A dark scene with a square of its class's colour at each corner."""
    image = torch.full((3, *size), 40, dtype=torch.uint8)
    annotations = [Annotation("", region, ignore=True) for region in ignored]
    for (x, y), label in zip(corners, labels, strict=True):
        image[label, y : y + side, x : x + side] = 255
        annotations.append(Annotation(CLASSES[label], [x, y, x + side, y + side]))
    return Scene(lambda: image, size, annotations, CLASSES, is_crop)


MIXED = [
    squares([(20, 30), (120, 90)], [0, 1], ignored=[[150, 10, 190, 40]]),
    squares([(100, 150)], [1], (400, 300), side=130),
    squares([(3, 3)], [0], (36, 36), is_crop=True),
    squares([], []),
]


def rounds_of(scenes, settings=None, device="cpu", steps=10):
    config = read_config("detector", USUAL_CHANGES | (settings or {}))
    job = TrainingJob(
        config, scenes, CLASSES, (0, 0), {}, torch.device(device), "auto", silent, None
    )
    return Rounds(job, SCALES, steps)


def cut(rounds):
    """A round's views and windows, before their light is changed."""
    draws = Draws(rounds.draw())
    views = rounds.chooser.for_windows(draws, rounds.steps * rounds.batch)
    return views, rounds.cutter(views, draws)


def test_boxes_follow_the_pixels_through_every_warp_and_paste(monkeypatch):
    monkeypatch.setattr("hoglbp_torch.detect.network.windows._OCCLUDED_SHARE", 0.001)
    settings = {"augment.rotation": 0, "augment.stretch": 0.5, "augment.perspective": 0.7}
    _, windows = cut(rounds_of(MIXED, settings))
    assert (windows.labels[:, 3:] >= 0).sum() > 20  # these are pasted

    centres = torch.arange(windows.pixels.shape[2]) + 0.5
    x1, y1, x2, y2 = windows.boxes[..., None, None].unbind(2)
    margins = (centres - x1).minimum(x2 - centres)
    margins = margins.minimum((centres[:, None] - y1).minimum(y2 - centres[:, None]))
    for label in 0, 1:
        is_own = (windows.labels == label)[..., None, None]
        is_boxed, is_lit = ((margins > 0) & is_own).any(dim=1), windows.pixels[:, label] > 147
        assert (is_boxed & is_lit).sum() > 0.9 * (is_boxed | is_lit).sum()


def test_a_turned_box_stays_on_its_object():
    scenes = [squares([(60, 40)], [0])]
    _, windows = cut(rounds_of(scenes, {"augment.rotation": 180, "augment.paste": 0}, steps=3))
    boxes = windows.boxes[:, 0]
    is_whole = (boxes > 12).all(dim=1) & (boxes < windows.pixels.shape[2] - 12).all(dim=1)
    is_whole &= windows.labels[:, 0] == 0  # or a close frame has cut it off
    is_red = (windows.pixels[:, 0] > 147) & (windows.pixels[:, 1] == 40)
    centroids = torch.stack([each.nonzero().float().mean(0).flip(0) + 0.5 for each in is_red])
    errors = (centroids - box.centres(boxes))[is_whole].norm(dim=1)
    assert len(errors) > 8
    assert errors.median() < 0.3


def test_rare_classes_are_favoured_and_ignored_regions_are_never_chosen():
    corners = [(x, 10) for x in range(0, 160, 16)]
    rounds = rounds_of([squares(corners, [1] + [0] * 9, side=15, ignored=[[0, 99, 50, 140]])])
    chosen = rounds.cache.table.labels[rounds.chooser.objects.sample(Draws(rounds.draw()), 5000)]
    assert chosen.min() == 0
    assert chosen.float().mean() == pytest.approx(1 / (1 + 9**0.3), abs=0.02)


def test_scenes_that_do_not_fit_in_memory_replace_each_other(monkeypatch):
    monkeypatch.setattr(scene_cache, "_ANNOTATED_BYTES", 400_000)
    scenes = []
    for shade in range(1, 13):  # of several sizes, and some of them grey
        image = torch.full((1 if shade % 3 == 0 else 3, 100 + 5 * shade, 200), shade).byte()
        objects = [Annotation("red", [50, 50, 80, 80])]
        scenes.append(Scene(image.clone, tuple(image.shape[1:]), objects, CLASSES))
    rounds, seen = rounds_of(scenes, {"augment.paste": 0}, steps=2), set()
    assert len(rounds.cache.pixels) == 400_000
    for _ in range(12):
        views, windows = cut(rounds)
        shades = [rounds.cache.scenes[index].read()[0, 0, 0].item() for index in views.scenes]
        is_own = windows.pixels == torch.tensor(shades).view(-1, 1, 1, 1)
        assert is_own.all(dim=1).flatten(1).any(dim=1).all()
        seen.update(shades)
        targets = targets_of(windows, SCALES, complete_boxes=True)
        rounds.advance(views, targets, torch.ones(len(shades)))  # these outlive their scenes
    assert len(seen) == 12


def test_a_scene_of_thousands_of_boxes_makes_small_rounds_that_lose_no_object():
    corners = [(x, y) for x in range(0, 1400, 20) for y in range(0, 1400, 20)]
    scene = squares(corners, [0] * len(corners), (1400, 1400), side=16)
    rounds = rounds_of([scene], {"augment.paste": 0}, steps=1000)
    views, windows = cut(rounds)
    assert len(views.zooms) * len(corners) <= 1_000_000
    assert windows.labels.shape[1] == 128

    is_taught = (SCALES.strengths(windows.boxes) > 0).any(dim=1)
    is_shown = box.areas(windows.boxes.clamp(0, windows.pixels.shape[2])) > 0
    assert is_taught.sum() > 100
    assert is_shown[is_taught].any(dim=1).all()
    assert not is_shown[is_taught].all(dim=1).any()  # there was room for more


def test_the_worst_false_alarms_are_remembered_and_the_oldest_forgotten():
    hard, draws = HardNegatives(torch.device("cpu")), Draws(noise(9000) / 256)
    assert not hard.sample(draws, 50)[1].any()
    views = Views(torch.arange(2000), torch.zeros(2000, 2), torch.ones(2000))
    scores = torch.zeros(2000).index_put_((torch.tensor([5, 7, 9]),), torch.tensor([0.9, 0.1, 0.3]))
    hard.remember(views, scores)
    hard.remember(views, torch.zeros(2000))
    chosen, is_real = hard.sample(draws, 50)
    assert is_real.all()
    assert set(chosen.scenes.tolist()) == {5, 9}
    hard.remember(views, torch.linspace(0, 1, 2000))
    assert set(hard.sample(draws, 1000)[0].scenes.tolist()) == set(range(2000 - 64, 2000))


@pytest.mark.parametrize("complete_boxes", [True, False])
def test_targets_of_known_boxes(complete_boxes):
    learnt, cut_off, tiny = [8, 8, 40, 40], [86, 8, 118, 40], [8, 80, 14, 86]
    boxes = torch.tensor([[learnt, cut_off, tiny, [60, 60, 92, 92], [0, 0, 0, 0]]]).float()
    labels = torch.tensor([[1, 0, 0, IGNORED, PADDING]])
    windows = Windows(noise(1, 3, 96, 96), boxes, labels, has_objects=torch.tensor([True]))
    targets = targets_of(windows, SCALES, complete_boxes)

    is_positive = targets.strengths[0] > 0
    assert is_positive.nonzero().tolist() == [[2, 2], [2, 3], [3, 2], [3, 3]]
    assert targets.labels[0, is_positive].tolist() == [1] * 4
    assert targets.boxes[0, is_positive].tolist() == [learnt] * 4
    assert_close(targets.box_weights[0], 0.5 * is_positive)
    wanted = torch.full((12, 12), 1 if complete_boxes else 0.15).float()
    wanted[:6, :6] = wanted[:6, 10:] = wanted[10, 1] = 1  # no other object can be there
    wanted[1:5, 10:] = wanted[7:12, 7:12] = 0
    assert_close(targets.score_weights[0], wanted)


def test_some_windows_end_close_to_their_object():
    scenes = [squares([(300, 300)], [0], (630, 630))]
    _, windows = cut(rounds_of(scenes, {"augment.paste": 0, "augment.rotation": 0}))
    photo_areas = (windows.pixels > 0).any(dim=1).sum(dim=(1, 2))
    is_filled = (windows.labels[:, 0] == 0) & (box.areas(windows.boxes[:, 0]) > photo_areas / 2)
    assert 0.02 < is_filled.float().mean() < 0.1


@pytest.mark.parametrize(
    ("settings", "box_loss", "steps"),
    [
        ({}, 0.2, 600),
        ({}, 0.29 * 2 ** (1 / 3), 1200),
        ({"network.effort": 2}, 0.9, 4800),
        ({"network.effort": 0.5}, 0.9, 300),
        ({"network.steps": 700}, 0.9, 700),
    ],
)
def test_hard_objects_get_a_longer_training_without_a_jump_in_its_rate(settings, box_loss, steps):
    schedule, rates = Schedule(read_config("detector", settings).network, boxes=20), []
    while len(rates) < schedule.steps:
        rates.append(schedule.rate(len(rates) + 1))
        if len(rates) % 25 == 0:
            schedule.note(len(rates), box_loss)
    assert len(rates) == steps
    assert (np.diff(rates[30:]) <= 0).all()
    assert max(rates) == 0.03 > 100 * rates[-1] > 0


def test_a_box_loses_only_where_its_size_suits_another_class_better():
    scenes = [squares([(0, 0)], [0], side=10), squares([(0, 0)], [1], side=100)]
    boxes = torch.tensor([[[0.0, 0, side, side] for side in (10, 10, 100, 100, 5000, 5000)]])
    penalties = SizePrior.of(scenes).penalties(boxes, torch.tensor([[0, 1] * 3]))
    assert penalties.flatten().tolist() == pytest.approx([0, 2.4, 2.4, 0, 0, 0])


def test_overlaps_of_known_boxes():
    same, inside, across, apart = [0, 0, 4, 4], [1, 1, 3, 3], [2, 2, 6, 6], [6, 0, 8, 8]
    iou, generalised = overlaps(
        torch.tensor([same, inside, across, apart]), torch.tensor([same] * 4)
    )
    assert iou.tolist() == pytest.approx([1, 1 / 4, 1 / 7, 0])
    assert generalised.tolist() == pytest.approx([1, 1 / 4, 1 / 7 - 8 / 36, -1 / 2])


def test_muon_takes_the_published_steps():
    shapes = (3, 3, 8, 16), (1, 1, 6, 8), (5,)
    weights = [torch.nn.Parameter(noise(*shape) / 255) for shape in shapes]
    wanted = [torch.nn.Parameter(each.detach().clone()) for each in weights]
    muon, momenta = Muon(weights[:2], weights[2:], weight_decay=0.1), [0, 0]
    adam = torch.optim.Adam(wanted[2:], 0.06 / 6, betas=(0.9, 0.99))
    for seed in range(3):
        for weight, twin in zip(weights, wanted, strict=True):
            twin.grad = noise(*weight.shape, seed=seed + 1) / 255 - 0.4
            weight.grad = twin.grad.clone()
        muon.step(torch.tensor(0.06))
        adam.step()
        for index, twin in enumerate(wanted[:2]):
            momenta[index] = 0.9 * momenta[index] + 0.1 * twin.grad
            x = (0.9 * momenta[index] + 0.1 * twin.grad).flatten(0, 2)
            x = x / x.norm()
            for _ in range(4):
                x = 3.4445 * x - 4.775 * x @ x.T @ x + 2.0315 * x @ x.T @ x @ x.T @ x
            twin.data = twin.data * (1 - 0.06 * 0.1) - 0.06 * x.view_as(twin)
    assert_close(weights, wanted, rtol=0, atol=1e-4)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_kernels_agree_with_their_definitions(channels):
    rng = np.random.default_rng(channels)

    def uniform(low, high, *shape):
        return torch.from_numpy(rng.uniform(low, high, shape)).float()

    windows, sizes = noise(40, channels, 32, 32), rng.integers(1, 30, (40, 2))
    sources = np.column_stack([rng.integers(0, 99, 40), rng.choice([0, 900], 40), sizes])
    maps = uniform(-1, 1, 40, 3, 3) * torch.tensor([[1, 1, 20], [1, 1, 20], [0.01, 0.01, 0]])
    maps[:, 2, 2] = 1
    places = uniform(-8, 20, 40, 4) + torch.tensor([0, 0, 20, 20])
    painting = noise(3000), torch.from_numpy(sources), maps, places, uniform(0.5, 6, 40)
    curves = uniform(-1, 1, 40, channels, 3) * torch.tensor([99, 2, 0.005])
    mixing = uniform(-1, 1, 40, channels, channels).relu()
    lighting = mixing, curves, uniform(-1, 1, 1100), torch.arange(40), uniform(0, 9, 40)
    for primitive, arguments in (blended, painting), (relit, lighting):
        found = primitive(windows, *arguments)
        assert (found != windows).float().mean() > 0.1
        assert_close(found, primitive(windows, *arguments, backend="torch"), rtol=0, atol=1)


@pytest.mark.parametrize(("side", "dilation"), [(14, 1), (7, 2), (9, 2), (1, 1)])
def test_a_wide_layer_trains_by_its_kernel_as_by_its_definition(side, dilation):
    maps = (noise(3, side, side, 48) / 255).requires_grad_()
    results = []
    for backend in "auto", "torch":
        layer = Layer(48, 40, 3, backend, dilation=dilation)
        layer.begin_training(torch.Generator().manual_seed(0))
        outputs = layer._sums(maps)
        errors = noise(*outputs.shape, seed=1) / 255 - 0.5
        results.append([outputs, *torch.autograd.grad(outputs, [maps, layer.filters], errors)])
    assert not torch.equal(results[0][0], results[1][0])  # or the kernel did not run
    assert_close(*results, rtol=0, atol=5e-4)


def assert_same_round(found, wanted):
    (views, images, targets), (wanted_views, wanted_images, wanted_targets) = found, wanted
    assert_close(views, wanted_views, rtol=1e-4, atol=1e-2, check_device=False)
    assert (images.cpu().float() - wanted_images).abs().mean() < 0.2
    for own, other in zip(targets[2:], wanted_targets[2:], strict=True):
        assert (own.cpu() - other).abs().mean() < 1e-3


def test_a_round_on_a_device_is_the_same_and_never_waits_or_uploads():
    settings = EVERY_CHANGE | {"complete_boxes": False, "augment.paste": 1}
    rounds = counted(lambda: rounds_of(MIXED, settings, DEVICE, steps=1))[0]
    supply = counted(rounds.draw)[0]
    found, counts = counted(lambda: rounds.make(supply))
    assert (counts.waits, counts.uploads, counts.doubles) == ({}, [], set())
    on_cpu = rounds_of(MIXED, settings, steps=1)
    views, images, targets = found
    found = Views(*(each.host for each in views)), images.host, [each.host for each in targets]
    assert_same_round(found, on_cpu.make(on_cpu.draw()))


@needs_cuda
def test_replayed_rounds_are_the_cpus_as_scenes_and_hard_negatives_change(monkeypatch):
    monkeypatch.setattr(scene_cache, "_ANNOTATED_BYTES", 400_000)
    scenes = [squares([(10 * number, 50)], [number % 2]) for number in range(9)] + MIXED[2:]
    on_cuda, on_cpu = (rounds_of(scenes, EVERY_CHANGE, device) for device in ("cuda", "cpu"))
    make = Replay(on_cuda.make)
    for _ in range(4):
        found, wanted = make(on_cuda.draw()), on_cpu.make(on_cpu.draw())
        assert_same_round(found, wanted)
        false_alarms = torch.linspace(0, 1, len(found[1]))
        on_cuda.advance(found[0], found[2], false_alarms.cuda())
        on_cpu.advance(wanted[0], wanted[2], false_alarms)


@needs_cuda
def test_replayed_steps_lower_the_loss_as_the_cpus_do():
    images, boxes = zip(*(shape_scene(seed, ["ring", "ring"]) for seed in range(6)), strict=True)

    def box_losses(device):
        reports = []
        model = Detector(read_config("detector", {"network.steps": 110})).to(device)
        model.fit(images, boxes, progress=lambda *_, **figures: reports.append(figures))
        return [figures["box_loss"] for figures in reports if figures]

    found = box_losses("cuda")
    assert found[-1] < found[0] / 2
    assert found == pytest.approx(box_losses("cpu"), rel=0.15)
