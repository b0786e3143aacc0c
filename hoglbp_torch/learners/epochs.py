"""Three ways to run an epoch of the perceptron's rules. All arrive at the same weights.

The last rule, `W_kj += a * x_k * d_j`, rewrites the whole first layer W for each sample. All that
a later sample x' sees of that is `(x · x') * a * d_j` more input to unit j. The two fast forms add
that much directly, and apply many samples to W as one matrix product. The bias's constant input
adds 1 to every `x · x'`.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hoglbp_torch.core.devices import upload, without_autocast
from hoglbp_torch.core.graphs import Replay
from hoglbp_torch.kernels.dispatch import is_untouched, with_kernel
from hoglbp_torch.learners.products import dense, gram, weighted_sums


class Samples(NamedTuple):
    vectors: Tensor
    labels: Tensor
    targets: Tensor  # N x outputs


@dataclass
class PlainLoop:
    """The textbook's loop: one `step` for each sample, on the network itself."""

    net: Any  # a Perceptron, whose module imports this one
    training: Samples
    test_vectors: Tensor | None
    a: float  # the learning rate
    block: int  # how many samples the fast forms take at a time

    def epoch(self, order: Tensor) -> float:
        """Learn from the samples in this order, and return their mean of |err|."""
        vectors, labels, _ = self.training
        errors = [self.net.step(vectors[i], labels[i], self.a) for i in order.tolist()]
        return torch.stack(errors).abs().mean().item()

    def test_outputs(self) -> Tensor:
        """The outputs for the test vectors, under the weights as they now are."""
        return self.net(self.test_vectors)

    def read(self) -> None:
        """Take the network's weights, if this form works on copies."""

    def write(self) -> None:
        """Give the network the weights of the last whole epoch."""

    def __enter__(self) -> None:
        self.read()

    def __exit__(self, *_: object) -> None:
        self.write()


@with_kernel("perceptron_kernels", batched=False, mutates=("w", "b", "steps"))
def apply_rules(
    sums: Tensor, overlaps: Tensor, targets: Tensor, w: Tensor, b: Tensor, a: float, steps: Tensor
) -> Tensor:
    """The first four rules for a block of samples, in order. Returns their sum of |err|.

    Args:
        sums: samples x hidden, each unit's input under W as it was before this block.
        overlaps: samples x samples, `x · x'` with the bias input included.
        targets: samples x outputs.
        w: outputs x hidden, the second layer, updated in place.
        b: its biases, updated in place.
        a: the learning rate.
        steps: samples x hidden zeros, to be filled with `a * d_j`.
    """
    errors = []
    for own, overlap, target, step in zip(sums, overlaps, targets, steps, strict=True):
        hidden = torch.addmv(own, steps.T, overlap).relu_()
        out = torch.addmv(b, w, hidden).sigmoid_()
        errors.append(target - out)
        a_d_out = torch.addcmul(out, out, out, value=-1).mul_(errors[-1]).mul_(a)
        torch.mul(a_d_out @ w, hidden > 0, out=step)
        w.addr_(a_d_out, hidden)
        b.add_(a_d_out)
    return torch.stack(errors).abs().sum()


class _Blocked(PlainLoop):
    """Runs `apply_rules` where the samples are. Only an epoch's error comes to the host."""

    def epoch(self, order: Tensor) -> float:
        vectors, _, targets = self.training
        errors = vectors.new_zeros(-(-len(order) // self.block))
        for number, rows in enumerate(upload(order, vectors.device).split(self.block)):
            errors[number] = self.learn[len(rows)](rows)
        error = math.fsum(errors.where(self.w.isfinite().all(), math.nan).tolist())
        if math.isfinite(error):
            self.settle()
        return error / targets.numel()

    def _learn_block(self, rows: Tensor) -> Tensor:
        sums, overlaps = self.begin(rows)
        steps = sums.new_zeros(sums.shape)
        targets = self.training.targets.index_select(0, rows)
        error = apply_rules(sums, overlaps, targets, self.w, self.b, self.a, steps)
        self.update(rows, steps)
        return error

    def read(self) -> None:
        self.first, _, self.second, _ = self.net
        self.w = self.second.weight.detach().contiguous().clone()
        self.b = self.second.bias.detach().clone()
        # For each size of block, since an epoch's last may be shorter.
        self.learn: dict[int, Replay[Tensor]] = defaultdict(lambda: Replay(self._learn_block))

    def __exit__(self, *_: object) -> None:
        del self.learn  # it refers to this form, whose memory would then wait for the collector
        self.write()

    def begin(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """These samples' inputs to each hidden unit, and their products with each other."""
        raise NotImplementedError

    def update(self, rows: Tensor, steps: Tensor) -> None:
        """Take each sample's `a * d_j`."""
        raise NotImplementedError

    def settle(self) -> None:
        """Keep the weights of the epoch that has just ended, in case the next is interrupted."""
        raise NotImplementedError

    def _outputs(self, sums: Tensor) -> Tensor:
        return nn.functional.linear(sums.relu(), self.w, self.b).sigmoid()

    def _set_weights(self, *values: Tensor) -> None:
        layers = self.first.weight, self.first.bias, self.second.weight, self.second.bias
        torch._foreach_copy_(layers, values)  # in one call, so that Ctrl-C cannot fall between them


class BlockForm(_Blocked):
    """Updates a copy of W after each block of samples."""

    def read(self) -> None:
        super().read()
        self.weight, self.bias = self.first.weight.clone(), self.first.bias.clone()

    def begin(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        self.x = self.training.vectors.index_select(0, rows)
        return dense(self.weight, self.x).T + self.bias, gram(self.x) + 1

    def update(self, rows: Tensor, steps: Tensor) -> None:
        self.weight.addmm_(steps.T, self.x)
        self.bias += steps.sum(dim=0)

    def settle(self) -> None:
        self._set_weights(self.weight, self.bias, self.w, self.b)

    def test_outputs(self) -> Tensor:
        assert self.test_vectors is not None
        return self._outputs(dense(self.test_vectors, self.weight, self.bias))


@dataclass
class RunForm(_Blocked):
    """Keeps each sample's total step, and updates W only when the network is wanted.

    A sample then costs one product with all samples, in place of two with all of W.
    """

    def __post_init__(self) -> None:
        self.overlaps = gram(self.training.vectors).add_(1)
        if self.test_vectors is not None:
            self.test_overlaps = dense(self.test_vectors, self.training.vectors).add_(1)
        self.settled: tuple[Tensor, Tensor, Tensor] | None = None

    def read(self) -> None:
        super().read()
        weight, bias = self.first.weight, self.first.bias
        self.sums = dense(self.training.vectors, weight, bias)
        self.steps = torch.zeros_like(self.sums)
        if self.test_vectors is not None:
            self.test_sums = dense(self.test_vectors, weight, bias)

    def begin(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        overlaps = self.overlaps.index_select(0, rows)
        sums = self.sums.index_select(0, rows).addmm_(overlaps, self.steps)
        return sums, overlaps.index_select(1, rows)

    def update(self, rows: Tensor, steps: Tensor) -> None:
        self.steps.index_add_(0, rows, steps)

    def settle(self) -> None:
        self.settled = self.steps.clone(), self.w.clone(), self.b.clone()

    def write(self) -> None:
        if self.settled:
            steps, w, b = self.settled
            self.settled = None
            weight = weighted_sums(steps.T, self.training.vectors).add_(self.first.weight)
            self._set_weights(weight, self.first.bias + steps.sum(dim=0), w, b)

    def test_outputs(self) -> Tensor:
        return self._outputs(self.test_sums + dense(self.test_overlaps, self.steps.T))


def choose_form(
    net: Any, training: Samples, test_vectors: Tensor | None, a: float, block: int, epochs: int
) -> PlainLoop:
    """The fastest form that suits this network and this many samples."""
    kinds = nn.Linear, nn.ReLU, nn.Linear, nn.Sigmoid
    is_usual = all(map(is_untouched, net, kinds)) and training.vectors.element_size() >= 4
    if block == 1 or not is_usual:
        return PlainLoop(net, training, test_vectors, a, block)

    # Compare the multiplications for each sample, over a run of modest length.
    samples, inputs = training.vectors.shape
    hidden = net[0].out_features
    epochs = min(epochs, 20)
    for_run = (samples / 2 + 2 * hidden) * inputs + epochs * samples * hidden
    for_blocks = epochs * (3 * hidden + block) * inputs
    form = RunForm if samples <= inputs and for_run < for_blocks else BlockForm
    with without_autocast(training.vectors.device):
        return form(net, training, test_vectors, a, block)
