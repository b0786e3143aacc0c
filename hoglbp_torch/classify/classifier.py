"""The classifier: fixed features of a resized crop, and then a learner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.classify import auto, explanation
from hoglbp_torch.classify.blend import Blend, Ingredient
from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.classify.crops import Crops, VectorsOnDemand, fit_to_size, require_a_block, stack
from hoglbp_torch.classify.foreign import as_layers, learner_settings
from hoglbp_torch.classify.labels import find_classes
from hoglbp_torch.classify.learner_fitting import check_job, fit_learner, streams
from hoglbp_torch.classify.network import Network, build_features, build_network
from hoglbp_torch.classify.verdict import BORDERLINE, UNKNOWN, Verdict
from hoglbp_torch.core.configs import as_config, override
from hoglbp_torch.core.devices import upload
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.classes import Labelled
from hoglbp_torch.data.inputs import Picture, Pictures, as_image, each_picture
from hoglbp_torch.data.labels import Label, plain_labels
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.perceptron import History, Perceptron
from hoglbp_torch.task.batches import alike_batches
from hoglbp_torch.task.model import Explanation, Model

_MATCHES = 5


class Classifier(Model):
    """Says which class an image is. Its results are `Verdict`s.

    Args:
        config: a config's name or file, or a result of `read_config`. By default it is
            `auto`, or `human` if you give a feature or a learner.
        classes: the classes, in the order of the outputs. By default `fit` finds them.
        positive: of two classes, the one that a high score means. By default it is 1 of 0 and 1,
            and otherwise the names tell, as `human` does beside `no-human`.
        backend: "torch" turns the compiled CPU kernels off.
        feature: a feature's name, or any module. One of yours gets N x 3 x H x W floats in [0, 1].
        learner: a learner's name, or an object with `fit(vectors, labels)` that gives N x classes
            values when it is called, or a class that takes `inputs` and `classes`, or one of
            scikit-learn's classifiers. Your objects are copied, and stay as they are.

    Attributes:
        classes, positive: after `fit`, as they were given or found.
        features, learner: after `fit`, those parts of `network`.
        history: after `fit`, a perceptron's errors in each epoch.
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
        learner: Any = None,
    ) -> None:
        changes: dict[str, Any] = {}
        own_layers = own_learner = None
        if isinstance(feature, nn.Module):
            own_layers, changes = as_layers(feature)
        elif feature is not None:
            changes["feature"] = feature
        if isinstance(learner, str):
            changes["learner"] = learner
        elif learner is not None:
            own_learner, changes = learner, changes | learner_settings(learner)

        is_open = feature in (None, "auto") and learner is None
        config = as_config(ClassifierConfig, config or ("auto" if is_open else "human"))
        super().__init__(override(config, changes) if changes else config, backend)
        # In tuples, so that torch does not take the caller's modules for parts of this one.
        self._own, self._asked = (own_layers, own_learner), (classes, positive)
        self.classes: list[Any] = []
        self.positive: Any = None
        self.history: History | None = None
        if classes is not None:
            self.classes, self.positive = find_classes(classes, classes, positive, self.config)

    def fit(
        self,
        images: Pictures | Crops,
        labels: Any = None,
        progress: Progress = silent,
        test: tuple[Pictures | Crops, Any] | None = None,
    ) -> Self:
        """Learn from images and their labels, afresh.

        Args:
            images: paths, images, a batch, or the samples of a data set.
            labels: a name or a whole number for each. Samples bring their own.
            test: images and labels whose accuracy `progress` gets in each epoch of a perceptron.
                They change nothing.
        """
        config, (own_layers, own_learner), device = self.config, self._own, self.device
        features = build_features(config, self.backend, own_layers).to(device)
        images, labels = _paired(images, labels)
        classes, positive = find_classes(labels, *self._asked, config)
        numbers = {label: number for number, label in enumerate(classes)}

        def numbered(labels: list[Label]) -> Tensor:
            if strangers := set(labels) - set(numbers):
                raise InputError(f"the label {strangers.pop()!r} is not among the classes")
            return torch.tensor([numbers[label] for label in labels], device=device)

        crops, targets = images, numbered(labels)
        if not isinstance(images, Crops):
            size = auto.choose_size(images) if config.size == "auto" else config.size
            if own_layers is None and own_learner is None:
                check_job(config, features, size, len(labels), len(classes))
            crops = Crops(images, size, features, progress)
        self._fit_features(features, crops, targets, progress)

        first = crops.take([0]).vectors(features, device, progress)
        outputs = len(classes) if positive is None else 1
        facts = {
            "classes": classes,
            "size": crops.size,
            "inputs": first.shape[1],
            "outputs": outputs,
        }
        network = build_network(config, features, facts, own_learner).to(device)

        offered: dict[str, Any] = {"seed": config.seed, "progress": progress}
        if own_learner is None or learner_settings(network.learner):
            offered |= config.table(config.learner)
        if test and isinstance(network.learner, Perceptron):
            watched, truths = _paired(*test)
            if not isinstance(watched, Crops):
                watched = Crops(watched, crops.size, features, progress)
            offered["test"] = watched.vectors(features, device, progress), numbered(truths)

        vectors: Any = VectorsOnDemand(crops, features, device)
        if not streams(network):
            vectors = crops.vectors(features, device, progress)
        progress("Training", 0, 1)
        outcome = fit_learner(network, vectors, targets, config.balance, offered)

        with torch.no_grad():
            outputs = network.eval().scores(first).shape[1]
        if outputs not in (len(classes), 1 if len(classes) == 2 else None):
            raise InputError(f"the learner gives {outputs} scores for {len(classes)} classes")
        self._adopt(network, crops.fingerprints())
        self.classes, self.positive = classes, classes[1] if outputs == 1 else positive
        self.history = outcome if isinstance(outcome, History) else None
        self._sizes = {"size": crops.size, "inputs": first.shape[1], "outputs": outputs}
        return self

    def _fit_features(
        self, features: Joined, crops: Crops, targets: Tensor, progress: Progress
    ) -> None:
        config, is_own = self.config, self._own[0] is not None
        for name, layer in list(features.items()):
            if name == "auto":
                features[name] = auto.choose_features(
                    crops, targets, config.seed, self.backend, progress
                )
            else:
                settings = layer if is_own else (name, str(config.table(name)), self.backend)
                features[name] = crops.fitted(layer, settings, config.seed, progress)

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
        return float(getattr(self.learner, "threshold_", 0)) or None

    @property
    def features(self) -> Joined:
        self.require_fitted()
        return self.network.features

    @property
    def learner(self) -> Any:
        self.require_fitted()
        return self.network.learner

    @property
    def batch(self) -> int:
        return 64 if self.device.type == "cpu" else 512

    @property
    def has_borderline(self) -> bool:
        return self.positive is not None and isinstance(self.learner, Perceptron)

    def prepare(self, image: Tensor) -> Tensor:
        """Images on the host shrink before they go up, and those on a device shrink together."""
        fitted = fit_to_size if image.is_cpu else require_a_block
        return fitted(image, self.size, self.features.smallest)

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> list[Verdict]:
        channels = 3 if self.features.sees_colour else 1
        if all(image.is_cpu for image in images):
            return self.decide(
                self.features(upload(stack(images, channels), self.device)), threshold
            )
        order, batches = zip(*alike_batches(images, self.device), strict=True)
        crops = torch.cat([resize(batch, self.size).expand(-1, 3, -1, -1) for batch in batches])
        results = self.decide(self.features(crops), threshold)
        return [results[place] for place in np.argsort(np.concatenate(order))]

    @torch.no_grad()
    def decide(self, vectors: Tensor, threshold: float | None = None) -> list[Verdict]:
        """The results for vectors from `features`."""
        two_sided = self.positive is not None
        outputs = self.network.scores(vectors).cpu()
        outputs = outputs[:, -1:] if two_sided else outputs
        ranked = outputs.sort(dim=1, descending=True, stable=True)
        best_scores, best_classes = (each[:, :_MATCHES].tolist() for each in ranked)

        results = []
        for row, scores, best in zip(outputs, best_scores, best_classes, strict=True):
            result = Verdict(label=self.classes[best[0]], score=scores[0], outputs=row)
            if two_sided:
                result["label"] = self._side(scores[0], threshold)
                result.negative, result.positive = self.classes
            else:
                pairs = zip(best, scores, strict=True)
                result["matches"] = [{"label": self.classes[k], "score": s} for k, s in pairs]
                if threshold is not None and scores[0] < threshold:
                    result["label"] = UNKNOWN
            results.append(result)
        return results

    def _side(self, score: float, threshold: float | None) -> Label:
        if threshold is None and self.has_borderline:
            threshold = self.learner.accept
            if self.learner.reject < score < self.learner.accept:
                return BORDERLINE
        return self.classes[score >= (0.5 if threshold is None else threshold)]

    def draw(self, image: Picture, result: Any = None) -> Image.Image:
        """The image with its verdict, beside training images of the class that it matched."""
        image = as_image(image)
        return explanation.beside_examples(image, result or self([image])[0], self.data)

    def _explain(self, image: Tensor, result: Verdict) -> Explanation:
        seen = explanation.what_it_sees(
            self.network, self.prepare(image.cpu()), self.classes, result
        )
        examples = explanation.examples(result, self.data)
        return {"What the model sees": seen} | (
            {f"Training images of {result['label']}": examples} if examples else {}
        )

    def missing_data(self) -> str | None:
        if self.positive is not None or (self.data and Path(self.data.root).is_dir()):
            return None
        where = (
            f"are no longer at {self.data.root}" if self.data else "are listed in the run folder"
        )
        return f"Matches are shown without training images, which {where}."

    def facts(self) -> dict[str, Any]:
        facts = {"classes": self.classes, "positive": self.positive} | self._sizes
        facts["is_shifted"] = self.network.shifts is not None
        return facts | {"ingredients": msgspec.to_builtins(self.ingredients)}

    def restore(self, facts: dict[str, Any]) -> None:
        features = build_features(self.config, self.backend)
        if ingredients := msgspec.convert(facts["ingredients"], list[Ingredient]):
            layers = [each.layer(self.backend) for each in ingredients if each.weight]
            features["auto"] = Blend(ingredients, layers, self.backend)
        network = build_network(self.config, features, facts)
        network.shifts = torch.zeros(len(facts["classes"])) if facts["is_shifted"] else None
        self._adopt(network)
        self.classes, self.positive = facts["classes"], facts["positive"]
        self._sizes = {key: facts[key] for key in ("size", "inputs", "outputs")}


def _paired(images: Any, labels: Any) -> tuple[Any, list[Label]]:
    """The images as a sequence, and one plain label for each."""
    if not isinstance(images, Crops):
        # Training keeps its crops on the host, so a batch comes down whole.
        images = list(each_picture(images.cpu() if isinstance(images, Tensor) else images))
    if labels is None:
        if not all(isinstance(image, Labelled) for image in images):
            raise InputError("give a label for each image")
        labels = [sample.label for sample in images]
    labels = plain_labels(labels)
    if len(images) != len(labels) or not labels:
        raise InputError(f"there are {len(images)} images and {len(labels)} labels")
    return images, labels
