"""A two-layer perceptron, trained one sample at a time by hand-written gradient descent."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Self, cast

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import without_autocast
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.progress import Progress, silent
from hoglbp_torch.core.settings import Count, NotNegative, Positive, Share, checked, up_to
from hoglbp_torch.learners.epochs import Samples, choose_form
from hoglbp_torch.learners.learner import FitOptions, Learner, Sizes, check_samples

LEARNING_RATE = 0.1
_MOST_WEIGHTS = 10**9

# The derivative of each activation that the rules know, from a unit's input and its output.
_SLOPES: dict[type[nn.Module], Callable[[Tensor, Tensor], Tensor]] = {
    nn.ReLU: lambda in_j, hidden: in_j > 0,
    nn.Tanh: lambda in_j, hidden: 1 - hidden * hidden,
    nn.Sigmoid: lambda in_j, hidden: hidden * (1 - hidden),
}


@dataclass(frozen=True)
class History:
    """Each epoch's mean of |label - output|, and whether that settled before the epoch limit."""

    errors: list[float]
    converged: bool


class Perceptron(Learner, nn.Sequential):
    """`inputs` values, `hidden` ReLU units, and `outputs` sigmoids: one, or one for each class.

    Weights start uniform within ±1/sqrt(a unit's inputs). `net[1]` may be replaced by `nn.Tanh()`
    or `nn.Sigmoid()`, which then train by the plain loop.

    Args:
        hidden: the number of hidden units.
        seed: for the starting weights. Without one, they come from torch's global generator.
        accept: to a classifier, a single output this high means the positive class.
        reject: one this low means the negative class, and one between them is borderline.
    """

    @checked
    def __init__(
        self,
        inputs: Count,
        hidden: Annotated[int, up_to(100_000)] = 400,
        outputs: Count = 1,
        seed: int | None = None,
        accept: Share = 0.6,
        reject: Share = 0.4,
    ) -> None:
        if inputs * hidden > _MOST_WEIGHTS:
            raise InputError(
                f"{inputs:,} features and {hidden:,} hidden units are past the limit of "
                f"{_MOST_WEIGHTS:,} weights: lower size or hidden"
            )
        if reject > accept:
            raise InputError(f"reject ({reject}) must not be above accept ({accept})")
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        first = _uniform_layer(inputs, hidden, generator)
        super().__init__(first, nn.ReLU(), _uniform_layer(hidden, outputs, generator), nn.Sigmoid())
        self.hidden, self.accept, self.reject = hidden, accept, reject

    @classmethod
    def build(cls, sizes: Sizes, seed: int, **settings: Any) -> Self:
        return cls(sizes.inputs, outputs=sizes.outputs, seed=seed, **settings)

    @torch.no_grad()
    def step(self, x: Tensor, label: Tensor | float, a: float = LEARNING_RATE) -> Tensor:
        """Learn from one sample at the learning rate `a`, and return `err`, one for each output.

        Textbooks often write a bias as a weight on a constant input of -1. Torch's bias is that
        weight's negative, so here its input is +1.
        """
        first, activation, second, sigmoid = self._layers()
        slope = _SLOPES[type(activation)]
        x = x.to(first.weight).flatten()
        in_j = first(x)
        hidden = activation(in_j.clone())
        out = sigmoid(second(hidden))

        err = self._targets(label).view_as(out) - out
        d_out = err * out * (1 - out)
        d_j = slope(in_j, hidden) * (d_out @ second.weight)
        second.weight.addr_(d_out, hidden, alpha=a)  # w_j += a * hidden_j * d_out
        first.weight.addr_(d_j, x, alpha=a)  # W_kj += a * x_k * d_j

        second.bias.add_(a * d_out)
        first.bias.add_(a * d_j)
        return err

    @checked
    def fit(
        self,
        vectors: Tensor,
        labels: Tensor,
        learning_rate: Positive = LEARNING_RATE,
        tolerance: NotNegative = 1e-4,
        max_epochs: Count = 1000,
        seed: int = 0,
        block: Annotated[int, up_to(4096)] = 64,
        on_epoch: Callable[[int, float], None] | None = None,
        progress: Progress = silent,
        test: tuple[Tensor, Tensor] | None = None,
        weights: Tensor | None = None,
    ) -> History:
        """Call `step` on every sample, in shuffled order, until the mean error settles.

        Training starts from the current weights. If it is interrupted, they stay usable.

        Args:
            vectors: N x inputs.
            labels: N labels: 0 or 1 for one output, and otherwise the class's number.
            learning_rate: `a` in the rules.
            tolerance: stop when the mean error changes by less than this in an epoch.
            max_epochs: stop after so many epochs at the latest.
            seed: for the order of the samples.
            block: 1 is the plain loop. More is the same arithmetic, far faster, with so many
                samples to a matrix product.
            on_epoch: gets each epoch's number, from 1, and its mean error. It may use the network.
            progress: gets the figures alone, so the network need not be brought up to date for it.
            test: vectors and labels whose accuracy `progress` gets. They change nothing.
            weights: how often each sample comes up in an epoch, on average. By default, once.
        """
        training = self._samples(vectors, labels)
        watched = self._samples(*test) if test else None
        shuffler = torch.Generator().manual_seed(seed)
        if type(self).step is not Perceptron.step:
            block = 1  # the fast forms would not follow a subclass's rules
        test_vectors = watched.vectors if watched else None
        form = choose_form(self, training, test_vectors, learning_rate, block, max_epochs)

        errors: list[float] = []
        converged = False
        with torch.no_grad(), without_autocast(training.vectors.device), form:
            while len(errors) < max_epochs and not converged:
                error = form.epoch(_order(len(training.vectors), weights, shuffler))
                if not math.isfinite(error):
                    raise InputError(
                        f"the weights overflowed: lower the learning rate from {learning_rate}"
                    )
                converged = bool(errors) and abs(error - errors[-1]) < tolerance
                errors.append(error)

                figures = {"mean_error": error}
                if watched:
                    figures["test_accuracy"] = self._accuracy(form.test_outputs(), watched.targets)
                progress("Training", len(errors), max_epochs, **figures)
                if on_epoch:
                    form.write()
                    on_epoch(len(errors), error)  # it may use the network, or even change it
                    form.read()
        return History(errors, converged)

    def fit_with(self, vectors: Tensor, labels: Tensor, options: FitOptions) -> History:
        fit = partial(self.fit, seed=options.seed, progress=options.progress, test=options.test)
        return fit(vectors, labels, weights=options.weights, **options.settings)

    def scores(self, vectors: Tensor) -> Tensor:
        return self(vectors)

    def raw_scores(self, vectors: Tensor) -> Tensor:
        return self[:-1](vectors)

    def __getitem__(self, index: int | slice) -> Any:
        """A slice is a plain `nn.Sequential`. Torch's own would call this class's constructor."""
        return nn.Sequential(OrderedDict(self.named_children()))[index]

    def _layers(self) -> tuple[nn.Linear, nn.Module, nn.Linear, nn.Module]:
        """The four layers, if they are still those that the rules were derived for."""
        kinds = [type(layer) for layer in self]
        if any(kinds == [nn.Linear, activation, nn.Linear, nn.Sigmoid] for activation in _SLOPES):
            layers = cast(tuple[nn.Linear, nn.Module, nn.Linear, nn.Module], tuple(self))
            first, _, second, _ = layers
            has_biases = first.bias is not None and second.bias is not None
            if has_biases and first.out_features == second.in_features:
                return layers
        found = ", ".join(map(str, self))
        raise InputError(
            f"the rules are for Linear, then ReLU, Tanh or Sigmoid, then Linear and Sigmoid, "
            f"not for {found}: train this network with autograd"
        )

    def _targets(self, labels: Tensor | float) -> Tensor:
        """What the outputs should be: the label itself, or 1 for its class and 0 for the others."""
        weight = self._layers()[2].weight
        labels = torch.as_tensor(labels, device=weight.device)[..., None]
        if len(weight) > 1:
            labels = labels == torch.arange(len(weight), device=weight.device)
        return labels.to(weight)

    def _samples(self, vectors: Tensor, labels: Tensor) -> Samples:
        first, _, second, _ = self._layers()
        vectors, labels = check_samples(vectors, labels, first.weight, max(second.out_features, 2))
        return Samples(vectors, labels, self._targets(labels))

    def _accuracy(self, outputs: Tensor, targets: Tensor) -> float:
        """A borderline output is not right."""
        if outputs.shape[1] > 1:
            right = outputs.argmax(dim=1) == targets.argmax(dim=1)
        else:
            right = torch.where(targets > 0, outputs >= self.accept, outputs <= self.reject)
        return right.float().mean().item()


def _order(count: int, weights: Tensor | None, shuffler: torch.Generator) -> Tensor:
    """The samples of one epoch, shuffled."""
    rows = torch.arange(count)
    if weights is not None:  # evenly spaced draws, so that no sample is long left out
        ends = (weights.cpu().double() / weights.mean().item()).cumsum(dim=0)
        draws = rows + torch.rand((), generator=shuffler).double()
        rows = torch.searchsorted(ends, draws).clamp(max=count - 1)
    return rows[torch.randperm(count, generator=shuffler)]


def _uniform_layer(inputs: int, outputs: int, generator: torch.Generator | None) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, device="meta")  # draws nothing from the global generator
    for name, parameter in list(layer.named_parameters()):
        values = torch.empty(parameter.shape, device="cpu")
        values.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)
        setattr(layer, name, nn.Parameter(values.to(torch.get_default_device())))
    return layer
