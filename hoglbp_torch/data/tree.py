"""The files of a data folder, and an account of those that are not used."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.text import count_notes
from hoglbp_torch.data.listing import (
    FOREIGN_SUFFIXES,
    VIDEO_SUFFIXES,
    entries,
    is_drawing,
    is_image,
)

_RUN_CONTENTS = ("config.toml", "data.json", "metrics.json", "plots", "synthetic-sample")
_TRAINERS_FOLDERS = ("detect", "segment", "pose", "obb", "classify")  # Ultralytics' own, in runs/
_OUTPUT = "Output of this or another training program"


class Tree:
    """Files are named by their paths relative to `root`.

    Attributes:
        images, others: the files that may be data.
        left_out: for each reason, the files that are not used.
        remarks: for each thing that a user should know, the files that it concerns.
    """

    def __init__(self, root: Path) -> None:
        self.chosen = root.name if root.suffix in (".yaml", ".yml") and root.is_file() else None
        self.root = root.parent if self.chosen else root
        if not self.root.is_dir():
            raise InputError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}")
        self.real_root = str(self.root.resolve())
        self.images: list[str] = []
        self.others: list[str] = []
        self.folders: list[str] = []
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self.remarks: dict[str, list[str]] = defaultdict(list)
        self.outputs: list[str] = []  # what training and drawing left here
        self.image_folders: set[str] = set()
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._walked: dict[str, str] = {}
        self._walk("")

    def path(self, file: str) -> str:
        return f"{self.root}/{file}"

    def with_stem(self, stem: str) -> list[str]:
        """The images of this name, in any folder and with any extension."""
        return self._by_stem.get(folded(stem), [])

    def named(self, name: str) -> list[str]:
        """The images with this file name, in any folder. It may lack its extension."""
        if not is_image(name):
            return self.with_stem(name)
        name = folded(name)
        return [each for each in self.with_stem(stem_of(name)) if folded(file_name(each)) == name]

    def include(self, path: str | Path) -> str:
        """Take in a folder or an image that may lie outside the root, and give its name here."""
        relative = Path(os.path.relpath(os.path.realpath(path), self.real_root)).as_posix()
        if Path(path).is_dir():
            known = self._walked.get(os.path.realpath(path))
            if known is not None:
                return known
            self._walk(relative)
        elif relative not in self.with_stem(stem_of(relative)):
            self._add_image(relative)
        return relative

    def require_images(self) -> None:
        if not self.images:
            raise InputError(" ".join([f"{self.root} holds no images to use.", *self.notes()]))

    def notes(self) -> list[str]:
        reasons = {
            f"Left out: {reason[0].lower()}{reason[1:]}": files
            for reason, files in self.left_out.items()
        }
        return count_notes({key: files for key, files in (reasons | self.remarks).items() if files})

    def _walk(self, folder: str) -> None:
        real = os.path.realpath(self.path(folder))
        if real in self._walked:
            self.left_out["Links to folders that are read under another name"].append(folder)
            return
        self._walked[real] = folder
        self.folders.append(folder)
        inner, files = entries(Path(real))
        is_run = "config.toml" in files and any(
            name == "model.safetensors" or name.startswith("events.out") for name in files
        )
        is_sweep = "synthetic-sample" in inner and any(Path(real).glob("*/model.safetensors"))
        if is_run or is_sweep:
            inner, files = ([x for x in each if x not in _RUN_CONTENTS] for each in (inner, files))
            self._leave_output(folder or "plots", _OUTPUT)
        for name in files:
            self._add(joined(folder, name))
        # Links come last, so that a folder is read under its own name.
        for name in sorted(inner, key=lambda name: Path(real, name).is_symlink()):
            if _holds_other_runs(Path(real, name)):
                self._leave_output(joined(folder, name), _OUTPUT)
            else:
                self._walk(joined(folder, name))

    def _add(self, file: str) -> None:
        if not is_image(file):
            self.others.append(file)
            if file.lower().endswith(FOREIGN_SUFFIXES + VIDEO_SUFFIXES):
                self.left_out["Videos, and pictures of a kind that cannot be read"].append(file)
        elif is_drawing(self.path(file)):
            self._leave_output(file, "This program's own drawings")
        else:
            self._add_image(file)

    def _leave_output(self, path: str, reason: str) -> None:
        self.outputs.append(path)
        self.left_out[reason].append(path)

    def _add_image(self, file: str) -> None:
        self.images.append(file)
        self.image_folders.add(folder_of(file))
        self._by_stem[folded(stem_of(file))].append(file)


def _holds_other_runs(folder: Path) -> bool:
    """Ultralytics and YOLOv5 save predictions in the form of annotations."""
    if (folder / "args.yaml").is_file() or (folder / "opt.yaml").is_file():
        return (folder / "weights").is_dir()
    if folder.name != "runs":
        return False
    inner, files = entries(folder)
    return not any(map(is_image, files)) and (
        not inner or any(name in _TRAINERS_FOLDERS for name in inner) or any(folder.glob("*/exp*"))
    )


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    name = file_name(path)
    return name.rpartition(".")[0] or name


def is_within(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def shared_start(one: Sequence, other: Sequence) -> int:
    """How many items two sequences begin with alike."""
    return sum(1 for _ in takewhile(bool, map(operator.eq, one, other)))


def folded(name: str) -> str:
    """As systems that ignore case, or store accents apart, would match it."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def with_slashes(written: str) -> str:
    return re.sub(r"[\\/]+", "/", written.strip())
