"""Number a model's classes for each folder of YOLO labels, so that no label of the user's changes.

Each folder gets a `classes.txt`, because labelImg looks for the names only beside a label.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.formats import writers, yolo
from hoglbp_torch.data.formats.writers import Found
from hoglbp_torch.data.formats.yolo import NAMES_FILE
from hoglbp_torch.data.formats.yolo_marks import FolderRecord
from hoglbp_torch.data.marks import Kind
from hoglbp_torch.data.names import part_of
from hoglbp_torch.data.tree import Tree

_MOST_NUMBERS = 1000  # a class that is called by a higher number is numbered like any other name
_LEVELS_SEARCHED = 3  # above `out`, as from labels/train to the data set's root

Names = dict[int, str]


class YoloFolders:
    """Writes labels in `folders`, which lie in `out`. It checks them all before it saves any."""

    def __init__(self, out: Path, folders: Collection[Path], classes: Sequence[str]) -> None:
        self.out, self.classes = out, classes
        self._record = cache(FolderRecord)
        self._lists_in = cache(yolo.name_lists_in)
        if not all(map(self._nearest_list, folders)):
            folders = {out, *folders}
        chosen = {folder: self._choose_names(folder) for folder in sorted(folders)}
        self._numbers = {folder: self._numbers_in(names) for folder, (names, _) in chosen.items()}

        for folder, (names, kind) in chosen.items():
            record = self._record(folder)
            if record.is_replaceable(folder / NAMES_FILE):
                lines = (names.get(number) or str(number) for number in range(max(names) + 1))
                record.write(NAMES_FILE, "".join(f"{line}\n" for line in lines), kind)

    def is_replaceable(self, target: Path) -> bool:
        return self._record(target.parent).is_replaceable(target)

    def write(self, target: Path, found: Found) -> None:
        text = writers.as_yolo(found, self._numbers[target.parent])
        self._record(target.parent).write(target.name, text, Kind.MODEL_LABELLED)

    def _choose_names(self, folder: Path) -> tuple[Names, Kind]:
        """The user's names if there are any. Otherwise ours, with any new classes at the end."""
        project = self._nearest_list(folder)
        names = dict(project.names) if project else {}
        missing = [name for name in self.classes if name not in self._numbers_in(names)]
        if project and not project.our_kind:
            if missing:
                raise InputError(
                    f"{project.file} does not list the class {missing[0]}: add it at the end"
                )
            return names, Kind.COPIED_NAMES

        if yolo.are_only_numbers(names):
            used = self._nameless_numbers.get(folder, set())
            if all(map(_is_class_number, self.classes)):
                highest = max(*names, *used, *map(int, self.classes), 0)
                return {number: str(number) for number in range(highest + 1)}, Kind.COPIED_NAMES
            if used:
                raise InputError(
                    f"{folder} has labels but no names for their numbers: list those in "
                    f"{NAMES_FILE}, one a line, with {self.classes[0]} among them"
                )
        return names | dict(enumerate(map(_on_one_line, missing), len(names))), Kind.NAMES

    def _numbers_in(self, names: Names) -> dict[str, int]:
        """The number of each of the model's classes that is listed, in any case."""
        exact = {name: number for number, name in reversed(names.items())}
        by_case = {name.casefold(): number for name, number in exact.items()}
        numbers = {}
        for name in self.classes:
            line = _on_one_line(name)
            if line.casefold() in by_case:
                numbers[name] = exact.get(line, by_case[line.casefold()])
        return numbers

    def _nearest_list(self, folder: Path) -> yolo.Project | None:
        """A copy counts only if its original is gone."""
        below_out = len(folder.relative_to(self.out).parts)
        folder = Path(os.path.abspath(folder))  # noqa: PTH100
        places = [folder, *folder.parents[:below_out]]
        for place in folder.parents[below_out : below_out + _LEVELS_SEARCHED]:
            places.append(place)
            if place.name.lower() not in ("labels", "images") and not part_of(place.name):
                break  # anything further up belongs to other data
        lists = [project for place in places for project in self._lists_in(place)]
        return min(lists, key=lambda each: each.our_kind is Kind.COPIED_NAMES, default=None)

    @cached_property
    def _nameless_numbers(self) -> Mapping[Path, set[int]]:
        """The class numbers without a name in the user's labels, in and below each folder."""
        found: dict[Path, set[int]] = {}
        for file in Tree(self.out).others if self.out.is_dir() else []:
            path = self.out / file
            if path.suffix.lower() != ".txt" or self.is_replaceable(path):
                continue
            project = self._nearest_list(path.parent)
            if project and not yolo.are_only_numbers(project.names):
                continue
            rows = filter(yolo.STARTS_WITH_ROW.match, read_text(path).splitlines())
            numbers = {int(row.split()[0].replace(",", ".").partition(".")[0]) for row in rows}
            for above in Path(file).parents:
                found.setdefault(self.out / above, set()).update(numbers)
        return found


def _is_class_number(name: str) -> bool:
    return name.isdecimal() and name == str(int(name)) and int(name) < _MOST_NUMBERS


def _on_one_line(name: str) -> str:
    return name.replace("\r", " ").replace("\n", " ").strip()
