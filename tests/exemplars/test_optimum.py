"""The solvers against independent answers."""

import numpy as np
import pytest
from samples import shifted_blobs
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from afield import AfieldWarning, LowRankExemplarClassifier
from afield.learners.exemplars import solver
from afield.learners.exemplars.losses import LogisticLoss, Penalty, SquaredLoss, span_of

PAPER = {"C1": 10.0, "C2": 1.0, "lambda1": 3.0, "lambda2": 10.0, "top_k": 3, "preprocess": None, "n_jobs": 1}


def source(features=4, rows=18, classes=3):
    X, y = shifted_blobs(classes, features, sources=1, rows=rows).source
    return X / np.sqrt(features), y


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_])


def equation_6(W, positives, negatives, loss, C1=10, C2=1, lambda1=3, lambda2=10):
    """Written as in the paper, with F from a full SVD."""
    G, own, others = positives @ W.T, np.sum(W * positives, axis=1), negatives @ W.T
    if loss == "logistic":
        G, fit = expit(G), C1 * np.logaddexp(0, -own).sum() + C2 * np.logaddexp(0, others).sum()
    else:
        fit = C1 * np.sum((own - 1) ** 2) + C2 * np.sum((others + 1) ** 2)
    U, s, Vt = np.linalg.svd(G)
    shrunk = np.maximum(s - lambda1 / (2 * lambda2), 0)
    return np.sum(W**2) + fit + lambda1 * shrunk.sum() + lambda2 * np.sum((U * shrunk @ Vt - G) ** 2)


@pytest.mark.parametrize(("name", "kind"), [("logistic", LogisticLoss), ("squared", SquaredLoss)])
def test_value_and_gradient_match_the_equation_and_its_finite_differences(name, kind):
    X, y = source()
    loss = kind(span_of(X, 1.0, np.float64), np.flatnonzero(y == 0), np.full(6, 10.0), 1.0 * (y != 0))
    W = np.random.default_rng(0).normal(size=(6, 5))
    point = loss.at(W, Penalty(solver.LowRank(3, 10).eliminated, 20))

    def literal(flat):
        return equation_6(flat.reshape(W.shape), with_ones(X[y == 0]), with_ones(X[y != 0]), name)

    assert point.value == pytest.approx(literal(W))
    np.testing.assert_allclose(point.gradient.ravel(), approx_fprime(W.ravel(), literal, 1e-7), atol=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("features", [3, 8])
def test_optimum_matches_a_plain_scipy_solve(loss, features):
    X, y = source(features, rows=8, classes=2)
    model = LowRankExemplarClassifier(**PAPER, loss=loss).fit(X, y)
    total = 0
    for label in (0, 1):
        P, N = with_ones(X[y == label]), with_ones(X[y != label])
        best = minimize(lambda w, P=P, N=N: equation_6(w.reshape(P.shape), P, N, loss), np.zeros(P.size))
        np.testing.assert_allclose(weights_of(model)[y == label].ravel(), best.x, atol=1e-3)
        total += best.fun
    assert model.objective_ == pytest.approx(total, rel=1e-7)


@pytest.mark.parametrize("features", [4, 40])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_plain_exemplars_are_scikit_learn_fits_with_sample_weights(features, loss):
    X, y = source(features)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = LowRankExemplarClassifier(**PAPER | {"lambda1": 0}, loss=loss).fit(X, y, sample_weight=weights)
    logistic = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10)
    other = logistic if loss == "logistic" else Ridge(fit_intercept=False)
    for row, found in enumerate(weights_of(model)):
        used = (y != y[row]) | (np.arange(len(y)) == row)
        is_own = y[used] == y[row]
        other.fit(with_ones(X[used]), np.where(is_own, 1, -1), np.where(is_own, 10, 1) * weights[used])
        np.testing.assert_allclose(found, other.coef_.ravel(), atol=1e-4)


def test_no_intercept_is_the_same_as_a_constant_column():
    X, y = source()
    without = LowRankExemplarClassifier(**PAPER, intercept=False).fit(with_ones(X), y)
    assert not without.intercept_.any()
    np.testing.assert_allclose(without.coef_, weights_of(LowRankExemplarClassifier(**PAPER).fit(X, y)), atol=1e-4)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_alternation_descends_to_the_same_optimum(loss):
    X, y = source()
    best = LowRankExemplarClassifier(**PAPER, loss=loss).fit(X, y).objective_
    alternating = LowRankExemplarClassifier(**PAPER, loss=loss, solver="alternating", tol=1e-7)
    values = [alternating.set_params(max_rounds=rounds).fit(X, y).objective_ for rounds in (1, 3, 200)]
    assert values[0] > values[1] > values[2] == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(("features", "rows"), [(150, 420), (360, 330)])
def test_single_precision_stops_within_half_a_percent_of_the_optimum(features, rows):
    X, y = source(features, rows)
    model = LowRankExemplarClassifier(**PAPER).fit(X, y)
    assert model.coef_.dtype == np.float32
    W, X1 = weights_of(model).astype(float), with_ones(X)
    reached = sum(equation_6(W[y == c], X1[y == c], X1[y != c], "logistic") for c in range(3))
    assert reached == pytest.approx(LowRankExemplarClassifier(**PAPER, tol=1e-9).fit(X, y).objective_, rel=0.005)
    assert model.n_evaluations_ <= 6


def test_sparse_and_repeated_rows_reach_the_optimum():
    X = sparse.random_array((30, 400), density=0.03, rng=0, format="csr")[np.r_[:30, :6]]
    y = np.arange(36) % 2
    model = LowRankExemplarClassifier(**PAPER).fit(X, y)
    assert sparse.issparse(model.predictor_.parts[0].banks[0].rows)
    # The same rows in a rotated basis are dense and narrow, and so take the solver's other path.
    basis = np.linalg.svd(X.toarray(), full_matrices=False)[2][:30]
    rotated = LowRankExemplarClassifier(**PAPER).fit(X @ basis.T, y)
    np.testing.assert_allclose(model.coef_, rotated.coef_ @ basis, atol=1e-4)
    np.testing.assert_allclose(model.intercept_, rotated.intercept_, atol=1e-4)


def test_the_penalty_lowers_the_nuclear_norm():
    X, y = source()
    plain, low_rank = (LowRankExemplarClassifier(**PAPER | {"lambda1": value}).fit(X, y) for value in (0, 3))
    for before, after in zip(plain.latent_domains_, low_rank.latent_domains_, strict=True):
        assert np.linalg.norm(after.likelihoods, "nuc") < 0.98 * np.linalg.norm(before.likelihoods, "nuc")


@pytest.mark.parametrize("kind", [LogisticLoss, SquaredLoss])
def test_left_out_scores_are_near_those_of_a_refit(kind):
    X, y = source(60, rows=60)
    span, exemplars, negative = span_of(X, 0.3, np.float64), np.flatnonzero(y == 0), np.flatnonzero(y != 0)[:1]

    def fitted(costs):
        loss = kind(span, exemplars, np.full(20, 30.0), costs)
        return loss, solver.solve_plain(loss, 1e-10).argument

    costs = 3.0 * (y != 0)
    loss, weights = fitted(costs)
    truth = fitted(costs * (np.arange(60) != negative))[1] @ span.rows[negative].T
    error = np.abs(loss.left_out_scores(weights, negative) - truth).mean()
    assert error < 0.5 * np.abs(weights @ span.rows[negative].T - truth).mean()


def test_collapse_is_reported():
    X, y = source(40)
    with pytest.warns(AfieldWarning, match="collapsed"):
        LowRankExemplarClassifier(C1=1, C2=0.1, lambda1=100, lambda2=1000, preprocess=None).fit(X, y)


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(solver, "MOST_LBFGS_STEPS", 1)
    with pytest.warns(AfieldWarning, match="did not converge"):
        LowRankExemplarClassifier(**PAPER).fit(*source())
