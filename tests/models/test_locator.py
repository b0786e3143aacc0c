from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from hoglbp_torch import InputError, Locator, load, read_config, read_dataset, read_image, save
from hoglbp_torch.core.boxes import as_boxes, iou
from hoglbp_torch.locate.regions import true_objects
from tests.helpers import bin_photo, needs_cuda

DEPTHS = [[2], [3], [4], [6], [8], [], [5, 2.5]]
PHOTOS, MASKS = zip(*(bin_photo(seed, depths) for seed, depths in enumerate(DEPTHS)), strict=True)


@pytest.fixture(scope="module")
def model():
    return Locator(read_config("barrel")).fit(PHOTOS, MASKS, DEPTHS)


@pytest.mark.parametrize(
    "variation",
    [{}, {"tilt": 30}, {"tilt": 90}, {"zoom": 3.1}, {"zoom": 0.6}, {"post": True}],
    ids=str,
)
def test_box_centroid_and_depth_of_a_blue_bin(model, variation):
    photo, mask = bin_photo(50, [3.5], **variation)
    [result], truth = model([photo]), true_objects(mask, 1)
    slack = variation.get("zoom", 1) + 1  # a block, and a pixel
    assert result["boxes"].tolist() == [pytest.approx(truth.boxes[0], abs=slack)]
    assert result["centroids"].tolist() == [pytest.approx(truth.centroids[0], abs=1)]
    assert result["depths"].tolist() == pytest.approx([3.5], rel=0.02)


def test_none_one_or_several_even_in_dim_light(model):
    empty, dim, two = bin_photo(51)[0], bin_photo(52, [4])[0] / 400, bin_photo(53, [3, 7])[0]
    results = model([empty, dim, two, torch.zeros(3, 2, 2)])
    assert [sorted(each["depths"].round().tolist()) for each in results] == [[], [4], [3, 7], []]
    assert results[0]["boxes"].shape == (0, 4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_reloaded_model_is_the_same(model, tmp_path, device):
    save(model, tmp_path / "model")
    reloaded = load(tmp_path / "model", device, "torch")
    assert_close(reloaded(PHOTOS), model(PHOTOS), check_device=False)


def test_the_published_method_on_one_flat_colour_without_distances():
    red = torch.tensor([200, 0, 0])[:, None, None]
    flat = torch.where(torch.from_numpy(MASKS[0]), red, 90).byte()
    [result] = Locator(read_config("barrel-classic")).fit([flat], MASKS[:1])([flat])
    assert result["boxes"].tolist() == true_objects(MASKS[0], 1).boxes.tolist()
    assert result["depths"].isnan().all()


def test_a_mask_in_pieces_is_merged_by_count_or_by_gap():
    mask = bin_photo(0, [3, 6], post=True)[1]
    mask[0, 0] = True  # a slip of the pen
    assert [len(true_objects(mask, count).area) for count in (4, 2, 1, None)] == [4, 2, 1, 2]


@pytest.mark.parametrize(
    ("photo", "mask", "message"),
    [
        (PHOTOS[0], ~MASKS[0], "inverted"),
        (PHOTOS[0], bin_photo(0, [5, 5])[1], "a distance is missing"),
        (PHOTOS[0][:1].expand(3, -1, -1), MASKS[0], "grey"),
    ],
    ids=["inverted mask", "missing distance", "grey in three channels"],
)
def test_a_bad_training_photo_is_refused(photo, mask, message):
    with pytest.raises(InputError, match=f"photo 0.*{message}"):
        Locator().fit([photo], [mask], [[5]])


def test_a_grey_photo_is_refused(model):
    with pytest.raises(InputError, match="grey"):
        model([PHOTOS[0][:1]])
    for call, image in (model.mask, PHOTOS[0][:1]), (model.network, PHOTOS[0][None, :1]):
        with pytest.raises(InputError, match="grey"):
            call(image)


def test_its_network_gives_each_pixels_odds(model):
    [odds] = model.network(PHOTOS[0][None]).numpy()
    assert ((odds > 0) == MASKS[0]).mean() > 0.99


def test_a_second_fit_starts_afresh_and_a_threshold_of_0_is_0(model):
    squat = [photo[:, ::2] for photo in PHOTOS], [mask[::2] for mask in MASKS]
    twice = deepcopy(model).fit(*squat)
    assert twice.config == read_config("barrel")
    assert twice.facts() == Locator().fit(*squat).facts()
    assert Locator(read_config("barrel", {"threshold": 0})).fit(PHOTOS, MASKS).threshold == 0


@pytest.fixture(scope="module")
def barrels(data):
    """A model of half of the training photos, and the other half."""
    samples = read_dataset(data / "barrels").train
    return Locator().fit(samples[::2]), samples[1::2]


@pytest.mark.parametrize("gains", [(0.35, 0.35, 0.35), (1.2, 1, 0.65), (0.75, 1, 1.3)], ids=str)
def test_barrels_are_found_in_another_light(barrels, gains):
    model, samples = barrels
    light = torch.tensor(gains)[:, None, None]
    right = 0
    for sample in samples:
        [result] = model([(read_image(sample) * light).clamp(max=255).byte()])
        truth = true_objects(sample.read_mask(), len(sample.distances)).boxes
        right += (iou(as_boxes(result["boxes"][:1]), truth) >= 0.5).any()
    assert right >= 11  # of 12
