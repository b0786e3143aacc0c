"""The settings of HOG and LBP beyond the lecture's. `tests/compat` compares with the peers."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

import hoglbp_torch as hl
from tests.helpers import hard_images, noise
from tests.stand_in import DEVICE, counted

IMAGES = torch.stack([each.expand(3, -1, -1) for each in hard_images(45, 54).values()])
VARIANTS = {
    "opencv": (hl.HOG, {"preset": "opencv"}),
    "scikit-image": (hl.HOG, {"preset": "scikit-image", "bins": 8, "norm": "l1-sqrt"}),
    "oblong": (hl.HOG, {"cell": (4, 6), "block": (1, 3), "stride": (8, 6), "norm": "l1"}),
    "signed": (hl.HOG, {"signed": True, "voting": "whole", "gradient": "centred", "stride": 5}),
    "whole sobel": (hl.HOG, {"voting": "whole", "window": 3.0, "shared": True}),
    "ring": (hl.LBP, {"radius": 2, "points": 12}),
    "invariant": (hl.LBP, {"mapping": "invariant"}),
    "counted": (hl.LBP, {"radius": 1.5, "mapping": "invariant-uniform", "root": True}),
}
every_variant = pytest.mark.parametrize(("kind", "settings"), VARIANTS.values(), ids=VARIANTS)


@every_variant
def test_the_kernel_is_the_definition_on_any_device(kind, settings):
    wanted = kind(**settings)(IMAGES)
    assert_close(kind(**settings, backend="torch")(IMAGES / 255), wanted, rtol=0, atol=2e-3)
    got, counts = counted(lambda: kind(**settings).to(DEVICE)(IMAGES.to(DEVICE)).cpu())
    assert_close(got, wanted, rtol=0, atol=2e-3)
    assert (counts.waits.total(), counts.doubles) == (1, set())


@pytest.mark.parametrize("name", ["opencv", "scikit-image", "ring"])
def test_they_export(tmp_path, name):
    layer = VARIANTS[name][0](**VARIANTS[name][1])
    session = onnxruntime.InferenceSession(hl.export(layer, tmp_path / "a.onnx", (45, 54)))
    np.testing.assert_allclose(
        session.run(None, {"images": IMAGES.numpy()})[0], layer(IMAGES), atol=2e-3
    )


@pytest.mark.parametrize("name", ["opencv", "scikit-image", "oblong"])
def test_hog_has_finite_gradients(name):
    images = (IMAGES / 255).requires_grad_()
    hl.HOG(**VARIANTS[name][1])(images).sum().backward()
    assert images.grad.isfinite().all()
    assert images.grad.any()


def test_spelling_out_the_lectures_settings_changes_nothing():
    assert_close(hl.HOG(cell=(8, 8), norm="l2")(IMAGES), hl.HOG()(IMAGES), rtol=0, atol=1e-4)


def test_a_flat_image_has_one_code_and_turning_keeps_the_invariant_ones():
    flat = torch.full((1, 1, 20, 20), 77, dtype=torch.uint8)
    assert hl.LBP(radius=2, mapping="none").codes(flat)[0, 3:-3, 3:-3].unique().tolist() == [255]
    layer, image = hl.LBP(block=32, mapping="invariant"), noise(1, 1, 32, 32)
    assert layer(image).shape == (1, 36)
    assert torch.equal(layer(image), layer(image.rot90(1, (2, 3))))


def test_a_config_can_use_them(hoglbp, stripes):
    settings = "hog.preset=opencv", "hog.cell=[8, 6]", "lbp.radius=2", "lbp.points=12"
    options = [word for setting in settings for word in ("--set", setting)]
    hoglbp("train", "--data", stripes, "--hidden", 10, "--out", "run", *options)
    model = hl.load("run")
    assert (model.features["hog"].variant.rule.gamma, model.features["lbp"].points) == (True, 12)
    assert hl.evaluate(model).metrics["accuracy"] == 1
    assert model.explain(stripes / "fence/1.png")
