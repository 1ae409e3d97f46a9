"""Whoever has a saved model must not learn from it who was in a small group."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import afield
from afield.baselines import GroupTransferSVM, InverseCalibrationSVM
from afield.learners.multistlp import calibration
from afield.totals.groups import Groups

MEMBERS = 300
METHODS = {
    "linear": afield.MultiSourceTransferSVM(kernel="linear"),
    "rbf": afield.MultiSourceTransferSVM(kernel="rbf"),
    "tsvm-gp": GroupTransferSVM(kernel="linear"),
    "ic-svm": InverseCalibrationSVM(kernel="linear"),
    "trgnb": "trgnb",
}


def membership_auc(method, path):
    """How well the saved model's margin on a person's own label tells groups of one from people it never saw."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3 * MEMBERS)
    X = rng.poisson(1 + 0.5 * np.outer(y, np.arange(600) < 10)).astype(float)
    source, members, others = np.split(np.arange(len(y)), 3)
    totals = pd.crosstab(members, y[members])
    afield.fit(X[source], y[source], target=X[members], group=members, totals=totals, method=method).save(path)

    people = np.append(members, others)
    own = afield.load(path).predict_proba(X[people])[np.arange(len(people)), y[people]]
    return roc_auc_score(np.isin(people, members), own)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_the_file_does_not_give_away_groups_of_one(tmp_path, method):
    # Naive Bayes counts the words of every target row, so it keeps some trace of them in groups of any size.
    assert membership_auc(method, tmp_path / "sent.afield") < (0.68 if method == "trgnb" else 0.6)


def test_the_attack_does_find_them_without_pooling(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "LEAST_POOLED_ROWS", 1)
    assert membership_auc(METHODS["linear"], tmp_path / "sent.afield") > 0.7


def test_pools_add_up_their_groups_counts_and_variances():
    index = np.repeat([0, -1, 1, 2], [4, 2, 12, 6])
    counts = np.array([[1.0, 3], [5, 7], [6, 0]])
    pooled = calibration.pooled_groups(Groups(("a", "b", "c"), index, counts, np.ones((3, 2))))
    np.testing.assert_array_equal(pooled.index, np.repeat([0, -1, 1, 0], [4, 2, 12, 6]))
    np.testing.assert_array_equal(pooled.counts, [[7, 3], [5, 7]])
    np.testing.assert_array_equal(pooled.variance, [[2, 2], [1, 1]])
