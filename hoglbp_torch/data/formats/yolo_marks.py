"""YOLO's rows have no room for a mark, so each folder has a record of the files that we wrote."""

from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.core.text import printable
from hoglbp_torch.data.marks import Kind, Mark, digest, marks_in, own_file
from hoglbp_torch.data.paths import file_name, folder_of
from hoglbp_torch.data.tree import Tree

RECORD = "model-labelled.marks"

_TITLE = "# The files that hoglbp wrote here. Keep this with them, or they count as checked.\n"
_EMPTY = digest("")
_ANY_NAME = ""


def _content_of(text: str) -> str:
    """A digest that other line endings leave as it is."""
    return digest(" ".join(text.split()))


class FolderRecord:
    """The marks of one folder's files. The record only grows, and a file's last line counts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / RECORD
        text = read_text(self.path) if self.path.is_file() else ""
        self.marks = {mark.source: mark for mark in marks_in(text)}

    def mark_of(self, name: str, text: str) -> Mark | None:
        """The mark of the file with this name, which now holds this text."""
        mark = self.marks.get(digest(name))
        return mark.given(_content_of(text)) if mark else None

    def unchanged_kind(self, path: Path) -> Kind | None:
        """What we wrote the file as, unless a user made, changed or confirmed it."""
        if digest(path.name) not in self.marks or path.is_symlink() or not path.is_file():
            return None
        mark = self.mark_of(path.name, read_text(path))
        return mark.kind if mark and mark.kind is not Kind.CHECKED else None

    def is_replaceable(self, path: Path) -> bool:
        is_free = not path.exists() and not path.is_symlink()
        return is_free or self.unchanged_kind(path) is not None

    def write(self, name: str, text: str, kind: Kind) -> None:
        """Save a file. Its mark is saved first, so that a crash leaves no file without one."""
        mark = Mark(kind, digest(name), _content_of(text))
        with own_file(self.folder / name, self._require_replaceable) as file:
            file.write(text.encode("utf-8", "backslashreplace"))
            if mark != self.marks.get(mark.source):
                with self.path.open("a", encoding="utf-8") as record:
                    title = "" if record.tell() else _TITLE
                    record.write(f"{title}{mark}  {printable(name)}\n")
        self.marks[mark.source] = mark

    def _require_replaceable(self, path: Path) -> None:
        if not self.is_replaceable(path):
            raise InputError(f"{path} was saved by another program meanwhile: run this again")


class TreeRecords:
    """All the records in a data folder. They also know a label file that was moved within it."""

    def __init__(self, tree: Tree) -> None:
        self._files = {folder_of(file): file for file in tree.others if file_name(file) == RECORD}
        self._records = {folder: FolderRecord(tree.root / folder) for folder in self._files}
        self._anywhere: dict[tuple[str, str], tuple[Mark, str]] = {}  # by source and content
        if not self._records:
            return
        present = {(folder_of(file), digest(file_name(file))) for file in tree.others}
        for folder, record in self._records.items():
            for mark in record.marks.values():
                if mark.kind in (Kind.NAMES, Kind.COPIED_NAMES):
                    continue
                found = mark, self._files[folder]
                if mark.content != _EMPTY:  # its rows tell it, even under another name
                    self._anywhere[mark.source, mark.content] = found
                    self._anywhere[_ANY_NAME, mark.content] = found
                elif (folder, mark.source) not in present:
                    self._anywhere[mark.source, mark.content] = found

    def find(self, file: str, text: str) -> tuple[Mark, str] | None:
        """A file's mark, and the record that holds it."""
        if not self._records:
            return None
        folder, name = folder_of(file), file_name(file)
        if folder in self._records and (mark := self._records[folder].mark_of(name, text)):
            return mark, self._files[folder]
        content = _content_of(text)
        return self._anywhere.get((digest(name), content), self._anywhere.get((_ANY_NAME, content)))
