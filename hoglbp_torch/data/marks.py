"""The mark that every file of this package's making carries, and the one reader of it.

A marked file is never taken for a user's photo or for a checked label, and no file without a mark
is ever replaced.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import Image, PngImagePlugin

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import atomic_path
from hoglbp_torch.data.paths import MAKER
from hoglbp_torch.data.video import tags_of


class Kind(StrEnum):
    """What a mark stands on."""

    DRAWING = "drawing"  # a chart, or a photo or video with results drawn on it
    CROP = "crop"
    FEATURES = "features"
    EXPORT = "export"
    RESULTS = "results"  # a table of scores or of a classifier's answers
    FRAME = "frame"  # a table's row about a video's frame
    MODEL_LABELLED = "model-labelled"  # one image's boxes
    CHECKED = "checked"  # what a user has changed or confirmed since
    NAMES = "names"  # YOLO's list of class names
    COPIED_NAMES = "copied-names"  # such a list that only repeats the user's own


class Mark(NamedTuple):
    """Its text, as in `hoglbp:crop:SOURCE:CONTENT`, fits in any field of any format."""

    kind: Kind
    source: str = ""  # a digest of the input's name or of the file's place
    content: str = ""  # a digest of what the model said, which shows any later change

    def __str__(self) -> str:
        return ":".join(filter(None, [MAKER[1], *self]))

    def given(self, content: str) -> "Mark":
        """The mark as it stands, given a digest of what the file says now."""
        return self if content == self.content else self.as_checked()

    def as_checked(self) -> "Mark":
        return self._replace(kind=Kind.CHECKED)


_DIGITS = 16  # of a digest
_DIGEST = f"[0-9a-f]{{{_DIGITS}}}"
MARK_PATTERN = re.compile(f"{MAKER[1]}:({'|'.join(Kind)})(?::({_DIGEST}))?(?::({_DIGEST}))?")

MARK_FIELD = "made_by"  # a table's last column, a key in JSON or an attribute in XML

# Programs expect nothing but numbers in a feature file, so these blanks end its first line.
FEATURE_BLANKS = b"\t \t\t  \t "
ONNX_PRODUCER = "hoglbp-torch"
# In a text that users may edit, `own_file` turns this into a checksum of the whole file.
SEAL = f"{MAKER[1]}:seal:{'0' * _DIGITS}"

_SEAL_PATTERN = re.compile(f"{MAKER[1]}:seal:({_DIGEST})".encode())
_SEALED_SUFFIXES = (".csv", ".json", ".xml")
_PNG_MAKER = "tEXt{}\0{}".format(*MAKER)
_SHORT_START, _LONG_START = 512, 65_536  # the bytes that hold the mark; a table's header is long


def digest(text: str) -> str:
    """A mark holds this in place of a path, which would be private."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:_DIGITS]


def marks_in(text: str) -> Iterator[Mark]:
    for match in MARK_PATTERN.finditer(text):
        kind, source, content = match.groups(default="")
        yield Mark(Kind(kind), source, content)


def mark_in(text: object) -> Mark | None:
    """The first mark in a text, or in any field of a label file."""
    return next(marks_in(text), None) if isinstance(text, str) else None


def with_checked_marks(text: str, marks: Iterable[Mark]) -> str:
    """A label file's text, in which these marks say that a user has checked their images."""
    checked = {str(mark): str(mark.as_checked()) for mark in marks}
    return MARK_PATTERN.sub(lambda match: checked.get(match[0], match[0]), text)


def read_mark(path: str | Path) -> Mark | None:
    """The mark of a whole file. In a label file each image has its own, which its reader finds."""
    suffix = os.fspath(path).rpartition(".")[2].lower()
    if suffix == "png":
        start = _start_of(path).decode("latin-1")
        return (mark_in(start) or Mark(Kind.DRAWING)) if _PNG_MAKER in start else None
    if suffix == "mp4":
        tags = tags_of(path)
        return Mark(Kind.DRAWING, tags.get("comment", "")) if MAKER in tags.items() else None
    if suffix in ("npy", "txt", "dat"):
        first_line = _start_of(path).partition(b"\n")[0].removesuffix(b"\r")
        return Mark(Kind.FEATURES) if first_line.endswith(FEATURE_BLANKS) else None
    if suffix == "csv":
        return mark_in(_start_of(path, _LONG_START).decode("latin-1"))
    if suffix == "onnx":  # the producer's name is among its first fields
        return Mark(Kind.EXPORT) if ONNX_PRODUCER.encode() in _start_of(path, 64) else None
    return None


def _start_of(path: str | Path, length: int = _SHORT_START) -> bytes:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113
        return b""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read(length)


def write_png(picture: Image.Image, file: BinaryIO, mark: Mark) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text(*MAKER)
    text.add_text("Comment", str(mark))
    picture.info.pop("icc_profile", None)  # it would come before the mark
    picture.save(file, "PNG", compress_level=1, pnginfo=text)


def is_replaceable(path: Path) -> bool:
    """Whether nothing of the user's would be lost if a new result took this name."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    if not path.stat().st_size:  # a program may have reserved the name, but a label says something
        return path.suffix.lower() not in (".txt", ".json", ".xml")
    if path.suffix.lower() in _SEALED_SUFFIXES:
        return _has_unbroken_seal(path)
    mark = read_mark(path)
    return mark is not None and mark.kind is not Kind.CROP


def require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file")
    if not is_replaceable(path):
        noun = "export" if path.suffix.lower() == ".onnx" else "result"
        raise InputError(
            f"{path} is not an earlier {noun} as this program left it, and your files are never "
            "replaced: choose another name"
        )


@contextmanager
def own_file(path: Path, check: Callable[[Path], None] = require_replaceable) -> Iterator[BinaryIO]:
    """Write a result whole or not at all. A user's file stays, even one that appears meanwhile."""
    check(path)
    with atomic_path(path) as partial:
        with partial.open("w+b") as file:
            yield file
            if path.suffix.lower() in _SEALED_SUFFIXES and (seal := _find_seal(file)):
                checksum = _checksum(file, seal)
                file.seek(seal.start(1))
                file.write(checksum)
        check(path)


def _has_unbroken_seal(path: Path) -> bool:
    with path.open("rb") as file:
        seal = _find_seal(file)
        return seal is not None and seal[1] == _checksum(file, seal)


def _find_seal(file: BinaryIO) -> re.Match[bytes] | None:
    file.seek(0)
    return _SEAL_PATTERN.search(file.read(_LONG_START))


def _checksum(file: BinaryIO, seal: re.Match[bytes]) -> bytes:
    """A digest of all the file but the digits of its seal."""
    checksum = hashlib.sha256(seal.string[: seal.start(1)])
    file.seek(seal.end(1))
    while block := file.read(_LONG_START):
        checksum.update(block)
    return checksum.hexdigest()[:_DIGITS].encode()
