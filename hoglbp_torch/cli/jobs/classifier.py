"""The commands' work with a classifier."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from hoglbp_torch.cli.console import say
from hoglbp_torch.cli.jobs import Job, Trained, Trainer
from hoglbp_torch.config import ClassifierConfig, override
from hoglbp_torch.convert import to_pil
from hoglbp_torch.data.classes import Labelled, choose_classes, match_classes, read_classes
from hoglbp_torch.data.dataset import Dataset, divide
from hoglbp_torch.data.images import read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.hog import HOG
from hoglbp_torch.learners.perceptron import History
from hoglbp_torch.models.base import Result
from hoglbp_torch.models.classifier import Classifier, build_features, fit_to_size, stack
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, counted
from hoglbp_torch.report import classes, drawing
from hoglbp_torch.report.features import feature_pictures
from hoglbp_torch.report.report import Report
from hoglbp_torch.streams import batched, read_ahead


class ClassifierTrainer(Trainer):
    """Each feature is computed once, however many experiments use it."""

    def __init__(
        self,
        root: Path,
        configs: Sequence[ClassifierConfig],
        device: torch.device,
        backend: Backend,
        progress: Progress,
    ) -> None:
        config = override(configs[0], {"feature": "+".join(each.feature for each in configs)})
        self.device, self.backend = device, backend
        self.features = build_features(config, backend).to(device)
        if min(config.size) < self.features.smallest:
            raise InputError(
                f"size {config.size[0]} x {config.size[1]} is too small: "
                f"one block needs {self.features.smallest} x {self.features.smallest} pixels"
            )
        self.dataset = dataset = read_classes(root)
        self.classes, self.positive = choose_classes(
            dataset.train, config.positive, config.pos_neg_names
        )
        if len(self.classes) == 2 and not self.positive:
            first, second = self.classes
            raise InputError(
                f"which of {first} and {second} is the positive class? "
                f"Give --positive {first} or --positive {second}"
            )
        samples = match_classes(dataset.train + dataset.test, self.classes, self.positive)

        def read(sample: Labelled) -> tuple[Tensor, bytes]:
            crop = read_prepared(
                dataset.path(sample), lambda image: fit_to_size(image, config.size, self.features)
            )
            return crop, hashlib.sha1(crop.expand(3, -1, -1).numpy().tobytes()).digest()

        reading = counted(read_ahead(read, samples, batch=32), len(samples), "Reading", progress)
        crops, contents = zip(*reading, strict=True)
        held = self._choose_test_part(samples, contents, config)
        parts = divide(crops, held)
        self.example = next(
            crop
            for crop, sample in zip(parts[0], dataset.train, strict=True)
            if sample.label == self.classes[-1]
        )
        self.train_vectors, self.test_vectors = (self._describe(part, progress) for part in parts)
        say(*dataset.notes, self._summary())

    def _choose_test_part(
        self, samples: list[Labelled], contents: Sequence[bytes], config: ClassifierConfig
    ) -> set[int]:
        dataset, given = self.dataset, len(self.dataset.train)
        dataset.train, dataset.test = samples[:given], samples[given:]
        if dataset.test:
            if copies := len(set(contents[:given]) & set(contents[given:])):
                dataset.notes.append(
                    f"{copies} test images are also training images: scores will flatter."
                )
            return set(range(given, len(samples)))
        held = dataset.split([sample.label for sample in samples], config, contents)
        tested = {sample.label for sample in dataset.test}
        if config.test_share and (alone := [name for name in self.classes if name not in tested]):
            dataset.notes.append(
                f"With one distinct image, these are not tested: {', '.join(alone)}."
            )
        return held

    def _describe(self, crops: Sequence[Tensor], progress: Progress) -> dict[str, Tensor]:
        vectors: dict[str, list[Tensor]] = {name: [] for name in self.features}
        for some in batched(counted(crops, len(crops), "Features", progress), 256):
            batch = stack(some).to(self.device)
            for name, layer in self.features.items():
                vectors[name].append(layer(batch))
        return {name: torch.cat(vectors.pop(name)) for name in self.features if crops}

    def _summary(self) -> str:
        names = ", ".join(self.classes[::-1] if self.positive else self.classes)
        return (
            f"{len(self.dataset.train):,} training and {len(self.dataset.test):,} test images in "
            f"{len(self.classes)} classes{f': {names}' * (len(self.classes) <= 6)}."
        )

    def train(self, config: ClassifierConfig, progress: Progress) -> Trained:
        from hoglbp_torch.report.plots import learning_curve

        model = Classifier(config, self.classes, self.positive, self.backend).to(self.device)
        labels = [sample.label for sample in self.dataset.train]
        vectors = torch.cat([self.train_vectors[name] for name in config.parts], dim=1)
        history = model.fit_vectors(vectors, labels, progress)
        say(_why_it_stopped(history, config))
        verdicts = (result["label"] for result in model.decide(vectors))
        right = sum(map(str.__eq__, verdicts, labels))
        [(commonest, most)] = Counter(labels).most_common(1)
        if right <= most:
            say(
                f"The model learnt nothing: it gets {right:,} of {len(labels):,} training images "
                f"right, no better than always answering {commonest}. Lower --tolerance, raise "
                "--max-epochs, change --learning-rate, or check the labels."
            )
        tests = [self.test_vectors[name] for name in config.parts if self.dataset.test]
        seen = feature_pictures(self.example, HOG(**config.hog.keywords(), backend=self.backend))
        return Trained(
            model,
            model.decide(torch.cat(tests, dim=1)) if tests else [],
            {"epochs": len(history.errors), "training_error": history.errors[-1]},
            {
                "error": learning_curve(history.errors, "mean error", "epoch"),
                **{name.lower().replace(" ", "-"): picture for name, picture in seen.items()},
            },
        )


def _why_it_stopped(history: History, config: ClassifierConfig) -> str:
    reason = "the epoch limit was reached"
    if history.converged:
        reason = (
            f"the mean error changed by less than the tolerance, {config.perceptron.tolerance:g}"
        )
    return f"Stopped at epoch {len(history.errors)}, at error {history.errors[-1]:.4f}: {reason}."


class ClassifierJob(Job):
    sample, trainer, batch = Labelled, ClassifierTrainer, 64
    model: Classifier

    def read_data(self, root: Path, label: str) -> Dataset[Labelled]:
        dataset = read_classes(root)
        scored = dataset.test or dataset.train
        scored[:] = match_classes(scored, self.model.classes, self.model.positive)
        return dataset

    def prepare(self, image: Tensor) -> Tensor:
        return fit_to_size(image, self.model.config.size, self.model.features)

    def assess(self, dataset: Dataset[Labelled], results: Sequence[Result]) -> Report:
        return classes.assess(self.model, dataset, results)

    def as_json(self, result: Result) -> dict[str, Any]:
        return {"label": result["label"], "score": result["score"]}

    def as_text(self, result: Result) -> str:
        return f"{result['label']} ({result['score']:.3f})"

    def draw(self, image: Tensor, result: Result) -> Image.Image:
        return drawing.captioned(to_pil(image), [self.as_text(result)])
