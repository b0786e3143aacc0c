"""A classifier's data: class folders, with or without a level of train and test folders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from msgspec.structs import replace

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.advice import LABEL_PHOTOS
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.labelling_log import LOG_NAME
from hoglbp_torch.data.names import find_name, polarity_of
from hoglbp_torch.data.paths import (
    UNUSABLE_SUFFIXES,
    file_name,
    folder_of,
    folders_above,
    is_within,
    stem_of,
)
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree

NAMESAKES = "namesakes-"  # with a number, a folder for photos whose names a class already has


class Labelled(Sample):
    """An image of one class."""

    label: str

    @property
    def names(self) -> list[str]:
        return [self.label]

    @property
    def truth(self) -> str:
        return f"it is {self.label}"


class ClassFolder(NamedTuple):
    label: str
    part: str | None  # None if its folder lies beside the parts' folders, and so is not used


class _Folder(NamedTuple):
    """A folder with images somewhere below it."""

    path: str
    name: str
    part: str | None  # the part that its name gives
    subfolders: list[str]  # the names of those with images below them


def read_classes(tree: Tree, splits: Splits) -> Dataset[Labelled]:
    folders = class_folders(tree)
    if not folders:
        tables = [file for file in tree.others if file.lower().endswith((".csv", ".json"))]
        hint = f" (classes are not read from a file such as {tables[0]})" if tables else ""
        raise InputError(f"{tree.root} has no class folders{hint}: {LABEL_PHOTOS}")

    samples = []
    for image in tree.images:
        path = folder_of(image)
        while path and path not in folders:
            path = folder_of(path)
        if not path:
            tree.left_out["Images outside the class folders"].append(image)
        elif folders[path].part is None:
            tree.left_out["Images outside the class folders of the parts"].append(image)
        elif is_mask(tree, image):
            tree.left_out["Masks of other images"].append(image)
        else:
            part = splits.part_of(image, default=folders[path].part)
            label = folders[path].label
            is_checked = not tree.is_unsorted_crop(image, label)
            samples.append(Labelled(label, file=image, part=part, is_checked=is_checked))
    return splits.dataset(samples, samples, "classifier", "class folders")


def is_unsorted(folder: str) -> bool:
    """Whether a folder holds photos that are still to be sorted, and so is no class."""
    name = next(filterfalse(names.is_part_name, folder.split("/")), "")
    return name.casefold() in ("unsorted", "unlabelled", "unlabeled")


def class_folders(tree: Tree, may_be_empty: bool = False) -> dict[str, ClassFolder]:
    """The class of each folder. An empty one is an error, unless it `may_be_empty`."""
    return _Layout(tree, may_be_empty).class_folders("")


def has_class_folders(tree: Tree) -> bool:
    try:
        labels = {each.label for each in class_folders(tree).values()}
    except InputError:
        return False
    return sum(not names.is_part_name(label) for label in labels) > 1


def is_mask(tree: Tree, image: str) -> bool:
    return bool(masked_by(tree, image))


def masked_by(tree: Tree, image: str) -> list[str]:
    """The images called `a` beside one that is named like `a_mask.png`."""
    match = re.fullmatch(r"(.+)[-_.]mask(_\d+)?", stem_of(image))
    return tree.with_stem(match[1], folder_of(image)) if match else []


class _Layout:
    """Tells the folders that are parts of the data from those that are classes."""

    def __init__(self, tree: Tree, may_be_empty: bool) -> None:
        self.tree = tree
        leaves = set(tree.image_folders)
        if may_be_empty:  # these then count as if they had images
            files = [*tree.images, *tree.others, *tree.outputs]
            leaves |= set(tree.folders) - set(map(folder_of, files + tree.folders))
        self._with_images = set()  # the folders that have an image somewhere below them
        for folder in filterfalse(is_unsorted, leaves):
            self._with_images.update(folders_above(folder))
        self._children = defaultdict(list)
        for folder in filterfalse(is_unsorted, filter(None, tree.folders)):
            self._children[folder_of(folder)].append(folder)

    def class_folders(self, root: str) -> dict[str, ClassFolder]:
        folders = list(map(self._describe, self._subfolders(root)))
        if len(folders) == 1:  # unpacking an archive often leaves a folder around the data
            [only] = folders
            has_namesakes = any(name.startswith(NAMESAKES) for name in only.subfolders)
            has_own_images = only.path in self.tree.image_folders or has_namesakes
            if len(only.subfolders) > 1 and not has_own_images and not only.part:
                return self.class_folders(only.path)

        part_folders = self._part_folders(folders)
        if part_folders or _names_give_part_and_class(folders):
            return self._classes_in_parts(folders, part_folders)
        if folders and all(any(map(names.is_part_name, each.subfolders)) for each in folders):
            return {  # as in cat/train
                f"{folder.path}/{name}": ClassFolder(folder.name, names.part_of(name))
                for folder in folders
                for name in folder.subfolders
            }
        return self._classes_in(root, "train")

    def _subfolders(self, path: str) -> list[str]:
        return [child for child in self._children[path] if child in self._with_images]

    def _describe(self, path: str) -> _Folder:
        subfolders = list(map(file_name, self._subfolders(path)))
        return _Folder(path, file_name(path), names.part_of(file_name(path)), subfolders)

    def _classes_in(self, parent: str, part: str | None) -> dict[str, ClassFolder]:
        """A class for each subfolder. One that is empty or has only unusable images is an error."""
        for path in self._children[parent]:
            is_output = (is_within(f"{output}/", path) for output in self.tree.outputs)
            if path in self._with_images or any(is_output):
                continue
            files = [file for file in self.tree.others if is_within(file, path)]
            if not files and self.tree.has(LOG_NAME):  # sorting may not have reached it yet
                self.tree.left_out["Class folders that are still empty"].append(path)
            elif all(file.lower().endswith(UNUSABLE_SUFFIXES) for file in files):
                raise InputError(
                    f"the class folder {self.tree.path(path)} holds no images that can be read: "
                    "put JPEG or PNG files in it, or move it out of the data folder"
                )
        return {path: ClassFolder(file_name(path), part) for path in self._subfolders(parent)}

    def _classes_in_parts(
        self, folders: list[_Folder], parts: list[_Folder]
    ) -> dict[str, ClassFolder]:
        has_training_part = any(folder.part == "train" for folder in folders)
        found: dict[str, ClassFolder] = {}
        for folder in folders:
            path, name = folder.path, folder.name
            if folder in parts:  # as in train/cat, or train/train/cat
                parent = f"{path}/{name}" if folder.subfolders == [name] else path
                found |= self._classes_in(parent, folder.part)
            elif not folder.part:  # as in cat, beside test/cat
                found[path] = ClassFolder(name, None if has_training_part else "train")
            elif not names.is_part_name(name):  # as in train_cat
                found[path] = ClassFolder(names.without_part(name), folder.part)
        return found

    def _part_folders(self, folders: list[_Folder]) -> list[_Folder]:
        """The folders that hold a part's classes. The vehicle class "train" is not one of them."""
        candidates = [folder for folder in folders if _looks_like_part(folder, folders)]
        others = [folder for folder in folders if not folder.part]
        if not candidates or not others:
            return candidates
        if all(folder.part != "train" for folder in candidates):
            # The other folders would be the training classes, so the test must share one.
            trained = [folder.name for folder in others]
            tested = [name for folder in candidates for name in folder.subfolders]
            shares_a_class = any(find_name(name, trained) or polarity_of(name) for name in tested)
            return candidates if shares_a_class else []

        first = candidates[0]
        is_only_part = len(others) == len(folders) - 1
        nested = [folder for folder in others if folder.path not in self.tree.image_folders]
        if is_only_part and nested and len(others) > 1:
            return []
        alike = [folder for folder in nested if folder.subfolders == first.subfolders]
        if len(alike) > 1 or (is_only_part and (nested or len(others) > 1)):
            raise InputError(
                f"is {self.tree.path(first.path)} a class like {others[0].name}, or a part "
                f"of the data? For a class, give it another name; for a part, move "
                f"{others[0].name} out of the data folder"
            )
        return candidates


def _looks_like_part(folder: _Folder, siblings: list[_Folder]) -> bool:
    if not folder.part or not folder.subfolders or polarity_of(folder.name):
        return False
    # A name such as seg_train counts only beside a seg_test with the same classes.
    other_parts = [other for other in siblings if other.part not in (None, folder.part)]
    has_counterpart = any(other.subfolders == folder.subfolders for other in other_parts)
    return names.is_part_name(folder.name) or has_counterpart


def _names_give_part_and_class(folders: list[_Folder]) -> bool:
    """`Test images (Pos)` and `train_cat` do, but `test tube` beside `train station` do not."""
    with_part = [folder.name for folder in folders if folder.part]
    if any(map(polarity_of, with_part)):
        return True
    classes = set(map(names.without_part, with_part))
    return len(with_part) == len(folders) and len(classes) < len(folders)


def choose_classes(
    samples: Sequence[Labelled], positive: str | None, pos_neg_names: tuple[str, str]
) -> tuple[list[str], str | None]:
    """The class names, and the positive class if one of two clearly is. That class comes last.

    Args:
        positive: the class that the user named as positive, if any.
        pos_neg_names: what to call classes whose folders only say positive and negative.
    """
    labels = list(dict.fromkeys(sample.label for sample in samples))
    polarities = set(map(polarity_of, labels))
    yes, no = pos_neg_names
    if polarities == {"positive", "negative"}:
        if not positive or polarity_of(positive) == "positive" or find_name(positive, [yes]):
            return [no, yes], yes
        if polarity_of(positive) == "negative" or find_name(positive, [no]):
            raise InputError(f"--positive {positive} names the negative class: leave it out")
        return [f"no-{positive}", positive], positive
    if len(labels) < 2 or polarities in ({"positive"}, {"negative"}):
        found = f"only one class, {labels[0]}" if labels else "no training images"
        raise InputError(f"the data has {found}: {LABEL_PHOTOS}")
    if len(labels) > 2:
        if positive:
            raise InputError(f"--positive is for two classes, but the data has {len(labels)}")
        return labels, None

    chosen = find_name(positive, labels) if positive else names.positive_of(labels, usual=yes)
    if positive and not chosen:
        raise InputError(f"--positive {positive} is not a class: choose {' or '.join(labels)}")
    return sorted(labels, key=lambda label: label == chosen), chosen


def match_classes(
    samples: list[Labelled], classes: Sequence[str], has_positive: bool, stranger: str | None = None
) -> list[Labelled]:
    """Relabel samples with the known classes, whatever spelling their folders use.

    Any other class gets the label `stranger`. Without that, it is an error.
    """
    matches: dict[str, str] = {}
    for sample in samples:
        if sample.label in matches:
            continue
        match, polarity = find_name(sample.label, classes), polarity_of(sample.label)
        if match is None and has_positive and polarity:
            match = classes[1] if polarity == "positive" else classes[0]
        match = match or stranger
        if match is None:
            known = [*classes[:8], "..."] if len(classes) > 8 else classes
            raise InputError(
                f"the class {sample.label} (as in {sample.file}) is not among the training "
                f"classes ({', '.join(known)}): "
                "rename its folder, or score it as a stranger with evaluate --threshold"
            )
        matches[sample.label] = match
    return [replace(sample, label=matches[sample.label]) for sample in samples]
