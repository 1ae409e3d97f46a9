"""afield's copy of boosted trees against LightGBM itself, and what trees add to the source's model."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import afield
from afield.learners.boosting import TreeRows, boost, from_lightgbm
from afield.predictors.columns import Columns
from afield.predictors.leaf_masks import LeafMasks
from afield.predictors.trees import Trees

# Three numbers, then a category of 3 levels and one of 40.
COLUMNS = Columns(np.arange(3), np.array([[3, 6], [6, 46]]), np.full(5, -1))


def mixed(rows, classes, blank_columns, seed):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(3, size=rows), rng.integers(40, size=rows)])
    score = values[:, 0] * values[:, 1] + values[:, 2] + (values[:, 3] == 1) + np.sin(values[:, 4])
    for column in blank_columns:
        is_blank = rng.random(rows) < 0.15
        values[is_blank, column] = np.nan
        score += is_blank
    return values.astype(np.float32), np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


def as_features(values):
    one_hot = [values[:, [column]] == np.arange(levels) for column, levels in ((3, 3), (4, 40))]
    return np.hstack([np.nan_to_num(values[:, :3]), *one_hot])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("extra_trees", [False, True])
def test_the_copy_scores_as_lightgbm_does_with_blanks_seen_and_unseen(classes, extra_trees):
    values, y = mixed(3000, classes, [0, 4], seed=0)
    settings = {"objective": "multiclass", "num_class": classes, "verbosity": -1, "extra_trees": extra_trees}
    booster = lightgbm.train(settings, lightgbm.Dataset(values, y, categorical_feature=[3, 4]), 15)
    new = mixed(500, classes, range(5), seed=1)[0]
    trees = from_lightgbm(booster, COLUMNS, np.eye(classes))
    np.testing.assert_allclose(trees.scores(as_features(new)), booster.predict(new, raw_score=True), atol=1e-5)
    np.testing.assert_array_equal(trees.sizes.sum(axis=1), 3000)


@pytest.mark.parametrize(("classes", "leaves"), [(2, 16), (4, 17), (4, 5)])
def test_the_compiled_loop_gives_the_same_bits_as_numpy(classes, leaves, monkeypatch):
    values, y = mixed(2000, classes, [0, 4], seed=0)
    trees = boost(
        COLUMNS, TreeRows(values, y, np.ones(2000), np.zeros((2000, classes))), {"rounds": 21, "num_leaves": leaves}
    )
    new = mixed(700, classes, range(5), seed=1)[0]
    new[:2, 0] = [np.inf, -np.inf]
    by_leaves = trees.values.ravel()[trees.leaves(new)] @ trees.directions
    scores = []
    for is_compiled in (False, True):
        monkeypatch.setattr(LeafMasks, "numpy_seconds", 0.0)
        monkeypatch.setattr(LeafMasks, "is_compiled", is_compiled)
        scores.append(trees.score_values(new))
    np.testing.assert_array_equal(*scores)
    np.testing.assert_allclose(scores[0], by_leaves, atol=1e-12)


def test_numba_is_loaded_at_the_start_of_a_long_job_and_never_for_a_short_one(monkeypatch):
    values, y = mixed(500, 2, [], seed=0)
    trees = boost(COLUMNS, TreeRows(values, y, np.ones(500), np.zeros((500, 2))), {"rounds": 5})
    monkeypatch.setattr(LeafMasks, "numpy_seconds", 0.0)
    monkeypatch.setattr(LeafMasks, "is_compiled", False)
    X = np.tile(as_features(values), (100, 1))  # several batches
    trees.scores(X)
    assert not LeafMasks.is_compiled
    seconds = LeafMasks.numpy_seconds
    monkeypatch.setattr("afield.predictors.leaf_masks.LOADING_SECONDS", seconds / 2)
    trees.scores(X)
    assert LeafMasks.is_compiled
    assert LeafMasks.numpy_seconds == seconds


def test_summed_trees_score_the_weighted_sum():
    parts = []
    for seed in range(3):
        values, y = mixed(500, 3, [1], seed)
        parts.append(boost(COLUMNS, TreeRows(values, y, np.ones(500), np.zeros((500, 3))), {"rounds": 5}))
    X = as_features(values)
    expected = np.tensordot([0.5, -1, 2], [part.scores(X) for part in parts], 1)
    np.testing.assert_allclose(Trees.summed(parts, [0.5, -1, 2]).scores(X), expected, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_soft_labels_that_are_sure_give_the_trees_of_hard_ones(classes):
    values, y = mixed(500, classes, [], seed=0)
    start = np.random.default_rng(0).normal(size=(500, classes))
    hard, soft = (
        boost(COLUMNS, TreeRows(values, labels, np.ones(500), start), {"rounds": 3})
        for labels in (y, np.eye(classes)[y])
    )
    np.testing.assert_allclose(*(softmax(trees.score_values(values), axis=1) for trees in (hard, soft)), atol=1e-4)


def test_random_thresholds_can_split_off_a_columns_highest_value():
    x = np.arange(1000, dtype=np.float32)[:, None] % 5
    rows = TreeRows(x, (x[:, 0] == 4) * 1, np.ones(1000), np.zeros((1000, 2)))
    log_odds = np.diff(boost(Columns.of_numbers(1), rows, {"rounds": 60, "extra_trees": True}).score_values(x[3:5]))
    assert log_odds[0] < 0 < log_odds[1]


def test_a_table_with_an_interaction_gets_trees_and_they_are_saved_exactly(tmp_path):
    values, y = mixed(3000, 2, [2], seed=0)
    table = pd.DataFrame(values).add_prefix("x").astype({"x3": str, "x4": str})
    kinds = {"x3": "category", "x4": "category"}
    model, linear = (afield.fit(table[:2000], y[:2000], kinds=kinds, method=name) for name in ("auto", "source"))
    accuracies = [np.mean(each.predict(table[2000:]) == y[2000:]) for each in (model, linear)]
    assert accuracies[0] > accuracies[1] + 0.04
    members = model.estimator_.findings_.adaptation.members
    assert max(members, key=members.get) == "boosted trees"
    model.save(tmp_path / "trees.afield")
    np.testing.assert_array_equal(
        afield.load(tmp_path / "trees.afield").predict_proba(table), model.predict_proba(table)
    )


def test_a_missing_openmp_says_what_to_install(monkeypatch):
    def refuse(name, *_):
        raise OSError("libgomp.so.1: cannot open shared object file")

    values, y = mixed(100, 2, [], seed=0)
    with monkeypatch.context() as patched, pytest.raises(afield.InputError, match="libgomp1"):  # noqa: PT012
        patched.setattr("builtins.__import__", refuse)
        boost(COLUMNS, TreeRows(values, y, np.ones(100), np.zeros((100, 2))), {"rounds": 1})
