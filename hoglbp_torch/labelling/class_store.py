"""Classes as folders. To label a photo is to move it into one."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.classes import NAMESAKES, class_folders, is_mask, is_unsorted, masked_by
from hoglbp_torch.data.editing.shapes import Labels, Shape
from hoglbp_torch.data.labelling_log import Event
from hoglbp_torch.data.names import in_order
from hoglbp_torch.data.paths import file_name, folder_of, folders_above, is_within, joined
from hoglbp_torch.data.tree import Tree
from hoglbp_torch.labelling.store import Store
from hoglbp_torch.runs.confirmation import confirm_crop
from hoglbp_torch.runs.folders import RUNS

_NOT_IN_A_NAME = re.compile(r"""[/\\:*?"<>|]|^[.@]|^__|\.$""")  # on some system, or it would hide


class ClassStore(Store):
    """A photo outside the class folders is still to be sorted. It always keeps its file name."""

    job, config = "classes", "auto"

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree, [photo for photo in tree.images if not is_mask(tree, photo)])
        self.format = "class folders"
        found = class_folders(tree, may_be_empty=True)
        self._folders = {path: each.label for path, each in found.items()}
        self._training = [path for path, each in found.items() if each.part == "train"]
        self.classes = in_order(self._folders.values())
        self._moved: dict[str, str] = {}
        self._made: set[Path] = set()  # the folders that sorting has made
        self._crops = {crop: tree.crops[crop] for crop in tree.unsorted_crops()}
        self._masks: dict[str, list[str]] = defaultdict(list)  # the names of each photo's
        for image in tree.images:
            for photo in masked_by(tree, image):
                self._masks[photo].append(file_name(image))
        for photo in self.photos:
            if (folder := self._class_folder(photo)) and photo not in self._crops:
                self.done[photo] = [self._folders[folder]]

    def path(self, photo: str) -> Path:
        return self.root / self._moved.get(photo, photo)

    def _class_folder(self, photo: str) -> str | None:
        above = folders_above(folder_of(self._moved.get(photo, photo)))
        return next((folder for folder in above if folder in self._folders), None)

    def read(self, photo: str) -> Labels:
        folder = self._class_folder(photo)
        shapes = [Shape(self._folders[folder])] if folder else []
        if photo in self._crops and shapes:  # a model put it there
            return Labels(proposals=shapes, offered=shapes)
        return Labels(shapes, is_done=bool(shapes))

    def write(self, photo: str, labels: Labels) -> None:
        was_done = photo in self.done
        if not labels.shapes:
            self._move(photo, folder_of(photo))
            self._note(Event(photo))
        else:
            label = self.class_named(labels.shapes[0].label)
            folder = self._folder_for(photo, label)
            if folder != self._class_folder(photo):
                self._move(photo, folder_of(photo) if is_within(photo, folder) else folder)
                self._folders[folder] = label
            if photo in self._crops:
                confirm_crop(self.inside(self.path(photo)), self._crops[photo])
                del self._crops[photo]
            if not was_done:
                self._note_finished(photo, labels)
        self._keep_account(photo, self.read(photo))

    def _folder_for(self, photo: str, label: str) -> str:
        """A photo stays in its part of the data, and a new one goes to training."""
        in_its_part = [each for each in self._folders if _shares_part(photo, each)]
        example = self._class_folder(photo) or next(iter(in_its_part + self._training), "")
        if example and file_name(example) != self._folders[example]:
            raise InputError(
                f"photos can be sorted into DIR/CLASS or DIR/train/CLASS, not {example}"
            )
        folder = joined(folder_of(example), label)
        is_reserved = is_unsorted(label) or label == RUNS.name
        if folder not in self._folders and (is_reserved or _NOT_IN_A_NAME.search(label)):
            raise InputError(f"a class folder cannot be called {label}: choose another name")
        return folder

    def _move(self, photo: str, folder: str) -> None:
        """Where the folder has a namesake, the photo goes into a numbered subfolder."""
        source = self.path(photo)
        if not source.exists():
            raise InputError(f"{source} has been moved or deleted by another program")
        if source.is_symlink():
            raise InputError(f"{source} is a link, which moving could break: copy the photo here")
        if source.parent == self.root / folder:
            return
        names = [source.name, *self._masks[photo]]  # a mask on its own would count as a photo
        places = chain([folder], (joined(folder, f"{NAMESAKES}{number}") for number in count(2)))
        place = next(each for each in places if not self._has_any(each, names))
        target = self.inside(self.root / place)
        self._made.update(each for each in [target, *target.parents] if not each.exists())
        target.mkdir(parents=True, exist_ok=True)
        self.inside(source).rename(target / source.name)
        self._moved[photo] = joined(place, source.name)
        for name in self._masks[photo]:
            with suppress(FileNotFoundError):
                source.with_name(name).rename(target / name)
        for parent in source.parents:
            if parent in self._made:
                with suppress(OSError):
                    parent.rmdir()

    def _has_any(self, folder: str, names: list[str]) -> bool:
        return any(os.path.lexists(self.root / folder / name) for name in names)


def _shares_part(photo: str, class_folder: str) -> bool:
    """As `test/a.jpg` does with `test/cat`."""
    part = folder_of(class_folder)
    return bool(part) and is_within(photo, part)
