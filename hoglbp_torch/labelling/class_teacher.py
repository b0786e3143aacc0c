"""Teach a classifier. It is quick to fit, so each lesson starts afresh."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress
from hoglbp_torch.data.editing.shapes import Shape
from hoglbp_torch.labelling.small_photos import shrink_to
from hoglbp_torch.labelling.teacher import Dispute, Example, Guess, Pupil, Teacher

_SIDE = 256  # pixels; `auto` never looks at more
_FOLDS = 4
_FEWEST_TO_DISPUTE = 20  # photos; with fewer, the model is more often wrong than the user
_FIRM_LEAD = 0.25  # of another class's score over that of the given one


class ClassTeacher(Teacher):
    photos_a_lesson = 400

    def lesson(
        self, pupil: Pupil | None, examples: Sequence[Example], news: int, progress: Progress
    ) -> Pupil | None:
        images, labels = [], []
        for _, path, shapes in examples:
            with suppress(InputError):  # a damaged photo is reported when it is opened
                images.append(self._read(path))
                labels.append(shapes[0].label)
        if len(set(labels)) < 2:
            return None
        model = Classifier("auto", backend=self.backend).to(self.device)
        return Pupil(model.fit(images, labels, progress))

    def _read(self, path: Path) -> Tensor:
        return self.photos.read(path, shrink_to(path, _SIDE)).image

    def _ranking(self, pupil: Pupil, path: Path) -> list[tuple[str, float]]:
        [verdict] = pupil.model.answer_scaled([self._read(path)])
        return [(str(label), score) for label, score in verdict.ranking]

    def guess(self, pupil: Pupil, path: Path) -> Guess:
        (label, best), (_, second), *_ = self._ranking(pupil, path)
        return Guess([Shape(label, score=round(best, 3))], doubt=1 - (best - second))

    def disputes(
        self, pupil: Pupil, examples: Sequence[Example], progress: Progress
    ) -> Iterator[Dispute]:
        """A classifier learns its photos by heart, so each is judged by one that never saw it."""
        for fold in range(_FOLDS if len(examples) >= _FEWEST_TO_DISPUTE else 0):
            others = [each for index, each in enumerate(examples) if index % _FOLDS != fold]
            judge = self.lesson(None, others, 0, progress)
            for photo, path, [shape] in examples[fold::_FOLDS] if judge else ():
                with suppress(InputError):
                    assert judge
                    ranking = self._ranking(judge, path)
                    label, best = ranking[0]
                    lead = best - dict(ranking).get(shape.label, ranking[-1][1])
                    if lead >= _FIRM_LEAD and shape.label in judge.model.classes:
                        yield Dispute(
                            photo, f"{shape.label} that looks like {label}", lead, shape.label
                        )
