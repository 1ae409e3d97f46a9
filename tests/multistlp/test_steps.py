import cvxpy as cp
import numpy as np
import pytest
from samples import shifted_blobs
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from sklearn.neighbors import kneighbors_graph
from sklearn.svm import SVC

from afield import MultiSourceTransferSVM
from afield.learners.multistlp import representatives as aesvm
from afield.learners.multistlp import svms
from afield.learners.multistlp import weights as weighting
from afield.learners.multistlp.calibration import group_targets
from afield.learners.multistlp.spaces import FeatureSpace, MatrixSpace, averaging_matrix
from afield.totals.groups import Groups

EVEN = np.array([0.5, 0.5])


def groups_of_ten(second, variance):
    second = np.array(second, dtype=float)
    counts, index = np.column_stack([10 - second, second]), np.repeat(np.arange(len(second)), 10)
    return Groups(tuple(range(len(second))), index, counts, np.ones(counts.shape) * np.array(variance)[:, None])


def test_exact_shares_become_log_odds_and_a_pure_group_stays_finite():
    targets = group_targets(groups_of_ten([8, 0], [0, 0]), EVEN, 0.03)
    np.testing.assert_allclose(targets.scores[:, 1], [np.log(4), -np.log(21)])
    np.testing.assert_allclose(targets.tubes[:, 1], [0.03 / 0.16, 0.03 * 22**2 / 21])
    np.testing.assert_array_equal(targets.cost_factors, 1)


def test_noise_widens_the_tolerance_and_a_negative_count_is_not_taken_for_zero():
    targets = group_targets(groups_of_ten([7, 7, 7, -1, 0] + [4, 5, 6] * 5, [0, 2, 1e4] + [2] * 17), EVEN, 0.03)
    shares = expit(targets.scores[:, 1])
    tolerances = targets.tubes[:, 1] * shares * (1 - shares)
    assert tolerances[0] < tolerances[1] < 1 < tolerances[2]
    assert 1 == targets.cost_factors[0, 1] > targets.cost_factors[1, 1] > 1e-3 > targets.cost_factors[2, 1]
    assert logit(1 / 22) < targets.scores[3, 1] < targets.scores[4, 1]


def test_representatives_keep_the_hull_the_mean_and_the_total_weight(monkeypatch):
    monkeypatch.setattr(aesvm, "PART_ROWS", 400)
    monkeypatch.setattr(aesvm, "SUBSET_ROWS", 200)
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, 2)), rng.uniform(1, 2, 600)
    merged = aesvm.representatives(X, weights, None)
    assert np.count_nonzero(merged) < 60
    assert merged.sum() == pytest.approx(weights.sum())
    np.testing.assert_allclose(merged @ X / merged.sum(), weights @ X / weights.sum(), atol=0.01)
    sides = ConvexHull(X[merged > 0]).equations
    assert (X @ sides[:, :2].T + sides[:, 2]).max() < 1.5 * np.sqrt(aesvm.HULL_ERROR)


def test_rows_that_all_stand_apart_are_all_representatives():
    np.testing.assert_array_equal(aesvm.representatives(np.eye(30), np.ones(30), 2.0), 1)


@pytest.mark.parametrize(
    ("kind", "width", "ridge"), [(MatrixSpace, 3.0, 10), (MatrixSpace, 0.5, 0), (FeatureSpace, None, 10)]
)
def test_mean_matching_is_the_optimum_of_its_programme(kind, width, ridge, monkeypatch):
    monkeypatch.setattr(weighting, "MATCHING_TOL", 1e-6)
    rng = np.random.default_rng(0)
    X, target, beta = rng.normal(size=(40, 3)), rng.normal(size=(30, 3)) + 1, rng.uniform(0.5, 2, 40)

    def kernel(A, B):
        return A @ B.T if width is None else np.exp(-cdist(A, B, "sqeuclidean") / width)

    K, n, s = kernel(X, X), beta.sum(), cp.Variable(40)
    mu = ridge * (beta @ K.diagonal() / n - beta @ K @ beta / n**2)
    objective = cp.quad_form(s, cp.psd_wrap(K + np.diag(mu / beta))) / 2 - n * kernel(X, target).mean(axis=1) @ s
    cp.Problem(cp.Minimize(objective), [s >= 0, s <= 10 * beta, cp.sum(s) == n]).solve(cp.CLARABEL)

    space = kind([target, X], target, averaging_matrix(1 * (np.arange(30) >= 10)), width)
    change = weighting.match_means(space, 1, beta, np.array([1 / 3, 2 / 3]), ridge)
    np.testing.assert_allclose(beta + change.coefficients, s.value, atol=2e-3)


@pytest.mark.parametrize("rule", ["agreement", "eq11", "smooth"])
def test_source_weights_follow_their_formulas(rule, monkeypatch):
    monkeypatch.setattr(svms, "ROUGH_TOL", 1e-6)
    sample = shifted_blobs(sources=3, rows=30, target_rows=100, shift=0.5)
    own = [
        SVC(kernel="linear", C=5, tol=1e-7).fit(*(v[sample.domain == i] for v in (sample.X, sample.y)))
        for i in range(3)
    ]
    H = np.column_stack([svm.decision_function(sample.target) for svm in own])
    H = H if rule == "eq11" else H / H.std(axis=0)
    if rule == "agreement":
        cosines = np.corrcoef(sample.totals[1], H.reshape(10, 10, 3).mean(axis=1).T)[0, 1:]
        expected = np.exp(np.sqrt(7) * np.arctanh(cosines))
    else:
        W = kneighbors_graph(sample.target, 5).toarray()
        W, mix = np.maximum(W, W.T), cp.Variable(3, nonneg=True)
        roughness = cp.quad_form(mix, cp.psd_wrap(H.T @ (np.diag(W.sum(axis=1)) - W) @ H))
        cp.Problem(cp.Minimize(roughness), [cp.sum(mix) == 1]).solve(cp.CLARABEL)
        expected = mix.value

    model = MultiSourceTransferSVM(source_weighting=rule, kernel="linear", preprocess=None, mean_matching=None)
    model.fit(sample.X, sample.y, **sample.with_totals)
    np.testing.assert_allclose(model.source_weights_, expected / expected.sum(), atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_intercept_meets_the_overall_shares(classes):
    sample = shifted_blobs(classes=classes, target_rows=300)
    kept = (sample.domain >= 0) | (sample.y == 0) | (np.arange(500) % 3 == 0)
    X, y, domain = sample.X[kept], sample.y[kept], sample.domain[kept]
    counts = np.bincount(y[domain < 0])
    known = {"sample_domain": domain, "sample_group": np.zeros(len(y)), "totals": {0: dict(enumerate(counts))}}

    by_mean = MultiSourceTransferSVM().fit(X, y, **known)
    np.testing.assert_allclose(by_mean.predict_proba(X[domain < 0]).sum(axis=0), counts, atol=1)
    odds = MultiSourceTransferSVM(intercept="quantile").fit(X, y, **known).decision_function(X[domain < 0])
    np.testing.assert_array_equal((odds > 0).sum(axis=0), counts if classes > 2 else counts[1])
