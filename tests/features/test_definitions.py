"""Both back ends against the reference, the oracles, and answers known in advance."""

import numpy as np
import pytest
import torch

from hoglbp_torch import HOG, HOGLBP, LBP, Grey, Sobel, read_image
from hoglbp_torch.features.fhog import fhog_histograms
from hoglbp_torch.features.lbp import lbp_codes
from hoglbp_torch.features.sift import sift_histograms
from tests import reference
from tests.helpers import hard_images, noise

BACKENDS = ["auto", "torch"]
SIZES = [(16, 16), (37, 53), (49, 17)]


def assert_matches(layer, expected, image, tolerance, **settings):
    wanted = expected(image.numpy(), **settings)
    for backend in BACKENDS:
        got = layer(**settings, backend=backend)(image[None])[0]
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=backend)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"voting": "whole"},
        {"cell": 5, "block": 3, "bins": 6, "voting": "whole"},
        {"cell": 3, "block": 1, "bins": 1},
        {"cell": 1, "bins": 18},
    ],
    ids=str,
)
def test_hog_matches_the_reference(size, settings):
    for image in hard_images(*size).values():
        assert_matches(HOG, reference.hog, image, 1e-5, **settings)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("settings", [{}, {"block": 7}, {"normalise": False}], ids=str)
def test_lbp_matches_the_reference_exactly(size, settings):
    for image in hard_images(*size).values():
        assert_matches(LBP, reference.lbp, image, 0, **settings)


@pytest.mark.parametrize(("cell", "bins", "split"), [(8, 18, False), (3, 18, False), (6, 8, True)])
def test_signed_bilinear_histograms_match_the_reference(cell, bins, split):
    histograms = sift_histograms if split else fhog_histograms
    for size in SIZES:
        for image in hard_images(*size).values():
            gradients = reference.centred(image.numpy())
            wanted = reference.cells(gradients, cell, bins, signed=True, split=split, bilinear=True)
            for backend in BACKENDS:
                got = histograms(image[None], cell, backend=backend)
                np.testing.assert_allclose(got[0], wanted, rtol=1e-5, atol=2e-3)


def test_real_images_match_the_reference(data):
    paths = sorted((data / "course").glob("Test*/*.bmp"))
    assert paths
    for path in paths[::3]:
        assert_matches(HOG, reference.hog, read_image(path), 1e-5)
        assert_matches(LBP, reference.lbp, read_image(path), 0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_oracles_differ_only_by_their_own_roundings(data, backend):
    image = read_image(data / "course/Test images (Pos)/crop001034b.bmp")
    hog, lbp = HOGLBP(backend=backend)(image[None])[0].split([7524, 3540])
    assert np.abs(hog.numpy() - np.loadtxt(data / "oracles/crop001034b_hog.txt")).max() < 0.00645
    differences = np.abs(lbp.numpy() - np.loadtxt(data / "oracles/crop001034b_lbp.txt"))
    assert differences[differences > 0].tolist() == [1 / 256] * 6


def test_grey_is_exact_for_every_colour():
    index = torch.arange(2**24, dtype=torch.int32).view(4096, 4096)
    image = torch.stack([index >> 16, index >> 8 & 255, index & 255]).to(torch.uint8)
    wanted = torch.from_numpy(reference.grey(image.numpy()).astype(np.uint8))
    assert torch.equal(Grey()(image[None])[0, 0], wanted / 255)
    assert torch.equal(LBP()(image[None]), LBP()(wanted[None, None]))  # the kernel's own grey


def test_sobel_matches_the_reference():
    for image in hard_images(37, 53).values():
        np.testing.assert_array_equal(Sobel()(image[None])[0], reference.sobel(image.numpy()))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_ramp_that_brightens_up_and_right_votes_at_45_degrees(backend):
    ys, xs = torch.meshgrid(torch.arange(24), torch.arange(24), indexing="ij")
    ramp = (100 + 4 * xs - 4 * ys).to(torch.uint8)[None, None]
    middle = HOG(backend=backend).cells(ramp)[0, 1, 1]
    votes = 64 * 8  # each pixel of the cell has a magnitude of 8
    wanted = [0, 0, 0.75 * votes, 0.25 * votes, 0, 0, 0, 0, 0]
    assert middle.tolist() == pytest.approx(wanted, abs=1e-3)


def test_the_top_left_neighbour_is_the_highest_bit():
    patch = torch.tensor([[9, 5, 1], [9, 5, 1], [1, 1, 1]], dtype=torch.uint8)
    assert lbp_codes(patch[None, None])[0].tolist() == [[5, 5, 5], [5, 0b10000001, 5], [5, 5, 5]]


def test_hoglbp_is_hog_then_lbp():
    images = noise(2, 3, 160, 96)
    vectors = HOGLBP()(images)
    assert (vectors.shape, vectors.dtype) == ((2, 11064), torch.float32)
    assert torch.equal(vectors, torch.cat([HOG()(images), LBP()(images)], dim=1))
