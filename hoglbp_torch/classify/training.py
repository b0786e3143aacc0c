"""From class folders to trained classifiers, with what a user should hear along the way."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import torch

from hoglbp_torch.classify.crops import Crops
from hoglbp_torch.classify.model import Classifier
from hoglbp_torch.classify.network import build_features
from hoglbp_torch.classify.parts import part_class
from hoglbp_torch.classify.settings import ClassifierConfig
from hoglbp_torch.classify.verdict import Verdict
from hoglbp_torch.core.configs import override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, both, log
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.classes import Labelled, choose_classes, match_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.inputs import prepared
from hoglbp_torch.learners.perceptron import History
from hoglbp_torch.pictures.layers import feature_pictures
from hoglbp_torch.task.protocol import OnPicture, Trained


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
        config = override(configs[0], {"feature": "+".join(each.feature for each in configs)})
        features = build_features(config, backend)
        self.device, self.backend = device, backend
        self.classes, self.positive = choose_classes(
            dataset.train, config.positive, config.pos_neg_names
        )
        self._check(dataset, configs)
        train, test = (
            match_classes(part, self.classes, bool(self.positive))
            for part in (dataset.train, dataset.test)
        )
        self.dataset = dataset.but(train=train, test=test)

        self.crops = Crops(train + test, config.size, features, progress)
        files = [sample.file for sample in train + test]
        self.rows = dict(zip(files, count()))
        self.contents = dict(zip(files, self.crops.digests(), strict=True))
        seen, tested = ({self.contents[each.file] for each in part} for part in (train, test))
        if copies := len(seen & tested):
            log.warning(f"{copies} test images are also training images: scores will flatter.")
        self.said: set[str] = set()

    def _check(self, dataset: Dataset, configs: Sequence[ClassifierConfig]) -> None:
        """Refuse what cannot work, before any image is read."""
        for config in configs:
            if len(self.classes) == 2 and not self.positive and config.learner == "perceptron":
                first, second = self.classes
                raise InputError(
                    f"which of {first} and {second} is the positive class? "
                    f"Give --positive {first} or --positive {second}"
                )
            if check_count := getattr(part_class(config.learner), "check_count", None):
                held = 0 if dataset.test or config.folds else config.test_share
                check_count(round(len(dataset.train) * (1 - held)))

    def train(self, config: ClassifierConfig, progress: Progress, on_picture: OnPicture) -> Trained:
        dataset = self.dataset.split(config, lambda sample: sample.label, self.contents)
        self._introduce(dataset)
        train, test = (
            self.crops.take([self.rows[sample.file] for sample in part])
            for part in (dataset.train, dataset.test)
        )
        labels = [sample.label for sample in dataset.train]
        watched = (test, [sample.label for sample in dataset.test]) if dataset.test else None

        curves: dict[str, list[float]] = {}

        def record(task: str, done: int, total: int, **figures: float) -> None:
            for name, value in figures.items():
                curves.setdefault(name.replace("_", " "), []).append(value)

        model = Classifier(config, self.classes, self.positive, self.backend).to(self.device)
        model.fit(train, labels, both(progress, record), watched)

        def results(crops: Crops) -> list[Verdict]:
            return model.decide(crops.vectors(model.features, self.device, progress))

        trained = Trained(model, dataset, list(results(test)) if dataset.test else [])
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
        for line in lines:
            if line not in self.said:
                log.info(line)
        self.said.update(lines)


def _warn_if_nothing_was_learnt(results: list[Verdict], labels: list[str], by_epochs: bool) -> None:
    right = sum(result["label"] == label for result, label in zip(results, labels, strict=True))
    [(commonest, most)] = Counter(labels).most_common(1)
    if right <= most:
        remedy = (
            "lower --tolerance, raise --max-epochs or change --learning-rate"
            if by_epochs
            else "try another --feature"
        )
        log.warning(
            f"The model learnt nothing: it gets {right:,} of {len(labels):,} training images "
            f"right, no better than always answering {commonest}. Check the labels, or {remedy}."
        )


def _why_it_stopped(history: History, config: ClassifierConfig) -> str:
    reason = "the epoch limit was reached"
    if history.converged:
        tolerance = config.table(config.learner)["tolerance"]
        reason = f"the mean error changed by less than the tolerance, {tolerance:g}"
    return f"Stopped at epoch {len(history.errors)}, at error {history.errors[-1]:.4f}: {reason}."
