"""The file that goes with YOLO's labels: `data.yaml`, or a plain list of class names."""

import os
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.names import part_of
from hoglbp_torch.data.paths import (
    common_prefix_length,
    folder_of,
    is_within,
    stem_of,
    with_slashes,
)
from hoglbp_torch.data.tree import Tree

Yaml = dict[str, Any]

_PARTS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}
_NAME_LISTS = (".names", ".labels", "classes.txt")
_DARKNET_LISTS = ("coco", "voc", "openimages", "9k")  # these come with Darknet, whatever the data


@dataclass(eq=False)
class Project:
    file: str
    names: dict[int, str]  # of the classes, by their numbers
    is_pose: bool | None = None  # None if the file does not say
    places: list[tuple[str, str]] = field(default_factory=list)  # a part, and its folder or list


_NO_PROJECT = Project("", {})


def read_projects(tree: Tree) -> list[Project]:
    """A project for each folder that has a YAML file, and then one for each list of names."""
    by_folder: dict[str, dict[str, Yaml]] = defaultdict(dict)
    candidates = [tree.chosen_yaml] if tree.chosen_yaml else tree.others
    for file in candidates:
        if file.lower().endswith((".yaml", ".yml")):
            content = _read_yaml(tree.path(file))
            if content:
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
        if file.lower().endswith(_NAME_LISTS):
            projects.append(Project(file, _read_name_list(tree.path(file))))
    return projects


def project_of(folder: str, projects: list[Project]) -> Project:
    """The project nearest to a folder of labels. Two orders of the same classes are an error."""

    def is_users_own(project: Project) -> bool:
        return stem_of(project.file) not in _DARKNET_LISTS

    def is_above(project: Project) -> bool:
        return is_within(f"{folder}/", folder_of(project.file))

    def rank(project: Project) -> tuple[bool, bool, int]:
        shared_folders = common_prefix_length(folder_of(project.file).split("/"), folder.split("/"))
        return is_users_own(project), is_above(project), shared_folders

    best = max(projects, key=rank, default=_NO_PROJECT)
    for other in projects:
        is_rival = is_users_own(other) and is_above(other) and other.names != best.names
        if is_rival and sorted(other.names.values()) == sorted(best.names.values()):
            raise InputError(
                f"{best.file} and {other.file} number the classes differently: "
                "give both the order that the labels use"
            )
    return best


def names_around(folder: Path) -> Project | None:
    """The nearest class names, in a folder for labels or up to three folders above it."""
    start = folder.absolute()
    for place in [start, *start.parents[:3]]:
        files = list(place.iterdir()) if place.is_dir() else []
        for path in sorted(files, key=lambda path: path.stem != "data"):
            if path.name.lower().endswith(_NAME_LISTS) and path.stem not in _DARKNET_LISTS:
                return Project(str(path), _read_name_list(path))
            content = _read_yaml(path) if path.suffix in (".yaml", ".yml") else None
            if content:
                with naming(path):
                    names = _class_names(content)
                return Project(str(path), names) if names else None
        is_inside_data = place.name.lower() in ("labels", "images") or part_of(place.name)
        if place != start and not is_inside_data:
            break  # anything further up belongs to other data
    return None


def include_labels(tree: Tree, folder: Path) -> None:
    """Add the labels of a folder of images that lies outside the data folder."""
    # YOLO's rule is to replace the last `images` in the path by `labels`.
    labels = Path("/labels/".join(f"{folder.resolve().as_posix()}/".rsplit("/images/", 1)))
    if labels.is_dir():
        tree.include(labels)


def _read_name_list(path: str | Path) -> dict[int, str]:
    return dict(enumerate(map(str.strip, read_text(path).strip().splitlines())))


def _read_yaml(path: str | Path) -> Yaml | None:
    """The content of a YAML file, if it describes a data set."""
    import yaml

    text = read_text(path)
    if "names" not in text and "train" not in text:
        return None
    try:
        content = yaml.load(text, yaml.BaseLoader)  # all values stay text, even a class called "no"
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is not valid YAML: {reason}") from None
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
        if isinstance(paths, str):
            paths = [paths]
        for path in paths:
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
    places = {*tree.folders, *(file for file in tree.others if file.endswith(".txt"))}
    for option in options:
        if option == ".":
            return ""
        if option in places:
            return option

    if not os.path.exists(as_written):  # noqa: PTH110
        return None
    if as_written.is_file():
        return tree.relative(as_written)
    include_labels(tree, as_written)
    return tree.include(as_written)
