"""Find each image's part of the data: from `data.yaml`, from lists, or else from its folder."""

import re
from collections.abc import Sequence
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Dataset, S
from hoglbp_torch.data.formats.readers import name_and_words
from hoglbp_torch.data.formats.yolo import Project, include_labels
from hoglbp_torch.data.pairing import image_at_path
from hoglbp_torch.data.paths import file_name, folder_of, folders_above, is_within, stem_of
from hoglbp_torch.data.tree import Tree

# An image in several lists belongs to the last of these, so no training image is ever tested.
_PRECEDENCE = ("trainval", "validation", "test", "train")
_VOC_TASKS = ("Main", "Segmentation", "Layout", "Action")
_LISTED_TWICE = "Listed for testing too, and used for training alone"
_UNCHECKED = "Model-labelled images that nobody has checked, which are trained on but never scored"
_UNCHECKED_TEST = "Model-labelled test images that nobody has checked"


class Splits:
    """The parts that a data set's YAML files or lists of images give.

    Attributes:
        listed: each listed image's part.
        files: the lists that were read.
    """

    def __init__(self, tree: Tree, projects: Sequence[Project] = (), masks: bool = False) -> None:
        self.tree = tree
        self.listed: dict[str, str] = {}
        self.files: set[str] = set()
        self._covered_folders: set[str] = set()  # all of their training images are listed
        self._unlisted_parts: set[str] = set()  # a folder's name can still give one of these
        folders = set(tree.folders)
        for project in projects:
            for part, place in project.places:
                if place in folders:
                    images = tree.images_under(place)
                else:
                    images = self._read_list(place, is_certain=True)
                self._add(images, part, scope=folder_of(project.file))
        if not self.listed:
            for file, part in _find_lists(tree, masks).items():
                images = self._read_list(file, is_certain="ImageSets" in file)
                self._add(images, part, scope=folder_of(file).partition("ImageSets")[0].rstrip("/"))
            self._unlisted_parts = {"validation", "test"} - set(self.listed.values())

    def part_of(self, image: str, default: str | None) -> str | None:
        """The image's listed part, or else `default` or "train". None if the lists leave it out."""
        if image in self.listed:
            return self.listed[image].replace("trainval", "train")
        is_covered = not self._covered_folders.isdisjoint(folders_above(image))
        if is_covered and default not in self._unlisted_parts:
            return None
        return default or "train"

    def dataset(self, samples: list[S], scorable: list[S], kind: str, format: str) -> Dataset[S]:
        """Divide the samples. The validation part is the test if no test sample is `scorable`."""
        tree = self.tree
        parts = {sample.part for sample in scorable if sample.is_checked}
        if "test" in parts:
            tested = {"test"}
        else:
            tested = {"validation"} if "validation" in parts else {"test", "validation"}

        train, test = [], []
        for sample in samples:
            if sample.part is None:
                tree.left_out["Images that no list of the split names"].append(sample.file)
            elif sample.part in tested:
                test.append(sample)
            elif sample.part == "test":  # a challenge's test images come without answers
                tree.left_out["Test images without answers"].append(sample.file)
            else:
                train.append(sample)
        train.sort(key=lambda sample: sample.part == "validation")

        if test and not train and not any(map(names.is_part_name, test[0].file.split("/")[:-1])):
            train, test = test, []  # a folder such as test_tubes only looks like a part
        tree.left_out[_UNCHECKED_TEST] += [each.file for each in test if not each.is_checked]
        tree.remarks[_UNCHECKED] += [each.file for each in train if not each.is_checked]
        test = [sample for sample in test if sample.is_checked]
        if not test:
            for sample in train:
                sample.part = None
        left_out = {reason: files for reason, files in tree.left_out.items() if files}
        return Dataset(tree.real_root, train, test, kind, format, left_out, notes=tree.notes())

    def _add(self, images: list[str], part: str, scope: str) -> None:
        """Put images in a part. Their list covers the folder `scope`, if any of them lies there."""
        if images and part in ("train", "trainval"):
            is_local = any(is_within(image, scope) for image in images)
            self._covered_folders.add(scope if is_local else "")
        for image in images:
            parts = {part, self.listed.get(image, part)}
            if parts in ({"train", "test"}, {"train", "validation"}):
                self.tree.remarks[_LISTED_TWICE].append(image)
            self.listed[image] = max(parts, key=_PRECEDENCE.index)

    def _read_list(self, file: str, is_certain: bool) -> list[str]:
        """The images in a list. Unless it `is_certain` to be a list, it may be some other text."""
        tree = self.tree
        images, missing = [], []
        for line in filter(None, map(str.strip, read_text(tree.path(file)).splitlines())):
            name, words = name_and_words(line)
            if len(words) > 1:  # a class may follow the name, but more words are a box
                return []
            image = image_at_path(tree, file, name or line)
            if not image:
                image = image_at_path(tree, file, re.sub(r"\s+\d+$", "", line))  # without its class
            if image:
                images.append(image)
            elif not line.startswith("#"):
                missing.append(line)
        if images:
            self.files.add(file)
            tree.left_out["Listed images that are not there"] += missing
        elif missing and is_certain:
            raise InputError(f"{tree.path(file)} lists no image that is there, as {missing[0]}")
        for folder in {folder_of(image) for image in images if image.startswith("../")}:
            include_labels(tree, Path(tree.path(folder)))
        return images


def _find_lists(tree: Tree, masks: bool) -> dict[str, str]:
    """The part of each text file that is named for one, such as `train.txt`."""
    # A set may have several numbered splits, so only a folder's first list of each part is kept.
    found: dict[tuple[str, str], str] = {}
    for file in tree.others:
        if part := _listed_part(tree, file):
            found.setdefault((folder_of(file), part), file)

    # VOC has a folder of lists for each of its tasks, and only one of those is followed.
    tasks = ("Segmentation", *_VOC_TASKS) if masks else _VOC_TASKS
    present = {file_name(folder) for folder, _ in found}
    others = set(tasks) - {next((task for task in tasks if task in present), None)}
    return {file: part for (folder, part), file in found.items() if file_name(folder) not in others}


def _listed_part(tree: Tree, file: str) -> str | None:
    # The search is only a shortcut past the many label files.
    if not file.lower().endswith((".txt", ".lst")) or not re.search("train|test|val", file.lower()):
        return None
    stem = stem_of(file).lower().removeprefix("autosplit_")
    if stem == "trainval":
        return stem
    return names.part_of(stem) if names.is_part_name(stem) and not tree.with_stem(stem) else None
