"""Against scikit-image itself, over random settings, sizes and dtypes."""

import numpy as np
import pytest
import torch
from skimage import data as samples
from skimage import feature

import hoglbp_torch as hl
from hoglbp_torch.compat import hog, local_binary_pattern
from tests.helpers import patchwork

DTYPES = ["uint8", "float64", "float32", "uint16", "int64", "bool", "smooth"]


def as_dtype(pixels, dtype):
    if dtype == "smooth":  # flat but for rounding errors, which then choose bins and bits
        return (pixels / 255 + np.roll(pixels, 1, 0) / 255 * 0.3) / 1.3
    if dtype == "bool":
        return pixels > 128
    if dtype.startswith("float"):
        return (pixels / 255).astype(dtype)
    if dtype == "uint16":
        return pixels.astype(dtype) * 257
    return pixels.astype(dtype)


@pytest.mark.parametrize("seed", range(14))
def test_hog(seed):
    rng = np.random.default_rng(seed)
    channels = [None, 3, 3, 4][seed % 4]
    image = as_dtype(patchwork(rng, *rng.integers(40, 90, 2), channels), DTYPES[seed % 7])
    settings = {
        "orientations": [9, 8, 12][seed % 3],
        "pixels_per_cell": tuple(rng.integers(2, 13, 2).tolist()),
        "cells_per_block": (int(rng.integers(1, 4)), 2 + seed % 2),
        "block_norm": ["L1", "L1-sqrt", "L2", "L2-Hys"][seed // 2 % 4],
        "transform_sqrt": rng.random() < 0.4,
        "feature_vector": rng.random() < 0.5,
        "visualize": True,
    }
    if channels:
        settings["channel_axis"] = int(rng.choice([0, -1]))
        image = np.moveaxis(image, 2, settings["channel_axis"])
    for got, wanted in zip(hog(image, **settings), feature.hog(image, **settings), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-4, strict=True)


@pytest.mark.parametrize(("bins", "roots"), [(8, False), (12, False), (9, True)])
def test_ties_follow_numpy_on_any_processor(monkeypatch, bins, roots):
    """With AVX-512, the last bit of NumPy's arctangent is not always that of the C library's."""
    arctan2 = np.arctan2

    def lower_in_the_last_bit(y, x):
        is_exact = (np.multiply(x, y) == 0) | (np.abs(x) == np.abs(y))
        return np.where(is_exact, arctan2(y, x), np.nextafter(arctan2(y, x), 0))

    image = np.random.default_rng(0).integers(0, 13, (43, 50, 3)) / 10
    settings = {"orientations": bins, "transform_sqrt": roots, "channel_axis": 2}
    here = feature.hog(image, **settings)
    np.testing.assert_allclose(hog(image, **settings), here, atol=1e-4)

    monkeypatch.setattr(np, "arctan2", lower_in_the_last_bit)
    elsewhere = feature.hog(image, **settings)
    assert abs(elsewhere - here).max() > 0.01
    np.testing.assert_allclose(hog(image, **settings), elsewhere, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*floating-point")
@pytest.mark.parametrize("method", ["default", "ror", "uniform", "nri_uniform", "var"])
def test_local_binary_pattern(method):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        image = as_dtype(patchwork(rng, *rng.integers(1, 70, 2), None), DTYPES[seed % 7])
        points = int(rng.choice([1, 3, 4, 8, 8, 12, 16, 24, 31]))
        radius = rng.choice([0.5, 1, 1, 1.5, 2, 3, 8])
        got = local_binary_pattern(image, points, radius, method)
        wanted = feature.local_binary_pattern(image, points, radius, method)
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_the_presets_give_the_same_from_the_layers(backend):
    photo = samples.astronaut()[100:200, 150:240]
    batch = torch.from_numpy(photo).permute(2, 0, 1)[None]
    vectors = hl.HOG(block=3, preset="scikit-image", backend=backend)(batch)
    np.testing.assert_allclose(vectors[0], feature.hog(photo, channel_axis=2), atol=1e-4)
    codes = hl.LBP(radius=2, points=16, preset="scikit-image", backend=backend).codes(batch[:, :1])
    wanted = feature.local_binary_pattern(photo[..., 0], 16, 2, "nri_uniform")
    np.testing.assert_array_equal(codes[0], wanted)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image: hog(image, block_norm="Linf"), "block_norm must be one of"),
        (lambda image: hog(image[:10]), "too small"),
        (lambda image: hog(np.dstack([image] * 3)), "channel_axis"),
        (lambda image: hog(image * np.nan), "finite"),
        (lambda image: hog(image, pixels_per_cell=(0, 8)), "pixels_per_cell"),
        (lambda image: local_binary_pattern(image, 8, 1, "unifrom"), "method must be one of"),
        (lambda image: local_binary_pattern(image, 40, 5), "P: a code has at most 31"),
        (lambda image: local_binary_pattern(image[None], 8, 1), "2-dimensional"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call(samples.camera()[:64, :64])
