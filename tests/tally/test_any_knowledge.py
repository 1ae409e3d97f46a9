"""What tally learns from a base, no source, several groupings, labels and weights."""

import warnings

import numpy as np
import pandas as pd
import pytest
from samples import shifted_blobs
from scipy.special import expit

import afield

pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")


def people(count, seed, moved=True):
    """A mixed table and its true log odds, in which the target's differ from the source's by two terms."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, 3)).round(2), columns=["age", "income", "distance"])
    rows["town"] = rng.choice(["Bern", "Chur", "Sion"], count)
    log_odds = 1.2 * rows["age"] - 0.8 * rows["income"]
    if moved:
        log_odds += 1.5 * (rows["town"] == "Chur") + rows["distance"] - 0.5
    return rows, log_odds.to_numpy(), rng.random(count) < expit(log_odds)


def error(model, seed=99, **columns):
    """The root mean squared error of the probabilities of new target rows."""
    rows, log_odds, _ = people(3000, seed)
    rows = rows.assign(**{name: of(log_odds) for name, of in columns.items()})
    return np.sqrt(np.mean((model.predict_proba(rows)[:, 1] - expit(log_odds)) ** 2))


def random_totals(rows, y, size=10):
    group = np.arange(len(y)) // size
    return {"target": rows, "group": group, "totals": pd.crosstab(group, y)}


@pytest.fixture(scope="module")
def source():
    rows, _, y = people(1500, 0, moved=False)
    return rows, y


@pytest.fixture(scope="module")
def unadapted(source):
    return afield.fit(*source)


def test_totals_alone_teach_a_table(unadapted):
    rows, _, y = people(4000, 1)
    model = afield.fit(**random_totals(rows, y))
    assert error(model) < 0.12 < 0.18 < error(unadapted)
    assert not model.estimator_.findings_.adaptation.members


def test_totals_alone_teach_clear_classes_about_as_well_as_with_a_source():
    sample = shifted_blobs(classes=3, features=40, target_rows=600)
    known = {"target": sample.target, "group": sample.group[sample.domain < 0], "totals": sample.totals}
    assert sample.accuracy(afield.fit(**known)) > sample.accuracy(afield.fit(*sample.source, **known)) - 0.03


@pytest.mark.parametrize("slope", [0.25, 1, 4])
def test_totals_of_random_groups_mend_the_scale_and_level_of_scores(slope):
    rows, log_odds, y = people(4000, 1)

    def score(log_odds):
        return expit(slope * log_odds + 1)

    model = afield.fit(**random_totals(rows.assign(risk=score(log_odds)), y), base={True: "risk"})
    assert error(model, risk=score) < 0.06


def test_scores_that_say_nothing_do_not_spoil_a_source(source):
    rows, log_odds, y = people(4000, 1)

    def noise(log_odds):
        return np.random.default_rng(0).random(len(log_odds))

    with_scores = afield.fit(*source, **random_totals(rows.assign(risk=noise(log_odds)), y), base={True: "risk"})
    assert error(with_scores, risk=noise) < error(afield.fit(*source, **random_totals(rows, y))) + 0.02


@pytest.mark.parametrize("by", ["chance", "town"])
def test_twelve_updates_neither_swell_the_file_nor_trail_a_fresh_fit(source, unadapted, tmp_path, by):
    model = unadapted
    sizes = []
    for month in range(1, 13):
        rows, _, y = people(1000, month)
        known = random_totals(rows, y)
        if by == "town":
            group = rows["town"] + (np.arange(len(y)) % 8).astype(str)
            known |= {"group": group.to_numpy(), "totals": pd.crosstab(group.to_numpy(), y)}
        model = afield.fit(base=model, **known)
        model.save(tmp_path / "month.afield")
        model = afield.load(tmp_path / "month.afield")
        sizes.append((tmp_path / "month.afield").stat().st_size)
    assert sizes[-1] < 1.3 * sizes[1] < 4 * sizes[0]
    assert error(model) < error(afield.fit(*source, **known))


def test_a_model_updates_to_the_same_file_whether_or_not_it_was_loaded(source, tmp_path):
    rows, _, y = people(1000, 1)
    group = (rows["town"] + (np.arange(1000) % 8).astype(str)).to_numpy()
    known = {"target": rows, "group": group, "totals": pd.crosstab(group, y)}
    first = afield.fit(*source, **known)
    first.save(tmp_path / "first.afield")
    sizes = []
    for base in (first, afield.load(tmp_path / "first.afield")):
        afield.fit(base=base, **known).save(tmp_path / "next.afield")
        sizes.append((tmp_path / "next.afield").stat().st_size)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02)


def test_updates_of_a_curved_model_do_not_swell_it_either(tmp_path):
    model = None
    sizes = []
    for month in range(5):
        sample = shifted_blobs(features=40, target_rows=1000)
        rows = slice(200 * month, 200 * month + 200)
        y = sample.y[sample.domain < 0][rows]
        model = afield.fit(base=model, **random_totals(sample.target[rows], y))
        model.save(tmp_path / "month.afield")
        sizes.append((tmp_path / "month.afield").stat().st_size)
    assert sizes[-1] < 1.1 * sizes[2]
    assert sample.accuracy(model) > 0.97


def test_a_second_grouping_teaches_what_the_first_cannot(source):
    rows, _, y = people(4000, 1)
    rows["ward"] = rows["town"] + (np.arange(len(y)) % 10).astype(str)
    rows["ring"] = pd.qcut(rows["distance"], 20, labels=False)
    totals = [pd.crosstab(rows[name], y) for name in ("ward", "ring")]
    one = afield.fit(*source, target=rows.drop(columns="ring"), group="ward", totals=totals[0])
    both = afield.fit(*source, target=rows, group=["ward", "ring"], totals=totals)
    assert error(both) < 0.6 * error(one)
    for name, table in zip(("ward", "ring"), totals, strict=True):
        np.testing.assert_allclose(pd.DataFrame(both.target_proba_).groupby(rows[name]).sum(), table, atol=0.05)


def test_the_same_grouping_twice_is_the_grouping_once(source):
    rows, _, y = people(600, 1)
    rows["ward"] = rows["again"] = np.arange(len(y)) // 20
    totals = [pd.crosstab(rows[name], y) for name in ("ward", "again")]
    once = afield.fit(*source, target=rows.drop(columns="again"), group="ward", totals=totals[0])
    twice = afield.fit(*source, target=rows, group=["ward", "again"], totals=totals)
    np.testing.assert_allclose(twice.predict_proba(rows), once.predict_proba(rows), atol=1e-6)


def test_more_labels_teach_more_and_a_few_do_no_harm(source, unadapted):
    rows, _, y = people(2000, 1)
    errors = []
    for count in (5, 150, 1000):
        labels = pd.Series(y, dtype=object).where(np.arange(len(y)) < count)
        model = afield.fit(*source, target=rows, target_labels=labels)
        assert model.estimator_.findings_.adaptation.labelled == count
        errors.append(error(model))
    assert error(unadapted) + 0.01 > errors[0] > errors[1] > 1.5 * errors[2]


@pytest.mark.parametrize("with_source", [False, True])
def test_every_label_is_as_good_as_a_supervised_fit(source, with_source):
    """On a pattern that the source lacks, and that no additive model can fit."""
    rows, _, _ = people(6000, 1)
    y = ((rows["age"] > 0) ^ (rows["town"] == "Chur")).to_numpy() ^ (np.arange(6000) % 10 == 0)
    model = afield.fit(*source[: 2 * with_source], target=rows[:3000], target_labels=y[:3000])
    ours, supervised = (
        np.mean((each.predict_proba(rows[3000:])[:, 1] - y[3000:]) ** 2)
        for each in (model, afield.fit(rows[:3000], y[:3000]))
    )
    assert ours < supervised + 0.005


def test_labels_inside_groups_are_kept_and_counted_once(source):
    rows, _, y = people(600, 1)
    is_known = (np.arange(600) % 3 == 0) | (np.arange(600) < 20)
    known = random_totals(rows, y)
    model = afield.fit(*source, **known, target_labels=pd.Series(y, dtype=object).where(is_known))
    np.testing.assert_array_equal(model.target_proba_[is_known, 1], y[is_known])
    sums = pd.DataFrame(model.target_proba_).groupby(known["group"]).sum()
    np.testing.assert_allclose(sums, known["totals"], atol=0.02)


@pytest.mark.parametrize("grouping", ["real", "random", "none"])
def test_cells_with_counts_give_the_model_of_their_people(source, grouping):
    cells, log_odds, _ = people(500, 1)
    cells["ward"] = np.arange(500) // 10 if grouping == "random" else pd.qcut(log_odds, 12, labels=False)
    counts = np.random.default_rng(0).integers(0, 6, 500)
    rows = cells.loc[cells.index.repeat(counts)]
    y = np.random.default_rng(1).random(len(rows)) < expit(np.repeat(log_odds, counts))
    known = {} if grouping == "none" else {"group": "ward", "totals": pd.crosstab(rows["ward"].to_numpy(), y)}
    by_people = afield.fit(*source, target=rows, **known)
    by_cells = afield.fit(*source, target=cells.assign(people=counts), weight="people", **known)
    np.testing.assert_allclose(by_cells.predict_proba(cells), by_people.predict_proba(cells), atol=1e-4)


def test_weights_in_the_millions_or_summing_to_one_teach_as_much_as_none(source):
    rows, _, y = people(3000, 1)
    group = (rows["town"] + pd.qcut(rows["distance"], 8, labels=False).astype(str)).to_numpy()
    unweighted = afield.fit(*source, target=rows, group=group, totals=pd.crosstab(group, y))
    for size in (1 / 3000, 1e6):
        weights = size * np.random.default_rng(0).uniform(0.5, 1.5, 3000)
        totals = pd.crosstab(group, y, weights, aggfunc="sum", normalize="index")
        with warnings.catch_warnings(action="error"):
            model = afield.fit(*source, target=rows.assign(w=weights), weight="w", group=group, totals=totals)
        assert error(model) < error(unweighted) + 0.02
