"""Copies of an image are recognised, and similar images are not taken for copies."""

import io

import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

from hoglbp_torch.data.copies import find_copies
from hoglbp_torch.data.fingerprints import FINGERPRINT, as_fingerprints, fingerprint
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.old_fingerprints import OLD_FINGERPRINT, find_old_copies, old_fingerprint


def fingerprints(images):
    return as_fingerprints([fingerprint(as_image(image)) for image in images])


def old_fingerprints(images):
    return np.array([old_fingerprint(as_image(image)) for image in images], OLD_FINGERPRINT)


def as_marks(copies):
    """A letter for each image: "C" for a copy, "?" for a possible one, and "." for neither."""
    return "".join(np.select(copies, ["C", "?"], "."))


def found(queries, known):
    return as_marks(find_copies(fingerprints(queries), fingerprints(known)))


def saved_again(picture, kind="JPEG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return Image.open(file)


def tiles(photo, side):
    return [Image.fromarray(photo()[y : y + side, 200 : 200 + side]) for y in range(0, 384, 48)]


def washers(count, shake, seed):
    """Photos of a ring in a fixture, up to `shake` pixels off centre, each with its own noise."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:160, :160]
    photos = []
    for x, y in 80 + rng.uniform(-shake, shake, (count, 2)):
        radius = np.hypot(columns - x, rows - y)
        grey = 60 + 130 * (48 - radius).clip(0, 1) * (radius - 16).clip(0, 1)
        photos.append(Image.fromarray((grey + rng.normal(0, 3, grey.shape)).astype(np.uint8)))
    return photos


CONVERSIONS = {
    "bitmap": lambda picture: saved_again(picture.convert("RGB"), "BMP"),
    "jpeg": lambda picture: saved_again(picture, quality=85),
    "grey": lambda picture: picture.convert("L"),
    "smaller": lambda picture: picture.resize([side * 3 // 4 for side in picture.size]),
    "stretched": lambda picture: saved_again(picture.resize((301, 277))),
}


@pytest.mark.parametrize("side", [32, 128])
@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_a_copy_is_known_and_another_image_is_not(convert, side):
    for photo in samples.astronaut, samples.camera:
        pictures = tiles(photo, side)
        assert found(map(convert, pictures), pictures[:4]) == "CCCC...."


@pytest.mark.parametrize("shake", [0, 2])
def test_parts_in_a_fixture_are_told_from_their_copies(shake):
    known, others = washers(20, shake, seed=0), washers(40, shake, seed=1)
    assert found(others, known) == "." * 40
    assert "C" not in found(others, known[:1])
    for convert in CONVERSIONS.values():
        assert found(map(convert, known), known) == "C" * 20


def test_a_copy_whose_grain_is_wiped_out_is_still_suspected():
    known = washers(10, shake=0, seed=0)
    marks = found([saved_again(each, "WEBP", quality=70) for each in known], known)
    assert "?" in marks
    assert "." not in marks


def test_frames_from_a_fixed_camera_are_not_copies():
    def frame(x):
        picture = Image.fromarray(samples.astronaut())
        picture.paste("blue", (x, x % 97 * 4, x + 8, x % 97 * 4 + 8))
        return picture

    assert "C" not in found(map(frame, (70, 200, 330)), map(frame, (5, 140, 270, 400)))


def test_patterns_with_the_same_means_or_the_same_grey_are_not_copies():
    stripes = np.tile(np.uint8([0, 255]), (64, 32))
    assert found([stripes.T, stripes], [stripes, stripes // 2]) == "?C"
    shade = samples.camera()[100:164, 200:264, None] // 2
    assert found([shade + np.uint8([59, 0, 0])], [shade + np.uint8([0, 30, 0])]) == "."


@pytest.mark.parametrize("shape", [(2, 2), (1, 700), (40_000, 2)])
def test_any_shape_has_a_small_fingerprint(shape):
    white = np.full(shape, 255, np.uint8)
    assert found([white, white // 2], [white]) == "C."
    assert np.isfinite(fingerprints([white])["sketch"]).all()
    assert FINGERPRINT.itemsize < 200


def test_old_fingerprints_find_copies_and_only_suspect_parts_in_a_fixture():
    def found_by_old(queries, known):
        return as_marks(find_old_copies(old_fingerprints(queries), old_fingerprints(known)))

    pictures = tiles(samples.astronaut, 128)
    assert found_by_old(map(CONVERSIONS["jpeg"], pictures), pictures[:4]) == "CCCC...."
    known = washers(20, shake=0, seed=0)
    assert found_by_old([known[0], *washers(10, shake=0, seed=1)], known) == "C" + "?" * 10


@pytest.mark.parametrize("folder", ["bottles/train/good", "tiles/train/good", "orl/s1"])
def test_real_photos_are_told_from_their_copies(data, folder):
    pictures = [Image.open(file).copy() for file in sorted((data / folder).iterdir())[:16]]
    known = pictures[::2]
    assert found(pictures[1::2], known) == "." * len(known)
    halved = [saved_again(each.resize((each.width // 2, each.height // 2))) for each in known]
    assert found(halved, known) == "C" * len(known)
