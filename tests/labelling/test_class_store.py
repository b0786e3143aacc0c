"""Sorting moves photos into class folders, and never replaces or renames one."""

import pytest

import hoglbp_torch as hl
from hoglbp_torch.data.editing.shapes import Labels, Shape
from hoglbp_torch.data.tree import Tree
from hoglbp_torch.labelling.class_store import ClassStore
from tests.data.annotated import IMAGE, write


def store_of(root, *photos):
    return ClassStore(Tree(write(root, dict.fromkeys(photos, IMAGE))))


def sort(store, photo, *label):
    store.write(photo, Labels([Shape(each) for each in label], is_done=bool(label)))


def files_in(root):
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*.jpg"))


def test_photos_are_moved_and_can_be_moved_back(tmp_path):
    photos = "a.jpg", "cat/a.jpg", "dog/b.jpg", "unsorted/c.jpg"
    store = store_of(tmp_path, *photos)
    assert store.done == {"cat/a.jpg": ["cat"], "dog/b.jpg": ["dog"]}
    sort(store, "a.jpg", "Cat")
    sort(store, "unsorted/c.jpg", "bird")
    assert files_in(tmp_path) == ["bird/c.jpg", "cat/a.jpg", "cat/namesakes-2/a.jpg", "dog/b.jpg"]
    labels = sorted(each.label for each in hl.read_dataset(tmp_path).train)
    assert labels == ["bird", "cat", "cat", "dog"]

    sort(store, "a.jpg")
    sort(store, "unsorted/c.jpg")
    assert files_in(tmp_path) == list(photos)
    assert hl.read_dataset(tmp_path).classes == ["cat", "dog"]


def test_a_photo_stays_in_its_part_and_a_new_one_is_for_training(tmp_path):
    parts = "test/cat/a.jpg", "test/dog/b.jpg", "train/cat/c.jpg", "train/dog/d.jpg"
    store = store_of(tmp_path, *parts, "e.jpg")
    sort(store, "test/cat/a.jpg", "dog")
    sort(store, "e.jpg", "dog")
    assert files_in(tmp_path) == ["test/dog/a.jpg", *parts[1:], "train/dog/e.jpg"]


@pytest.mark.parametrize(
    ("photo", "sorted_photo"),
    [
        ("a.jpg", "train/cat/a.jpg"),
        ("train/unsorted/a.jpg", "train/cat/a.jpg"),
        ("test/a.jpg", "test/cat/a.jpg"),
    ],
)
def test_empty_folders_give_the_classes_and_parts(tmp_path, photo, sorted_photo):
    for folder in "train/cat", "train/dog", "test/cat", "test/dog":
        (tmp_path / folder).mkdir(parents=True)
    store = store_of(tmp_path, photo)
    assert (store.classes, store.done) == (["cat", "dog"], {})
    sort(store, photo, "cat")
    assert files_in(tmp_path) == [sorted_photo]


def test_a_class_that_sorting_has_not_reached_does_not_stop_training(tmp_path):
    (tmp_path / "bird").mkdir()
    store = store_of(tmp_path, "a.jpg", "cat/b.jpg")
    assert store.classes == ["bird", "cat"]
    sort(store, "a.jpg", "dog")
    dataset = hl.read_dataset(tmp_path)
    assert dataset.classes == ["cat", "dog"]
    assert "still empty" in " ".join(dataset.notes)


def test_a_photo_takes_its_mask_along_and_returns_to_its_subfolder(tmp_path):
    photos = ["cat/tom/a.jpg", "cat/tom/a_mask.jpg", "dog/b.jpg"]
    store = store_of(tmp_path, *photos)
    sort(store, photos[0], "dog")
    assert files_in(tmp_path) == ["dog/a.jpg", "dog/a_mask.jpg", "dog/b.jpg"]
    sort(store, photos[0], "cat")
    assert files_in(tmp_path) == photos


def test_folders_of_namesakes_are_no_classes(tmp_path):
    assert store_of(tmp_path, "cat/namesakes-2/a.jpg", "cat/namesakes-3/a.jpg").classes == ["cat"]


@pytest.mark.parametrize("name", ["..", "../x", "/tmp", ".hidden", "a\\b", "unsorted", " ", "a\nb"])
def test_a_name_that_no_class_folder_can_have_is_refused(tmp_path, name):
    store = store_of(tmp_path / "data", "a.jpg")
    with pytest.raises(hl.InputError, match="class"):
        sort(store, "a.jpg", name)
    assert files_in(tmp_path) == ["data/a.jpg"]
