"""From class folders to trained classifiers, with what a user should hear along the way."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from rich.console import RenderableType

from hoglbp_torch.classify.auto import choose_size
from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.classifier_scoring import assess, test_set
from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.classify.learner_fitting import check_job
from hoglbp_torch.classify.network import build_features
from hoglbp_torch.classify.verdict import Verdict
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, both, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import line, table
from hoglbp_torch.data.classes import Labelled, choose_classes, match_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.fingerprints import originals
from hoglbp_torch.data.inputs import prepared
from hoglbp_torch.data.streams import batched
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.learners.perceptron import History
from hoglbp_torch.pictures.feature_pictures import feature_pictures
from hoglbp_torch.task.protocol import OnPicture, Task, Trained


class ClassifierTrainer:
    """Reads each image once, however many experiments use it."""

    def __init__(
        self,
        dataset: Dataset[Labelled],
        configs: Sequence[ClassifierConfig],
        device: torch.device,
        backend: Backend,
        progress: Progress,
    ) -> None:
        config, self.device, self.backend = configs[0], device, backend
        self.classes, self.positive = choose_classes(
            dataset.train, config.positive, config.pos_neg_names
        )
        train, test = (
            match_classes(part, self.classes, bool(self.positive))
            for part in (dataset.train, dataset.test)
        )
        self.dataset = dataset.but(train=train, test=test)
        self.rows = {sample.file: row for row, sample in enumerate(train + test)}
        self.said: set[str] = set()

        # The images are kept as all the experiments' features together need them.
        self.features = Joined()
        for each in configs:
            self.features.update(dict(build_features(each, backend).items()))
            self._check(each)
        self.crops: dict[tuple[int, int], Crops] = {}

    def _check(self, config: ClassifierConfig) -> None:
        """Refuse what cannot work, before any image is read."""
        if len(self.classes) == 2 and not self.positive and config.learner == "perceptron":
            first, second = self.classes
            raise InputError(
                f"which of {first} and {second} is the positive class? "
                f"Give --positive {first} or --positive {second}"
            )
        held = 0 if self.dataset.test or config.folds else config.test_share
        samples = round(len(self.dataset.train) * (1 - held))
        if config.size != "auto":
            check_job(
                config,
                build_features(config, self.backend),
                config.size,
                samples,
                len(self.classes),
            )

    def _read(self, config: ClassifierConfig, progress: Progress) -> Crops:
        """All the images at this config's size."""
        size, samples = config.size, self.dataset.train + self.dataset.test
        if size == "auto":  # from training images alone
            size = choose_size(self.dataset.split(config, _label).train)
        if size not in self.crops:
            self.crops = {size: Crops(samples, size, self.features, progress)}
        return self.crops[size]

    def train(self, config: ClassifierConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        crops = self._read(config, progress)

        def crops_of(samples: Sequence[Labelled]) -> Crops:
            return crops.take([self.rows[sample.file] for sample in samples])

        contents = dict(zip(self.rows, crops.fingerprints()["digest"].tolist(), strict=True))
        dataset = self.dataset.split(config, _label, contents)
        self._introduce(dataset)
        train = crops_of(dataset.train)
        copies = originals(crops_of(dataset.test).fingerprints(), train.fingerprints()) >= 0
        dataset = dataset.without_copies(copies.tolist())
        test = crops_of(dataset.test)
        labels = [sample.label for sample in dataset.train]
        watched = (test, [sample.label for sample in dataset.test]) if dataset.test else None

        curves: dict[str, list[float]] = {}

        def record(task: str, done: int, total: int, **figures: float) -> None:
            for name, value in figures.items():
                curves.setdefault(name.replace("_", " "), []).append(value)

        model = Classifier(config, self.classes, self.positive, self.backend).to(self.device)
        model.fit(train, labels, both(progress, record), watched)

        def results(crops: Crops) -> list[Verdict]:
            batches = (crops.take(rows) for rows in batched(range(len(crops)), 2048))
            vectors = (some.vectors(model.features, self.device, progress) for some in batches)
            return [result for some in vectors for result in model.decide(some)]

        trained = Trained(model, dataset, list(results(test)), text=_what_it_chose(model))
        example = prepared(dataset.train[labels.index(self.classes[-1])], model.prepare)
        for name, picture in feature_pictures(example, model.features).items():
            trained.plots[name.lower().replace(" ", "-")] = picture
        if history := model.history:
            from hoglbp_torch.pictures.charts import learning_curve

            log.info(_why_it_stopped(history, config))
            trained.metrics = {"epochs": len(history.errors), "training_error": history.errors[-1]}
            trained.plots["error"] = learning_curve(curves, "epoch")
        some = range(0, len(labels), len(labels) // 500 + 1)
        _warn_if_nothing_was_learnt(results(train.take(some)), labels[:: some.step], bool(history))
        return trained

    def _introduce(self, dataset: Dataset[Labelled]) -> None:
        """Say how the data was divided, unless an earlier experiment has said the same."""
        names = ", ".join(self.classes[::-1] if self.positive else self.classes)
        lines = [
            *dataset.notes,
            f"{len(dataset.train):,} training and {len(dataset.test):,} test images in "
            f"{len(self.classes)} classes{f': {names}' * (len(self.classes) <= 6)}.",
        ]
        tested = {sample.label for sample in dataset.test}
        if dataset.notes and (alone := [name for name in self.classes if name not in tested]):
            lines.append(f"With one distinct image, these are not tested: {', '.join(alone)}.")
        for said in lines:
            if said not in self.said:
                log.info(said)
        self.said.update(lines)


def _label(sample: Labelled) -> str:
    return sample.label


def _what_it_chose(model: Classifier) -> list[RenderableType]:
    """Each feature that was tried, the best first, and how to tell strangers."""
    text: list[RenderableType] = []
    if model.ingredients:
        rows = [
            [
                each.sees,
                each.feature,
                f"{each.size[0]} x {each.size[1]}",
                "-" if each.accuracy is None else f"{each.accuracy:.1%}",
                f"{each.weight:.0%}" if each.weight else "left out",
            ]
            for each in sorted(model.ingredients, key=lambda each: -(each.accuracy or 0))
        ]
        text += [
            table(["What it sees", "Feature", "Size", "Accuracy alone", "Weight"], rows, 2),
            "",
        ]
    if hasattr(model.learner, "penalty_"):
        text.append(line(f"Penalty: {float(model.learner.penalty_):.3g}"))
    if model.positive is None and (threshold := model.suggested_threshold):
        least = math.floor(threshold * 1000) / 1000
        advice = f"To have strangers called unknown, give --threshold {least:g}"
        text.append(line(f"{advice}; it keeps about 95% of the right answers."))
    return [*text, ""] if text else []


def _warn_if_nothing_was_learnt(results: list[Verdict], labels: list[str], by_epochs: bool) -> None:
    right = Counter(
        label for result, label in zip(results, labels, strict=True) if result["label"] == label
    )
    sizes = Counter(labels)
    if sum(right[label] / size for label, size in sizes.items()) <= 1:
        remedy = (
            "lower --tolerance, raise --max-epochs or change --learning-rate"
            if by_epochs
            else "try another --feature"
        )
        log.warning(
            f"The model learnt nothing: it gets {right.total():,} of {len(labels):,} training "
            "images right, no better than always giving one answer. "
            f"Check the labels, or {remedy}."
        )


def _why_it_stopped(history: History, config: ClassifierConfig) -> str:
    reason = "the epoch limit was reached"
    if history.converged:
        tolerance = config.table(config.learner)["tolerance"]
        reason = f"the mean error changed by less than the tolerance, {tolerance:g}"
    return f"Stopped at epoch {len(history.errors)}, at error {history.errors[-1]:.4f}: {reason}."


TASK = Task(ClassifierConfig, Classifier, ClassifierTrainer, test_set, assess)
