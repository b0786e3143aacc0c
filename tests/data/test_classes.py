"""Class folders, their parts, and the splits that are made where they have none."""

import pytest

from hoglbp_torch import InputError, read_dataset
from hoglbp_torch.data.classes import choose_classes, match_classes
from hoglbp_torch.data.holding_out import fold, hold_out, strata


def read(root, folders, positive=""):
    """The positive class, and then the label of each training folder and of each test folder."""
    for folder in folders:
        (root / folder).mkdir(parents=True)
        for name in "1.JPG", ".DS_Store", "._1.jpg", "Thumbs.db", "README.md":
            (root / folder / name).touch()
    dataset = read_dataset(root, "classifier")
    classes, chosen = choose_classes(dataset.train, positive, ("human", "no-human"))

    def labels(samples):
        matched = match_classes(samples, classes, has_positive=chosen is not None)
        return {sample.file.removesuffix("/1.JPG"): sample.label for sample in matched}

    return chosen, labels(dataset.train), labels(dataset.test)


@pytest.mark.parametrize(
    "folders",
    [
        "Training images (Pos)|Training images (Neg)|Test images (Pos)|Test images (Neg)",
        "training_images_pos|training_images_neg|test_images_pos|test_images_neg",
        "train/Pos|train/Neg|testing/positive|testing/negative",
        "Train_Positive|Train_Negative|Test_Positive|Test_Negative",
        "trainpos|trainneg|testpos|testneg",
        "trainset/pos|trainset/neg|testset/pos|testset/neg",
        "train_64x128_H96/pos|train_64x128_H96/neg|test_64x128_H96/pos|test_64x128_H96/neg",
        "train/train/pos|train/train/neg|test/test/pos|test/test/neg",
        "pos|neg|test/pos|test/neg",
        "TrainPos|TrainNeg|TestPos|TestNeg",
        "train/human|train/no-human|val/Human|val/Non_Human",
        "train/human|train/no-human|test/pos|test/neg",
        "Train_Positive|Train_Negative|testing/positive|testing/negative",
        "human/train|no-human/train|human/test|no-human/test",
        "zip/train/pos|zip/train/neg|zip/test/pos|zip/test/neg",
        "train_human|train_no_human|test_human|test_no_human",
    ],
)
def test_layouts_with_a_test_part(tmp_path, folders):
    train_pos, train_neg, test_pos, test_neg = folders.split("|")
    positive, train, test = read(tmp_path, folders.split("|"))
    assert positive == "human"
    assert train == {train_pos: "human", train_neg: "no-human"}
    assert test == {test_pos: "human", test_neg: "no-human"}


@pytest.mark.parametrize(
    ("folders", "option", "expected"),
    [
        (["human", "no-human"], "", "human"),
        (["zebra", "not_zebra"], "", "zebra"),
        (["Cats", "NonCat"], "", "Cats"),
        (["background", "human"], "", "human"),
        (["cars", "negatives"], "", "cars"),
        (["positives", "negatives"], "", "human"),
        (["positives", "negatives"], "cat", "cat"),
        (["cat", "dog"], "Cat", "cat"),
        (["human", "no-human"], "no-human", "no-human"),
        (["cat", "dog"], "", None),
        (["0", "1"], "", None),
    ],
)
def test_the_positive_class_is_read_and_never_guessed(tmp_path, folders, option, expected):
    assert read(tmp_path, folders, option)[0] == expected


@pytest.mark.parametrize(
    "classes", [["car", "train", "test tube"], ["c", "c++", "c#"], ["café", "猫", "<b>x"]]
)
def test_odd_class_names_stay_as_they_are(tmp_path, classes):
    assert read(tmp_path, classes) == (None, {name: name for name in classes}, {})


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ([], "holds no images"),
        (["human"], "only one class, human"),
        (["test/pos", "test/neg"], "no training images"),
        (["train/a", "train/b", "test/c"], "the class c"),
        (["train/1-1", "train/2", "test/11"], "the class 11"),
        (["train", "test"], "no class folders"),
    ],
)
def test_unusable_layouts_name_the_cause(tmp_path, folders, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, folders)


def test_an_empty_class_folder_is_named(tmp_path):
    (tmp_path / "vacant").mkdir()
    with pytest.raises(InputError, match="vacant holds no images"):
        read(tmp_path, ["a", "b"])


@pytest.mark.parametrize("seed", range(10))
def test_a_split_is_stratified_and_keeps_copies_together(seed):
    labels = ["a"] * 40 + ["b"] * 10 + ["c"]
    contents = [index // 2 for index in range(51)]
    held = hold_out(strata(labels, contents, seed), 0.2)
    assert sorted(labels[index] for index in held) == ["a"] * 8 + ["b"] * 2
    assert len({contents[index] for index in held}) == 5  # each is held with its copy


def test_the_folds_test_each_sample_once_unless_it_is_alone_in_its_class():
    labels = ["a"] * 12 + ["b"] * 2 + ["c"]
    groups = strata(labels, range(15), seed=0)
    held = [index for number in range(1, 6) for index in fold(groups, number, 5)]
    assert sorted(held) == list(range(14))


@pytest.mark.parametrize("odd", ["train", "test", "valid"])
def test_a_class_that_is_named_like_a_part_may_have_subfolders(tmp_path, odd):
    folders = {f"{name}/{town}": name for name in ("bus", "car", odd) for town in ("bonn", "rome")}
    assert read(tmp_path, folders) == (None, folders, {})


def test_a_folder_that_could_be_a_part_or_a_class_is_asked_about(tmp_path):
    with pytest.raises(InputError, match="a class like bus, or a part"):
        read(tmp_path, ["bus/bonn", "bus/rome", "train/bonn", "train/rome"])
