"""The file in which `hoglbp label` notes which photos are half labelled, and how it is going.

Label files cannot say that a photo still lacks boxes, and training would take those objects for
background. The file has a line of JSON for each event, and only grows.
"""

import heapq
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hoglbp_torch.core.files import read_text
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.data.formats.records import content_of
from hoglbp_torch.data.paths import MAKER, is_within, joined
from hoglbp_torch.data.tree import Tree

LOG_NAME = "labelling.progress"

_TITLE = f"# {MAKER[1]} label notes here which photos are half labelled. Keep it with the labels."


class Event(msgspec.Struct, omit_defaults=True):
    """A photo was changed and is not yet done or, if `corrections` is given, it was finished."""

    photo: str
    places: str = ""  # `places_of` its boxes, so that a later edit in another tool shows
    draft: dict[str, Any] = {}  # the proposals that go with it
    corrections: int | None = None  # that its proposals needed
    objects: int = 0
    is_sorted: bool = False  # into a class folder
    time: float = 0


def places_of(annotations: Iterable[Annotation]) -> str:
    """A digest without the classes, since renaming one finishes no photo. No objects give ""."""
    nameless = [each._replace(label="") for each in annotations]
    return content_of(nameless) if nameless else ""


class LabellingLog:
    """The events of a folder's photos, also from when a folder above or in it was labelled.

    Attributes:
        drafts, finished: each photo's last event, oldest first.
    """

    def __init__(self, tree: Tree) -> None:
        root = Path(tree.real_root)
        self.path = root / LOG_NAME
        self.drafts: dict[str, Event] = {}
        self.finished: dict[str, Event] = {}
        # A label file is written after its event. If that failed, it has earlier places.
        self._places: dict[str, set[str]] = defaultdict(set)

        above = [each for each in root.parents if os.access(each / LOG_NAME, os.R_OK)]
        within = [each for each in tree.folders if tree.has(joined(each, LOG_NAME))]
        self._folders = [""] if above else within
        logs = [_events(folder, root) for folder in [*above, *(root / each for each in within)]]
        for event in heapq.merge(*logs, key=lambda event: event.time):
            self._apply(event)

    @property
    def has_labels(self) -> bool:
        """Whether any label was made, and not undone."""
        return bool(self.finished) or any(each.places for each in self.drafts.values())

    def covers(self, photo: str) -> bool:
        """Whether the photo lies in a folder in which labelling has begun."""
        return any(is_within(photo, folder) for folder in self._folders)

    def is_half_labelled(self, photo: str, annotations: Iterable[Annotation]) -> bool:
        return photo in self._places and places_of(annotations) in self._places[photo]

    def add(self, *events: Event) -> None:
        for event in events:
            event.time = round(time.time(), 3)
        lines = "".join(f"\n{json.dumps(msgspec.to_builtins(event))}" for event in events)
        with self.path.open("ab") as file:
            file.write(f"{'' if file.tell() else _TITLE}{lines}".encode())
            file.flush()
            os.fsync(file.fileno())
        for event in events:
            self._apply(event)

    def _apply(self, event: Event) -> None:
        self.drafts.pop(event.photo, None)
        self.finished.pop(event.photo, None)
        if event.corrections is None:
            self.drafts[event.photo] = event
            self._places[event.photo].add(event.places)
        else:
            self.finished[event.photo] = event
            self._places.pop(event.photo, None)


def _events(folder: Path, root: Path) -> Iterator[Event]:
    """Those in a folder's log that are about photos in `root`, with their paths from there."""
    for line in read_text(folder / LOG_NAME).splitlines():
        with suppress(ValueError):  # the title, a line that a full disk cut short, or another photo
            event = msgspec.convert(json.loads(line), Event)
            event.photo = (folder / event.photo).relative_to(root).as_posix()
            yield event
