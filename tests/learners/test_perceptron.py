import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hoglbp_torch import InputError, Perceptron
from hoglbp_torch.learners.deferred import DeferredForBlock, DeferredForRun
from tests import reference
from tests.helpers import needs_cuda


def problem(samples, inputs, classes=2):
    generator = torch.Generator().manual_seed(1)
    labels = torch.arange(samples) % classes
    centres = torch.rand(classes, inputs, generator=generator)
    return (centres[labels] + torch.rand(samples, inputs, generator=generator)) / 4, labels


def orders(samples, epochs):
    generator = torch.Generator().manual_seed(0)
    return [torch.randperm(samples, generator=generator).tolist() for _ in range(epochs)]


def with_bias_column(layer):
    return torch.cat([layer.weight, -layer.bias[:, None]], dim=1).detach().double().numpy()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("samples", "inputs", "block", "for_run"),
    [(150, 20, 64, False), (150, 20, 1, False), (70, 300, 64, True), (70, 300, 7, True)],
)
def test_blocked_loop_equals_the_rule_and_autograd(samples, inputs, block, for_run, classes):
    vectors, labels = problem(samples, inputs, classes)
    net = Perceptron(inputs, 30, outputs=1 if classes == 2 else classes, seed=0)
    assert DeferredForRun.pays(net[0], samples, epochs=4) == for_run
    targets = labels[:, None].float() if classes == 2 else torch.eye(classes)[labels]
    first, second = with_bias_column(net[0]), with_bias_column(net[2])
    twin = copy.deepcopy(net)
    optimiser, errors = torch.optim.SGD(twin.parameters(), 0.1), []
    for order in orders(samples, 4):
        errors.append(
            reference.perceptron_epoch(first, second, vectors.numpy(), targets.numpy(), order, 0.1)
        )
        for index in order:
            optimiser.zero_grad()
            ((targets[index] - twin(vectors[index])).square().sum() / 2).backward()
            optimiser.step()

    history = net.fit(vectors, labels, tolerance=0, max_epochs=4, block=block)

    assert history.errors == pytest.approx(errors, abs=1e-5)
    np.testing.assert_allclose(with_bias_column(net[0]), first, atol=1e-5)
    np.testing.assert_allclose(with_bias_column(net[2]), second, atol=1e-5)
    assert_close(net.state_dict(), twin.state_dict(), rtol=0, atol=1e-5)
    assert all(parameter.grad is None for parameter in net.parameters())


def test_stops_at_the_first_small_change_or_at_the_limit():
    history = Perceptron(20, 10, seed=0).fit(*problem(40, 20), tolerance=1e-3)
    changes = np.abs(np.diff(history.errors))
    assert history.converged
    assert changes[-1] < 1e-3 <= changes[:-1].min()
    history = Perceptron(20, 10, seed=0).fit(*problem(40, 20), tolerance=0, max_epochs=3)
    assert (len(history.errors), history.converged) == (3, False)


def test_a_seed_fixes_the_model_and_leaves_the_global_generator_alone():
    state = torch.get_rng_state()
    nets = [Perceptron(300, 10, seed=seed) for seed in (5, 5, 6)]
    for net in nets:
        net.fit(*problem(40, 300), max_epochs=5)
    assert torch.equal(nets[0][0].weight, nets[1][0].weight)
    assert not torch.equal(nets[0][0].weight, nets[2][0].weight)
    assert torch.equal(torch.get_rng_state(), state)


def test_is_a_sequential_with_uniform_starting_weights():
    net = Perceptron(400, 100, seed=0)
    assert net[:2](torch.ones(3, 400)).shape == (3, 100)
    assert 0.049 < net[0].weight.abs().max() <= 0.05
    assert 0.09 < net[2].weight.abs().max() <= 0.1


@pytest.mark.parametrize("deferred", [DeferredForBlock, DeferredForRun])
def test_products_stay_on_the_device(deferred):
    with torch.no_grad():
        layer = deferred(Perceptron(30, 8).to("meta")[0], torch.empty(20, 30, device="meta"))
        sums, overlaps = layer.begin(torch.arange(5))
        layer.update(torch.empty_like(sums))
        layer.finish()
    assert (sums.shape, overlaps.shape, sums.device.type) == ((5, 8), (5, 5), "meta")


@needs_cuda
@pytest.mark.parametrize("inputs", [20, 300])
def test_cuda_matches_the_cpu(inputs):
    nets = [Perceptron(inputs, 30, seed=0).to(device) for device in ("cpu", "cuda")]
    for net in nets:
        net.fit(*problem(100, inputs), tolerance=0, max_epochs=5)
    assert_close(nets[1].cpu().state_dict(), nets[0].state_dict(), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("vectors", "labels", "message"),
    [
        (torch.ones(2, 5), [0, 1], "N x 4"),
        (torch.ones(0, 4), [], "N above 0"),
        (torch.ones(2, 4), [0], "2 vectors but 1 labels"),
        (torch.ones(2, 4), [-1, 1], "not -1"),
        (torch.ones(2, 4), [0.5, 1], "not 0.5"),
        (torch.full((2, 4), torch.nan), [0, 1], "NaN"),
    ],
)
def test_wrong_samples_are_refused(vectors, labels, message):
    with pytest.raises(InputError, match=message):
        Perceptron(4, 3).fit(vectors, labels)
