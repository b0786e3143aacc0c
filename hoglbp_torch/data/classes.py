"""Class folders, with or without a train/test level, under the names that people give them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.listing import FOREIGN_SUFFIXES, VIDEO_SUFFIXES
from hoglbp_torch.data.splits import Splits
from hoglbp_torch.data.tree import Tree, file_name, folder_of, is_within, joined, stem_of


class Labelled(Sample):
    label: str

    @property
    def names(self) -> list[str]:
        return [self.label]

    @property
    def truth(self) -> str:
        return f"it is {self.label}"


class _ClassFolder(NamedTuple):
    part: str | None
    label: str
    path: str


def read_classes(tree: Tree, splits: Splits) -> Dataset[Labelled]:
    """All labelled images. Without a train/test level, they are all in `train`."""
    layout = _Layout(tree)
    folders = {each.path: each for each in layout.class_folders("")}
    if not folders:
        tables = [file for file in tree.others if file.lower().endswith((".csv", ".json"))]
        unread = f" (classes are not read from a file such as {tables[0]})" if tables else ""
        raise InputError(f"{tree.root} has no class folders: put each class in its own{unread}")

    samples = []
    for image in tree.images:
        path = folder_of(image)
        while path and path not in folders:
            path = folder_of(path)
        if not path or folders[path].part is None:
            reason = "Images outside the class folders" + " of the parts" * bool(path)
            tree.left_out[reason].append(image)
        elif _is_mask(tree, image):
            tree.left_out["Masks of other images"].append(image)
        else:
            part = splits.part_of(image, folders[path].part)
            samples.append(Labelled(folders[path].label, file=image, part=part))
    train, test = splits.divide(samples, [True] * len(samples))
    return Dataset.of(tree, train, test, "classifier", "class folders")


def _is_mask(tree: Tree, image: str) -> bool:
    photo = re.fullmatch(r"(.+)[-_.]mask(_\d+)?", stem_of(image))
    return bool(photo and folder_of(image) in map(folder_of, tree.with_stem(photo[1])))


class _Layout:
    """Tells the folders that are parts from those that are classes."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._filled = set()  # folders with an image somewhere below them
        for folder in tree.image_folders:
            while folder:
                self._filled.add(folder)
                folder = folder_of(folder)
        self._inner = defaultdict(list)
        for folder in filter(None, tree.folders):
            self._inner[folder_of(folder)].append(folder)

    def below(self, folder: str) -> list[str]:
        return [file_name(each) for each in self._inner[folder] if each in self._filled]

    def classes_in(self, folder: str) -> list[str]:
        """As `below`. A folder that is empty, or has only unreadable pictures, is a mistake."""
        for path in set(self._inner[folder]) - self._filled:
            files = [each.lower() for each in self.tree.others if is_within(each, path)]
            is_output = any(is_within(f"{each}/", path) for each in self.tree.outputs)
            if not is_output and all(f.endswith(FOREIGN_SUFFIXES + VIDEO_SUFFIXES) for f in files):
                raise InputError(
                    f"the class folder {self.tree.path(path)} holds no images that can be read: "
                    "put JPEG or PNG files in it, or move it out of the data folder"
                )
        return self.below(folder)

    def class_folders(self, root: str) -> list[_ClassFolder]:
        below = {name: self.below(joined(root, name)) for name in self.below(root)}
        top, parts = list(below), {name: names.part_of(name) for name in below}
        nested = [name for name in top if joined(root, name) not in self.tree.image_folders]
        if top == nested and len(top) == 1 and len(below[top[0]]) > 1 and not parts[top[0]]:
            return self.class_folders(joined(root, top[0]))  # as unpacking an archive leaves

        levels = self._levels(root, below, nested)
        if not levels and not _name_parts_and_classes(top):
            if top and all(any(map(names.is_bare, below[name])) for name in top):
                return [
                    _ClassFolder(names.part_of(part), name, joined(root, f"{name}/{part}"))
                    for name in top
                    for part in below[name]
                ]
            return [
                _ClassFolder("train", each, joined(root, each)) for each in self.classes_in(root)
            ]

        folders = []
        for name in top:
            path = joined(root, name)
            if name in levels:
                path = f"{path}/{name}" if below[name] == [name] else path
                folders += [
                    _ClassFolder(parts[name], c, f"{path}/{c}") for c in self.classes_in(path)
                ]
            elif not parts[name]:
                folders.append(
                    _ClassFolder(None if "train" in parts.values() else "train", name, path)
                )
            elif not names.is_bare(name):
                folders.append(_ClassFolder(parts[name], names.without_part(name), path))
        return folders

    def _levels(self, root: str, below: dict[str, list[str]], nested: list[str]) -> list[str]:
        """The folders that hold a part's classes. A vehicle called "train" is not one."""
        parts = {name: names.part_of(name) for name in below}
        levels = [
            name
            for name in below
            if parts[name] and below[name] and names.sign_of(name) is None
            # `seg_train` counts beside a `seg_test` with the same classes.
            if names.is_bare(name)
            or any(parts[o] not in (None, parts[name]) and below[o] == below[name] for o in below)
        ]
        others = [name for name in below if not parts[name]]
        if not levels or not others:
            return levels
        if "train" not in map(parts.get, levels):  # the other folders are the training classes
            inner = [each for name in levels for each in below[name]]
            known = (names.find_name(c, others) or names.sign_of(c) is not None for c in inner)
            return levels if any(known) else []

        deep = [name for name in others if name in nested]
        is_alone = len(others) + 1 == len(below)
        if is_alone and len(others) > 1 and deep:
            return []
        alike = [name for name in deep if below[name] == below[levels[0]]]
        if len(alike) > 1 or (is_alone and (deep or len(others) > 1)):
            raise InputError(
                f"is {self.tree.path(joined(root, levels[0]))} a class like {others[0]}, or a part "
                f"of the data? For a class, give it another name; for a part, move "
                f"{others[0]} out of the data folder"
            )
        return levels


def _name_parts_and_classes(folders: Sequence[str]) -> bool:
    """As `Test images (Pos)` and `train_cat` do, and `test tube` beside `train station` do not."""
    named = [name for name in folders if names.part_of(name)]
    classes = [names.without_part(name) for name in named]
    is_signed = any(names.sign_of(name) is not None for name in named)
    return is_signed or (len(named) == len(folders) and len(set(classes)) < len(classes))


def choose_classes(
    samples: Sequence[Labelled], positive: str | None, pos_neg_names: tuple[str, str]
) -> tuple[list[str], str | None]:
    """The class names and, where there are two and it is clear, the positive one, which is last.

    Args:
        positive: the class that the user named as positive, if any.
        pos_neg_names: what to call classes whose folders only say positive and negative.
    """
    labels = list(dict.fromkeys(sample.label for sample in samples))
    signs = {names.sign_of(label) for label in labels}
    if signs == {True, False}:
        yes, no = pos_neg_names
        if positive and not names.sign_of(positive) and not names.find_name(positive, [yes]):
            if names.sign_of(positive) is False or names.find_name(positive, [no]):
                raise InputError(f"--positive {positive} names the negative class: leave it out")
            yes, no = positive, f"no-{positive}"
        return [no, yes], yes
    if len(labels) < 2 or signs in ({True}, {False}):
        found = f"only one class, {labels[0]}" if labels else "no training images"
        raise InputError(f"the data has {found}: training needs a folder for each of two or more")
    if len(labels) > 2:
        if positive:
            raise InputError(f"--positive is for two classes, but the data has {len(labels)}")
        return labels, None

    if positive and not names.find_name(positive, labels):
        raise InputError(f"--positive {positive} is not a class: choose {' or '.join(labels)}")
    chosen = names.find_name(positive, labels) if positive else None
    chosen = chosen or names.positive_of(labels, pos_neg_names[0])
    return sorted(labels, key=lambda label: label == chosen), chosen


def match_classes(
    samples: Sequence[Labelled],
    classes: Sequence[str],
    has_positive: bool,
    stranger: str | None = None,
) -> list[Labelled]:
    """Relabel samples with the known classes, whatever spelling their folders use.

    Any other class is refused, unless a `stranger`'s label is given for it.
    """
    known: dict[str, str] = {}
    for sample in samples:
        if sample.label not in known:
            sign, match = names.sign_of(sample.label), names.find_name(sample.label, classes)
            if match is None and has_positive and sign is not None:
                match = classes[sign]
            match = match or stranger
            if match is None:
                raise InputError(
                    f"the class {sample.label} (as in {sample.file}) is not among the training "
                    f"classes ({', '.join(classes[:8])}{', ...' * (len(classes) > 8)}): "
                    "rename its folder, or score it as a stranger with evaluate --threshold"
                )
            known[sample.label] = match
    return [replace(sample, label=known[sample.label]) for sample in samples]
