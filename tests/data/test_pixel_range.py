"""Pixels of more than 8 bits keep their contrast, and one scale through a set, video or stack."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from hoglbp_torch import InputError, read_image
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.pixel_range import PixelRange
from hoglbp_torch.data.scaling import Scaler, find_range, read_stack
from hoglbp_torch.data.video import is_video, read_frames
from tests.helpers import noise, write_deep_video

RAMP = np.tile(np.arange(256).repeat(4), (32, 1))  # each grey level is four pixels wide
THERMAL = (29_500 + 2 * RAMP).astype(np.uint16)
GREY = torch.from_numpy(RAMP.astype(np.uint8))[None]


def field(level, spread=100, seed=0):
    """32 x 32 of noise, from `level` up."""
    return (level + noise(32, 32, seed=seed).numpy() * (spread / 255)).astype(np.uint16)


@pytest.mark.parametrize(
    "levels",
    [
        THERMAL,
        THERMAL.astype(">u2"),
        (4 * RAMP - 1000).astype(np.int16),
        (1000 * RAMP + 100_000).astype(np.int32),
        (20 + RAMP / 50).astype(np.float32),
        20 + RAMP / 50,
    ],
    ids=lambda levels: levels.dtype.str,
)
def test_a_narrow_band_of_any_type_keeps_every_level(tmp_path, levels):
    tifffile.imwrite(tmp_path / "a.tif", levels)
    assert read_image(tmp_path / "a.tif").equal(GREY)


def test_every_way_in_gives_the_same_image(tmp_path):
    colour = np.dstack([THERMAL] * 3)
    Image.fromarray(THERMAL).save(tmp_path / "a.png")
    (tmp_path / "a.ppm").write_bytes(b"P6 1024 32 65535\n" + colour.astype(">u2").tobytes())
    tensor = torch.from_numpy(THERMAL)[None]
    in_memory = THERMAL, colour, np.stack([THERMAL] * 3), Image.fromarray(THERMAL), tensor
    for picture in *tmp_path.iterdir(), *in_memory, tensor.to(torch.int32):
        assert (as_image(picture) == GREY).all()
        assert (as_image(picture, PixelRange(29_500, 30_520)) == (GREY.int() + 1) // 2).all()


@pytest.mark.parametrize("stray", [0, 1023, 4095, 65535])
@pytest.mark.parametrize("levels", [THERMAL, np.full((9, 1024), 1000, np.uint16)])
def test_hot_and_dead_pixels_change_no_other(levels, stray):
    spoilt = levels.copy()
    spoilt[4:6, 300:900:100] = stray
    is_sound = torch.from_numpy(spoilt == levels)
    assert as_image(spoilt)[0, is_sound].equal(as_image(levels)[0, is_sound])


def test_a_small_warm_object_is_not_taken_for_hot_pixels():
    levels = np.full((200, 200), 29_000, np.uint16)
    levels[10:14, 10:14], levels[50:54, 50:54] = 29_400, 30_020
    assert as_image(levels).unique().tolist() == [0, 100, 255]


def test_a_blank_images_noise_stays_faint():
    image = as_image(field(1000, spread=3))
    assert image.max() - image.min() <= 12


def test_a_range_can_be_given(tmp_path):
    Image.fromarray(THERMAL).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png", (29_500, 29_755)).equal(
        (2 * GREY.int()).clip(max=255).byte()
    )
    with pytest.raises(InputError, match="from low to high"):
        read_image(tmp_path / "a.png", (5, 5))


def test_a_sets_range_covers_its_images_but_not_a_faulty_one():
    images = [field(29_000 + 100 * number) for number in range(8)]
    faulty = np.zeros((32, 32), np.uint16), np.full((32, 32), 65535, np.uint16)
    found = find_range([*images, *faulty])
    assert found[:2] == pytest.approx((29_000, 29_800), abs=3)
    assert found.only_deep
    assert not find_range(images, [GREY]).only_deep
    assert find_range([GREY]) is None


@pytest.mark.parametrize(("name", "count"), [("a.tif", 4), ("a.mkv", 4), ("a.mkv", 300)])
def test_one_scale_holds_through_a_stack_or_a_video(tmp_path, name, count):
    """Something warm comes into view half way, and the rest of the scene must not darken."""
    frames = np.stack([field(29_000)] * count)
    frames[count // 2 :, :8, :8] = 29_510
    if name == "a.tif":
        tifffile.imwrite(tmp_path / name, frames, photometric="minisblack")
    else:
        write_deep_video(tmp_path / name, frames)
    read = read_frames if is_video(name) else read_stack
    images = torch.stack([frame.image for frame in read(str(tmp_path / name), None)])
    assert len(images) == count
    assert (images[:, :, 8:] == images[0, :, 8:]).all()
    assert (images[0].max(), images[-1].max()) == (50, 255)


@pytest.mark.parametrize(
    ("picture", "warning"),
    [
        (field(29_050, spread=460), None),
        (field(7000), "far outside the training images' 29,000 to 29,500"),
        (field(29_100, spread=10), "far less contrast"),
        (GREY, "it has 8 bits"),
    ],
    ids=["usual", "outside", "faint", "bytes"],
)
def test_an_input_unlike_the_training_images_is_named_a_few_times(picture, warning):
    scaler = Scaler(PixelRange(29_000, 29_500, least_contrast=400, only_deep=True))
    for _ in range(20):
        scaler.read(picture)
    assert len(scaler.warnings) == (6 if warning else 0)
    assert not warning or warning in scaler.warnings[0]
