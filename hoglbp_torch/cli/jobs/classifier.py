"""The commands' work with a classifier."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.cli.console import say
from hoglbp_torch.cli.jobs import Job, Trained, Trainer
from hoglbp_torch.config import ClassifierConfig, override
from hoglbp_torch.convert import to_pil
from hoglbp_torch.data.classes import Labelled, choose_classes, match_classes, read_classes
from hoglbp_torch.data.dataset import Dataset
from hoglbp_torch.data.images import read_image, read_picture, read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import as_grey
from hoglbp_torch.learners.perceptron import History
from hoglbp_torch.learners.rbf import require_few
from hoglbp_torch.models.base import Result
from hoglbp_torch.models.classifier import Classifier, fit_to_size, stack
from hoglbp_torch.models.parts import build_features, fit_features
from hoglbp_torch.primitive import Backend
from hoglbp_torch.progress import Progress, counted
from hoglbp_torch.report import classes, drawing
from hoglbp_torch.report.evidence import evidence_picture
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
        features = build_features(config, backend)
        if min(config.size) < features.smallest:
            raise InputError(
                f"size {config.size[0]} x {config.size[1]} is too small: "
                f"one block needs {features.smallest} x {features.smallest} pixels"
            )
        self.dataset = dataset = read_classes(root)
        self.classes, self.positive = choose_classes(
            dataset.train, config.positive, config.pos_neg_names
        )
        learners = {each.learner for each in configs}
        if len(self.classes) == 2 and not self.positive and "perceptron" in learners:
            first, second = self.classes
            raise InputError(
                f"which of {first} and {second} is the positive class? "
                f"Give --positive {first} or --positive {second}"
            )
        if "rbf-svm" in learners:
            held = 0 if dataset.test or config.folds else config.test_share
            require_few(round(len(dataset.train) * (1 - held)))
        for part in dataset.train, dataset.test:
            part[:] = match_classes(part, self.classes, self.positive)
        self._read(config.size, features, progress)
        self.cache: dict[tuple, tuple[nn.Module, Tensor]] = {}
        self.said: set[str] = set()
        if copies := len(
            {self.contents[s.file] for s in dataset.train}
            & {self.contents[s.file] for s in dataset.test}
        ):
            dataset.notes.append(
                f"{copies} test images are also training images: scores will flatter."
            )
        say(*dataset.notes)

    def _read(self, size: tuple[int, int], features: Joined, progress: Progress) -> None:
        """Keep every image as a crop: grey, if that is all that the features look at."""
        files = [sample.file for sample in self.dataset.train + self.dataset.test]
        colour = "fhog" in features
        self.crops = torch.empty(len(files), 3 if colour else 1, *size, dtype=torch.uint8)
        self.rows = {file: row for row, file in enumerate(files)}
        prepare = partial(fit_to_size, size=size, features=features)

        def read(some: list[str]) -> list[bytes]:
            batch = stack([read_prepared(f"{self.dataset.root}/{file}", prepare) for file in some])
            crops = self.crops[self.rows[some[0]] :][: len(some)].numpy()
            crops[:] = (batch if colour else as_grey(batch, backend=self.backend)).numpy()
            return [hashlib.sha1(crop).digest() for crop in crops]

        digests = chain.from_iterable(read_ahead(read, batched(files, 16)))
        self.contents = dict(
            zip(files, counted(digests, len(files), "Reading", progress), strict=True)
        )

    def _vectors(self, model: Classifier, train: list[int], progress: Progress) -> Tensor:
        """The feature vectors of all images, from layers that have seen only the `train` rows."""
        parts = []
        for name, layer in list(model.features.items()):
            key = (name, model.config.seed, *train) if layer.state_dict() else (name,)
            if key not in self.cache:
                if layer.state_dict():
                    progress("Learning the vocabulary", 0, 1)
                    fit_features(Joined({name: layer}), self.crops[train], model.config.seed)
                rows = counted(range(len(self.crops)), len(self.crops), "Features", progress)
                batches = (self.crops[some[0] : some[-1] + 1] for some in batched(rows, 128))
                vectors = [layer(batch.to(self.device)).flatten(1) for batch in batches]
                self.cache[key] = layer, torch.cat(vectors)
            model.features[name] = self.cache[key][0]
            parts.append(self.cache[key][1])
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    def train(self, config: ClassifierConfig, progress: Progress) -> Trained:
        dataset = self.dataset.split(config, lambda sample: sample.label, self.contents)
        self._introduce(dataset, config)
        train, test = ([self.rows[s.file] for s in part] for part in (dataset.train, dataset.test))
        labels = [sample.label for sample in dataset.train]
        model = Classifier(config, self.classes, self.positive, self.backend).to(self.device)
        vectors = self._vectors(model, train, progress)
        vectors, test_vectors = vectors[train], vectors[test]
        history = model.fit_vectors(vectors, labels, progress)

        trained = Trained(model, dataset, model.decide(test_vectors))
        example = dataset.path(dataset.train[labels.index(self.classes[-1])])
        pictures = feature_pictures(next(model.crops([read_image(example)])), model.features)
        trained.pictures = {name.lower().replace(" ", "-"): each for name, each in pictures.items()}
        if history:
            from hoglbp_torch.report.plots import learning_curve

            say(_why_it_stopped(history, config))
            trained.figures = {"epochs": len(history.errors), "training_error": history.errors[-1]}
            trained.pictures["error"] = learning_curve(history.errors, "mean error", "epoch")
        some = slice(None, None, len(labels) // 500 + 1)
        _warn_if_nothing_was_learnt(model.decide(vectors[some]), labels[some], bool(history))
        return trained

    def _introduce(self, dataset: Dataset[Labelled], config: ClassifierConfig) -> None:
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
        say(*(line for line in lines if line not in self.said))
        self.said.update(lines)


def _warn_if_nothing_was_learnt(results: list[Result], labels: list[str], by_epochs: bool) -> None:
    right = sum(result["label"] == label for result, label in zip(results, labels, strict=True))
    [(commonest, most)] = Counter(labels).most_common(1)
    if right <= most:
        remedy = (
            "lower --tolerance, raise --max-epochs or change --learning-rate"
            if by_epochs
            else "try another --feature"
        )
        say(
            f"The model learnt nothing: it gets {right:,} of {len(labels):,} training images "
            f"right, no better than always answering {commonest}. Check the labels, or {remedy}."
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
        return {key: value for key, value in result.items() if key != "outputs"}

    def as_text(self, result: Result) -> str:
        best = result.get("matches", [result])[:3]
        return ", ".join(f"{match['label']} ({match['score']:.3f})" for match in best)

    def as_table(self, result: Result) -> tuple[str, list[list[str]]]:
        best = result.get("matches", [{"label": self.model.positive, "score": result["score"]}])
        rows = [[match["label"], f"{match['score']:.3f}"] for match in best]
        return f"{result['label']} ({result['score']:.3f})", [["Class", "Output"], *rows]

    def truth(self, sample: Labelled) -> str:
        return f"it is {sample.label}"

    def draw(self, image: Tensor, result: Result) -> Image.Image:
        """The image with its verdict, beside training images of the class that it matched."""
        verdict, examples = self.as_table(result)[0], self._examples(result)
        if not examples:
            return drawing.captioned(to_pil(image), [verdict])
        query = drawing.captioned(
            drawing.fitted(to_pil(image), 320), ["query", verdict], drawing.ACCENT
        )
        cards = [
            drawing.captioned(each, [drawing.shortened(name, 20)])
            for name, each in examples.items()
        ]
        return drawing.beside(query, drawing.sheet(cards, columns=5))

    def explain(self, image: Tensor, result: Result) -> dict[str, dict[str, Image.Image]]:
        crop, classes = self.prepare(image), self.model.classes
        seen = feature_pictures(crop, self.model.features)
        if len(classes) == 2:
            caption = f"orange speaks for {classes[1]}, blue for {classes[0]}"
            seen[caption] = evidence_picture(self.model, crop, seen["image"].size)
        return {
            "What the model sees": seen,
            f"Training images of {result['label']}": self._examples(result),
        }

    def _examples(self, result: Result, most: int = 10) -> dict[str, Image.Image]:
        """Training images of the matched class, spread through its files, by name."""
        if "matches" not in result or not self.recorded:
            return {}
        paths = [self.recorded.path(s) for s in self.recorded.train if s.label == result["label"]]
        examples = {}
        for path in paths[:: len(paths) // (most + 1) + 1]:
            with suppress(InputError):  # they only illustrate, so one that has gone is left out
                examples[path.name] = read_picture(path, drawing.thumbnail)
        return examples

    def missing_data(self) -> str | None:
        if self.model.positive or (self.recorded and Path(self.recorded.root).is_dir()):
            return None
        where = (
            f"are no longer at {self.recorded.root}"
            if self.recorded
            else "are listed in the run folder"
        )
        return f"Matches are shown without training images, which {where}."
