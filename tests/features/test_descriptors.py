"""The 31-channel HOG, dense SIFT, steerable filters, pooled LBP, colour, and window sampling."""

import numpy as np
import pytest
import torch
from skimage import color
from torch.testing import assert_close

from hoglbp_torch import FHOG, DenseSIFT, Lab, PooledLBP, Steerable, YCbCr
from hoglbp_torch.features.fhog import window_scores
from hoglbp_torch.features.lookup import look_up
from hoglbp_torch.features.warp import Mipmap, box_maps
from tests import reference
from tests.helpers import hard_images, needs_cuda, noise

BACKENDS = ["auto", "torch"]
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
on_every_device = pytest.mark.parametrize("device", DEVICES)
with_six_seeds = pytest.mark.parametrize("seed", range(6))


@pytest.mark.parametrize(("size", "cell"), [((37, 53), 8), ((19, 14), 3), ((8, 9), 8)])
def test_fhog_matches_the_reference(size, cell):
    for image in hard_images(*size).values():
        wanted = reference.fhog(image.numpy(), cell)
        for backend in BACKENDS:
            got = FHOG(cell, backend)(image[None])[0]
            np.testing.assert_allclose(got, wanted, atol=1e-5, err_msg=backend)


@pytest.mark.parametrize(("cell", "step"), [(6, 3), (4, 8), (4, 3)])
def test_sift_matches_the_reference(cell, step):
    image = noise(3, 48, 48)
    for top, left in (0, 0), (1, 3):
        wanted = reference.sift(image.numpy(), cell, step, top, left)
        for backend in BACKENDS:
            got = DenseSIFT(cell, step, backend=backend)(image[None])[0, top, left]
            np.testing.assert_allclose(got, wanted, atol=1e-5, err_msg=backend)


def test_steered_filters_turn_with_the_image():
    image = noise(1, 1, 31, 31)
    maps = Steerable().maps(image).view(2, 8, 31, 31)
    turned = Steerable().maps(image.rot90(1, (2, 3))).view(2, 8, 31, 31)
    assert_close(turned, maps.rot90(1, (2, 3)).roll(2, dims=1), rtol=0, atol=1e-4)


@pytest.mark.parametrize("degrees", [0, 45, 90, 135])
def test_a_wave_gives_the_same_energy_at_its_own_angle(degrees):
    ys, xs = np.mgrid[:41, :41]
    along = xs * np.cos(np.radians(degrees)) - ys * np.sin(np.radians(degrees))
    wave = torch.from_numpy(0.5 + 0.4 * np.cos(1.3 * along))[None, None]
    g2, h2 = Steerable().maps(wave)[0, :, 10:30, 10:30].reshape(2, 8, -1)
    energy = g2.hypot(h2)
    assert energy.mean(dim=1)[:4].argmax() == degrees // 45
    frequency = 1.3 / 0.67  # G2's gain follows from the Fourier transform of a Gaussian
    gain = 0.9213 * np.pi * frequency**2 / 2 * np.exp(-(frequency**2) / 4) / 0.67**2
    assert g2[degrees // 45].max() == pytest.approx(0.4 * gain, rel=0.02)
    assert energy[degrees // 45].min() > 0.9 * energy[degrees // 45].max()  # H2 is in quadrature


def test_pooled_lbp_is_the_root_of_the_plain_histograms():
    image = noise(1, 1, 32, 16)
    bands = reference.lbp(image[0].numpy()).reshape(2, 59)
    got = PooledLBP(scales=2, rows=2)(image).view(2, 3, 59)
    np.testing.assert_allclose(got[0] ** 2, [bands.mean(axis=0), *bands], atol=1e-6)
    assert_close(got.square().sum(dim=2), torch.ones(2, 3))


@pytest.mark.parametrize(("layer", "peer"), [(Lab(), color.rgb2lab), (YCbCr(), color.rgb2ycbcr)])
def test_colour_spaces_match_scikit_image(layer, peer):
    image = torch.cat([noise(3, 40, 40), noise(3, 40, 40) // 16], dim=1)
    wanted = peer(image.numpy(), channel_axis=0)
    np.testing.assert_allclose(layer(image[None])[0], wanted, atol=2e-3)
    assert layer(image[None].to("meta")).shape == (1, *wanted.shape)


@pytest.mark.parametrize("backend", BACKENDS)
def test_windows_copy_shrink_and_repeat_the_edge(backend):
    image = noise(3, 40, 60)
    boxes = np.array([[5.0, 7, 25, 17], [0, 0, 40, 20], [-20, 0, 0, 10]])
    copy, half, outside = Mipmap(image, backend).windows(box_maps(boxes, (10, 20)), (10, 20))
    assert torch.equal(copy, image[:, 7:17, 5:25])
    means = torch.nn.functional.avg_pool2d(image[:, :20, :40].float(), 2)
    assert_close(half.float(), means, rtol=0, atol=0.5)
    assert torch.equal(outside, image[:, :10, :1].expand(-1, -1, 20))


@on_every_device
@with_six_seeds
def test_windows_agree_with_their_definition(seed, device):
    rng = np.random.default_rng(seed)
    image = noise(3, *rng.integers(1, 90, 2), seed=seed)
    maps = rng.uniform(-3, 3, (8, 2, 3)) * [1, 1, 20]
    maps[:4, [0, 1], [1, 0]] = 0  # these four are upright
    got = Mipmap(image).windows(maps, (9, 13))
    defined = Mipmap(image.to(device), "torch").windows(maps, (9, 13))
    assert (got.int() - defined.cpu()).abs().max() <= 1


@on_every_device
@with_six_seeds
def test_window_scores_agree_with_their_definition(seed, device):
    cells = noise(2, 9, 3 + 2 * seed, 32) / 255
    templates = noise(3, 4, 3, 32) / 255 - 0.5
    step = 1 + seed % 3
    defined = window_scores(cells.to(device), templates.to(device), step, backend="torch")
    tolerance = 1e-4 if device == "cpu" else 0.02
    assert_close(window_scores(cells, templates, step), defined.cpu(), rtol=0, atol=tolerance)


@on_every_device
@with_six_seeds
def test_colour_tables_agree_with_their_definition(seed, device):
    tensors = noise(2, 3, 23, 31), noise(2, 3, 256, seed=seed), noise(64**3)
    step = seed + 1
    defined = look_up(*(tensor.to(device) for tensor in tensors), step, backend="torch")
    assert torch.equal(look_up(*tensors, step), defined.cpu())
