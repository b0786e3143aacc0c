"""A defect finder learns good parts, finds what differs, and bears what should not matter."""

import copy

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

import hoglbp_torch as hl
from hoglbp_torch.defects import defect_fitting
from hoglbp_torch.defects.alignment import shifted
from hoglbp_torch.defects.calibration import upper_limit
from hoglbp_torch.defects.cell_statistics import spots_and_colours
from hoglbp_torch.defects.defect_scoring import image_auroc
from hoglbp_torch.features.resize import resize
from tests.helpers import hard_images, needs_cuda, noise
from tests.made_parts import SIZE, SPOT, cloth, plate, spotted, washer
from tests.stand_in import DEVICE, counted

each_part = pytest.mark.parametrize("part", [plate, cloth, washer])


@pytest.fixture(scope="module")
def models():
    return {part: hl.DefectFinder().fit([*map(part, range(60))]) for part in (plate, cloth, washer)}


def labels(model, images):
    return [result["label"] for result in model(images)]


def scores(model, images):
    return torch.tensor([result["score"] for result in model(images)])


def middle(result):
    return result["boxes"][0].view(2, 2).mean(dim=0).tolist()


def test_it_tells_fixed_parts_from_surfaces_and_loose_parts(models):
    placements = [model.placement for model in models.values()]
    assert placements == ["fixed", "surface", "loose"]


@each_part
def test_good_parts_pass_at_other_exposures_too(models, part):
    good = torch.stack([part(seed) for seed in range(100, 120)])
    for gain in 0.7, 1, 1.2:
        assert labels(models[part], (good * gain).round().clamp(max=255).byte()).count("good") >= 19


@each_part
@pytest.mark.parametrize("zoom", [1, 3])
def test_a_spot_is_boxed_and_mapped_in_the_images_own_pixels(models, part, zoom):
    size = SIZE[0] * zoom, SIZE[1] * zoom
    [result] = models[part]([resize(spotted(part(100)), size)])
    assert result["label"] == "defect"
    assert (result["boxes"] / zoom).tolist() == [pytest.approx(SPOT, abs=12)]  # boxes are coarse
    assert result["map"].shape == size
    y, x = divmod(int(result["map"].argmax()), size[1])
    assert [x / zoom, y / zoom] == pytest.approx([78, 44], abs=8)


def test_a_shifted_part_passes_and_its_defect_is_found_where_it_is(models):
    moved = [plate(seed, shift) for seed, shift in enumerate([(5, 0), (-4, 4), (0, -5)], 100)]
    assert labels(models[plate], moved) == ["good"] * 3
    [result] = models[plate]([spotted(moved[1])])
    assert middle(result) == pytest.approx([78, 44], abs=2)


def test_a_missing_hole_is_found_though_plain_metal_is_usual_elsewhere(models):
    [result] = models[plate]([plate(100, holes=(36, 92))])
    assert middle(result) == pytest.approx([60, 66], abs=6)


@each_part
def test_a_blank_image_fails_and_wild_scores_stay_apart(models, part):
    blank = [torch.full((1, *SIZE), level, dtype=torch.uint8) for level in (0, 120, 255)]
    assert labels(models[part], blank) == ["defect"] * 3
    wild = [result["score"] for result in models[part](noise(6, 3, *SIZE))]
    assert len(set(wild)) == 6
    assert 0.5 < min(wild) < max(wild) < 1


def test_a_threshold_moves_the_label_and_the_boxes_but_not_the_score(models):
    image = spotted(plate(100))
    [usual] = models[plate]([image])
    [at], [beyond] = (models[plate]([image], usual["score"] + step) for step in (0, 1e-9))
    assert (at["label"], len(at["boxes"])) == ("defect", 1)
    assert (beyond["label"], beyond["boxes"].shape) == ("good", (0, 4))
    assert beyond["score"] == usual["score"]


@pytest.mark.parametrize("count", [20, 200])
def test_the_limit_gives_about_the_false_alarms_asked_for(count):
    rng = np.random.default_rng(0)
    limits = [upper_limit(rng.lognormal(0, 0.2, count), 0.02) for _ in range(200)]
    assert 0.005 < (rng.lognormal(0, 0.2, (2000, 1)) > limits).mean() < 0.03


def test_faulty_training_parts_are_named_and_do_not_loosen_the_limit(caplog):
    parts = [spotted(plate(seed)) if seed == 7 else plate(seed) for seed in range(60)]
    model = hl.DefectFinder().fit(parts)
    assert "check that they are good (1): image 7." in caplog.text
    assert labels(model, [plate(100, holes=(36, 92)), plate(101)]) == ["defect", "good"]


def test_copies_are_learnt_once_and_too_few_parts_are_refused(caplog):
    model = hl.DefectFinder().fit([plate(seed % 4) for seed in range(12)])
    assert len(model.held_out) == 4
    assert "only 4 different good parts" in caplog.text
    for parts, message in ([plate(0)], "at least 2"), ([plate(0)] * 3, "copies of one image"):
        with pytest.raises(hl.InputError, match=message):
            model.fit(parts)
    with pytest.raises(hl.InputError, match="all of one group"):
        model.fit([plate(0), plate(1)], groups=["a", "a"])
    assert labels(model, [spotted(plate(100))]) == ["defect"]  # a failed fit changes nothing


def test_only_a_sample_of_many_parts_is_kept_but_all_are_learnt(monkeypatch, models):
    monkeypatch.setattr(defect_fitting, "_MOST_TRIED", 8)
    model = hl.DefectFinder().fit([*map(plate, range(60))])
    assert len(model.held_out) == 40
    assert_close(model.network.gaussians.state_dict(), models[plate].network.gaussians.state_dict())


@each_part
def test_the_definitions_and_a_reloaded_model_agree(models, part, tmp_path):
    images = [part(100), spotted(part(101))]
    hl.save(models[part], tmp_path / "model")
    wanted = scores(models[part], images)
    assert scores(hl.load(tmp_path / "model"), images).equal(wanted)
    assert_close(
        scores(hl.load(tmp_path / "model", backend="torch"), images), wanted, rtol=0, atol=1e-4
    )


def test_the_kernels_equal_their_definitions():
    for image in hard_images(24, 40).values():
        wanted = spots_and_colours(image[None], backend="torch")
        assert_close(spots_and_colours(image[None]), wanted, rtol=0, atol=2e-4)
    shifts = torch.tensor([[0, 0], [2, -3], [-9, 11], [4, -7]])
    for maps in noise(4, 3, 5, 7), noise(4, 1, 5, 7).float():
        assert shifted(maps, shifts).equal(shifted(maps, shifts, backend="torch"))
    assert shifted(maps, shifts)[1, 0, 2, 0] == maps[1, 0, 0, 3]


def test_auroc_is_scikit_learns_with_ties():
    values, is_faulty = np.random.default_rng(0).integers(0, [[9], [2]], (2, 50))
    assert image_auroc(values, is_faulty == 1) == pytest.approx(roc_auc_score(is_faulty, values))
    assert image_auroc(values, is_faulty == 2) is None


@each_part
def test_it_trains_and_answers_on_a_device(models, part):
    images = [part(100), spotted(part(101))]
    model, counts = counted(lambda: hl.DefectFinder().to(DEVICE).fit([*map(part, range(6))]))
    assert not counts.doubles
    assert counted(lambda: labels(model, images))[0] == ["good", "defect"]

    model = counted(lambda: copy.deepcopy(models[part]).to(DEVICE))[0]
    counted(lambda: model(images))
    results, counts = counted(lambda: model(images))
    assert [each.dtype for each in counts.uploads] == [torch.uint8]
    assert counts.waits == {"_to_copy": 1}
    assert [each["score"] for each in results] == pytest.approx(
        scores(models[part], images), abs=2e-3
    )


@needs_cuda
@each_part
def test_cuda_agrees_with_the_cpu(models, part):
    model = hl.DefectFinder().to("cuda").fit([*map(part, range(60))])
    images = [part(100), spotted(part(101))]
    assert_close(scores(model, images), scores(models[part], images), rtol=0, atol=0.03)
