"""Whole models on a real GPU, where kernels and replayed graphs must change no answer."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

import hoglbp_torch as hl
from tests.helpers import figure_scene, needs_cuda, noise, portrait

pytestmark = [needs_cuda, pytest.mark.filterwarnings("error:.*so hoglbp is slower")]

SCENES = {
    "face": torch.stack([portrait(shift) for shift in range(0, 72, 6)]),
    "pedestrian": torch.stack([figure_scene(seed, (256, 256), (150,))[0] for seed in range(12)]),
}
CLOSE = {"rtol": 0, "atol": 0.05}  # in pixels, for the boxes


def recorded(name="face"):
    model = hl.load(name, "cuda")
    for _ in range(4):
        model(SCENES[name][:2])
    assert model._repeated_search._replay.recording
    return model


@pytest.mark.parametrize("name", SCENES)
def test_a_replayed_search_answers_for_each_new_batch(name):
    model, wanted = recorded(name), hl.load(name)(SCENES[name])
    assert sum(len(each["boxes"]) for each in wanted) >= 6
    with ThreadPoolExecutor(3) as pool:
        pairs = pool.map(model, SCENES[name].cuda().split(2))
    assert_close([result for pair in pairs for result in pair], wanted, **CLOSE)


def test_a_replayed_search_follows_every_change_to_its_model():
    images = SCENES["face"][:2]
    assert len(recorded()(images)[0]["boxes"]) == 1
    assert len(recorded()(images, threshold=1)[0]["boxes"]) == 0
    assert len(recorded().search(largest=20)(images)[0]["boxes"]) == 0

    model = recorded()
    bias = model.network.perceptron.bias
    bias.data = bias.data - 99
    assert len(model(images)[0]["boxes"]) == 0

    model, calls = recorded(), []
    model.network.perceptron.head.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(5):
        model(images)
    assert len(calls) == 5


def test_a_model_with_a_graph_can_be_copied_and_moved():
    model, images = recorded(), SCENES["face"][:2]
    wanted = model(images)
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.cpu():
        assert_close(twin(images), wanted, **CLOSE)
    assert model._repeated_search._replay is None


def test_every_kernel_passes_its_check():
    images = noise(3, 3, 64, 48).cuda()
    for layer in hl.HOGLBP(), hl.FHOG(), hl.DenseSIFT(), hl.PooledLBP():
        assert torch.equal(layer.cuda()(images / 255), layer(images))
    for name, scenes in SCENES.items():
        assert_close(recorded(name)(scenes[:2]), hl.load(name)(scenes[:2]), **CLOSE)
    hl.Classifier("human").cuda().fit(images, [0, 1, 0])


def test_compiled_layers_keep_their_kernels():
    layer, images = hl.HOGLBP().cuda(), noise(3, 3, 64, 48).cuda()
    assert torch.equal(
        torch.compile(layer, backend="aot_eager", fullgraph=True)(images), layer(images)
    )


@pytest.mark.parametrize("layer", [hl.HOGLBP(), hl.FHOG(), hl.DenseSIFT()], ids=str)
def test_any_batch_will_do(layer):
    images, on_gpu = noise(5, 3, 70, 50), copy.deepcopy(layer).cuda()
    for view in (
        lambda batch: batch[:0],
        lambda batch: batch[1::2, :, 3:, 1:],
        lambda batch: batch.contiguous(memory_format=torch.channels_last),
        lambda batch: batch.half() / 255,
        lambda batch: batch.double()[:, :1] / 255,
    ):
        assert_close(on_gpu(view(images.cuda())).cpu(), layer(view(images)), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("inputs", "outputs"), [(20, 1), (2000, 1), (2000, 10)])
def test_a_replayed_epoch_learns_what_the_cpu_does(inputs, outputs):
    def fitted(device, **options):
        net = hl.Perceptron(inputs, 400, outputs, seed=0).to(device)
        labels = torch.arange(200) % max(outputs, 2)
        history = net.fit(noise(200, inputs) / 2000, labels, tolerance=0, max_epochs=3, **options)
        return net.cpu().state_dict(), history.errors

    assert_close(fitted("cuda"), fitted("cpu"), rtol=0, atol=1e-3)
    assert_close(fitted("cuda", on_epoch=lambda *_: None), fitted("cpu"), rtol=0, atol=1e-3)
