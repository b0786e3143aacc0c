"""Masks of every kind, their classes, and the table of distances."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

import hoglbp_torch as hl
from hoglbp_torch.data.mask_values import VOID, colour_value, read_mask
from hoglbp_torch.data.masks import class_names, read_distances

MASK = np.zeros((24, 32), bool)
MASK[8:16, 8:24] = True


def with_palette(colours):
    picture = Image.fromarray(MASK.astype(np.uint8))
    picture.putpalette(colours)
    return picture


def from_bytes(values):
    return Image.fromarray(values.astype(np.uint8))


PICTURES = {
    "1-bit": Image.fromarray(MASK),
    "0 and 1": from_bytes(MASK),
    "16-bit": Image.fromarray(MASK.astype(np.uint16)),
    "0 and 255": from_bytes(MASK * 255),
    "red on black": from_bytes(MASK[..., None] * [128, 0, 0]),
    "transparent layer": from_bytes(MASK[..., None] * [0, 0, 0, 255]),
    "red on white": from_bytes(np.where(MASK[..., None], [255, 0, 0], 255)),
    "two grey levels": from_bytes(MASK * np.where(np.arange(32) < 16, 100, 255)),
    "voc palette": with_palette([0, 0, 0, 128, 0, 0]),
    "dark palette": with_palette([0, 0, 0, 1, 1, 1]),
    "white background": with_palette([255, 255, 255, 0, 0, 0]),
    "reordered palette": with_palette([0, 0, 0, 255, 255, 255]).remap_palette([1, 0]),
    "viridis palette": with_palette([68, 1, 84, 253, 231, 37]),
}


@pytest.mark.parametrize("picture", PICTURES.values(), ids=PICTURES)
def test_every_kind_of_mask_picture_reads_the_same(tmp_path, picture):
    picture.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png") > 0, MASK)


@pytest.mark.parametrize("array", [MASK, MASK * 1.0, MASK[..., None] * 255, MASK & False])
def test_arrays_read_as_masks(tmp_path, array):
    np.save(tmp_path / "mask.npy", array)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.npy") > 0, array.squeeze() > 0)


@pytest.mark.parametrize(
    "text",
    [
        "image,metres\na.jpg,2.5\na.jpg,4\n",
        "\ufeffImage;Metres\r\nA.JPG;2,5\r\n;\r\n\r\na.jpg;4\r\n",
        'My distances,\n"Distance (m)", File\n"2,5", images\\a.jpg\n4 m, a.jpg',
        "sep=;\nimage\tmeters\na.jpg\t2.5\na.jpg\t4.0",
    ],
)
def test_distances_read_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "distances.csv").write_bytes(text.encode())
    assert [row.distance for row in read_distances(tmp_path / "distances.csv")["a.jpg"]] == [2.5, 4]


def test_a_soft_edge_is_cut_half_way(tmp_path):
    soft = Image.fromarray(MASK.astype(np.uint8) * 255).filter(ImageFilter.GaussianBlur(1))
    soft.save(tmp_path / "mask.png")
    mask = read_mask(tmp_path / "mask.png")
    assert mask.max() == 1
    assert (mask != MASK).sum() <= 4  # the corners


def test_255_beside_small_numbers_is_void(tmp_path):
    values = np.pad(MASK[4:-4, 4:-4] * 3, 4, constant_values=255).astype(np.uint8)
    Image.fromarray(values).save(tmp_path / "mask.png")
    assert np.unique(read_mask(tmp_path / "mask.png")).tolist() == [VOID, 0, 3]


def write_blocks(root, count, colours, folder="masks"):
    """Photos of `count` blocks in a row, which touch. Block N has the value N + 1."""
    values = np.zeros((60, 20 * count + 40), np.uint8)
    values[20:40, 20:-20] = np.arange(20 * count) // 20 + 1
    palette = np.array([(120, 130, 125), *(colours * count)], np.uint8)
    for name in "images", folder:
        (root / name).mkdir()
    for number in range(3):
        Image.fromarray(palette[values] + number).save(root / f"images/{number}.png")
        Image.fromarray(values).save(root / f"{folder}/{number}.png")
    return root


@pytest.mark.parametrize("folder", ["masks", "labels"])
def test_each_number_of_one_colour_is_an_object(tmp_path, folder):
    [row, *_] = hl.inspect(write_blocks(tmp_path, 40, [(200, 20, 20)], folder)).rows
    assert sorted(row["boxes"]) == [[20 * n, 20, 20 * n + 20, 40] for n in range(1, 41)]
    assert set(row["labels"]) == {"object"}


def test_classes_are_kept_apart(tmp_path):
    data = write_blocks(tmp_path, 2, [(200, 20, 20), (20, 20, 200)])
    assert next(hl.inspect(data).rows)["labels"] == ["1", "2"]
    with pytest.raises(hl.InputError, match="give --class with one of 1, 2"):
        hl.train(data, out=tmp_path / "run")
    run = hl.train(data, out=tmp_path / "run", classes="2", test_share=0)
    assert run.model.predict(data / "images/0.png")[0]["boxes"].tolist() == [[40, 20, 60, 40]]


@pytest.mark.parametrize(
    "line",
    ["{}:{},{},{}::", "{};{};{};{}", '"{}:{}","{}","{}::"', "{}\t{} {} {}", "{} : ({}, {}, {})"],
)
def test_a_label_map_keeps_its_colours_however_it_was_saved(tmp_path, line):
    rows = [("background", 0, 0, 0), ("cap: size 2 (red)", 128, 0, 64)]
    lines = ["# label:color_rgb:parts:actions", "name r g b", *(line.format(*row) for row in rows)]
    (tmp_path / "labelmap.txt").write_text("\n".join(lines))
    names = class_names(str(tmp_path))
    assert names[colour_value(128, 0, 64)] == names[1] == "cap: size 2 (red)"


def test_a_mistyped_colour_is_named(tmp_path):
    (tmp_path / "labelmap.txt").write_text("background:0,0,0::\ncap:128,O,0::")
    with pytest.raises(hl.InputError, match="'cap:128,O,0::' must be a name and a colour"):
        class_names(str(tmp_path))
