import cvxpy as cp
import numpy as np
import pytest
from scipy.special import softmax

from afield.totals.groups import Groups
from afield.totals.matching import given_totals

LABELS = np.random.default_rng(1).integers(3, size=36)
REGION = np.repeat([0, 1, 2], 12)
MONTH = np.tile([0, 1, -1, 1], 9)


@pytest.fixture
def logits():
    return np.random.default_rng(0).normal(size=(36, 3))


def grouping(index, weights=None, labels=LABELS):
    counts = np.zeros((index.max() + 2, 3))
    np.add.at(counts, (index, labels), 1 if weights is None else weights)
    return Groups((), index, counts[:-1], 0 * counts[:-1], weights)


def test_zero_counts_are_met_and_ungrouped_rows_are_left(logits):
    counts = np.array([[12.0, 0, 0], [0, 4, 8]])
    proba = given_totals(5 * logits, [Groups((), np.where(REGION == 2, -1, REGION), counts, 0 * counts)])
    np.testing.assert_allclose(proba[:12].sum(axis=0), counts[0], atol=1e-3)
    np.testing.assert_allclose(proba[12:24].sum(axis=0), counts[1], atol=0.02)
    np.testing.assert_allclose(proba[24:], softmax(5 * logits[24:], axis=1))


def test_two_weighted_groupings_get_the_least_change_in_relative_entropy(logits):
    weights = np.random.default_rng(2).uniform(0.5, 4, 36)
    groupings = [grouping(REGION, weights), grouping(MONTH, weights)]
    Q = cp.Variable((36, 3), nonneg=True)
    rules = [cp.sum(Q, axis=1) == 1]
    for groups in groupings:
        members = groups.index == np.arange(len(groups.counts))[:, None]
        rules.append((members * weights) @ Q == groups.counts)
    cp.Problem(cp.Minimize(cp.sum(weights @ cp.rel_entr(Q, softmax(logits, axis=1)))), rules).solve()
    np.testing.assert_allclose(given_totals(logits, groupings), Q.value, atol=1e-3)


def test_a_weight_is_as_many_rows(logits):
    weights = np.random.default_rng(2).integers(1, 5, 36)
    people = np.repeat(np.arange(36), weights)
    by_people = given_totals(logits[people], [grouping(REGION[people], labels=LABELS[people])])
    np.testing.assert_allclose(given_totals(logits, [grouping(REGION, weights)])[people], by_people, atol=1e-6)


def test_a_labelled_row_is_certain_and_counted_once(logits):
    known = np.where((np.arange(36) % 3 == 0) | (REGION == 2), LABELS, -1)
    groups = grouping(REGION)
    proba = given_totals(logits, [groups], known)
    assert (proba[known >= 0, known[known >= 0]] == 1).all()
    np.testing.assert_allclose(np.eye(3)[REGION].T @ proba, groups.counts, atol=1e-2)
