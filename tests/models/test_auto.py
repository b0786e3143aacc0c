"""The `auto` config, and uneven classes."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import hoglbp_torch as hl
from hoglbp_torch.data.images import to_pil
from tests.helpers import noise


def patterns(classes, each, seed=0, grain=0.25):
    """Noisy copies of a smooth pattern for each class, and their labels."""
    seeds = [torch.Generator().manual_seed(number) for number in classes]
    coarse = torch.stack([torch.rand(1, 6, 6, generator=generator) for generator in seeds])
    smooth = functional.interpolate(coarse, 40, mode="bicubic").repeat_interleave(each, dim=0)
    grains = noise(len(smooth), 1, 40, 40, seed=seed) / 255 - 0.5
    return (smooth + grain * grains).clamp(0, 1), [name for name in classes for _ in range(each)]


def write(root, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / f"kind-{label}").mkdir(parents=True, exist_ok=True)
        to_pil((255 * image).byte()).save(root / f"kind-{label}/{number}.png")


def labels_of(results):
    return [result["label"] for result in results]


def test_it_finds_out_that_colour_is_what_matters():
    def tinted(seed):
        tints = torch.tensor([[130, 100, 100], [100, 115, 100]]).repeat_interleave(20, dim=0)
        return (noise(40, 1, 40, 40, seed=seed) // 3 + tints[:, :, None, None]).byte()

    labels = ["red"] * 20 + ["green"] * 20
    model = hl.Classifier().fit(tinted(0), labels)
    alone = {each.sees: each.accuracy for each in model.ingredients}
    assert alone["colours"] == 1
    assert alone["coarse shape"] < 0.8
    assert labels_of(model(tinted(1))) == labels


def test_random_labels_do_not_look_learnable():
    model = hl.Classifier().fit(noise(120, 3, 32, 32), [0, 1, 2] * 40)
    assert max(each.accuracy for each in model.ingredients) < 0.5


@pytest.mark.parametrize(("classes", "each"), [(2, 1), (2, 2), (5, 2), (150, 2)])
def test_few_images_and_many_classes(classes, each):
    model = hl.Classifier().fit(*patterns(range(classes), each))
    images, labels = patterns(range(classes), 1, seed=1)
    assert labels_of(model(images)) == labels


def test_a_saved_model_holds_only_what_was_chosen(tmp_path):
    images, labels = patterns(range(3), 6)
    model = hl.Classifier().fit(images, labels)
    hl.save(model, tmp_path / "model")
    again = hl.load(tmp_path / "model")
    chosen = [each for each in again.ingredients if each.weight]
    assert len(again.features["auto"].layers) == len(chosen) < len(again.ingredients)
    assert_close(again.network(images), model.network(images))


def test_test_images_change_nothing(tmp_path):
    states = []
    for seed, grain in (1, 0.2), (2, 2):
        write(tmp_path / f"{seed}/train", *patterns(range(3), 6))
        images, labels = patterns(range(3), 30, seed, grain)
        write(tmp_path / f"{seed}/test", functional.interpolate(images, 100 * seed), labels)
        states.append(hl.train(tmp_path / str(seed), out=tmp_path / f"run-{seed}").model)
    assert_close(*(model.state_dict() for model in states), rtol=0, atol=0)


@pytest.mark.parametrize("learner", ["perceptron", "ridge", "svm", "rbf-svm", "pairwise-svm"])
def test_a_rare_class_is_found(learner):
    def sample(rare, common, seed):
        images = noise(rare + common, 1, 32, 32, seed=seed) // 2
        images[:rare, :, :16] += 5
        return images, [1] * rare + [0] * common

    def found(balance):
        settings = {"size": (32, 32), "feature": "thumbnail", "learner": learner}
        config = hl.read_config("human", settings | {"balance": balance, "thumbnail.side": 8})
        images, labels = sample(100, 100, seed=1)
        results = hl.Classifier(config).fit(*sample(10, 190, seed=0))(images)
        return sum(result["label"] == label for result, label in zip(results, labels, strict=True))

    assert found(balance=True) > max(found(balance=False), 115)


def test_balanced_accuracy_is_shown_when_it_differs(hoglbp, tmp_path):
    write(tmp_path / "data/train", *patterns([0, 1], 4))
    write(tmp_path / "data/test", patterns([0], 10, seed=1)[0], [0] * 9 + [1])
    said = hoglbp("train", "--data", "data").out
    assert "Accuracy: 90.0%" in said
    assert "Balanced accuracy: 50.0%" in said


def test_limits_are_checked_before_any_image_is_read():
    def refused(count, **settings):
        model = hl.Classifier(hl.read_config("human", settings))
        with pytest.raises(hl.InputError) as caught:
            model.fit(["absent.png"] * count, [0, 1] * (count // 2))
        return str(caught.value)

    assert "LDA" in refused(12_002, learner="svm", lda=True, size=(176, 96))
    assert "15,000" in refused(15_002, learner="rbf-svm")
    assert "GB" in refused(200_000, learner="svm", size=(2048, 2048))


@pytest.mark.parametrize(("name", "least"), [("signs", 0.97), ("textures", 0.97)])
def test_accuracy_on_real_images(data, tmp_path, name, least):
    assert hl.train(data / name, out=tmp_path).metrics["accuracy"] >= least
