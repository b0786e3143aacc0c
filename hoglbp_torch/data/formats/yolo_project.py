"""What goes with YOLO's labels: `data.yaml`, or a plain list of class names."""

import os
import posixpath
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.names import part_of
from hoglbp_torch.data.tree import Tree, folder_of, is_within, shared_start, stem_of, with_slashes

_PARTS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}
_LISTS = (".names", ".labels", "classes.txt")
_STOCK = ("coco", "voc", "openimages", "9k")  # lists that come with Darknet


@dataclass
class Project:
    file: str
    names: dict[int, str]
    is_pose: bool | None = None
    places: list[tuple[str, str]] = field(default_factory=list)  # a part, and a folder or a list


def read_projects(tree: Tree) -> list[Project]:
    """One YAML file for each folder that has any, and then the lists of names."""
    by_folder: dict[str, list[tuple[str, dict]]] = {}
    for file in [tree.chosen] if tree.chosen else tree.others:
        if file.lower().endswith((".yaml", ".yml")) and (content := _data_yaml(tree.path(file))):
            by_folder.setdefault(folder_of(file), []).append((file, content))

    projects = []
    for found in by_folder.values():
        found = [each for each in found if stem_of(each[0]) in ("data", "dataset")] or found
        if any(content != found[0][1] for _, content in found):
            files = " and ".join(tree.path(file) for file, _ in found)
            raise InputError(
                f"{files} describe different data: give --data with one of these files"
            )
        with naming(tree.path(found[0][0])):
            projects.append(_project(tree, *found[0]))
    for file in tree.others:
        if file.lower().endswith(_LISTS):
            projects.append(Project(file, _listed_names(tree.path(file))))
    return projects


def names_around(folder: Path) -> Project | None:
    """The nearest names of classes, in a folder for labels or up to three folders above it."""
    for place in [folder.absolute(), *folder.absolute().parents][:4]:
        files = (
            sorted(place.iterdir(), key=lambda path: path.stem != "data") if place.is_dir() else []
        )
        for path in files:
            if path.name.lower().endswith(_LISTS) and path.stem not in _STOCK:
                return Project(str(path), _listed_names(path))
            if path.suffix in (".yaml", ".yml") and (content := _data_yaml(path)):
                with naming(path):
                    return Project(str(path), _names(content)) if content.get("names") else None
        is_inner = place.name.lower() in ("labels", "images") or part_of(place.name)
        if place != folder.absolute() and not is_inner:
            break  # anything further up belongs to other data
    return None


def _listed_names(path: str | Path) -> dict[int, str]:
    return dict(enumerate(map(str.strip, read_text(path).strip().splitlines())))


def _data_yaml(path: str | Path) -> dict | None:
    import yaml

    text = read_text(path)
    if "names" not in text and "train" not in text:
        return None
    try:
        content = yaml.load(text, yaml.BaseLoader)  # all values stay text
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is not valid YAML: {reason}") from None
    is_data = isinstance(content, dict) and ("names" in content or {"train", "nc"} <= set(content))
    return content if is_data else None


def _names(content: dict[str, Any]) -> dict[int, str]:
    listed = content.get("names") or []
    pairs = list(listed.items() if isinstance(listed, dict) else enumerate(listed))
    if isinstance(listed, str) or not all(str(key).isdecimal() for key, _ in pairs):
        raise InputError("names must list the classes, or give each under its number")
    return {int(key): str(name).strip() for key, name in pairs}


def _project(tree: Tree, file: str, content: dict[str, Any]) -> Project:
    project = Project(file, _names(content))
    if "kpt_shape" in content or "task" in content:
        project.is_pose = "kpt_shape" in content or content["task"] == "pose"

    for key, part in _PARTS.items():
        given = content.get(key) or []
        for written in [given] if isinstance(given, str) else given:
            if written in ("null", "~", "None"):
                continue
            if (
                place := _place(tree, file, str(content.get("path", "")), str(written))
            ) is not None:
                project.places.append((part, place))
            elif part == "train":
                raise InputError(f"train is {written}, which is not there: correct that line")
            else:
                tree.remarks[f"Parts that {file} names, and that are not there"].append(written)
    return project


def _place(tree: Tree, file: str, base: str, written: str) -> str | None:
    """The folder or the list that a path means, even if the data has moved since."""
    own = folder_of(file)
    whole = posixpath.normpath(posixpath.join(with_slashes(base), with_slashes(written)))
    steps = [step for step in whole.split("/") if step not in ("", "..")]
    known = {*tree.folders, *(each for each in tree.others if each.endswith(".txt"))}
    as_written = Path(tree.real_root, own, whole)

    # The path as it is, if it leads into the data folder. Then ever shorter ends of it, which
    # must keep the folder that names the part.
    options = [Path(os.path.relpath(os.path.realpath(as_written), tree.real_root)).as_posix()]
    for start in range(len(steps)):
        end = "/".join(steps[start:])
        if end != "images" or len(with_slashes(written).strip("./").split("/")) == 1:
            options += [posixpath.normpath(posixpath.join(own, end)), end]
    for option in options:
        if (option := "" if option == "." else option) in known:
            return option

    if not os.path.exists(as_written):  # noqa: PTH110
        return None
    if as_written.is_file():
        return options[0]
    include_labels(tree, as_written)
    return tree.include(as_written)


def include_labels(tree: Tree, folder: Path) -> None:
    """Take in the labels of a folder of images that lies outside the data folder."""
    labels = Path("/labels/".join(f"{folder.resolve().as_posix()}/".rsplit("/images/", 1)))
    if labels.is_dir():
        tree.include(labels)


def project_of(folder: str, projects: list[Project]) -> Project | None:
    """The nearest, for labels in this folder. Two orders of the same names are refused."""

    def nearness(project: Project) -> tuple:
        own = folder_of(project.file)
        is_above = is_within(f"{folder}/", own)
        shared = shared_start(own.split("/"), folder.split("/"))
        return stem_of(project.file) not in _STOCK, is_above, shared

    best = max(projects, key=nearness, default=None)
    for other in projects:
        is_rival = best and nearness(other)[:2] == (True, True) and other.names != best.names
        if best and is_rival and sorted(other.names.values()) == sorted(best.names.values()):
            raise InputError(
                f"{best.file} and {other.file} number the classes differently: "
                "give both the order that the labels use"
            )
    return best
