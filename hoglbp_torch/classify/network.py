"""A classifier's tensor part, and how a config makes one."""

from copy import deepcopy

from torch import Tensor, nn

from hoglbp_torch.classify.adapters import make_feature, make_learner
from hoglbp_torch.classify.catalogue import listed_class
from hoglbp_torch.classify.classifier_config import ClassifierConfig
from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.features.feature import Feature
from hoglbp_torch.features.joined import Joined
from hoglbp_torch.features.pixels import check_images
from hoglbp_torch.features.resize import resize
from hoglbp_torch.learners.learner import Learner, Sizes
from hoglbp_torch.learners.perceptron import Perceptron
from hoglbp_torch.learners.projections import LDA, Standardise


class Network(nn.Module):
    """N x C x H x W images to scores from 0 to 1: N x classes, or N x 1 for the second of two.

    Attributes:
        steps: what is done to the features' vectors before the learner gets them.
        shifts: what is added to each class's log odds, if the classes were very uneven.
    """

    shifts: Tensor | None

    def __init__(
        self, size: tuple[int, int], features: Joined, steps: nn.Sequential, learner: Learner
    ) -> None:
        super().__init__()
        self.size, self.features, self.steps, self.learner = size, features, steps, learner
        self.register_buffer("shifts", None)

    def forward(self, images: Tensor) -> Tensor:
        return self.scores(self._vectors(images))

    def raw_scores(self, images: Tensor) -> Tensor:
        """The scores before they are squashed, which still move when the learner is very sure."""
        vectors = self.steps(self._vectors(images))
        return self.learner.raw_scores(vectors).reshape(len(images), -1)

    def scores(self, vectors: Tensor) -> Tensor:
        """The scores for vectors from `features`."""
        with without_autocast(vectors.device):
            scores = self.learner.scores(self.steps(vectors))
        if self.shifts is None:
            return scores
        shifts = self.shifts if scores.shape[1] > 1 else self.shifts[1:] - self.shifts[:1]
        return (scores.logit(eps=1e-7) + shifts).sigmoid()

    def _vectors(self, images: Tensor) -> Tensor:
        check_images(images)
        images = resize(images, self.size)
        if self.features.sees_colour:
            images = images.expand(-1, 3, -1, -1)
        return self.features(images)

    @property
    def takes_batches(self) -> bool:
        """Whether it can learn from vectors that are made on demand."""
        return self.learner.takes_batches and len(self.steps) == 0


def build_features(
    config: ClassifierConfig, backend: Backend, own: dict[str, Feature] | None = None
) -> Joined:
    """Unfitted features: those that the config names, or else copies of the caller's `own`."""
    if own is not None:
        layers = deepcopy(own)
    elif config.feature == "auto":
        layers = {"auto": Feature()}  # it holds the place until training has chosen
    else:
        layers = {name: make_feature(name, config.table(name), backend) for name in config.features}

    features = Joined(layers).eval()
    if config.size != "auto" and min(config.size) < features.smallest:
        raise InputError(
            f"size {config.size[0]} x {config.size[1]} is too small: "
            f"one block needs {features.smallest} x {features.smallest} pixels"
        )
    return features


def build_network(
    config: ClassifierConfig,
    features: Joined,
    size: tuple[int, int],
    sizes: Sizes,
    own_learner: object = None,
) -> Network:
    """An unfitted network, with the learner that the config names or else the caller's own."""
    steps = nn.Sequential()
    if config.lda:
        lda = LDA(sizes.inputs, sizes.classes, config.shrinkage)
        steps.append(lda)
        sizes = sizes._replace(inputs=lda.outputs)
    if config.standardise:
        steps.append(Standardise(sizes.inputs))

    if own_learner is None:
        settings = config.constructor_settings()
        learner = make_learner(listed_class(config.learner), sizes, config.seed, settings)
    else:
        learner = make_learner(own_learner, sizes, config.seed, {})

    # With many outputs, a perceptron starts on a plateau that short vectors never get it off.
    if isinstance(learner, Perceptron) and learner[2].out_features > 1:
        steps.append(Standardise(sizes.inputs, length=6))
    return Network(size, features, steps, learner)
