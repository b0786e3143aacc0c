"""Save pictures of some images, without replacing any file of the user's."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from PIL import Image

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.data import marks
from hoglbp_torch.data.marks import Kind, Mark
from hoglbp_torch.data.sources import is_stream, stem_of_input
from hoglbp_torch.data.video import Frame, is_video
from hoglbp_torch.data.video_writer import video_file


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
        self.video = ExitStack()  # closing this finishes the video that `save_frame` has open
        self._video_index: int | None = None

        if stems:
            origins, wanted = stems, [(stem, ".png") for stem in stems]
        else:
            origins = list(map(_origin, files))
            wanted = [(stem_of_input(file), _extension(file)) for file in files]
        self.sources = list(map(marks.digest, origins))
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
            self.video.close()
            path = self.folder / f"{stem}.mp4"
            self._add = self.video.enter_context(video_file(path, source, frame.is_streamed))
            if frame.is_streamed:
                log.info(f"Drawing into {path}.")
            else:  # before the video takes the name
                self.video.callback(marks.require_replaceable, path)
            self._video_index = index
        self._add(picture, frame.time)


def _origin(file: str) -> str:
    """A stream shows something else each time, so no earlier drawing has the same origin."""
    return secrets.token_hex() if is_stream(file) else os.path.realpath(file)


def _extension(file: str) -> str:
    return ".mp4" if is_stream(file) or is_video(file) else ".png"


def save_drawing(picture: Image.Image, path: Path, source: str = "") -> None:
    """Save a PNG that is marked as this package's own, so that it is never taken for data."""
    with marks.own_file(path) as file:
        marks.write_png(picture, file, Mark(Kind.DRAWING, source))


def _source_of(path: Path) -> str | None:
    """The digest of the input that a file is a drawing of, if it is a drawing."""
    mark = marks.read_mark(path)
    return mark.source if mark and mark.kind is Kind.DRAWING and not path.is_symlink() else None


def _names_in(folder: Path, files: Sequence[str]) -> set[str]:
    """The case-folded names of those files, and of their links' targets, that are in a folder."""
    real_folder = os.path.realpath(folder).casefold()
    places = [(os.path.realpath(parent), name) for parent, name in map(os.path.split, files)]
    places += [os.path.split(os.path.realpath(file)) for file in files]
    return {name.casefold() for parent, name in places if parent.casefold() == real_folder}
