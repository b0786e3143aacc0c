"""Copies of an image are recognised, and similar images are not taken for copies."""

import io

import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

from hoglbp_torch.data.fingerprints import as_fingerprints, fingerprint, originals
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.inputs import as_image


def fingerprints(images):
    return as_fingerprints([fingerprint(as_image(image)) for image in images])


def found(queries, known):
    return originals(fingerprints(queries), fingerprints(known)).tolist()


def saved_again(pixels, kind, **options):
    file = io.BytesIO()
    to_pil(as_image(pixels)).save(file, kind, **options)
    return file


@pytest.mark.parametrize("side", [32, 128])
@pytest.mark.parametrize(("kind", "options"), [("BMP", {}), ("JPEG", {"quality": 85})])
@pytest.mark.parametrize("photo", [samples.astronaut, samples.camera])
def test_a_copy_is_known_and_another_image_is_not(photo, kind, options, side):
    pixels = photo()
    tiles = [pixels[y : y + side, 200 : 200 + side] for y in range(0, 384, 48)]
    copies = [saved_again(tile, kind, **options) for tile in tiles]
    assert found(copies, tiles[:4]) == [0, 1, 2, 3, -1, -1, -1, -1]


def test_frames_from_a_fixed_camera_are_not_copies():
    def frame(x):
        picture = Image.fromarray(samples.astronaut())
        picture.paste("blue", (x, x % 97 * 4, x + 8, x % 97 * 4 + 8))
        return picture

    known = [frame(x) for x in (5, 140, 270, 400)]
    assert found([frame(x) for x in (70, 200, 330)], known) == [-1, -1, -1]


def test_patterns_with_the_same_means_are_not_copies():
    stripes = np.tile(np.uint8([0, 255]), (64, 32))
    assert found([stripes.T, stripes], [stripes, stripes // 2]) == [-1, 0]
