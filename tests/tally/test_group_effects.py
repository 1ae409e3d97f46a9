"""Groups that differ for reasons of their own, or that were chosen."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import afield

ROWS = 2400
GROUP = np.arange(ROWS) // 30


def paradox(slope, others, seed=0):
    """Within a group the first feature raises the outcome, but groups where it is high have less of it."""
    rng = np.random.default_rng(seed)
    level = rng.normal(size=ROWS // 30)[GROUP]
    X = rng.normal(size=(2, ROWS, 1 + others))
    log_odds = slope * (X[..., 0] + X[..., 1:4].sum(axis=2) / 2) + rng.logistic(size=(2, ROWS))
    X[1, :, 0] += level
    return X[0], log_odds[0] > 0, X[1], log_odds[1] > 2 * slope * level


def within_groups(proba, y):
    own = [number == GROUP for number in np.unique(GROUP) if 0 < y[number == GROUP].sum() < 30]
    pairs = [y[rows].sum() * (~y[rows]).sum() for rows in own]
    return np.average([roc_auc_score(y[rows], proba[rows, 1]) for rows in own], weights=pairs)


@pytest.mark.parametrize(("slope", "others"), [(1, 0), (1, 3), (8, 3), (3, 40)])
def test_simpsons_paradox_leaves_the_ranking_within_groups_as_good_as_the_sources(slope, others):
    source, labels, target, y = paradox(slope, others)
    totals = pd.crosstab(GROUP, y)
    floor = within_groups(afield.fit(source, labels).predict_proba(target), y)
    model = afield.fit(source, labels, target=target, group=GROUP, totals=totals)
    assert within_groups(model.predict_proba(target), y) > floor - 0.02
    assert within_groups(model.target_proba_, y) > floor - 0.005
    np.testing.assert_allclose(model.predict_proba(target, GROUP, totals), model.target_proba_, atol=1e-3)
    assert model.predict_proba(target)[:, 1].mean() == pytest.approx(y.mean(), abs=0.005)
    found = model.estimator_.findings_.adaptation
    assert found.chance_share < 0.7
    assert found.effect_deviation > 1
    assert found.moves["regression"] == 0


def test_without_group_effects_the_paradox_reverses_the_ranking():
    source, labels, target, y = paradox(1, 0)
    method = afield.TallyClassifier(group_effects=False)
    model = afield.fit(source, labels, target=target, group=GROUP, totals=pd.crosstab(GROUP, y), method=method)
    assert within_groups(model.predict_proba(target), y) < 0.5


def test_new_rows_get_the_part_of_the_group_effects_that_features_predict():
    rng = np.random.default_rng(0)
    place = rng.uniform(-2, 2, ROWS // 30)
    x, noise = rng.normal(size=(2, 3, ROWS))
    X = np.stack([x, place[GROUP] + 0.1 * noise], axis=2)
    truth = x + 2 * np.sin(2 * place[GROUP]) * np.array([[0], [1], [1]])
    y = truth + rng.logistic(size=(3, ROWS)) > 0
    model = afield.fit(X[0], y[0], target=X[1], group=GROUP, totals=pd.crosstab(GROUP, y[1]))
    base, adapted = (roc_auc_score(y[2], each.predict_proba(X[2])[:, 1]) for each in (afield.fit(X[0], y[0]), model))
    assert adapted > roc_auc_score(y[2], truth[2]) - 0.03 > base + 0.05
    moves = model.estimator_.findings_.adaptation.moves
    assert max(moves, key=moves.get) == "group effects"


def noisy(rng, rows=3000, level=0.0):
    X = rng.normal(size=(rows, 4))
    return X, X[:, 0] + 0.7 * X[:, 1] + level + rng.logistic(size=rows) > 0


@pytest.mark.parametrize("chosen_by", ["label", "feature"])
def test_totals_for_a_chosen_part_do_the_other_rows_no_harm(chosen_by):
    rng = np.random.default_rng(0)
    (source, labels), (target, y) = noisy(rng), noisy(rng)
    is_chosen = rng.random(3000) < np.where(y if chosen_by == "label" else target[:, 0] > 0.5, 0.5, 0.04)
    group = np.where(is_chosen, rng.integers(30, size=3000), np.nan)
    model = afield.fit(source, labels, target=target, group=group, totals=pd.crosstab(group[is_chosen], y[is_chosen]))
    floor = np.mean(afield.fit(source, labels).predict(target)[~is_chosen] == y[~is_chosen])
    for proba in (model.predict_proba(target), model.target_proba_):
        assert np.mean(proba[~is_chosen].argmax(axis=1) == y[~is_chosen]) > floor - 0.025


def test_totals_for_a_random_part_do_move_the_other_rows():
    rng = np.random.default_rng(0)
    (source, labels), (target, y) = noisy(rng), noisy(rng, 6000, level=2.0)
    group = np.where(np.arange(6000) < 3000, np.arange(6000) % 100, np.nan)
    model = afield.fit(source, labels, target=target, group=group, totals=pd.crosstab(group[:3000], y[:3000]))
    assert model.predict_proba(target[3000:])[:, 1].mean() == pytest.approx(y[3000:].mean(), abs=0.06)


@pytest.mark.parametrize("has_totals", [True, False])
def test_one_more_row_without_a_group_changes_next_to_nothing(has_totals):
    rng = np.random.default_rng(0)
    (source, labels), (target, y) = noisy(rng, 1000), noisy(rng, 10_001, level=1.0)
    group = np.append(np.arange(10_000) // 50, np.nan)
    totals = pd.crosstab(group[:-1], y[:-1])
    before, after = (
        afield.fit(
            source, labels, target=target[:rows], **{"group": group[:rows], "totals": totals} if has_totals else {}
        )
        for rows in (10_000, 10_001)
    )
    np.testing.assert_allclose(before.predict_proba(target), after.predict_proba(target), atol=2e-3)
