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
from hoglbp_torch.data.listing import MAKER, is_drawing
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
        # Folded, since many file systems do not tell upper case from lower.
        real = os.path.realpath(folder).casefold()
        taken = {
            name.casefold()
            for file in files
            for parent, name in _locations(file)
            if parent.casefold() == real
        }
        kinds = {".png", ".mp4"} if any(map(is_video, files)) and not stems else {".png"}
        owners = {
            path.name.casefold(): _source_of(path)
            for path in folder.glob("*")
            if path.suffix.lower() in kinds
        }
        self.sources = [
            hashlib.sha256(os.fsencode(each)).hexdigest()[:16]  # a path itself would be private
            for each in stems or map(os.path.realpath, files)
        ]
        plain_stems = stems or [Path(file).stem for file in files]
        numbers: dict[str, Iterator[int]] = {}
        self.stems = []
        self._video, self._writing = ExitStack(), -1
        for index, (plain, source) in enumerate(zip(plain_stems, self.sources, strict=True)):
            kind = ".mp4" if not stems and is_video(files[index]) else ".png"
            for number in numbers.setdefault(plain.casefold(), count(1)):
                stem = plain if number == 1 else f"{plain}-{number}"
                names = {f"{stem}{suffix}{kind}".casefold() for suffix in suffixes}
                if taken.isdisjoint(names) and all(owners.get(n, source) == source for n in names):
                    break
            taken |= names
            self.stems.append(stem)

    def save(self, index: int, *pictures: Image.Image) -> None:
        """Save the pictures of input number `index`, one for each suffix."""
        for suffix, picture in zip(self.suffixes, pictures, strict=True):
            save_drawing(
                picture, self.folder / f"{self.stems[index]}{suffix}.png", self.sources[index]
            )

    def save_frame(self, index: int, picture: Image.Image, frame: Frame) -> None:
        """Add to the video of input number `index`. A stack's pages get a picture each."""
        stem, source = self.stems[index], self.sources[index]
        if frame.time is None:
            paths = (self.folder / f"{stem}{'_' * n}-page{frame.number}.png" for n in count())
            save_drawing(
                picture, next(p for p in paths if not p.exists() or _source_of(p) == source), source
            )
            return
        if index != self._writing:
            self._video.close()
            self._add = self._video.enter_context(video_file(self.folder / f"{stem}.mp4", source))
            self._writing = index
        self._add(picture, frame.time)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._video.__exit__(*failure)


def save_drawing(picture: Image.Image, path: Path, source: str = "") -> None:
    """Marked as this package's own, so that it is never taken for data."""
    text = PngImagePlugin.PngInfo()
    text.add_text(*MAKER)
    text.add_text("Source", source)
    picture.info.pop("icc_profile", None)  # it would come before the mark
    with atomic_file(path, durable=False) as file:
        picture.save(file, "PNG", compress_level=1, pnginfo=text)


def _source_of(path: Path) -> str | None:
    if is_video(path):
        return comment_of(path)
    with suppress(InputError):
        if is_drawing(path):
            return read_picture(path, lambda picture: picture.info.get("Source"))
    return None


def _locations(file: str) -> list[tuple[str, str]]:
    """The folder and name of a file, and of its target if it is a link."""
    parent, name = os.path.split(file)
    return [(os.path.realpath(parent), name), os.path.split(os.path.realpath(file))]
