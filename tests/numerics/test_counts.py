from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from afield.numerics.counts import CountMatcher, count_log_likelihood, share_offset

GROUP = np.repeat([0, 1, 2], 6)
COUNTS = np.array([[3.0, 2, 1], [1, 1, 4], [2, 2, 2]])


@pytest.fixture
def logits():
    return np.random.default_rng(0).normal(size=(18, 3))


@pytest.mark.parametrize("variance", [0.0, 1.5])
def test_matching_is_the_least_change_in_relative_entropy(logits, variance):
    Q, sums = cp.Variable((18, 3), nonneg=True), np.eye(3)[GROUP].T
    distance, rules = cp.sum(cp.rel_entr(Q, softmax(logits, axis=1))), [cp.sum(Q, axis=1) == 1]
    if variance:
        distance += cp.sum_squares(sums @ Q - COUNTS) / (2 * variance)
    else:
        rules.append(sums @ Q == COUNTS)
    cp.Problem(cp.Minimize(distance), rules).solve()
    matched = CountMatcher(GROUP, COUNTS, np.full((3, 3), variance)).match(logits, 500)
    np.testing.assert_allclose(matched, Q.value, atol=2e-4)


def test_two_classes_count_their_shared_noise_once():
    # One draw of variance v leaves a misfit of v times the shift in log odds.
    Q = CountMatcher(np.zeros(10, dtype=int), np.array([[9.0, 1]]), np.full((1, 2), 2.0)).match(np.zeros((10, 2)), 500)
    assert 9 - Q[:, 0].sum() == pytest.approx(2 * np.log(Q[0, 0] / Q[0, 1]), abs=1e-3)


def test_share_offset_gives_the_shares(logits):
    shares = np.array([0.7, 0.3, 0.0])
    np.testing.assert_allclose(softmax(logits + share_offset(logits, shares), axis=1).mean(axis=0), shares, atol=1e-3)


@pytest.mark.parametrize("positives", [0, 2, 5, 9])
def test_count_likelihood_is_near_the_sum_over_all_labellings(positives):
    log_proba = log_softmax(np.random.default_rng(1).normal(size=(10, 2)), axis=1)
    labellings = np.array([labels for labels in product((0, 1), repeat=10) if sum(labels) == positives])
    exact = np.log(np.exp(log_proba[np.arange(10), labellings].sum(axis=1)).sum())
    counts = np.array([[10.0 - positives, positives]])
    assert count_log_likelihood(log_proba, np.zeros(10, dtype=int), counts) == pytest.approx(exact, abs=0.12)
