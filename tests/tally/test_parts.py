"""Each piece of tally against a plain answer."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import check_grad
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from afield.learners.tally.forms import Regression
from afield.learners.tally.group_means import GroupMeansLoss
from afield.learners.tally.neighbours import Neighbours
from afield.learners.tally.ridges import ROW_FOLDS, DualRidge, PrimalRidge, WideRidge
from afield.learners.tally.space import Space, exact_gram
from afield.learners.tally.subsets import sample_grouped_rows
from afield.learners.tally.twins import find_twins
from afield.problem.groups import Groups


def rows_with_twins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6)).astype(np.float32)
    X[[5, 9]] = X[2]
    targets = rng.normal(size=(40, 3)).astype(np.float32)
    return X, targets - targets.mean(axis=1, keepdims=True)


def refit(X, targets, taught):
    return Ridge(alpha=0.5, fit_intercept=False).fit(X[taught], targets[taught]).predict(X)


@pytest.mark.parametrize("form", [DualRidge, PrimalRidge])
def test_each_row_is_scored_as_by_a_refit_without_it_and_its_twins(form):
    X, targets = rows_with_twins()
    active, ridge = np.arange(30), form(X, 0.5, find_twins(X))
    expected = [refit(X, targets, active[(X[active] != X[row]).any(axis=1)])[row] for row in range(40)]
    np.testing.assert_allclose(ridge.smoother(active)(targets[active]), expected, atol=1e-4)
    np.testing.assert_allclose(X @ ridge.weights(targets), refit(X, targets, np.arange(40)), atol=1e-4)


def test_the_wide_form_settles_on_a_refit_without_each_fold():
    X, targets = rows_with_twins()
    active, twins = np.arange(30), find_twins(X)
    ridge, fold = WideRidge(sparse.csr_array(X), 0.5, twins), twins % ROW_FOLDS
    smooth = ridge.smoother(active)
    smooth(-targets[active])
    scores = [smooth(targets[active]) for _ in range(6)][-1]
    expected = [refit(X, targets, active[fold[active] != fold[row]])[row] for row in range(40)]
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    np.testing.assert_allclose(X @ ridge.weights(targets), refit(X, targets, np.arange(40)), atol=1e-3)


@pytest.mark.parametrize("space", ["linear", "curved", "exact"])
def test_source_then_target_equals_one_weighted_kernel_ridge(space):
    rng = np.random.default_rng(1)
    source, target, new = (rng.normal(size=(rows, 4)).astype(np.float32) / 2 for rows in (50, 30, 10))
    one_hot, soft = np.eye(3, dtype=np.float32)[rng.integers(3, size=50)], rng.dirichlet(np.ones(3), 30)
    chosen = {"linear": Space(), "curved": Space.curved(source, rng), "exact": None}[space]
    data = Regression(source, one_hot, np.full(50, 0.2), target, np.arange(30), None, 0.1, chosen)

    rows = np.vstack([source, target, new])
    gram = exact_gram(rows) if chosen is None else chosen.features(rows) @ chosen.features(rows).T
    weights = np.repeat([0.2, 1], [50, 30])
    plain = KernelRidge(alpha=0.1, kernel="precomputed").fit(
        gram[:80, :80], np.vstack([one_hot, soft]) - 1 / 3, weights
    )
    np.testing.assert_allclose(data.with_source().predictor(soft).scores(new), plain.predict(gram[80:, :80]), atol=5e-3)


def test_random_features_approach_the_exact_kernel():
    X = np.random.default_rng(2).normal(size=(60, 16)).astype(np.float32) / 4
    features = Space.curved(X, np.random.default_rng(0)).features(X)
    assert np.abs(features @ features.T - exact_gram(X)).mean() < 0.03


@pytest.mark.parametrize("variance", [0.0, 2.0])
def test_the_group_means_gradient_matches_finite_differences(variance):
    rng = np.random.default_rng(3)
    counts = rng.multinomial(8, [0.5, 0.3, 0.2], 5) - (variance > 0) * np.array([-1.0, 0, 1])
    groups = Groups((), np.arange(40) % 5, counts, np.full((5, 3), variance))
    loss = GroupMeansLoss(rng.normal(size=(40, 4)), rng.normal(size=(40, 3)), groups, np.array([0.5, 0.3, 0.2]), 1.5)
    assert check_grad(lambda at: loss(at)[0], lambda at: loss(at)[1], rng.normal(size=16) / 4) < 1e-4


def test_no_label_returns_to_its_row_or_its_twins_through_the_neighbours():
    X, _ = rows_with_twins()
    neighbours, labels = Neighbours(X, find_twins(X)), np.random.default_rng(4).dirichlet(np.ones(3), 40)
    changed = labels.copy()
    changed[5] = [1, 0, 0]
    moves = np.abs(np.subtract(*(neighbours.mean_labels(each, np.arange(40)) for each in (changed, labels)))).max(
        axis=1
    )
    assert moves[[2, 5, 9]].max() < 1e-4 < 0.01 < moves.max()


def test_a_sample_cuts_huge_groups_short_and_says_their_counts_are_uncertain():
    index = np.append(np.arange(30_000) % 3, [-1] * 50)
    counts = np.array([[8000.0, 2000], [5000, 5000], [10_000, 0]])
    rows, sampled, kept = sample_grouped_rows(Groups((), index, counts, 0 * counts), 3000, np.random.default_rng(0))
    assert np.bincount(index[rows]).tolist() == [1000] * 3
    np.testing.assert_array_equal(kept[sampled.index], index[rows])
    np.testing.assert_allclose(sampled.counts, counts / 10)
    np.testing.assert_allclose(sampled.variance[:, 0], [144, 225, 0])
