"""The base class through which a classifier uses a learner, and the checks on training samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

import torch
from msgspec import Meta
from torch import Tensor, nn

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent

Classes = Annotated[int, Meta(ge=2)]


class Sizes(NamedTuple):
    """The sizes of a classifier's job."""

    inputs: int  # the length of a feature vector
    classes: int
    outputs: int  # 1 if there is a positive class, and otherwise one for each class


@dataclass
class FitOptions:
    """What a classifier can give a learner, besides the vectors and their labels."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # the config's arguments for `fit`
    weights: Tensor | None = None  # for each sample, if the classes are uneven
    groups: Tensor | None = None  # for each sample, if some must be held out together
    seed: int = 0
    progress: Progress = silent
    test: tuple[Tensor, Tensor] | None = None  # vectors and labels to watch, but not to learn from


class Learner(nn.Module):
    """The base of every learner. A subclass has `fit(vectors, labels, weights)` and `forward`.

    Its settings are the keyword arguments of its constructor and of its `fit`. It keeps each of
    the constructor's as an attribute of the same name.

    Attributes:
        is_calibrated: true if its scores already allow for classes of very different sizes.
        takes_batches: true if `fit` only asks for `vectors[rows]`, so that they may be made on
            demand.
    """

    is_calibrated = False
    takes_batches = False
    fit: Callable[..., object]

    @classmethod
    def build(cls, sizes: Sizes, seed: int, **settings: Any) -> Self:
        """A new learner for a classifier. By default this is `cls(inputs, classes, **settings)`."""
        return cls(sizes.inputs, sizes.classes, **settings)

    def fit_with(self, vectors: Tensor, labels: Tensor, options: FitOptions) -> object:
        """Call `fit` for a classifier. Override this to pass on its `seed` or `progress` too."""
        return self.fit(vectors, labels, weights=options.weights, **options.settings)

    def scores(self, vectors: Tensor) -> Tensor:
        """N x classes values from 0 to 1, or N x 1 for the second of two classes.

        By default they are the softmax of the outputs.
        """
        outputs = self(vectors)
        if outputs.ndim != 2 or outputs.shape[1] < 2:
            raise InputError(
                "a learner must give N x classes values, or have a method `scores` that gives "
                f"values from 0 to 1; this one gives {tuple(outputs.shape)}"
            )
        return outputs.softmax(dim=1)

    def raw_scores(self, vectors: Tensor) -> Tensor:
        """The scores before they are squashed, which still move when the learner is very sure."""
        return self(vectors)

    def check_count(self, samples: int) -> None:
        """Refuse too many samples. A classifier asks before it computes their features."""

    @property
    def suggested_threshold(self) -> float | None:
        """The score that 95% of the right answers reached on held-out samples, if it is known."""
        return None


def check_vectors(vectors: Tensor, weight: Tensor) -> Tensor:
    """Require N finite vectors as long as `weight`'s rows. They get its dtype and its device."""
    vectors = torch.as_tensor(vectors).detach().to(weight)
    if vectors.ndim != 2 or vectors.shape[1] != weight.shape[-1] or len(vectors) == 0:
        raise InputError(
            f"vectors must be N x {weight.shape[-1]} with N above 0, not {tuple(vectors.shape)}"
        )
    if not torch.stack(vectors.aminmax()).isfinite().all():
        raise InputError("the vectors hold NaN or infinite values")
    return vectors


def check_labels(labels: Tensor, count: int, classes: int, device: torch.device) -> Tensor:
    """Require `count` class numbers. They become int64, on the device."""
    labels = torch.as_tensor(labels, device=device).flatten()
    if len(labels) != count or not count:
        raise InputError(f"there are {count} vectors but {len(labels)} labels")
    whole = labels.long()
    wrong = (whole != labels) | (whole < 0) | (whole >= classes)
    if wrong.any():
        raise InputError(
            f"labels must be whole numbers from 0 to {classes - 1}, not {labels[wrong][0].item()}"
        )
    return whole


def check_samples(
    vectors: Tensor, labels: Tensor, weight: Tensor, classes: int
) -> tuple[Tensor, Tensor]:
    vectors = check_vectors(vectors, weight)
    return vectors, check_labels(labels, len(vectors), classes, weight.device)
