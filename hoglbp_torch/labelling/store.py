"""What labelling needs from a folder, whether its labels are boxes or class folders."""

import os
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Literal

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.editing.shapes import Labels, count_corrections
from hoglbp_torch.data.labelling_log import LOG_NAME, Event, LabellingLog
from hoglbp_torch.data.tree import Tree

Job = Literal["boxes", "classes"]

_LONGEST_NAME = 100  # characters of a class's name


class Store(ABC):
    """A folder's photos and their labels. The files are the truth, so each call reads them.

    A photo is named by its path in the folder when the store was opened.

    Attributes:
        classes: every class that the folder names.
        done: the photos whose labels are complete, with the classes that each shows.
        format: how new labels are saved, for the user.
    """

    job: ClassVar[Job]
    config: ClassVar[str]  # of the run that labelling ends in

    def __init__(self, tree: Tree, photos: list[str]) -> None:
        self.root = Path(tree.real_root)
        self.photos = photos
        self.numbers = {photo: number for number, photo in enumerate(photos)}
        self.classes: list[str] = []
        self.done: dict[str, list[str]] = {}
        self.format = ""
        self.log = LabellingLog(tree)

    def path(self, photo: str) -> Path:
        """Where the photo is now."""
        return self.root / photo

    @abstractmethod
    def read(self, photo: str) -> Labels: ...

    @abstractmethod
    def write(self, photo: str, labels: Labels) -> None:
        """Save a photo's labels whole, or raise and leave them as they were."""

    def why_locked(self, photo: str) -> str | None:
        """Why a photo's labels cannot be changed here, if they cannot."""
        return None

    def class_named(self, name: str) -> str:
        """The class with this name in any case, or else the name of a new one."""
        name = name.strip()
        known = {each.casefold(): each for each in self.classes}
        if name in self.classes or name.casefold() in known:
            return name if name in self.classes else known[name.casefold()]
        has_controls = any(unicodedata.category(each)[0] == "C" for each in name)
        if not name or has_controls or len(name) > _LONGEST_NAME or len(name.splitlines()) > 1:
            raise InputError(f"a class needs a name of 1 to {_LONGEST_NAME} plain characters")
        return name

    def inside(self, path: Path) -> Path:
        """The real place of a file or folder that is to be changed, which must lie in the root."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.root):
            raise InputError(f"{real} lies outside {self.root}, where nothing is changed")
        return real

    def _note(self, *events: Event) -> None:
        self.inside(self.root / LOG_NAME)
        self.log.add(*events)

    def _note_finished(self, photo: str, labels: Labels) -> None:
        """The proposals were made before any model had learnt from this photo."""
        corrections = count_corrections(labels.offered or [], labels.shapes)
        objects, is_sorted = len(labels.shapes), self.job == "classes"
        self._note(Event(photo, corrections=corrections, objects=objects, is_sorted=is_sorted))

    def _add_classes(self, names: Iterable[str]) -> None:
        self.classes = list(dict.fromkeys([*self.classes, *names]))

    def _keep_account(self, photo: str, labels: Labels) -> None:
        names = [each.label for each in labels.shapes if not each.is_ignored]
        self._add_classes(names)
        if labels.is_done:
            self.done[photo] = names
        else:
            self.done.pop(photo, None)
