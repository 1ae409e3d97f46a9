import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from afield.numerics.ridge import ROW_FOLDS, DualRidge, PrimalRidge, WideRidge, find_copies


def rows_with_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6)).astype(np.float32)
    X[[5, 9]] = X[2]
    targets = rng.normal(size=(40, 3)).astype(np.float32)
    return X, targets - targets.mean(axis=1, keepdims=True)


def refit(X, targets, taught):
    return Ridge(alpha=0.5, fit_intercept=False).fit(X[taught], targets[taught]).predict(X)


@pytest.mark.parametrize("form", [DualRidge, PrimalRidge])
def test_each_row_is_scored_as_by_a_refit_without_it_and_its_copies(form):
    X, targets = rows_with_copies()
    active, ridge = np.arange(30), form(X, 0.5, find_copies(X))
    expected = [refit(X, targets, active[(X[active] != X[row]).any(axis=1)])[row] for row in range(40)]
    np.testing.assert_allclose(ridge.smoother(active)(targets[active]), expected, atol=1e-4)
    np.testing.assert_allclose(X @ ridge.weights(targets), refit(X, targets, np.arange(40)), atol=1e-4)


def test_the_wide_form_settles_on_a_refit_without_each_fold():
    X, targets = rows_with_copies()
    active, copies = np.arange(30), find_copies(X)
    ridge, fold = WideRidge(sparse.csr_array(X), 0.5, copies), copies % ROW_FOLDS
    smooth = ridge.smoother(active)
    smooth(-targets[active])
    scores = [smooth(targets[active]) for _ in range(6)][-1]
    expected = [refit(X, targets, active[fold[active] != fold[row]])[row] for row in range(40)]
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    np.testing.assert_allclose(X @ ridge.weights(targets), refit(X, targets, np.arange(40)), atol=1e-3)
