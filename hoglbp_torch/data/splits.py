"""Which part of the data each image is in: by `data.yaml`, by lists, or else by its folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.formats.lines import name_and_words
from hoglbp_torch.data.formats.yolo_project import Project, include_labels
from hoglbp_torch.data.pairing import referred_to
from hoglbp_torch.data.tree import Tree, folder_of, is_within, stem_of

S = TypeVar("S", bound=Sample)

# An image in several lists is in the last of these. So nothing that is trained on is tested.
_PRECEDENCE = ("trainval", "validation", "test", "train")
_VOC_TASKS = ("Main", "Segmentation", "Layout", "Action")


class Splits:
    """The lists of a data set.

    Attributes:
        listed: each listed image's part.
        files: the lists that were followed.
    """

    def __init__(self, tree: Tree, projects: Sequence[Project] = (), masks: bool = False) -> None:
        self.tree = tree
        self.listed: dict[str, str] = {}
        self.files: set[str] = set()
        self._scopes: set[str] = set()  # folders whose training images are all listed
        for project in projects:
            for part, place in project.places:
                self._follow(project.file, place, part, folder_of(project.file))
        self._unlisted_parts: set[str] = set()  # which a folder's name may then give
        if not self.listed:
            for file, part, scope in _lists(tree, masks):
                self._follow(file, file, part, scope)
            self._unlisted_parts = {"validation", "test"} - set(self.listed.values())

    def _follow(self, source: str, place: str, part: str, scope: str) -> None:
        if place in self.tree.folders:
            images = [image for image in self.tree.images if is_within(image, place)]
        else:
            images = self._read_list(place, is_sure=source != place or "ImageSets" in place)
        if images and part in ("train", "trainval"):
            self._scopes.add(scope if any(is_within(each, scope) for each in images) else "")
        for image in images:
            earlier = self.listed.get(image, part)
            if earlier != part and "train" in (earlier, part) and "trainval" not in (earlier, part):
                self.tree.remarks["Listed for testing too, and used for training alone"].append(
                    image
                )
            self.listed[image] = max(earlier, part, key=_PRECEDENCE.index)

    def _read_list(self, file: str, is_sure: bool) -> list[str]:
        """Unless it `is_sure` to be a list, a file that names no image here is something else."""
        images, missing = [], []
        for line in filter(None, map(str.strip, read_text(self.tree.path(file)).splitlines())):
            name, words = name_and_words(line)
            if len(words) > 1:  # boxes, and not just a class
                return []
            image = referred_to(self.tree, file, name or line)
            image = image or referred_to(self.tree, file, re.sub(r"\s+\d+$", "", line))
            if image:
                images.append(image)
            elif not line.startswith("#"):
                missing.append(line)
        if missing and not images and is_sure:
            raise InputError(
                f"{self.tree.path(file)} lists no image that is there, as {missing[0]}"
            )
        if images:
            self.files.add(file)
            self.tree.left_out["Listed images that are not there"] += missing
        for folder in {folder_of(image) for image in images if image.startswith("../")}:
            include_labels(self.tree, Path(self.tree.path(folder)))
        return images

    def part_of(self, image: str, otherwise: str | None) -> str | None:
        """None for an image that the lists leave out."""
        if image in self.listed:
            return self.listed[image].replace("trainval", "train")
        is_left_out = any(is_within(image, scope) for scope in self._scopes)
        return (
            None if is_left_out and otherwise not in self._unlisted_parts else otherwise or "train"
        )

    def divide(self, samples: Sequence[S], has_answers: Sequence[bool]) -> tuple[list[S], list[S]]:
        """Training and test samples. The validation part tests if nothing else can."""
        answered = {s.part for s, known in zip(samples, has_answers, strict=True) if known}
        tested = "test" if "test" in answered or "validation" not in answered else "validation"
        train, test = [], []
        for sample in samples:
            if sample.part is None:
                self.tree.left_out["Images that no list of the split names"].append(sample.file)
            elif sample.part == tested or (sample.part == "validation" and tested not in answered):
                test.append(sample)
            elif sample.part == "test":  # a challenge's test images come without answers
                self.tree.left_out["Test images without answers"].append(sample.file)
            else:
                train.append(sample)
        train.sort(key=lambda sample: sample.part == "validation")
        if not train and not any(map(names.is_bare, test[0].file.split("/")[:-1] if test else [])):
            train, test = test, []  # a folder such as test_tubes only looks like a part
        for sample in [] if test else train:
            sample.part = None
        return train, test


def _lists(tree: Tree, masks: bool) -> list[tuple[str, str, str]]:
    """Each file that is named for a part, with that part and the folder that it speaks for."""
    found = []
    for file in tree.others:
        if file.lower().endswith((".txt", ".lst")) and re.search("train|test|val", file.lower()):
            stem = stem_of(file).lower().removeprefix("autosplit_")
            if stem == "trainval" or (names.is_bare(stem) and not tree.with_stem(stem)):
                found.append((file, stem if stem == "trainval" else str(names.part_of(stem))))

    # VOC has lists for each of its tasks, and other sets have several numbered splits.
    tasks = ("Segmentation", *_VOC_TASKS) if masks else _VOC_TASKS
    present = {folder_of(file).rpartition("/")[2] for file, _ in found}
    wanted = next((task for task in tasks if task in present), None)
    lists: dict[tuple[str, str], tuple[str, str, str]] = {}
    for file, part in found:
        folder = folder_of(file)
        if folder.rpartition("/")[2] not in set(tasks) - {wanted}:
            scope = folder.partition("ImageSets")[0].rstrip("/")
            lists.setdefault((folder, part), (file, part, scope))
    return list(lists.values())
