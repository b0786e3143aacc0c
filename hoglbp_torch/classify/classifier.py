"""The classifier: fixed features of a resized crop, and then a learner."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import msgspec
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.classify import auto, explanation
from hoglbp_torch.classify.adapters import ModuleLearner
from hoglbp_torch.classify.auto import Blend, Ingredient
from hoglbp_torch.classify.catalogue import LEARNERS, listed_name
from hoglbp_torch.classify.classifier_config import ClassifierConfig, Request
from hoglbp_torch.classify.crops import Crops, VectorsOnDemand, check_resizable, fit_to_size, stack
from hoglbp_torch.classify.exemplars import Exemplars
from hoglbp_torch.classify.network import (
    Network,
    build_features,
    build_network,
    check_job,
    seconds_to_describe,
)
from hoglbp_torch.classify.region_descriptor import SIDE
from hoglbp_torch.classify.training_photos import Photo, few_photos, read_archive
from hoglbp_torch.classify.verdict import BORDERLINE, UNKNOWN, Verdict
from hoglbp_torch.classify.verification import are_kinds
from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.classes import Labelled
from hoglbp_torch.data.groups import Groups, group_numbers
from hoglbp_torch.data.inputs import Picture, Pictures, as_image, each_picture
from hoglbp_torch.data.names import Label, plain_labels
from hoglbp_torch.data.scaling import training_range
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.learner import FitOptions, Sizes
from hoglbp_torch.learners.perceptron import History, Perceptron
from hoglbp_torch.task.model import Explanation, Model, alike_batches
from hoglbp_torch.task.protocol import PHOTOS


class Classifier(Model[Verdict]):
    """Says which class an image is. Its results are `Verdict`s.

    Args:
        config: a config's name or file, or a result of `read_config`. Without one, `fit` chooses
            as `train` does: `auto`, unless you name a method. Modules of your own get `human`.
        classes: the classes, in the order of the outputs. By default `fit` finds them.
        positive: of two classes, the one that a high score means. By default it is 1 of 0 and 1,
            and otherwise the names tell, as `human` does beside `no-human`.
        backend: "torch" turns the compiled kernels off.
        feature: a feature's name, a `Feature`, or any module. A plain module gets N x 3 x H x W
            floats in [0, 1].
        learner: a learner's name, a `Learner`, one of scikit-learn's classifiers, or a module with
            `fit(vectors, labels)` that gives N x classes logits. For that last, a class that takes
            `inputs` and `classes` will do. Your objects are copied, and stay as they are.
        settings: any settings to change, as in `{"hog.cell": 4}`.

    Attributes:
        classes, positive: after `fit`, as they were given or found.
        features, learner: after `fit`, those parts of `network`.
        history: after `fit`, a perceptron's errors in each epoch.
        has_kinds: after `fit`, true if the classes have many images, which differ too much to
            be of individuals.
    """

    sample = Labelled
    config: ClassifierConfig
    network: Network

    def __init__(
        self,
        config: ClassifierConfig | str | Path | None = None,
        classes: Sequence[Label] | None = None,
        positive: Label | None = None,
        backend: Backend = "auto",
        *,
        feature: str | nn.Module | None = None,
        learner: object = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        request = Request(config, classes, positive, feature, learner, settings or {})
        super().__init__(request.config_for([] if classes is None else list(classes)), backend)
        self._request = request
        self.classes = []
        self.positive: Label | None = None
        self.history: History | None = None
        self.has_kinds = False
        self._photos: list[Photo] = []
        if classes is not None:
            self.classes, self.positive = request.classes_for(classes, self.config)

    def fit(
        self,
        images: Pictures,
        labels: Iterable[Label] | None = None,
        progress: Progress = silent,
        test: tuple[Pictures, Iterable[Label] | None] | None = None,
        groups: Groups | None = None,
    ) -> Self:
        """Learn from images and their labels, afresh.

        Args:
            images: paths, images, a batch, or the samples of a data set.
            labels: a name or a whole number for each. Samples bring their own.
            test: images and labels whose accuracy `progress` gets in each epoch of a perceptron.
                They change nothing.
            groups: each image's group, or a regular expression that finds it in the path. Where
                training holds images out to tune itself, a group stays on one side.
        """
        request = self._request
        images, labels = _paired(images, labels)
        config = self.config if request.config else request.config_for(set(labels))
        classes, _ = request.classes_for(labels, config)
        numbers = group_numbers(config.groups if groups is None else groups, images)

        features = build_features(config, self.backend, request.features)
        size = auto.choose_size(images) if config.size == "auto" else config.size
        if not request.features and request.learner is None:
            check_job(config, features, size, len(labels), len(classes))

        pixel_range = training_range(images, progress=progress)
        crops = Crops(images, size, features, self.backend, progress, pixel_range)
        watched = None
        may_watch = config.learner == "perceptron" or request.learner is not None
        if test and may_watch:
            test_images, test_labels = _paired(*test)
            test_crops = Crops(test_images, size, features, self.backend, progress, pixel_range)
            watched = test_crops, test_labels
        self.fit_crops(config, crops, labels, numbers, progress, watched)
        self._photos = few_photos(images, self.class_numbers(labels))
        return self

    def fit_crops(
        self,
        config: ClassifierConfig,
        crops: Crops,
        labels: Sequence[Label],
        groups: Sequence[int] | None,
        progress: Progress,
        test: tuple[Crops, Sequence[Label]] | None,
    ) -> Self:
        """Learn from images that are in memory already, and that other models may share."""
        device, own_learner = self.device, self._request.learner
        classes, positive = self._request.classes_for(labels, config)
        targets = _class_numbers(labels, classes, device)
        options = FitOptions(seed=config.seed, progress=progress)
        if groups is not None:
            options.groups = targets.new_tensor(groups)
        features = self._fitted_features(config, crops, targets, options)

        first_vector = crops.take([0]).vectors(features, device, progress)
        outputs = len(classes) if positive is None else 1
        sizes = Sizes(first_vector.shape[1], len(classes), outputs)
        network = build_network(config, features, crops.size, sizes, own_learner).to(device)

        if own_learner is None or listed_name(type(own_learner), LEARNERS):
            options.settings = config.fit_settings()
        if test and isinstance(network.learner, Perceptron):
            test_crops, test_labels = test
            test_vectors = test_crops.vectors(features, device, progress)
            options.test = test_vectors, _class_numbers(test_labels, classes, device)

        if network.takes_batches:
            vectors = cast(Tensor, VectorsOnDemand(crops, features, device))
        else:
            vectors = crops.vectors(features, device, progress)
        progress("Training", 0, 1)
        outcome = network.fit(vectors, targets, config.balance, options)

        with torch.no_grad():
            outputs = network.eval().scores(first_vector).shape[1]
        if outputs != len(classes) and (outputs, len(classes)) != (1, 2):
            raise InputError(f"the learner gives {outputs} scores for {len(classes)} classes")
        # Training kept the crops' colours only if the features might look at them.
        sees_colour = config.feature == "auto" or features.sees_colour
        exemplars = Exemplars.chosen_from(crops, targets, options.groups, sees_colour, self.backend)
        network.exemplars, has_kinds = exemplars, are_kinds(exemplars, crops, targets)

        self._adopt(network, crops.fingerprints(), crops.pixel_range)
        self.config, self.classes, self.has_kinds = config, classes, has_kinds
        self.positive = classes[1] if outputs == 1 else positive
        self.history = outcome if isinstance(outcome, History) else None
        self._sizes = sizes._replace(outputs=outputs)
        return self

    def _fitted_features(
        self, config: ClassifierConfig, crops: Crops, targets: Tensor, options: FitOptions
    ) -> Joined:
        own, seed, progress = self._request.features, options.seed, options.progress
        features = build_features(config, self.backend, own).to(self.device)
        for name, layer in list(features.items()):
            assert isinstance(layer, Feature)
            if name == "auto":
                layer = auto.choose_features(
                    crops, targets, options.groups, seed, self.backend, progress
                )
            else:
                key = layer if own else (name, str(config.table(name)), self.backend)
                layer = crops.fitted(layer, key, seed, progress)
            features[name] = layer
        return features

    def refitted(self, photos: Sequence[Photo]) -> "Classifier":
        """A new model like this one, which has learnt the same classes from other images."""
        config, own = msgspec.structs.replace(self.config, groups=None), self._request
        feature = Joined(own.features) if own.features else None
        twin = Classifier(
            config, self.classes, self.positive, self.backend, feature=feature, learner=own.learner
        )
        labels = [self.classes[photo.label] for photo in photos]
        return twin.to(self.device).fit([photo.picture for photo in photos], labels)

    def photos(self) -> list[Photo]:
        """A few training images of each class. A model file alone has none."""
        if self.run_folder and (self.run_folder / PHOTOS).exists():
            return read_archive(self.run_folder / PHOTOS)
        if self.data and all(sample.path.is_file() for sample in self.data.train):
            labels = [sample.label for sample in self.data.train]
            return few_photos(self.data.train, self.class_numbers(labels))
        return self._photos

    def __getstate__(self) -> dict[str, Any]:
        """A pickled model does not give its training images away."""
        return super().__getstate__() | {"_photos": []}

    def class_numbers(self, labels: Sequence[Label]) -> list[int]:
        """The place of each label in `classes`."""
        return _class_numbers(labels, self.classes, torch.device("cpu")).tolist()

    @property
    def size(self) -> tuple[int, int]:
        """The height and width that images are resized to."""
        self.require_fitted()
        return self.network.size

    @property
    def ingredients(self) -> list[Ingredient]:
        """What `auto` tried. Each has `sees`, `feature`, `size`, `weight` and `accuracy`."""
        blends = (layer for layer in self.features.values() if isinstance(layer, Blend))
        return [each for blend in blends for each in blend.ingredients]

    @property
    def suggested_threshold(self) -> float | None:
        """The score that 95% of right answers reached on held-out training images, if known."""
        self.require_fitted()
        return self.network.learner.suggested_threshold

    @property
    def refuses(self) -> bool:
        """Whether it calls an image that is unlike its training images "unknown"."""
        self.require_fitted()
        return self.config.unknown and self.network.exemplars is not None

    @property
    def features(self) -> Joined:
        self.require_fitted()
        return self.network.features

    @property
    def learner(self) -> nn.Module:
        self.require_fitted()
        learner = self.network.learner
        return learner.module if isinstance(learner, ModuleLearner) else learner

    @property
    def batch(self) -> int:
        return 64 if self.device.type == "cpu" else 512

    @property
    def borderline(self) -> tuple[float, float] | None:
        """The scores between which a perceptron with a positive class names neither class."""
        learner = self.learner
        if self.positive is not None and isinstance(learner, Perceptron):
            return learner.reject, learner.accept
        return None

    def seconds_without_kernels(self, size: tuple[int, int]) -> float:
        seconds = seconds_to_describe(self.features, self.size)
        if exemplars := self.network.exemplars:
            seconds += seconds_to_describe(exemplars.descriptor, (SIDE, SIDE))
        return seconds

    def prepare(self, image: Tensor) -> Tensor:
        """An image on the CPU shrinks at once. Those on a GPU are left to shrink together."""
        self.require_fitted()
        network = self.network
        if image.is_cpu:
            return fit_to_size(image, network.size, network.features.smallest)
        return check_resizable(image, network.size, network.features.smallest)

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> list[Verdict]:
        if all(image.is_cpu for image in images):
            crops = upload(stack(images, 3 if self.features.sees_colour else 1), self.device)
            return self.decide(self.features(crops), threshold, crops)

        places, batches = zip(*alike_batches(images, self.device), strict=True)
        crops = torch.cat([resize(batch, self.size).expand(-1, 3, -1, -1) for batch in batches])
        results = self.decide(self.features(crops), threshold, crops)
        return [results[row] for row in np.argsort(np.concatenate(places))]

    @torch.no_grad()
    def decide(
        self, vectors: Tensor, threshold: float | None = None, crops: Tensor | None = None
    ) -> list[Verdict]:
        """The results for vectors from `features`.

        Args:
            crops: the resized uint8 images that gave the vectors. Without them, none can be found
                unlike the training images.
        """
        outputs = self.network.scores(vectors)
        if crops is None or self.network.exemplars is None:
            return self._verdicts(outputs.cpu(), threshold)

        novelty = self.network.novelty(crops, outputs)
        together = torch.cat([outputs, novelty[:, None]], dim=1).cpu()  # in one transfer
        results = self._verdicts(together[:, :-1].contiguous(), threshold)
        for result, is_unlike in zip(results, (together[:, -1] > 0).tolist(), strict=True):
            result["unlike"] = is_unlike
            if is_unlike and self.config.unknown and threshold != 0:
                result["label"] = UNKNOWN
        return results

    def _verdicts(self, outputs: Tensor, threshold: float | None) -> list[Verdict]:
        if self.positive is None:
            results = self._best_matches(outputs, threshold)
        else:
            results = self._yes_or_no(outputs[:, -1:], threshold)
        for result in results:
            result.has_probabilities = self.network.has_probabilities
        return results

    def _best_matches(self, outputs: Tensor, threshold: float | None) -> list[Verdict]:
        ranked = outputs.sort(dim=1, descending=True, stable=True)
        best_scores, best_numbers = ranked.values[:, :5].tolist(), ranked.indices[:, :5].tolist()
        results = []
        for row, scores, numbers in zip(outputs, best_scores, best_numbers, strict=True):
            pairs = zip(numbers, scores, strict=True)
            matches = [{"label": self.classes[number], "score": score} for number, score in pairs]
            result = Verdict(matches[0], outputs=row, matches=matches)
            if threshold is not None and result["score"] < threshold:
                result["label"] = UNKNOWN
            results.append(result)
        return results

    def _yes_or_no(self, outputs: Tensor, threshold: float | None) -> list[Verdict]:
        reject, accept = self.borderline or (0.5, 0.5)
        if threshold is not None:
            reject = accept = threshold
        results = []
        for row, score in zip(outputs, outputs[:, 0].tolist(), strict=True):
            result = Verdict(label=BORDERLINE, score=score, outputs=row)
            result.negative, result.positive = self.classes
            if not reject < score < accept:
                result["label"] = result.positive if score >= accept else result.negative
            results.append(result)
        return results

    def draw(self, image: Picture, result: Verdict | None = None) -> Image.Image:
        """The image with its verdict, beside training images of the class that it matched."""
        image = as_image(image, self.pixel_range)
        result = result or self.answer_scaled([image])[0]
        return explanation.beside_examples(image, result, self.data, self.pixel_range)

    def _explain(self, image: Tensor, result: Verdict) -> Explanation:
        crop = self.prepare(image.cpu())
        seen = explanation.what_it_sees(self.network, crop, self.classes, result)
        groups = {"What the model sees": seen}
        if examples := explanation.examples(result, self.data, self.pixel_range):
            groups[f"Training images of {result['label']}"] = examples
        return groups

    def missing_data(self) -> str | None:
        if self.positive is not None:
            return None
        start = "Matches are shown without training images, which"
        if self.data is None:
            return f"{start} are listed in the run folder."
        if not Path(self.data.root).is_dir():
            return f"{start} are no longer at {self.data.root}."
        return None

    def facts(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "positive": self.positive,
            "size": self.size,
            "inputs": self._sizes.inputs,
            "outputs": self._sizes.outputs,
            "is_shifted": self.network.shifts is not None,
            "ingredients": msgspec.to_builtins(self.ingredients),
            "has_probabilities": self.network.has_probabilities,
            "has_kinds": self.has_kinds,
            "exemplars": self.network.exemplars and self.network.exemplars.facts(),
        }

    def restore(self, facts: dict[str, Any]) -> None:
        self.classes, self.positive = facts["classes"], facts["positive"]
        self._sizes = Sizes(facts["inputs"], len(self.classes), facts["outputs"])
        features = build_features(self.config, self.backend)
        if ingredients := msgspec.convert(facts["ingredients"], list[Ingredient]):
            layers = [each.make(self.backend) for each in ingredients if each.weight]
            features["auto"] = Blend(ingredients, layers, self.backend)

        network = build_network(self.config, features, tuple(facts["size"]), self._sizes)
        if facts["is_shifted"]:
            network.shifts = torch.zeros(len(self.classes))
        if facts["exemplars"]:
            network.exemplars = Exemplars(**facts["exemplars"], backend=self.backend)
        network.has_probabilities, self.has_kinds = facts["has_probabilities"], facts["has_kinds"]
        self._adopt(network)


def _paired(images: Pictures, labels: Iterable[Label] | None) -> tuple[list[Picture], list[Label]]:
    """The images as a list, and one plain label for each."""
    if isinstance(images, Tensor):
        images = images.cpu()  # in one transfer, since training keeps its crops on the CPU
    pictures = list(each_picture(images))
    if labels is None:
        labels = [each.label for each in pictures if isinstance(each, Labelled)]
        if len(labels) < len(pictures):
            raise InputError("give a label for each image")
    labels = plain_labels(labels)
    if len(pictures) != len(labels) or not labels:
        raise InputError(f"there are {len(pictures)} images and {len(labels)} labels")
    return pictures, labels


def _class_numbers(labels: Sequence[Label], classes: list[Label], device: torch.device) -> Tensor:
    numbers = {label: number for number, label in enumerate(classes)}
    if strangers := set(labels) - set(numbers):
        raise InputError(f"the label {strangers.pop()!r} is not among the classes")
    return torch.tensor([numbers[label] for label in labels], device=device)
