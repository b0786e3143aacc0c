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
    slack = 2 * variation.get("zoom", 1) + 2
    assert result["boxes"].tolist() == [pytest.approx(truth.boxes[0], abs=slack)]
    assert result["centroids"].tolist() == [pytest.approx(truth.centroids[0], abs=2)]
    assert result["depths"].tolist() == pytest.approx([3.5], rel=0.06)


def test_none_one_or_several_even_in_dim_light(model):
    results = model(
        [
            bin_photo(51)[0],
            bin_photo(52, [4])[0] / 400,
            bin_photo(53, [3, 7])[0],
            torch.zeros(3, 2, 2),
        ]
    )
    assert [sorted(each["depths"].round().tolist()) for each in results] == [[], [4], [3, 7], []]
    assert results[0]["boxes"].shape == (0, 4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_reloaded_model_is_the_same(model, tmp_path, device):
    save(model, tmp_path / "model")
    assert_close(
        load(tmp_path / "model", device, "torch")(PHOTOS), model(PHOTOS), check_device=False
    )


def test_the_published_method_on_one_flat_colour_without_distances():
    flat = torch.where(
        torch.from_numpy(MASKS[0]), torch.tensor([200, 0, 0])[:, None, None], 90
    ).byte()
    [result] = Locator(read_config("barrel-classic")).fit([flat], MASKS[:1])([flat])
    assert result["boxes"].tolist() == true_objects(MASKS[0], 1).boxes.tolist()
    assert result["depths"].isnan().all()


def test_a_mask_in_pieces_is_merged_by_count_or_by_gap():
    mask = bin_photo(0, [3, 6], post=True)[1]
    mask[0, 0] = True  # a slip of the pen
    assert [len(true_objects(mask, count).area) for count in (4, 2, 1, None)] == [4, 2, 1, 2]


def test_an_inverted_mask_or_a_missing_distance_is_refused():
    for masks, depths, message in (
        ([~MASKS[0]], [2], "inverted"),
        ([bin_photo(0, [5, 5])[1]], [5], "missing"),
    ):
        with pytest.raises(InputError, match=f"photo 0.*{message}"):
            Locator(read_config("barrel")).fit(PHOTOS[:1], masks, [depths])


def test_a_grey_photo_is_refused(model):
    with pytest.raises(InputError, match="grey"):
        model([PHOTOS[0][:1]])
    for call, image in (model.mask, PHOTOS[0][:1]), (model.network, PHOTOS[0][None, :1]):
        with pytest.raises(InputError, match="grey"):
            call(image)


def test_its_network_gives_each_pixels_odds(model):
    [odds] = model.network(PHOTOS[0][None]).numpy()
    assert ((odds > 0) == MASKS[0]).mean() > 0.99


def test_a_second_fit_starts_afresh_and_a_threshold_of_0_is_0():
    squat = [photo[:, ::2] for photo in PHOTOS], [mask[::2] for mask in MASKS]
    twice = Locator().fit(PHOTOS, MASKS, DEPTHS).fit(*squat)
    assert twice.config == read_config("barrel")
    assert twice.facts() == Locator().fit(*squat).facts()
    assert Locator(read_config("barrel", {"threshold": 0})).fit(PHOTOS, MASKS).threshold == 0


@pytest.mark.parametrize("gains", [(0.35, 0.35, 0.35), (1.2, 1, 0.65), (0.75, 1, 1.3)], ids=str)
def test_barrels_are_found_in_another_light(data, gains):
    barrels = read_dataset(data / "barrels")
    model = Locator().fit(barrels.train[::2])
    light = torch.tensor(gains)[:, None, None]
    right = 0
    for sample in barrels.train[1::2]:
        [result] = model([(read_image(sample) * light).clamp(max=255).byte()])
        truth = true_objects(sample.read_mask(), len(sample.distances)).boxes
        right += (iou(as_boxes(result["boxes"][:1]), truth) >= 0.5).any()
    assert right >= 10
