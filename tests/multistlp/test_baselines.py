import pickle

import numpy as np
import pandas as pd
import pytest
from samples import Sample, far_target, shifted_blobs, supervised_accuracy
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import kneighbors_graph

from afield import InputError
from afield.baselines import ARTL, GroupTransferNB, GroupTransferSVM, InverseCalibrationSVM, SelectiveTransferSVM
from afield.messages import gather_messages
from afield.predictors.base import TARGET_ROWS


def fit(estimator, sample):
    known = np.where(np.arange(len(sample.y)) % 5 == 0, sample.y, np.nan)
    labels = {"target_labels": known} if isinstance(estimator, SelectiveTransferSVM) else {}
    return estimator.fit(sample.X, sample.y, **sample.with_totals, **labels)


def word_counts(classes=2, words=300):
    """Documents whose classes use other words in the target than in the source."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(1, 0.03, size=(2, classes, words))
    y, domain = rng.integers(classes, size=1900), np.repeat([0, -1], [300, 1600])
    X = rng.poisson(np.where(domain[:, None] < 0, 0.3 * rates[0, y] + rates[1, y], rates[0, y])).astype(float)
    group = np.arange(900) // 10
    return Sample(X[:900], y[:900], domain[:900], group, pd.crosstab(group[300:], y[300:900]), X[900:], y[900:])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", [InverseCalibrationSVM, GroupTransferSVM, SelectiveTransferSVM])
def test_the_svms_near_the_targets_own_model_without_holding_target_rows(kind, classes):
    sample = far_target(classes)
    model = fit(kind(), sample)
    assert sample.accuracy(model) > supervised_accuracy(sample) - 0.1
    assert TARGET_ROWS not in model.predictor_.holds()


@pytest.mark.parametrize("kind", [InverseCalibrationSVM, GroupTransferSVM, SelectiveTransferSVM, ARTL, GroupTransferNB])
def test_sparse_counts_work_and_the_probabilities_are_honest(kind):
    sample = word_counts(classes=3)
    sample.X = sparse.csr_array(sample.X)
    model = fit(kind(), sample)
    assert sample.accuracy(model) > 0.45
    # ARTL is told nothing of the target's classes, so it can only be as sure as it is in the source.
    slack = 0.3 if kind is ARTL else 0.12
    assert model.predict_proba(sample.new_X).max(axis=1).mean() == pytest.approx(sample.accuracy(model), abs=slack)


def test_inverse_calibration_ignores_the_sources_labels():
    sample = shifted_blobs()
    expected = fit(InverseCalibrationSVM(), sample).predict_proba(sample.new_X)
    sample.y = 1 - sample.y
    np.testing.assert_array_equal(fit(InverseCalibrationSVM(), sample).predict_proba(sample.new_X), expected)


def test_selective_transfer_reads_target_labels_only_from_their_argument_and_forgets_them():
    sample = shifted_blobs()
    names = np.array(["ill", "well"], dtype=object)[sample.y]
    known = np.where(np.arange(400) % 4 == 0, names, None)
    models = [
        SelectiveTransferSVM().fit(sample.X, y, sample.domain, target_labels=labels)
        for y, labels in [
            (names, known),
            (np.where(sample.domain < 0, "?", names), np.where(sample.domain < 0, known, "unread")),
        ]
    ]
    np.testing.assert_array_equal(*(model.predict_proba(sample.new_X) for model in models))
    with pytest.raises(InputError, match="needs the labels of some target rows"):
        pickle.loads(pickle.dumps(models[0])).fit(sample.X, names, sample.domain)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 1], "one value for each"), ([0] * 400, "two classes"), ([0, 1, 7, None] * 100, "unknown classes: '7'")],
)
def test_bad_target_labels_are_refused(labels, message):
    sample = shifted_blobs()
    with pytest.raises(InputError, match=message):
        SelectiveTransferSVM().fit(sample.X, sample.y, sample.domain, target_labels=labels)


def test_artl_solves_its_linear_system():
    sample = shifted_blobs(rows=40, target_rows=60)
    X, is_source = sample.X, sample.domain >= 0
    K, Y = X @ X.T, np.where(is_source, 2.0 * sample.y - 1, 0)
    near = kneighbors_graph(X, 10, metric="cosine").toarray()
    W = np.maximum(near, near.T) * cosine_similarity(X).clip(0)
    L = np.eye(140) - W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))
    M = np.zeros(K.shape)
    for _ in range(6):
        alpha = np.linalg.solve((np.diag(1.0 * is_source) + 10 * M + L) @ K + 0.1 * np.eye(140), Y)
        positive = np.where(is_source, Y, K @ alpha) > 0
        sets = [(rows & is_source, rows & ~is_source) for rows in (np.ones(140, bool), positive, ~positive)]
        M = sum(np.outer(e, e) for e in (ours / ours.sum() - theirs / theirs.sum() for ours, theirs in sets))
        M /= np.linalg.norm(M)

    model = fit(ARTL(preprocess=None), sample)
    np.testing.assert_allclose(model.decision_function(X) / (2 * model.slope_), K @ alpha, atol=1e-7)


def test_artl_samples_a_large_problem_and_keeps_target_rows_only_on_request():
    sample = shifted_blobs(classes=3, shift=0.5)
    with gather_messages() as messages:
        model = fit(ARTL(kernel="rbf", max_rows=150), sample)
    assert "150 of the 400 rows" in messages[0].text
    assert sample.accuracy(model) > 0.8
    assert TARGET_ROWS not in model.predictor_.holds()
    assert TARGET_ROWS in fit(ARTL(kernel="rbf", exact_kernel=True), sample).predictor_.holds()


def test_naive_bayes_follows_its_recipe_and_learns_the_targets_words():
    sample = word_counts(words=40)
    sums = np.array([sample.source[0][sample.source[1] == label].sum(axis=0) for label in (0, 1)])

    def log_ratios(sums):
        return np.diff(np.log((sums + 0.1) / (sums + 0.1).sum(axis=1, keepdims=True)), axis=0)[0]

    def soft_labels(scores, count):
        return expit(
            scores + brentq(lambda shift: expit(scores + shift).sum() - np.clip(count, 1e-9, 10 - 1e-9), -99, 99)
        )

    w = log_ratios(sums)
    for _ in range(10):
        q = np.concatenate(list(map(soft_labels, (sample.target @ w).reshape(-1, 10), sample.totals[1])))
        w = log_ratios(0.1 * sums + np.array([1 - q, q]) @ sample.target)
    model = fit(GroupTransferNB(), sample)
    np.testing.assert_allclose(np.diff(model.predictor_.weights)[:, 0] / model.slope_, w, atol=0.01)
    assert sample.accuracy(model) > sample.accuracy(MultinomialNB().fit(*sample.source)) + 0.05


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (GroupTransferNB(), "Negative values"),
        (GroupTransferNB(smoothing=0), "smoothing must"),
        (InverseCalibrationSVM(C=-1), "C must"),
        (SelectiveTransferSVM(C=None), "C must"),
        (ARTL(kernel="auto"), "kernel must"),
        (ARTL(max_rows=2), "max_rows must"),
    ],
)
def test_bad_input_is_named(estimator, message):
    with pytest.raises(InputError, match=message):
        fit(estimator, shifted_blobs())
