"""Boxes in the label files of a folder, in the folder's own format."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from hoglbp_torch.core.errors import InputError, naming
from hoglbp_torch.core.files import atomic_file, read_text
from hoglbp_torch.data.annotation_files import AnnotationIndex
from hoglbp_torch.data.box_datasets import not_yet_labelled
from hoglbp_torch.data.dataset import Annotation
from hoglbp_torch.data.editing.document import ONLY_CLASS, Document, Entry, Subject
from hoglbp_torch.data.editing.shapes import Labels, Shape
from hoglbp_torch.data.formats import registry
from hoglbp_torch.data.formats.records import ImageRecord, content_of
from hoglbp_torch.data.images import StoredShape, stored_shape
from hoglbp_torch.data.labelling_log import Event, places_of
from hoglbp_torch.data.marks import with_checked_marks
from hoglbp_torch.data.names import in_order, polarity_in
from hoglbp_torch.data.paths import folder_of
from hoglbp_torch.data.positions import as_in_file, in_pixels
from hoglbp_torch.data.tree import Tree
from hoglbp_torch.labelling.label_places import LabelPlaces, Place, require_own_labels
from hoglbp_torch.labelling.store import Store

Stamp = tuple[int, int, int] | None  # changes whenever a file does; None if there is no file

_UNMOVED = 0.02  # pixels


class _Opened(NamedTuple):
    """A photo with its label file."""

    place: Place
    stamp: Stamp
    document: Document
    subject: Subject
    geometry: StoredShape


class BoxStore(Store):
    job, config = "boxes", "detector"

    def __init__(self, index: AnnotationIndex) -> None:
        require_own_labels(index)
        super().__init__(index.tree, list(index.tree.images))
        self._made: dict[str, Stamp] = {}  # the files that no other program has written
        self._shared: dict[str, tuple[Stamp, Document]] = {}  # files of many photos, kept parsed
        self._take_stock(index)

    def _take_stock(self, index: AnnotationIndex) -> None:
        self.index, self.tree, self.places = index, index.tree, LabelPlaces(index)
        self.format = self.places.format.name
        self._unchecked = dict(index.model_labelled)
        self._unfinished = not_yet_labelled(index)
        if not index.has_boxes:  # an export from before anyone began, and not a set of background
            self._unfinished |= index.records.keys() - self.log.finished.keys()

        records = [*index.all_records, *index.model_labelled.values()]
        labels = {
            each.label for record in records for each in record.annotations if not each.ignore
        }
        self._has_unnamed = "" in labels
        names = self.places.listed_classes + in_order(label or ONLY_CLASS for label in labels)
        self._add_classes(names)
        for photo in self.photos:
            if (own := index.records.get(photo)) and photo not in self._unfinished:
                objects = [each for each in own[0].annotations if not each.ignore]
                self.done[photo] = [each.label or ONLY_CLASS for each in objects]
            elif not own and polarity_in(folder_of(photo)) == "negative":
                self.done[photo] = []

    def why_locked(self, photo: str) -> str | None:
        return self.places.why_locked(photo)

    def _catch_up(self, photo: str) -> None:
        if self.places.has_new_file(photo):
            self._take_stock(AnnotationIndex(Tree(self.root)))

    def read(self, photo: str) -> Labels:
        self._catch_up(photo)
        if self.why_locked(photo):
            record = self.index.records[photo][0]
            return Labels(self._shapes_of(photo, record), is_done=True)

        opened = self._open(photo)
        with _understood(self.root / opened.place.file):
            entries = opened.document.entries(opened.subject)
            annotations = opened.document.record(opened.subject, entries).annotations
            shapes = self._shapes(photo, opened, entries)

        models = self._unchecked.get(photo)
        if models and models.file == opened.place.file:
            if content_of(annotations) == content_of(models.annotations):
                return Labels(proposals=shapes, offered=shapes or None)
        elif models and not self._has_label(photo, opened, shapes):
            proposals = self._shapes_of(photo, models)
            return Labels(proposals=proposals, offered=proposals or None)

        if self.log.is_half_labelled(photo, annotations):
            labels = msgspec.convert(self.log.drafts[photo].draft, Labels)
            labels.shapes = shapes
        else:
            labels = Labels(shapes, is_done=self._has_label(photo, opened, shapes))
        self._keep_account(photo, labels)
        return labels

    def _has_label(self, photo: str, opened: _Opened, shapes: list[Shape]) -> bool:
        if shapes or polarity_in(folder_of(photo)) == "negative":
            return True
        is_listed = opened.stamp is not None and opened.document.lists(opened.subject)
        return is_listed and photo not in self._unfinished

    def write(self, photo: str, labels: Labels) -> None:
        self._catch_up(photo)
        if reason := self.why_locked(photo):
            raise InputError(f"{photo} cannot be changed here, because {reason}")
        opened = self._open(photo)
        document, subject, file = opened.document, opened.subject, opened.place.file
        path = self.root / file
        self._shared.pop(file, None)  # if saving fails, the document is no longer the file

        with _understood(path):
            old = document.entries(subject)
            unshown = [each for each in old if not document.record(subject, [each]).annotations]
            entries = [self._entry(photo, opened, shape) for shape in labels.shapes] + unshown
            document.replace(subject, entries)
            places = places_of(document.record(subject, entries).annotations)
            text = document.text()
        texts = self._marked_as_checked(photo, file, document.companions() | {path: text})
        targets = {each: self._writable(each) for each in texts}

        was_done = photo in self.done
        is_ours = opened.stamp == self._made.get(file)
        self._log_unfinished()
        if not labels.is_done:  # noted first, so that a half-done file never looks complete
            draft = msgspec.to_builtins(msgspec.structs.replace(labels, shapes=[]))
            self._note(Event(photo, places, draft))
        if is_ours and not entries and not labels.is_done:  # other tools would see background
            targets[path].unlink(missing_ok=True)
        else:
            for each, own_text in texts.items():
                _save(targets[each], own_text, opened.stamp if each == path else _stamp(each))

        if is_ours:
            self._made[file] = _stamp(path)
        if not opened.place.format.is_per_image and texts[path] == text:
            self._shared[file] = _stamp(path), document
        self._adopt(photo, opened.place)
        if labels.is_done and not was_done:
            self._note_finished(photo, labels)
        self._keep_account(photo, labels)

    def _marked_as_checked(self, photo: str, file: str, texts: dict[Path, str]) -> dict[Path, str]:
        """The texts to save, in which no mark says any longer that a model labelled the photo."""
        models = self.index.model_labelled.get(photo)
        if not models or models.file != file:
            return texts
        assert models.mark
        path = self.root / (models.mark_file or file)
        text = texts[path] if path in texts else read_text(path)
        return texts | {path: with_checked_marks(text, [models.mark])}

    def _adopt(self, photo: str, place: Place) -> None:
        """Remember where a photo's labels are, now that they are the user's."""
        self._unchecked.pop(photo, None)
        self._unfinished.discard(photo)
        file, format, name = place
        self.places.records[photo] = ImageRecord([], name, file=file, format=format)

    def _log_unfinished(self) -> None:
        """An export lists the photos that are still to do. Only the log can go on telling them."""
        if photos := sorted(self._unfinished - self.log.drafts.keys()):
            self._note(*map(Event, photos))

    def _writable(self, path: Path) -> Path:
        real = self.inside(path)
        if real.exists() and not os.access(real, os.W_OK):
            raise InputError(f"{path} is read-only: allow writing to it")
        return real

    def _open(self, photo: str) -> _Opened:
        place = self.places.of(photo)
        stamp = _stamp(self.root / place.file)
        known, document = self._shared.get(place.file, (None, None))
        if document is None or known != stamp:
            document = self._parsed(place, is_new=not stamp and place.format.is_per_image)
            if not place.format.is_per_image:
                self._shared[place.file] = stamp, document
        geometry = stored_shape(self.path(photo))
        subject = Subject(place.name, *geometry.upright_size)
        return _Opened(place, stamp, document, subject, geometry)

    def _parsed(self, place: Place, is_new: bool) -> Document:
        path = self.root / place.file
        text = "" if is_new else read_text(path)
        with _understood(path):
            if not (is_new or text.strip() or place.format is registry.YOLO):
                raise ValueError("it is empty")
            document = self.places.document(place, text, self.classes)
            self._add_classes(filter(None, document.classes()))
        return document

    def _shapes(self, photo: str, opened: _Opened, entries: list[Entry]) -> list[Shape]:
        shapes = []
        for entry in entries:
            record = opened.document.record(opened.subject, [entry])
            record.file, record.format = opened.place.file, opened.place.format
            for annotation in in_pixels(self.tree, photo, record, opened.geometry):
                shapes.append(_as_shape(annotation, entry))
        return shapes

    def _shapes_of(self, photo: str, record: ImageRecord) -> list[Shape]:
        """Those of a record whose file is not edited."""
        annotations = in_pixels(self.tree, photo, record, stored_shape(self.path(photo)))
        return [
            Shape(each.label or ONLY_CLASS, tuple(each.box), is_ignored=each.ignore)
            for each in annotations
        ]

    def _entry(self, photo: str, opened: _Opened, shape: Shape) -> Entry:
        """A shape's entry, in which nothing changes but what the user has changed."""
        document, subject = opened.document, opened.subject
        entry = shape.source or document.new_entry(subject)
        [old] = self._shapes(photo, opened, [entry]) if shape.source else [None]
        if old is None or old.label != shape.label:
            label = self.class_named(shape.label)
            entry = document.renamed(
                entry, "" if self._has_unnamed and label == ONLY_CLASS else label
            )
        if old is None or any(
            abs(a - b) > _UNMOVED for a, b in zip(old.box, shape.box, strict=True)
        ):
            if old and old.is_outline:
                raise InputError("an outline cannot be moved here: delete it, and draw a box")
            box = _within(shape.box, subject)
            entry = document.moved(
                entry, as_in_file(box, document.record(subject, []), opened.geometry)
            )
        return entry


def _as_shape(annotation: Annotation, source: Entry) -> Shape:
    is_outline = bool(annotation.outlines or annotation.masks)
    label = annotation.label or ONLY_CLASS
    return Shape(label, tuple(annotation.box), source, is_outline, annotation.ignore)


def _within(box: tuple[float, ...], subject: Subject) -> list[float]:
    limits = [subject.width, subject.height] * 2
    x1, y1, x2, y2 = (min(max(value, 0), limit) for value, limit in zip(box, limits, strict=True))
    if not (x1 < x2 and y1 < y2):
        raise InputError("a box must have an area inside its photo")
    return [x1, y1, x2, y2]


@contextmanager
def _understood(path: Path) -> Iterator[None]:
    """A file that another program has damaged is reported, and never written over."""
    with naming(path):
        try:
            yield
        except InputError:
            raise
        except (ValueError, SyntaxError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"it cannot be understood ({error}): mend or remove it") from None


def _stamp(path: Path) -> Stamp:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _save(path: Path, text: str, stamp: Stamp) -> None:
    """Replace a file whole, unless it has changed since it had this stamp."""
    encoding = "utf-8-sig" if path.suffix.lower() == ".csv" and not text.isascii() else "utf-8"
    with atomic_file(path) as file:
        file.write(text.encode(encoding, "backslashreplace"))
        if _stamp(path) != stamp:
            raise BlockingIOError(f"another program is saving {path}")
        if stamp:
            shutil.copymode(path, file.name)
