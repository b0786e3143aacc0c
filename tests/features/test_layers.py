"""The layers as parts of a torch program."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils.data import DataLoader

from hoglbp_torch import (
    FHOG,
    HOG,
    HOGLBP,
    LBP,
    ColourHistogram,
    DenseSIFT,
    Grey,
    InputError,
    Joined,
    Lab,
    PooledLBP,
    RotationInvariantLBP,
    Sobel,
    Steerable,
    Thumbnail,
)
from tests.helpers import hard_images, needs_cuda, noise

WITH_KERNELS = {
    "sobel": Sobel,
    "hog": HOG,
    "whole": partial(HOG, voting="whole"),
    "lbp": LBP,
    "hoglbp": HOGLBP,
    "fhog": FHOG,
    "pooled": PooledLBP,
    "steerable": Steerable,
    "sift": DenseSIFT,
    "root-sift": partial(DenseSIFT, 4, 3, root=True),
}
LAYERS = {
    "grey": Grey(),
    "colours": ColourHistogram(),
    "thumbnail": Thumbnail(),
    "invariant-lbp": RotationInvariantLBP(),
    **{name: make() for name, make in WITH_KERNELS.items()},
    **{f"{name}-torch": make(backend="torch") for name, make in WITH_KERNELS.items()},
}
every_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
IMAGES = noise(3, 3, 72, 56)


@every_layer
def test_has_no_weights(layer):
    assert not layer.state_dict()


@every_layer
def test_declares_its_settings_and_its_needs(layer):
    kind = type(layer)
    assert_close(kind(**layer.settings())(IMAGES), layer(IMAGES), rtol=0, atol=1e-4)
    assert layer.has_kernel == ("backend" in inspect.signature(kind).parameters)
    assert layer(IMAGES[..., : layer.smallest, : layer.smallest]).numel() > 0
    with pytest.raises(InputError, match="too small"):
        layer(IMAGES[..., : layer.smallest - 1, :])
    greys = (Grey()(IMAGES) * 255).round().byte()
    assert torch.equal(layer(greys), layer(IMAGES)) != layer.sees_colour


def test_joined_gives_a_plain_module_the_images_as_they_are():
    joined = Joined({"hog": HOG(), "pixels": torch.nn.Identity()})
    images = IMAGES / 256
    assert (joined.smallest, joined.sees_colour, joined.learns) == (16, True, False)
    assert torch.equal(joined(images), torch.cat([HOG()(images), images.flatten(1)], dim=1))


@every_layer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_floats_give_the_features_of_their_bytes(layer, dtype):
    assert torch.equal(layer((IMAGES / 255).to(dtype)), layer(IMAGES))


@every_layer
def test_memory_layout_and_batch_make_no_difference(layer):
    expected = layer(IMAGES)
    interleaved = IMAGES.contiguous(memory_format=torch.channels_last)
    spaced = IMAGES.repeat_interleave(2, dim=3)[..., ::2]
    for images in interleaved, interleaved / 255, spaced, spaced / 255:
        assert_close(layer(images), expected, rtol=0, atol=1e-6)
    assert_close(layer(IMAGES[1:2]), expected[1:2], rtol=0, atol=1e-6)
    assert layer(IMAGES[:0]).shape == (0, *expected.shape[1:])
    greys = IMAGES[:, :1]
    assert_close(layer(greys.expand(-1, 3, -1, -1)), layer(greys), rtol=0, atol=1e-6)


@pytest.mark.parametrize("make", WITH_KERNELS.values(), ids=WITH_KERNELS)
def test_back_ends_agree_on_any_floats_and_across_threads(make):
    images = torch.rand(3, 3, 333, 401, generator=torch.Generator().manual_seed(0)) * 1.2 - 0.1
    images[0, 0, :3, 5] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    assert_close(make()(images), make(backend="torch")(images), rtol=0, atol=1e-5)


@every_layer
def test_autocast_changes_nothing(layer):
    with torch.autocast("cpu", torch.bfloat16):
        vectors = layer(IMAGES / 255)
    assert_close(vectors, layer(IMAGES), rtol=0, atol=0)


@every_layer
def test_compiles_to_one_graph(layer):
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert_close(compiled(IMAGES), layer(IMAGES))


def test_generated_code_keeps_exact_roundings_and_gradients():
    layer = HOGLBP(backend="torch")
    images = hard_images(37, 53)["grey ties"][None].div(255).requires_grad_()
    compiled, eager = torch.compile(layer, fullgraph=True)(images), layer(images)
    assert_close(compiled, eager, rtol=0, atol=1e-5)
    gradients = [torch.autograd.grad(vectors.sum(), images) for vectors in (compiled, eager)]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@every_layer
def test_stays_on_the_input_device(layer):
    shape = layer(IMAGES).shape
    on_meta = layer(IMAGES.to("meta"))
    with FakeTensorMode(allow_non_fake_inputs=True):
        on_fake = layer(torch.empty(IMAGES.shape))
    assert (on_meta.device.type, on_meta.shape, on_fake.shape) == ("meta", shape, shape)


@needs_cuda
@every_layer
def test_cuda_matches_the_cpu(layer):
    for image in hard_images(75, 53).values():
        with torch.autocast("cuda"):
            on_gpu = layer(image[None].cuda())
        assert_close(on_gpu.cpu(), layer(image[None]), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "layer", [HOGLBP(), FHOG(), Steerable(), DenseSIFT(root=True), Lab()], ids=str
)
def test_gradients_are_finite_and_leave_values_alone(layer):
    for name, image in (hard_images(32, 32) | {"black": torch.zeros(3, 32, 32).byte()}).items():
        floats = (image[None] / 255).requires_grad_()
        vectors = layer(floats)
        vectors.sum().backward()
        assert floats.grad.isfinite().all(), name
        assert_close(vectors, layer(image[None]), rtol=0, atol=1e-3)


def test_hog_works_as_a_loss():
    target = HOG()(hard_images(32, 32)["stripes"][None])
    image = (noise(1, 1, 32, 32) / 255).requires_grad_()
    optimiser = torch.optim.Adam([image], 0.02)
    losses = []
    for _ in range(60):
        optimiser.zero_grad()
        loss = (HOG()(image) - target).square().sum()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 3


def test_one_layer_serves_many_threads():
    batches = [noise(20, 3, 160, 96, seed=seed) for seed in range(8)]
    layer = HOGLBP()
    with ThreadPoolExecutor(8) as pool:
        assert all(map(torch.equal, pool.map(layer, batches), map(layer, batches)))


@pytest.mark.filterwarnings("ignore:.*(worker processes|multi-threaded)")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_runs_in_loader_workers_after_running_here(start):
    images = noise(32, 3, 160, 96)
    layer = HOGLBP()
    expected = layer(images)
    loader = DataLoader(
        images.split(16),
        batch_size=None,
        collate_fn=layer,
        num_workers=2,
        multiprocessing_context=start,
        timeout=120,
    )
    assert torch.equal(torch.cat(list(loader)), expected)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (noise(2, 160, 96, 3), r"permute\(0, 3, 1, 2\)"),
        (noise(3, 160, 96), r"image\[None\]"),
        (noise(1, 4, 160, 96), "C = 1 or 3"),
        (noise(1, 3, 15, 96), "too small"),
        (noise(1, 3, 32, 32).long(), "int64"),
        (noise(1, 3, 32, 32).numpy(), "ndarray"),
    ],
)
def test_wrong_input_names_the_cause(images, message):
    with pytest.raises(InputError, match=message):
        HOGLBP()(images)


@pytest.mark.parametrize("setting", [{"cell": 0}, {"voting": "soft"}, {"backend": "c"}], ids=str)
def test_wrong_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        HOG(**setting)


@pytest.mark.parametrize(
    ("scale", "shift", "remedy"), [(1, 0, "divide by 255"), (1 / 58, -2.1, "normalisation")]
)
def test_floats_on_another_scale_are_refused(scale, shift, remedy):
    with pytest.raises(InputError, match=remedy):
        HOG()(noise(1, 3, 32, 32) * float(scale) + shift)
