"""YOLO's label files, and the `data.yaml` or plain list of class names that goes with them.

A row has a class number, and then positions as fractions of the image: a box (centre and size),
an outline, or a pose (a box and then keypoints).
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.data.formats import records
from hoglbp_torch.data.formats.records import ImageRecord, from_centre, numbered_lines, parse_number
from hoglbp_torch.data.formats.yolo_marks import FolderRecord
from hoglbp_torch.data.marks import Kind
from hoglbp_torch.data.paths import folder_of, folders_above, stem_of, with_slashes
from hoglbp_torch.data.tree import Tree

Rows = dict[str, list[float]]  # the numbers in each row, by its place, such as "line 3"
Yaml = dict[str, Any]

NAMES_FILE = "classes.txt"
STARTS_WITH_ROW = re.compile(r"\s*(#.*\s+)*\d+([.,]0*)?(e\+00)?([ \t]+[-+.,\deE]+){4,}[ \t]*(\n|$)")
_LARGEST_FRACTION = 1.5  # a box may reach past the image's edge, but more than this means pixels
# These limit the work of telling poses from outlines.
_SAMPLED_ROWS, _SAMPLED_CORNERS = 200, 30
_IMAGE_MARGIN = 0.05  # a pose's box may pass the image's edge by this fraction of the image
_BOX_MARGIN = 0.15  # a keypoint may pass its box's edge by this fraction of the box
_PARTS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}
_NAME_LISTS = (".names", ".labels", NAMES_FILE)
_DARKNET_LISTS = ("coco", "voc", "openimages", "9k")  # these come with Darknet, whatever the data


def read_rows(text: str) -> Rows:
    lines = numbered_lines(text)
    return {place: [parse_number(word, place) for word in line.split()] for place, line in lines}


def as_record(rows: Rows, class_names: Mapping[int, str], is_pose: bool) -> ImageRecord:
    annotations = []
    for place, (number, *values) in rows.items():
        if len(values) < 4 or not number.is_integer() or number < 0:
            raise InputError(f"{place} must be a class number, x, y, width and height")
        if class_names and number not in class_names:
            raise InputError(f"{place} has the class {number:g}, which has no name in the list")
        if max(values[:4]) > _LARGEST_FRACTION:
            raise InputError(f"{place} is in pixels, but YOLO's numbers run from 0 to 1")
        label = class_names.get(int(number)) or str(int(number))
        has_track_id = len(values) == 5 and values[4].is_integer()
        has_keypoints = len(values) > 5 and is_pose
        if len(values) == 4 or has_track_id or has_keypoints:
            annotations.append(Annotation(label, from_centre(*values[:4])))
        elif len(values) % 2 == 0:
            annotations.append(records.polygon(label, values))
        else:
            raise InputError(
                f"{place} has a number too many, as a prediction with its confidence does: "
                "if these are true labels, save them without it"
            )
    return ImageRecord(annotations, is_relative=True)


def are_poses(files: Iterable[Rows]) -> bool:
    """Whether the rows that are longer than a box are poses, and not outlines."""
    long_rows = [row[1:] for rows in files for row in rows.values() if len(row) > 6]
    if len(set(map(len, long_rows))) != 1:  # every object's pose has the same keypoints
        return False
    sample = long_rows[:: len(long_rows) // _SAMPLED_ROWS + 1]
    keypoint_values = len(sample[0]) - 4
    # A keypoint may have a third number, which is its visibility: 0, 1 or 2.
    if keypoint_values % 3 == 0 and all(set(values[6::3]) <= {0, 1, 2} for values in sample):
        return True
    if keypoint_values % 2 or sum(map(_could_be_pose, sample)) < 0.8 * len(sample):
        return False
    bad_outline_share = sum(map(_is_bad_outline, sample)) / len(sample)
    if 0.1 < bad_outline_share < 0.5:
        raise InputError(
            "its rows could be outlines or keypoints: in data.yaml, give kpt_shape for keypoints, "
            "or task: segment for outlines"
        )
    return bad_outline_share >= 0.5


def _could_be_pose(values: list[float]) -> bool:
    """Whether the first four numbers make a box that is in the image and holds the other points."""
    x1, y1, x2, y2 = from_centre(*values[:4])
    if min(x1, y1, 1 - x2, 1 - y2) <= -_IMAGE_MARGIN:
        return False
    margin = _BOX_MARGIN * max(values[2:4])
    left, top, right, bottom = x1 - margin, y1 - margin, x2 + margin, y2 + margin
    points = zip(values[4::2], values[5::2], strict=True)
    return all(left <= x <= right and top <= y <= bottom for x, y in points if x > 0 and y > 0)


def _is_bad_outline(values: list[float]) -> bool:
    """Read as an outline, a pose crosses itself, or has a spike where its size is a corner."""
    x1, y1, x2, y2 = records.bounds(values[:2] + values[4:])
    x, y = values[2:4]
    if max(x1 - x, x - x2, y1 - y, y - y2) > max(x2 - x1, y2 - y1):
        return True
    corners = list(map(complex, values[::2], values[1::2]))
    path = corners[:_SAMPLED_CORNERS] if len(corners) > _SAMPLED_CORNERS else [*corners, corners[0]]
    pairs = combinations(pairwise(path), 2)
    return any(_separates(*one, *other) and _separates(*other, *one) for one, other in pairs)


def _separates(start: complex, end: complex, one: complex, other: complex) -> bool:
    """Whether two points lie on opposite sides of the line from `start` to `end`."""
    along = (end - start).conjugate()
    return ((one - start) * along).imag * ((other - start) * along).imag < -1e-12


@dataclass(eq=False)
class Project:
    file: str
    names: dict[int, str]  # of the classes, by their numbers
    is_pose: bool | None = None  # None if the file does not say
    places: list[tuple[str, str]] = field(default_factory=list)  # a part, and its folder or list
    our_kind: Kind | None = None  # of a list of names that this package wrote, and nobody changed


_NO_PROJECT = Project("", {})


def read_projects(tree: Tree) -> list[Project]:
    """A project for each folder that has a YAML file, and then one for each list of names."""
    by_folder: dict[str, dict[str, Yaml]] = defaultdict(dict)
    for file in [tree.chosen_yaml] if tree.chosen_yaml else tree.others:
        if file.lower().endswith((".yaml", ".yml")) and (content := _read_yaml(tree.path(file))):
            by_folder[folder_of(file)][file] = content

    projects = []
    for contents in by_folder.values():
        files = [file for file in contents if stem_of(file) in ("data", "dataset")] or [*contents]
        if any(contents[file] != contents[files[0]] for file in files):
            paths = " and ".join(map(tree.path, files))
            raise InputError(f"{paths} describe different data: give --data with one of them")
        with naming(tree.path(files[0])):
            projects.append(_yaml_project(tree, files[0], contents[files[0]]))
    for file in tree.others:
        if project := _name_list(file, tree.path(file)):
            projects.append(project)
    return projects


def nearest_projects(folders: Iterable[str], projects: list[Project]) -> dict[str, Project]:
    """The project of each folder of labels: the nearest above it, or else the nearest beside it.

    A list that this package wrote names only the labels below it.
    """
    darknets = [each for each in projects if stem_of(each.file) in _DARKNET_LISTS]
    inside: dict[str, list[Project]] = defaultdict(list)
    below: dict[str, Project] = {}
    for project in projects:
        if project in darknets:
            continue
        inside[folder_of(project.file)].append(project)
        if not project.our_kind:
            for place in folders_above(folder_of(project.file)):
                below.setdefault(place, project)

    nearest = {}
    for folder in folders:
        places = folders_above(folder)
        above = _without_copies([project for place in places for project in inside[place]])
        beside = [below[place] for place in places if place in below]
        nearest[folder] = [*above, *beside, *darknets, _NO_PROJECT][0]
        if above and not above[0].our_kind:
            _require_one_order([project for project in above if not project.our_kind])
    return nearest


def _without_copies(projects: list[Project]) -> list[Project]:
    """The original may have changed since. A copy serves only if that is gone and it has names."""
    originals = [each for each in projects if each.our_kind is not Kind.COPIED_NAMES]
    return originals or [each for each in projects if not are_only_numbers(each.names)]


def _require_one_order(projects: list[Project]) -> None:
    first, *others = projects
    classes = sorted(first.names.values())
    for other in others:
        if other.names != first.names and sorted(other.names.values()) == classes:
            raise InputError(
                f"{first.file} and {other.file} number the classes differently: "
                "give both the order that the labels use"
            )


def are_only_numbers(names: Mapping[int, str]) -> bool:
    return all(name == str(number) for number, name in names.items())


def name_lists_in(folder: Path) -> list[Project]:
    """The files in a folder that name classes, with `data.yaml` first."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    projects = []
    for path in sorted(files, key=lambda path: path.stem != "data"):
        if path.suffix in (".yaml", ".yml") and (content := _read_yaml(path)):
            with naming(path):
                if names := _class_names(content):
                    projects.append(Project(str(path), names))
        elif path.stem not in _DARKNET_LISTS and (project := _name_list(str(path), str(path))):
            projects.append(project)
    return projects


def names_in(path: Path) -> dict[int, str]:
    """The classes that a YAML file or a plain list names now."""
    if path.suffix in (".yaml", ".yml"):
        return _class_names(_read_yaml(path) or {})
    project = _name_list(path.name, str(path))
    return project.names if project else {}


def include_labels(tree: Tree, folder: Path) -> None:
    """Add the labels of a folder of images that lies outside the data folder."""
    # YOLO's rule is to replace the last `images` in the path by `labels`.
    labels = Path("/labels/".join(f"{folder.resolve().as_posix()}/".rsplit("/images/", 1)))
    if labels.is_dir():
        tree.include(labels)


def _name_list(file: str, path: str) -> Project | None:
    """A plain list of names. The labels of `night_classes.jpg` only have the name of one."""
    if not file.lower().endswith(_NAME_LISTS):
        return None
    text = read_text(path)
    is_label = STARTS_WITH_ROW.match(text) or not text.strip()
    if is_label and Path(file).name.lower() != NAMES_FILE:
        return None
    names = dict(enumerate(map(str.strip, text.strip().split("\n")))) if text.strip() else {}
    return Project(file, names, our_kind=FolderRecord(Path(path).parent).unchanged_kind(Path(path)))


def _read_yaml(path: str | Path) -> Yaml | None:
    """The content of a YAML file, if it describes a data set."""
    import yaml

    text = read_text(path)
    if "names" not in text and "train" not in text:
        return None
    try:
        content = yaml.load(text, yaml.BaseLoader)  # all values stay text, even a class called "no"
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    is_data = isinstance(content, dict) and ("names" in content or {"train", "nc"} <= set(content))
    return content if is_data else None


def _class_names(content: Yaml) -> dict[int, str]:
    names = content.get("names") or []
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(str(number).isdecimal() for number in names):
        raise InputError("names must list the classes, or give each under its number")
    return {int(number): str(name).strip() for number, name in names.items()}


def _yaml_project(tree: Tree, file: str, content: Yaml) -> Project:
    project = Project(file, _class_names(content))
    if "kpt_shape" in content or "task" in content:
        project.is_pose = "kpt_shape" in content or content["task"] == "pose"

    for key, part in _PARTS.items():
        paths = content.get(key) or []
        for path in [paths] if isinstance(paths, str) else paths:
            if path in ("null", "~", "None"):
                continue
            place = _find_place(tree, folder_of(file), str(content.get("path", "")), str(path))
            if place is not None:
                project.places.append((part, place))
            elif part == "train":
                raise InputError(f"train is {path}, which is not there: correct that line")
            else:
                tree.remarks[f"Parts that {file} names, and that are not there"].append(path)
    return project


def _find_place(tree: Tree, yaml_folder: str, base: str, path: str) -> str | None:
    """The folder or the list that is meant by `path` under `base`, even if the data has moved."""
    path = with_slashes(path)
    whole = posixpath.normpath(posixpath.join(with_slashes(base), path))
    as_written = Path(tree.real_root, yaml_folder, whole)

    # The path is tried as it was written, and then ever shorter ends of it.
    options = [tree.relative(as_written)]
    names = [name for name in whole.split("/") if name not in ("", "..")]
    for start in range(len(names)):
        end = "/".join(names[start:])
        loses_its_part = end == "images" and "/" in path.strip("./")  # as `train/images` would
        if not loses_its_part:
            options += [posixpath.normpath(posixpath.join(yaml_folder, end)), end]
    for option in options:
        if option == ".":
            return ""
        if tree.has(option):
            return option

    if not os.path.exists(as_written):  # noqa: PTH110
        return None
    if as_written.is_file():
        return tree.relative(as_written)
    include_labels(tree, as_written)
    return tree.include(as_written)
