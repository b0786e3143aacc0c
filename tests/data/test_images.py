"""Image files of every format, depth and orientation, whole or damaged."""

import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from PIL import ExifTags, Image

from hoglbp_torch import InputError, read_image
from hoglbp_torch.data.images import read_pages, to_pil
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.tree import Tree
from tests.helpers import noise

COLOUR = noise(3, 24, 17) // 64 * 85  # few enough colours for a palette
GREY = noise(1, 24, 17)


@pytest.mark.parametrize("kind", ["BMP", "PNG", "TIFF", "PPM", "GIF", "WEBP"])
@pytest.mark.parametrize("image", [COLOUR, GREY], ids=["colour", "grey"])
def test_every_lossless_format_reads_the_same_under_any_name(tmp_path, kind, image):
    path = tmp_path / "été à 東京.JPG"
    to_pil(image).convert("RGB" if len(image) == 3 else "L").save(path, kind, lossless=True)
    assert torch.equal(read_image(path).expand(3, -1, -1), image.expand(3, -1, -1))


@pytest.mark.parametrize("mode", ["P", "RGBA", "LA"])
def test_palette_and_opaque_alpha_change_nothing(tmp_path, mode):
    image = GREY if mode == "LA" else COLOUR
    to_pil(image).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / "a.png")
    assert torch.equal(read_image(tmp_path / "a.png"), image)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_are_scaled(tmp_path, suffix):
    Image.fromarray(GREY[0].numpy().astype(np.uint16) * 257).save(tmp_path / f"a.{suffix}")
    assert torch.equal(read_image(tmp_path / f"a.{suffix}"), GREY)


def test_a_sixteen_bit_tiff_in_which_zero_is_white(tmp_path):
    levels = GREY[0].numpy().astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", levels, photometric="miniswhite")
    assert torch.equal(read_image(tmp_path / "a.tif"), 255 - GREY)


def test_alpha_is_composited_on_white(tmp_path):
    pixels = np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [9, 9, 9, 255]]], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == [255, 127, 9]


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_every_exif_orientation_comes_upright(tmp_path, orientation, suffix, mode):
    stored = {
        1: COLOUR, 2: COLOUR.flip(2), 3: COLOUR.flip(1, 2), 4: COLOUR.flip(1),
        5: COLOUR.mT, 6: COLOUR.mT.flip(1), 7: COLOUR.mT.flip(1, 2), 8: COLOUR.mT.flip(2),
    }[orientation]  # fmt: skip
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    to_pil(stored).convert(mode).save(tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert torch.equal(read_image(tmp_path / f"a.{suffix}"), COLOUR)


@pytest.mark.parametrize(("mode", "progressive"), [("CMYK", False), ("RGB", True)])
def test_unusual_jpegs_read(tmp_path, mode, progressive):
    picture = Image.new("RGB", (32, 16), (200, 40, 90)).convert(mode)
    picture.save(tmp_path / "a.jpg", progressive=progressive, quality=95)
    assert read_image(tmp_path / "a.jpg")[:, 8, 8].tolist() == pytest.approx([200, 40, 90], abs=3)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "gif", "tiff", "pgm", "webp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_cut_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    to_pil(noise(3, 64, 64)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{suffix} is damaged"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 60_000])
def test_an_image_past_the_pixel_limit_is_refused_by_its_header(tmp_path, side):
    (tmp_path / "vast.pgm").write_text(f"P5 {side} {side} 255\n")
    with pytest.raises(InputError, match=f"limit of {Image.MAX_IMAGE_PIXELS:,} pixels"):
        read_image(tmp_path / "vast.pgm")


def test_images_are_found_once_and_in_natural_order(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    for name in "10.png", "2.PNG", "sub/1.png", "notes.txt", ".hidden.png":
        (tmp_path / name).touch()
    assert Tree(tmp_path).images == ["2.PNG", "10.png", "sub/1.png"]


def test_a_sound_file_of_another_kind_is_not_called_damaged(tmp_path):
    to_pil(COLOUR).save(tmp_path / "a.png", "TGA")
    with pytest.raises(InputError, match="TGA files cannot be read") as caught:
        read_image(tmp_path / "a.png")
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("kind", ["png", "tiff", "planar", "lzw", "array"])
@pytest.mark.parametrize("image", [COLOUR, GREY], ids=["colour", "grey"])
def test_any_depth_in_sixteen_bits_keeps_its_contrast(tmp_path, image, kind, bits):
    planes = image.numpy().astype(np.uint16) << (bits - 8)
    pixels = np.moveaxis(planes, 0, 2).squeeze().copy()
    path = tmp_path / "a"
    if kind == "png":
        path.write_bytes(imagecodecs.png_encode(pixels))
    elif kind == "planar" and len(image) == 3:
        tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate")
    else:
        tifffile.imwrite(path, pixels, compression="lzw" if kind == "lzw" else None)
    assert torch.equal(as_image(pixels if kind == "array" else path), image)


def test_a_dark_image_that_was_widened_stays_dark():
    assert torch.equal(as_image((GREY[0] // 8).numpy().astype(np.uint16) * 257), GREY // 8)


def test_a_tiff_of_floats(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COLOUR.permute(1, 2, 0).numpy() / 255, photometric="rgb")
    assert torch.equal(read_image(tmp_path / "a.tif"), COLOUR)


@pytest.mark.parametrize("suffix", ["tiff", "gif", "png", "webp"])
def test_a_stack_is_not_taken_for_its_first_page(tmp_path, suffix):
    first, *rest = (to_pil(COLOUR.roll(shift, 1)) for shift in range(3))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest, lossless=True)
    with pytest.raises(InputError, match="holds 3 pages"):
        read_image(tmp_path / f"a.{suffix}")
    assert torch.equal(list(read_pages(tmp_path / f"a.{suffix}"))[2], COLOUR.roll(2, 1))


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}], ids=str
)
def test_a_jpeg_opens_without_its_end_marker_but_with_nothing_else_missing(options):
    file = io.BytesIO()
    to_pil(noise(3, 16, 32)).save(file, "JPEG", quality=30, **options)
    jpeg, whole = file.getvalue(), read_image(file)
    for missing in 1, 2:
        assert torch.equal(read_image(io.BytesIO(jpeg[:-missing])), whole)
    for kept in range(jpeg.index(b"\xff\xda"), len(jpeg) - 2):
        with pytest.raises(InputError, match=r"damaged|not an image"):
            read_image(io.BytesIO(jpeg[:kept]))


def test_a_thumbnail_is_not_a_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(GREY[0].numpy())
        file.write(GREY[0, ::2, ::2].numpy(), subfiletype=1)
    assert torch.equal(read_image(tmp_path / "a.tif"), GREY)


def test_a_png_with_a_large_profile(tmp_path):
    to_pil(COLOUR).save(tmp_path / "a.png", icc_profile=bytes(1_200_000))
    assert torch.equal(read_image(tmp_path / "a.png"), COLOUR)


def test_a_phones_heic_comes_upright(tmp_path):
    picture = Image.new("RGB", (128, 64), "red")
    picture.paste("blue", (0, 0, 64, 64))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pillow_heif.from_pillow(picture).save(tmp_path / "a.HEIC", exif=exif.tobytes())
    image = read_image(tmp_path / "a.HEIC")
    assert image.shape == (3, 128, 64)
    assert image[:, 20, 32].tolist() == pytest.approx([0, 0, 255], abs=6)
