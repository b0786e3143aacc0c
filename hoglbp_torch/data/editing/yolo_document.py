"""YOLO's label files, for editing. An entry is a row."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.editing.document import Document, Entry, Subject, rounded, spliced
from hoglbp_torch.data.formats import yolo
from hoglbp_torch.data.formats.records import ImageRecord, numbered_lines

_MOST_CLASSES = 10_000  # a larger number is a class's name


class YoloHabits(NamedTuple):
    """What the other files of the data say of a row."""

    name_files: Sequence[Path]  # these all get a new class, and need not exist yet
    numbers: int  # how many classes the rows use, in case no file lists them
    keypoint_values: int  # in each row, after its box


class YoloDocument(Document):
    def __init__(self, text: str, habits: YoloHabits) -> None:
        self.lines = text.splitlines()
        self.name_files, self.numbers, self.keypoint_values = habits
        self.names = yolo.names_in(self.name_files[0]) if self.name_files[0].exists() else {}
        self._added: dict[int, str] = {}

    def lists(self, subject: Subject) -> bool:
        return True  # even an empty file does

    def entries(self, subject: Subject) -> list[Entry]:
        return [line.strip() for line in self.lines if _is_row(line)]

    def record(self, subject: Subject, entries: Sequence[Entry]) -> ImageRecord:
        rows = yolo.read_rows("\n".join(entries))
        return yolo.as_record(rows, self.names, is_pose=self.keypoint_values > 0)

    def new_entry(self, subject: Subject) -> Entry:
        return "0 0 0 0 0" + " 0" * self.keypoint_values  # zeros mean an unmarked keypoint

    def renamed(self, entry: Entry, label: str) -> Entry:
        return " ".join([str(self._number_of(label)), *entry.split()[1:]])

    def _number_of(self, label: str) -> int:
        if not self.names:
            if label.isdecimal() and int(label) < _MOST_CLASSES:
                self.numbers = max(self.numbers, int(label) + 1)
                return int(label)
            self._added = {number: str(number) for number in range(self.numbers)}
            self.names = dict(self._added)
        numbers = {name or str(number): number for number, name in self.names.items()}
        if label not in numbers:
            numbers[label] = max(self.names, default=-1) + 1
            self.names[numbers[label]] = self._added[numbers[label]] = label
        return numbers[label]

    def moved(self, entry: Entry, box: list[float]) -> Entry:
        x1, y1, x2, y2 = box
        values = rounded([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], digits=6)
        number, *others = entry.split()
        return " ".join([number, *(f"{value:f}" for value in values), *others[4:]])

    def replace(self, subject: Subject, entries: Sequence[Entry]) -> None:
        self.lines = spliced(self.lines, _is_row, entries)

    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    def companions(self) -> dict[Path, str]:
        texts = {}
        for path in self.name_files if self._added else ():
            text = read_text(path) if path.exists() else ""
            add_name = _add_to_yaml if path.suffix in (".yaml", ".yml") else _add_to_list
            for number, name in self._added.items():
                text = add_name(text, number, name)
            texts[path] = text
        return texts


def _is_row(line: str) -> bool:
    return any(numbered_lines(line))


def _add_to_list(text: str, number: int, name: str) -> str:
    return f"{text.rstrip()}\n{name}\n".lstrip()


def _add_to_yaml(text: str, number: int, name: str) -> str:
    """The name is put into the text, since writing the YAML afresh would drop its comments."""
    import yaml

    def field(key: str) -> yaml.Node | None:
        pairs = yaml.compose(text, yaml.BaseLoader).value
        return next((value for title, value in pairs if title.value == key), None)

    names = field("names")
    if not isinstance(names, yaml.CollectionNode) or not names.value:
        raise InputError("data.yaml names no class yet: list yours under names")
    item = json.dumps(name, ensure_ascii=False)
    last = names.value[-1]
    if isinstance(names, yaml.MappingNode):
        item, last = f"{number}: {item}", last[1]
    elif not names.flow_style:
        item = f"- {item}"

    end = last.end_mark.index
    if names.flow_style:
        text = f"{text[:end]}, {item}{text[end:]}"
    else:
        rest_of_line, _, rest = text[end:].partition("\n")
        text = f"{text[:end]}{rest_of_line}\n{' ' * names.start_mark.column}{item}\n{rest}"
    if total := field("nc"):
        text = f"{text[: total.start_mark.index]}{number + 1}{text[total.end_mark.index :]}"
    return text
