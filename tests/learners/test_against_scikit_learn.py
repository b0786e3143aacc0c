import numpy as np
import pytest
import torch
from sklearn import (
    cluster,
    covariance,
    discriminant_analysis,
    linear_model,
    mixture,
    preprocessing,
    svm,
)
from torch.testing import assert_close

from hoglbp_torch import (
    LDA,
    RBFSVM,
    GaussianMixture,
    InputError,
    KMeans,
    LinearSVM,
    PairwiseSVM,
    Standardise,
)
from hoglbp_torch.learners.pairwise import vote
from hoglbp_torch.learners.products import dense, gram, weighted_sums
from tests.helpers import needs_cuda


def blobs(samples=240, inputs=12, classes=4, spread=1.5):
    """Overlapping classes of unequal sizes, away from the origin."""
    generator = torch.Generator().manual_seed(0)
    labels = (torch.linspace(0, 0.999, samples) ** 1.5 * classes).long()
    centres = torch.randn(classes, inputs, generator=generator) + 1
    return centres[labels] + spread * torch.randn(samples, inputs, generator=generator), labels


@pytest.mark.parametrize(("classes", "inputs", "C"), [(2, 12, 0.1), (4, 12, 10), (3, 500, 1)])
def test_linear_svm_reaches_the_same_objective(classes, inputs, C):
    x, y = blobs(inputs=inputs, classes=classes)
    ours = LinearSVM(inputs, 1 if classes == 2 else classes, C).fit(x, y)
    peer = svm.LinearSVC(C=C, tol=1e-8, max_iter=100_000).fit(x, y)
    signs = (2 * np.eye(classes)[y] - 1)[:, -len(ours.bias) :]

    def objective(w, b):
        slack = (1 - signs * (x.numpy() @ w.T + b)).clip(0)
        return ((w**2).sum() + (b**2).sum()) / 2 + C * (slack**2).sum()

    wanted = objective(peer.coef_, peer.intercept_)
    assert objective(ours.weight.numpy(), ours.bias.numpy()) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("C", [0.3, 10])
def test_rbf_svm_gives_the_same_margins(C):
    x, y = blobs()
    peer = svm.SVC(C=C, decision_function_shape="ovo").fit(x, y)
    margins = RBFSVM(12, 4, C).fit(x, y).margins(x + 0.3)
    np.testing.assert_allclose(margins, peer.decision_function(x + 0.3), atol=0.01)


def test_rbf_svm_names_the_linear_learner_for_a_large_set():
    with pytest.raises(InputError, match="linear learner, svm"):
        RBFSVM(2, 2).fit(torch.zeros(15_001, 2), torch.zeros(15_001))


def test_pairwise_svm_takes_the_steps_of_stochastic_gradient_descent():
    x, y = blobs(60, classes=2)
    x = x - x.mean(dim=0)
    ours = PairwiseSVM(12, 2, passes=1, length=float(x.square().sum(dim=1).mean().sqrt())).fit(x, y)
    order = torch.rand(1, 60, generator=torch.Generator().manual_seed(0)).argsort()[0]
    peer = linear_model.SGDClassifier(
        alpha=0.01, learning_rate="constant", eta0=0.005, shuffle=False
    )
    peer.partial_fit(x[order], 1 - y[order], classes=[0, 1])
    np.testing.assert_allclose(ours.weight, peer.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.bias, peer.intercept_, atol=1e-5)


def test_votes_come_first_and_margins_break_ties():
    circular, landslide = [0.1, -0.2, 3.0], [0.01, 0.01, 90.0]  # 0 v 1, 0 v 2, 1 v 2
    assert vote(torch.tensor([circular, landslide]), 3).argmax(dim=1).tolist() == [1, 0]


@pytest.mark.parametrize("inputs", [12, 400])
@pytest.mark.parametrize("shrinkage", [0.3, "auto"])
def test_lda_keeps_the_distances_of_the_discriminant(inputs, shrinkage):
    x, y = blobs(inputs=inputs)
    x = x * torch.linspace(0.3, 3, inputs)
    x[:, 1] = x[:, 0]
    means = torch.stack([x[y == k].mean(dim=0) for k in range(4)])
    estimate = covariance.ledoit_wolf_shrinkage((x - means[y]).double().numpy())
    share = estimate if shrinkage == "auto" else shrinkage
    peer = discriminant_analysis.LinearDiscriminantAnalysis("lsqr", share).fit(x.double(), y)
    lda = LDA(inputs, 4, shrinkage).fit(x, y)
    ours = -torch.cdist(lda(x), lda(means)).square().numpy() / 2 + np.log(peer.priors_)
    wanted = peer.decision_function(x.double())
    np.testing.assert_allclose(ours - ours[:, :1], wanted - wanted[:, :1], rtol=1e-3, atol=0.01)


def test_standardise():
    x = blobs()[0]
    x[:, 0] = 0.7
    wanted = preprocessing.StandardScaler().fit_transform(x)
    np.testing.assert_allclose(Standardise(12).fit(x)(x), wanted, atol=1e-5)


def test_k_means_is_as_tight():
    x = blobs(4000, 70, classes=60, spread=0.8)[0]
    ours = KMeans(70, 40).fit(x)
    assert torch.equal(ours(x), torch.cdist(x, ours.centres).argmin(dim=1))
    assert (x - ours.centres[ours(x)]).square().sum() < 1.02 * cluster.KMeans(
        40, random_state=0
    ).fit(x).inertia_


def test_k_means_with_more_clusters_than_distinct_vectors():
    x = torch.eye(3).repeat(2, 1)
    ours = KMeans(3, 10).fit(x)
    assert_close(ours.centres[ours(x)], x)


def test_mixture_reaches_the_same_density_and_never_loses_likelihood():
    x, steps = blobs(1500, 3, classes=3, spread=0.3)[0].double(), []
    ours = GaussianMixture(3, 3).fit(x, tolerance=1e-9, on_step=lambda _, mean: steps.append(mean))
    peer = mixture.GaussianMixture(3, tol=1e-9, random_state=0).fit(x)
    np.testing.assert_allclose(ours(x), peer.score_samples(x), atol=1e-3)
    assert np.diff(steps).min() > -1e-9


def test_one_flat_colour_is_not_singular():
    x = torch.full((100, 3), 42.0)
    assert GaussianMixture(3, 4).fit(x)(x[:1] + torch.tensor([[0.0], [5]])).isfinite().all()


def test_dense_is_a_matrix_product():
    x, w = blobs(50, 70)[0], blobs(40, 70)[0]
    assert_close(dense(x, w, w[:, 0]), x @ w.T + w[:, 0], rtol=1e-5, atol=1e-3)
    assert_close(weighted_sums(w[:, :50], x), w[:, :50] @ x, rtol=1e-5, atol=1e-3)
    x = blobs(600, 70)[0]
    assert_close(gram(x), x @ x.T, rtol=1e-5, atol=1e-3)


LEARNERS = {
    "svm": lambda x, y, device: LinearSVM(12, 4).to(device).fit(x, y),
    "rbf": lambda x, y, device: RBFSVM(12, 4).to(device).fit(x, y),
    "pairwise": lambda x, y, device: PairwiseSVM(12, 4).to(device).fit(x, y),
    "lda": lambda x, y, device: LDA(12, 4).to(device).fit(x, y),
    "k-means": lambda x, y, device: KMeans(12, 4).to(device).fit(x),
    "mixture": lambda x, y, device: GaussianMixture(12, 2).to(device).fit(x),
}


@pytest.mark.parametrize("name", sorted(set(LEARNERS) - {"rbf"}))  # its shapes depend on values
def test_a_fitted_learner_stays_on_its_device(name):
    x, y = blobs()
    assert LEARNERS[name](x, y, "cpu").to("meta")(x.to("meta")).device.type == "meta"


@needs_cuda
@pytest.mark.parametrize("fit", LEARNERS.values(), ids=LEARNERS)
def test_cuda_matches_the_cpu(fit):
    x, y = blobs(spread=0.3)
    on_gpu, on_cpu = fit(x, y, "cuda")(x.cuda()), fit(x, y, "cpu")(x)
    assert on_gpu.dtype != torch.float64  # which only a CPU's mixture uses
    assert_close(on_gpu.cpu().abs().double(), on_cpu.abs().double(), rtol=0.02, atol=0.02)
