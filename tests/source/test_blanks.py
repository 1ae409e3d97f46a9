"""Blanks and codes that must not stand for a class."""

import numpy as np
import pandas as pd
import pytest
from samples import shifted_blobs
from sklearn.metrics import roc_auc_score

import afield
from afield.encoding.matrices import without_wild_cells

GONE = ["test", "grade", "kind"]


def hospital(rng, rows, level, blank=0.0):
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["age", "pulse", "test"])
    table["grade"] = rng.choice([1, 2, 4], rows, p=[0.2, 0.25, 0.55])
    table["kind"] = rng.choice(["a", "b", "c"], rows, p=[0.6, 0.2, 0.2])
    log_odds = 1.5 * table["age"] + table["pulse"] + table["test"] + 0.6 * (table["grade"] - 2.9) + level
    table["ill"] = log_odds + (table["kind"] == "a") - 0.6 + rng.logistic(size=rows) > 0
    table.loc[rng.random(rows) < blank, "test"] = np.nan
    return table


@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
@pytest.mark.parametrize("seen_at_fit", [True, False])
def test_blanks_that_come_with_a_hospital_do_not_bring_its_class_shares(seen_at_fit):
    rng = np.random.default_rng(0)
    source = [hospital(rng, 600, 0), hospital(rng, 600, -0.5), hospital(rng, 300, 4, blank=0.8)]
    target = hospital(rng, 3000, 0)
    y = target.pop("ill")
    blank = target.assign(**dict.fromkeys(GONE, np.nan))
    model = afield.fit(source, "ill", target=blank if seen_at_fit else None)
    without = afield.fit(source, "ill", ignore=GONE)
    assert np.mean(model.predict(blank) == y) > np.mean(without.predict(target) == y) - 0.03


@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
@pytest.mark.parametrize("seen_at_fit", [True, False])
def test_the_hungarian_hospital_with_three_columns_blank(shared_data, seen_at_fit):
    rows = pd.read_parquet(shared_data / "heart_disease.parquet")
    rows["ill"] = rows.pop("num") > 0
    source, target = rows[rows["hospital"] != "hungarian"], rows[rows["hospital"] == "hungarian"]
    gone = ["oldpeak", "exang", "cp"]
    blank = target.assign(**dict.fromkeys(gone, np.nan))
    model = afield.fit(source, "ill", domain="hospital", target=blank if seen_at_fit else None)
    without = afield.fit(source, "ill", domain="hospital", ignore=gone)
    # Not accuracy: with so little left, most probabilities are near a half.
    ours, refitted = model.predict_proba(blank)[:, 1], without.predict_proba(target)[:, 1]
    assert roc_auc_score(target["ill"], ours) > roc_auc_score(target["ill"], refitted) - 0.04
    assert abs(ours.mean() - refitted.mean()) < 0.05


def test_a_blank_that_means_the_same_in_every_domain_keeps_its_meaning():
    rng = np.random.default_rng(0)
    table = hospital(rng, 3000, 0)
    table.loc[table["ill"] & (rng.random(3000) < 0.4), "test"] = np.nan
    model = afield.fit(table[:2000], "ill", domain=np.arange(2000) % 3)
    new = table[2000:]
    assert model.predict_proba(new)[new["test"].isna(), 1].mean() > 0.9


@pytest.mark.parametrize("method", ["auto", "source", "exemplars"])
def test_a_code_for_unknown_in_one_row_of_an_array_does_no_harm(method):
    sample = shifted_blobs(rows=1000, shift=0.3)
    X, y = sample.source
    coded = X.copy()
    coded[5, :3] = -9999
    clean, spoilt = (sample.accuracy(afield.fit(rows, y, method=method)) for rows in (X, coded))
    assert spoilt > clean - 0.01
    assert coded[5, 0] == -9999


@pytest.mark.parametrize("rows", [30, 77, 999])
def test_the_quick_screen_for_wild_cells_misses_none(rows):
    rng = np.random.default_rng(rows)
    X = rng.standard_cauchy((rows, 300)) * (rng.random((rows, 300)) < np.linspace(0.1, 1, 300))
    medians = np.median(X, axis=0)
    distances = np.abs(X - medians)
    usual = np.sort(distances, axis=0)[-max(3, rows // 50) - 1]
    is_wild = (distances > 30 * usual) & ((medians != X).mean(axis=0) > 0.2)
    assert 0 < is_wild.any(axis=0).mean() < 1
    np.testing.assert_array_equal(without_wild_cells(X), np.where(is_wild, medians, X))
