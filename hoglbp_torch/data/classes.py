"""Class folders, with or without a train/test level, under the names that people give them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data import names
from hoglbp_torch.data.dataset import Dataset, Sample
from hoglbp_torch.data.images import entries, find_images, is_image, require_folder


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


def read_classes(root: Path) -> Dataset[Labelled]:
    """All labelled images under `root`. Without a train/test level, they are all in `train`."""
    require_folder(root)
    folders = _class_folders(root)
    parts = {folder.part for folder in folders}
    test_part = "test" if "test" in parts else "validation"
    dataset: Dataset[Labelled] = Dataset(str(root.resolve()), [], [])
    for part, label, path in folders:
        if part not in ("train", test_part):
            dataset.notes.append(f"{root / path} is neither training nor test data: left out.")
            continue
        samples = [Labelled(label, file=f"{path}/{file}") for file in find_images(root / path)]
        if not samples:
            raise InputError(f"the class folder {root / path} holds no images: fill or remove it")
        (dataset.train if part == "train" else dataset.test).extend(samples)
    for folder in {root, *((root / folder.path).parent for folder in folders)}:
        if loose := list(filter(is_image, entries(folder)[1])):
            if not folders:
                raise InputError(f"{root} has no class folders: put each class in its own")
            dataset.notes.append(f"{len(loose)} images in {folder} have no class: left out.")
    dataset.move_to(dataset.root)
    return dataset


def _class_folders(root: Path) -> list[_ClassFolder]:
    below = {
        name: entries(root / name)[0] for name in entries(root)[0] if not _holds_runs(root / name)
    }
    top, parts = list(below), {name: names.part_of(name) for name in below}
    nested = [
        name for name in top if below[name] and not any(map(is_image, entries(root / name)[1]))
    ]
    if top == nested and len(top) == 1 and len(below[top[0]]) > 1 and not parts[top[0]]:
        inner = _class_folders(root / top[0])  # a wrapper, as unpacking an archive leaves
        return [folder._replace(path=f"{top[0]}/{folder.path}") for folder in inner]

    # A level holds class folders: `train`, or `seg_train` beside a `seg_test` with the same ones.
    levels = [
        name
        for name in top
        if parts[name] and below[name] and names.sign_of(name) is None
        if _is_bare(name)
        or any(parts[o] not in (None, parts[name]) and below[o] == below[name] for o in top)
    ]
    # A vehicle called "train" is a class; it takes more than that word to make a part.
    if {parts[name] for name in levels} == {"train"} and len(set(top) - set(nested)) > 1:
        levels = []
    signed = [name for name in top if parts[name] and names.sign_of(name) is not None]
    paired = all(parts.values()) and len(set(parts.values())) > 1
    if not (levels or signed or paired):
        if all(any(names.part_of(each) and _is_bare(each) for each in below[name]) for name in top):
            return [_ClassFolder(names.part_of(p), c, f"{c}/{p}") for c in top for p in below[c]]
        return [_ClassFolder("train", name, name) for name in top]

    folders = []
    for name in top:
        if name in levels:
            level = f"{name}/{name}" if below[name] == [name] else name
            folders += [
                _ClassFolder(parts[name], c, f"{level}/{c}") for c in entries(root / level)[0]
            ]
        elif not parts[name]:
            folders.append(_ClassFolder(None if "train" in parts.values() else "train", name, name))
        elif _is_bare(name):
            raise InputError(f"{root / name} has no class folders: put each class in its own")
        else:
            folders.append(_ClassFolder(parts[name], names.without_part(name), name))
    return folders


def _holds_runs(folder: Path) -> bool:
    """Training from inside the data folder writes there too."""
    inner, files = entries(folder)
    is_run = "config.toml" in files and set(inner) <= {"plots"}
    return (is_run or folder.name == "runs") and not any(map(is_image, files))


def _is_bare(name: str) -> bool:
    """Whether a part's folder names no class: `train`, `Test images`, `train2017`."""
    rest = names.without_part(name)
    return not rest or rest.isdecimal()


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
