"""Logistic regression on more rows than a sample holds."""

import numpy as np
import pytest
from scipy.linalg import helmert
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from afield.learners.scaling import fit_scaling
from afield.learners.source import logistic
from afield.numerics.matrices import softmax
from afield.problem.building import build_problem
from afield.problem.rows import ArrayRows


def gaussians(rows, features, classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=rows)
    centres = rng.normal(size=(classes, features)) * 2.5 / features**0.5
    return centres[labels] + rng.normal(size=(rows, features)), labels


@pytest.mark.parametrize(("classes", "centre"), [(2, 0), (5, 1), (5, 1e6)])
def test_a_few_passes_reach_scikit_learns_optimum(classes, centre, monkeypatch):
    X, labels = gaussians(40_000, 12, classes)
    X = 3 * X + centre
    scaling = fit_scaling(X)
    passes = []
    total = ArrayRows.total
    monkeypatch.setattr(ArrayRows, "total", lambda *arguments: passes.append(1) or total(*arguments))
    ours = logistic.refit_on_all_rows(build_problem(X, labels), scaling, 10, np.zeros((13, classes)), 1000)
    scaled = scaling.apply(X)
    # Of two classes, scikit-learn has one vector of weights where afield has two.
    theirs = LogisticRegression(C=20 if classes == 2 else 10, solver="newton-cholesky").fit(scaled, labels)
    gap = log_loss(labels, logistic.as_predictor(ours).proba(scaled)) - log_loss(labels, theirs.predict_proba(scaled))
    by_chance = 13 * (classes - 1) / 2
    assert abs(gap) * len(X) < by_chance / 2
    assert len(passes) <= 4


def test_the_sampled_hessian_is_near_the_true_one():
    X, _ = gaussians(20_000, 3, 4)
    rng = np.random.default_rng(1)
    proba = softmax(X @ rng.normal(size=(3, 4)))
    weights = rng.uniform(1, 3, len(X))
    rows = np.column_stack([X, np.ones(len(X))])
    among = proba[:, :, None] * (np.eye(4) - proba[:, None, :])
    hessian = np.einsum("n,ni,nj,nab->iajb", weights, rows, rows, among, optimize=True)
    step = rng.normal(size=(4, 4))
    step -= step.mean(axis=1, keepdims=True)
    precondition, freedom = logistic._inverse_hessian(X, proba, weights, 1.0)
    assert np.linalg.norm(
        precondition(np.tensordot(hessian, step) @ helmert(4).T) @ helmert(4) - step
    ) < 0.1 * np.linalg.norm(step)
    assert freedom == pytest.approx(4 * 3, rel=0.05)


def test_single_precision_stops_at_its_rounding(monkeypatch):
    X, labels = gaussians(200, 400, 5)
    calls = []
    loss = logistic._loss
    monkeypatch.setattr(logistic, "_loss", lambda *arguments: calls.append(1) or loss(*arguments))
    parameters = logistic.fit_logistic(X.astype(np.float32) / 20, labels, np.ones(200), 5, 1000, tol=1e-12)
    expected = LogisticRegression(C=1000, tol=1e-8, max_iter=1000).fit(X / 20, labels).predict_proba(X / 20)
    np.testing.assert_allclose(logistic.as_predictor(parameters).proba(X / 20), expected, atol=1e-3)
    assert len(calls) < 100
