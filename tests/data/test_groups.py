"""A group stays on one side of every split: the test's, and those that training makes itself."""

import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch

import hoglbp_torch as hl
from hoglbp_torch.core.group_splits import NO_FOLD, group_folds, group_hold_out
from hoglbp_torch.data.classes import Labelled
from hoglbp_torch.data.holding_out import split
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.detect.templates import bank
from hoglbp_torch.learners import ridge, validation
from hoglbp_torch.locate import locator_fitting
from tests.helpers import bin_photo, noise

PEOPLE = "ann", "bob", "cy", "di", "ed", "flo"
PERSON = r"/([a-z]+)_"
QUICK = {"feature": "thumbnail", "learner": "ridge", "size": (16, 16)}


@pytest.fixture(scope="module")
def moods(tmp_path_factory):
    """Each person's photos in one mood are near copies. The moods have nothing in common."""
    root = tmp_path_factory.mktemp("moods")
    for number, person in enumerate(PEOPLE):
        for offset, mood in enumerate(["glad", "sad"]):
            (root / mood).mkdir(exist_ok=True)
            face = noise(1, 16, 16, seed=2 * number + offset) // 2
            for shot in range(4):
                photo = face + noise(1, 16, 16, seed=100 + shot) // 16 + 8 * shot
                to_pil(photo).save(root / mood / f"{person}_{shot}.png")
    return root


def people(samples):
    return {sample.path.name.partition("_")[0] for sample in samples}


@pytest.mark.parametrize("seed", range(20))
def test_any_groups_stay_whole_and_leave_training_every_class(seed):
    rng = random.Random(seed)
    count, classes, most = rng.randint(2, 60), rng.randint(1, 8), rng.randint(1, 20)
    labels = [rng.randrange(classes) for _ in range(count)]
    groups = [rng.randrange(most) for _ in range(count)]
    folds = group_folds(labels, groups, 3, seed)
    splits = [[each == fold for each in folds] for fold in range(3)]
    for is_held in *splits, group_hold_out(labels, groups, 0.3, seed):
        assert len(set(zip(groups, is_held, strict=True))) == len(set(groups))
        assert {label for label, held in zip(labels, is_held, strict=True) if not held} == set(
            labels
        )


def test_classes_are_divided_evenly_whether_groups_span_them_or_not():
    labels = [index % 3 for index in range(90)]
    spanning, nested = [index // 9 for index in range(90)], [index % 30 for index in range(90)]
    for groups in spanning, nested:
        folds = group_folds(labels, groups, 5, seed=0)
        assert set(Counter(zip(labels, folds, strict=True)).values()) == {6}
        assert sum(group_hold_out(labels, groups, 0.2, seed=0)) == 18
    assert group_hold_out(labels, spanning, 0.2, seed=None) == [False] * 72 + [True] * 18
    assert group_hold_out("aabb", [0, 1, 2, 3], 0.1, seed=None) == [False, True, False, True]
    assert group_folds("aab", [0, 1, 2], 2, seed=None) == [0, 1, NO_FOLD]


def test_folds_of_groups_do_not_flatter(moods, tmp_path):
    assert hl.train(moods, out=tmp_path / "plain", **QUICK).metrics["accuracy"] == 1
    sweep = hl.train(moods, out=tmp_path / "folds", folds=2, groups=PERSON, **QUICK)
    for run in sweep:
        assert len(people(run.model.data.test)) == 3
        assert not people(run.model.data.train) & people(run.model.data.test)
        assert run.metrics["accuracy"] < 0.9
    assert len(str(hl.evaluate(sweep)).splitlines()) == 3


def test_a_test_part_loses_the_groups_that_were_trained_on(hoglbp, moods):
    for file in moods.glob("*/*.png"):
        is_test = file.name.startswith(("ann", "bob_0"))
        folder = Path("data", "test" if is_test else "train", file.parent.name)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    options = "--feature", "thumbnail", "--learner", "ridge", "--size", 16, 16
    said = hoglbp("train", "--data", "data", "--groups", PERSON, *options).err
    assert "6 groups: bob, cy" in said
    assert "group that was trained on (2): test/glad/bob_0.png" in said
    assert hl.evaluate().metrics["count"] == hl.evaluate(data="data").metrics["count"] == 8
    hoglbp("train", "--data", "data", "--groups", "glad|sad", *options, fails="add --folds")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--groups", "*_"], "not a regular expression"),
        (["--groups", "zoe"], "matches no image's path, such as glad/ann_0.png"),
        (["--groups", ".*"], "a group of its own"),
        (["--groups", "^[a-z]+"], "not the class"),
        (["--groups", PERSON, "--folds", 7], "gives 6: lower --folds"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused(hoglbp, moods, options, message):
    hoglbp("train", "--data", moods, *options, fails=message)
    assert not list(Path("runs").glob("*"))


@pytest.mark.parametrize("in_memory", [6000, 10])
def test_ridge_is_not_made_sure_of_itself_by_near_copies(monkeypatch, in_memory):
    monkeypatch.setattr(ridge, "MOST_IN_MEMORY", in_memory)
    monkeypatch.setattr(ridge, "_BATCH", 48)
    groups = torch.arange(24).repeat(8)
    vectors, labels = noise(24, 200).float()[groups] + noise(192, 200, seed=1) / 8, groups % 2
    assert hl.Ridge(200, 2).fit(vectors, labels).suggested_threshold > 0.95
    assert hl.Ridge(200, 2).fit(vectors, labels, groups=groups).suggested_threshold < 0.7
    hl.Ridge(200, 2).fit(vectors, labels, groups=labels)  # nothing can be held out


@pytest.mark.parametrize("method", [{}, {"feature": "thumbnail", "learner": "svm"}])
def test_a_classifier_tunes_itself_on_whole_groups(moods, monkeypatch, method):
    monkeypatch.setattr(validation, "ordered_folds", None)  # the folds that know of no groups
    files = sorted(moods.glob("glad/*")) + sorted(moods.glob("sad/*_0.png"))
    labels = [file.parent.name for file in files]
    by_pattern = hl.Classifier(**method, settings={"size": (16, 16), "groups": r"([a-z]+)_\d.png"})
    by_list = hl.Classifier(**method, settings={"size": (16, 16)})
    by_pattern.fit(files, labels)
    by_list.fit(files, labels, groups=[file.name[:2] for file in files])
    torch.testing.assert_close(by_pattern.state_dict(), by_list.state_dict())
    with pytest.raises(hl.InputError, match="30 images but 2 groups"):
        by_list.fit(files, labels, groups=[1, 2])
    with pytest.raises(hl.InputError, match="no path"):
        by_pattern.fit(noise(2, 1, 16, 16), ["glad", "sad"])


class Stop(Exception):
    """Ends training once it has made its split."""


def test_templates_are_calibrated_on_whole_groups(monkeypatch):
    def learn(miner, scenes, rounds):
        raise Stop(Counter(scene.group for scene in scenes))

    monkeypatch.setattr(bank.Miner, "learn", learn)
    images, boxes = noise(15, 1, 64, 64), [[[8, 8, 48, 48]]] * 15
    with pytest.raises(Stop) as stop:
        hl.Detector("template").fit(images, boxes, groups=list(range(5)) * 3)
    assert list(stop.value.args[0].values()) == [3] * 4


def test_a_locator_is_cross_validated_on_whole_groups(monkeypatch):
    def fit_colours(network, photos, seed, progress):
        raise Stop([photo.depths for photo in photos])

    monkeypatch.setattr(locator_fitting, "_fit_colours", fit_colours)
    depths = [[2], [3], [4], [5]]
    images, masks = zip(*(bin_photo(0, each, zoom=0.5) for each in depths), strict=True)
    with pytest.raises(Stop) as stop:
        hl.Locator().fit(images, masks, depths, groups=["a", "a", "b", "c"])
    assert stop.value.args[0] == [[4], [5]]


def test_a_group_with_all_of_a_class_is_in_no_fold_and_is_named():
    files = {"a1": "x", "b1": "x", "c1": "x", "c2": "rare", "a2": "x"}
    samples = [Labelled(label, file=file) for file, label in files.items()]
    config = hl.read_config("auto", {"groups": "[a-z]", "folds": 2, "fold": 1})
    dataset = split(hl.Dataset("", samples, []), config, lambda sample: sample.label)
    assert [sample.file for sample in dataset.test] == ["a1", "a2"]
    assert dataset.notes[-1].endswith("lack a class (2): c1, c2.")


def test_a_copy_of_the_data_is_scored_without_its_trained_groups(moods, tmp_path):
    run = hl.train(moods, groups=PERSON, out=tmp_path / "run", **QUICK)
    copy = shutil.copytree(moods, tmp_path / "copy")
    for person in PEOPLE:
        to_pil(noise(1, 16, 16, seed=99)).save(copy / f"glad/{person}_new.png")
    assert people(hl.evaluate(run.model, copy).samples) == people(run.model.data.test)
