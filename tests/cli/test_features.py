from pathlib import Path

import numpy as np
import torch

from hoglbp_torch import HOG, HOGLBP, Sobel, read_image
from tests.helpers import write_images


def test_npy_has_a_row_for_each_listed_image(hoglbp):
    files = hoglbp("features", write_images(Path("many"), 70), "--out", "all.npy").out.split()
    expected = HOGLBP()(torch.stack([read_image(file) for file in files]))
    np.testing.assert_array_equal(np.load("all.npy"), expected)
    assert expected.shape == (70, 11064)


def test_text_and_pictures(hoglbp):
    file = write_images(Path("one"), 1, size=(50, 70)) / "1.png"
    options = "--feature", "hog", "--set", "hog.bins=6", "--draw", "pictures"
    hoglbp("features", file, "--out", "hog.txt", *options)
    image = read_image(file)[None]
    np.testing.assert_array_equal(np.loadtxt("hog.txt", np.float32), HOG(bins=6)(image)[0])
    np.testing.assert_array_equal(read_image("pictures/1-magnitude.png")[0], Sobel()(image)[0, 2])
    strokes = read_image("pictures/1-hog.png")[0].float()
    assert strokes.mean(dim=0).std() > 2 * strokes.mean(dim=1).std()  # upright, like the stripes


def test_mixed_sizes_need_a_size_and_a_failure_keeps_the_old_file(hoglbp):
    inputs = write_images(Path("a"), 1), write_images(Path("b"), 1, size=(50, 70))
    hoglbp("features", *inputs, "--out", "x.npy", "--size", 160, 96)
    hoglbp("features", *inputs, "--out", "x.npy", fails="--size HEIGHT WIDTH")
    assert np.load("x.npy").shape == (2, 11064)


def test_an_input_is_never_the_output(hoglbp):
    file = (write_images(Path("a"), 1) / "1.png").rename("odd.npy")
    hoglbp("features", file, "--out", file, fails="one of the inputs")
