"""Which file holds a photo's boxes, or is to hold them."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.files import read_text
from hoglbp_torch.core.text import printable
from hoglbp_torch.data.annotation_files import AnnotationIndex
from hoglbp_torch.data.editing.document import Document
from hoglbp_torch.data.editing.json_documents import CocoDocument, LabelMeDocument
from hoglbp_torch.data.editing.table_documents import BoxLinesDocument, CsvDocument
from hoglbp_torch.data.editing.xml_documents import CvatDocument, ImglabDocument, VocDocument
from hoglbp_torch.data.editing.yolo_document import YoloDocument, YoloHabits
from hoglbp_torch.data.formats import registry, yolo
from hoglbp_torch.data.formats.records import Format, ImageRecord
from hoglbp_torch.data.paths import file_name, folder_of, joined, stem_of, with_slashes

_DOCUMENTS: dict[Format, Callable[[str], Document]] = {
    registry.LABELME: LabelMeDocument,
    registry.COCO: CocoDocument,
    registry.VOC: VocDocument,
    registry.CVAT: CvatDocument,
    registry.IMGLAB: ImglabDocument,
    registry.CSV: CsvDocument,
    registry.BOX_LINES: BoxLinesDocument,
}
_SUFFIXES = {registry.LABELME: ".json", registry.VOC: ".xml", registry.YOLO: ".txt"}
_EDITABLE = {*_DOCUMENTS, registry.YOLO}


class Place(NamedTuple):
    file: str
    format: Format
    name: str  # what the file calls the photo


class LabelPlaces:
    """New labels follow the user's own or, if there are none, a model's.

    A folder without either gets YOLO's if it has a list of classes, and otherwise LabelMe's.
    """

    def __init__(self, index: AnnotationIndex) -> None:
        self.index, self.tree = index, index.tree
        users = {photo: records[0] for photo, records in index.records.items() if records}
        models = {photo: each for photo, each in index.model_labelled.items() if photo not in users}
        examples = users or models
        self._examples = {
            photo: each for photo, each in examples.items() if each.format in _EDITABLE
        }
        formats = Counter(each.format for each in self._examples.values())
        first = registry.YOLO if any(each.names for each in index.projects) else registry.LABELME
        self.format = max(formats, key=formats.__getitem__, default=first)

        # A model's file in another format is left as it is. The user's label then overrules it.
        self.records = users | {
            photo: each for photo, each in models.items() if each.format is self.format
        }
        self._by_folder = {
            folder_of(photo): each
            for photo, each in self._examples.items()
            if each.format is self.format
        }

    def why_locked(self, photo: str) -> str | None:
        records = self.index.records.get(photo, [])
        if len(records) > 1:
            files = " and ".join(record.file for record in records)
            return f"{files} both describe it: keep only one of them in the folder"
        if records and records[0].format not in _EDITABLE:
            return f"its labels are in {records[0].file}, and {records[0].format.name} is only read"
        return None

    def of(self, photo: str) -> Place:
        if record := self.records.get(photo):
            return Place(record.file, record.format, record.name)
        for place in self._new_places(photo):
            if not place.format.is_per_image or not self.tree.has(place.file):
                return place
        raise InputError(f"{place.file} is some other file, so {photo} can have no label there")

    def has_new_file(self, photo: str) -> bool:
        """Whether some other program may have labelled the photo since the folder was read."""
        own = self.of(photo).file
        stem = joined(folder_of(photo), stem_of(photo))
        files = {own, *(stem + suffix for suffix in _SUFFIXES.values())}
        if photo in self.records:
            files.remove(own)
        return any(not self.tree.has(file) and (self.tree.root / file).is_file() for file in files)

    def _new_places(self, photo: str) -> Iterator[Place]:
        folder, format = folder_of(photo), self.format
        neighbour = self._by_folder.get(folder)
        if not format.is_per_image:
            if place := self._in_shared_file(photo, neighbour):
                yield place
            format, neighbour = registry.LABELME, None

        label_folder = folder_of(neighbour.file) if neighbour else folder
        if not neighbour and format is registry.YOLO and "images" in folder.split("/"):
            label_folder = "/labels/".join(f"/{folder}/".rsplit("/images/", 1)).strip("/")
        has_namesake = len(self.tree.with_stem(stem_of(photo), folder)) > 1
        for stem in [file_name(photo)] if has_namesake else [stem_of(photo), file_name(photo)]:
            file = joined(label_folder, stem + _SUFFIXES[format])
            yield Place(file, format, posixpath.relpath(photo, label_folder or "."))

    def _in_shared_file(self, photo: str, neighbour: ImageRecord | None) -> Place | None:
        """The photo goes with those of its folder, and its path is written as theirs are."""
        if file_name(photo) != printable(file_name(photo).strip()):  # no table could name it
            return None
        if neighbour:
            name = joined(folder_of(with_slashes(neighbour.name)), file_name(photo))
            if len(self.tree.named(file_name(photo))) == 1:
                return Place(neighbour.file, self.format, name)
        files = {neighbour.file} if neighbour else {each.file for each in self._by_folder.values()}
        if len(files) > 1:
            return None
        [file] = files
        return Place(file, self.format, posixpath.relpath(photo, folder_of(file) or "."))

    def document(self, place: Place, text: str, classes: list[str]) -> Document:
        """`classes` are those that the folder has by now."""
        if place.format is not registry.YOLO:
            return _DOCUMENTS[place.format](text)
        project = self._project_of(place.file)
        alike = [each for each in self.index.projects if each.names == project.names]
        files = dict.fromkeys(each.file for each in [project, *alike] if each.file and each.names)
        paths = [Path(self.tree.path(file)) for file in files or [yolo.NAMES_FILE]]
        highest = max((int(name) for name in classes if name.isdecimal()), default=-1)
        return YoloDocument(text, YoloHabits(paths, highest + 1, self._keypoint_values))

    @property
    def listed_classes(self) -> list[str]:
        """The classes that YOLO's files name, whether or not any box has them yet."""
        if self.format is not registry.YOLO:
            return []
        projects = [self._project_of(each.file) for each in self._by_folder.values()]
        projects = projects or self.index.projects
        return [name for project in projects for name in project.names.values() if name]

    def _project_of(self, file: str) -> yolo.Project:
        return yolo.nearest_projects([folder_of(file)], self.index.projects)[folder_of(file)]

    @cached_property
    def _keypoint_values(self) -> int:
        """Every row of a set of poses has as many, so the first one tells."""
        for record in self.index.all_records:
            if record.format is registry.YOLO and record.annotations:
                [row, *_] = yolo.read_rows(read_text(self.tree.path(record.file))).values()
                is_pose = len(row) > 6 and not record.annotations[0].outlines
                return len(row) - 5 if is_pose else 0
        return 0


def require_own_labels(index: AnnotationIndex) -> None:
    """Stop if the folder is only a part of a data set, whose labels or classes lie outside it."""
    root = Path(index.tree.real_root)
    has_only_numbers = not index.projects and "YOLO" in index.format_names
    for inner in root, root.parent:
        outer = inner.parent
        lacks_labels = not index.all_records and inner.name in ("images", "JPEGImages")
        has_labels = any(
            (outer / name).is_dir() for name in ("labels", "annotations", "Annotations")
        )
        has_names = (outer / "data.yaml").is_file()
        if (lacks_labels and (has_labels or has_names)) or (has_only_numbers and has_names):
            raise InputError(f"{root} is part of a data set: give the whole of it, {outer}")
