import pytest
import torch
from sklearn import linear_model
from torch.testing import assert_close

from hoglbp_torch import Ridge
from hoglbp_torch.learners import ridge
from hoglbp_torch.learners.validation import class_weights, ordered_folds


def blobs(count, classes=4, inputs=20, spread=1.0, seed=0):
    centres = torch.randn(classes, inputs, generator=torch.Generator().manual_seed(99))
    labels = torch.arange(count) % classes
    noise = torch.randn(count, inputs, generator=torch.Generator().manual_seed(seed))
    return centres[labels] + spread * noise, labels


@pytest.mark.parametrize("in_memory", [6000, 100])
def test_it_points_as_scikit_learn_does(monkeypatch, in_memory):
    monkeypatch.setattr(ridge, "MOST_IN_MEMORY", in_memory)
    monkeypatch.setattr(ridge, "_BATCH", 64)
    vectors, labels = blobs(400)
    ours = Ridge(20, 4, penalty=5.0).fit(vectors, labels).weight
    alpha = 5 * vectors.var(dim=0, correction=0).sum().item()
    peer = linear_model.RidgeClassifier(alpha).fit(vectors.numpy(), labels.numpy())
    theirs = torch.tensor(peer.coef_).float()
    assert_close(ours / ours.norm(), theirs / theirs.norm(), rtol=0, atol=2e-3)


def test_held_out_outputs_are_those_of_training_without_the_fold():
    vectors, labels = blobs(40)
    products, targets = vectors @ vectors.T / 20, ridge.targets_of(labels, 4)
    folds = ordered_folds(labels, 5)
    held_out = ridge.solve_dual(
        products,
        targets,
        torch.full([40], 0.3),
        [(folds == k).nonzero()[:, 0] for k in folds.unique()],
    )[1]
    rest = folds != 2
    kernel = products + 1
    weights = torch.linalg.solve(kernel[rest][:, rest] + 0.3 * torch.eye(32), targets[rest])
    assert_close(held_out[~rest], kernel[~rest][:, rest] @ weights, rtol=0, atol=1e-4)


def test_scores_are_as_sure_as_they_are_right():
    learner = Ridge(20, 4).fit(*blobs(800, spread=3))
    vectors, labels = blobs(4000, spread=3, seed=1)
    scores = learner.scores(vectors)
    accuracy = (scores.argmax(dim=1) == labels).float().mean().item()
    assert 0.5 < accuracy < 0.9
    assert (scores.amax(dim=1) / scores.sum(dim=1)).mean().item() == pytest.approx(
        accuracy, abs=0.05
    )


def test_only_uneven_classes_get_weights():
    assert class_weights(torch.tensor([0] * 10 + [1] * 12)) is None
    assert class_weights(torch.tensor([0, 0, 0, 1])).tolist() == pytest.approx([2 / 3] * 3 + [2])
