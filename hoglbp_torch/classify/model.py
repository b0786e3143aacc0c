"""The classifier: fixed features of a resized crop, and then a learner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor, nn

from hoglbp_torch.classify import explanation
from hoglbp_torch.classify.crops import Crops, fit_to_size, stack
from hoglbp_torch.classify.foreign import as_layers, learner_settings
from hoglbp_torch.classify.labels import find_classes
from hoglbp_torch.classify.network import Network, build_features, build_network
from hoglbp_torch.classify.parts import call_with
from hoglbp_torch.classify.settings import ClassifierConfig
from hoglbp_torch.classify.verdict import BORDERLINE, Verdict
from hoglbp_torch.core.configs import as_config, override
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.classes import Labelled
from hoglbp_torch.data.inputs import Picture, Pictures, as_image, each_picture
from hoglbp_torch.data.labels import Label, plain_labels
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.learners.perceptron import History, Perceptron
from hoglbp_torch.task.model import Explanation, Model

_MATCHES = 5


class Classifier(Model):
    """Says which class an image is. Its results are `Verdict`s.

    Args:
        config: a config's name or file, or a result of `read_config`.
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

    sample, batch = Labelled, 64
    config: ClassifierConfig
    network: Network

    def __init__(
        self,
        config: ClassifierConfig | str | Path = "human",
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

        config = as_config(ClassifierConfig, config)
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
        config, (own_layers, own_learner) = self.config, self._own
        features = build_features(config, self.backend, own_layers).to(self.device)
        images, labels = _paired(images, labels)
        classes, positive = find_classes(labels, *self._asked, config)
        numbers = {label: number for number, label in enumerate(classes)}

        def read(images: Any) -> Crops:
            ready = isinstance(images, Crops)
            return images if ready else Crops(images, config.size, features, progress)

        def numbered(labels: list[Label]) -> Tensor:
            if strangers := set(labels) - set(numbers):
                raise InputError(f"the label {strangers.pop()!r} is not among the classes")
            return torch.tensor([numbers[label] for label in labels], device=self.device)

        crops, targets = read(images), numbered(labels)
        for name, layer in list(features.items()):
            settings = layer if own_layers else (name, str(config.table(name)), self.backend)
            features[name] = crops.fitted(layer, settings, config.seed, progress)
        vectors = crops.vectors(features, self.device, progress)

        outputs = len(classes) if positive is None else 1
        facts: dict[str, Any] = {"classes": classes, "inputs": vectors.shape[1], "outputs": outputs}
        network = build_network(config, features, facts, own_learner).to(self.device)
        progress("Training", 0, 1)
        step: Any
        for step in network.steps:
            vectors = step.fit(vectors, targets)(vectors)

        watched = None
        if test and isinstance(network.learner, Perceptron):
            test_images, test_labels = _paired(*test)
            test_vectors = read(test_images).vectors(features, self.device, progress)
            watched = network.steps(test_vectors), numbered(test_labels)
        offered = {"seed": config.seed, "progress": progress, "test": watched}
        if own_learner is None or learner_settings(network.learner):
            offered |= config.table(config.learner)
        outcome = call_with(network.learner.fit, vectors, targets, **offered)

        with torch.no_grad():
            outputs = network.eval().scores(vectors.new_zeros(1, facts["inputs"])).shape[1]
        if outputs not in (len(classes), 1 if len(classes) == 2 else None):
            raise InputError(f"the learner gives {outputs} scores for {len(classes)} classes")
        self._adopt(network)
        self.classes, self.positive = classes, classes[1] if outputs == 1 else positive
        self.history = outcome if isinstance(outcome, History) else None
        self._sizes = {"inputs": facts["inputs"], "outputs": outputs}
        return self

    @property
    def features(self) -> Joined:
        return self.network.features

    @property
    def learner(self) -> Any:
        return self.network.learner

    @property
    def has_borderline(self) -> bool:
        return self.positive is not None and isinstance(self.learner, Perceptron)

    def prepare(self, image: Tensor) -> Tensor:
        return fit_to_size(image, self.config.size, self.features.smallest)

    def answer(self, images: Sequence[Tensor], threshold: float | None) -> list[Verdict]:
        batch = stack(images, channels=3 if self.features.sees_colour else 1)
        return self.decide(self.features(batch.to(self.device)), threshold)

    @torch.no_grad()
    def decide(self, vectors: Tensor, threshold: float | None = None) -> list[Verdict]:
        """The results for vectors from `features`."""
        two_sided = self.positive is not None
        if threshold is not None and not two_sided:
            raise InputError("a threshold needs a model with a positive class: leave it out")
        outputs = self.network.scores(vectors).cpu()
        outputs = outputs[:, -1:] if two_sided else outputs
        ranked = outputs.sort(dim=1, descending=True, stable=True)
        best_scores, best_classes = (each[:, :_MATCHES].tolist() for each in ranked)

        results = []
        for row, scores, best in zip(outputs, best_scores, best_classes, strict=True):
            result = Verdict(label=self.classes[best[0]], score=scores[0], outputs=row)
            if two_sided:
                result["label"], result.positive = self._side(scores[0], threshold), self.positive
            else:
                pairs = zip(best, scores, strict=True)
                result["matches"] = [{"label": self.classes[k], "score": s} for k, s in pairs]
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
        seen = explanation.what_it_sees(self.network, self.prepare(image), self.classes)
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
        return {"classes": self.classes, "positive": self.positive} | self._sizes

    def restore(self, facts: dict[str, Any]) -> None:
        self._adopt(build_network(self.config, build_features(self.config, self.backend), facts))
        self.classes, self.positive = facts["classes"], facts["positive"]
        self._sizes = {key: facts[key] for key in ("inputs", "outputs")}


def _paired(images: Any, labels: Any) -> tuple[Any, list[Label]]:
    """The images as a sequence, and one plain label for each."""
    if not isinstance(images, Crops):
        images = list(each_picture(images))
    if labels is None:
        if not all(isinstance(image, Labelled) for image in images):
            raise InputError("give a label for each image")
        labels = [sample.label for sample in images]
    labels = plain_labels(labels)
    if len(images) != len(labels) or not labels:
        raise InputError(f"there are {len(images)} images and {len(labels)} labels")
    return images, labels
