"""Save pictures of some images, without replacing any file of the user's."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from PIL import Image, PngImagePlugin

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.data.paths import MAKER, is_drawing
from hoglbp_torch.data.video import Frame, comment_of, is_video, video_file


def require_not_input(target: Path, files: Sequence[str]) -> None:
    if target.exists() and any(target.samefile(file) for file in files):
        raise InputError(f"{target} is one of the inputs: choose another name for the output")


class Gallery:
    """Saves drawings of each input, and replaces only earlier ones of that same input."""

    def __init__(
        self,
        folder: Path,
        files: Sequence[str],
        stems: Sequence[str] | None = None,
        suffixes: Sequence[str] = ("",),
    ) -> None:
        """`stems` name the pictures; by default they are the stems of the input `files`."""
        if folder.is_file():
            raise InputError(f"--draw {folder} is a file: name a folder")
        self.folder, self.suffixes = folder, suffixes
        self._video = ExitStack()
        self._video_index: int | None = None

        if stems:
            self.sources = [_source_code(stem) for stem in stems]
            wanted = [(stem, ".png") for stem in stems]
        else:
            self.sources = [_source_code(os.path.realpath(file)) for file in files]
            wanted = [(Path(file).stem, ".mp4" if is_video(file) else ".png") for file in files]
        self.stems = self._free_stems(wanted, _names_in(folder, files))

    def _free_stems(self, wanted: list[tuple[str, str]], taken: set[str]) -> list[str]:
        """For each stem and extension that is wanted, the first free one of stem, stem-2, ...

        Names are compared case-folded, since many file systems do not tell upper case from lower.
        """
        extensions = {extension for _, extension in wanted} | {".png"}
        owners = {
            path.name.casefold(): _source_of(path)
            for path in self.folder.glob("*")
            if path.suffix.lower() in extensions
        }
        numbers: dict[str, Iterator[int]] = {}  # each goes on from where its last search ended
        stems = []
        for (plain, extension), source in zip(wanted, self.sources, strict=True):
            for number in numbers.setdefault(plain.casefold(), count(1)):
                stem = plain if number == 1 else f"{plain}-{number}"
                names = {f"{stem}{suffix}{extension}".casefold() for suffix in self.suffixes}
                are_ours = all(owners.get(name, source) == source for name in names)
                if are_ours and taken.isdisjoint(names):
                    break
            taken |= names
            stems.append(stem)
        return stems

    def save(self, index: int, *pictures: Image.Image) -> None:
        """Save the pictures of input number `index`, one for each suffix."""
        for suffix, picture in zip(self.suffixes, pictures, strict=True):
            path = self.folder / f"{self.stems[index]}{suffix}.png"
            save_drawing(picture, path, self.sources[index])

    def save_frame(self, index: int, picture: Image.Image, frame: Frame) -> None:
        """Add to the video of input number `index`. A stack's pages get a picture each."""
        stem, source = self.stems[index], self.sources[index]
        if frame.time is None:
            while (path := self.folder / f"{stem}-page{frame.number}.png").exists():
                if _source_of(path) == source:
                    break
                stem += "_"
            save_drawing(picture, path, source)
            return
        if index != self._video_index:
            self._video.close()
            self._add = self._video.enter_context(video_file(self.folder / f"{stem}.mp4", source))
            self._video_index = index
        self._add(picture, frame.time)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._video.__exit__(*failure)


def save_drawing(picture: Image.Image, path: Path, source: str = "") -> None:
    """Save a PNG that is marked as this package's own, so that it is never taken for data."""
    text = PngImagePlugin.PngInfo()
    text.add_text(*MAKER)
    text.add_text("Source", source)
    picture.info.pop("icc_profile", None)  # it would come before the mark
    with atomic_file(path, durable=False) as file:
        picture.save(file, "PNG", compress_level=1, pnginfo=text)


def _source_code(name: str) -> str:
    """What a drawing records of its input. The path itself would be private."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def _source_of(path: Path) -> str | None:
    """The code of the input that a file is a drawing of, if it is a drawing."""
    if is_video(path):
        return comment_of(path)
    with suppress(InputError):
        if is_drawing(path):
            return read_picture(path, lambda picture: picture.info.get("Source"))
    return None


def _names_in(folder: Path, files: Sequence[str]) -> set[str]:
    """The case-folded names of those files, and of their links' targets, that are in a folder."""
    real_folder = os.path.realpath(folder).casefold()
    names = set()
    for file in files:
        parent, name = os.path.split(file)
        if os.path.realpath(parent).casefold() == real_folder:
            names.add(name.casefold())
        parent, name = os.path.split(os.path.realpath(file))
        if parent.casefold() == real_folder:
            names.add(name.casefold())
    return names
