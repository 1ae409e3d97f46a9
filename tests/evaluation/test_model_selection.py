import numpy as np
import pytest
import sklearn
from samples import shifted_blobs
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import afield
from afield.model_selection import TargetGroupKFold, TotalsScorer, search_on_totals

SAMPLE = shifted_blobs(shift=2.0)
IS_TARGET = SAMPLE.domain < 0
GRID = {"C_target": [1e-6, 30.0]}


def test_each_group_is_held_out_once_and_whole_and_other_rows_always_train():
    group = SAMPLE.group.copy()
    group[~IS_TARGET], group[-5:] = 3, np.nan
    known = SAMPLE.with_totals | {"sample_group": group, "totals": SAMPLE.totals.drop(index=0)}
    folds = list(TargetGroupKFold(4).split(SAMPLE.X, **known))
    assert sorted(np.concatenate([held for _, held in folds])) == list(np.flatnonzero(IS_TARGET & (group > 0)))
    for train, held in folds:
        assert sorted([*train, *held]) == list(range(len(group)))
        assert not set(group[train][IS_TARGET[train]]) & set(group[held])
        assert 40 <= len(held) <= 50


def test_groups_that_the_totals_merge_stay_together():
    members = tuple((first, first + 10) for first in range(10))
    merged = afield.Totals(tuple("abcdefghij"), (0, 1), np.full((10, 2), 10), members=members)
    for _, held in TargetGroupKFold(10).split(SAMPLE.X, **SAMPLE.with_totals | {"totals": merged}):
        assert tuple(np.unique(SAMPLE.group[held])) in members


def test_the_score_is_close_to_the_exact_probability_of_the_totals():
    model = afield.SourceOnlyClassifier(C=0.05).fit(*SAMPLE.source)
    p = model.predict_proba(SAMPLE.target)[:, 1].reshape(-1, 10)
    exact = sum(stats.poisson_binom.logpmf(count, own) for count, own in zip(SAMPLE.totals[1], p, strict=True))
    assert TotalsScorer()(model, SAMPLE.X, **SAMPLE.with_totals) == pytest.approx(exact / 200, rel=0.05)


def test_a_search_finds_the_better_setting_without_reading_the_targets_labels():
    searches = [
        search_on_totals(afield.MultiSourceTransferSVM(), GRID, SAMPLE.X, y, **SAMPLE.with_totals, n_splits=3)
        for y in (SAMPLE.y, np.where(IS_TARGET, -1, SAMPLE.y))
    ]
    np.testing.assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))
    worse = afield.MultiSourceTransferSVM(C_target=1e-6).fit(SAMPLE.X, SAMPLE.y, **SAMPLE.with_totals)
    assert searches[0].best_params_ == {"C_target": 30.0}
    assert SAMPLE.accuracy(searches[0]) > SAMPLE.accuracy(worse) + 0.05
    assert not sklearn.get_config()["enable_metadata_routing"]


def test_a_search_says_what_it_lacks():
    estimator, X, y = afield.MultiSourceTransferSVM(), SAMPLE.X, SAMPLE.y
    with pytest.raises(afield.InputError, match="enable_metadata_routing"):
        GridSearchCV(estimator, GRID, cv=TargetGroupKFold(), scoring=TotalsScorer()).fit(X, y, **SAMPLE.with_totals)
    with pytest.raises(afield.InputError, match="21 folds need as many groups"):
        search_on_totals(estimator, GRID, X, y, **SAMPLE.with_totals, n_splits=21)
    with pytest.raises(afield.InputError, match="unknown groups"):
        search_on_totals(estimator, GRID, X, y, **SAMPLE.with_totals | {"totals": SAMPLE.totals.rename(index={0: 99})})


def test_a_pipeline_gives_the_same_model_by_routing_by_prefixes_and_by_hand():
    def pipeline():
        return make_pipeline(StandardScaler(), afield.MultiSourceTransferSVM(preprocess=None))

    scaler = StandardScaler().fit(SAMPLE.X)
    by_hand = pipeline()[-1].fit(scaler.transform(SAMPLE.X), SAMPLE.y, **SAMPLE.with_totals)
    expected = by_hand.predict_proba(scaler.transform(SAMPLE.new_X))
    prefixed = {f"multisourcetransfersvm__{name}": value for name, value in SAMPLE.with_totals.items()}
    np.testing.assert_allclose(pipeline().fit(SAMPLE.X, SAMPLE.y, **prefixed).predict_proba(SAMPLE.new_X), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = pipeline().fit(SAMPLE.X, SAMPLE.y, **SAMPLE.with_totals)
        np.testing.assert_allclose(routed.predict_proba(SAMPLE.new_X, sample_domain=np.full(1000, -1)), expected)
        assert routed.score(SAMPLE.X, SAMPLE.y, sample_domain=SAMPLE.domain) == routed.score(*SAMPLE.source)


@pytest.mark.parametrize("mask", [-1, 0])
def test_score_never_counts_masks(mask):
    model = afield.SourceOnlyClassifier(C=1.0).fit(*SAMPLE.source)
    masked = np.where(IS_TARGET, mask, SAMPLE.y)
    assert model.score(SAMPLE.X, masked, sample_domain=SAMPLE.domain) == model.score(*SAMPLE.source)
    with pytest.raises(afield.InputError, match="no labelled row"):
        model.score(SAMPLE.target, masked[IS_TARGET], sample_domain=SAMPLE.domain[IS_TARGET])
    assert model.score(SAMPLE.new_X, SAMPLE.new_y, sample_domain=np.full(1000, -2)) == SAMPLE.accuracy(model)
