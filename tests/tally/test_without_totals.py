import numpy as np
import pytest
from samples import shifted_blobs

from afield import AutoClassifier


def with_and_without_rows(X, y, domain):
    is_source = domain >= 0
    return AutoClassifier().fit(X, y, domain), AutoClassifier().fit(X[is_source], y[is_source], domain[is_source])


def test_unlabelled_rows_help_where_classes_are_clusters():
    sample = shifted_blobs(classes=4, features=20, shift=2.5, target_rows=400)
    adapted, blind = with_and_without_rows(sample.X, sample.y, sample.domain)
    assert sample.accuracy(adapted) > sample.accuracy(blind) + 0.05


@pytest.mark.parametrize("features", [2, 8])
def test_a_shift_in_class_shares_is_followed(features):
    sample = shifted_blobs(
        features=features, rows=400, sources=4, shift=0.0, target_rows=1500, seed=1 if features == 8 else 0
    )
    kept = (sample.domain >= 0) | (sample.y == 0) | (np.arange(len(sample.y)) % 8 == 0)
    X, y, domain = sample.X[kept], sample.y[kept], sample.domain[kept]
    adapted, blind = (model.score(X[domain < 0], y[domain < 0]) for model in with_and_without_rows(X, y, domain))
    assert adapted > blind + 0.01


def test_self_training_does_not_drift_where_there_are_no_clusters():
    X = np.random.default_rng(0).random((3000, 50))
    y = X.sum(axis=1) > 25
    adapted, blind = with_and_without_rows(X[:2000], y[:2000], np.repeat([0, -1], 1000))
    assert adapted.score(X[2000:], y[2000:]) > blind.score(X[2000:], y[2000:]) - 0.025


@pytest.mark.parametrize(("features", "target_rows", "learnt_from"), [(2, 200, 200), (8, 5, 0)])
def test_the_source_model_stands_when_rows_cannot_help(features, target_rows, learnt_from):
    sample = shifted_blobs(features=features, target_rows=target_rows, shift=2)
    adapted, blind = with_and_without_rows(sample.X, sample.y, sample.domain)
    assert adapted.findings_.adaptation.rows == learnt_from
    assert adapted.findings_.adaptation.moved == 0
    assert np.ptp(adapted.decision_function(sample.new_X) - blind.decision_function(sample.new_X)) < 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_source_does_not_impose_its_shares_on_a_balanced_target(seed):
    sample = shifted_blobs(classes=3, rows=1500, target_rows=600, shift=0.6, seed=seed)
    kept = (sample.domain < 0) | (sample.y == 0) | (np.arange(len(sample.y)) % 40 == 0)
    adapted, blind = with_and_without_rows(sample.X[kept], sample.y[kept], sample.domain[kept])
    assert sample.accuracy(adapted) > sample.accuracy(blind) - 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_target_that_is_mostly_two_of_many_classes_is_not_forced_to_have_the_rest(seed):
    sample = shifted_blobs(classes=8, features=40, rows=400, target_rows=2400, shift=1.5, seed=seed)
    kept = (sample.domain >= 0) | (sample.y < 2) | (np.arange(len(sample.y)) % 30 == 0)
    X, y, domain = sample.X[kept], sample.y[kept], sample.domain[kept]
    adapted, blind = (model.score(X[domain < 0], y[domain < 0]) for model in with_and_without_rows(X, y, domain))
    assert adapted > blind - 0.02
