"""The settings of HOG and LBP beyond the defaults. `tests/compat` compares with the peers."""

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
    "l1": (hl.HOG, {"norm": "l1"}),
    "grey centred": (hl.HOG, {"gamma": True}),
    "ring": (hl.LBP, {"radius": 2, "points": 12}),
    "invariant": (hl.LBP, {"mapping": "invariant"}),
    "counted": (hl.LBP, {"radius": 1.5, "mapping": "invariant-uniform", "root": True}),
}
every_variant = pytest.mark.parametrize(("kind", "settings"), VARIANTS.values(), ids=VARIANTS)
HOGS = {name: settings for name, (kind, settings) in VARIANTS.items() if kind is hl.HOG}
HOGS["default"] = {}
every_hog = pytest.mark.parametrize("settings", HOGS.values(), ids=HOGS)
STAGES = ["sobel", "binning", "normalisation"]


@every_variant
def test_the_kernel_is_the_definition_on_any_device(kind, settings):
    wanted = kind(**settings)(IMAGES)
    assert_close(kind(**settings, backend="torch")(IMAGES / 255), wanted, rtol=0, atol=2e-3)
    got, counts = counted(lambda: kind(**settings).to(DEVICE)(IMAGES.to(DEVICE)).cpu())
    assert_close(got, wanted, rtol=0, atol=2e-3)
    assert (counts.waits.total(), counts.doubles) == (1, set())


@pytest.mark.parametrize("name", ["opencv", "scikit-image", "ring"])
def test_they_export(tmp_path, name):
    kind, settings = VARIANTS[name]
    layer = kind(**settings)
    session = onnxruntime.InferenceSession(hl.export(layer, tmp_path / "a.onnx", (45, 54)))
    [vectors] = session.run(None, {"images": IMAGES.numpy()})
    np.testing.assert_allclose(vectors, layer(IMAGES), atol=2e-3)


@every_variant
def test_its_settings_make_it_again(kind, settings):
    layer = kind(**settings)
    again = kind(**layer.settings())
    assert str(again) == str(layer)
    assert torch.equal(again(IMAGES), layer(IMAGES))


@pytest.mark.parametrize("name", ["default", "opencv", "oblong"])
def test_a_hog_that_was_never_called_compiles_to_one_graph(name):
    torch.compiler.reset()
    hog = hl.HOG(**HOGS[name])
    compiled = torch.compile(lambda x: (hog(x), hog.cells(x)), fullgraph=True, backend="eager")
    assert_close(compiled(IMAGES), (hog(IMAGES), hog.cells(IMAGES)), rtol=1e-5, atol=2e-3)


@every_hog
def test_hog_has_finite_gradients(settings):
    images = (IMAGES / 255).requires_grad_()
    hl.HOG(**settings)(images).sum().backward()
    assert images.grad.isfinite().all()
    assert images.grad.any()


@every_hog
def test_every_hog_is_its_three_stages(settings):
    hog = hl.HOG(**settings)
    assert [name for name, _ in hog.named_children()] == STAGES
    gradients = hog.sobel(IMAGES)
    assert gradients.shape == IMAGES.shape
    blocks = hog.normalisation(hog.binning(gradients))
    assert_close(blocks.flatten(1), hog(IMAGES), rtol=0, atol=1e-4)


@every_hog
@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_can_be_hooked_or_replaced(settings, stage):
    hog = hl.HOG(**settings)
    hog.get_submodule(stage).register_forward_hook(lambda _, __, output: output * 0)
    assert not hog(IMAGES).any()

    hog = hl.HOG(**settings)
    keep_nothing = torch.nn.Threshold(torch.inf, 0)
    hog.set_submodule(stage, torch.nn.Sequential(hog.get_submodule(stage), keep_nothing))
    assert not hog(IMAGES).any()
    assert hl.HOG(**settings)(IMAGES).any()


@every_hog
def test_a_cell_holds_the_votes_of_its_own_pixels(settings):
    hog = hl.HOG(**settings)
    height, width = hog.convention.cell
    magnitudes = hog.sobel(IMAGES)[:, 2]
    sums = torch.nn.functional.avg_pool2d(magnitudes, (height, width)) * height * width
    cells = hog.cells(IMAGES)
    assert cells.shape == (*sums.shape, hog.bins)
    assert_close(cells.sum(dim=3), sums, rtol=1e-5, atol=1e-3)


def test_plain_cells_are_refused_where_each_block_has_its_own():
    hog = hl.HOG(preset="opencv")
    with pytest.raises(hl.InputError, match="pass the output of its binning"):
        hog.normalisation(hog.cells(IMAGES))


def test_an_oblong_block_is_named_when_it_does_not_fit():
    with pytest.raises(hl.InputError, match="needs 16 x 64 pixels"):
        hl.HOG(cell=(8, 32))(IMAGES)


@pytest.mark.parametrize(
    "settings",
    [
        {"norm": "l2"},
        {"cell": (8, 8), "block": (2, 2), "stride": 8},
        {"gradient": "sobel", "voting": "split", "clip": 0.2, "window": 0},
        {"colour": False, "gamma": False, "signed": False, "shared": False},
    ],
    ids=str,
)
def test_naming_the_defaults_gives_the_default_layer(settings):
    hog = hl.HOG(**settings)
    assert str(hog) == str(hl.HOG())
    assert torch.equal(hog(IMAGES), hl.HOG()(IMAGES))


def test_a_flat_image_has_one_code_and_turning_keeps_the_invariant_ones():
    flat = torch.full((1, 1, 20, 20), 77, dtype=torch.uint8)
    assert hl.LBP(radius=2, mapping="none").codes(flat)[0, 3:-3, 3:-3].unique().tolist() == [255]
    layer = hl.LBP(block=32, mapping="invariant")
    image = noise(1, 1, 32, 32)
    assert layer(image).shape == (1, 36)
    assert torch.equal(layer(image), layer(image.rot90(1, (2, 3))))


@pytest.mark.parametrize("settings", [{}, {"radius": 2, "points": 12}], ids=str)
def test_contrast_is_the_variance_on_the_circle(settings):
    layer = hl.LBP(**settings)
    ramp = (10 * torch.arange(20, dtype=torch.uint8)).expand(1, 1, 20, 20)
    amplitude = 10 * settings.get("radius", 1)  # of the cosine that the samples follow
    inner = layer.contrast(ramp)[0, 3:-3, 3:-3]
    assert_close(inner, torch.full_like(inner, amplitude**2 / 2), rtol=1e-3, atol=0)


def test_a_circle_follows_its_layers_backend(monkeypatch):
    layer = hl.LBP(radius=2)
    wanted = layer.codes(IMAGES)
    layer.backend = "torch"
    monkeypatch.setattr("hoglbp_torch.kernels.dispatch.find_kernel", pytest.fail)
    assert torch.equal(layer.codes(IMAGES), wanted)


def test_a_config_can_use_them(hoglbp, stripes):
    settings = "hog.preset=opencv", "hog.cell=[8, 6]", "lbp.radius=2", "lbp.points=12"
    options = [word for setting in settings for word in ("--set", setting)]
    hoglbp("train", "--data", stripes, "--hidden", 10, "--out", "run", *options)
    model = hl.load("run")
    assert model.features["hog"].sobel.gamma
    assert model.features["lbp"].circle.points == 12
    assert hl.evaluate(model).metrics["accuracy"] == 1
    assert model.explain(stripes / "fence/1.png")
