import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from hoglbp_torch import InputError, Perceptron
from hoglbp_torch.learners import epochs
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


@pytest.fixture(params=["PlainLoop", "BlockForm", "RunForm"])
def form(request, monkeypatch):
    """Each way of running an epoch, whichever would have been chosen."""
    chosen = getattr(epochs, request.param)
    monkeypatch.setattr(
        "hoglbp_torch.learners.perceptron.choose_form", lambda *given: chosen(*given[:-1])
    )


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("samples", "inputs", "block"), [(150, 20, 64), (70, 300, 7)])
def test_every_form_equals_the_rules_and_autograd(form, samples, inputs, block, classes):
    vectors, labels = problem(samples, inputs, classes)
    net = Perceptron(inputs, 30, outputs=1 if classes == 2 else classes, seed=0)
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


@pytest.mark.parametrize("activation", [nn.ReLU(inplace=True), nn.Tanh(), nn.Sigmoid()], ids=str)
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_step_and_a_fit_descend_the_gradient_of_the_activation_in_place(activation, outputs):
    vectors, labels = problem(12, 9, max(outputs, 2))
    net = Perceptron(9, 7, outputs, seed=0)
    net[1] = activation
    stepped, twin = copy.deepcopy(net), copy.deepcopy(net)
    optimiser = torch.optim.SGD(twin.parameters(), 0.1)
    for index in orders(12, 1)[0]:
        err = torch.eye(max(outputs, 2))[labels[index], -outputs:] - twin(vectors[index])
        assert_close(stepped.step(vectors[index], int(labels[index])), err.detach())
        optimiser.zero_grad()
        (err.square().sum() / 2).backward()
        optimiser.step()
    net.fit(vectors, labels, max_epochs=1)
    assert_close(stepped.state_dict(), twin.state_dict())
    assert_close(net.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("place", "layer"),
    [(1, nn.GELU()), (3, nn.Identity()), (0, nn.Linear(9, 5)), (2, nn.Linear(7, 1, bias=False))],
)
def test_a_network_that_the_rules_do_not_fit_is_refused(place, layer):
    net = Perceptron(9, 7)
    net[place] = layer
    with pytest.raises(InputError, match="with autograd"):
        net.fit(*problem(12, 9))


def test_a_step_stays_on_the_device():
    assert Perceptron(30, 8).to("meta").step(torch.empty(30, device="meta"), 1).is_meta


def after(count):
    net = Perceptron(300, 10, seed=0)
    net.fit(*problem(40, 300), tolerance=0, max_epochs=count)
    return net


def test_a_callback_sees_the_network_of_its_epoch(form):
    net, seen = Perceptron(300, 10, seed=0), []
    net.fit(
        *problem(40, 300),
        tolerance=0,
        max_epochs=3,
        on_epoch=lambda *_: seen.append(copy.deepcopy(net.state_dict())),
    )
    assert_close(seen, [after(count).state_dict() for count in (1, 2, 3)])


def test_an_interrupted_fit_keeps_its_whole_epochs(form):
    def interrupt(task, done, total, **figures):
        if done == 2:
            raise KeyboardInterrupt

    net = Perceptron(300, 10, seed=0)
    with pytest.raises(KeyboardInterrupt):
        net.fit(*problem(40, 300), tolerance=0, progress=interrupt)
    assert_close(net.state_dict(), after(2).state_dict())


def test_test_accuracy_is_reported_and_changes_nothing(form):
    vectors, labels = problem(100, 300)
    vectors, reported, wanted = vectors / 2, [], []
    test = vectors[40:], labels[40:]
    net, twin = Perceptron(300, 10, seed=0), Perceptron(300, 10, seed=0)

    def score(*_):
        outputs = twin(test[0])[:, 0]
        wanted.append(
            torch.where(test[1] == 1, outputs >= 0.6, outputs <= 0.4).float().mean().item()
        )

    def note(*_, test_accuracy, mean_error):
        reported.append(test_accuracy)

    net.fit(vectors[:40], labels[:40], tolerance=0, max_epochs=12, progress=note, test=test)
    twin.fit(vectors[:40], labels[:40], tolerance=0, max_epochs=12, on_epoch=score)
    assert reported == pytest.approx(wanted, abs=0.02)
    assert reported[0] < reported[-1]
    assert_close(net.state_dict(), twin.state_dict(), rtol=0, atol=1e-4)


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
