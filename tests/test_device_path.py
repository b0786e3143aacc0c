"""Work on a device stays there, without float64 and without waiting for the host in a loop."""

import pytest
import torch
from torch.testing import assert_close

import hoglbp_torch as hl
from hoglbp_torch.core.devices import check_device
from hoglbp_torch.detect.proposals import UNDECIDED, greedy_suppression
from tests.helpers import bin_photo, figure_scene, noise, portrait, shape_scene
from tests.stand_in import DEVICE, counted

PHOTOS = torch.stack([figure_scene(seed, (256, 256), (150,))[0] for seed in range(8)])
PORTRAITS = torch.stack([portrait(shift) for shift in range(0, 80, 10)])
STRIPES = (
    noise(48, 3, 48, 48) // 4
    + (torch.arange(48) // (2 + torch.arange(48) % 3)[:, None] % 2 * 150)[:, None, None].byte()
)
LABELS = (torch.arange(48) % 3).tolist()


def assert_crosses_once(model, images):
    """The first call uploads some small tables, which later ones find there."""
    counted(lambda: model(images))
    results, counts = counted(lambda: model(images))
    assert [each.dtype for each in counts.uploads] == [torch.uint8]
    assert counts.waits == {"_to_copy": 1}
    assert not counts.doubles
    return results, counts


def moved(model):
    return counted(lambda: model.to(DEVICE))[0]


@pytest.mark.parametrize(
    ("name", "images", "most"),
    [("face", PORTRAITS, 300), ("pedestrian", PHOTOS, 330)],
    ids=["face", "pedestrian"],
)
def test_a_detector_takes_a_batch_in_few_operators(name, images, most):
    results, counts = assert_crosses_once(moved(hl.load(name)), images)
    assert counts.operators.total() <= most
    assert sum(len(result["boxes"]) for result in results) >= len(images) / 2
    assert_close(results, hl.load(name)(images), rtol=0.02, atol=0.02)


def test_boxes_beyond_the_capacity_of_a_batch_are_all_found(monkeypatch):
    monkeypatch.setattr("hoglbp_torch.detect.detector._CAPACITY", 2)
    model = moved(hl.load("pedestrian"))
    found, wanted = counted(lambda: model(PHOTOS, 0.1))[0], hl.load("pedestrian")(PHOTOS, 0.1)
    assert sum(len(each["boxes"]) for each in wanted) > 4
    assert_close(found, wanted, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_suppression_by_matrices_is_the_greedy_kind(seed):
    corners = torch.rand(3, 200, 4, generator=torch.Generator().manual_seed(seed))
    boxes = torch.cat([100 * corners[..., :2], 100 * corners[..., :2] + 30 * corners[..., 2:]], 2)
    arguments = boxes, noise(3, 200).long() % 2, noise(3, 200, seed=1) > 30, 0.3, 0.8, seed % 2 == 0
    assert torch.equal(
        greedy_suppression(*arguments, backend="torch"), greedy_suppression(*arguments)
    )


def test_a_long_chain_of_rivals_is_not_guessed_at():
    boxes = torch.tensor([[[x, 0.0, x + 10, 10] for x in range(0, 160, 4)]])
    arguments = boxes, torch.zeros(1, 40).long(), torch.ones(1, 40).bool(), 0.3, 1.0, False
    assert greedy_suppression(*arguments, backend="torch")[0, -1] == UNDECIDED


@pytest.mark.parametrize(
    "config", ["auto", "human", "building", "building-classic", "identity-classic"]
)
def test_classifiers(config):
    small = {"size": (48, 48)}
    if config in ("building", "identity-classic"):
        small |= {"bow.words": 30}
    if config == "human":
        small |= {"perceptron.hidden": 20, "perceptron.max_epochs": 5}
    model = moved(hl.Classifier(hl.read_config(config, small)))
    _, counts = counted(lambda: model.fit(STRIPES, LABELS))
    assert not counts.doubles
    assert sum(each.ndim == 4 for each in counts.uploads) <= 2  # for the words, and for the vectors
    results, _ = assert_crosses_once(model, STRIPES)
    assert [each["label"] for each in results] == LABELS

    large = counted(lambda: STRIPES.repeat_interleave(2, 3).to(DEVICE))[0]
    results, counts = counted(lambda: model(large))
    assert counts.waits.total() == 1
    resized_on_the_host = counted(lambda: model(STRIPES.repeat_interleave(2, 3)))[0]
    for result, wanted in zip(results, resized_on_the_host, strict=True):
        assert_close(result["outputs"], wanted["outputs"], rtol=0, atol=0.02)


@pytest.mark.parametrize("inputs", [20, 2000])
def test_the_perceptron_waits_for_each_epoch_and_not_for_each_block(inputs):
    def fitted(samples, device):
        net, vectors = hl.Perceptron(inputs, 30, seed=0).to(device), noise(samples, inputs) / 999
        net.fit(vectors, torch.arange(samples) % 2, tolerance=0, max_epochs=3)
        return net.cpu().state_dict()

    (_, few), (weights, many) = (counted(lambda n=n: fitted(n, DEVICE)) for n in (64, 256))
    assert (few.waits, len(few.uploads)) == (many.waits, len(many.uploads))
    assert_close(weights, fitted(256, "cpu"), rtol=0, atol=1e-4)


def test_k_means_does_not_wait_for_each_centre():
    _, counts = counted(lambda: hl.KMeans(8, 200).to(DEVICE).fit(noise(3000, 8).float()))
    assert counts.waits.total() < 10


@pytest.mark.parametrize("config", ["detector", "template"])
def test_fitting_a_detector(config, monkeypatch):
    # The stand-in exists in this thread alone.
    monkeypatch.setattr(
        "hoglbp_torch.detect.templates.mining.read_ahead",
        lambda read, items, batch: map(read, items),
    )
    images, boxes = zip(*(shape_scene(seed, ["ring"]) for seed in range(4)), strict=True)

    def fit(steps):
        short = {"network.steps": steps} if config == "detector" else {"template.views": 4}
        model = moved(hl.Detector(hl.read_config(config, short)))
        return counted(lambda: model.fit(images, boxes))

    model, counts = fit(10)
    assert not counts.doubles
    if config == "detector":  # a step neither waits nor uploads, as a CUDA graph requires
        (_, few), (_, more) = fit(1), fit(2)  # the first fit has uploaded the constant tables
        assert counts.waits == few.waits
        assert len(more.uploads) == len(few.uploads)
    assert_crosses_once(model.search(smallest=30), images)


def test_the_locator():
    photos, masks = zip(*(bin_photo(depth, [depth]) for depth in range(2, 6)), strict=True)
    model = moved(hl.Locator())
    _, counts = counted(lambda: model.fit(photos, masks))
    assert not counts.doubles
    results, _ = assert_crosses_once(model, photos)
    assert results[0]["boxes"].tolist() == [[150, 75, 250, 225]]


def test_auto_is_a_device_that_is_there_and_mps_is_checked():
    assert torch.zeros(1, device=check_device("auto")).item() == 0
    if not torch.backends.mps.is_available():
        with pytest.raises(hl.InputError, match="mps is not available"):
            check_device("mps")
