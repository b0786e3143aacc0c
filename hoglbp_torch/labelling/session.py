"""One folder being labelled: its photos, its labels, and the model that helps."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.core.devices import Device, check_device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.annotation_files import AnnotationIndex
from hoglbp_torch.data.classes import class_folders
from hoglbp_torch.data.editing.shapes import Labels, Shape, are_alike, merged
from hoglbp_torch.data.names import is_part_name, polarity_of
from hoglbp_torch.data.tree import Tree
from hoglbp_torch.labelling.assistant import Assistant
from hoglbp_torch.labelling.box_store import BoxStore
from hoglbp_torch.labelling.box_teacher import BoxTeacher
from hoglbp_torch.labelling.class_store import ClassStore
from hoglbp_torch.labelling.class_teacher import ClassTeacher
from hoglbp_torch.labelling.final_run import FinalRun
from hoglbp_torch.labelling.small_photos import SmallPhotos, as_jpeg
from hoglbp_torch.labelling.store import Job, Store
from hoglbp_torch.labelling.teacher import Pupil
from hoglbp_torch.task.model import BoxModel, Model

_SHOWN_SIDE = 1000  # the least pixels of a preview; the page asks for all when it needs more
_TAKEN = 0.5  # the IoU with a checked box at which a proposal is not made


class Session:
    """Any thread may call it. Close it, to end its own threads.

    Args:
        model: proposes labels from the start.
        job: "boxes" or "classes". By default the model decides, or else what the folder holds.
    """

    def __init__(
        self,
        folder: str | Path,
        model: Model | None = None,
        job: Job | None = None,
        device: Device = "cpu",
        backend: Backend = "auto",
    ) -> None:
        self.folder, self.device, self.backend = folder, device, backend
        tree = Tree(Path(folder))
        index = AnnotationIndex(tree)
        tree.require_images()
        if index.unreadable and not index.has_boxes:  # its photos would all seem unlabelled
            raise index.unreadable_error(index.unreadable[0])
        self._is_job_open = model is None and not index.has_boxes
        job = job or (_job_of(model) if model else _job_in(index))

        self.store: Store = BoxStore(index) if job == "boxes" else ClassStore(tree)
        self.photos = SmallPhotos(model.pixel_range if model else None)
        teacher = (BoxTeacher if job == "boxes" else ClassTeacher)(
            self.photos, check_device(device), backend
        )
        self.lock = threading.Condition()
        self.assistant = Assistant(self.store, teacher, self.lock, Pupil(model) if model else None)
        self.given_classes = [str(name) for name in model.classes] if model else []
        self.final_run: FinalRun | None = None

        self._offered: dict[str, None] = {}  # the photos that `next_photo` has given, in order
        self._upcoming: str | None = None
        self._reader = ThreadPoolExecutor(1, "hoglbp-reader")
        self._prepared: dict[str, tuple[Pupil | None, Future]] = {}
        self._jpeg = lru_cache(maxsize=4)(self._encode)
        self.assistant.start()

    def close(self) -> None:
        if self.final_run:
            self.final_run.stop()
        self.assistant.stop()
        self._reader.shutdown(cancel_futures=True)

    @property
    def can_change_job(self) -> bool:
        """Subfolders may be classes or only days, so the user may choose until a label is made."""
        return self._is_job_open and not self.store.log.has_labels

    def next_photo(self, after: str | None = None) -> str | None:
        """One that is half done, or else the one that should teach most. None if all are done."""
        with self.lock:
            photo = self._upcoming
            if photo is None or photo in self.store.done or photo == after:
                photo = self._choose(after)
            if photo is not None:
                self._offered[photo] = None
            return photo

    def _choose(self, current: str | None) -> str | None:
        done = self.store.done
        unfinished = [each for each in self.store.photos if each not in done]
        if all(each in self._offered for each in unfinished):  # the skipped ones come round again
            self._offered = {current: None} if current and len(unfinished) > 1 else {}
        taken = {*done, *self._offered}
        drafts = self.store.log.drafts
        begun = (each for each in unfinished if each in drafts and drafts[each].places)
        resumed = next((each for each in begun if each not in taken), None)
        return resumed or self.assistant.agenda.best(taken)

    def open(self, photo: str, afresh: bool = False) -> Labels:
        """A photo's labels, with proposals if it has had none, or if they are wanted `afresh`."""
        with self.lock:
            labels = self.store.read(photo)
            self._offered[photo] = None
            proposer = self.assistant.proposer
            _, prepared = self._prepared.pop(photo, (None, None))
        if proposer and (afresh or (labels.offered is None and not labels.is_done)):
            found = prepared.result() if prepared and not afresh else None
            found = self._guess(proposer, photo) if found is None else found
            labels.proposals = _untaken(found, labels.shapes)
            if labels.offered is None and not labels.is_done:
                labels.offered = labels.proposals
        return labels

    def look_ahead(self, current: str) -> str | None:
        """Choose the next photo, and prepare it while the user works on this one.

        Call it again now and then, so that the proposals come from the newest model.
        """
        with self.lock:
            if self._upcoming in (None, current) or self._upcoming in self.store.done:
                self._upcoming = self._choose(current)
            photo, proposer = self._upcoming, self.assistant.proposer
            if photo and (photo not in self._prepared or self._prepared[photo][0] is not proposer):
                self._prepared = {
                    photo: (proposer, self._reader.submit(self._prepare, proposer, photo))
                }
            return photo

    def _prepare(self, proposer: Pupil | None, photo: str) -> list[Shape] | None:
        self.picture(photo)
        return self._guess(proposer, photo) if proposer else None

    def _guess(self, proposer: Pupil, photo: str) -> list[Shape]:
        return self.assistant.teacher.guess(proposer, self.store.path(photo)).shapes

    def picture(self, photo: str, is_whole: bool = False) -> bytes:
        """The photo as an upright JPEG, so that the page shows just what the model sees."""
        path = self.store.path(photo)
        return self._jpeg(path, path.stat().st_mtime_ns, is_whole)

    def _encode(self, path: Path, version: int, is_whole: bool) -> bytes:
        return as_jpeg(path, None if is_whole else _SHOWN_SIDE, self.photos.scale)

    def save(self, photo: str, base: Sequence[Shape], labels: Labels) -> tuple[Labels, bool]:
        """Save an edit of the shapes `base`. Gives what is now saved, and whether it was merged.

        If another tab or program has changed the photo since, the changes of both are kept.
        """
        with self.lock:
            before = self.store.read(photo)
            shapes = merged(base, labels.shapes, before.shapes)
            is_merged = not are_alike(shapes, labels.shapes)
            labels = replace(labels, shapes=shapes)
            if is_merged:
                labels.proposals = [] if before.is_done else _untaken(labels.proposals, shapes)
                labels.is_done = labels.is_done or before.is_done
            self.store.write(photo, labels)
            after = self.store.read(photo)
            if before.is_done or after.is_done:
                self.assistant.note_change(photo)
            return after, is_merged

    def finish(self) -> None:
        """Start a usual run on all that is done. The assistant rests meanwhile."""
        if self.final_run and self.final_run.is_running:
            return
        if not self.store.done:
            raise InputError("No photo is done yet: label a few, and then finish.")
        self.assistant.stop()
        self.final_run = FinalRun(self.store, self.device, self.backend, self.assistant.start)


def _untaken(proposals: Sequence[Shape], checked: Sequence[Shape]) -> list[Shape]:
    """A proposal never competes with what the user has made."""
    return [each for each in proposals if all(each.overlap(own) < _TAKEN for own in checked)]


def _job_of(model: Model) -> Job:
    if isinstance(model, BoxModel):
        return "boxes"
    if isinstance(model, Classifier):
        return "classes"
    raise InputError(f"--model takes a detector or a classifier, not a {model.config.kind}")


def _job_in(index: AnnotationIndex) -> Job:
    finished = index.labelling_log.finished
    if finished:
        return "classes" if list(finished.values())[-1].is_sorted else "boxes"
    if index.is_about_objects or index.model_labelled or index.all_records:
        return "boxes"
    try:
        names = {each.label for each in class_folders(index.tree, may_be_empty=True).values()}
    except InputError:
        return "boxes"
    names -= {"images", "labels", "annotations", "Annotations"}
    classes = [name for name in names if not is_part_name(name) and not polarity_of(name)]
    return "classes" if len(classes) > 1 else "boxes"
