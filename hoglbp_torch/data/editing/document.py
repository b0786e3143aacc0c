"""What editing needs from a label file of any format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.data.formats.records import ImageRecord
from hoglbp_torch.data.marks import Kind, Mark

T = TypeVar("T")

# One object as its file has it, with every field. Only its document looks inside.
Entry = str

CHECKED = str(Mark(Kind.CHECKED))  # on what is written here, since a user has seen all of it
ONLY_CLASS = "object"  # stands for the class in a format that names none


class Subject(NamedTuple):
    """The image whose objects are meant."""

    name: str  # what the file calls it
    width: int  # upright
    height: int


class Document(ABC):
    """A label file in memory, whose objects can be changed one by one.

    Boxes are in the file's own terms, as its reader gives them.
    """

    @abstractmethod
    def lists(self, subject: Subject) -> bool:
        """Whether the file says anything of the image, if only that it shows no object."""

    @abstractmethod
    def entries(self, subject: Subject) -> list[Entry]:
        """The image's objects. An image that the file does not list has none."""

    @abstractmethod
    def record(self, subject: Subject, entries: Sequence[Entry]) -> ImageRecord:
        """What the format's reader would give if the image had these objects."""

    @abstractmethod
    def new_entry(self, subject: Subject) -> Entry:
        """An object that still needs its class and its box."""

    @abstractmethod
    def renamed(self, entry: Entry, label: str) -> Entry: ...

    @abstractmethod
    def moved(self, entry: Entry, box: list[float]) -> Entry: ...

    @abstractmethod
    def replace(self, subject: Subject, entries: Sequence[Entry]) -> None:
        """Give the image these objects in place of its own, and list it if it is new."""

    @abstractmethod
    def text(self) -> str:
        """The whole file."""

    def classes(self) -> list[str]:
        """Those that the file declares, whether or not any object has them."""
        return []

    def companions(self) -> dict[Path, str]:
        """The new text of any other files that the changes so far need."""
        return {}


def spliced(items: Iterable[T], is_old: Callable[[T], bool], new: Iterable[T]) -> list[T]:
    """The items, with the new ones where the first old one was, or else at the end."""
    items = list(items)
    place = next((index for index, item in enumerate(items) if is_old(item)), len(items))
    return [*items[:place], *new, *(item for item in items[place:] if not is_old(item))]


def rounded(values: Iterable[float], digits: int = 2) -> list[float]:
    """Numbers as a person would write them, with no point in a whole one."""
    values = [round(float(value), digits) for value in values]
    return [int(value) if value.is_integer() else value for value in values]


def as_inclusive(box: list[float]) -> list[int]:
    """The first and last pixels of a box, counted from 1."""
    x1, y1, x2, y2 = map(round, box)
    return [x1 + 1, y1 + 1, max(x2, x1 + 1), max(y2, y1 + 1)]


def as_corner_and_size(box: list[float]) -> list[float]:
    x1, y1, x2, y2 = box
    return [x1, y1, x2 - x1, y2 - y1]


def require_no_class(label: str) -> None:
    if label not in ("", ONLY_CLASS):
        raise InputError(f"this folder's label file has no classes, so each box is an {ONLY_CLASS}")
