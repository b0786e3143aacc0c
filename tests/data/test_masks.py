import numpy as np
import pytest
from PIL import Image

from hoglbp_torch.data.masks import read_distances, read_mask

MASK = np.zeros((24, 32), bool)
MASK[8:16, 8:24] = True


def with_palette(colours):
    picture = Image.fromarray(MASK.astype(np.uint8))
    picture.putpalette(colours)
    return picture


@pytest.mark.parametrize(
    "picture",
    [
        Image.fromarray(MASK),
        Image.fromarray(MASK.astype(np.uint8)),
        Image.fromarray(MASK.astype(np.uint16)),
        Image.fromarray(MASK.astype(np.uint8) * 255),
        Image.fromarray((MASK[..., None] * [128, 0, 0]).astype(np.uint8)),
        Image.fromarray((MASK[..., None] * [0, 0, 0, 255]).astype(np.uint8)),
        Image.fromarray(np.where(MASK[..., None], [255, 0, 0], 255).astype(np.uint8)),
        Image.fromarray((MASK * np.where(np.arange(32) < 16, 100, 255)).astype(np.uint8)),
        with_palette([0, 0, 0, 128, 0, 0]),
        with_palette([0, 0, 0, 1, 1, 1]),
        with_palette([68, 1, 84, 253, 231, 37]),
    ],
)
def test_every_kind_of_mask_picture_reads_the_same(tmp_path, picture):
    picture.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), MASK)


@pytest.mark.parametrize("array", [MASK, MASK * 1.0, MASK[..., None] * 255, MASK & False])
def test_arrays_read_as_masks(tmp_path, array):
    np.save(tmp_path / "mask.npy", array)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.npy"), array.squeeze() > 0)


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
