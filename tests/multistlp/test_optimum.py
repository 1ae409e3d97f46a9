"""The fitted SVMs against their primal problems, written out in cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from samples import shifted_blobs
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from afield import MultiSourceTransferSVM
from afield.baselines import GroupTransferSVM, InverseCalibrationSVM, SelectiveTransferSVM
from afield.learners.multistlp import svms
from afield.learners.multistlp.svms import coupled_dual
from afield.numerics.dual import Dual, hinge_dual
from afield.numerics.smo import solve_smo

AS_GIVEN = {"preprocess": None, "tol": 1e-6, "kernel": "linear"}


def hinge(X, y, w, costs):
    return costs @ cp.pos(1 - cp.multiply(2 * y - 1, X @ w + cp.Variable()))


def misses(sample, X, w, b, tolerance):
    groups = sample.group[sample.domain < 0]
    means = np.array([X[sample.domain < 0][groups == name].mean(axis=0) for name in sample.totals.index])
    sizes = sample.totals.sum(axis=1).to_numpy()
    p = np.clip(sample.totals[1].to_numpy() / sizes, 1 / (2 * sizes + 2), 1 - 1 / (2 * sizes + 2))
    return cp.sum(cp.pos(cp.abs(means @ w + b - np.log(p / (1 - p))) - tolerance / (p * (1 - p))))


def primal(sample, X, weights, gamma, coupling="weighted", C_source=10, C_target=30, transfer=10, tolerance=0.03):
    w, b, M = cp.Variable(X.shape[1]), cp.Variable(), len(gamma)
    objective = cp.sum_squares(w) / 2 + C_target * misses(sample, X, w, b, tolerance)
    for source, share in enumerate(gamma):
        own, rows = cp.Variable(X.shape[1]), sample.domain == source
        tie = M * share * cp.sum_squares(w - own) if coupling == "weighted" else cp.sum_squares(w - share * own)
        loss = hinge(X[rows], sample.y[rows], own, C_source * weights[rows])
        objective += (cp.sum_squares(own) + transfer * tie + loss) / (2 * M)
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    return w.value, b.value


def plane(model, features):
    """The direction of a model's log odds, which calibration leaves alone."""
    odds = model.decision_function(np.vstack([np.zeros(features), np.eye(features)]))
    return unit(odds[1:] - odds[0])


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("solver", ["smo", "descent"])
@pytest.mark.parametrize("coupling", ["weighted", "literal"])
@pytest.mark.parametrize("sources", [1, 2, 3, 4])
def test_the_model_is_the_primal_optimum(solver, coupling, sources):
    rng = np.random.default_rng(sources)
    sample = shifted_blobs(sources=sources, rows=25, target_rows=70, features=5, seed=sources)
    gamma, weights = rng.dirichlet(np.ones(sources)), rng.uniform(0.5, 2, len(sample.y))
    costs = dict(zip(("C_source", "C_target", "transfer"), rng.uniform(0.5, 10, 3), strict=True), coupling=coupling)
    model = MultiSourceTransferSVM(
        source_weighting=gamma, mean_matching=None, intercept="solver", solver=solver, **costs, **AS_GIVEN
    ).fit(sample.X, sample.y, **sample.with_totals, sample_weight=weights)

    w, b = primal(sample, sample.X, weights, gamma, **costs)
    np.testing.assert_allclose(model.coef_[0], w, atol=1e-3)
    np.testing.assert_allclose(model.intercept_, b, atol=2e-3)


def test_the_kernel_model_is_the_primal_optimum_in_the_kernels_space():
    sample = shifted_blobs(rows=20, target_rows=50, features=3)
    values, vectors = np.linalg.eigh(np.exp(-cdist(sample.X, sample.X, "sqeuclidean") / 5))
    features = vectors * np.sqrt(values.clip(0))
    w, b = primal(sample, features, np.ones(len(sample.y)), [0.6, 0.4])

    options = AS_GIVEN | {"kernel": "rbf", "width": 5, "exact_kernel": True}
    model = MultiSourceTransferSVM(source_weighting=[0.6, 0.4], mean_matching=None, intercept="solver", **options)
    model.fit(sample.X, sample.y, **sample.with_totals)
    np.testing.assert_allclose(model.decision_function(sample.X) / model.slope_, features @ w + b, atol=2e-3)


@pytest.mark.parametrize("solver", ["smo", "descent"])
def test_the_worked_case(solver):
    spread = np.linspace(-1, 1, 10)
    model = MultiSourceTransferSVM(
        source_weighting=(0.75, 0.25), mean_matching=None, intercept="solver", solver=solver, **AS_GIVEN
    ).fit(
        np.concatenate([[1, -1, 2, -2], 1 + spread, -1 + spread])[:, None],
        [1, -1, 1, -1] + [0] * 20,
        sample_domain=[0, 0, 1, 1] + [-1] * 20,
        sample_group=[None] * 4 + ["a"] * 10 + ["b"] * 10,
        totals={"a": {1: 8, -1: 2}, "b": {1: 3, -1: 7}},
    )
    np.testing.assert_allclose([model.coef_[0, 0], model.intercept_[0]], [0.951618, 0.247177], atol=5e-6)


def test_the_worked_cases_dual():
    x, p = np.array([1.0, -1, 2, -2, 1, -1]), np.array([0.8, 0.3])
    source = hinge_dual(np.array([1.0, -1]), np.full(2, 10 / 4))
    groups = Dual(np.log(p / (1 - p)), np.full(2, -30), np.full(2, 30), 0.03 / (p * (1 - p)))
    dual = coupled_dual([source, source], groups, 10 * 2 * np.array([0.75, 0.25]), np.ones(2), 2)
    c = solve_smo(np.outer(x, x), dual, 1e-9).coefficients

    np.testing.assert_allclose(c, [0.431434, -0.431434, 0, 0, 0.492628, -0.492628], atol=1e-6)
    Q = dual.coupling[np.ix_(dual.blocks, dual.blocks)] * np.outer(x, x)
    assert c @ Q @ c / 2 - dual.targets @ c + dual.tubes @ abs(c) == pytest.approx(-0.900228, abs=1e-6)


def test_inverse_calibration_is_regression_on_the_groups_means():
    sample = shifted_blobs()
    w, b = cp.Variable(8), cp.Variable()
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 3 * misses(sample, sample.X, w, b, 0.03))).solve(cp.CLARABEL)
    model = InverseCalibrationSVM(C=3, **AS_GIVEN).fit(sample.X, sample.y, **sample.with_totals)
    np.testing.assert_allclose(plane(model, 8), unit(w.value), atol=1e-3)


def test_group_transfer_is_the_primal_optimum_with_the_sources_pooled():
    sample = shifted_blobs(rows=30)
    model = GroupTransferSVM(**AS_GIVEN).fit(sample.X, sample.y, **sample.with_totals)
    sample.domain = np.minimum(sample.domain, 0)
    np.testing.assert_allclose(plane(model, 8), unit(primal(sample, sample.X, np.ones(260), [1])[0]), atol=1e-3)


def test_selective_transfer_keeps_the_margins_of_the_targets_own_svm():
    sample = shifted_blobs(rows=30, target_rows=40, features=4)
    known = np.arange(100) >= 75
    X, signs = sample.X[known], 2 * sample.y[known] - 1
    w0, b0 = cp.Variable(4), cp.Variable()
    first = cp.sum_squares(w0) / 2 + 5 * cp.sum(cp.pos(1 - cp.multiply(signs, X @ w0 + b0)))
    cp.Problem(cp.Minimize(first)).solve(cp.CLARABEL)
    w, own = cp.Variable(4), cp.Variable(4)
    lost = cp.sum(cp.pos(cp.multiply(signs, X @ w0.value + b0.value - X @ w - cp.Variable())))
    norms = cp.sum_squares(w) + cp.sum_squares(own) + 10 * cp.sum_squares(w - own)
    cp.Problem(cp.Minimize(norms / 2 + 5 * lost + hinge(*sample.source, own, np.full(60, 2)))).solve(cp.CLARABEL)

    model = SelectiveTransferSVM(C=2, mean_matching=None, **AS_GIVEN | {"tol": 1e-4})
    model.fit(sample.X, sample.y, sample.domain, target_labels=np.where(known, sample.y, np.nan))
    np.testing.assert_allclose(plane(model, 4), unit(w.value), atol=1e-3)


def test_adapted_costs_balance_the_classes_and_discount_the_groups_by_the_sources_margin_errors(monkeypatch):
    monkeypatch.setattr(svms, "ROUGH_TOL", 1e-6)
    sample = shifted_blobs(sources=1, rows=90, target_rows=70, features=2)
    sample.y[:40] = 0
    X, y = sample.source
    weights = len(y) / (2 * np.bincount(y))[sample.y]
    costs = 10 / 2 * weights[: len(y)]
    own = SVC(kernel="linear", C=1, tol=1e-8).fit(X, y, costs)
    predictability = 1 - np.abs(own.dual_coef_).sum() / costs.sum()
    w, _ = primal(sample, sample.X, weights, [1], C_target=30 * predictability**2)

    model = MultiSourceTransferSVM(costs="adapted", mean_matching=None, **AS_GIVEN)
    model.fit(sample.X, sample.y, **sample.with_totals)
    np.testing.assert_allclose(model.coef_[0], w, atol=1e-3)
