"""Classification as `train` sees it: from class folders to trained classifiers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from rich.console import RenderableType

from hoglbp_torch.classify.auto import choose_size
from hoglbp_torch.classify.classifier import Classifier
from hoglbp_torch.classify.classifier_config import ClassifierConfig, default_config
from hoglbp_torch.classify.classifier_graph import ClassifierGraph
from hoglbp_torch.classify.classifier_scoring import assess, test_set
from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.classify.label_review import review
from hoglbp_torch.classify.network import build_features, check_job
from hoglbp_torch.classify.training_photos import as_archive, few_photos
from hoglbp_torch.classify.verdict import Verdict
from hoglbp_torch.core.configs import as_config
from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.core.text import line, table
from hoglbp_torch.data import names
from hoglbp_torch.data.advice import LABEL_PHOTOS
from hoglbp_torch.data.classes import Labelled, choose_classes, match_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.groups import sample_groups
from hoglbp_torch.data.holding_out import split
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.data.inputs import as_image
from hoglbp_torch.data.neighbours import warn_of_parted_frames
from hoglbp_torch.data.scaling import has_deep_pixels, training_range
from hoglbp_torch.data.screening import without_seen
from hoglbp_torch.data.streams import batched
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.learners.perceptron import History
from hoglbp_torch.learners.ridge import Ridge
from hoglbp_torch.pictures.feature_pictures import feature_pictures
from hoglbp_torch.task.protocol import PHOTOS, OnPicture, Task, Trained
from hoglbp_torch.task.survey import Survey

_WORK_AN_IMAGE = 0.001  # seconds of a CPU thread


class ClassifierTrainer:
    """Reads each image once, however many experiments use it."""

    def __init__(
        self,
        dataset: Dataset[Labelled],
        configs: Sequence[ClassifierConfig],
        device: torch.device,
        backend: Backend,
    ) -> None:
        self.device, self.backend = device, backend
        positive, pos_neg_names = configs[0].positive, configs[0].pos_neg_names
        self.classes, self.positive = choose_classes(dataset.train, positive, pos_neg_names)
        train = match_classes(dataset.train, self.classes, bool(self.positive))
        test = match_classes(dataset.test, self.classes, bool(self.positive))
        self.dataset = dataset.but(train=train, test=test)
        self.rows = {sample.file: row for row, sample in enumerate(train + test)}
        self.crops: Crops | None = None
        self.logged: set[str] = set()

        # The images are kept as all the experiments' features together need them.
        self.features = Joined()
        for each in configs:
            features = build_features(each, backend)
            self._check(each, features)
            self.features.update(dict(features.items()))

    def _check(self, config: ClassifierConfig, features: Joined) -> None:
        """Refuse what cannot work, before any image is read."""
        if len(self.classes) == 2 and not self.positive and config.learner == "perceptron":
            first, second = self.classes
            raise InputError(
                f"which of {first} and {second} is the positive class? "
                f"Give --positive {first} or --positive {second}"
            )
        if config.size != "auto":
            held_share = 0 if self.dataset.test or config.folds else config.test_share
            samples = round(len(self.dataset.train) * (1 - held_share))
            check_job(config, features, config.size, samples, len(self.classes))

    def train(self, config: ClassifierConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        crops = self._read(config, progress)

        def crops_of(samples: Sequence[Labelled]) -> Crops:
            return crops.take([self.rows[sample.file] for sample in samples])

        digests = dict(zip(self.rows, crops.fingerprints()["digest"].tolist(), strict=True))
        dataset = split(self.dataset, config, _label, digests)
        self._introduce(dataset, config)
        train = crops_of(dataset.train)
        seen, tested = train.fingerprints(), crops_of(dataset.test).fingerprints()
        warn_of_parted_frames(config, dataset.train, seen, dataset.test, tested)
        dataset = without_seen(dataset, tested, seen)
        test = crops_of(dataset.test)
        labels = [sample.label for sample in dataset.train]
        watched = (test, [sample.label for sample in dataset.test]) if dataset.test else None

        curves: dict[str, list[float]] = {}

        def record(task: str, done: int, total: int, **figures: float) -> None:
            progress(task, done, total, **figures)
            for name, value in figures.items():
                curves.setdefault(name.replace("_", " "), []).append(value)

        model = Classifier(config, self.classes, self.positive, self.backend).to(self.device)
        groups = sample_groups(dataset.train, config.groups)
        model.fit_crops(config, train, labels, groups, record, watched)
        trained = Trained(model, dataset, _results(model, test, progress))
        trained.text = _what_it_chose(model)
        trained.files[PHOTOS] = _archive_of(model, dataset)

        sample = dataset.train[labels.index(self.classes[-1])]
        example = model.prepare(as_image(sample, model.pixel_range))
        for name, picture in feature_pictures(example, model.features).items():
            trained.plots[name.lower().replace(" ", "-")] = picture
        if history := model.history:
            from hoglbp_torch.pictures.charts import learning_curve  # matplotlib is slow to import

            log.info(_why_it_stopped(history, config))
            trained.metrics = {"epochs": len(history.errors), "training_error": history.errors[-1]}
            trained.plots["error"] = learning_curve(curves, "epoch")
        _warn_if_nothing_was_learnt(model, train, labels, progress)
        return trained

    def _read(self, config: ClassifierConfig, progress: Progress) -> Crops:
        """All the images, at a size and a range that only the training images have a say in."""
        size, pixel_range = config.size, None
        if size == "auto":
            keeps_test = self.dataset.test and not config.folds
            dataset = self.dataset if keeps_test else split(self.dataset, config, _label)
            size = choose_size(dataset.train)
        samples = self.dataset.train + self.dataset.test
        if has_deep_pixels(samples):
            train = split(self.dataset, config, _label).train
            pixel_range = training_range(train, progress=progress)
        if self.crops is None or (self.crops.size, self.crops.pixel_range) != (size, pixel_range):
            self.crops = Crops(samples, size, self.features, self.backend, progress, pixel_range)
        return self.crops

    def _introduce(self, dataset: Dataset[Labelled], config: ClassifierConfig) -> None:
        """Say how the data was divided, unless an earlier experiment has said the same."""
        classes = f"{len(self.classes)} classes"
        if len(self.classes) <= 6:
            classes += ": " + ", ".join(self.classes[::-1] if self.positive else self.classes)
        counts = f"{len(dataset.train):,} training and {len(dataset.test):,} test images"
        messages = [*dataset.notes, f"{counts} in {classes}."]

        tested = {sample.label for sample in dataset.test}
        untested = ", ".join(name for name in self.classes if name not in tested)
        if untested and config.test_share and not config.folds and not self.dataset.test:
            reason = "too few groups" if config.groups else "one distinct image"
            messages.append(f"With {reason}, these are not tested: {untested}.")
        for message in messages:
            if message not in self.logged:
                log.info(message)
        self.logged.update(messages)


def _label(sample: Labelled) -> str:
    return sample.label


def _results(model: Classifier, crops: Crops, progress: Progress) -> list[Verdict]:
    results = []
    for rows in batched(range(len(crops)), 512):
        some = crops.take(rows)
        vectors = some.vectors(model.features, model.device, progress)
        results += model.decide(vectors, None, upload(some.pixels(), model.device))
    return results


def _archive_of(model: Classifier, dataset: Dataset[Labelled]) -> bytes:
    """Photos that were held out only by chance are kept too, since a class may have very few."""
    samples = dataset.train + [sample for sample in dataset.test if sample.part is None]
    labels = model.class_numbers([sample.label for sample in samples])
    return as_archive(few_photos(samples, labels), model.pixel_range)


def _what_it_chose(model: Classifier) -> list[RenderableType]:
    """Each feature that was tried, the best first."""
    text: list[RenderableType] = []
    rows = []
    for each in sorted(model.ingredients, key=lambda each: -(each.accuracy or 0)):
        accuracy = "-" if each.accuracy is None else f"{each.accuracy:.1%}"
        weight = f"{each.weight:.0%}" if each.weight else "left out"
        rows.append([each.sees, each.feature, f"{each.size[0]} x {each.size[1]}", accuracy, weight])
    if rows:
        header = ["What it sees", "Feature", "Size", "Accuracy alone", "Weight"]
        text += [table(header, rows, labels=2), ""]
    if isinstance(model.learner, Ridge):
        text.append(line(f"Penalty: {float(model.learner.penalty_):.3g}"))
    return [*text, ""] if text else []


def _warn_if_nothing_was_learnt(
    model: Classifier, crops: Crops, labels: list[str], progress: Progress
) -> None:
    rows = range(0, len(labels), len(labels) // 500 + 1)  # a few hundred are enough to tell
    labels = labels[:: rows.step]
    pairs = zip(_results(model, crops.take(rows), progress), labels, strict=True)
    right = Counter(label for result, label in pairs if result["label"] == label)
    recalls = [right[label] / size for label, size in Counter(labels).items()]
    if sum(recalls) > 1:  # always giving one answer gets exactly 1
        return
    remedy = "try another --feature"
    if model.history:
        remedy = "lower --tolerance, raise --max-epochs or change --learning-rate"
    log.warning(
        f"The model learnt nothing: it gets {right.total():,} of {len(labels):,} training "
        f"images right, no better than always giving one answer. Check the labels, or {remedy}."
    )


def _why_it_stopped(history: History, config: ClassifierConfig) -> str:
    reason = "the epoch limit was reached"
    if history.converged:
        tolerance = config.table(config.learner)["tolerance"]
        reason = f"the mean error changed by less than the tolerance, {tolerance:g}"
    return f"Stopped at epoch {len(history.errors)}, at error {history.errors[-1]:.4f}: {reason}."


def _choose_config(dataset: Dataset[Labelled], asked: Mapping[str, Any]) -> tuple[str, dict]:
    name = default_config({sample.label for sample in dataset.train}, asked)
    if _may_use_class_names(dataset, as_config(ClassifierConfig, name).size):
        return name, {}
    return name, {"pos_neg_names": ("positive", "negative")}


def _may_use_class_names(dataset: Dataset[Labelled], size: Sequence[int] | str) -> bool:
    """Whether a config that the user did not name may say what Pos and Neg folders hold.

    It may only for data in the form that its method was published with: folders named like
    `Training images (Pos)`, with crops of its own size.
    """
    if not dataset.train or names.polarity_of(dataset.train[0].label) is None:
        return True
    first = dataset.train[0]
    folders = first.path.parts[:-1]
    is_named = any(names.part_of(name) and names.polarity_of(name) is not None for name in folders)
    width, height = stored_shape(first)[0]
    return is_named and (height, width) == tuple(size)


def _work(dataset: Dataset[Labelled], config: ClassifierConfig) -> float:
    """A GPU is known to be much faster at choosing features, and at the perceptron."""
    if config.feature != "auto" and config.learner != "perceptron":
        return 0
    return len(dataset.train) * _WORK_AN_IMAGE


class ClassSurvey(Survey):
    def obstacle(self) -> str | None:
        return f"One class is too few: {LABEL_PHOTOS}." if len(self.dataset.classes) < 2 else None


TASK = Task(
    ClassifierConfig,
    Classifier,
    _choose_config,
    ClassifierTrainer,
    test_set,
    assess,
    ClassSurvey,
    ClassifierGraph,
    review=review,
    work=_work,
)
