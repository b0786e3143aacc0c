"""The thread that learns from the labels while the user makes them."""

import logging
import random
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from numpy.typing import NDArray

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import log
from hoglbp_torch.data.editing.shapes import count_corrections
from hoglbp_torch.labelling.agenda import Agenda, look_of
from hoglbp_torch.labelling.small_photos import shrink_to
from hoglbp_torch.labelling.store import Store
from hoglbp_torch.labelling.teacher import Dispute, Example, Pupil, Teacher

_WEIGHED_A_LESSON = 12  # photos, for the agenda
_LOOK_SIDE = 128
_MOST_CHECKED = 400  # photos in which disputes are looked for
_CONTESTS = 5  # the last photos on which a pupil must beat the user's own model, to replace it
_GOOD_ENOUGH = 0.7  # the IoU at which a box needs no moving, in such a contest


class InterruptionError(Exception):
    """Ends some work early, from its progress callback."""


class Assistant:
    """Gives a lesson after each change, then practises, looks for disputes, and rests.

    Args:
        lock: guards the store, the agenda and the attributes. No slow work is done under it.
        given: a trained model, which proposes until its pupil does better.

    Attributes:
        proposer: the model whose boxes are shown.
        activity: "waiting" for labels, "learning", "checking" or "ready".
        unlearnt: the photos whose changes no model has learnt yet, oldest first.
        trouble: why the last lesson failed, if it did.
    """

    def __init__(
        self, store: Store, teacher: Teacher, lock: threading.Condition, given: Pupil | None
    ) -> None:
        self.store, self.teacher, self.lock = store, teacher, lock
        self.agenda = Agenda(store.photos)
        self.proposer = self._given = self._pupil = given
        self.activity = "ready" if given else "waiting"
        self.unlearnt: dict[str, object] = {}  # each has a token for its latest change
        self.disputes: list[Dispute] = []
        self.trouble: str | None = None
        self._leads: deque[int] = deque(maxlen=_CONTESTS)
        self._random = random.Random(0)
        self._has_work, self._is_waiting, self._is_stopped = True, False, False
        self._thread = threading.Thread(target=self._run, name="hoglbp-assistant")

    def start(self) -> None:
        self._is_stopped, self._has_work = False, True
        self._thread = threading.Thread(target=self._run, name="hoglbp-assistant")
        log.addFilter(self._is_from_elsewhere)
        self._thread.start()

    def stop(self) -> None:
        with self.lock:
            self._is_stopped = True
            self.lock.notify_all()
        if self._thread.is_alive():
            self._thread.join()
        log.removeFilter(self._is_from_elsewhere)

    @property
    def is_resting(self) -> bool:
        return self._is_waiting and not self._has_work

    def note_change(self, photo: str) -> None:
        """Call this under the lock, when a photo is finished, corrected or reopened."""
        self.unlearnt.pop(photo, None)
        self.unlearnt[photo] = object()
        self.disputes = [each for each in self.disputes if each.photo != photo]
        self._has_work = True
        self.lock.notify_all()

    def _is_from_elsewhere(self, record: logging.LogRecord) -> bool:
        """Each lesson would repeat the same remarks in the terminal."""
        return record.thread != self._thread.ident

    def _run(self) -> None:
        while not self._is_stopped:
            with self.lock:
                self.activity = "ready" if self.proposer else "waiting"
                self._is_waiting = True
                self.lock.notify_all()
                self.lock.wait_for(lambda: self._has_work or self._is_stopped)
                self._has_work = self._is_waiting = False
            try:
                self._work()
            except InterruptionError:
                continue
            except (InputError, OSError, MemoryError, RuntimeError) as error:
                self.trouble = f"The model could not learn: {error}"

    def _work(self) -> None:
        while self._give_lesson():
            self._weigh_candidates()
            with self.lock:
                objects = sum(map(len, self.store.done.values()))
            assert self._pupil
            if self._has_work or not self.teacher.needs_practice(self._pupil, objects):
                self._find_disputes(self._pupil)
                return
        self._weigh_candidates()

    def _unless_stopped(self, task: str = "", done: int = 0, total: int = 0, **_: float) -> None:
        if self._is_stopped:
            raise InterruptionError

    def _unless_needed(self, task: str = "", done: int = 0, total: int = 0, **_: float) -> None:
        if self._is_stopped or self._has_work:
            raise InterruptionError

    def _give_lesson(self) -> bool:
        """Whether there was enough to learn from."""
        self._unless_stopped()
        with self.lock:
            changes = dict(self.unlearnt)
            news = [photo for photo in reversed(changes) if photo in self.store.done]
            syllabus = self._syllabus(news)
            self._has_work = False
            self.activity = "learning" if syllabus else self.activity
        examples = self._examples(syllabus)
        new_examples = [each for each in examples if each.photo in changes]
        self._hold_contest(new_examples)
        pupil = self.teacher.lesson(self._pupil, examples, len(new_examples), self._unless_stopped)

        with self.lock:
            if pupil:
                self._pupil, self.trouble = pupil, None
                self.proposer = pupil if not self._given or sum(self._leads) > 0 else self._given
            for photo, token in changes.items():
                if self.unlearnt[photo] is token:
                    del self.unlearnt[photo]
            self.lock.notify_all()
        for photo, path, _ in examples[:_WEIGHED_A_LESSON]:
            with suppress(InputError):
                look = self._look_of(path)
                with self.lock:
                    self.agenda.note_done(photo, look)
        return pupil is not None

    def _syllabus(self, news: list[str]) -> list[str]:
        """The newest photos, one of each class, and then others at random."""
        done, most = self.store.done, self.teacher.photos_a_lesson
        shuffled = self._random.sample(list(done), len(done))
        of_each_class = {name: photo for photo in shuffled for name in done[photo]}
        needed = dict.fromkeys([*news[: most // 2], *of_each_class.values()])
        return list(needed | dict.fromkeys(shuffled))[: max(most, len(needed))]

    def _examples(self, photos: Sequence[str]) -> list[Example]:
        examples = []
        for photo in photos:
            with self.lock, suppress(InputError, OSError):  # the page reports it, when it is opened
                if (labels := self.store.read(photo)).is_done:
                    examples.append(Example(photo, self.store.path(photo), labels.shapes))
        return examples

    def _hold_contest(self, unseen: Sequence[Example]) -> None:
        """A lesson on a few photos may undo what the user's model learnt from thousands."""
        given, pupil = self._given, self._pupil
        if given is None or pupil is None:
            return
        for _, path, shapes in unseen[:_CONTESTS]:
            with suppress(InputError):
                guesses = (self.teacher.guess(each, path).shapes for each in (given, pupil))
                old, new = (count_corrections(each, shapes, _GOOD_ENOUGH) for each in guesses)
                self._leads.append(old - new)

    def _weigh_candidates(self) -> None:
        with self.lock:
            candidates = self.agenda.to_weigh(self.store.done, _WEIGHED_A_LESSON)
        for photo in candidates:
            self._unless_stopped()
            path, proposer = self.store.path(photo), self.proposer
            with suppress(InputError):
                look = self._look_of(path)
                doubt = self.teacher.guess(proposer, path).doubt if proposer else 0
                with self.lock:
                    self.agenda.weigh(photo, doubt, look)

    def _look_of(self, path: Path) -> NDArray:
        return look_of(self.teacher.photos.read(path, shrink_to(path, _LOOK_SIDE)).image)

    def _find_disputes(self, pupil: Pupil) -> None:
        self._unless_needed()
        with self.lock:
            self.activity = "checking"
            photos = list(self.store.done)[-_MOST_CHECKED:]
        disputes = list(self.teacher.disputes(pupil, self._examples(photos), self._unless_needed))
        with self.lock:
            self._unless_needed()
            self.disputes = sorted(disputes, key=lambda each: -each.firmness)
