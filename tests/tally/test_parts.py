"""Each piece of tally against a plain answer."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from afield.learners import constants
from afield.learners.calibration import stack
from afield.learners.features import Space, exact_features
from afield.learners.tally import regression
from afield.learners.tally.effects import auc_within_groups, effect_variance
from afield.learners.tally.labels import Evidence, LabelStep, likeliest_shares
from afield.learners.tally.rounds import Neighbours
from afield.learners.tally.sample import chance_share, sample_groups
from afield.numerics.matrices import group_sums
from afield.numerics.ridge import find_copies
from afield.totals.groups import Groups


def grouped(index, labels, classes=2):
    counts = group_sums(np.eye(classes)[labels.astype(int)], index, index.max() + 1)
    return Groups((), index, counts, 0 * counts)


def as_logits(log_odds):
    return np.column_stack([-log_odds, log_odds]) / 2


def test_random_features_approach_the_exact_kernel():
    X = np.random.default_rng(2).normal(size=(60, 16)).astype(np.float32) / 4
    features = Space.curved(X, np.random.default_rng(0)).features(X)
    exact, predictor = exact_features(X, ())
    assert np.abs(features @ features.T - exact @ exact.T).mean() < 0.03
    weights = np.random.default_rng(1).normal(size=(60, 2)).astype(np.float32)
    np.testing.assert_allclose(predictor(weights).scores(X), exact @ weights, atol=0.02)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "width"), [(400, 3), (30, 200)])
def test_with_groups_of_one_the_regression_is_penalised_logistic_regression(monkeypatch, store, rows, width):
    for name, value in {"SCALE_PULL": 1e12, "GROUP_EFFECT": 0, "BASE_SLOPE_DEVIATION": 1e-6}.items():
        monkeypatch.setattr(constants, name, value)
    for name, value in {"NEWTON_STEPS": 30, "LEAST_INFORMATION": 0}.items():
        monkeypatch.setattr(regression, name, value)
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=(rows, width)).astype(np.float32)
    y = X[:, 0] - X[:, 1] + rng.logistic(size=rows) > 0
    flat = np.zeros((rows, 2))
    found = regression.regress([store(X)], flat, grouped(np.arange(rows), y), np.arange(rows), regression.Prior(1.5))

    # A column of a known size stands for the intercept, whose prior variance is 1.
    C = 1.5**2 / X.var(axis=0).sum()
    terms = np.column_stack([X - X.mean(axis=0), np.full(rows, C**-0.5)])
    plain = LogisticRegression(C=C, fit_intercept=False, tol=1e-9).fit(terms, y)
    np.testing.assert_allclose(np.diff(found.scores([X], flat))[:, 0], plain.decision_function(terms), atol=5e-3)


def test_the_regression_recovers_a_change_in_several_classes_from_totals_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3)).astype(np.float32)
    base, change = X @ rng.normal(size=(3, 4)), X @ rng.normal(size=(3, 4))
    y = np.argmax(base + change + rng.gumbel(size=base.shape), axis=1)
    found = regression.regress(
        [X], base, grouped(np.arange(20_000) // 10, y, 4), np.arange(20_000), regression.Prior(1)
    )
    before, after = (
        np.abs(softmax(z, 1) - softmax(base + change, 1)).mean() for z in (base, base + found.scores([X], base))
    )
    assert after < 0.2 * before


def test_group_effects_are_the_mode_under_their_prior():
    rng = np.random.default_rng(0)
    log_odds, index = rng.normal(size=60), np.arange(60) % 3
    y = rng.random(60) < [0.1, 0.5, 0.9] * 20
    groups = grouped(index, y)

    def penalised_loss(effects):
        z = log_odds + effects[index]
        return np.sum(np.logaddexp(0, z)) - groups.counts[:, 1] @ effects + effects @ effects / (2 * 0.3)

    effects = minimize(penalised_loss, np.zeros(3)).x
    logits = as_logits(log_odds)
    evidence = Evidence((groups,), np.full(60, -1), softmax(logits, 1).mean(axis=0)).with_group_effects([0.3], logits)
    np.testing.assert_allclose(LabelStep(evidence)(logits)[:, 1], expit(log_odds + effects[index]), atol=2e-3)


@pytest.mark.parametrize("deviation", [0.0, 0.5])
def test_moments_find_the_size_of_group_effects(deviation):
    rng = np.random.default_rng(0)
    log_odds, index = rng.normal(size=100_000), np.arange(100_000) // 50
    y = log_odds + deviation * rng.normal(size=2000)[index] + rng.logistic(size=100_000) > 0
    assert effect_variance(as_logits(log_odds), grouped(index, y)) == pytest.approx(deviation**2, abs=0.03)


def test_the_auc_within_groups_counts_the_pairs_of_each_group():
    rng = np.random.default_rng(0)
    scores, group = rng.normal(size=90), np.arange(90) % 3
    y = scores + rng.normal(size=90) > 0
    own = [group == number for number in range(3)]
    aucs = [roc_auc_score(y[rows], scores[rows]) for rows in own]
    expected = np.average(aucs, weights=[y[rows].sum() * (~y[rows]).sum() for rows in own])
    assert auc_within_groups(as_logits(scores), np.eye(2)[y * 1], group) == pytest.approx(expected)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_one_feature_in_many_that_follows_the_groups_shows_that_they_are_not_random(store):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(3000, 100)).astype(np.float32), np.arange(3000) // 30
    assert chance_share(store(X), group, rng) > constants.CHANCE_SHARE[1]
    X[:, 7] += rng.normal(size=100)[group]
    assert chance_share(store(X), group, rng) < constants.CHANCE_SHARE[0]


def test_em_finds_the_class_shares_when_only_they_have_changed():
    rng = np.random.default_rng(0)
    x = rng.normal(np.where(rng.random(20_000) < 0.2, 1, -1))
    assert likeliest_shares(as_logits(2 * x), np.array([0.5, 0.5]))[1] == pytest.approx(0.2, abs=0.015)


def test_stacking_keeps_the_prior_without_evidence_and_leaves_it_with_plenty():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 5000, 2))
    truth = softmax(2 * scores[1], axis=1)
    prior = np.array([0.7, 0.3])

    def log_likelihood(logits):
        return np.sum(truth * np.log(softmax(logits, axis=1)))

    np.testing.assert_allclose(stack(scores, lambda _: 0.0, prior, 0.5), prior)
    np.testing.assert_allclose(stack(scores, log_likelihood, prior, 0.5), [0, 2], atol=0.1)


def test_no_label_returns_to_its_row_or_its_copies_through_the_neighbours():
    X = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
    X[[5, 9]] = X[2]
    neighbours = Neighbours(X, find_copies(X))
    labels = np.random.default_rng(4).dirichlet(np.ones(3), 40)
    changed = labels.copy()
    changed[5] = [1, 0, 0]
    before, after = (neighbours.mean_labels(each, np.arange(40)) for each in (labels, changed))
    moves = np.abs(after - before).max(axis=1)
    assert moves[[2, 5, 9]].max() < 1e-4 < 0.01 < moves.max()


def test_a_sample_gives_every_row_the_same_chance_and_cut_groups_uncertain_counts():
    index = np.concatenate([np.zeros(50_000, int), 1 + np.arange(50_000) // 5, [-1] * 50])
    counts = np.vstack([[40_000.0, 10_000], np.tile([2.0, 3], (10_000, 1))])
    groups = Groups((), index, counts, 0 * counts)
    rows = sample_groups([groups], np.ones(len(index)), 10_000, np.random.default_rng(0))
    sampled, kept = groups.of_rows(rows)
    np.testing.assert_array_equal(kept[sampled.index], index[rows])
    taken = sampled.sizes[0]
    assert taken == pytest.approx(5000, rel=0.1) == len(rows) - taken
    assert (sampled.sizes[1:] == 5).all()
    assert not sampled.variance[1:].any()
    np.testing.assert_allclose(sampled.counts[0], [0.8 * taken, 0.2 * taken])
    np.testing.assert_allclose(sampled.variance[0], taken * 0.16 * (1 - taken / 50_000))
