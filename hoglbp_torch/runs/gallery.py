"""Save pictures of some images, without replacing any file of the user's."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from PIL import Image, PngImagePlugin

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.data.images import read_picture
from hoglbp_torch.data.listing import MAKER, is_drawing


def require_not_input(target: Path, files: Sequence[str]) -> None:
    if target.exists() and any(target.samefile(file) for file in files):
        raise InputError(f"{target} is one of the inputs: choose another name for the output")


class Gallery:
    """Saves a PNG for each input and suffix, and replaces only an earlier drawing of that input."""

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
        owners = {path.name.casefold(): _source_of(path) for path in folder.glob("*.[pP][nN][gG]")}
        self.sources = [
            hashlib.sha256(os.fsencode(each)).hexdigest()[:16]  # a path itself would be private
            for each in stems or map(os.path.realpath, files)
        ]
        plain_stems = stems or [Path(file).stem for file in files]
        numbers: dict[str, Iterator[int]] = {}
        self.stems = []
        for plain, source in zip(plain_stems, self.sources, strict=True):
            for number in numbers.setdefault(plain.casefold(), count(1)):
                stem = plain if number == 1 else f"{plain}-{number}"
                names = {f"{stem}{suffix}.png".casefold() for suffix in suffixes}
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


def save_drawing(picture: Image.Image, path: Path, source: str = "") -> None:
    """Marked as this package's own, so that it is never taken for data."""
    text = PngImagePlugin.PngInfo()
    text.add_text(*MAKER)
    text.add_text("Source", source)
    picture.info.pop("icc_profile", None)  # it would come before the mark
    with atomic_file(path, durable=False) as file:
        picture.save(file, "PNG", compress_level=1, pnginfo=text)


def _source_of(path: Path) -> str | None:
    with suppress(InputError):
        if is_drawing(path):
            return read_picture(path, lambda picture: picture.info.get("Source"))
    return None


def _locations(file: str) -> list[tuple[str, str]]:
    """The folder and name of a file, and of its target if it is a link."""
    parent, name = os.path.split(file)
    return [(os.path.realpath(parent), name), os.path.split(os.path.realpath(file))]
