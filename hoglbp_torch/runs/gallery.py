"""Save pictures of some images, without replacing any file of the user's."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from PIL import Image, PngImagePlugin

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_file
from hoglbp_torch.data.images import read_picture

_MARK = PngImagePlugin.PngInfo()
_MARK.add_text("Software", "hoglbp")


def require_not_input(target: Path, files: Sequence[str]) -> None:
    if target.exists() and any(target.samefile(file) for file in files):
        raise InputError(f"{target} is one of the inputs: choose another name for the output")


class Gallery:
    """Saves a PNG for each input and suffix, and replaces only drawings of an earlier call."""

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
        taken |= {
            path.name.casefold() for path in folder.glob("*.[pP][nN][gG]") if not _is_drawing(path)
        }
        numbers: dict[str, Iterator[int]] = {}
        self.stems = []
        for plain in stems or (Path(file).stem for file in files):
            for number in numbers.setdefault(plain.casefold(), count(1)):
                stem = plain if number == 1 else f"{plain}-{number}"
                names = {f"{stem}{suffix}.png".casefold() for suffix in suffixes}
                if taken.isdisjoint(names):
                    break
            taken |= names
            self.stems.append(stem)

    def save(self, index: int, *pictures: Image.Image) -> None:
        """Save the pictures of input number `index`, one for each suffix."""
        for suffix, picture in zip(self.suffixes, pictures, strict=True):
            with atomic_file(
                self.folder / f"{self.stems[index]}{suffix}.png", durable=False
            ) as file:
                picture.save(file, "PNG", compress_level=1, pnginfo=_MARK)


def _is_drawing(path: Path) -> bool:
    with suppress(InputError):
        return read_picture(path, lambda picture: picture.info.get("Software") == "hoglbp")
    return False


def _locations(file: str) -> list[tuple[str, str]]:
    """The folder and name of a file, and of its target if it is a link."""
    parent, name = os.path.split(file)
    return [(os.path.realpath(parent), name), os.path.split(os.path.realpath(file))]
