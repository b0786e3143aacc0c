"""Colour histograms, thumbnails, rotation-invariant LBP, and the encoders of descriptors."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hoglbp_torch import (
    VLAD,
    BagOfWords,
    ColourHistogram,
    InputError,
    PooledLBP,
    RotationInvariantLBP,
    Thumbnail,
)
from tests.helpers import hard_images, noise


def test_colour_histogram_is_numpys():
    images = noise(2, 3, 30, 40)
    for image, vector in zip(images, ColourHistogram(4)(images), strict=True):
        counts, _ = np.histogramdd(image.flatten(1).T.numpy(), bins=4, range=[(0, 256)] * 3)
        assert vector.square().numpy() == pytest.approx(counts.ravel() / 1200, abs=1e-6)


def test_thumbnail_holds_means_and_can_ignore_the_light():
    images = noise(2, 1, 32, 32) // 4
    means = images.view(2, 4, 8, 4, 8).float().mean(dim=(2, 4)).flatten(1)
    assert_close(Thumbnail(4, normalise=False)(images), means / 255)
    assert_close(Thumbnail(4)(2 * images + 50), Thumbnail(4)(images), rtol=0, atol=1e-4)


def test_invariant_lbp_ignores_a_turn_that_pooled_lbp_sees():
    images = noise(1, 1, 64, 64) // 8 + (torch.arange(64) // 3 % 2 * 200).byte()
    turned = images.rot90(1, (2, 3))
    assert_close(RotationInvariantLBP()(turned), RotationInvariantLBP()(images), rtol=0, atol=2e-3)
    assert (PooledLBP()(turned) - PooledLBP()(images)).abs().max() > 0.1


@pytest.mark.parametrize("layer", [ColourHistogram(), Thumbnail(), RotationInvariantLBP()], ids=str)
def test_hard_images_give_finite_values(layer):
    for name, image in hard_images(40, 48).items():
        assert layer(image[None]).isfinite().all(), name


def test_vlad_follows_its_definition_on_descriptors():
    descriptors = torch.randn(6, 50, 10, generator=torch.Generator().manual_seed(0))
    vlad = VLAD(words=4, axes=3, length=10).fit(descriptors)
    points = (descriptors[0] - vlad.mean) @ vlad.directions.T
    centres = vlad.vocabulary.centres
    nearest = torch.cdist(points, centres).argmin(dim=1)
    sums = torch.cat([(points[nearest == word] - centres[word]).sum(dim=0) for word in range(4)])
    rooted = sums.sign() * sums.abs().sqrt()
    assert_close(vlad(descriptors)[0], rooted / rooted.norm(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("encoder", [VLAD, BagOfWords])
def test_encoders_take_images_or_their_descriptors(encoder):
    images = noise(4, 1, 40, 40)
    layer = encoder(words=5)
    with pytest.raises(InputError, match="call fit first"):
        layer(images)
    assert_close(layer.fit(images)(layer.sift(images).flatten(1, 2)), layer(images))
    with pytest.raises(InputError, match="N x K x 128"):
        layer(torch.zeros(4, 9, 64))


@pytest.mark.parametrize("encoder", [VLAD(4, axes=3, length=10), BagOfWords(12, length=10)])
def test_an_empty_set_of_descriptors_gives_zeros(encoder):
    nothing = torch.zeros(2, 0, 10)
    with pytest.raises(ValueError, match="nothing to learn"):
        encoder.fit(nothing)
    encoder.fit(noise(3, 20, 10).float())
    assert encoder(nothing).equal(torch.zeros(2, 12))
