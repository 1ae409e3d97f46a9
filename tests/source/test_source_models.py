import numpy as np
import pytest
from samples import shifted_blobs
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import LogisticRegression

from afield import AutoClassifier, SourceOnlyClassifier
from afield.learners.sampling import domain_folds, sample_source
from afield.learners.source import estimator
from afield.learners.source.logistic import as_predictor, fit_logistic
from afield.numerics.pooling import nearby_rows
from afield.predictors.base import SOURCE_ROWS
from afield.problem.building import build_problem


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_logistic_regression_equals_scikit_learns(store):
    X, y = shifted_blobs(classes=3, features=5).source
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours = as_predictor(fit_logistic(store(X), y, weights, 3, C=0.5, tol=1e-12)).scores(X)
    theirs = LogisticRegression(C=0.5, tol=1e-10).fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(softmax(ours, axis=1), theirs, atol=1e-4)


def test_sums_over_all_rows_give_the_model_of_one_pass_in_memory(monkeypatch):
    X, y = shifted_blobs(classes=3, features=300, rows=4000).source
    X += 8 * np.random.default_rng(0).normal(size=X.shape)
    whole = SourceOnlyClassifier(C=10).fit(X, y).predict_proba(X)
    monkeypatch.setattr(estimator, "TUNING_ROWS", 2000)
    assert np.abs(SourceOnlyClassifier(C=10).fit(X, y).predict_proba(X) - whole).mean() < 0.005


def test_the_penalty_follows_the_data():
    rng = np.random.default_rng(0)
    noise, shared = rng.normal(size=(400, 10)), 10 * rng.normal(size=(400, 1))
    # The class shows only in a small difference between columns that move together.
    hidden = SourceOnlyClassifier().fit(noise + shared, noise[:, 0] > noise[:, 1])
    plain = SourceOnlyClassifier().fit(*shifted_blobs(features=60).source)
    assert hidden.C_ >= 10 * plain.C_


@pytest.mark.parametrize("learner", [AutoClassifier(), SourceOnlyClassifier()])
@pytest.mark.parametrize("features", [8, 40])
def test_the_features_units_do_not_matter(learner, features):
    sample = shifted_blobs(classes=3, features=features)
    (X, y), units = sample.source, np.logspace(-4, 6, features)
    plain = learner.fit(X, y).predict_proba(sample.new_X)
    np.testing.assert_allclose(learner.fit(X * units, y).predict_proba(sample.new_X * units), plain, atol=0.01)


def test_the_blend_follows_curved_classes():
    X, y = make_circles(800, noise=0.08, factor=0.5, random_state=0)
    assert AutoClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97


@pytest.mark.parametrize("keep_source_rows", [True, False])
def test_kernels_hold_rows_only_on_request(keep_source_rows):
    X, y = load_digits(return_X_y=True)
    learner = AutoClassifier(keep_source_rows=keep_source_rows).fit(X[:900], y[:900])
    assert learner.score(X[900:], y[900:]) > 0.92
    assert learner.predictor_.holds() == ({SOURCE_ROWS} if keep_source_rows else set())


@pytest.mark.parametrize("rows_each", [1, 6])
def test_each_landmark_is_the_mean_of_ten_people_or_more_near_each_other(rows_each):
    X = np.random.default_rng(0).normal(size=(95 * rows_each, 2)) + 20 * (np.arange(95 * rows_each) % 95 < 40)[:, None]
    people = np.arange(len(X)) % 95
    sets = nearby_rows(X, people)
    np.testing.assert_array_equal(np.sort(np.concatenate(sets)), np.arange(len(X)))
    assert all(10 <= len(set(people[rows])) == len(rows) / rows_each < 20 for rows in sets)
    assert max(np.ptp(X[rows]) for rows in sets) < 15
    assert nearby_rows(X, people % 9) == []


def test_a_rare_linear_outcome_gets_a_calibrated_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    y = X[:, 0] * 1.5 - 4 + rng.logistic(size=3000) > 0
    learner = AutoClassifier().fit(X, y)
    assert not learner.predictor_.holds()
    assert learner.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


def test_domains_that_share_no_rule_do_not_hide_a_curved_one():
    X = np.random.default_rng(0).uniform(-1, 1, (1200, 2))
    y, domain = X[:, 0] * X[:, 1] > 0, (X[:, 0] > 0).astype(int)
    assert AutoClassifier().fit(X[:600], y[:600], domain[:600]).score(X[600:], y[600:]) > 0.93


def test_folds_hold_out_whole_domains_or_else_whole_neighbourhoods():
    rng = np.random.default_rng(0)
    X, y, domains = np.repeat(rng.normal(size=(100, 3)), 4, axis=0), np.arange(400) // 200, np.arange(400) % 5
    for rows, held in domain_folds(X, y, domains, rng):
        assert not set(domains[rows]) & set(domains[held])
    latent = domain_folds(X, y, 0 * domains, rng)
    assert sum(len(held) for _, held in latent) == 400
    for rows, held in latent:
        assert not set(rows // 4) & set(held // 4)


def test_folds_keep_a_persons_rows_together():
    rng = np.random.default_rng(0)
    people = np.arange(600) % 100
    for domains in (np.arange(600) // 150 + people % 2, np.zeros(600, int)):
        folds = domain_folds(rng.normal(size=(600, 3)), people // 50, domains, rng, people)
        assert folds
        assert not any(set(people[rows]) & set(people[held]) for rows, held in folds)


def test_a_sample_keeps_a_rare_class_and_the_class_shares():
    problem = build_problem(np.ones((10_000, 1)), np.arange(10_000) < 30)
    sample = sample_source(problem, 500, np.random.default_rng(0))
    assert sample.labels.sum() == 30
    assert len(sample.labels) <= 500 + 30
    np.testing.assert_allclose(sample.source_shares, problem.source_shares)
